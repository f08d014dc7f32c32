from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from pydantic import ValidationError

from core.health.assess import Facts, assess
from core.health.policy import HealthPolicy

BERLIN = ZoneInfo("Europe/Berlin")
HOUR = timedelta(hours=1)
FRIDAY = datetime(2026, 6, 5, 17, tzinfo=BERLIN)
FINE = Facts(created_at=FRIDAY - 500 * HOUR, last_success=FRIDAY)


def health(facts, now, **policy):
    return assess(facts, HealthPolicy(**policy).limits(HOUR), BERLIN, now)


@pytest.mark.parametrize(
    "friday", [FRIDAY, FRIDAY.replace(month=3, day=27), FRIDAY.replace(month=10, day=23)]
)
def test_a_day_from_friday_ends_on_monday_at_the_same_local_time(friday):
    facts, monday = replace(FINE, last_success=friday), friday + timedelta(days=3)
    policy = {"stale_after": "24h", "pause_on_weekends": True}

    before = health(facts, monday - timedelta(seconds=1), **policy)

    assert (before.status, before.stale_at) == ("healthy", monday)
    assert health(facts, monday, **policy).status == "stale"


def test_stale_on_friday_is_stale_on_saturday():
    facts = replace(FINE, last_success=FRIDAY - 30 * HOUR)
    assert health(facts, FRIDAY + 20 * HOUR, stale_after="24h", pause_on_weekends=True).status == "stale"


def test_the_reason_shows_its_arithmetic():
    found = health(FINE, FRIDAY + 70 * HOUR, stale_after="12h", pause_on_weekends=True)
    assert found.reason == "70h since the last success, 48h of it weekend, limit 12h"


def test_errored_outranks_stale_which_outranks_silent():
    facts = replace(FINE, consecutive_failures=3, last_error="No route.", silence="A is quiet")
    late = FRIDAY + 9 * HOUR

    assert health(facts, late).reason == "3 failures in a row: No route."
    assert health(facts, late, errored_after=5).status == "stale"
    assert health(facts, late, errored_after="off", stale_after="off").status == "silent"
    assert health(replace(facts, paused=True), late).status == "paused"


def test_a_failure_below_the_limit_is_healthy_but_told():
    found = health(replace(FINE, consecutive_failures=1, last_error="No route."), FRIDAY)
    assert (found.status, found.reason) == ("healthy", "the last run failed: No route.")


def test_a_pipeline_that_never_succeeds_goes_stale():
    facts = Facts(created_at=FRIDAY)
    assert health(facts, FRIDAY + 2 * HOUR).status == "new"
    assert health(facts, FRIDAY + 3 * HOUR).reason == "3h without a first success, limit 3h"


def test_resuming_restarts_the_timer():
    resumed = FRIDAY + 100 * HOUR
    found = health(replace(FINE, resumed_at=resumed), resumed + HOUR)
    assert (found.status, found.stale_at) == ("healthy", resumed + 3 * HOUR)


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
    ],
)
def test_limits_outside_the_choices_are_refused(policy):
    with pytest.raises(ValidationError, match="or off"):
        HealthPolicy(**policy)
