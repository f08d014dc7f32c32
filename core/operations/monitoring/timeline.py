"""What happened in an incident, and who did what about it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlmodel import Session

from core.notify import causes
from core.notify.alerts import Members
from core.notify.incidents import is_muted
from core.operations.monitoring.notices import describe
from core.words import listed
from store import activity, connections, incidents, notices
from store.tables.notices import IncidentRow

_TOGETHER = timedelta(minutes=1)


@dataclass(frozen=True)
class Event:
    at: datetime
    text: str


def timeline_of(db: Session, incident: IncidentRow, now: datetime) -> tuple[Event, ...]:
    members = incidents.members(db, [incident.id])
    events = [
        *_together((member.joined_at, each.name, ("", " joined")) for member, each in members),
        *_together(_acts(db, incident, members, now)),
        *_together(
            (member.left_at, each.name, ("", f" left, {member.left_as}"))
            for member, each in members
            if member.left_at
        ),
    ]
    if incident.escalated_at:
        events.append(Event(incident.escalated_at, "escalated, as nobody had acknowledged it"))
    if incident.closed_at:
        events.append(Event(incident.closed_at, "the incident ended"))
    for row in notices.of_incident(db, incident.id):
        notice = describe(row, is_muted(incident, now) and not incident.closed_at, now)
        told = f"{notice.kind} to {notice.to}: {notice.state}"
        events.append(Event(notice.delivered_at or notice.created_at, told))
    return tuple(sorted(events, key=lambda event: event.at))


Move = tuple[datetime, str, tuple[str, str]]
"""A time, a name, and the words before and after the name."""


def _acts(db: Session, incident: IncidentRow, members: Members, now: datetime) -> Iterator[Move]:
    """On the incident, on its pipelines, and on the connections and secrets that they use."""
    used = {row.name: row for _, each in members for row in connections.used_by(db, each.id)}
    secrets = {name for _, each in members for name in each.secrets}
    secrets |= {name for row in used.values() for name in row.secrets}
    subjects = [
        ("incident", str(incident.id)),
        ("secret", causes.secret_of(incident.cause) or ""),
        *(("connection", name) for name in used),
        *(("secret", name) for name in secrets),
    ]
    ids = [each.id for _, each in members]
    for act in activity.concerning(db, ids, subjects, incident.opened_at, incident.closed_at or now):
        kind = "" if act.kind == "pipeline" else f"{act.kind} "
        yield (
            act.at,
            act.subject,
            (f"{act.who}: {act.action} {kind}", f" ({act.detail})" if act.detail else ""),
        )


def _together(moves: Iterable[Move]) -> Iterator[Event]:
    """The same words within a minute of the first make one event, with all the names."""
    latest: dict[tuple[str, str], tuple[datetime, set[str]]] = {}
    groups = []
    for at, name, words in sorted(moves, key=lambda move: move[0]):
        if words not in latest or at - latest[words][0] >= _TOGETHER:
            latest[words] = at, set()
            groups.append((words, latest[words]))
        latest[words][1].add(name)
    for (before, after), (at, names) in groups:
        yield Event(at, f"{before}{listed(sorted(names), 3)}{after}")
