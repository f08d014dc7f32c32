"""Puts pipelines and runs into their wire shapes."""

from console.api import shapes
from console.wording import took
from core.operations.edge_impulse.views import PipelineView, RunView, StepView
from core.operations.monitoring.overview import PipelineSummary
from core.operations.running.runs import Run
from core.operations.values import ORGANIZATION_ID, CheckTally, StepReport, StepStatus

_JOBS_PER_RUN = 1000
_WHEN: dict[str, shapes.WhenToEmail] = {"always": "always", "new_data": "on_new_data", "never": "never"}


def health(summary: PipelineSummary) -> shapes.ApiHealth:
    return shapes.ApiHealth.model_validate(summary, from_attributes=True)


def pipeline(view: PipelineView) -> shapes.ApiPipeline:
    dataset, project, notify = view.dataset, view.project, view.notify
    return shapes.ApiPipeline(
        **dict(health(view.summary)),
        description=view.summary.description,
        steps=[shapes.ApiStep.model_validate(step) for step in view.steps],
        created=view.created_at,
        interval_str=view.interval,
        email_recipient_uids=view.recipient_ids,
        when_to_email=_WHEN[notify.email.when],
        notification_webhook=notify.webhook.url if notify.webhook else None,
        feeding_into_dataset=dataset
        and shapes.ApiFedDataset(
            dataset=dataset.name,
            item_count=dataset.count,
            item_count_checklist_ok=dataset.passed,
            item_count_checklist_error=dataset.failed,
        ),
        feeding_into_project=project
        and shapes.ApiFedProject(id=project.id, name=project.name, item_count=project.count),
        current_run=view.current_run and run(view.current_run),
        last_run=view.last_run and run(view.last_run),
        settings=view.settings,
    )


def run(view: RunView) -> shapes.ApiRun:
    facts, dataset = view.run, view.run.report.dataset
    return shapes.ApiRun(
        id=facts.id,
        steps=[_step(facts, number, step) for number, step in enumerate(view.steps)],
        created=facts.queued_at,
        finished=facts.finished_at,
        item_count_before=dataset and _counts(dataset.before),
        item_count_after=dataset and _counts(dataset.after),
        status=facts.status,
        trigger=facts.trigger,
        started=facts.started_at,
        new=facts.new,
        changed=facts.changed,
        rejected=facts.rejected,
        error=facts.error,
    )


def _counts(tally: CheckTally) -> shapes.ApiCounts:
    return shapes.ApiCounts(
        item_count=tally.items, item_count_checklist_ok=tally.passed, item_count_checklist_failed=tally.failed
    )


def _step(facts: Run, number: int, step: StepView) -> shapes.ApiRunStep:
    status = _status(step.reports, facts.is_over)
    job = None if status == "waiting" else _job(facts, number, step, status)
    return shapes.ApiRunStep.model_validate(
        step.given.settings | {"status": status, "transformationJob": job}
    )


def _status(reports: list[StepReport], is_over: bool) -> shapes.JobStatus:
    """There is no status for a stop or a skip, and a caller who polls must see the end: both are `failed`."""
    seen = {report.status for report in reports}
    if seen == {StepStatus.SUCCEEDED}:
        return "finished"
    if is_over or StepStatus.FAILED in seen:
        return "failed"
    return "waiting" if seen <= {StepStatus.WAITING} else "started"


def _job(facts: Run, number: int, step: StepView, status: shapes.JobStatus) -> shapes.ApiJob:
    reports = step.reports or [StepReport("", "")]
    first, last = reports[0], reports[-1]
    block = first.notes.get("block", {})
    seconds = sum(report.seconds for report in step.reports)
    if "total" in block:
        total, succeeded, failed = block["total"], block["done"] + block["reused"], block["failed"]
    else:
        total, failed = max(first.rows_in, first.rows_out + first.rejected), first.rejected
        succeeded = total - failed
    finished = succeeded + failed
    return shapes.ApiJob(
        id=facts.id * _JOBS_PER_RUN + number,
        organization_id=ORGANIZATION_ID,
        name=step.given.settings["name"],
        created=facts.started_at or facts.queued_at,
        in_progress=status == "started",
        status=status,
        transform_job_status=status,
        upload_job_status=status,
        upload_type="project" if step.given.feeds_project else "dataset",
        category=step.given.settings.get("category") or "split",
        operates_on=block.get("mode") or "standalone",
        transformation_parallel=block.get("parallel", 1),
        transformation_block_id=block.get("id"),
        transformation_block_name=block.get("name"),
        transformation_summary=shapes.ApiSummary(
            started_count=finished,
            succeeded_count=succeeded,
            finished_count=finished,
            total_file_count=total,
            total_time_spent_seconds=round(seconds),
        ),
        total_download_file_count=total,
        total_upload_file_count=last.new + last.changed,
        total_time_spent_seconds=round(seconds),
        total_time_spent_string=took(seconds),
        pipeline_id=facts.pipeline_id,
        pipeline_name=facts.pipeline,
        pipeline_run_id=facts.id,
        pipeline_step=number,
    )
