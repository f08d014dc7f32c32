import pytest

from console.demo.loopback import Reply
from core.errors import RequestError
from tests.support.deck import step_of


def page(html, charset="utf-8"):
    return Reply(html.encode(charset), headers={"Content-Type": "text/html"})


def links(*targets):
    return page("".join(f'<a href="{target}">go</a>' for target in targets))


@pytest.fixture
def site(serve):
    return lambda pages: serve(lambda call: pages.get(call.path, Reply(b"none", 404)))


def crawl(site, **settings):
    return {"use": "crawl", "url": site.url + "/", "follow": "a", **settings}


def paths(site):
    return [call.path for call in site.calls]


def test_a_crawl_visits_each_page_of_its_site_once_and_obeys_robots(deck, site):
    elsewhere = site({})
    shop = site(
        {
            "/robots.txt": page("User-agent: *\nDisallow: /private"),
            "/": links(
                "b", "/b#top", "/private/x", elsewhere.url, "mailto:a@example.org", "/gone", "/moved", "/out"
            ),
            "/b": links("/", "c?y=2&x=1", "c?x=1&y=2"),
            "/c": page("end"),
            "/moved": Reply(b"", 302, {"Location": "/b"}),
            "/out": Reply(b"", 302, {"Location": elsewhere.url}),
        }
    )
    run = deck.run(crawl(shop))
    assert [row["url"].removeprefix(shop.url) for row in deck.rows(run)] == ["/", "/b", "/c?y=2&x=1"]
    assert paths(shop) == ["/robots.txt", "/", "/b", "/gone", "/moved", "/out", "/c"]
    assert (elsewhere.calls, run.rejected) == ([], 2)
    assert step_of(run, "crawl").notes == {"kept out by robots.txt": 1, "links off the site": 1}


@pytest.mark.parametrize(("robots", "gap"), [("", 1), ("User-agent: *\nCrawl-delay: 5", 5)])
def test_a_crawl_keeps_a_polite_rate(deck, serve, clock, robots, gap):
    times = []

    def answer(call):
        times.append(clock.now())
        return page(robots) if call.path == "/robots.txt" else links("/a", "/b")

    deck.run(crawl(serve(answer)))
    assert 1.999 * gap <= (times[3] - times[1]).total_seconds() <= 2.101 * gap  # A shared rate has a margin.


def test_a_lists_first_page_is_given_once_under_two_addresses(deck, serve):
    site = serve(lambda call: links("/shoes?p=1" if call.query.get("p") == "2" else "/shoes?p=2"))
    assert len(deck.output(crawl(site, url=site.url + "/shoes"))) == 2


def test_only_the_start_of_a_crawl_is_posted(deck, serve):
    site = serve(lambda call: links("/2"))
    deck.run(crawl(site, form={"q": "tea"}))
    assert [(call.method, call.body) for call in site.calls[1:]] == [("POST", b"q=tea"), ("GET", b"")]


def test_a_capped_crawl_is_not_complete(deck, site):
    shop = site({"/": links("/a", "/b"), "/a": page("a"), "/b": page("b")})
    assert "incomplete" in deck.run(crawl(shop, max_pages=2), status="failed").error
    assert step_of(deck.run(crawl(shop, max_pages=2, partial=True)), "crawl").notes == {
        "pages not visited": 1
    }
    assert deck.run(crawl(shop, max_pages=3)).new == 3


@pytest.mark.parametrize(
    ("pages", "words"),
    [
        ({}, "404"),
        ({"/robots.txt": page("User-agent: pipedeck\nDisallow: /"), "/": page("x")}, "robots.txt forbids"),
        ({"/robots.txt": Reply(b"", 503), "/": page("x")}, "503"),
        ({"/": links("/a"), "/a": Reply(b"", 500)}, "500"),
    ],
)
def test_a_site_that_cannot_be_read_is_a_failure(deck, site, pages, words):
    assert words in deck.run(crawl(site(pages)), status="failed").error


def test_list_pages_chain_into_detail_pages(deck, site):
    shop = site(
        {
            "/": page(
                '<meta charset="windows-1252"><li><a href="d/1">Café\n one</a><li><a href="d/2">Two</a>',
                "cp1252",
            ),
            "/d/1": page('<img src="1.png"><b>3 €</b>'),
            "/d/2": page('<base href="/other/"><img src="2.png">'),
        }
    )
    cards = {"use": "extract", "each": "li", "fields": {"title": "a", "link": "a::attr(href)"}}
    details = {"use": "extract", "fields": {"picture": "img::attr(src)", "price": "b::text"}}
    expected = [("Café one", f"{shop.url}/d/1.png", "3 €"), ("Two", f"{shop.url}/other/2.png", None)]
    for fetch in ("request", "crawl"):
        found = deck.output(crawl(shop, follow=None), cards, {"use": fetch, "url": "{{ link }}"}, details)
        assert [(row["title"], row["picture"], row["price"]) for row in found] == expected
        assert list(found[0]) == ["url", "title", "link", "picture", "price"]


@pytest.mark.parametrize(
    "extract", [{"each": ".gone", "fields": {"a": "p"}}, {"fields": {"a": "p", "b": ".gone"}}]
)
def test_a_selector_that_matches_on_no_page_fails(deck, site, extract):
    run = deck.run(crawl(site({"/": page("<p>x")})), {"use": "extract", **extract}, status="failed")
    assert ".gone" in run.error


def test_an_invalid_selector_is_refused_on_saving(deck):
    with pytest.raises(RequestError, match="not a CSS selector"):
        deck.apply({"use": "extract", "fields": {"a": "p[["}})


def test_text_is_what_a_browser_shows(deck):
    html = "<div>a<br>b<script>var x</script><p>c</p><b>d</b>e</div><table><tr><td>1<td>2</table>"
    fields = {"text": "div", "cells": "tr", "code": "script", "markup": "tr::html"}
    found = deck.output({"use": "rows", "rows": [{"body": html}]}, {"use": "extract", "fields": fields})
    assert found == [{"text": "a b c de", "cells": "1 2", "code": "var x", "markup": "<td>1</td><td>2</td>"}]


def test_an_empty_element_is_missing_and_a_page_with_no_match_is_named(deck):
    pages = {"use": "rows", "rows": [{"body": "<p><b> </b></p>"}, {"body": "No products"}]}
    run = deck.run(pages, {"use": "extract", "each": "p", "fields": {"code": "b"}})
    assert deck.rows(run) == [{"code": None}]
    assert "p matched nothing on 1 of 2 pages" in deck.log(run)


LISTING = '<ul class="list"><li>Tea</ul><a class="next" href="/2">next</a>'


@pytest.mark.parametrize(
    ("second", "status"),
    [
        (page('<h1>Are you a robot?</h1><a href="/help">Help</a>'), "failed"),
        (page("<p>Bitte bestätigen Sie, dass Sie ein Mensch sind.</p>"), "failed"),
        (page('<script src="/challenge.js"></script>'), "failed"),
        (Reply(b"go away", 403), "failed"),
        (page('<ul class="list"></ul>Keine Treffer'), "succeeded"),
        (page("<p>No more products</p>"), "succeeded"),
    ],
)
def test_a_page_that_stands_in_the_way_fails_the_run_but_an_empty_list_does_not(deck, site, second, status):
    shop, extract = (
        site({"/": page(LISTING), "/2": second}),
        {"use": "extract", "each": "li", "fields": {"name": ""}},
    )
    run = deck.run(crawl(shop, follow="a.next"), extract, status=status)
    assert run.cause == ("access:127.0.0.1" if status == "failed" else None)
    deck.run(crawl(shop, follow="a.next", partial=True), extract | {"partial": True})


def test_a_crawl_does_not_log_itself_out(deck, site):
    shop = site({"/": links("/logout", "/a"), "/a": page("a")})
    deck.run(crawl(shop, auth={"bearer": "k3y-of-ours"}))
    assert "/logout" not in paths(shop)


def test_raised_digits_do_not_run_into_the_number(deck):
    texts = {
        "12<sup>99</sup> €": "12.99 €",
        "1.299<sup>95</sup> €": "1.299,95 €",
        '<span>12</span><span class="cents"><b>99</b></span>': "12.99",
        "$12.<sup>99</sup>": "$12.99",
        "10<sup>12</sup> m<sup>2</sup>": "10^12 m2",
        "<b>40</b><b>12</b>345": "4012345",
    }
    pages = {"use": "rows", "rows": [{"body": f"<p>{html}</p>"} for html in texts]}
    found = deck.output(pages, {"use": "extract", "fields": {"text": "p"}})
    assert [row["text"] for row in found] == list(texts.values())


def test_hidden_parts_are_left_out_unless_they_are_asked_for(deck):
    html = '<p><s style="display: none">9 <b hidden>8</b></s>4 €<i hidden>007 <b>x</b></i>'
    fields = {"price": "p", "code": "i"}
    found = deck.output({"use": "rows", "rows": [{"body": html}]}, {"use": "extract", "fields": fields})
    assert found == [{"price": "4 €", "code": "007 x"}]


def test_json_ld_may_have_a_comma_after_its_last_value(deck):
    html = '<script type="application/ld+json">{"@type": "Product", "name": "a \\",}", "sku": [1,],}</script>'
    extract = {"use": "extract", "each": "jsonld:Product", "fields": {"name": "name", "sku": "sku"}}
    assert deck.output({"use": "rows", "rows": [{"body": html}]}, extract) == [{"name": 'a ",}', "sku": "1"}]
