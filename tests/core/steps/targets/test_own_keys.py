"""Under a key that the target names, a row that gives way does not vanish."""

import csv

import pytest

from console.demo.loopback import Reply
from core.engine.records.rejects import stored_rejects
from tests.support.history import ago, files, problems, put, replay

SQL = {"use": "write_sql", "id": "out", "url": "sqlite:///out.db", "table": "prices", "key": ["barcode"]}
FILE = {"use": "write_files", "id": "out", "path": "prices.csv", "key": ["barcode"]}
FILES = {"use": "read_files", "path": "in/*.csv"}


def rejected(deck, run):
    return [(row["barcode"], row["price"]) for row in deck.rejected(run, "out")]


@pytest.mark.parametrize("target", [SQL, SQL | {"mode": "replace"}, SQL | {"mode": "append"}, FILE])
def test_a_repeated_key_with_other_values_is_a_reject(deck, target):
    deck.write("in/a.csv", "barcode,price\na,1\nb,2\na,3\nb,2\n")

    run = deck.run(FILES, target)

    assert rejected(deck, run) == [("a", 1)]
    assert (run.new, run.changed, run.steps[-1].unchanged, run.rejected) == (2, 0, 1, 1)


@pytest.mark.parametrize("target", [{}, {"mode": "replace"}, {"mode": "replace", "key": []}])
def test_the_rows_of_a_list_clash_across_its_pages(deck, serve, target):
    deck.sql("CREATE TABLE prices (barcode TEXT PRIMARY KEY)")
    pages = {"/1": '<p id="a">1</p><p id="b">2</p><a href="/2">next</a>', "/2": '<p id="a">3</p>'}
    site = serve(lambda call: Reply(pages.get(call.path, "").encode(), headers={"Content-Type": "text/html"}))
    items = {"use": "extract", "each": "p", "fields": {"barcode": "::attr(id)", "price": "p"}}

    run = deck.run({"use": "crawl", "url": f"{site.url}/1", "follow": "a"}, items, SQL | target)

    assert deck.sql("SELECT price FROM prices WHERE barcode = 'a'") == [("3",)]
    assert rejected(deck, run) == [("a", "1")]
    assert (run.new, run.changed, run.steps[-1].unchanged) == (2, 0, 0)


def test_a_replaced_file_has_its_rejects_too(deck):
    deck.write("in/a.csv", "barcode,price\na,1\n")
    deck.write("in/b.csv", "barcode,price\na,2\n")

    assert rejected(deck, deck.run(FILES, FILE | {"mode": "replace"})) == [("a", 1)]


def test_a_later_file_corrects_an_earlier_one(deck):
    deck.write("in/a.csv", "barcode,price\na,1\n")
    deck.write("in/b.csv", "barcode,price\na,2\n")

    assert deck.run(FILES, SQL).rejected == 0
    assert deck.sql("SELECT price FROM prices") == [(2,)]


def test_a_clash_that_an_edit_makes_is_a_reject(deck):
    deck.write("in/a.csv", "barcode,price\na,1\nb,2\nc,3\n")
    deck.run(FILES, SQL)
    deck.write("in/a.csv", "barcode,price\na,1\na,20\nc,3\n")

    assert rejected(deck, deck.run()) == [("a", 1)]


def test_only_a_row_that_is_not_older_clashes(deck):
    deck.write(
        "in/a.csv", "at,barcode,price\n2026-01-01,a,1\n2026-01-03,b,2\n2026-01-02,a,3\n2026-01-02,b,4\n"
    )

    assert rejected(deck, deck.run(FILES | {"time": "at"}, SQL)) == [("b", 2)]


@pytest.mark.parametrize("target", [SQL, FILE, SQL | {"mode": "append"}])
def test_two_lines_of_a_file_clash_though_they_come_in_two_runs(deck, target):
    lines = "barcode,price\na,1\nb,2\n"
    deck.write("in/a.csv", lines)
    deck.run(FILES, target)
    deck.write("in/a.csv", lines + "a,3\nb,2\nc,4\n")

    assert rejected(deck, deck.run()) == [("a", 3 if "mode" in target else 1)]


def test_a_line_that_repeats_a_corrected_one_is_written(deck):
    deck.write("in/a.csv", "barcode,price\na,1\n")
    deck.run(FILES, SQL)
    deck.write("in/b.csv", "barcode,price\na,2\n")
    deck.run()
    deck.write("in/a.csv", "barcode,price\na,1\na,1\n")

    assert deck.run().rejected == 0
    assert deck.sql("SELECT price FROM prices") == [(1,)]


def test_a_reject_with_the_time_of_its_run_is_kept_once(deck, clock):
    rows = {"use": "rows", "rows": [{"price": -1}, {"price": -2}, {"price": 3}]}
    stamp = {"use": "compute", "columns": {"seen": "now()", "day": "strftime(seen, '%Y-%m-%d')"}}
    rename = {"use": "select", "rename": {"day": "on"}}
    deck.apply(rows, stamp, rename, {"use": "check", "rules": {"positive": "price > 0"}})
    for _ in range(2):
        assert deck.run().rejected == 2
        clock.advance("1d")

    assert sum(len(table) for _, table in stored_rejects(deck.workspace.rejects_folder(1))) == 2


@pytest.mark.parametrize("in_one_run", [True, False])
@pytest.mark.parametrize("target", [SQL, FILE])
def test_a_later_file_of_another_series_is_no_correction(deck, target, in_one_run):
    deck.apply(FILES | {"path": "in/{shop}.csv", "time": "at"}, target | {"key": ["at", "barcode"]})
    deck.write("in/north.csv", "at,barcode,price\n2026-01-01,a,1\n2026-01-02,b,2\n")
    if not in_one_run:
        deck.run()
    deck.write("in/south.csv", "at,barcode,price\n2026-01-01,a,3\n")

    assert rejected(deck, deck.run()) == [("a", 1)]


CAPITALS = {"use": "compute", "columns": {"barcode": "upper(code)"}}


def prices(deck):
    if (path := deck.folder / "prices.csv").exists():
        return sorted(
            (row["barcode"], int(row["price"])) for row in csv.DictReader(path.read_text().splitlines())
        )
    return deck.sql("SELECT barcode, price FROM prices ORDER BY barcode")


@pytest.mark.parametrize("target", [SQL, FILE])
@pytest.mark.parametrize("key", [["barcode"], ["at", "barcode"]])
@pytest.mark.parametrize(
    ("first", "last", "price"), [("a,10", "A,3", 3), ("a,1", "A,30", 30), ("a,1", "", 1), ("", "A,3", 3)]
)
def test_edits_under_a_computed_key_end_as_a_fresh_load(deck, target, key, first, last, price):
    def write(*rows):
        lines = (f"2026-01-01,{row}\n" for row in ("b,2", "c,4", *rows) if row)
        deck.write("in/a.csv", "at,code,price\n" + "".join(lines))

    deck.apply(FILES | {"time": "at", "series": "code"}, CAPITALS, target | {"key": key})
    for rows in (["a,1"], ["a,1", "A,3"], [first, last]):
        write(*rows)
        deck.run()

    assert prices(deck) == [("A", price), ("B", 2), ("C", 4)]
    assert "orphans" not in problems(deck)


def test_lines_clash_across_runs_under_a_computed_key(deck):
    lines = "code,price\na,1\nb,2\n"
    deck.write("in/a.csv", lines)
    deck.run(FILES, CAPITALS, SQL)
    deck.write("in/a.csv", lines + "A,3\nc,4\n")

    run = deck.run()

    assert rejected(deck, run) == [("A", 1)]
    assert (run.new, run.changed, run.steps[0].rows_out) == (1, 1, 2)


def test_a_replay_leaves_the_latest_value(deck):
    lines = "at,barcode,price\n2026-01-02,a,2\n"
    deck.write("in/a.csv", lines)
    deck.run(FILES | {"time": "at", "series": "barcode"}, SQL)
    deck.write("in/a.csv", lines + "2026-01-01,a,1\n")
    deck.run()
    replay(deck)

    assert prices(deck) == [("a", 2)]


def test_a_table_of_latest_values_behind_a_join_by_time(deck):
    def latest_after(*lines):
        put(deck, "a.csv", "time,barcode,price", (ago(1), "b", 5), *lines)
        deck.run()
        return prices(deck)

    put(deck, "tax.csv", "time,tax", *((ago(hours), 1) for hours in range(99, 0, -1)))
    join = {"use": "join", "right": "tax", "nearest": "30m"}
    deck.apply(files("tax.csv", id="tax"), files(series="barcode"), join, SQL)
    old, late, new = (ago(90), "a", 1), (ago(50), "a", 2), (ago(2), "a", 3)

    assert latest_after(old, new) == [("a", 3), ("b", 5)]
    assert latest_after(old, new, late) == [("a", 3), ("b", 5)]
    assert latest_after((ago(90), "a", 10), new, late) == [("a", 3), ("b", 5)]
    assert latest_after((ago(90), "a", 10), late) == [("a", 2), ("b", 5)]
    assert "orphans" not in problems(deck)
