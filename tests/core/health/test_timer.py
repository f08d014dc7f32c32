from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.health.timer import Timer, in_words

MINUTE = timedelta(minutes=1)
# A clock change in each zone. Some fall at midnight, on a Friday or Saturday, or move half an hour.
CHANGES = [
    ("Europe/Berlin", "2026-03-29"),
    ("Europe/Berlin", "2026-10-25"),
    ("America/New_York", "2026-11-01"),
    ("America/Santiago", "2026-04-05"),
    ("America/Santiago", "2026-09-06"),
    ("Africa/Cairo", "2026-04-24"),
    ("Asia/Gaza", "2020-03-28"),
    ("Asia/Tehran", "2021-03-22"),
    ("Australia/Lord_Howe", "2026-04-05"),
    ("Pacific/Kiritimati", "2026-06-07"),
]


def count_by_the_minute(start, minutes, zone):
    moment = start
    while minutes:
        minutes -= moment.astimezone(zone).weekday() < 5
        moment += MINUTE
    return moment


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(change=st.sampled_from(CHANGES), offset=st.integers(-7000, 3000), minutes=st.integers(1, 7 * 1440))
def test_the_timer_agrees_with_a_count_by_the_minute(change, offset, minutes):
    zone = ZoneInfo(change[0])
    start = datetime.fromisoformat(change[1]).replace(tzinfo=UTC) + offset * MINUTE
    timer = Timer(zone, pause_on_weekends=True)

    deadline = count_by_the_minute(start, minutes, zone)

    assert timer.after(start.astimezone(zone), minutes * MINUTE) == deadline
    assert timer.counted(start, deadline) == minutes * MINUTE
    assert timer.counted(start, deadline - MINUTE) == (minutes - 1) * MINUTE


def test_weekends_count_unless_they_are_paused():
    friday = datetime(2026, 3, 27, 17, tzinfo=ZoneInfo("Europe/Berlin"))
    assert Timer(friday.tzinfo).after(friday, timedelta(days=3)) == datetime(2026, 3, 30, 16, tzinfo=UTC)


@pytest.mark.parametrize(
    ("minutes", "words"),
    [(0.5, "30s"), (59, "59m"), (60, "1h"), (90, "1h 30m"), (70 * 60 + 9, "70h"), (7 * 1440, "7d")],
)
def test_spans_in_words(minutes, words):
    assert in_words(minutes * MINUTE) == words
