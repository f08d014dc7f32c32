"""Runs that fail, hang or do not come."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from core.health.facts import Facts
from core.health.problems import FAILING, HUNG, STALE, Problem, Status, for_pipeline
from core.health.timer import in_words


def failing(facts: Facts, found: Sequence[Problem], now: datetime) -> Iterator[Problem]:
    limit = facts.limits.errored_after
    if limit and (facts.consecutive_failures >= limit or facts.is_known_to_fail):
        yield Problem(
            FAILING,
            Status.ERRORED,
            failures_in_words(facts),
            min(facts.failing_since or now, now),
            facts.last_hint or "",
            count=facts.consecutive_failures,
            cause=cause_of_failures(facts),
        )


def hung(facts: Facts, found: Sequence[Problem], now: datetime) -> Iterator[Problem]:
    run = facts.running
    if run is None or (limit := facts.limits.hung_limit(run.usual)) is None:
        return
    hint = (
        f"`pipedeck logs {run.id}` shows how far it got, and `pipedeck stop NAME` ends it. "
        "If it needs that long, set health.hung_after."
    )
    yield Problem(
        HUNG,
        Status.HUNG,
        f"run {run.id} has made no progress for {in_words(now - run.progressed_at)}",
        run.progressed_at + limit,
        for_pipeline(hint, facts.name),
        cause=f"{HUNG}:{facts.id}",
    )


def stale(facts: Facts, found: Sequence[Problem], now: datetime) -> Iterator[Problem]:
    """A pipeline that never succeeded can go stale too. It has the cause of whatever keeps its runs from succeeding."""
    limit, counted_from = facts.limits.stale_after, facts.last_success or facts.created_at
    if limit is None or (start := facts.timer.start(counted_from, limit)) is None:
        return
    if start > counted_from:
        event = "without a success since it was resumed"
    else:
        event = "since the last success" if facts.last_success else "without a first success"
    closed, why = facts.timer.closed_time(start, now), "closed" if facts.limits.closed else "weekend"
    discount = f", {in_words(closed)} of it {why}" if closed else ""
    hanging = next((problem.cause for problem in found if problem.name == HUNG), None)
    yield Problem(
        STALE,
        Status.STALE,
        f"{in_words(now - start)} {event}{discount}, limit {in_words(limit)}",
        facts.timer.after(start, limit),
        facts.last_hint or "",
        cause=cause_of_failures(facts) or hanging,
    )


def cause_of_failures(facts: Facts) -> str | None:
    if not facts.consecutive_failures:
        return None
    return facts.last_cause or f"{FAILING}:{facts.id}"


def failures_in_words(facts: Facts) -> str:
    if not facts.consecutive_failures:
        return ""
    streak = facts.consecutive_failures
    count = "the last run failed" if streak == 1 else f"{streak} failures in a row"
    return f"{count}: {facts.last_error}" if facts.last_error else count
