import json

import pytest

from core.errors import RequestError
from core.formats.documents.repeating import repeating_in_json
from core.intake.probing import probe_records

CARDS = """
<div class=card><h3>Tea</h3><a href=/tea>1</a><i>green</i><i>loose</i><dl><dt>EAN<dd>007</dl></div>
<div class=card><h3>Mug</h3><a href=mug>2</a></div>"""
GRAPH = [
    {"@type": "Brand", "@id": "#alto", "name": "Alto &amp; Co"},
    {
        "@type": ["Thing", "http://schema.org/Product"],
        "name": "Tea",
        "brand": {"@id": "#alto"},
        "image": "/tea.jpg",
        "offers": [{"price": "3.50"}, {"price": "4"}],
        "isRelatedTo": {"@type": "Product", "name": "Spoon"},
    },
    {"@type": "Product", "name": "Mug", "brand": "Brio", "offers": {"price": 12}},
]


def extracted(deck, html, **settings):
    page = {"use": "rows", "rows": [{"url": "http://shop.example.org/list/", "body": html}]}
    rows = deck.output(page, {"use": "extract", **settings})
    return [{name: value for name, value in row.items() if name != "url"} for row in rows]


def test_xpath_and_all_matches_stay_within_their_item(deck):
    fields = {
        "title": "//h3",
        "link": "./a/@href",
        "tags": "i::all",
        "ean": "//dt[.='EAN']/following-sibling::dd",
        "count": "xpath:count(.//i)",
    }
    assert [
        list(row.values()) for row in extracted(deck, CARDS, each="//div[@class='card']", fields=fields)
    ] == [
        ["Tea", "http://shop.example.org/tea", ["green", "loose"], "007", "2"],
        ["Mug", "http://shop.example.org/list/mug", None, None, "0"],
    ]


def test_json_ld_is_read_however_a_shop_nests_it(deck):
    scripts = ["{broken", json.dumps({"@graph": GRAPH})]
    html = "".join(f'<script type="application/ld+json">{script}</script>' for script in scripts)
    fields = {"name": "name", "brand": "brand.name", "image": "image", "prices": "offers.price::all"}

    assert [list(row.values()) for row in extracted(deck, html, each="jsonld:Product", fields=fields)] == [
        ["Tea", "Alto & Co", "http://shop.example.org/tea.jpg", ["3.50", "4"]],
        ["Mug", "Brio", None, ["12"]],
    ]


def test_a_table_is_read_with_its_spans_and_without_its_totals(deck):
    html = """<table><thead><tr><th rowspan=2>Item<th colspan=2>Price<tr><th>Net<th>Gross</thead>
        <tr><td rowspan=2>Tea<td>1<td>2<tr><td colspan=2>ask<tfoot><tr><td>Total<td>1<td>2</table>"""

    assert extracted(deck, html, table="table") == [
        {"Item": "Tea", "Price Net": "1", "Price Gross": "2"},
        {"Item": "Tea", "Price Net": "ask", "Price Gross": "ask"},
    ]


def test_a_page_that_scripts_fill_is_named_as_such(deck):
    page = {"use": "rows", "rows": [{"body": "<div id=app></div><script src=app.js></script>"}]}
    run = deck.run(page, {"use": "extract", "fields": {"title": "h1"}, "partial": True}, status="failed")

    assert "seems to be filled in by JavaScript" in run.hint


@pytest.mark.parametrize(("selector", "message"), [("//a[", "not XPath"), ("jsonld:a b", "not a path")])
def test_a_wrong_selector_is_refused(deck, selector, message):
    with pytest.raises(RequestError, match=message):
        extracted(deck, CARDS, fields={"title": selector})


@pytest.mark.parametrize(
    "document",
    [
        {
            "data": {
                "price list": [{"id": 1, "offers": [{"p": 1}, {"p": 2}]}, {"id": 2, "offers": [{"p": 3}]}]
            }
        },
        [{"shop": {"items": [{"tags": ["a", "b"]}]}}, {"shop": None}],
        {"hourly": {"time": ["a", "b"], "level": [1, 2]}},
    ],
)
def test_each_offered_path_gives_the_records_that_it_promises(document):
    offers = probe_records({}, json.dumps(document)).offers

    assert len(offers) == len(repeating_in_json(document)) > 0
    for offer in offers:
        [chosen] = probe_records({"records": offer.name}, json.dumps(document)).findings
        assert (chosen.count, chosen.samples) == (offer.count, offer.samples)
