"""What the notices about a run and a test say."""

import socket
from datetime import datetime, tzinfo

from core.datasets.reports import RunReport, run_report
from core.engine.reports import RunStatus
from core.notify.outbox import Message, NoticeKind
from store.tables.pipelines import PipelineRow
from store.tables.runs import RunRow

ORGANIZATION_ID = 1


def run_message(pipeline: PipelineRow, run: RunRow, zone: tzinfo) -> Message:
    report = run_report([step["notes"] for step in run.steps])
    fresh = report.fresh
    payload = {
        "organizationId": ORGANIZATION_ID,
        "pipelineId": pipeline.id,
        "pipelineName": pipeline.name,
        "projectId": report.project.id if report.project else 0,
        "success": run.status == RunStatus.SUCCEEDED,
        "newItems": run.new + run.changed if report.changes is None else report.changes,
        "newChecklistOK": fresh.passed if fresh else 0,
        "newChecklistFail": fresh.failed if fresh else 0,
        "runId": run.id,
    }
    if report.project and payload["success"]:
        payload["snapshot"] = report.project.snapshot
    counts = f"{run.new:,} new, {run.changed:,} changed, {run.rejected:,} rejected"
    brought = f", {payload['newItems']:,} new or changed" if payload["success"] else ""
    subject = f"[pipedeck] {pipeline.name}: run {run.status}{brought}"
    text = paragraphs(
        f"Run {run.id} of {pipeline.name} {run.status} at {when(run.finished_at or run.queued_at, zone)}.",
        "\n".join(filter(None, [run.error, run.hint])),
        "\n".join([counts, *_fed(report)]),
        "\n".join(f"{step['id']}: {step['status']}, {step['rows_out']:,} rows" for step in run.steps),
        next_step(f"logs {run.id}"),
    )
    return Message(NoticeKind.RUN, subject, text, payload | {"text": text})


def _fed(report: RunReport) -> list[str]:
    lines = []
    if dataset := report.dataset:
        lines.append(
            f"Dataset {dataset.name}: {dataset.before.items:,} before, {dataset.after.items:,} after"
        )
    for project in report.projects:
        lines.append(f"Project {project.name}: {project.before:,} before, {project.after:,} after")
        lines += [f"Snapshot: {project.snapshot}"] if project.snapshot else []
    if (fresh := report.fresh) and (fresh.passed or fresh.failed):
        lines.append(f"Checklist of the new items: {fresh.passed:,} passed, {fresh.failed:,} failed")
    return lines


def trial_message(pipeline_id: int | None, name: str | None) -> Message:
    text = f"This is a test from pipedeck on {socket.gethostname()}. Real notices take the same route."
    payload = {"event": NoticeKind.TEST, "text": text, "pipelineId": pipeline_id, "pipelineName": name}
    return Message(NoticeKind.TEST, "[pipedeck] Test notice", text + "\n", payload)


def next_step(command: str) -> str:
    return f"For more, on {socket.gethostname()}: pipedeck {command}"


def when(moment: datetime, zone: tzinfo) -> str:
    return f"{moment.astimezone(zone):%Y-%m-%d %H:%M %Z}"


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts)) + "\n"
