"""What is wrong anywhere in the workspace, worst first, and what to do about each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rich.table import Table as Grid
from rich.text import Text

from console.tui.text import badge, joined, key_hint, line, muted, without_folders
from console.wording import look, size
from core.operations.connections.listing import ConnectionSummary
from core.operations.monitoring.incidents import Incident
from core.operations.monitoring.overview import Overview, PipelineSummary
from core.operations.values import Status
from core.words import counted

LINES_WHEN_NARROW = 3
MOST_CONCERNS = 20


@dataclass(frozen=True)
class Situation:
    overview: Overview
    incidents: list[Incident]
    connections: list[ConnectionSummary]
    undelivered: int
    low_disk: int | None
    """The bytes that are free, if they are few."""


class Concern(NamedTuple):
    status: str
    what: str
    key: tuple[str, str] | None = None
    """The key that leads to it, and what that does."""
    advice: str = ""
    is_listed: bool = False
    """Whether a line of the list of pipelines says the same."""


def concerns(situation: Situation) -> list[Concern]:
    pipelines = situation.overview.pipelines
    alarmed = [each for each in pipelines if each.health == Status.ALARM]
    shared = [each for each in situation.incidents if len(_members(each)) > 1 and not each.is_alarm]
    told = {name for incident in shared for name in _members(incident)} | {each.name for each in alarmed}
    hints = {name: each.hint for each in situation.incidents if each.error for name in _members(each)}
    return [
        *map(_alarm, alarmed),
        *map(_shared_cause, shared),
        *_surroundings(situation, {each.connection for each in shared}),
        *(_own(each, hints.get(each.name)) for each in pipelines if each.problems and each.name not in told),
    ]


def in_brief(found: Sequence[Concern], width: int) -> list[Text]:
    """What the list does not show. Under many that share a cause, it may bury the others too."""
    unlisted = [each for each in found if not each.is_listed]
    is_burying = any(each.status == Status.ERRORED for each in unlisted)
    lines = []
    for concern in (found if is_burying else unlisted)[:LINES_WHEN_NARROW]:
        key = key_hint(*concern.key) if concern.key else Text()
        what = badge(concern.status, without_folders(concern.what))
        what.truncate(width - key.cell_len - 2, overflow="ellipsis")
        lines.append(joined([what, key]))
    return lines


def in_full(found: Sequence[Concern]) -> Grid:
    grid = Grid.grid(padding=(0, 1), expand=True)
    grid.add_column(no_wrap=True)
    grid.add_column(no_wrap=True, ratio=1)
    for concern in found[:MOST_CONCERNS]:
        sign, tone = look(concern.status)
        key = key_hint(concern.key[0], f"{concern.key[1]}.") if concern.key else ""
        grid.add_row(line(sign, tone), line(without_folders(concern.what), tone))
        grid.add_row("", joined([key, muted(without_folders(concern.advice))], " "))
    return grid


def all_clear(situation: Situation) -> Text:
    overview = situation.overview
    if not overview.service.alive:
        return badge(Status.STALE, "No problem is known, but nothing is being run or watched.")
    watched = [counted(len(overview.pipelines), "pipeline")]
    if series := sum(each.series for each in overview.pipelines):
        watched.append(f"{series:,} series")
    if situation.connections:
        watched.append(counted(len(situation.connections), "connection"))
    return joined([badge(Status.HEALTHY, "Nothing is wrong."), muted(", ".join(watched))])


def _members(incident: Incident) -> list[str]:
    return [each.name for each in incident.failing]


def _alarm(pipeline: PipelineSummary) -> Concern:
    worst, *others = pipeline.problems
    more = f"It has {counted(len(others), 'more problem')}." if others else ""
    advice = f"There, A lists the alarms, and a acknowledges one. {more}"
    return Concern(Status.ALARM, f"{pipeline.name}: {worst.message}", ("3", "has the sensors"), advice)


def _shared_cause(incident: Incident) -> Concern:
    what = f"{len(_members(incident))} share one cause: {incident.summary}"
    advice = "There, e replaces the key and runs them again." if incident.secret else incident.hint
    return Concern(Status.ERRORED, what, ("4", "opens it"), advice or "")


def _surroundings(situation: Situation, told: set[str | None]) -> Iterator[Concern]:
    for each in situation.connections:
        if each.needs_attention and each.name not in told:
            yield Concern(each.state, f"Connection {each.name}, {each.state}: {each.reason}", ("5", "has it"))
    if situation.undelivered:
        what = f"{counted(situation.undelivered, 'notice')} not delivered"
        yield Concern(Status.STALE, what, ("7", "has the outbox"))
    if situation.low_disk is not None:
        advice = "Make room, or lower retention.size or history.size."
        yield Concern(
            Status.STALE, f"Only {size(situation.low_disk)} of disk is free", ("7", "has limits"), advice
        )


def _own(pipeline: PipelineSummary, run_hint: str | None) -> Concern:
    advice = run_hint or pipeline.problems[0].hint or "On its line, l opens the last run and r runs it now."
    return Concern(pipeline.health, f"{pipeline.name}: {cause_of(pipeline)}", None, advice, is_listed=True)


def cause_of(pipeline: PipelineSummary) -> str:
    """The strip of runs already counts an errored one's failures, which leaves the room to their cause."""
    return pipeline.reason.split(": ", 2)[-1] if pipeline.health == Status.ERRORED else pipeline.reason
