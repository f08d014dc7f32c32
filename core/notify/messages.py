"""What each notice says."""

import socket
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, tzinfo

from core.datasets.reports import RunReport, run_report
from core.engine.reports import RunStatus
from core.health.assess import Status
from core.notify import causes
from core.notify.outbox import Message, NoticeKind
from core.templates import as_json
from core.words import listed
from store.tables.notices import IncidentRow, MemberRow
from store.tables.pipelines import PipelineRow
from store.tables.runs import RunRow

ORGANIZATION_ID = 1
_MOST_LISTED = 50

Members = Sequence[tuple[MemberRow, PipelineRow]]


def run_message(pipeline: PipelineRow, run: RunRow, zone: tzinfo) -> Message:
    report = run_report([step["notes"] for step in run.steps])
    fresh = report.fresh
    payload = {
        "organizationId": ORGANIZATION_ID,
        "pipelineId": pipeline.id,
        "pipelineName": pipeline.name,
        "projectId": report.project.id if report.project else 0,
        "success": run.status == RunStatus.SUCCEEDED,
        "newItems": fresh.items if fresh else run.new + run.changed,
        "newChecklistOK": fresh.passed if fresh else 0,
        "newChecklistFail": fresh.failed if fresh else 0,
        "runId": run.id,
    }
    counts = f"{run.new:,} new, {run.changed:,} changed, {run.rejected:,} rejected"
    brought = f", {payload['newItems']:,} new or changed" if payload["success"] else ""
    subject = f"[pipedeck] {pipeline.name}: run {run.status}{brought}"
    text = _paragraphs(
        f"Run {run.id} of {pipeline.name} {run.status} at {_when(run.finished_at or run.queued_at, zone)}.",
        "\n".join(filter(None, [run.error, run.hint])),
        "\n".join([counts, *_fed(report)]),
        "\n".join(f"{step['id']}: {step['status']}, {step['rows_out']:,} rows" for step in run.steps),
        _next_step(f"logs {run.id}"),
    )
    return Message(NoticeKind.RUN, subject, text, payload | {"text": text})


def _fed(report: RunReport) -> list[str]:
    lines = []
    if dataset := report.dataset:
        lines.append(
            f"Dataset {dataset.name}: {dataset.before.items:,} before, {dataset.after.items:,} after"
        )
    if project := report.project:
        lines.append(f"Project {project.name}: {project.before:,} before, {project.after:,} after")
    if (fresh := report.fresh) and (fresh.passed or fresh.failed):
        lines.append(f"Checklist of the new items: {fresh.passed:,} passed, {fresh.failed:,} failed")
    return lines


def alert_message(incident: IncidentRow, members: Members, zone: tzinfo) -> Message:
    present = [(member, pipeline) for member, pipeline in members if member.left_at is None] or members
    first, example = present[0]
    cause = first.reason if first.health == Status.SILENT else causes.in_words(incident.cause)
    who = (
        f"{example.name} is {first.health}"
        if len(present) == 1
        else f"{len(present)} pipelines need attention"
    )
    text = _paragraphs(
        f"{who} since {_when(incident.opened_at, zone)}: {cause}.",
        "\n".join(filter(None, [first.error, first.hint])),
        _listed((p.name, f"{m.health}, {m.reason.removesuffix(f': {m.error}')}") for m, p in present),
        example.description and f"About {example.name}: {example.description}",
        _next_step(f"incident show {incident.id}"),
    )
    return _about(incident, NoticeKind.ALERT, f"{who}: {cause}", text, present)


def recovery_message(incident: IncidentRow, members: Members, now: datetime, zone: tzinfo) -> Message:
    recovered = [pipeline.name for member, pipeline in members if has_recovered(member)]
    who = recovered[0] if len(recovered) == 1 else f"{len(recovered)} pipelines"
    text = _paragraphs(
        f"{who} recovered at {_when(now, zone)}.",
        f"The incident began at {_when(incident.opened_at, zone)}: {causes.in_words(incident.cause)}.",
        _listed((pipeline.name, str(member.left_as)) for member, pipeline in members),
        _next_step(f"incident show {incident.id}"),
    )
    return _about(incident, NoticeKind.RECOVERY, f"{who} recovered", text, members)


def has_recovered(member: MemberRow) -> bool:
    """A pause is no recovery, and nor is failing for another cause. Runs that work again are one."""
    return member.left_as in (Status.HEALTHY, Status.SILENT) and member.left_as != member.health


def trial_message(pipeline_id: int | None, name: str | None) -> Message:
    text = f"This is a test from pipedeck on {socket.gethostname()}. Real notices take the same route."
    payload = {"event": NoticeKind.TEST, "text": text, "pipelineId": pipeline_id, "pipelineName": name}
    return Message(NoticeKind.TEST, "[pipedeck] Test notice", text + "\n", payload)


def _about(incident: IncidentRow, kind: NoticeKind, headline: str, text: str, members: Members) -> Message:
    payload = {
        "event": kind,
        "incidentId": incident.id,
        "cause": incident.cause,
        "since": as_json(incident.opened_at),
        "summary": headline,
        "text": text,
        "pipelines": [_member(kind, member, pipeline) for member, pipeline in members],
    }
    return Message(kind, f"[pipedeck] {headline}", text, payload)


def _member(kind: NoticeKind, member: MemberRow, pipeline: PipelineRow) -> dict[str, object]:
    if kind == NoticeKind.ALERT:
        return {"id": pipeline.id, "name": pipeline.name, "health": member.health, "reason": member.reason}
    return {"id": pipeline.id, "name": pipeline.name, "health": member.left_as}


def _listed(states: Iterable[tuple[str, str]]) -> str:
    """Pipelines in the same state share a line, as an alert is often read on a phone."""
    alike = defaultdict(list)
    for name, state in states:
        alike[state].append(name)
    lines = [f"{listed(names, _MOST_LISTED)}: {state}" for state, names in alike.items()]
    more = [f"and {len(lines) - _MOST_LISTED} more"] if len(lines) > _MOST_LISTED else []
    return "\n".join(f"  {line}" for line in lines[:_MOST_LISTED] + more)


def _next_step(command: str) -> str:
    return f"For more, on {socket.gethostname()}: pipedeck {command}"


def _when(moment: datetime, zone: tzinfo) -> str:
    return f"{moment.astimezone(zone):%Y-%m-%d %H:%M %Z}"


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts)) + "\n"
