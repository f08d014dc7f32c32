from console.demo.loopback import Reply
from tests.support.console import console
from tests.support.runs import execute_queued

CARDS = "<div class=card><h3>Green tea</h3><b>3.50</b></div><div class=card><h3>Black tea</h3></div>"


async def test_matches_show_as_a_selector_is_typed_and_the_shop_is_asked_once(workspace, deck, serve):
    shop = serve(lambda call: Reply(CARDS.encode(), headers={"Content-Type": "text/html"}))
    deck.apply(
        {"use": "crawl", "url": shop.url}, {"use": "extract", "each": ".card", "fields": {"title": "h1"}}
    )
    async with console(workspace) as ui:
        await ui.press("e", "ctrl+t", "j")
        assert "after one preview" in ui.words
        await ui.press("P")
        execute_queued(workspace)
        await ui.press("escape")
        assert "title ✗ 0 of 2" in ui.words
        await ui.fill("fields", "{title: h3, price: b, odd: 'a['}")
        assert "title 2 of 2 Green tea · Black tea price 1 of 2 3.50 odd ✗ not a selector" in ui.words
        await ui.fill("fields", "{title: h3}")
        await ui.press("ctrl+n")
        execute_queued(workspace)
        assert [call.path for call in shop.calls] == ["/robots.txt", "/"]
        await ui.refresh()
        await ui.press("F")
        execute_queued(workspace)
        assert len(shop.calls) == 4


async def test_the_repeating_element_is_chosen_from_a_sample(workspace, deck):
    deck.write("feed.xml", '<f xmlns:g="g"><shop><name>C</name></shop><g:item><id>7</id></g:item></f>')
    deck.apply({"use": "read_files", "path": "feed.xml", "records": "product"})
    async with console(workspace) as ui:
        await ui.press("e", "ctrl+t")
        assert "records ✗ no match" in ui.words
        await ui.press("ctrl+g", *"item", "enter")
        assert "records 1 record id: 7" in ui.words


async def test_an_apis_lists_are_offered_even_if_the_preview_failed(workspace, deck, serve):
    api = serve(lambda call: {"result": {"products": [{"id": 1}, {"id": 2}]}})
    deck.apply({"use": "read_http", "url": api.url, "records": "items"})
    async with console(workspace) as ui:
        await ui.press("e", "ctrl+t", "P")
        execute_queued(workspace)
        await ui.press("escape")
        assert "or result.products 2 records id: 1" in ui.words


async def test_a_miss_is_found_traced_written_out_and_added(workspace, deck):
    deck.write("in.csv", "brand,n\nMira,1\nAlto,2\nBrio,3\nMira,4\n")
    brands = deck.write("brands.csv", "brand,maker\nAlto,A\n")
    deck.run(
        {"use": "read_files", "path": "in.csv"},
        {"use": "lookup", "column": "brand", "into": "maker", "dictionary": "brands.csv"},
    )
    async with console(workspace) as ui:
        await ui.press("l", "enter", *"/brio", "enter")
        assert "Brio" in ui.line_with("❯ 3")
        assert "1 of 4 rows" in ui.text
        await ui.press("t", "y")
        assert "in.csv:4" in ui.app.clipboard
        await ui.press("escape", "escape")
        assert "Mira" in ui.line_with("❯ 1")
        await ui.press("tab", "j", "]", "]", "w", "enter")
        assert (deck.folder / "lookup-unmatched.csv").read_text().splitlines()[1].startswith("Mira,2,")
        await ui.press("j", "a", *"Brio Ltd", "enter")
        assert brands.read_text() == "brand,maker\nAlto,A\nBrio,Brio Ltd\n"
