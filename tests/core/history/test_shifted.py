"""A row that was loaded with a shift is loaded once, wherever its line turns up later."""

from datetime import datetime

import pytest

from core.operations.running.clock_shift import retry_with_shift
from core.operations.running.rejects import list_rejects
from tests.support.history import ago, column, files, problems, put, replay, reread, table

BEFORE, WRONG, AFTER = (ago(3), 1), (ago(-100), 7), (ago(1), 2)


@pytest.fixture(autouse=True)
def _shifted(deck):
    put(deck, "in/a.csv", "time,v", (ago(9), 0), BEFORE, WRONG, AFTER)
    deck.run(files("in/*.csv"), table())
    retry_with_shift(deck.workspace, "test", datetime.fromisoformat(ago(2)))
    deck.run()


@pytest.mark.parametrize(
    ("name", "later"), [("a", "1h"), ("a", "9d"), ("download", "1h"), ("download", "9d")]
)
def test_its_line_may_move(deck, clock, name, later):
    clock.advance(later)
    put(deck, f"in/{name}.csv", "time,v", BEFORE, WRONG, AFTER, (ago(0), 3))
    deck.run()
    assert column(deck, "SELECT v FROM t ORDER BY time") == [0, 1, 7, 2, 3]
    assert not list_rejects(deck.workspace, "test").total


@pytest.mark.parametrize("older", [[], [BEFORE, WRONG, AFTER]])
def test_a_true_reading_that_looks_like_it_is_loaded(deck, clock, older):
    clock.advance("9d")
    put(deck, "in/a.csv", "time,v", *older, (ago(-99), 3), WRONG)
    deck.run()
    assert column(deck, "SELECT v FROM t ORDER BY time") == [0, 1, 7, 2, 3, 7]


@pytest.mark.parametrize("later", ["1h", "9d"])
@pytest.mark.parametrize(("missing", "value"), [(-9999, 7), (7, None)])
def test_a_reread_gives_it_the_new_settings_at_its_true_time(deck, clock, later, missing, value):
    clock.advance(later)
    deck.run(files("in/*.csv") | {"missing": missing}, table())
    reread(deck)
    assert not {"not mended", "orphans"} & set(problems(deck))
    replay(deck, prune=True)
    assert column(deck, "SELECT v FROM t ORDER BY time") == [0, 1, value, 2]


def test_it_stays_when_its_file_is_gone_and_a_reread_says_so(deck):
    (deck.folder / "in/a.csv").unlink()
    put(deck, "in/b.csv", "time,v", (ago(9), 0), BEFORE, AFTER)
    deck.run(files("in/*.csv") | {"missing": 7}, table())
    reread(deck)
    assert "1 row could not be read again" in problems(deck)["not mended"]["message"]
    assert column(deck, "SELECT v FROM t ORDER BY time") == [0, 1, 7, 2]


@pytest.mark.parametrize("second", [ago(-200), ago(-9000)])
def test_a_clock_that_went_wrong_twice_takes_two_shifts(deck, second):
    put(deck, "in/a.csv", (ago(-200), 10), (ago(-201), 11), (second, 12), add=True)
    deck.run()
    for true_time, later_rows in ((ago(8), 1), (ago(0), 0)):
        shifted = retry_with_shift(deck.workspace, "test", datetime.fromisoformat(true_time))
        assert shifted.later_rows == later_rows
        deck.run()
    assert column(deck, "SELECT v FROM t ORDER BY time") == [0, 10, 11, 1, 7, 2, 12]


def test_deleting_its_line_withdraws_it(deck):
    put(deck, "in/a.csv", "time,v", (ago(9), 0), BEFORE, AFTER)
    deck.run()
    replay(deck, prune=True)
    assert column(deck, "SELECT v FROM t ORDER BY time") == [0, 1, 2]
