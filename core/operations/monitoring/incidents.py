"""Incidents: the pipelines in trouble, by cause."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sqlmodel import Session

from core.durations import parse_duration
from core.errors import Conflict, NotFound, RequestError
from core.notify import causes
from core.notify.incidents import is_muted
from core.operations.monitoring.notices import describe
from core.operations.running.runs import start_run
from core.words import listed
from core.workspace import Workspace
from store import incidents, notices, settings
from store.tables.notices import IncidentRow, MemberRow

_TOGETHER = timedelta(minutes=1)


@dataclass(frozen=True)
class Affected:
    id: int
    name: str
    health: str
    reason: str
    since: datetime
    left_at: datetime | None
    """When its problems in this incident ended, or got another cause."""


@dataclass(frozen=True)
class Event:
    at: datetime
    text: str


@dataclass(frozen=True)
class Incident:
    id: int
    state: str
    """open, muted or closed."""
    cause: str
    summary: str
    secret: str | None
    """The secret to replace, if that is the cause."""
    error: str | None
    hint: str | None
    opened_at: datetime
    closed_at: datetime | None
    muted_until: datetime | None
    note: str | None
    pipelines: tuple[Affected, ...]
    timeline: tuple[Event, ...] = ()
    """Filled in by `get_incident` only."""


def list_incidents(workspace: Workspace, closed: int = 0) -> list[Incident]:
    """The open incidents, those with the most pipelines first, and then the latest few that are over."""
    with workspace.store.read() as db:
        found = _described(
            db, [*incidents.still_open(db), *incidents.closed(db, closed)], workspace.clock.now()
        )
    return sorted(found, key=lambda incident: 0 if incident.closed_at else -len(incident.pipelines))


def get_incident(workspace: Workspace, incident_id: int | None = None) -> Incident:
    """By default, the latest that is open, or else the latest."""
    now = workspace.clock.now()
    with workspace.store.read() as db:
        rows = incidents.still_open(db) or incidents.closed(db, 1)
        if incident_id:
            rows = [_find(db, incident_id)]
        if not (found := _described(db, rows, now)):
            raise NotFound("There is no incident to show.")
        return replace(found[0], timeline=tuple(sorted(_timeline(db, found[0], now), key=lambda e: e.at)))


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
        incident.muted_until, incident.note = until, note or incident.note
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
        members[member.incident_id].append((member, pipeline.name))
    return [_incident(row, members[row.id], now) for row in rows if members[row.id]]


def _incident(row: IncidentRow, members: list[tuple[MemberRow, str]], now: datetime) -> Incident:
    example = next((member for member, _ in members if not member.left_at), members[0][0])
    muted = is_muted(row, now) and not row.closed_at
    state = "muted" if muted else "open"
    return Incident(
        id=row.id,
        state="closed" if row.closed_at else state,
        cause=row.cause,
        summary=causes.in_words(row.cause, example.health, example.reason),
        secret=causes.secret_of(row.cause),
        error=example.error,
        hint=example.hint,
        opened_at=row.opened_at,
        closed_at=row.closed_at,
        muted_until=row.muted_until if muted else None,
        note=row.note,
        pipelines=tuple(_affected(member, name) for member, name in members),
    )


def _affected(member: MemberRow, name: str) -> Affected:
    health, reason = member.left_as or member.health, "" if member.left_at else member.reason
    return Affected(member.pipeline_id, name, health, reason, member.joined_at, member.left_at)


def _timeline(db: Session, incident: Incident, now: datetime) -> Iterator[Event]:
    yield from _together((each.since, each.name, "joined") for each in incident.pipelines)
    yield from _together(
        (each.left_at, each.name, f"left, {each.health}") for each in incident.pipelines if each.left_at
    )
    secret = settings.secret(db, incident.secret) if incident.secret else None
    if secret and incident.opened_at < secret.updated_at <= (incident.closed_at or now):
        yield Event(secret.updated_at, f"the secret {secret.name} was replaced")
    if incident.closed_at:
        yield Event(incident.closed_at, "the incident ended")
    for row in notices.of_incident(db, incident.id):
        notice = describe(row, incident.state == "muted", now)
        yield Event(notice.delivered_at or notice.created_at, f"{notice.kind} to {notice.to}: {notice.state}")


def _together(moves: Iterable[tuple[datetime, str, str]]) -> Iterator[Event]:
    """Pipelines that did the same within a minute of the first make one event."""
    left = sorted(moves)
    while left:
        first, _, what = left[0]
        alike = [move for move in left if move[2] == what and move[0] - first < _TOGETHER]
        yield Event(first, f"{listed([name for _, name, _ in alike], 3)} {what}")
        left = sorted(set(left) - set(alike))
