"""Puts each problem in the incident of its cause, and gives each address one alert for an incident."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlmodel import Session

from core.health.assess import Health
from core.health.problems import Problem, Status, in_one_line
from core.notify import causes
from core.notify.alerts import MOST_LISTED, alert_message
from core.notify.outbox import (
    Message,
    NoticeKind,
    NoticeRoute,
    alert_routes,
    notice_for,
    notices_of,
    routes_to,
)
from core.notify.recoveries import has_recovered, send_recoveries
from core.pipelines.notices import AlarmSettings
from core.pipelines.saving import saved_document
from core.workspace import Workspace
from store import connections, incidents, notices
from store.tables.notices import IncidentRow, MemberRow, NoticeRow
from store.tables.pipelines import PipelineRow

GATHER = timedelta(seconds=5)
"""An alert waits this long after each pipeline joins, so that it can name those that fail together."""
LONGEST_GATHER = timedelta(minutes=1)
RELAPSE = timedelta(hours=1)
"""A cause that strikes this long after a pipeline was rid of it starts a new incident."""

Memberships = Sequence[tuple[MemberRow, IncidentRow]]


def track(db: Session, workspace: Workspace, pipeline: PipelineRow, health: Health) -> None:
    """Bring the pipeline's part in every incident into line with its problems."""
    now, memberships = workspace.clock.now(), incidents.memberships(db, pipeline.id)
    if not (memberships or health.problems):
        return
    by_cause = _by_cause(pipeline, health.problems, memberships, now)
    for member, incident in memberships:
        if member.left_at is None and incident.cause in by_cause:
            described = _described(workspace, pipeline, by_cause.pop(incident.cause))
            # An alarm's alert may still be waiting, and must tell of the peaks that have passed since.
            member.sqlmodel_update(
                described | ({"reason": member.reason} if member.health == Status.ALARM else {})
            )
        else:
            member.left_at, member.left_as = member.left_at or now, health.status
            member.recovered = has_recovered(db, member, pipeline, health)
    for cause, problems in by_cause.items():
        incident = _open(db, cause, _left_since_success(pipeline, memberships), now)
        # It may have been here before.
        arrival = {"joined_at": now, "left_at": None, "left_as": None}
        facts: dict[str, Any] = _described(workspace, pipeline, problems) | arrival
        db.merge(MemberRow(incident_id=incident.id, pipeline_id=pipeline.id, **facts))
        _alert(db, workspace, incident, _routes(db, workspace, pipeline, problems[0]))
    close_deserted(db, workspace)


def bring_up_to_date(db: Session, workspace: Workspace, notice: NoticeRow) -> None:
    """An alert names the pipelines that have joined by the time that it goes."""
    if notice.kind != NoticeKind.ALERT or not notice.incident_id:
        return
    incident = incidents.by_id(db, notice.incident_id)
    if incident and incidents.members(db, [incident.id]):
        message = alert_for(db, workspace, incident)
        notice.subject, notice.body = message.subject, message.body(notice.channel)


def alert_for(db: Session, workspace: Workspace, incident: IncidentRow) -> Message:
    about, name = "", causes.connection_of(incident.cause)
    if name and (connection := connections.by_name(db, name)) and connection.document.get("description"):
        about = f"About {name}: {connection.document['description']}"
    return alert_message(incident, incidents.members(db, [incident.id]), workspace.timezone, about)


def is_muted(incident: IncidentRow, now: datetime) -> bool:
    return incident.muted_until is not None and incident.muted_until > now


def close_deserted(db: Session, workspace: Workspace) -> None:
    """End each incident whose last problem has ended, and send the recoveries that are due."""
    now = workspace.clock.now()
    for incident in incidents.deserted(db):
        incident.closed_at = now
        if is_muted(incident, now):
            for alert in notices.of_incident(db, incident.id):
                if not alert.delivered_at:
                    db.delete(alert)
    send_recoveries(db, workspace)


def _by_cause(
    pipeline: PipelineRow, problems: Sequence[Problem], memberships: Memberships, now: datetime
) -> dict[str, list[Problem]]:
    """The problems that belong in an incident. One that names no cause stays in the incident that it is in."""
    placed: dict[str, str] = {}
    for member, incident in memberships:
        if member.left_at is None:
            placed |= dict.fromkeys(member.problems, incident.cause)
    by_cause, unplaced = defaultdict(list), defaultdict(list)
    for problem in problems:
        if not (problem.alerts or problem.key in placed):
            continue
        if cause := problem.cause or placed.get(problem.key):
            by_cause[cause].append(problem)
        else:
            unplaced[problem.status, problem.rule].append(problem)
    for found in unplaced.values():
        by_cause[causes.found_together(pipeline.id, found, now)] += found
    return dict(by_cause)


def _routes(db: Session, workspace: Workspace, pipeline: PipelineRow, problem: Problem) -> list[NoticeRoute]:
    """An alarm with recipients of its own goes only to them."""
    alarms = saved_document(db, pipeline).get("alarms") or []
    if problem.rule is not None and problem.rule < len(alarms):
        alarm = AlarmSettings.model_validate(alarms[problem.rule])
        if own := routes_to(alarm.to, alarm.webhook):
            return own
    return alert_routes(workspace, notices_of(db, pipeline))


def _described(workspace: Workspace, pipeline: PipelineRow, problems: Sequence[Problem]) -> dict[str, Any]:
    """A member's fields, from its problems with the worst first."""
    worst = problems[0]
    is_about_failures = worst.cause is not None and worst.status != Status.HUNG
    return {
        "problems": [problem.key for problem in problems],
        "health": worst.status,
        "reason": in_one_line(problems, workspace.timezone, workspace.clock.now(), MOST_LISTED),
        "silent": sum(problem.status == Status.SILENT for problem in problems),
        "error": pipeline.last_error if is_about_failures else None,
        "hint": " ".join(dict.fromkeys(problem.hint for problem in problems if problem.hint)) or None,
    }


def _left_since_success(pipeline: PipelineRow, memberships: Memberships) -> set[int]:
    """A cause that returns before any success is old news, as when two take turns or run after run hangs."""
    since = pipeline.last_success or pipeline.created_at
    return {member.incident_id for member, _ in memberships if member.left_at and member.left_at > since}


def _open(db: Session, cause: str, may_reopen: set[int], now: datetime) -> IncidentRow:
    latest = incidents.latest(db, cause)
    if latest and (latest.id in may_reopen or _is_going_on(db, latest, now)):
        latest.closed_at = None
        return latest
    incident = IncidentRow(cause=cause, opened_at=now)
    if latest and is_muted(latest, now):
        # A fault that comes and goes stays quiet for as long as it was muted.
        incident.muted_until, incident.muted_by, incident.note = (
            latest.muted_until,
            latest.muted_by,
            latest.note,
        )
    db.add(incident)
    db.flush()
    return incident


def _is_going_on(db: Session, incident: IncidentRow, now: datetime) -> bool:
    """A pipeline that is paused or seldom runs keeps an incident open, which must not hide the next outage."""
    if incident.closed_at:
        return False
    members = incidents.members(db, [incident.id])
    ends = [member.left_at for member, _ in members if member.left_at]
    has_passed = bool(ends) and now - min(ends) > RELAPSE
    return not has_passed and any(member.left_at is None and not each.paused for member, each in members)


def _alert(db: Session, workspace: Workspace, incident: IncidentRow, routes: list[NoticeRoute]) -> None:
    """Alert those who have not been told, and give the alerts that are still gathering a little longer."""
    alerts, now = list(notices.of_incident(db, incident.id)), workspace.clock.now()
    told = {alert.address for alert in alerts}
    if untold := [route for route in routes if route.address not in told]:
        message = alert_for(db, workspace, incident)
        alerts += [notice_for(route, message, now, incident.id) for route in untold]
    for alert in alerts:
        if not alert.attempts:
            alert.due_at = min(now + GATHER, alert.created_at + LONGEST_GATHER)
            db.add(alert)
