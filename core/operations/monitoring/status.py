"""Whether all is well: the service, the pipelines' problems, notices that wait, and the disk."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from core.health.problems import HUNG, Status
from core.health.records import long_run
from core.operations.connections.listing import ConnectionSummary, list_connections
from core.operations.monitoring.incidents import Incident, list_incidents
from core.operations.monitoring.notices import Notice, undelivered
from core.operations.monitoring.overview import Overview, PipelineSummary, overview
from core.service.nodes.presence import Presence
from core.workspace import Workspace

LOW_DISK = 200_000_000


@dataclass(frozen=True)
class Overrun:
    """A hung run."""

    pipeline: str
    run: int
    running: timedelta
    usual: timedelta


@dataclass(frozen=True)
class WorkspaceStatus:
    needs_attention: bool
    at: datetime
    service: Presence
    counts: dict[Status, int]
    problems: list[PipelineSummary]
    """The pipelines that have any."""
    incidents: list[Incident]
    connections: list[ConnectionSummary]
    """Those that are held, paused by their server or failing, or whose key is about to end."""
    overrunning: list[Overrun]
    undelivered: list[Notice]
    free_bytes: int
    disk_is_low: bool


def workspace_status(workspace: Workspace) -> WorkspaceStatus:
    seen = overview(workspace)
    problems = [pipeline for pipeline in seen.pipelines if pipeline.needs_attention]
    waiting, free = undelivered(workspace), shutil.disk_usage(workspace.home).free
    return WorkspaceStatus(
        needs_attention=bool(not seen.service.alive or problems or waiting or free < LOW_DISK),
        at=seen.at,
        service=seen.service,
        counts=seen.counts,
        problems=problems,
        incidents=list_incidents(workspace),
        connections=[
            each for each in list_connections(workspace) if each.needs_attention or each.state == "paused"
        ],
        overrunning=list(_overruns(workspace, seen)),
        undelivered=waiting,
        free_bytes=free,
        disk_is_low=free < LOW_DISK,
    )


def low_disk(workspace: Workspace) -> int | None:
    """The bytes that are free, if they are few."""
    free = shutil.disk_usage(workspace.home).free
    return free if free < LOW_DISK else None


def _overruns(workspace: Workspace, seen: Overview) -> Iterator[Overrun]:
    for pipeline in seen.pipelines:
        run = pipeline.active
        if run and run.started_at and any(problem.name == HUNG for problem in pipeline.problems):
            with workspace.store.read() as db:
                usual = long_run(db, pipeline.id)
            yield Overrun(pipeline.name, run.id, seen.at - run.started_at, usual)
