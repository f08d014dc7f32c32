from datetime import datetime, timedelta

import openpyxl
import pytest

from console.demo.loopback import Reply
from core.errors import RequestError


def source(name, *values):
    return {"use": "rows", "id": name, "rows": [{"v": value} for value in values]}


def sheet(name, **settings):
    return {"use": "write_files", "path": "book.xlsx", "sheet": name, "mode": "replace", **settings}


def sheets(deck, name="book.xlsx"):
    book = openpyxl.load_workbook(deck.folder / name)
    return [(each.title, [row[0] for row in each.values][1:]) for each in book]


def test_steps_fill_the_sheets_of_one_workbook(deck):
    kept = sheet("Log & notes", mode="upsert", key="v", path="./book.xlsx")
    deck.run(source("a", 1, 2), sheet(2026), source("b", "=x"), kept)
    run = deck.run(source("a", 3), sheet(2026), source("b", "007"), kept)

    assert sheets(deck) == [("2026", [3]), ("Log & notes", ["=x", "007"])]
    assert [step.new for step in run.steps if step.use == "write_files"] == [1, 1]


@pytest.mark.parametrize("fault", ["nothing", "repeat('x', 40000)"], ids=["in a step", "in publishing"])
def test_no_sheet_is_published_or_loses_rows_while_another_fails(deck, fault):
    def steps(value, formula):
        return [
            {"use": "read_files", "path": "in/*.csv", "time": "at"},
            sheet("Readings", mode="upsert"),
            source("b", value),
            {"use": "compute", "columns": {"v": formula}},
            sheet("Totals"),
        ]

    deck.write("in/a.csv", "v,at\n1,2026-06-15T10:00:00Z\n")
    deck.run(*steps(1, "v"))
    before = (deck.folder / "book.xlsx").read_bytes()
    deck.write("in/a.csv", "v,at\n1,2026-06-15T10:00:00Z\n2,2026-06-15T10:01:00Z\n")

    deck.run(*steps(2, fault), status="failed")
    assert (deck.folder / "book.xlsx").read_bytes() == before

    deck.run(*steps(2, "v"))
    assert sheets(deck) == [("Readings", [1, 2]), ("Totals", [2])]


def test_a_step_that_waits_for_one_sheet_finds_the_whole_workbook(deck):
    reader = {"use": "read_files", "id": "reader", "path": "book.xlsx", "sheet": "A", "header_line": 1}
    run = deck.run(source("a", 1), sheet("A"), reader, source("b", 2), sheet("B"))

    assert deck.rows(run, "reader") == [{"v": 1}]


def test_two_steps_may_add_to_one_sheet(deck):
    added = sheet("All", mode="upsert", key="v")
    deck.run(source("a", 1), added, source("b", 2), added)

    assert sheets(deck) == [("All", [1, 2])]


def test_a_pipeline_drops_only_its_own_former_sheets(deck):
    deck.run(source("a", 1), sheet("Old"))
    deck.run(source("a", 2), sheet("Theirs"), name="other")
    deck.run(source("a", 3), sheet("New"))

    assert sheets(deck) == [("Theirs", [2]), ("New", [3])]


def test_a_persons_sheet_is_never_lost(deck):
    deck.run(source("a", 1), sheet("Prices"))
    book = openpyxl.load_workbook(deck.folder / "book.xlsx")
    book.create_sheet("Mine")
    book.save(deck.folder / "book.xlsx")

    assert "has the sheet Mine" in deck.run(source("a", 2), sheet("Prices"), status="failed").error
    assert sheets(deck) == [("Prices", [1]), ("Mine", [])]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([sheet("a/b")], "1 to 31 characters"),
        ([sheet("A", path="book.csv")], "only a workbook has sheets"),
        ([sheet("A"), sheet("a")], "would replace what"),
        ([sheet("A"), sheet(None)], "Give both a `sheet`"),
    ],
)
def test_unfit_sheets_are_refused(deck, steps, message):
    with pytest.raises(RequestError, match=message):
        deck.apply(source("a", 1), *steps)


def test_the_time_of_collection_is_a_time_in_a_sheet(deck, clock):
    clock.advance(timedelta(microseconds=1234))
    deck.run(source("a", 1), {"use": "compute", "columns": {"v": "now()"}}, sheet("A"))

    [(_, [collected])] = sheets(deck)
    assert isinstance(collected, datetime)


@pytest.mark.parametrize("fault", ["gone", "redesigned"])
def test_a_partial_workbook_is_marked_and_stands_beside_the_whole_one(deck, serve, fault):
    replies = {"/a": Reply(b"<p>1", headers={"Content-Type": "text/html"})}
    whole = replies["/a"]
    shop = serve(lambda call: replies.get(call.path, Reply(b"none", 404)))
    partial = deck.folder / "book.partial.xlsx"

    def steps(value):
        return [
            {"use": "crawl", "url": shop.url + "/a"},
            {"use": "extract", "each": "p", "fields": {"v": ""}},
            {"use": "select", "id": "a", "keep": ["v"]},
            source("b", value),
            {"use": "union", "inputs": ["a", "b"]},
            sheet("All", partial=True),
            {"use": "write_files", "path": "log.csv", "key": "v"},
        ]

    deck.run(*steps("x"))
    replies["/a"] = Reply(b"none", 404) if fault == "gone" else Reply(b"<div>1</div>", headers=whole.headers)
    for value in ("y", "z"):
        run = deck.run(*steps(value), status="failed")
        mark, rest = sheets(deck, partial.name)
        assert (mark[0], mark[1][1:], rest) == ("INCOMPLETE", [run.error], ("All", [value]))
        assert sheets(deck) == [("All", ["1", "x"])]

    replies["/a"] = whole
    deck.run(*steps("z"))
    assert (sheets(deck), partial.exists()) == ([("All", ["1", "z"])], False)


def test_only_a_replaced_sheet_can_be_partial(deck):
    with pytest.raises(RequestError, match="mode: replace"):
        deck.apply(source("a", 1), sheet("A", mode="append", partial=True))
