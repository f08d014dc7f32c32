"""A recovery means that all is well. An incident that ends beside other problems waits to send its own."""

from dataclasses import dataclass, field
from datetime import datetime

from sqlmodel import Session

from core.health.assess import Health
from core.health.problems import Status
from core.notify.alerts import Members, recovery_message
from core.notify.outbox import NoticeRoute, alert_routes, notice_for, notices_of
from core.sensors.latest import PASSED
from core.workspace import Workspace
from store import incidents, notices, state
from store.tables.notices import IncidentRow, MemberRow
from store.tables.pipelines import PipelineRow


def has_recovered(db: Session, member: MemberRow, pipeline: PipelineRow, health: Health) -> bool:
    """Stopping a hung run, raising a limit or clearing state ends a problem, but only a run shows a mend."""
    if state.is_cleared_since(db, pipeline.id, pipeline.last_success or pipeline.created_at):
        return False
    if member.health == Status.ALARM:  # It is over when its sensors are back, whatever else is wrong.
        sensors = {key.rpartition(":")[0] for key in member.problems}
        return not any(problem.key.rpartition(":")[0] in sensors for problem in health.problems)
    if health.problems or pipeline.consecutive_failures:
        return False
    was_about_runs = member.health in (Status.ERRORED, Status.STALE, Status.HUNG)
    if was_about_runs:
        return pipeline.last_success is not None and pipeline.last_success >= member.joined_at
    if member.silent and not health.series:
        return bool(pipeline.last_success and member.left_at and pipeline.last_success > member.left_at)
    return True


@dataclass
class _Recovery:
    route: NoticeRoute
    due_at: datetime
    incident: IncidentRow
    members: Members
    earlier: list[IncidentRow] = field(default_factory=list)


def send_recoveries(db: Session, workspace: Workspace) -> None:
    """An address gets one recovery for all the incidents that the same pipelines have recovered from."""
    now = workspace.clock.now()
    recoveries: dict[tuple[str, frozenset[int]], _Recovery] = {}
    for incident in incidents.awaiting_recovery(db):
        incident.recovery_sent = True
        members = incidents.members(db, [incident.id])
        if all(key.endswith(PASSED) for member, _ in members for key in member.problems or [""]):
            continue  # Its alert said that it was over.
        recovered = frozenset(member.pipeline_id for member, _ in members if member.recovered)
        for route, due_at in _audience(db, workspace, incident, members, now):
            if recovery := recoveries.get((route.address, recovered)):
                recovery.earlier.append(incident)
                recovery.due_at = max(recovery.due_at, due_at)
            else:
                recoveries[route.address, recovered] = _Recovery(route, due_at, incident, members)
    for each in recoveries.values():
        message = recovery_message(each.incident, each.members, each.earlier, now, workspace.timezone)
        notice = notice_for(each.route, message, now, each.incident.id)
        notice.due_at = each.due_at
        db.add(notice)


def _audience(
    db: Session, workspace: Workspace, incident: IncidentRow, members: Members, now: datetime
) -> list[tuple[NoticeRoute, datetime]]:
    """Who is told, and how soon: never before their alert. Those whose alert someone muted are told too."""
    audience = {}
    if incident.muted_until and not incidents.has_inherited_mute(db, incident):
        for _, pipeline in members:
            for route in alert_routes(workspace, notices_of(db, pipeline)):
                audience[route.address] = route, now
    for alert in notices.of_incident(db, incident.id):
        route = NoticeRoute(alert.channel, alert.address, alert.headers)
        audience[alert.address] = route, now if alert.delivered_at else max(now, alert.due_at)
    return list(audience.values())
