from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.health.policy import HealthPolicy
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
    timer = Timer(zone, ("sat", "sun"))

    deadline = count_by_the_minute(start, minutes, zone)

    assert timer.after(start.astimezone(zone), minutes * MINUTE) == deadline
    assert timer.closed_time(start, deadline) == deadline - start - minutes * MINUTE


def test_weekends_count_unless_they_are_paused():
    friday = datetime(2026, 3, 27, 17, tzinfo=ZoneInfo("Europe/Berlin"))
    assert Timer(friday.tzinfo).after(friday, timedelta(days=3)) == datetime(2026, 3, 30, 16, tzinfo=UTC)


@pytest.mark.parametrize(
    ("minutes", "words"),
    [(0.5, "30s"), (59, "59m"), (60, "1h"), (90, "1h 30m"), (70 * 60 + 9, "70h"), (7 * 1440, "7d")],
)
def test_spans_in_words(minutes, words):
    assert in_words(minutes * MINUTE) == words


def calendar_of(**closed):
    return HealthPolicy(closed=closed).limits(None).calendar(ZoneInfo("Europe/London"))


@pytest.mark.parametrize(
    ("closed", "deadline"),
    [
        ({"weekends": True}, "2027-08-30 12:00"),
        ({"weekends": True, "holidays": "gb-eng"}, "2027-08-31 12:00"),
        ({"weekends": True, "holidays": "GB-SCT"}, "2027-08-30 12:00"),
        ({"weekends": ["Friday", "Saturday"]}, "2027-08-30 00:00"),
        ({"dates": ["2027-08-28 to 2027-09-05", date(2027, 9, 6)]}, "2027-09-07 12:00"),
    ],
)
def test_closed_days_do_not_count(closed, deadline):
    calendar = calendar_of(**closed)
    friday = datetime(2027, 8, 27, 12, tzinfo=calendar.zone)
    assert f"{calendar.after(friday, timedelta(days=1)).astimezone(calendar.zone):%Y-%m-%d %H:%M}" == deadline


@pytest.mark.parametrize(
    ("closed", "words"),
    [
        ({"holidays": "Atlantis"}, "no holidays are known for ATLANTIS"),
        ({"holidays": "GB-XYZ"}, "choose from ENG"),
        ({"dates": "24/12/2026"}, "is not such as 2026-12-24"),
        ({"dates": "2027-01-03 to 2026-12-24"}, "the last day comes after the first"),
        ({"weekends": ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]}, "some days of the week"),
    ],
)
def test_closed_days_that_cannot_be_understood_are_refused(closed, words):
    with pytest.raises(ValueError, match=words):
        calendar_of(**closed)
