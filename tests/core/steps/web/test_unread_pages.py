"""A list that was read in part never passes for all of it."""

import json

import pytest

from console.demo.loopback import Reply
from core.operations.running.runs import start_run
from tests.support.runs import execute_queued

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


def accept(deck):
    start_run(deck.workspace, "test", options={"accept": True})
    execute_queued(deck.workspace)


@pytest.mark.parametrize(
    "content",
    [
        '<ul class="pager"><li><a href="?page=1">1</a><li><a href="?page=2">2</a></ul>',
        '<h2>Tyvärr</h2><ul><li><a href="/">Hem</a><li><a href="/hjalp/sok">Hjälp</a></ul>',
    ],
    ids=["pager", "foreign notice"],
)
def test_a_last_page_that_does_not_say_it_is_empty_is_accepted_once(deck, pages, crawl, content):
    pages[3] = html(content)

    assert "page=3, which does not say" in deck.run(crawl, ITEMS, FILE, status="failed").error
    accept(deck)
    deck.run()
    assert links_in(deck) == 10


def test_a_last_page_that_says_it_is_empty_is_in_order(deck, pages, crawl):
    pages[3] = html('<h2>No more products</h2><p class="tip"><a href="/item/77">Mate</a>')

    assert len(deck.output(crawl, ITEMS)) == 10


UNREAD = {
    "one plain item": '<a href="/">Shop</a><div class="tile">Green tea</div>',
    "plain items": '<a href="/">Shop</a><p>Your cart is empty</p><ul><li>Green tea<li>Mate</ul>',
    "login": '<!doctype html><a href="/">Shop</a><form>Anmelden <input type="password"></form>',
    "captcha": '<a href="/">Shop</a><p>Bitte lösen Sie das Rätsel</p>',
    "frame": '<a href="/">Shop</a><div id="app"></div>',
    "hollow items": '<p class="item"><b>Tea</b><p class="item"><b>Mate</b>',
}


def links_in(deck):
    return len((deck.folder / "items.jsonl").read_text().splitlines())


def test_a_last_page_that_gives_nothing_replaces_no_whole_list_until_it_is_accepted(deck, pages, crawl):
    deck.run(crawl, ITEMS, FILE)
    for content in UNREAD.values():
        pages[3] = html(content)
        assert "page=3, which" in deck.run(status="failed").error
        assert links_in(deck) == 15

    pages[3] = html(UNREAD["captcha"])
    accept(deck)
    deck.run()
    assert links_in(deck) == 10


@pytest.mark.parametrize("kind", ["plain items", "login"])
def test_a_first_run_fails_on_a_last_page_that_is_plainly_not_empty(deck, pages, crawl, kind):
    pages[3] = html(UNREAD[kind])

    assert "page=3, which seems" in deck.run(crawl, ITEMS, FILE, status="failed").error


def test_the_usual_empty_page_raises_no_alarm_when_the_list_shrinks_and_grows(deck, pages, crawl):
    def empty(page):
        return html(
            f'<h2>Tyvärr, sida {page}</h2><a class="tip" href="/tips/{page}">Tips {"x" * page}</a>' * 2
        )

    pages[3] = empty(3)
    deck.apply(crawl, ITEMS, FILE)
    accept(deck)
    pages[2] = empty(2)
    deck.run()
    assert links_in(deck) == 5

    pages.update({2: listing(2), 3: html("<p>No products found</p>")})
    deck.run()
    assert links_in(deck) == 10


@pytest.mark.parametrize(
    ("last", "error"),
    [
        (html(UNREAD["one plain item"]), "c, which is unlike"),
        (Reply(b"", 302, {"Location": "/a"}), "goes on at"),
    ],
)
def test_a_list_is_followed_by_its_links_whatever_its_addresses(deck, serve, last, error):
    def page(name, onward=""):
        return html(f'<p class="item"><a href="/item/{name}">Tea</a>' * 5 + f"<div>{onward}</div>")

    site = {"/a": page("a", '<a href="b">mer</a>'), "/b": page("b", '<a href="c">mer</a>'), "/c": page("c")}
    url = serve(lambda call: site.get(call.path, Reply(b"", 404))).url
    deck.run({"use": "crawl", "url": f"{url}/a", "follow": "div > a"}, ITEMS, FILE)

    site["/c"] = last
    assert error in deck.run(status="failed").error
    assert links_in(deck) == 15


def test_a_next_page_that_redirects_to_a_login_fails_the_crawl(deck, serve):
    def answer(call):
        if call.path == "/login":
            return html(UNREAD["login"])
        return Reply(b"", 302, {"Location": "/login"}) if call.query else listing(1)

    crawl = {"use": "crawl", "url": serve(answer).url + "/list", "follow": "a.next"}
    assert "redirects to a login" in deck.run(crawl, status="failed").error


def test_a_login_in_place_of_a_detail_page_gives_no_row_of_blanks(deck, serve):
    site = serve(
        lambda call: html(UNREAD["login"] if call.path == "/1" else '<a href="/">Shop</a><h1>Tea</h1>')
    )
    rows = {"use": "rows", "rows": [{"id": 1}, {"id": 2}]}
    steps = (
        rows,
        {"use": "request", "url": site.url + "/{{ id }}"},
        {"use": "extract", "fields": {"title": "h1"}},
    )

    assert "/1, which seems to ask for a login" in deck.run(*steps, status="failed").error


@pytest.mark.parametrize("selectors", [{"title": "h1"}, {"title": "h1", "price": "b"}])
def test_a_detail_page_that_has_none_of_the_fields_is_a_reject(deck, serve, selectors):
    pages = {"/1": "<p>Tunnistaudu</p>", "/2": "<h1>Tea</h1><b>2</b>", "/3": "<h1>Mate</h1>"}
    site = serve(lambda call: html('<a href="/">Shop</a>' + pages[call.path]))
    rows = {"use": "rows", "rows": [{"id": 1}, {"id": 2}, {"id": 3}]}
    fields = {"use": "extract", "fields": selectors}

    run = deck.run(rows, {"use": "request", "url": site.url + "/{{ id }}"}, fields)

    assert [row["title"] for row in deck.rows(run)] == ["Tea", "Mate"]
    assert "Tunnistaudu" in deck.rejected(run, "extract")[0]["reason"]


def test_a_selector_that_picks_a_few_items_may_find_none_on_a_page(deck, pages, crawl):
    tile, onward = '<p class="tile"><a href="/item/9">{}</a>', '<a class="next" href="?page={}">next</a>'
    pages[1] = html('<p class="item"><a href="/item/1">Tea</a>' * 2 + tile.format("Mate") + onward.format(2))
    pages[2] = html(tile.format("Chai") + onward.format(3))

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


@pytest.mark.parametrize("link", ['<a href="?page=3">3</a>', '<a class="on" href="/more">Next page</a>'])
def test_a_next_link_in_a_new_design_fails_the_run(deck, pages, crawl, link):
    items = '<p class="item"><a href="/item/1">Tea</a>' * 5
    pages[3] = html(items + '<a class="next" href="?page=1">again</a>')
    deck.run(crawl, ITEMS, FILE)

    pages[2] = html(f'{items}<div><a href="?page=1">1</a>{link}</div>')
    assert "The list is shorter" in deck.run(status="failed").error
    pages[2] = html(f'{items}<div><a href="?page=1">1</a></div>')
    deck.run()
    assert links_in(deck) == 10


def test_a_field_that_a_whole_page_has_lost_fails_the_run_until_it_is_accepted(deck, pages, crawl):
    deck.run(crawl, ITEMS | {"fields": {"text": "", "link": "a::attr(href)"}}, FILE)
    pages[3] = html('<p class="item"><b>Tea</b>' * 5)

    assert "of link matched in no item on" in deck.run(status="failed").error
    accept(deck)
    deck.run()


@pytest.mark.parametrize(
    "asking", [{"use": "request"}, {"use": "crawl"}, {"use": "crawl", "follow": "a.next"}]
)
def test_a_list_whose_only_page_gives_nothing_must_say_so(deck, serve, asking):
    site = {"/1": listing(3), "/2": html(UNREAD["captcha"])}
    url = serve(lambda call: site.get(call.path, Reply(b"", 404))).url
    steps = {"use": "rows", "rows": [{"id": 2}, {"id": 1}]}, asking | {"url": url + "/{{ id }}"}, ITEMS

    assert "/2, which does not say" in deck.run(*steps, status="failed").error
    site["/2"] = html('<a href="/">Shop</a><p>No products found</p>')
    assert len(deck.output(*steps)) == 5


def test_a_product_with_no_reviews_is_in_order(deck, serve):
    site = {
        "/1": "<h1>Tea</h1><b>2 €</b><q>Fine</q>",
        "/2": "<h1>Mate</h1><b>3 Kč</b><i>Be the first to write one</i>",
    }
    request = {"use": "request", "url": serve(lambda call: html(site[call.path])).url + "/{{ id }}"}
    reviews = {"use": "extract", "each": "q", "fields": {"text": ""}}

    assert len(deck.output({"use": "rows", "rows": [{"id": 1}, {"id": 2}]}, request, reviews)) == 1


@pytest.mark.parametrize("asking", ["request", "crawl"])
def test_a_detail_page_that_is_blocked_with_403_holds_a_replacement(deck, serve, asking):
    block = Reply(b"<html><script src='/puzzle.js'></script></html>", 403)
    site = serve(lambda call: block if call.path == "/2" else html("<h1>Tea</h1>"))
    rows = {"use": "rows", "rows": [{"id": 1}, {"id": 2}]}

    assert (
        "403" in deck.run(rows, {"use": asking, "url": site.url + "/{{ id }}"}, FILE, status="failed").error
    )


def test_a_followed_page_with_no_field_gives_no_row_and_is_a_reject_among_items(deck, serve):
    site = {
        "/": '<a href="/item/all">All</a><a href="/about">About</a>',
        "/about": '<a href="/">Shop</a>',
        "/item/all": '<a href="/item/1">1</a><a href="/item/2">2</a>',
        "/item/1": '<p>Tunnistaudu</p><a href="/">Shop</a><a href="/help">Apua</a>',
        "/item/2": "<h1>Tea</h1>",
    }
    url = serve(lambda call: html(site.get(call.path, '<a href="/">Shop</a>'))).url

    run = deck.run({"use": "crawl", "url": url, "follow": "a"}, {"use": "extract", "fields": {"title": "h1"}})

    assert [row["title"] for row in deck.rows(run)] == ["Tea"]
    [reject] = deck.rejected(run, "extract")
    assert "/item/1: Tunnistaudu" in reject["reason"]


@pytest.mark.parametrize(
    "target", [FILE, FILE | {"mode": "upsert", "key": "link"}], ids=["replace", "upsert"]
)
@pytest.mark.parametrize("asking", ["request", "crawl"])
def test_the_run_after_a_block_publishes_its_own_list(deck, serve, asking, target):
    def offer(price):
        site["/"] = html("".join(f'<p class="item"><a href="/{name}">{price}</a>' for name in "ab"))

    site = {"/a": html("<h1>Tea</h1>"), "/b": html("<h1>Mate</h1>")}
    crawl = {"use": "crawl", "url": serve(lambda call: site.get(call.path, Reply(b"", 404))).url}
    items = ITEMS | {"fields": {"link": "a::attr(href)", "price": "a"}}
    details = {"use": asking, "id": "details", "url": "{{ link }}", "retries": 0}
    offer(1)
    deck.run(crawl, items, details, target)
    offer(2)
    site["/b"] = Reply(b"slow down", 429)
    deck.run(status=None)

    offer(3)
    site["/b"] = html("<h1>Mate</h1>")
    deck.run()

    lines = (deck.folder / "items.jsonl").read_text().splitlines()
    assert [json.loads(line)["price"] for line in lines] == ["3", "3"]


@pytest.mark.parametrize("each", [".item", None])
def test_a_followed_page_that_gave_rows_and_gives_none_is_not_taken_for_a_menu(deck, serve, each):
    site = {"/": '<a href="/tea/all">Tea</a><a href="/mate/all">Mate</a>'}
    site |= {f"/{name}/all": f'<a href="/">Shop</a><p class="item"><b>{name}</b>' for name in ("tea", "mate")}
    crawl = {"use": "crawl", "url": serve(lambda call: html(site.get(call.path, ""))).url, "follow": "a"}
    deck.run(
        crawl,
        {"use": "extract", "each": each, "fields": {"name": "b"}},
        FILE | {"mode": "upsert", "key": "name"},
    )
    site["/mate/all"] = '<a href="/">Shop</a><h2>Tunnistaudu</h2>'

    run = deck.run(status=None)

    assert "/mate/all" in (run.error if each else deck.rejected(run, "extract")[0]["reason"])
