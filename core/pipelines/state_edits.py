"""Every manual change to state goes through here, so that it is kept and can be undone."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlmodel import Session

from core.engine.state import Kind
from core.health.records import refresh_series
from core.history.parts import dump_window
from core.tables.window import Window
from store import deliveries, state
from store.tables.pipelines import PipelineRow
from store.tables.state import StateEditRow

Rewrite = Mapping[tuple[str, str], Mapping[str, Any]]
"""By step and kind, all the entries that it is to have."""


def belongs_to(node_id: str, step: str) -> bool:
    """The steps of a child pipeline have ids under that of the step that runs it."""
    return node_id == step or node_id.startswith(f"{step}/")


def repeating(db: Session, pipeline_id: int, steps: Iterable[str], window: Window | None) -> Rewrite:
    """Has the next run give these sources' targets a window of their history again, or all of it."""
    asked = dump_window(window)
    return {
        (step, Kind.REPEAT): state.load(db, pipeline_id, step, Kind.REPEAT) | {str(asked): {"window": asked}}
        for step in steps
    }


def rewrite_state(
    db: Session,
    pipeline: PipelineRow,
    rewrite: Rewrite,
    summary: str,
    now: datetime,
    former_destinations: Sequence[dict[str, Any]] = (),
) -> StateEditRow:
    before = [[step, kind, state.load(db, pipeline.id, step, kind)] for step, kind in rewrite]
    for (step, kind), entries in rewrite.items():
        state.replace(db, pipeline.id, step, kind, entries)
    pipeline.state_epoch += 1
    refresh_series(pipeline)
    edit = StateEditRow(
        pipeline_id=pipeline.id,
        at=now,
        summary=summary,
        before={"state": before, "destinations": list(former_destinations)},
    )
    db.add(edit)
    db.flush()
    return edit


def undo_edit(db: Session, pipeline: PipelineRow, edit: StateEditRow, now: datetime) -> StateEditRow:
    """Put back what the edit changed. The undoing is an edit too."""
    displaced: list[dict[str, Any]] = []
    if former := edit.before["destinations"]:
        displaced = deliveries.forget_destinations(db, pipeline.id)
        # Those made since for other series must stay, or they would be made twice.
        deliveries.restore_destinations(db, displaced)
        deliveries.restore_destinations(db, former)
    rewrite = {(step, kind): entries for step, kind, entries in edit.before["state"]}
    undoing = rewrite_state(db, pipeline, rewrite, f"undid change {edit.id} ({edit.summary})", now, displaced)
    edit.undone, undoing.undoes = True, edit.id
    return undoing
