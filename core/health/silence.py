"""Which series have brought nothing new for too long, judged from a summary that stays small."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from core.clock import moment
from core.health.policy import Limits
from core.health.timer import Timer, in_words
from core.sensors.series import Entries, read_arrivals

USUAL_GAPS = 3
_NAMES_SHOWN = 3
_GROUPS_KEPT = 12


class _Group(NamedTuple):
    """Series that fall silent together: they last arrived in the same run, and have the same arrivals."""

    arrived: int
    usual_gap: int
    size: int
    names: list[str]


@dataclass(frozen=True)
class Silence:
    total: int
    """How many series are watched. Retired ones are not."""
    silent: int = 0
    reason: str | None = None
    silent_at: datetime | None = None
    """When the first series went or will go silent."""


def summarize(steps: Iterable[Entries]) -> dict[str, Any]:
    """Sum up the positions of a pipeline's steps. The summary holds for any limits and any later time."""
    alike: defaultdict[tuple[int, int], list[str]] = defaultdict(list)
    for entries in steps:
        for arrivals, series in read_arrivals(entries):
            if not arrivals.retired:
                alike[arrivals.arrived, arrivals.usual_gap].extend(series)
    groups = [_Group(*key, len(names), sorted(names)[:_NAMES_SHOWN]) for key, names in sorted(alike.items())]
    return {"groups": [list(group) for group in _shortened(groups)]}


def _shortened(groups: list[_Group]) -> list[_Group]:
    """Keep the groups that fall silent first, under a fixed limit or their own. The rest become one group."""
    by_arrivals = sorted(
        groups, key=lambda group: moment(group.arrived).timestamp() + USUAL_GAPS * group.usual_gap
    )
    first = {group[:2] for group in groups[:_GROUPS_KEPT] + by_arrivals[:_GROUPS_KEPT]}
    rest = [group for group in groups if group[:2] not in first]
    if not rest:
        return groups
    longest, size = max(group.usual_gap for group in rest), sum(group.size for group in rest)
    return [
        *(group for group in groups if group[:2] in first),
        _Group(rest[-1].arrived, longest, size, rest[0].names),
    ]


def silent_at(
    arrived: datetime, usual_gap: int, limits: Limits, timer: Timer, since: datetime | None
) -> datetime | None:
    """When a series goes silent unless it brings more. No time before `since` counts. None is never."""
    if limits.silent_after is None:
        return None
    own = timedelta(seconds=USUAL_GAPS * usual_gap if limits.silent_adapts else 0)
    return timer.deadline(max(arrived, since or arrived), max(limits.silent_after, own))


def assess_silence(
    summary: Mapping[str, Any] | None, limits: Limits, timer: Timer, since: datetime | None, now: datetime
) -> Silence:
    groups = [_Group._make(fields) for fields in (summary or {}).get("groups", ())]
    total = sum(group.size for group in groups)
    due = [
        (at, group)
        for group in groups
        if (at := silent_at(moment(group.arrived), group.usual_gap, limits, timer, since))
    ]
    silent = [group for at, group in due if at <= now]
    count = sum(group.size for group in silent)
    first = min((at for at, _ in due), default=None)
    return Silence(total, count, _reason(silent, count, now) if silent else None, first)


def _reason(silent: list[_Group], count: int, now: datetime) -> str:
    names = [name or "the source" for group in silent for name in group.names][:_NAMES_SHOWN]
    others = f" and {count - len(names)} more" if count > len(names) else ""
    longest, shortest = (in_words(now - moment(group.arrived)) for group in (silent[0], silent[-1]))
    wait = longest if longest == shortest else f"{shortest} to {longest}"
    return f"{', '.join(names)}{others} brought nothing new for {wait}"
