"""A problem: one thing that is wrong with a pipeline, under a name that stays the same for as long as it lasts."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from enum import StrEnum

from core.sensors.latest import ALARM, PROBLEM_OF
from core.words import listed

# The names that pipedeck treats in a way of their own. A step may report any other.
FAILING = "failing"
STALE = "stale"
HUNG = "hung"
SILENT = "silent"
REJECTS = "rejects"
BEHIND = "behind"
HELD = "held"
BLOCKED = "blocked"
_TELL_THEIR_TIME = (SILENT, ALARM, *PROBLEM_OF.values())


class Status(StrEnum):
    """Worst first, which is the order of every list."""

    ALARM = "alarm"
    ERRORED = "errored"
    BEHIND = "behind"
    STALE = "stale"
    HUNG = "hung"
    SILENT = "silent"
    DEGRADED = "degraded"
    BLOCKED = "blocked"
    NEW = "new"
    HEALTHY = "healthy"
    PAUSED = "paused"

    @property
    def rank(self) -> int:
        return _RANKS[self]


_RANKS = {status: rank for rank, status in enumerate(Status)}


@dataclass(frozen=True)
class Problem:
    name: str
    status: Status
    """What the pipeline shows if it has no worse problem."""
    message: str
    """That of a problem with a series begins with the series' name."""
    since: datetime
    hint: str = ""
    step: str | None = None
    series: str | None = None
    count: int = 0
    """How many runs or rows it concerns, if it counts any."""
    cause: str | None = None
    """Problems with one cause share an incident. Those with none share one if they are found together."""
    alerts: bool = True
    """False while it may be a blip, or the mere effect of another problem."""
    can_dismiss: bool = False
    variant: str = ""
    """Tells it from the series' other problems of this name, as a critical alarm from a warning."""
    rule: int | None = None
    """The place among the pipeline's `alarms` of the one that says who is told."""
    is_over: bool = False
    """Whether it had passed when it was found, as a peak in a backlog. It is told once, and then ends."""

    @property
    def entry(self) -> str:
        """Its name in the state of the step that reported it."""
        return ":".join(filter(None, [self.name, self.series, self.variant]))

    @property
    def key(self) -> str:
        """Tells it from the pipeline's other problems."""
        return problem_key(self.name, self.step, self.series, self.variant)


def problem_key(name: str, step: str | None, series: str | None, variant: str) -> str:
    return f"{name}:{step or ''}:{series or ''}{variant and f':{variant}'}"


def folded(problems: Iterable[Problem], most: int = 3) -> list[Problem]:
    """One problem in place of all those of a name that concern series, as in "A, B and 7 more brought…"."""
    alike = defaultdict(list)
    for problem in problems:
        alike[problem.name if problem.series else problem.key].append(problem)
    return [_as_one(group, most) if len(group) > 1 else group[0] for group in alike.values()]


def _as_one(problems: list[Problem], most: int) -> Problem:
    series_by_ending = defaultdict(list)
    for problem in problems:
        series = problem.series or ""
        series_by_ending[problem.message.removeprefix(series)].append(series)
    groups = list(series_by_ending.items())
    parts = [_said_of(series, ending, most) for ending, series in groups[:most]]
    if left_out := sum(len(series) for _, series in groups[most:]):
        parts.append(f"and {left_out:,} more")
    return replace(problems[0], message="; ".join(parts), series=None, count=len(problems))


def _said_of(series: list[str], ending: str, most: int) -> str:
    if len(series) > 1:
        ending = re.sub("^ has ", " have ", ending)
    return listed(series, most) + ending


def in_one_line(problems: Iterable[Problem], zone: tzinfo, now: datetime, most: int = 3) -> str:
    """A step's problem gets its time. The others say how long they have lasted themselves."""
    parts = []
    for problem in folded(problems, most):
        if problem.step and problem.name not in _TELL_THEIR_TIME:
            parts.append(f"{problem.message.rstrip('.')}, since {time_in_words(problem.since, zone, now)}")
        else:
            parts.append(problem.message)
    return joined(parts)


def joined(parts: Iterable[str]) -> str:
    """An error ends with a full stop, which must not stand before a semicolon."""
    *earlier, last = list(filter(None, parts)) or [""]
    return "; ".join([*(part.rstrip(".") for part in earlier), last])


def for_pipeline(hint: str, name: str) -> str:
    """Put the pipeline's name in place of the word NAME, as a shell takes it."""
    return re.sub(r"\bNAME\b", lambda _: shlex.quote(name), hint)


def time_in_words(moment: datetime, zone: tzinfo, now: datetime) -> str:
    local = moment.astimezone(zone)
    return f"{local:%H:%M}" if local.date() == now.astimezone(zone).date() else f"{local:%Y-%m-%d %H:%M}"
