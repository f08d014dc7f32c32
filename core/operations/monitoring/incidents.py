"""Incidents: the pipelines in trouble, by cause."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from sqlmodel import Session

from core.activity import Subject, actor, record
from core.durations import parse_duration
from core.errors import Conflict, NotFound, RequestError
from core.health.problems import Status
from core.notify import causes
from core.notify.alerts import Members
from core.notify.incidents import is_muted
from core.operations.moments import until_in_words
from core.operations.monitoring.timeline import Event, timeline_of
from core.operations.running.runs import start_run
from core.workspace import Workspace
from store import connections, incidents
from store.tables.notices import IncidentRow, MemberRow
from store.tables.pipelines import PipelineRow


@dataclass(frozen=True)
class Affected:
    id: int
    name: str
    health: str
    reason: str
    since: datetime
    left_at: datetime | None
    """When its problems in this incident ended, or got another cause."""
    last_success: datetime | None


@dataclass(frozen=True)
class Incident:
    id: int
    state: str
    """open, muted or closed."""
    cause: str
    summary: str
    secret: str | None
    """The secret to replace, if that is the cause."""
    connection: str | None
    """The connection whose login is refused."""
    error: str | None
    hint: str | None
    opened_at: datetime
    closed_at: datetime | None
    muted_until: datetime | None
    muted_by: str | None
    note: str | None
    pipelines: tuple[Affected, ...]
    running: int
    queued: int
    """Of the pipelines that are still in it."""
    edited_at: datetime
    """When one of its pipelines, or its connection, was last saved."""
    timeline: tuple[Event, ...] = ()
    """Filled in by `get_incident` only."""

    @property
    def failing(self) -> list[Affected]:
        """The pipelines that are still in it."""
        return [each for each in self.pipelines if each.left_at is None]

    @property
    def is_alarm(self) -> bool:
        return any(each.health == Status.ALARM for each in self.failing)

    @property
    def last_success(self) -> datetime | None:
        """Of the pipelines that are still in it."""
        times = [each.last_success for each in self.failing if each.last_success]
        return max(times, default=None)


def list_incidents(workspace: Workspace, closed: int = 0) -> list[Incident]:
    """Open incidents, with alarms and then the widest first; then the latest few that are over."""
    with workspace.store.read() as db:
        found = _described(
            db, [*incidents.still_open(db), *incidents.closed(db, closed)], workspace.clock.now()
        )
    return sorted(found, key=lambda each: (not each.is_alarm, 0 if each.closed_at else -len(each.pipelines)))


def get_incident(workspace: Workspace, incident_id: int | None = None) -> Incident:
    """By default, the latest that is open, or else the latest."""
    now = workspace.clock.now()
    with workspace.store.read() as db:
        rows = incidents.still_open(db) or incidents.closed(db, 1)
        if incident_id:
            rows = [_find(db, incident_id)]
        if not (found := _described(db, rows, now)):
            raise NotFound("There is no incident to show.")
        return replace(found[0], timeline=timeline_of(db, _find(db, found[0].id), now))


def mute_incident(
    workspace: Workspace, incident_id: int, duration: str, note: str | None = None
) -> datetime | None:
    """Hold the incident's alerts and its pipelines' mail about failed runs. `off` ends the mute."""
    is_off = duration.strip().lower() == "off"
    try:
        until = None if is_off else workspace.clock.now() + parse_duration(duration)
    except ValueError as error:
        raise RequestError(f"{error}.") from None
    with workspace.store.write() as db:
        incident = _find(db, incident_id)
        if incident.closed_at:
            raise Conflict(f"Incident {incident_id} is over.")
        incident.muted_until, incident.muted_by, incident.note = until, actor(), note or incident.note
        detail = ": ".join(filter(None, [until_in_words(workspace, until), note]))
        record(db, workspace, "unmute" if is_off else "mute", Subject("incident", str(incident.id)), detail)
    return until


def rerun_incident(workspace: Workspace, incident_id: int) -> list[str]:
    """Queue each pipeline that is still affected and not already busy, and return their names."""
    queued = []
    for pipeline in get_incident(workspace, incident_id).pipelines:
        if pipeline.left_at is None:
            with suppress(Conflict):
                start_run(workspace, pipeline.id)
                queued.append(pipeline.name)
    return queued


def _find(db: Session, incident_id: int) -> IncidentRow:
    if incident := incidents.by_id(db, incident_id):
        return incident
    raise NotFound(f"There is no incident {incident_id}.", "`pipedeck incident list --all` lists them.")


def _described(db: Session, rows: Sequence[IncidentRow], now: datetime) -> list[Incident]:
    members = defaultdict(list)
    for member, pipeline in incidents.members(db, [row.id for row in rows]):
        members[member.incident_id].append((member, pipeline))
    busy = incidents.busy_pipelines(db) if members else {}
    return [_incident(db, row, members[row.id], busy, now) for row in rows if members[row.id]]


def _incident(
    db: Session, row: IncidentRow, members: Members, busy: Mapping[int, str], now: datetime
) -> Incident:
    example = next((member for member, _ in members if not member.left_at), members[0][0])
    muted = is_muted(row, now) and not row.closed_at
    state = "muted" if muted else "open"
    connection, secret = causes.connection_of(row.cause), causes.secret_of(row.cause)
    edited_at = incidents.last_saved(db, row.id)
    if connection and (stored := connections.by_name(db, connection)):
        secret = stored.secrets[0] if len(stored.secrets) == 1 else None
        edited_at = max(edited_at, stored.saved_at)
    doing = [busy.get(member.pipeline_id) for member, _ in members if not member.left_at]
    return Incident(
        id=row.id,
        state="closed" if row.closed_at else state,
        cause=row.cause,
        summary=causes.in_words(row.cause, example.health, example.reason),
        secret=secret,
        connection=connection,
        error=example.error,
        hint=example.hint,
        opened_at=row.opened_at,
        closed_at=row.closed_at,
        muted_until=row.muted_until if muted else None,
        muted_by=row.muted_by if muted else None,
        note=row.note,
        running=doing.count("running"),
        queued=doing.count("queued"),
        edited_at=edited_at,
        pipelines=tuple(_affected(member, pipeline) for member, pipeline in members),
    )


def _affected(member: MemberRow, pipeline: PipelineRow) -> Affected:
    health, reason = member.left_as or member.health, "" if member.left_at else member.reason
    return Affected(
        pipeline.id, pipeline.name, health, reason, member.joined_at, member.left_at, pipeline.last_success
    )
