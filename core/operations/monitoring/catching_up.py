"""Whether a connection's pipelines are well, and have made up for its latest outage."""

from dataclasses import dataclass
from datetime import datetime

from core.connections.failures import LOGIN
from core.operations.connections.listing import ConnectionSummary, get_connection
from core.operations.monitoring.overview import PipelineSummary, overview
from core.operations.monitoring.sensors import SeriesGap, list_gaps
from core.pipelines.library import find_connection
from core.service.nodes.presence import Presence
from core.workspace import Workspace
from store import incidents, runs
from store.tables.notices import IncidentRow


@dataclass(frozen=True)
class ConnectionStatus:
    needs_attention: bool
    at: datetime
    service: Presence
    connection: ConnectionSummary
    outage_began: datetime | None
    """That of its latest refused login or hold, or of the failures that led up to it."""
    caught_up: list[str]
    behind: list[PipelineSummary]
    """The pipelines that have a problem, or whose failed run no success has followed."""
    waiting: list[PipelineSummary]
    """Those that are well, but have had no successful run since the outage began, or none at all."""
    gaps: dict[str, list[SeriesGap]]
    """By pipeline, the readings that are missing since the outage began."""


def connection_status(workspace: Workspace, name: str) -> ConnectionStatus:
    connection, seen = get_connection(workspace, name), overview(workspace)
    users = [each for each in seen.pipelines if each.name in connection.used_by]
    with workspace.store.read() as db:
        noticed = _noticed(incidents.latest(db, LOGIN + connection.name), find_connection(db, name).held_at)
        began = None
        if noticed:
            first_failures = (runs.outage_began(db, each.id, noticed) for each in users)
            began = min([noticed, *filter(None, first_failures)])
    behind = [each for each in users if each.problems or each.consecutive_failures]
    waiting = [each for each in users if each not in behind and not _has_succeeded(each, noticed)]
    gaps = {
        each.name: found for each in users if began and (found := list_gaps(workspace, each.id, since=began))
    }
    lacking = {each.name for each in behind + waiting} | gaps.keys()
    # A daily pipeline whose time has not come has missed nothing, but one that is queued has.
    is_catching_up = began is not None and any(each.active for each in waiting)
    return ConnectionStatus(
        needs_attention=bool(
            behind or gaps or is_catching_up or connection.needs_attention or not seen.service.alive
        ),
        at=seen.at,
        service=seen.service,
        connection=connection,
        outage_began=began,
        caught_up=[each.name for each in users if each.name not in lacking],
        behind=behind,
        waiting=waiting,
        gaps=gaps,
    )


def _has_succeeded(pipeline: PipelineSummary, since: datetime | None) -> bool:
    return pipeline.last_success is not None and (since is None or pipeline.last_success >= since)


def _noticed(incident: IncidentRow | None, held_at: datetime | None) -> datetime | None:
    """A hold during an incident is part of the same outage."""
    if incident is None or (held_at and incident.closed_at and held_at > incident.closed_at):
        return held_at
    return incident.opened_at
