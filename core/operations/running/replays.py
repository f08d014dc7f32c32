"""Asking for a replay or a reread, once it is known what that would cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlmodel import Session

from core.engine.assignment import Node
from core.engine.reports import Trigger
from core.engine.running.routes import route_for_replay
from core.engine.state import Kind
from core.errors import NotFound, RequestError, suggest
from core.history.parts import REPLAY, REREAD, rows_kept, time_span
from core.operations.lookup import PipelineRef, find_pipeline, require_series
from core.operations.moments import require_order
from core.operations.running.history import show_history
from core.operations.running.runs import Run, start_run
from core.pipelines.graph import build_graph
from core.pipelines.library import SavedLibrary
from core.pipelines.reading_needs import ends_of
from core.pipelines.saving import saved_document
from core.pipelines.validation import read_definition
from core.tables.window import ALL_TIME, Window
from core.words import counted, listed
from core.workspace import Workspace
from store import state
from store.tables.pipelines import PipelineRow

_NO_HISTORY = "its sources are read whole on every run, or give files"


@dataclass(frozen=True)
class ReplayPlan:
    pipeline_id: int
    window: Window | None
    options: dict[str, Any]
    warning: str = ""
    """What a person must agree to first."""


def plan_replay(
    workspace: Workspace,
    pipeline: PipelineRef,
    since: datetime | None = None,
    until: datetime | None = None,
    series: Sequence[str] = (),
    target: str | None = None,
    prune: bool = False,
    resend: bool = False,
) -> ReplayPlan:
    window = None
    if since or until or series:
        window = Window(since or ALL_TIME.since, until or ALL_TIME.until, tuple(series))
        require_order(window.since, window.until)
    with workspace.store.read() as db:
        row = find_pipeline(db, pipeline)
        nodes, kept = _graph(db, row), state.of_kind(db, row.id, Kind.HISTORY)
        require_series(db, row, series)
    ends = {node.id: node for node in ends_of(nodes)}
    if target and target not in ends:
        raise NotFound(f"{row.name} has no target {target}.", suggest(target, ends))
    routes = [route_for_replay(node, nodes) for node in ends.values() if target in (None, node.id)]
    if not (routes := [route for route in routes if route.histories]):
        raise RequestError(
            f"{target or row.name} has no history to replay: {_NO_HISTORY}.", "Run it instead."
        )
    feeds = {feed for route in routes for feed in route.histories}
    if window and not any(feed.traits.has_time or time_span(kept.get(feed.id, {})) for feed in feeds):
        raise RequestError(f"The rows of {row.name} have no time.", "Leave out --from, --to and --series.")

    rows = counted(sum(rows_kept(kept.get(feed.id, {})) for feed in feeds), "row")
    rows = f"up to {rows}" if window else rows
    warnings = []
    if costly := [n.id for route in routes for n in (*route.inner, route.sink) if n.traits.is_costly]:
        warnings.append(f"{listed(list(dict.fromkeys(costly)))} will do its work again for {rows}.")
    if resend:
        targets = listed([route.sink.id for route in routes])
        warnings.append(f"{targets} will be given {rows} again. One that appends then has them twice.")
    options = {"target": target, "prune": prune, "resend": resend}
    return ReplayPlan(row.id, window, options, " ".join(warnings))


def plan_reread(workspace: Workspace, pipeline: PipelineRef, since: datetime | None = None) -> ReplayPlan:
    with workspace.store.read() as db:
        row = find_pipeline(db, pipeline)
        if not any(node.has_history for node in _graph(db, row)):
            raise RequestError(f"{row.name} has no history to mend: {_NO_HISTORY}.", "Run it instead.")
    return ReplayPlan(row.id, Window.onwards(since) if since else None, {REREAD: True})


def plans_after_saving(workspace: Workspace, pipelines: Sequence[PipelineRef]) -> Iterator[ReplayPlan]:
    """What applies each pipeline's edits to its old rows. Ask for the next only when the last has run."""
    for pipeline in pipelines:
        for action, plan in ((REREAD, plan_reread), (REPLAY, plan_replay)):
            if any(offer.action == action for offer in show_history(workspace, pipeline).offers):
                yield plan(workspace, pipeline)


def start(workspace: Workspace, planned: ReplayPlan) -> Run:
    """Queue it. It waits for any run that has begun."""
    return start_run(workspace, planned.pipeline_id, Trigger.REPLAY, planned.window, planned.options)


def _graph(db: Session, pipeline: PipelineRow) -> list[Node]:
    return build_graph(read_definition(saved_document(db, pipeline)), SavedLibrary(db))
