"""The current and the last run of many pipelines at once."""

from collections.abc import Collection

from sqlmodel import Session, col, select

from store.tables.pipelines import PipelineRow
from store.tables.runs import RunRow

_REAL = ~col(RunRow.dry)


def current(db: Session, pipeline_ids: Collection[int]) -> dict[int | None, RunRow]:
    """The run that works, or else the first that waits."""
    query = select(RunRow).where(col(RunRow.status).in_(["queued", "running"]), _REAL)
    runs = [run for run in db.exec(query) if run.pipeline_id in pipeline_ids]
    return {run.pipeline_id: run for run in sorted(runs, key=lambda run: (run.status == "running", -run.id))}


def last(db: Session, pipeline_ids: Collection[int]) -> dict[int | None, RunRow]:
    ended = select(RunRow.id).where(
        RunRow.pipeline_id == PipelineRow.id, _REAL, col(RunRow.finished_at).is_not(None)
    )
    newest = ended.order_by(col(RunRow.id).desc()).limit(1).correlate(PipelineRow).scalar_subquery()
    of_each = select(newest).where(col(PipelineRow.id).in_(pipeline_ids))
    return {run.pipeline_id: run for run in db.exec(select(RunRow).where(col(RunRow.id).in_(of_each)))}
