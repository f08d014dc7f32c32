import openpyxl
import pytest

from core.errors import RequestError


def source(name, *values):
    return {"use": "rows", "id": name, "rows": [{"v": value} for value in values]}


def sheet(name, **settings):
    return {"use": "write_files", "path": "book.xlsx", "sheet": name, "mode": "replace", **settings}


def sheets(deck):
    book = openpyxl.load_workbook(deck.folder / "book.xlsx")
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
