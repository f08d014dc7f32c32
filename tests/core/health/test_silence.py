from datetime import UTC, datetime, timedelta

import pytest

from core.clock import micros
from core.health.assess import assess
from core.health.facts import Facts
from core.health.policy import HealthPolicy
from core.health.timer import Pause, Timer
from core.progress.trackers import SeriesTracker
from core.sensors.series import SERIES, Arrivals, Position, stored_positions

FRIDAY = datetime(2026, 3, 6, 17, tzinfo=UTC)
HOUR = timedelta(hours=1)


def arrivals(*hours, lag=0):
    """A series that brought something at each of these hours after Friday 17:00, last a reading `lag` hours old."""
    first, *later = (micros(FRIDAY + hour * HOUR) for hour in hours)
    habit = Arrivals(first, (0,))
    for at in later:
        habit = habit.after_arrival(at, "")
    return Position(micros(FRIDAY + (hours[-1] - lag) * HOUR), habit)


def entries_of(positions):
    return {SERIES: stored_positions(positions)}


def health(entries, hour, pauses=(), loaded=FRIDAY, **settings):
    limits = HealthPolicy(stale_after="off", **settings).limits(timedelta(minutes=15))
    timer = Timer(**vars(limits.calendar(UTC)), pauses=pauses)
    facts = Facts(1, "test", FRIDAY, limits, timer, last_success=loaded, positions={"read": entries})
    return assess(facts, FRIDAY + hour * HOUR)


def test_each_quiet_series_is_a_problem_and_the_reason_names_them():
    entries = entries_of({"A": arrivals(5), "B": arrivals(0), "C": arrivals(0)})
    found = health(entries, 5)
    assert (found.series, found.reason) == (3, "B, C brought nothing new for 5h")
    assert [(each.series, each.since) for each in found.problems] == [(name, FRIDAY + HOUR) for name in "BC"]
    assert not health(SeriesTracker(entries).retiring(["B", "C"], True).dump(), 5).problems
    assert not health(entries, 5, silent_after="off").problems
    assert not health(entries, 5, [Pause(FRIDAY + HOUR / 2, FRIDAY + 4.5 * HOUR)]).problems


def test_a_series_is_allowed_three_of_its_usual_gaps_unless_a_limit_is_set():
    daily = entries_of({"A": arrivals(-72, -48, -47.75, -24, -23.75, 0)})
    assert health(daily, 0).changes_at == FRIDAY + 3 * 23.75 * HOUR
    assert health(daily, 0, silent_after="6h").changes_at == FRIDAY + 6 * HOUR


def test_one_outage_is_no_habit():
    assert health(entries_of({"A": arrivals(-102, -101, -100, 0)}), 0).changes_at == FRIDAY + 3 * HOUR


def test_weekends_pause_the_timer():
    found = health(entries_of({"A": arrivals(0)}), 30, silent_after="24h", pause_on_weekends=True)
    assert (found.problems, found.changes_at) == ((), FRIDAY + 72 * HOUR)


def test_the_reason_stays_short_for_thousands_of_series():
    entries = entries_of({f"S{number}": arrivals(number / 100) for number in range(2_000)})
    found = health(entries, 30)
    assert (found.series, found.silent_series, len(found.reason) < 250) == (2_000, 2_000, True)


@pytest.mark.parametrize(
    ("lags", "silent"),
    [
        ({"A": 432, "B": 0}, ["A"]),
        ({"A": 100, "B": 0}, []),
        ({"A": 167, "B": 167}, []),
        ({"A": 20_000, "B": 9_000}, []),
        ({"A": 432}, []),
    ],
)
def test_a_first_load_finds_a_dead_logger_only_beside_a_current_one(lags, silent):
    entries = entries_of({name: arrivals(0, lag=lag) for name, lag in lags.items()})
    assert [each.series for each in health(entries, 2, silent_after="7d").problems] == silent
    assert not health(entries, 2, loaded=None, silent_after="7d").problems


def test_a_logger_that_died_just_before_the_first_load_is_counted_from_its_last_reading():
    entries = entries_of({"A": arrivals(0, lag=100), "B": arrivals(0, 70)})
    assert health(entries, 70, silent_after="7d").reason == "A brought nothing new for 7d 2h"


def test_a_series_may_have_a_limit_of_its_own():
    entries = entries_of({name: arrivals(0) for name in ("BH07", "BH12", "BH13", "SPARE")})
    limits = {"bh07/*": "7d", "SPARE": "off", "BH12": "2h", "*/Rain": "30d"}
    found = health(entries, 3, silent_after="6h", silence_limits=limits)
    assert [each.series for each in found.problems] == ["BH12"]
    found = health(entries, 200, silent_after="6h", silence_limits=limits)
    assert [each.series for each in found.problems] == ["BH12", "BH13", "BH07"]
