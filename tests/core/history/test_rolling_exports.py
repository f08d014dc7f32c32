"""One file name that later exports overwrite."""

import pytest

from core.history.edited_files import FileStart
from tests.support.history import ago, files, problems, put, reread, table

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
