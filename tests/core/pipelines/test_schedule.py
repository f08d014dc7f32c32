from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from core.pipelines.schedule import Schedule, check_cron, longest_gap

BERLIN = ZoneInfo("Europe/Berlin")
ANCHOR = datetime(2026, 1, 1, 9, 0, 7, tzinfo=UTC)


def test_an_interval_counts_from_its_anchor_whenever_it_is_asked():
    schedule = Schedule(timedelta(minutes=15), None, ANCHOR)

    assert schedule.after(ANCHOR - timedelta(days=3)) == ANCHOR + timedelta(minutes=15)
    assert schedule.after(ANCHOR + timedelta(minutes=15)) == ANCHOR + timedelta(minutes=30)
    assert schedule.after(ANCHOR + timedelta(hours=8, minutes=1)) == ANCHOR + timedelta(hours=8, minutes=15)


def test_no_schedule_has_no_slots():
    assert Schedule(None, None, ANCHOR).upcoming(ANCHOR, 3) == []


@pytest.mark.parametrize("cron", ["0 0 * * *", "30 1 * * *", "30 2 * * *"])
@pytest.mark.parametrize("zone", [BERLIN, ZoneInfo("America/New_York"), ZoneInfo("America/Santiago")])
def test_a_daily_cron_has_one_slot_on_each_local_date_of_a_year(cron, zone):
    start = datetime(2026, 1, 1, 12, tzinfo=zone)
    slots = Schedule(None, cron, start, zone).upcoming(start, 365)

    assert [slot.astimezone(zone).date() for slot in slots] == [
        date(2026, 1, 2) + timedelta(days=day) for day in range(365)
    ]


def test_a_slot_is_not_offered_again_in_the_hour_that_occurs_twice():
    second_pass = datetime(2026, 10, 25, 2, 15, fold=1, tzinfo=BERLIN)

    slot = Schedule(None, "30 2 * * *", ANCHOR, BERLIN).after(second_pass)

    assert slot == datetime(2026, 10, 26, 2, 30, tzinfo=BERLIN)


@pytest.mark.parametrize(
    ("cron", "hours"),
    [
        ("*/15 * * * *", 0.25),
        ("0 6 * * 1-5", 72),
        ("0 1,22 * * *", 21),
        ("0 9-17 * * 1-5", 64),
        ("@weekly", 168),
    ],
)
def test_the_longest_gap_of_a_cron(cron, hours):
    assert longest_gap(None, cron) == timedelta(hours=hours)


@pytest.mark.parametrize(
    ("cron", "message"),
    [
        ("0 6 * *", "five fields"),
        ("* * * * * *", "five fields"),
        ("61 * * * *", "minute"),
        ("0 0 30 2 *", "day"),
    ],
)
def test_a_wrong_cron_is_explained(cron, message):
    with pytest.raises(ValueError, match=message):
        check_cron(cron)
