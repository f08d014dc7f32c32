"""Every problem that stands, and dismissing those that a person may settle."""

from collections.abc import Callable
from dataclasses import dataclass

from sqlmodel import Session

from core.activity import Subject, record
from core.engine.state import Kind
from core.errors import Conflict, NotFound
from core.health.problems import REJECTS
from core.health.problems import Problem as Problem
from core.health.problems import folded as folded
from core.health.records import forget_trickle
from core.history.parts import (
    AGAIN,
    DISPUTED,
    FED_BY,
    GAPS,
    INCOMPLETE,
    MISSING,
    MISSING_ROWS,
    RESTORED,
    SUMMARY,
    parts_in,
)
from core.history.superseded import LEFTOVERS, SUCCESSORS
from core.operations.changing import changing
from core.operations.lookup import PipelineRef
from core.operations.monitoring.details import get_pipeline
from core.operations.monitoring.overview import PipelineSummary, overview, summaries_of
from core.pipelines.state_edits import repeating
from core.words import listed
from core.workspace import Workspace
from store import state
from store.tables.pipelines import PipelineRow


def _count_what_is_kept(db: Session, pipeline: PipelineRow, target: str) -> None:
    """The target's totals are written though its sources' histories lack old rows."""
    place = state.load(db, pipeline.id, target, Kind.PLACE)
    for feed in place.get(FED_BY, ()):
        if summary := state.load(db, pipeline.id, feed, Kind.HISTORY).get(SUMMARY):
            state.save(db, pipeline.id, {(feed, Kind.HISTORY, SUMMARY): summary | {"complete_from": None}})
    state.save(db, pipeline.id, {(target, Kind.PLACE, AGAIN): [None]})
    _give_up_missing_rows(db, pipeline)


def _give_up_missing_rows(db: Session, pipeline: PipelineRow) -> None:
    """The next run makes the totals anew from the rows that are left."""
    for source, entries in state.of_kind(db, pipeline.id, Kind.HISTORY).items():
        if parts := parts_in(entries, MISSING):
            state.save(db, pipeline.id, {(source, Kind.HISTORY, part.name): None for part in parts})
            for (step, kind), asked in repeating(db, pipeline.id, [source], None).items():
                state.replace(db, pipeline.id, step, kind, asked)
    targets = state.of_kind(db, pipeline.id, Kind.PLACE)
    state.save(db, pipeline.id, {(target, Kind.PLACE, GAPS): None for target in targets})


def _give_up_erasing(db: Session, pipeline: PipelineRow, target: str) -> None:
    parts = parts_in(state.load(db, pipeline.id, target, Kind.HISTORY), SUCCESSORS)
    state.save(db, pipeline.id, {(target, Kind.HISTORY, part.name): None for part in parts})


ON_DISMISSAL: dict[str, Callable[[Session, PipelineRow, str], None]] = {
    LEFTOVERS: _give_up_erasing,
    REJECTS: lambda db, pipeline, step: forget_trickle(pipeline, step),
    DISPUTED: lambda db, pipeline, step: state.save(db, pipeline.id, {(step, Kind.PLACE, RESTORED): None}),
    INCOMPLETE: _count_what_is_kept,
    MISSING_ROWS: lambda db, pipeline, step: _give_up_missing_rows(db, pipeline),
}
"""What else dismissing a problem of this name does, in the same transaction. It gets the step's id."""


@dataclass(frozen=True, kw_only=True)
class PipelineProblem(Problem):
    pipeline: str


def list_problems(workspace: Workspace, pipeline: PipelineRef | None = None) -> list[PipelineProblem]:
    """Of one pipeline or of all, the worst pipeline first."""
    chosen = overview(workspace).pipelines if pipeline is None else [get_pipeline(workspace, pipeline)]
    return [
        PipelineProblem(**vars(problem), pipeline=each.name) for each in chosen for problem in each.problems
    ]


def dismiss_problems(
    workspace: Workspace,
    pipeline: PipelineRef,
    name: str | None = None,
    step: str | None = None,
    series: str | None = None,
) -> list[Problem]:
    """Those of this name and step, or all that can be dismissed. A step that finds one again reports it anew."""
    zone, now = workspace.timezone, workspace.clock.now()
    with changing(workspace, pipeline) as (db, row):
        [summary] = summaries_of(db, [row], zone, now)
        chosen = dismissible(summary, name, step, series)
        for problem in chosen:
            owner = problem.step or ""
            if side_effect := ON_DISMISSAL.get(problem.name):
                side_effect(db, row, owner)
            state.save(db, row.id, {(owner, Kind.PROBLEM, problem.entry): None})
            record(db, workspace, "dismiss", Subject.of(row), problem.name)
    return chosen


def dismissible(
    pipeline: PipelineSummary, name: str | None = None, step: str | None = None, series: str | None = None
) -> list[Problem]:
    """At least one, or an error that says why there is none."""
    meant = [each for each in pipeline.problems if name in (None, each.name) and step in (None, each.step)]
    meant = [each for each in meant if series in (None, each.series)]
    if not meant:
        which = " ".join(filter(None, ["problem", name, series and f"of {series}", step and f"in {step}"]))
        names = sorted({each.name for each in pipeline.problems})
        raise NotFound(f"{pipeline.name} has no {which}.", f"It has: {listed(names)}." if names else "")
    if chosen := [each for each in meant if each.can_dismiss]:
        return chosen
    raise Conflict(
        f"The problem {meant[0].name} cannot be dismissed; it ends when it is mended.", meant[0].hint
    )
