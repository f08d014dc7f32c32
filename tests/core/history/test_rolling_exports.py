"""One file name that later exports overwrite."""

import pytest

from core.history.edited_files import FileStart
from core.operations.running.rejects import list_rejects, retry_rejects
from tests.support.history import ago, files, problems, put, replay, reread, table

TOTAL = {"use": "aggregate", "columns": {"one": "1", "n": "count(*)", "mm": "sum(v)"}}


def lines(hours, values=None):
    return [(ago(50 - hour), (values or {}).get(hour, 1)) for hour in hours]


def total(deck):
    return deck.sql("SELECT n, mm FROM t")[0]


def export(deck, rows, add=False):
    put(deck, "a.csv", *([] if add else ["time,v"]), *rows, add=add)
    deck.run()
    return total(deck)


@pytest.fixture
def rolled(deck):
    deck.apply(files(), table("readings"), TOTAL, table(key="one"))
    export(deck, lines(range(10)))
    assert export(deck, lines(range(8, 14))) == (14, 14)
    return deck


@pytest.mark.parametrize(("hours", "count"), [(range(4, 16), 16), (range(15, 3, -1), 16), (range(4, 7), 14)])
def test_a_line_that_returns_with_another_value_is_a_correction(rolled, hours, count):
    for value in (101, 11):
        assert export(rolled, lines(hours, {5: value})) == (count, count + value - 1)
    reread(rolled)
    assert total(rolled) == rolled.sql("SELECT count(*), sum(v) FROM readings")[0] == (count, count + 10)
    assert not problems(rolled)


@pytest.mark.parametrize("step", [1, -1])
def test_each_series_of_an_export_has_its_own_order(deck, step):
    deck.apply(files(series="logger"), TOTAL, table(key="one"))
    for hours, values in ((range(10), {}), (range(8, 14), {}), (range(4, 16), {5: 101})):
        rows = [(name, *line) for name in "ABC" for line in lines(hours[::step], values)]
        put(deck, "a.csv", "logger,time,v", *rows)
        deck.run()
    assert total(deck) == (48, 348)


def test_a_reread_mends_a_returned_line_that_was_taken_for_a_clash(rolled, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("core.history.edited_files.corrected_on_return", lambda rows, *_: rows[:0])
        assert export(rolled, lines(range(4, 16), {5: 101})) == (17, 117)
    reread(rolled)
    assert total(rolled) == rolled.sql("SELECT count(*), sum(v) FROM readings")[0] == (16, 116)


@pytest.mark.parametrize("before", [(), range(9, 14), range(4, 14)], ids=["appended", "rolls on", "twice"])
def test_a_clock_that_was_set_back_to_a_dropped_line_stays_a_clash(rolled, before):
    assert export(rolled, lines(before) + lines([5], {5: 100}), add=not before) == (15, 114)
    reread(rolled)
    assert total(rolled) == (15, 114)


@pytest.mark.parametrize("second", [range(8, 16), range(10, 16)], ids=["rolled on", "started afresh"])
def test_a_rolling_export_that_shrinks_withdraws_only_what_lies_within_it(deck, second):
    deck.apply(files(), TOTAL, table(key="one"))
    export(deck, lines(range(10)))
    export(deck, lines(second))
    reread(deck)
    assert export(deck, lines(range(11, 16), {12: 101})) == (16, 116)
    assert export(deck, lines([12, 14, 15], {12: 101})) == (15, 115)


def test_the_first_lines_of_a_file_that_never_rolled_can_be_deleted(deck):
    deck.apply(files(), TOTAL, table(key="one"))
    for first in range(3):
        assert export(deck, lines(range(first, 10))) == (10 - first, 10 - first)


def test_the_start_that_an_earlier_version_stored_is_readable():
    assert not FileStart(*[8, 1_000, 11]).is_rolling


@pytest.mark.parametrize("values", [{}, {5: 101}])
def test_a_line_that_has_returned_can_be_deleted(rolled, values):
    export(rolled, lines(range(4, 16), values))
    assert export(rolled, lines([4, *range(7, 16)])) == (14, 14)


def test_an_export_that_reaches_back_with_a_hole_withdraws_nothing_in_it(rolled):
    for last in (16, 17):
        assert export(rolled, lines([3, 4, *range(8, last)])) == (last, last)


@pytest.mark.parametrize("has_rolled", [False, True])
def test_an_earlier_export_that_is_put_back_withdraws_no_later_line(deck, has_rolled):
    deck.apply(files(), TOTAL, table(key="one"))
    for hours in [range(8), range(4, 12), range(8)][not has_rolled :]:
        found = export(deck, lines(hours))
    reread(deck)
    assert found == total(deck) == (12, 12)
    assert export(deck, lines(range(10, 18))) == (18, 18)


@pytest.mark.parametrize("zone, displaced", [("+01:00", 1), ("+06:00", 6)])
def test_lines_that_rolled_off_and_that_a_new_zone_displaces_are_rejects(deck, zone, displaced):
    def export_at(first):
        put(deck, "a.csv", "time,v", *((ago(50 - hour)[:19], hour) for hour in range(first, first + 6)))
        deck.run()

    steps = table("readings"), TOTAL, table(key="one")
    deck.apply(files(timezone="UTC"), *steps)
    for first in (0, 3, 6):
        export_at(first)
    deck.apply(files(timezone=zone), *steps)
    reread(deck)
    replay(deck, prune=True)
    export_at(8)

    set_aside = list_rejects(deck.workspace, "test").total
    assert total(deck) == deck.sql("SELECT count(*), sum(v) FROM readings")[0]
    assert (total(deck)[0] + set_aside, set_aside) == (14, displaced)
    assert "not mended" in problems(deck)


@pytest.mark.parametrize(
    "how, bad", [("rolls", "ERR"), ("rolls", "1,2,3"), ("is read whole", "ERR"), ("overlaps", "ERR")]
)
def test_a_bad_line_is_one_reject_wherever_it_moves(deck, workspace, bad, how):
    source = files("*.csv", types={"v": "integer"}, incremental=how != "is read whole")
    for first in range(4):
        put(deck, f"{first * (how == 'overlaps')}.csv", "time,v", *lines(range(first, first + 30), {20: bad}))
        deck.run(source, table())
    retry_rejects(workspace, "test")
    deck.run()
    assert list_rejects(workspace, "test").total == 1
