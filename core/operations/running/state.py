"""Showing what a pipeline remembers, and changing it by hand."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlmodel import Session

from core.activity import Subject, record
from core.engine.state import OF_THE_ENGINE, PROGRESS, Kind
from core.errors import Conflict, NotFound, RequestError
from core.health.problems import SILENT
from core.health.records import HealthReader
from core.history.parts import FED_BY, files_in
from core.operations.changing import changing
from core.operations.lookup import PipelineRef, find_pipeline, require_series, require_step
from core.pipelines.state_edits import Rewrite, belongs_to, repeating, rewrite_state, undo_edit
from core.progress.trackers import SeriesTracker, series_trackers, trackers_of
from core.sensors.latest import IS_AWAITED, NO_VALUES
from core.sensors.series import known_series
from core.tables.window import Window
from core.words import listed
from core.workspace import Workspace
from store import deliveries, state
from store.tables.pipelines import PipelineRow
from store.tables.state import StateEditRow


@dataclass(frozen=True)
class PositionInfo:
    step: str
    series: str | None
    last_reading: datetime
    retired: bool


@dataclass(frozen=True)
class DestinationInfo:
    step: str
    series: str
    id: Any
    """None if it is unknown whether the platform created it."""

    @property
    def shown_id(self) -> str:
        return "unknown: adopt or forget it" if self.id is None else str(self.id)


@dataclass(frozen=True)
class Remembered:
    """State other than positions: how many files, cursors, column types or finished items a step knows."""

    step: str
    kind: str
    entries: int


@dataclass(frozen=True)
class State:
    positions: list[PositionInfo]
    destinations: list[DestinationInfo]
    remembered: list[Remembered]


@dataclass(frozen=True)
class StateChange:
    id: int
    at: datetime
    summary: str
    undone: bool


def show_state(workspace: Workspace, pipeline: PipelineRef) -> State:
    with workspace.store.read() as db:
        row = find_pipeline(db, pipeline)
        sizes = sorted(state.sizes(db, row.id).items())
        return State(
            positions=[
                PositionInfo(step, name or None, position.last_reading, position.retired)
                for step, tracker in series_trackers(db, row.id).items()
                for name, position in sorted(tracker.positions.items())
            ],
            destinations=[DestinationInfo(*found) for found in deliveries.destinations_of(db, row.id)],
            remembered=[
                Remembered(step, kind, size)
                for (step, kind), size in sizes
                if kind not in (Kind.POSITION, *OF_THE_ENGINE)
            ],
        )


def state_history(workspace: Workspace, pipeline: PipelineRef) -> list[StateChange]:
    """Newest first."""
    with workspace.store.read() as db:
        return [_change(edit) for edit in state.edits(db, find_pipeline(db, pipeline).id)]


def clear_state(
    workspace: Workspace,
    pipeline: PipelineRef,
    positions_only: bool = False,
    step: str | None = None,
    resend: bool = False,
) -> StateChange:
    """Back to fresh running conditions. Destinations, what they were sent, and silent series stay.

    With `resend`, readings in the spans that version 0.1 had sent are no longer held back.
    """
    with changing(workspace, pipeline) as (db, row):
        require_step(db, row, step)
        rewrite = _cleared_positions(db, row, step) if positions_only else _cleared(db, workspace, row, step)
        rewrite = {**rewrite, **_still_silent(db, workspace, row, rewrite)}
        if resend:
            deliveries.forget_spans(db, row.id)
        if not positions_only:
            _forget_shifts(workspace, row, step)
        summary = (
            f"{state.CLEARED} {'positions' if positions_only else 'all state'}{f' of {step}' if step else ''}"
        )
        return record_edit(
            db, workspace, "clear", row, rewrite_state(db, row, rewrite, summary, workspace.clock.now())
        )


def _still_silent(db: Session, workspace: Workspace, pipeline: PipelineRow, cleared: Rewrite) -> Rewrite:
    """The next run may not hear of a dead logger or sensor at all, or may take its old readings for new ones."""
    health = HealthReader(db, workspace.timezone, workspace.clock.now(), pipeline.id).in_full(pipeline)
    silent = [problem for problem in health.problems if problem.name == SILENT]
    rewrite = {}
    for step, tracker in series_trackers(db, pipeline.id).items():
        if (step, Kind.POSITION) in cleared:
            names = {problem.series or "" for problem in silent if problem.step == step}
            rewrite[step, Kind.POSITION.value] = tracker.awaiting(names).dump()
    for step, entries in state.of_kind(db, pipeline.id, Kind.PROBLEM).items():
        if (step, Kind.PROBLEM) in cleared:
            dead = {key: entry for key, entry in entries.items() if entry.get("name") == NO_VALUES}
            rewrite[step, Kind.PROBLEM.value] = {key: dead[key] | {IS_AWAITED: True} for key in dead}
    return rewrite


def _forget_shifts(workspace: Workspace, pipeline: PipelineRow, step: str | None) -> None:
    """The shifted rows go with the history, so their lines must become rejects again."""
    from core.engine.records.rejects import shifted_files, step_of  # It imports pyarrow.

    for path in shifted_files(workspace.rejects_folder(pipeline.id)):
        if not step or belongs_to(step_of(path), step):
            path.unlink()


def _cleared_positions(db: Session, pipeline: PipelineRow, step: str | None) -> Rewrite:
    rewrite = {
        (owner, kind): tracker.cleared().dump()
        for (owner, kind), tracker in trackers_of(db, pipeline.id, PROGRESS).items()
        if not step or belongs_to(owner, step)
    }
    return {**rewrite, **repeating(db, pipeline.id, {owner for owner, _ in rewrite}, None)}


def _cleared(db: Session, workspace: Workspace, pipeline: PipelineRow, step: str | None) -> Rewrite:
    """Answers that were paid for go only when their step is named. A target keeps its place unless all goes."""
    from core.operations.set_aside import after_clearing  # It imports pyarrow.

    kept = (Kind.PLACE if step else Kind.CACHE, Kind.NUMBERS, Kind.INBOX)
    rewrite: Rewrite = {
        (owner, kind): {}
        for owner, kind in state.sizes(db, pipeline.id)
        if kind not in kept and (not step or belongs_to(owner, step))
    }
    # The keys that a source's targets were given go with its history, or a prune would delete all of its old rows.
    disowned = {
        target
        for target, entries in state.of_kind(db, pipeline.id, Kind.PLACE).items()
        if any((feed, Kind.HISTORY) in rewrite for feed in entries.get(FED_BY, ()))
    }
    successors: Rewrite = {
        (owner, Kind.HISTORY): after_clearing(workspace, pipeline.id, owner, entries)
        for owner, entries in state.of_kind(db, pipeline.id, Kind.HISTORY).items()
        if (owner, Kind.HISTORY) in rewrite or owner in disowned
    }
    return {**rewrite, **successors}


def rewind_state(
    workspace: Workspace, pipeline: PipelineRef, to: datetime, series: Collection[str] = ()
) -> StateChange:
    """Have the next run read everything since `to` again. No position moves forward."""
    now = workspace.clock.now()
    if to > now:
        raise RequestError("That time is in the future, and a rewind only goes back.", "Give an earlier one.")
    with changing(workspace, pipeline) as (db, row):
        steps = _steps_with(db, row, series)
        rewrite: dict[tuple[str, str], Mapping[str, Any]] = {
            (step, kind): tracker.rewound(to, series).dump()
            for (step, kind), tracker in trackers_of(db, row.id, PROGRESS).items()
            if step in steps or not series
        }
        if not rewrite:
            raise Conflict(f"{row.name} has no position to rewind.", "Its next run reads from the start.")
        rewrite |= repeating(db, row.id, {step for step, _ in rewrite}, Window.onwards(to, series))
        summary = f"rewound {listed(sorted(series)) or 'positions'} to {to:%Y-%m-%d %H:%M:%S %Z}"
        return record_edit(db, workspace, "rewind", row, rewrite_state(db, row, rewrite, summary, now))


def retire_series(
    workspace: Workspace, pipeline: PipelineRef, series: Collection[str], retired: bool = True
) -> StateChange:
    """A retired series is never silent, and polls no longer reach back for it."""
    with changing(workspace, pipeline) as (db, row):
        rewrite: Rewrite = {
            (step, Kind.POSITION): tracker.retiring(series, retired).dump()
            for step, tracker in _steps_with(db, row, series).items()
        }
        summary = f"{'retired' if retired else 'reinstated'} {listed(sorted(series))}"
        return record_edit(
            db, workspace, "retire", row, rewrite_state(db, row, rewrite, summary, workspace.clock.now())
        )


def undo_state(workspace: Workspace, pipeline: PipelineRef, change_id: int | None = None) -> StateChange:
    """Undo this change, or else the latest that still stands, so that repeating it walks back."""
    with changing(workspace, pipeline) as (db, row):
        edits = state.edits(db, row.id)
        standing = (edit for edit in edits if not edit.undone and edit.undoes is None)
        chosen = standing if change_id is None else (edit for edit in edits if edit.id == change_id)
        if (edit := next(chosen, None)) is None:
            which = "no change" if change_id is None else f"no change {change_id}"
            raise NotFound(f"{row.name} has {which} to undo.", "`pipedeck state history` lists its changes.")
        _require_files(workspace, edit)
        return record_edit(db, workspace, "undo", row, undo_edit(db, row, edit, workspace.clock.now()))


def record_edit(
    db: Session, workspace: Workspace, action: str, pipeline: PipelineRow, edit: StateEditRow
) -> StateChange:
    """The edit, once it is in the activity."""
    record(db, workspace, action, Subject.of(pipeline), edit.summary)
    return _change(edit)


def _require_files(workspace: Workspace, edit: StateEditRow) -> None:
    lists = [entries for _, kind, entries in edit.before["state"] if kind == Kind.HISTORY]
    present = {path.name for path in workspace.history_folder(edit.pipeline_id).glob("*/*")}
    if not present.issuperset(name for entries in lists for name in files_in(entries)):
        raise Conflict(
            f"Change {edit.id} cannot be undone, as the history that it set aside is no longer kept.",
            "A backup from before the change has it.",
        )


def _steps_with(db: Session, pipeline: PipelineRow, series: Collection[str]) -> dict[str, SeriesTracker]:
    """The positions of the steps that know one of these series, or of all steps if none is named."""
    require_series(db, pipeline, series)
    trackers = series_trackers(db, pipeline.id)
    return {
        step: each
        for step, each in trackers.items()
        if not series or known_series(each.entries).keys() & series
    }


def _change(edit: StateEditRow) -> StateChange:
    return StateChange(edit.id, edit.at, edit.summary, edit.undone)
