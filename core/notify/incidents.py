"""One incident for each cause, and for each address one alert and one recovery."""

from datetime import datetime, timedelta
from typing import Any

from sqlmodel import Session

from core.health.assess import Status
from core.health.records import health_of
from core.health.silence import Silence
from core.notify import causes, messages
from core.notify.outbox import NoticeKind, Route, alert_routes, notice_for, notices_of
from core.workspace import Workspace
from store import incidents, notices
from store.tables.notices import IncidentRow, MemberRow, NoticeRow
from store.tables.pipelines import PipelineRow

GATHER = timedelta(seconds=5)
"""An alert waits this long after each pipeline joins, so that it can name those that fail together."""
LONGEST_GATHER = timedelta(minutes=1)


def track(db: Session, workspace: Workspace, pipeline: PipelineRow) -> None:
    """Put the pipeline in the incident that fits its health, or take it out of the one that it is in."""
    now = workspace.clock.now()
    health, silence = health_of(pipeline, workspace.timezone, now)
    cause = causes.cause_of(pipeline, health.status, silence, now)
    facts: dict[str, Any] = {"health": health.status, "reason": health.reason, "silent": silence.silent}
    if pipeline.consecutive_failures and health.status != Status.SILENT:
        facts |= {"error": pipeline.last_error, "hint": incidents.last_hint(db, pipeline.id)}
    if member := incidents.membership(db, pipeline.id):
        if cause and _is_old_news(db, pipeline, member, cause, silence):
            member.sqlmodel_update(facts)
            return
        member.left_at, member.left_as = now, health.status
        close_deserted(db, workspace)
    if cause:
        incident = _open(db, cause, now)
        facts |= {"joined_at": now, "left_at": None, "left_as": None}  # It may have been here before.
        db.merge(MemberRow(incident_id=incident.id, pipeline_id=pipeline.id, **facts))
        _alert(db, workspace, incident, alert_routes(workspace, notices_of(db, pipeline)))


def bring_up_to_date(db: Session, workspace: Workspace, notice: NoticeRow) -> None:
    """An alert names the pipelines that have joined by the time that it goes."""
    if notice.kind != NoticeKind.ALERT or not notice.incident_id:
        return
    incident, members = incidents.by_id(db, notice.incident_id), incidents.members(db, [notice.incident_id])
    if incident and members:
        message = messages.alert_message(incident, members, workspace.timezone)
        notice.subject, notice.body = message.subject, message.body(notice.channel)


def is_muted(incident: IncidentRow, now: datetime) -> bool:
    return incident.muted_until is not None and incident.muted_until > now


def close_deserted(db: Session, workspace: Workspace) -> None:
    """End each incident whose last pipeline has recovered, or was paused or deleted."""
    now = workspace.clock.now()
    for incident in incidents.deserted(db):
        incident.closed_at = now
        members = incidents.members(db, [incident.id])
        recovered = any(messages.has_recovered(member) for member, _ in members)
        for alert in notices.of_incident(db, incident.id):
            if is_muted(incident, now) and not alert.delivered_at:
                db.delete(alert)
            elif recovered:
                route = Route(alert.channel, alert.address, alert.headers)
                message = messages.recovery_message(incident, members, now, workspace.timezone)
                recovery = notice_for(route, message, now, incident.id)
                recovery.due_at = max(now, alert.due_at) if not alert.delivered_at else now
                db.add(recovery)


def _is_old_news(db: Session, pipeline: PipelineRow, member: MemberRow, cause: str, silence: Silence) -> bool:
    """Whether a pipeline that is still in trouble stays in the incident that it is in."""
    if pipeline.health == Status.SILENT:
        # One series that is long dead must not hide the next.
        return member.health == Status.SILENT and silence.silent <= member.silent
    if not pipeline.consecutive_failures:
        return member.health == Status.STALE
    # Any cause since the last success counts, or two that take turns would raise an alert at every run.
    return incidents.has_joined(db, pipeline.id, cause, pipeline.last_success or pipeline.created_at)


def _open(db: Session, cause: str, now: datetime) -> IncidentRow:
    latest = incidents.latest(db, cause)
    if latest and not latest.closed_at:
        return latest
    incident = IncidentRow(cause=cause, opened_at=now)
    if latest and is_muted(latest, now):
        # A fault that comes and goes stays quiet for as long as it was muted.
        incident.muted_until, incident.note = latest.muted_until, latest.note
    db.add(incident)
    db.flush()
    return incident


def _alert(db: Session, workspace: Workspace, incident: IncidentRow, routes: list[Route]) -> None:
    """Alert those who have not been told, and give the alerts that are still gathering a little longer."""
    alerts, now = list(notices.of_incident(db, incident.id)), workspace.clock.now()
    told = {alert.address for alert in alerts}
    if untold := [route for route in routes if route.address not in told]:
        message = messages.alert_message(incident, incidents.members(db, [incident.id]), workspace.timezone)
        alerts += [notice_for(route, message, now, incident.id) for route in untold]
    for alert in alerts:
        if not alert.attempts:
            alert.due_at = min(now + GATHER, alert.created_at + LONGEST_GATHER)
            db.add(alert)
