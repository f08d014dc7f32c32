import json
from datetime import UTC, datetime, timedelta

from core.clock import micros
from core.health.policy import HealthPolicy
from core.health.silence import assess_silence, summarize
from core.health.timer import Timer
from core.progress.trackers import SeriesTracker
from core.sensors.series import SERIES, Arrivals, Position, stored_positions

FRIDAY = datetime(2026, 3, 6, 17, tzinfo=UTC)
HOUR = timedelta(hours=1)


def arrivals(*hours):
    """A series that brought something at each of these hours after Friday 17:00."""
    first, *later = (micros(FRIDAY + hour * HOUR) for hour in hours)
    habit = Arrivals(first, (0,))
    for at in later:
        habit = habit.after_arrival(at, "")
    return Position(habit.arrived, habit)


def entries_of(positions):
    return {SERIES: stored_positions(positions)}


def silence(entries, hour, since=None, **settings):
    limits = HealthPolicy(**settings).limits(timedelta(minutes=15))
    summary = json.loads(json.dumps(summarize([entries])))
    return assess_silence(summary, limits, Timer(UTC, limits.pause_on_weekends), since, FRIDAY + hour * HOUR)


def test_the_reason_names_the_quiet_series():
    entries = entries_of({"A": arrivals(5), "B": arrivals(0), "C": arrivals(0)})
    found = silence(entries, 5)
    assert (found.total, found.silent, found.reason) == (3, 2, "B, C brought nothing new for 5h")
    assert silence(SeriesTracker(entries).retiring(["B", "C"], True).dump(), 5).reason is None
    assert silence(entries, 5, silent_after="off").reason is None
    assert silence(entries, 5, since=FRIDAY + 4.5 * HOUR).reason is None


def test_a_series_is_allowed_three_of_its_usual_gaps_unless_a_limit_is_set():
    daily = entries_of({"A": arrivals(-72, -48, -47.75, -24, -23.75, 0)})
    assert silence(daily, 0).silent_at == FRIDAY + 3 * 23.75 * HOUR
    assert silence(daily, 0, silent_after="6h").silent_at == FRIDAY + 6 * HOUR


def test_one_outage_is_no_habit():
    assert silence(entries_of({"A": arrivals(-102, -101, -100, 0)}), 0).silent_at == FRIDAY + 3 * HOUR


def test_weekends_pause_the_timer():
    found = silence(entries_of({"A": arrivals(0)}), 30, silent_after="24h", pause_on_weekends=True)
    assert (found.reason, found.silent_at) == (None, FRIDAY + 72 * HOUR)


def test_the_summary_stays_small_and_finds_the_first_to_go_silent():
    entries = entries_of({f"S{number}": arrivals(number / 1000) for number in range(2_000)})
    assert len(json.dumps(summarize([entries]))) < 1_500
    found = silence(entries, 1)
    assert (found.total, found.silent_at) == (2_000, FRIDAY + HOUR)
    assert silence(entries, 4).silent == 2_000
