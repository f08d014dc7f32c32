"""A key that is made from the series and the time keeps the newest reading, however the rows come."""

import pytest

from core.history.row_log import RowLog
from core.operations.running.rejects import list_rejects, retry_rejects
from tests.support.history import ago, column, files, problems, put, replay, table

SOURCE = files("in/{st}_*.csv")
NAME = {"use": "compute", "columns": {"name": "upper(st)"}}
PIPELINES = {
    "plain": [table(key="st")],
    "computed": [NAME, table(key="name")],
    "with a day": [{"use": "compute", "columns": {"day": "time::DATE"}}, table(key=["st", "day"])],
    "without the series": [NAME, {"use": "select", "drop": "st"}, table(key="name")],
    "looked up": [
        {"use": "lookup", "column": "st", "into": "name", "dictionary": "names.csv"},
        table(key="name"),
    ],
}


@pytest.fixture(params=PIPELINES)
def steps(request, deck):
    put(deck, "names.csv", "st,name", "a,North")
    return PIPELINES[request.param]


def write(deck, *hours, name="a_1"):
    """A reading's value is its hour, unless it is given as a pair."""
    pairs = (each if isinstance(each, tuple) else (each, each) for each in hours)
    put(deck, f"in/{name}.csv", "time,v", *((ago(12 - hour), value) for hour, value in pairs))


def latest(deck, *hours, name="a_1"):
    write(deck, *hours, name=name)
    run = deck.run()
    assert not any("no longer give" in line for line in deck.log(run))
    return column(deck, "SELECT v FROM t")


def test_late_corrected_and_deleted_lines_leave_the_newest(deck, steps):
    deck.apply(SOURCE, *steps)

    assert latest(deck, 7, 10) == [10]
    assert latest(deck, 7, 9, 10) == [10]
    assert latest(deck, 1, 2, name="a_2") == [10]
    assert latest(deck, (7, 70), 9, 10) == [10]
    replay(deck)
    assert column(deck, "SELECT v FROM t") == [10]
    assert latest(deck, (7, 70), 9, (10, 100)) == [100]
    assert latest(deck, (7, 70), 9) == [9]
    assert latest(deck, (7, 70), 8) == [8]
    assert not problems(deck)
    assert not list_rejects(deck.workspace, "test").total


def test_a_first_load_leaves_the_newest(deck, steps):
    write(deck, 8, 10, 9)
    write(deck, 1, 2, name="a_2")

    assert deck.run(SOURCE, *steps).rejected == 0
    assert column(deck, "SELECT v FROM t") == [10]


def test_a_table_that_was_down_catches_up_with_the_newest(deck, steps):
    deck.apply(SOURCE, *steps)
    latest(deck, 7, 10, 11)
    path = deck.folder / "out.db"
    content = path.read_bytes()
    path.write_text("no database" * 100)
    for hours in [(7, 9, 10, 11), (7, 8, 9, 10)]:
        write(deck, *hours)
        deck.run(status="failed")
    path.write_bytes(content)

    assert latest(deck, 1, name="a_2") == [10]


def test_a_retried_reject_does_not_displace_a_newer_reading(deck, steps):
    write(deck, 8, (9, 90), 10)
    deck.run(SOURCE, {"use": "check", "rules": {"ok": "v < 50"}}, *steps)
    deck.apply(SOURCE, {"use": "check", "rules": {"ok": "v < 100"}}, *steps)
    retry_rejects(deck.workspace, "test")
    deck.run()

    assert column(deck, "SELECT v FROM t") == [10]


def test_a_computed_key_that_no_line_gives_any_more_is_an_orphan(deck):
    put(deck, "a.csv", "time,st,v", (ago(3), "a", 1), (ago(2), "b", 2), (ago(1), "a", 3))
    deck.run(files(series="st"), NAME, table(key="name"))
    put(deck, "a.csv", "time,st,v", (ago(3), "a", 1))
    run = deck.run()

    assert problems(deck)["orphans"]["count"] == 1
    assert sum("no longer give" in line for line in deck.log(run)) == 1


def test_a_later_export_may_move_a_record_with_a_computed_id_back_in_time(deck):
    put(deck, "in/1.csv", "time,code,v", (ago(1), "x", 1))
    deck.run(files("in"), {"use": "compute", "columns": {"name": "upper(code)"}}, table(key="name"))
    put(deck, "in/2.csv", "time,code,v", (ago(5), "x", 2))
    deck.run()

    assert column(deck, "SELECT v FROM t") == [2]


def test_a_poll_passes_no_old_row_through_the_steps(deck, steps, monkeypatch):
    write(deck, *range(1, 10))
    deck.run(SOURCE, *steps)
    found, read = [], RowLog.read

    def counting(*arguments):
        for rows in read(*arguments):
            found.extend(rows["v"].to_pylist())
            yield rows

    monkeypatch.setattr(RowLog, "read", counting)
    put(deck, "in/a_1.csv", (ago(2), 10), add=True)
    deck.run()

    assert column(deck, "SELECT v FROM t") == [10]
    assert set(found) <= {10}


def test_the_newest_stays_behind_a_request_which_is_not_repeated(deck, serve):
    server = serve(lambda _: {"a": 1})
    deck.apply(SOURCE, {"use": "request", "url": server.url + "?v={{ v }}"}, table(key="st"))

    assert latest(deck, 7, 10) == [10]
    assert latest(deck, 7, 9, 10) == [10]
    assert latest(deck, 1, name="a_2") == [10]
    assert latest(deck, 7, 9) == [9]
    assert (len(server.calls), problems(deck)) == (4, {})


def test_a_line_that_is_deleted_behind_a_request_is_a_problem_until_it_is_pruned(deck, serve):
    request = {"use": "request", "url": serve(lambda _: {"a": 1}).url + "?v={{ v }}"}
    deck.apply(SOURCE, request, table())
    latest(deck, 7, 9, 10)
    assert (latest(deck, 7, (9, 90), 10), problems(deck)) == ([7, 90, 10], {})

    latest(deck, 7, 10)
    assert problems(deck)["withdrawn rows"]["count"] == 1
    replay(deck, prune=True)

    assert (column(deck, "SELECT v FROM t"), problems(deck)) == ([7, 10], {})
