"""Which series have brought nothing new for too long."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from core.clock import moment
from core.health.facts import Facts
from core.health.problems import HUNG, SILENT, STALE, Problem, Status, for_pipeline
from core.health.timer import in_words
from core.sensors.series import Arrivals, Entries, known_arrivals
from core.sensors.silence import USUAL_GAPS

_HINT = "Check its device. If it is gone for good, use `pipedeck state retire NAME SERIES`."


class Watch(NamedTuple):
    """Series of one step that arrive together, and so go silent together."""

    step: str
    arrivals: Arrivals
    reached: Mapping[str, int]
    """Each series' last reading."""
    quiet_since: datetime
    silent_at: datetime | None
    """When they went or will go silent unless they bring more. None is never."""


def count_watched(positions: Mapping[str, Entries]) -> int:
    return sum(len(reached) for _, arrivals, reached in _groups(positions) if not arrivals.retired)


def watches(facts: Facts) -> Iterator[Watch]:
    groups = list(_groups(facts.positions))
    newest = max((max(reached.values()) for _, _, reached in groups), default=0)
    for step, arrivals, reached, limit in _by_limit(facts, groups):
        arrived = moment(arrivals.arrived)
        if limit is None:
            yield Watch(step, arrivals, reached, arrived, None)
            continue
        dead = _dead_on_arrival(facts, arrivals, reached, limit, moment(newest))
        for name, silent_at in dead.items():
            yield Watch(step, arrivals, {name: reached[name]}, moment(reached[name]), silent_at)
        if others := {name: at for name, at in reached.items() if name not in dead}:
            yield Watch(step, arrivals, others, arrived, facts.timer.deadline(arrived, limit))


def silent_series(facts: Facts, found: Sequence[Problem], now: datetime) -> Iterator[Problem]:
    """While runs do not work, every series goes quiet. That alerts only if the source was heard from since."""
    watched = list(watches(facts))
    failures_will_alert = bool(facts.limits.errored_after or facts.limits.stale_after)
    runs_are_broken = any(problem.name in (STALE, HUNG) for problem in found) or (
        facts.consecutive_failures > 0 and failures_will_alert
    )
    arrivals = (moment(watch.arrivals.arrived) for watch in watched)
    last_heard = max([facts.last_success or facts.created_at, *arrivals])
    hint = for_pipeline(_HINT, facts.name)
    for watch in watched:
        if watch.silent_at is None:
            continue
        wait, alerts = in_words(now - watch.quiet_since), not runs_are_broken or last_heard >= watch.silent_at
        # Of series that are not silent yet, one is enough to tell when they will be.
        names = sorted(watch.reached) if watch.silent_at <= now else [next(iter(watch.reached))]
        for name in names:
            message = f"{name or 'the source'} brought nothing new for {wait}"
            yield Problem(
                SILENT, Status.SILENT, message, watch.silent_at, hint, watch.step, name, alerts=alerts
            )


def _groups(positions: Mapping[str, Entries]) -> Iterator[tuple[str, Arrivals, dict[str, int]]]:
    for step, entries in positions.items():
        for arrivals, reached in known_arrivals(entries):
            # A rewind moves a position back, and not the last reading.
            newest = arrivals.rewound_from
            yield step, arrivals, dict.fromkeys(reached, newest) if newest else reached


def _by_limit(
    facts: Facts, groups: Sequence[tuple[str, Arrivals, dict[str, int]]]
) -> Iterator[tuple[str, Arrivals, dict[str, int], timedelta | None]]:
    own = facts.limits.of_sensors
    for step, arrivals, reached in groups:
        usual = _limit(facts, arrivals)
        if arrivals.retired or not own.patterns:
            yield step, arrivals, reached, usual
            continue
        by_limit: dict[timedelta | None, dict[str, int]] = {}
        for name, at in reached.items():
            by_limit.setdefault(own.of_series(name, usual), {})[name] = at
        for limit, alike in by_limit.items():
            yield step, arrivals, alike, limit


def _limit(facts: Facts, arrivals: Arrivals) -> timedelta | None:
    limits = facts.limits
    if limits.silent_after is None or arrivals.retired:
        return None
    if limits.silent_adapts:
        return max(limits.silent_after, timedelta(seconds=USUAL_GAPS * arrivals.usual_gap))
    return limits.silent_after


def _dead_on_arrival(
    facts: Facts, arrivals: Arrivals, reached: Mapping[str, int], limit: timedelta, newest: datetime
) -> dict[str, datetime]:
    """The series that came only once, and whose readings end over `limit` before those of a current series.

    Each has the time from which it is silent. In an archive no series is current.
    """
    arrived = moment(arrivals.arrived)
    # Partway through a first load, a series may only seem to end early.
    is_loaded = facts.last_success is not None and facts.last_success >= arrived
    if len(arrivals.gaps) > 1 or not is_loaded or facts.timer.after(newest, limit) <= arrived:
        return {}
    deadlines = {at: facts.timer.deadline(moment(at), limit) for at in set(reached.values())}
    dead = {}
    for name, at in reached.items():
        if (deadline := deadlines[at]) and deadline <= newest:
            dead[name] = max(deadline, arrived)
    return dead
