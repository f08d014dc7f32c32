"""Settling by hand which of a platform's sensors a series is sent to."""

from uuid import uuid4

from sqlmodel import Session

from core.engine.traits import Platform
from core.errors import Conflict, NotFound, RequestError, suggest
from core.operations.changing import changing
from core.operations.lookup import PipelineRef
from core.operations.running.state import StateChange, record_edit
from core.pipelines.graph import saved_graph
from core.pipelines.state_edits import rewrite_state
from core.words import counted, listed
from core.workspace import Workspace
from store import deliveries
from store.tables.pipelines import PipelineRow


def adopt_destination(
    workspace: Workspace, pipeline: PipelineRef, series: str, remote_id: str, step: str | None = None
) -> StateChange:
    """Send this series to a sensor that the platform already has. It may be one that has not been read yet."""
    if not (remote_id := remote_id.strip()):
        raise RequestError("The id is empty.", "Give the id that the platform shows for the sensor.")
    # A body's {{ destination }} keeps its type, and platforms number their sensors.
    is_number = remote_id.isascii() and remote_id.isdecimal() and remote_id == str(int(remote_id))
    with changing(workspace, pipeline) as (db, row):
        platform_id = _platform_id(db, row, step)
        former = deliveries.replace_destination(
            db, platform_id, series, str(uuid4()), int(remote_id) if is_number else remote_id
        )
        summary = f"adopted the destination {remote_id} for {series or 'the source'}"
        edit = rewrite_state(db, row, {}, summary, workspace.clock.now(), [former])
        return record_edit(db, workspace, "adopt", row, edit)


def forget_destinations(
    workspace: Workspace, pipeline: PipelineRef, series: str | None = None, step: str | None = None
) -> StateChange:
    """Have the destination of this series created anew; with none, all that no duplicate uses."""
    with changing(workspace, pipeline) as (db, row):
        if series is None and step is None:
            former = deliveries.forget_destinations(db, row.id)
            deliveries.leave_shared_platforms(db, row.id)
        else:
            platform_id = _platform_id(db, row, step)
            known = deliveries.established(db, platform_id)
            if series is not None and series not in known:
                raise NotFound(f"{row.name} has no destination for {series!r}.", suggest(series, known))
            names = list(known) if series is None else [series]
            former = [deliveries.replace_destination(db, platform_id, name, "", None) for name in names]
        summary = (
            f"forgot the destination of {series}"
            if series
            else f"forgot {counted(len(former), 'destination')}"
        )
        edit = rewrite_state(db, row, {}, summary, workspace.clock.now(), former)
        return record_edit(db, workspace, "forget", row, edit)


def _platform_id(db: Session, pipeline: PipelineRow, step: str | None) -> int:
    nodes = saved_graph(db, pipeline)
    platforms: dict[str, Platform] = {node.id: node.traits.platform for node in nodes if node.traits.platform}
    if not platforms:
        raise Conflict(f"No step of {pipeline.name} has a `destination`.")
    if step is None and len(platforms) > 1:
        raise RequestError(f"{listed(list(platforms))} each have destinations.", "Name the step.")
    step = step or next(iter(platforms))
    if step not in platforms:
        raise NotFound(f"No step {step} has destinations.", suggest(step, platforms))
    return deliveries.join_platform(db, pipeline.id, pipeline.family_id, step, *platforms[step])
