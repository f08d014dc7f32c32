"""Notices that the clock brings: an alert that nobody has acknowledged, and a key that is about to end."""

from datetime import datetime

from sqlmodel import Session

from core.health.connections import REMINDER
from core.health.problems import Status, problem_key
from core.notify.incidents import alert_for, is_muted
from core.notify.messages import next_step, paragraphs
from core.notify.outbox import (
    Message,
    NoticeKind,
    NoticeRoute,
    alert_routes,
    notice_for,
    notices_of,
    routes_to,
)
from core.pipelines.notices import Notices, Webhook, split_addresses
from core.sensors.alarms.rules import Level
from core.sensors.latest import ALARM, alarm_variant
from core.words import counted, listed
from core.workspace import Workspace
from store import connections, incidents, notices, sensors
from store.tables.connections import ConnectionRow
from store.tables.notices import IncidentRow, MemberRow
from store.tables.pipelines import PipelineRow
from store.tables.sensors import AlarmRow


def is_webhook(recipients: str) -> bool:
    return "://" in recipients or "{{" in recipients


def press_unacknowledged(workspace: Workspace) -> None:
    """Send each such alert again, and to the second address, as the settings ask."""
    settings, now = workspace.settings(), workspace.clock.now()
    second = settings.alerts_escalate_to
    if not (settings.alerts_repeat or second):
        return
    with workspace.store.write() as db:
        for incident in incidents.still_open(db):
            if (since := _unattended_since(db, incident, now)) is None:
                continue
            sent, routes = notices.of_incident(db, incident.id), []
            if (
                settings.alerts_repeat
                and now - max(since, incident.repeated_at or since) >= settings.alerts_repeat
            ):
                incident.repeated_at = now
                # The second address may have been told only a moment ago.
                fresh = {each.address for each in sent if now - each.created_at < settings.alerts_repeat / 2}
                due = [each for each in sent if each.address not in fresh]
                routes += [NoticeRoute(each.channel, each.address, each.headers) for each in due]
            if second and not incident.escalated_at and now - since >= settings.alerts_escalate_after:
                incident.escalated_at = now
                routes += _routes_in(second)
            # Repeats must not pile up for an address that is down.
            waiting = {each.address for each in sent if not each.delivered_at}
            for route in {each.address: each for each in routes if each.address not in waiting}.values():
                db.add(notice_for(route, alert_for(db, workspace, incident), now, incident.id))


def remind_of_expiries(workspace: Workspace) -> None:
    """Once for each date."""
    now = workspace.clock.now()
    today = now.astimezone(workspace.timezone).date()
    with workspace.store.read() as db:
        if not connections.ending_unannounced(db, today + REMINDER):
            return
    with workspace.store.write() as db:
        for connection in connections.ending_unannounced(db, today + REMINDER):
            users = connections.users(db, connection.name)
            wanted = [Notices(), *(notices_of(db, pipeline) for pipeline in users)]
            routes = {route.address: route for own in wanted for route in alert_routes(workspace, own)}
            if routes:  # Otherwise the reminder waits until somebody is set to be told.
                connection.reminded_of = connection.expires
            message = _reminder(connection, [pipeline.name for pipeline in users])
            db.add_all(notice_for(route, message, now) for route in routes.values())


def _unattended_since(db: Session, incident: IncidentRow, now: datetime) -> datetime | None:
    """None while it is muted, or if people have paused or held its pipelines, or acknowledged their alarms."""
    members = incidents.members(db, [incident.id])
    joined = [member.joined_at for member, each in members if not _is_seen_to(db, member, each, now)]
    if is_muted(incident, now) or not joined:
        return None
    return max(min(joined), incident.muted_until or incident.opened_at)


def _is_seen_to(db: Session, member: MemberRow, pipeline: PipelineRow, now: datetime) -> bool:
    if member.left_at or pipeline.paused:
        return True
    if member.health == Status.ALARM:
        waiting = sensors.unacknowledged_alarms(db, pipeline.id)
        return set(member.problems).isdisjoint(map(_problem_of, waiting))
    return any(connections.is_held(row, now) for row in connections.used_by(db, pipeline.id))


def _problem_of(alarm: AlarmRow) -> str:
    variant = alarm_variant(alarm.side, str(Level(alarm.worst)), alarm.until is not None)
    return problem_key(ALARM, alarm.step, alarm.sensor, variant)


def _routes_in(recipients: str) -> list[NoticeRoute]:
    if is_webhook(recipients):
        return routes_to((), Webhook.model_construct(url=recipients))
    return routes_to(tuple(split_addresses(recipients)))


def _reminder(connection: ConnectionRow, users: list[str]) -> Message:
    headline = f"The key of the connection {connection.name} expires on {connection.expires}"
    text = paragraphs(
        f"{headline}.",
        f"It is used by {counted(len(users), 'pipeline')}: {listed(users)}." if users else "",
        str(connection.document.get("description", "")),
        f"Replace the key, and then: pipedeck connection edit {connection.name} --set expires=DATE",
        next_step(f"connection show {connection.name}"),
    )
    payload = {
        "event": NoticeKind.REMINDER,
        "connection": connection.name,
        "expires": str(connection.expires),
        "summary": headline,
        "text": text,
    }
    return Message(NoticeKind.REMINDER, f"[pipedeck] {headline}", text, payload)
