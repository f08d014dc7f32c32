import csv
import json
from datetime import datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.errors import RequestError
from core.steps.targets.write_files import xlsx_file
from core.steps.targets.write_files.csv_file import CsvFile
from core.steps.targets.write_files.parts import Findings, Parts
from core.steps.targets.write_files.scratch_file import ScratchFile
from core.tables.counts import Counts
from core.tables.hash_index import HashIndex
from core.tables.keys import Key

FORMATS = ["csv", "jsonl", "parquet", "xlsx"]


def reading(minute, value, **more):
    return {"at": f"2026-06-15T10:{minute:02}:00Z", "v": value, **more}


def write(deck, rows, path, status="succeeded", time="at", **settings):
    source = {"use": "rows", "rows": rows} | ({"time": time} if time else {})
    return deck.run(source, {"use": "write_files", "path": path, **settings}, status=status)


def records(path):
    """Read with other libraries than the ones that wrote."""
    if path.is_dir():
        return [record for part in sorted(path.iterdir()) for record in records(part)]
    if path.suffix == ".csv":
        with path.open(newline="") as file:
            return list(csv.DictReader(file))
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in path.read_text().splitlines()]
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    names, *rows = openpyxl.load_workbook(path).active.values
    return [dict(zip(names, row, strict=True)) for row in rows]


def values(path):
    return [float(record["v"]) for record in records(path)]


@pytest.mark.parametrize("place", ["out.{}", "out/"])
@pytest.mark.parametrize("kind", FORMATS)
def test_an_upsert_changes_rows_in_place_and_adds_new_rows_and_columns(deck, kind, place):
    path = place.format(kind)
    write(deck, [reading(0, 9), reading(1, 2), reading(0, 1)], path, format=kind, key="at")
    later = [reading(0, 1), reading(1, 2.5, note="x"), reading(2, 3)]

    second = write(deck, later, path, format=kind)
    third = write(deck, later, path, format=kind)

    assert [(run.new, run.changed) for run in (second, third)] == [(1, 1), (0, 0)]
    assert values(deck.folder / path) == [1, 2.5, 3]
    assert [record["note"] or None for record in records(deck.folder / path)] == [None, "x", None]


@pytest.mark.parametrize("path", ["out.csv", "out"])
def test_an_append_keeps_rows_that_share_a_time_and_repeats_none(deck, path):
    rows = [reading(0, 1), reading(0, 2)]
    write(deck, rows, path, mode="append")

    assert write(deck, [*rows, reading(1, 3)], path, mode="append").new == 1
    assert values(deck.folder / path) == [1, 2, 3]


def test_without_a_key_an_append_adds_every_row_and_an_upsert_says_what_to_choose(deck):
    for _ in range(2):
        write(deck, [{"v": 1}], "out.csv", time=None, mode="append")

    assert values(deck.folder / "out.csv") == [1, 1]
    with pytest.raises(RequestError, match="no key"):
        write(deck, [{"v": 1}], "out.csv", time=None)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_replacement_is_compared_with_what_it_replaced(deck, kind):
    write(deck, [reading(0, 1), reading(1, 2), reading(2, 3)], f"out.{kind}", mode="replace")

    run = write(deck, [reading(0, 1), reading(1, 5), reading(3, 4)], f"out.{kind}", mode="replace")

    assert (run.new, run.changed) == (1, 1)
    assert values(deck.folder / f"out.{kind}") == [1, 5, 4]


def test_replacing_a_folder_removes_its_parts_and_nothing_else(deck):
    for minute in range(3):
        write(deck, [reading(minute, minute)], "out", format="csv")
    deck.write("out/notes.csv", "mine")

    write(deck, [reading(9, 9)], "out", format="csv", mode="replace")

    assert sorted(path.name for path in (deck.folder / "out").iterdir()) == ["notes.csv", "part-00000001.csv"]
    assert values(deck.folder / "out") == [9]


def test_no_rows_replace_a_file_only_when_allowed(deck):
    path = deck.write("out.csv", "v\n1\n")
    steps = {"use": "rows", "rows": [{"v": 1}]}, {"use": "filter", "where": "v > 1"}
    target = {"use": "write_files", "path": "out.csv", "mode": "replace"}

    assert "left as it is" in deck.run(*steps, target, status="failed").error
    assert path.read_text() == "v\n1\n"
    deck.run(*steps, target | {"allow_empty": True})
    assert path.read_text() == "v\n"


def test_a_step_that_fails_before_it_leaves_the_file_as_it_was(deck):
    path = deck.write("out/table.csv", "v\n1\n")
    target = {"use": "write_files", "path": str(path), "mode": "replace"}

    deck.run(
        {"use": "rows", "rows": [{"v": 2}]},
        {"use": "sort", "by": "v"},
        {"use": "filter", "where": "nope"},
        target,
        status="failed",
    )

    assert (path.read_text(), list(path.parent.iterdir())) == ("v\n1\n", [path])


def test_a_row_without_its_key_is_rejected(deck):
    run = write(deck, [{"id": 1, "v": 1}, {"id": None, "v": 2}], "out.csv", time=None, key="id")

    assert (run.new, run.rejected, values(deck.folder / "out.csv")) == (1, 1, [1])


@pytest.mark.parametrize(
    ("name", "content"),
    [("out.csv", "at;v\nx;1\n"), ("out.csv", "at,v\n1,2,3\n"), ("out.jsonl", "[1]"), ("out.xlsx", "text")],
)
def test_a_file_of_another_kind_is_not_overwritten(deck, name, content):
    path = deck.write(name, content)

    assert "Rows cannot be added" in write(deck, [reading(0, 1)], name, status="failed").error
    assert path.read_text() == content


@pytest.mark.parametrize("spelled", ["6/15/2026 10:00", "2026-06-15 10:00:00", "2026-06-15T10:00:00.000Z"])
def test_a_file_whose_times_a_spreadsheet_has_spelled_anew_gets_no_reading_twice(deck, spelled):
    deck.write("out.csv", f"at,v\n{spelled},1\n")

    assert "has spelled the times in at" in write(deck, [reading(0, 1)], "out.csv", status="failed").error


def test_formulas_that_were_added_to_a_workbook_are_not_overwritten(deck):
    write(deck, [reading(0, 1)], "out.xlsx")
    book = openpyxl.load_workbook(deck.folder / "out.xlsx")
    book.active["C1"], book.active["C2"] = "twice", "=B2*2"
    book.save(deck.folder / "out.xlsx")

    assert "has formulas" in write(deck, [reading(1, 2)], "out.xlsx", status="failed").error


def test_the_rows_of_a_private_file_are_open_to_nobody_on_their_way(deck, monkeypatch):
    path = deck.write("out/table.csv", "v\n1\n")
    path.chmod(0o640)
    modes, write_csv = {}, CsvFile.write

    def look(*arguments):
        write_csv(*arguments)
        on_the_way = [*path.parent.glob(".*"), *deck.workspace.home.glob("runs/**/scratch/**/*")]
        modes.update({each.name: each.stat().st_mode & 0o77 for each in on_the_way})

    monkeypatch.setattr(CsvFile, "write", look)
    write(deck, [{"v": 2}], "out/table.csv", time=None, mode="append")

    assert {".table.csv.draft", "part-00000001.arrow"} <= modes.keys() and not any(modes.values())
    assert path.stat().st_mode & 0o777 == 0o640


def test_a_part_that_was_edited_by_hand_is_looked_at_again(deck):
    write(deck, [reading(0, 1)], "out", format="csv")
    deck.write("out/part-00000001.csv", "at,v\n2026-06-15T10:05:00Z,1\n")

    assert write(deck, [reading(5, 1)], "out", format="csv").new == 0


def test_an_unknown_extension_is_refused_on_saving(deck):
    with pytest.raises(RequestError, match="not a format"):
        write(deck, [reading(0, 1)], "out.xls")


TITLES = [
    "=1+1",
    "+A1",
    "-A1",
    "@SUM(A1)",
    "\t=1",
    "a;=1",
    'say "hi",\n\x07ok',
    "<r><t>x</t></r>",
    "_x0041_",
    "\\n",
]


class TestTextStaysText:
    def titles(self, deck, path, **settings):
        rows = [{"id": -number, "=title": title} for number, title in enumerate(TITLES)]
        write(deck, rows, path, time=None, key="id", **settings)
        assert write(deck, rows, path, time=None, key="id", **settings).steps[-1].unchanged == len(rows)
        return records(deck.folder / path)

    def test_csv_marks_what_would_be_a_formula(self, deck):
        rows = self.titles(deck, "out.csv")

        assert [row["'=title"] for row in rows] == ["'" + title for title in TITLES[:5]] + TITLES[5:]
        assert rows[1]["id"] == "-1"
        assert ',"a;=1"' in (deck.folder / "out.csv").read_text()

    @pytest.mark.parametrize("path", ["out.csv", "out.jsonl"])
    def test_exact_text(self, deck, path):
        assert [row["=title"] for row in self.titles(deck, path, exact=True)] == TITLES

    def test_a_workbook_gets_text_cells(self, deck):
        self.titles(deck, "out.xlsx")

        cells = openpyxl.load_workbook(deck.folder / "out.xlsx").active["B"]
        assert {cell.data_type for cell in cells} == {"s"}
        assert [cells[1].value, cells[8].value] == ["=1+1", "<r><t>x</t></r>"]


@pytest.mark.parametrize("kind", FORMATS)
def test_every_type_is_written_and_then_seen_as_unchanged(deck, kind):
    columns = {
        "big": "9007199254740993",
        "sum": "0.1::DOUBLE + 0.2",
        "price": "12.30",
        "ok": "true",
        "day": "DATE '2026-01-02'",
        "old": "DATE '1850-01-02'",
        "milli": "TIMESTAMPTZ '2026-01-02 23:59:59.123'",
        "micro": "TIMESTAMPTZ '2026-01-02 03:04:05.000001'",
        "nested": "{'tags': ['é'], 'n': 1e-7}",
        "nothing": "NULL",
        "raw": "'ab'::BLOB",
    }
    steps = [
        {"use": "rows", "rows": [reading(0, 1)], "time": "at"},
        {"use": "compute", "columns": columns},
        {"use": "write_files", "path": f"out.{kind}"},
    ]

    deck.run(*steps)

    assert deck.run(*steps).steps[-1].unchanged == 1
    [record] = records(deck.folder / f"out.{kind}")
    assert str(record["big"]) == "9007199254740993"
    assert ".000001" in str(record["micro"])
    times = {"csv": "2026-06-15T10:00:00Z", "xlsx": datetime(2026, 6, 15, 10)}
    assert record["at"] == times.get(kind, record["at"])
    assert kind != "jsonl" or record["nested"] == {"tags": ["é"], "n": 1e-7}


def test_too_many_rows_for_a_sheet_is_an_error(deck, monkeypatch):
    monkeypatch.setattr(xlsx_file, "MOST_ROWS", 2)
    write(deck, [reading(0, 1), reading(1, 2)], "out.xlsx")

    assert "a sheet holds 2 rows" in write(deck, [reading(2, 3)], "out.xlsx", status="failed").error
    assert values(deck.folder / "out.xlsx") == [1, 2]


ROUNDS = st.lists(
    st.dictionaries(
        st.tuples(st.sampled_from(["a", "ab", ""]), st.integers(0, 6)), st.none() | st.integers(0, 2)
    ),
    max_size=6,
)


@settings(max_examples=60)
@given(rounds=ROUNDS, few=st.sampled_from([0, 9]))
def test_parts_hold_what_a_dictionary_would(tmp_path_factory, monkeypatch, rounds, few):
    monkeypatch.setattr("core.steps.targets.write_files.parts._FEW_FILES", few)
    parts, model = Parts(tmp_path_factory.mktemp("parts"), ScratchFile(), "at", Findings()), {}
    schema = pa.schema({"series": pa.string(), "at": pa.int64(), "v": pa.int64()})
    for offered in rounds:
        rows = [{"series": series, "at": at, "v": value} for (series, at), value in offered.items()]
        changed = sum(model.get(key, value) != value for key, value in offered.items())

        tally = parts.take_in(pa.Table.from_pylist(rows, schema), Key(("series", "at"), True), "upsert")

        assert tally == Counts(len(offered.keys() - model.keys()), changed)
        model |= offered
    stored = [((row["series"], row["at"]), row["v"]) for table in parts.tables() for row in table.to_pylist()]
    assert stored == list(model.items())


def test_rows_in_no_order_open_only_the_part_that_holds_them(tmp_path, monkeypatch):
    parts, key = Parts(tmp_path, stored_as := ScratchFile(), "at", Findings()), Key(("at",), True)
    for number in range(10):
        parts.take_in(pa.table({"at": [number, 100 - number]}), key, "upsert")
    opened, parse = [], stored_as.parse
    monkeypatch.setattr(stored_as, "parse", lambda path: opened.append(path) or parse(path))

    assert parts.take_in(pa.table({"at": [3, 50]}), key, "upsert") == Counts(1)
    assert len(opened) == 1
    assert parts.take_in(pa.table({"at": [4.0, 50.5]}), key, "upsert") == Counts(1)


def test_the_index_names_every_file_that_holds_a_value_and_no_other():
    index, files = HashIndex(), {f"file{step}": range(0, 200, step) for step in range(20, 1, -1)}
    for name, held in files.items():
        index.add(name, pa.table({"id": held}))

    for value in (0, 1, 77, 198, 500):
        assert index.holders(pa.table({"id": [value]})) == {name for name in files if value in files[name]}
