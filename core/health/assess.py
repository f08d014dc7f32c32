"""A pipeline's problems, its status and the reason for it, from stored facts and the time alone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from core.health import connections, run_problems, silence
from core.health.facts import Facts
from core.health.problems import (
    BEHIND,
    BLOCKED,
    FAILING,
    HELD,
    REJECTS,
    SILENT,
    STALE,
    Problem,
    Status,
    for_pipeline,
    in_one_line,
    joined,
    time_in_words,
)
from core.sensors.latest import ALARM, NO_VALUES

Finder = Callable[[Facts, Sequence[Problem], datetime], Iterable[Problem]]
"""Gets the problems found before its turn. It gives one that time alone will bring with a `since` in the future."""


@dataclass(frozen=True)
class Health:
    status: Status
    reason: str
    problems: tuple[Problem, ...]
    """Worst first. A pause ends none of them."""
    stale_at: datetime | None
    """When it went or will go stale without a success. None while that condition is off."""
    changes_at: datetime | None
    """When time alone will next bring a problem, or end a hold."""
    series: int
    """How many series are watched. Retired ones are not."""

    @property
    def silent_series(self) -> int:
        return sum(problem.name == SILENT for problem in self.problems)


def assess(facts: Facts, now: datetime) -> Health:
    standing: list[Problem] = []
    coming: list[Problem] = []
    for find in FINDERS:
        for problem in list(find(facts, standing, now)):
            (standing if problem.since <= now else coming).append(problem)
    standing.sort(key=lambda problem: (problem.status.rank, "critical" not in problem.variant, problem.since))
    hold_ends = [hold.until for hold in facts.connection_holds if hold.until and hold.until > now]
    return Health(
        status=_status(facts, standing),
        reason=_reason(facts, standing, now),
        problems=tuple(standing),
        stale_at=next((problem.since for problem in (*standing, *coming) if problem.name == STALE), None),
        changes_at=min([*(problem.since for problem in coming), *hold_ends], default=None),
        series=silence.count_watched(facts.positions),
    )


def _status(facts: Facts, problems: Sequence[Problem]) -> Status:
    if facts.timer.is_stopped:
        return Status.PAUSED
    if any(problem.name == BLOCKED for problem in problems):
        return Status.BLOCKED
    if problems:
        return problems[0].status
    return Status.HEALTHY if facts.last_success else Status.NEW


def _reason(facts: Facts, problems: Sequence[Problem], now: datetime) -> str:
    """Failing runs explain why a pipeline is stale and its series are quiet, so the reason leaves those out."""
    is_failing = any(problem.name == FAILING for problem in problems)
    told: list[Problem] = []
    for problem in problems:
        is_effect = (problem.name == STALE and is_failing) or (problem.name == SILENT and not problem.alerts)
        if problem.name not in (HELD, BLOCKED) and not (told and is_effect):
            told.append(problem)
    holds = [problem.message for problem in problems if problem.name == BLOCKED]
    failures = "" if is_failing else run_problems.failures_in_words(facts)
    if reason := joined([_pause(facts, now), *holds, in_one_line(told, facts.timer.zone, now), failures]):
        return reason
    return "the last run succeeded" if facts.last_success else "waiting for its first success"


def _pause(facts: Facts, now: datetime) -> str:
    if not facts.timer.is_stopped:
        return ""
    end = f" until {time_in_words(facts.paused_until, facts.timer.zone, now)}" if facts.paused_until else ""
    return facts.hold or f"paused{end}, so it runs only by hand"


def _reported(facts: Facts, found: Sequence[Problem], now: datetime) -> Iterator[Problem]:
    """What steps have saved. A target that is behind gets the patience of the runs that fail with it."""
    patience = facts.limits.errored_after
    runs_alert = any(problem.name in (FAILING, STALE) for problem in found)
    for step, entries in facts.reported.items():
        for name, entry in entries.items():
            if "sensor" in entry:
                continue
            is_behind = name == BEHIND
            yield Problem(
                name,
                Status.BEHIND if is_behind else Status.DEGRADED,
                entry["message"],
                min(datetime.fromisoformat(entry["since"]), now),  # The clock may have been set back.
                for_pipeline(entry["hint"], facts.name),
                step,
                count=entry["count"],
                cause=run_problems.cause_of_failures(facts) if is_behind else None,
                alerts=not is_behind or runs_alert or bool(patience and facts.runs_behind >= patience),
                can_dismiss=not is_behind,
            )


def _of_sensors(facts: Facts, found: Sequence[Problem], now: datetime) -> Iterator[Problem]:
    """What runs have found of single sensors. One whose whole logger is silent is no news of its own."""
    silent_series = {problem.series for problem in found if problem.name == SILENT and problem.alerts}
    for step, entries in facts.reported.items():
        for entry in (entry for entry in entries.values() if "sensor" in entry):
            name = entry["name"]
            yield Problem(
                name,
                {ALARM: Status.ALARM, NO_VALUES: Status.SILENT}.get(name, Status.DEGRADED),
                entry["message"],
                min(datetime.fromisoformat(entry["since"]), now),
                for_pipeline(entry["hint"], facts.name),
                step,
                entry["sensor"],
                alerts=name != NO_VALUES or entry["series"] not in silent_series,
                can_dismiss=name != ALARM,
                variant=entry["variant"],
                rule=entry["rule"],
                is_over=entry["is_over"],
            )


def _rejects(facts: Facts, found: Sequence[Problem], now: datetime) -> Iterator[Problem]:
    hint = "See why with `pipedeck rejects show NAME`. If that many are usual, set health.tolerated_rejects."
    for step, tally in facts.rejects.items():
        if tally.since and not tally.is_within(facts.limits.tolerated_rejects):
            yield Problem(
                REJECTS,
                Status.DEGRADED,
                f"{step} has rejected {tally.rejected:,} of {tally.rows:,} rows",
                min(tally.since, now),
                for_pipeline(hint, facts.name),
                step,
                count=tally.rejected,
                can_dismiss=True,
            )


def _held(facts: Facts, found: Sequence[Problem], now: datetime) -> Iterator[Problem]:
    """Nobody chose a hold, and only a person can end it. The restore that made it has told them."""
    if facts.hold:
        hint = for_pipeline("Check its targets, and then use `pipedeck resume NAME`.", facts.name)
        since = min(facts.last_success or facts.created_at, now)
        yield Problem(HELD, Status.PAUSED, facts.hold, since, hint, alerts=False)


FINDERS: tuple[Finder, ...] = (
    run_problems.failing,
    run_problems.hung,
    run_problems.stale,
    silence.silent_series,
    _reported,
    _of_sensors,
    _rejects,
    _held,
    connections.blocked,
)
"""A new kind of problem is one more of these. Every screen, alert and recovery then follows."""
