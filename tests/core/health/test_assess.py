from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from pydantic import ValidationError

from core.health.assess import assess
from core.health.facts import Facts
from core.health.policy import HealthPolicy
from core.health.timer import Pause, Timer

BERLIN = ZoneInfo("Europe/Berlin")
HOUR = timedelta(hours=1)
FRIDAY = datetime(2026, 6, 5, 17, tzinfo=BERLIN)
FINE = {"created_at": FRIDAY - 500 * HOUR, "last_success": FRIDAY}


def health(facts, now, pauses=(), **policy):
    limits = HealthPolicy(**policy).limits(HOUR)
    timer = Timer(**vars(limits.calendar(BERLIN)), pauses=pauses)
    return assess(Facts(1, "test", limits=limits, timer=timer, **facts), now)


@pytest.mark.parametrize(
    "friday", [FRIDAY, FRIDAY.replace(month=3, day=27), FRIDAY.replace(month=10, day=23)]
)
def test_a_day_from_friday_ends_on_monday_at_the_same_local_time(friday):
    facts, monday = dict(FINE, last_success=friday), friday + timedelta(days=3)
    policy = {"stale_after": "24h", "pause_on_weekends": True}

    before = health(facts, monday - timedelta(seconds=1), **policy)

    assert (before.status, before.stale_at) == ("healthy", monday)
    assert health(facts, monday, **policy).status == "stale"


def test_stale_on_friday_is_stale_on_saturday():
    facts = dict(FINE, last_success=FRIDAY - 30 * HOUR)
    assert health(facts, FRIDAY + 20 * HOUR, stale_after="24h", pause_on_weekends=True).status == "stale"


def test_the_reason_shows_its_arithmetic():
    found = health(FINE, FRIDAY + 70 * HOUR, stale_after="12h", pause_on_weekends=True)
    assert found.reason == "70h since the last success, 48h of it weekend, limit 12h"


def test_errored_outranks_stale_and_a_pause_hides_neither():
    facts = dict(FINE, consecutive_failures=3, last_error="No route.")
    late = FRIDAY + 9 * HOUR

    assert health(facts, late).reason == "3 failures in a row: No route."
    assert health(facts, late, errored_after=5).status == "stale"
    paused = health(facts, late, [Pause(late)])
    assert (paused.status, [each.name for each in paused.problems]) == ("paused", ["failing", "stale"])


def test_a_failure_below_the_limit_is_healthy_but_told():
    found = health(dict(FINE, consecutive_failures=1, last_error="No route."), FRIDAY)
    assert (found.status, found.reason) == ("healthy", "the last run failed: No route.")


def test_a_pipeline_that_never_succeeds_goes_stale():
    facts = {"created_at": FRIDAY}
    assert health(facts, FRIDAY + 2 * HOUR).status == "new"
    assert health(facts, FRIDAY + 3 * HOUR).reason == "3h without a first success, limit 3h"


def test_resuming_restarts_the_timer_unless_it_had_run_out():
    resumed = FRIDAY + 100 * HOUR
    assert not health(FINE, resumed, [Pause(FRIDAY + HOUR)]).problems
    twice = [Pause(FRIDAY + HOUR, resumed - 9 * HOUR), Pause(resumed - 7 * HOUR, resumed)]
    found = health(FINE, resumed + HOUR, twice)
    assert (found.status, found.stale_at) == ("healthy", resumed + 3 * HOUR)
    assert health(FINE, resumed + HOUR, [Pause(FRIDAY + 4 * HOUR, resumed)]).status == "stale"


@pytest.mark.parametrize(("gap", "hours"), [(0.1, 1), (2, 6), (24, 72), (72, 168), (168, None), (None, None)])
def test_default_limits_follow_the_schedule(gap, hours):
    limits = HealthPolicy().limits(gap and gap * HOUR)
    assert limits.stale_after == limits.silent_after == (hours and hours * HOUR)


@pytest.mark.parametrize(
    "policy",
    [
        {"errored_after": 4},
        {"errored_after": True},
        {"stale_after": "59m"},
        {"stale_after": "8d"},
        {"silent_after": "0s"},
        {"tolerated_rejects": 30},
        {"tolerated_rejects": "some"},
    ],
)
def test_limits_outside_the_choices_are_refused(policy):
    with pytest.raises(ValidationError, match="or off"):
        HealthPolicy(**policy)
