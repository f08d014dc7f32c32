"""A line that was loaded by a retry is edited, deleted and rotated away as any other."""

import pytest

from core.operations.running.rejects import retry_rejects
from tests.support.history import ago, column, files, put, table

TIMED, UNTIMED = files(), {"use": "read_files", "path": "a.csv"}
LINES = [(ago(9), 1), (ago(8), "off"), (ago(7), 2), (ago(6), 4)]
SUMS = [
    {"use": "compute", "columns": {"one": "1"}},
    {"use": "aggregate", "by": "one", "columns": {"n": "count(*)"}},
]


def load(deck, source, *before_the_retry):
    source = source | {"types": {"v": "int"}}
    for lines in (LINES, *before_the_retry):
        put(deck, "a.csv", "time,v", *lines)
        deck.run(source, *SUMS, table())
    deck.apply(source | {"missing": "off"}, *SUMS, table())
    retry_rejects(deck.workspace, "test")
    deck.run()


def count_after(deck, *lines):
    put(deck, "a.csv", "time,v", *lines)
    deck.run()
    return column(deck, "SELECT n FROM t")[0]


@pytest.mark.parametrize("source", [TIMED, UNTIMED])
@pytest.mark.parametrize(("second", "count"), [([], 3), ([(ago(8), 5)], 4), (LINES[1:2], 4)])
def test_an_edit_counts(deck, source, second, count):
    load(deck, source)
    assert count_after(deck, (ago(9), 10), *second, *LINES[2:]) == count


@pytest.mark.parametrize("source", [TIMED, UNTIMED])
def test_it_stays_when_the_file_rolls_past_it(deck, source):
    load(deck, source)
    assert count_after(deck, *LINES[2:], (ago(5), 8)) == 5


@pytest.mark.parametrize("source", [TIMED, UNTIMED])
def test_it_stays_when_a_later_file_with_its_name_is_edited(deck, source):
    later = [(ago(hours), 10 + hours) for hours in (5, 4, 3, 2)]
    load(deck, source, later)
    assert count_after(deck, *later[:2], later[3]) == 7
