"""A list that was read in part never passes for all of it."""

import json

import pytest

from console.demo.loopback import Reply

ITEMS = {"use": "extract", "each": ".item", "fields": {"link": "a::attr(href)"}}
FILE = {"use": "write_files", "path": "items.jsonl", "mode": "replace"}


def html(text):
    return Reply(text.encode(), headers={"Content-Type": "text/html"})


def listing(page, count=5, name="item"):
    items = "".join(f'<p class="{name}"><a href="/item/{page}{at}">Tea</a>' for at in range(count))
    return html(items + (f'<a class="next" href="?page={page + 1}">next</a>' if page < 3 else ""))


@pytest.fixture
def pages():
    return {page: listing(page) for page in (1, 2, 3)}


@pytest.fixture
def crawl(serve, pages):
    def answer(call):
        return pages[int(call.query.get("page", 1))] if call.path == "/list" else html("<h1>Tea</h1>")

    return {"use": "crawl", "url": serve(answer).url + "/list", "follow": "a.next"}


def test_a_missing_next_page_fails_the_run(deck, pages, crawl):
    pages[3] = Reply(b"gone", 404)

    assert "The list is incomplete" in deck.run(crawl, ITEMS, FILE, status="failed").error
    assert not (deck.folder / "items.jsonl").exists()
    assert deck.run(crawl | {"partial": True}, ITEMS, FILE).rejected == 1


def test_a_page_in_another_design_between_full_pages_fails_the_run(deck, pages, crawl):
    pages[2] = listing(2, name="tile")

    assert "page=2, between full pages" in deck.run(crawl, ITEMS, status="failed").error
    assert len(deck.output(crawl, ITEMS | {"partial": True})) == 10


@pytest.mark.parametrize("count", [1, 4])
def test_a_last_page_in_another_design_fails_the_run(deck, pages, crawl, count):
    pages[3] = listing(3, count, name="tile")

    assert "page=3, which seems to list items" in deck.run(crawl, ITEMS, FILE, status="failed").error
    assert not (deck.folder / "items.jsonl").exists()
    assert len(deck.output(crawl, ITEMS | {"partial": True})) == 10


def test_a_redesigned_last_page_is_noticed_where_items_have_no_links(deck, pages, crawl):
    pages[1] = html('<p class="item">Tea 1.50' * 5 + '<a class="next" href="?page=2">next</a>')
    pages[2] = html('<a href="?page=1">back</a><ul><li>Tea 2.50<li>Mate 3.10</ul>')

    assert "another design" in deck.run(crawl, ITEMS | {"fields": {"text": "p"}}, status="failed").error


@pytest.mark.parametrize(
    "content",
    [
        '<ul class="pager"><li><a href="?page=1">1</a><li><a href="?page=2">2</a></ul>',
        '<h2>Tyvärr</h2><ul><li><a href="/">Hem</a><li><a href="/hjalp/sok">Hjälp</a></ul>',
        '<h2>No more products</h2><p class="tip"><a href="/item/77">Mate</a><p class="tip"><a href="/item/78">Chai</a>',
    ],
    ids=["pager", "foreign notice", "recommendations"],
)
def test_an_empty_last_page_is_in_order(deck, pages, crawl, content):
    pages[3] = html(content)

    assert len(deck.output(crawl, ITEMS)) == 10


def test_a_selector_that_picks_a_few_items_may_find_none_on_a_page(deck, pages, crawl):
    pages.update({1: listing(1, count=2), 2: listing(2, name="tile")})

    assert len(deck.output(crawl, ITEMS)) == 7


def test_a_link_selector_that_finds_nothing_is_named(deck, crawl):
    assert "a.nxt finds no link on the first page" in deck.log(deck.run(crawl | {"follow": "a.nxt"}))


@pytest.mark.parametrize("asking", ["request", "crawl"])
def test_a_failure_above_steps_that_ask_for_each_row_holds_a_replacement(deck, pages, crawl, asking):
    details = {"use": asking, "id": "details", "url": "{{ link }}"}
    again = {"use": "request", "id": "again", "url": "{{ link }}", "into": "second"}
    steps = crawl, ITEMS, details, again, {"use": "select", "keep": ["link"]}, FILE
    pages[3] = Reply(b"down", 500)

    run = deck.run(*steps, status="failed")
    assert "Also failed" not in run.error
    assert not (deck.folder / "items.jsonl").exists()

    pages[3] = listing(3)
    deck.run(*steps)
    links = [json.loads(line)["link"] for line in (deck.folder / "items.jsonl").read_text().splitlines()]
    assert len(links) == len(set(links)) == 15
