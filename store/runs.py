"""Queries on runs: the queue, the lists for people, and what has expired."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import JSON, Text, cast, exists, func, or_, update
from sqlalchemy import select as select_columns
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, delete, select

from store.connections import PACED_PIPELINES, WAITING_PIPELINES
from store.pipelines import IS_CURRENT
from store.tables.pipelines import PipelineRow, VersionRow
from store.tables.runs import RunRow

ROW_BYTES = 1000
"""About what a run takes in the store itself."""
_weight = col(RunRow.size) + ROW_BYTES
_is_real = ~col(RunRow.dry)
_is_finished = col(RunRow.finished_at).is_not(None)
_is_running = col(RunRow.status) == "running"
_is_unfinished = col(RunRow.status).in_(["queued", "running"])
_pipeline_is_free = ~exists().where(col(aliased(RunRow).occupies) == RunRow.pipeline_id)
_connections_are_open = col(RunRow.pipeline_id).not_in(WAITING_PIPELINES)
_can_start = (col(RunRow.status) == "queued") & or_(
    col(RunRow.dry), _pipeline_is_free & _connections_are_open
)
_is_paced = _is_real & col(RunRow.pipeline_id).in_(PACED_PIPELINES)


def _queue_in(document: Any) -> Any:
    """PostgreSQL reads no field of a document that has a NUL anywhere, and one such would stop every run."""
    text = func.replace(cast(document, Text), "\\u0000", "\\u0020")
    return cast(text, JSON().with_variant(Text(), "sqlite"))["queue"].as_string()


_queue = func.coalesce(_queue_in(RunRow.draft), _queue_in(VersionRow.document))


class Startable(NamedTuple):
    id: int
    pipeline_id: int | None
    dry: bool
    hint: str | None
    queue: str | None
    is_paced: bool
    """Whether a connection of its pipeline has a rate."""


def by_id(db: Session, run_id: int) -> RunRow | None:
    return db.get(RunRow, run_id)


def add(db: Session, run: RunRow) -> RunRow:
    db.add(run)
    db.flush()
    return run


def active(db: Session, pipeline_id: int) -> list[RunRow]:
    """The pipeline's queued and running runs, oldest first. Dry runs stand in nobody's way."""
    own = select(RunRow).where(RunRow.pipeline_id == pipeline_id, _is_real)
    return sorted(
        db.exec(own.where(or_(_is_running, col(RunRow.status) == "queued"))), key=lambda run: run.id
    )


def startable(db: Session, most: int, now: datetime, paced_too: bool = True) -> list[Startable]:
    """Queued runs whose pipeline and connections are free: previews, which someone watches, then the oldest."""
    query = (
        select_columns(
            col(RunRow.id), col(RunRow.pipeline_id), col(RunRow.dry), col(RunRow.hint), _queue, _is_paced
        )
        .outerjoin(PipelineRow, col(PipelineRow.id) == RunRow.pipeline_id)
        .outerjoin(VersionRow, IS_CURRENT)
        .where(_can_start)
        .order_by(col(RunRow.dry).desc(), col(RunRow.id))
    )
    if not paced_too:
        query = query.where(~_is_paced)
    return [Startable(*row) for row in db.connection().execute(query.limit(most), {"now": now})]


def if_startable(db: Session, run_id: int, now: datetime) -> RunRow | None:
    return db.exec(select(RunRow).where(RunRow.id == run_id, _can_start), params={"now": now}).first()


def running(db: Session) -> list[tuple[int, str | None]]:
    """Each running run's id, with its node's."""
    return list(db.exec(select(RunRow.id, RunRow.node_id).where(_is_running)))


def held_by(db: Session, node_id: str) -> dict[int, bool]:
    """The node's running runs, and whether each was asked to stop."""
    query = select(RunRow.id, RunRow.stop_requested).where(_is_running, RunRow.node_id == node_id)
    return dict(db.exec(query).all())


def save_progress(db: Session, run_id: int, steps: Sequence[dict[str, Any]]) -> None:
    db.connection().execute(update(RunRow).where(col(RunRow.id) == run_id, _is_running).values(steps=steps))


def explain_wait(db: Session, run_id: int, hint: str) -> None:
    db.exec(update(RunRow).where(col(RunRow.id) == run_id, col(RunRow.status) == "queued").values(hint=hint))


def latest(
    db: Session,
    pipeline_id: int | None,
    limit: int,
    before: int | None = None,
    statuses: Collection[str] = (),
) -> Sequence[tuple[RunRow, str]]:
    """Newest first, each with its pipeline's name. Dry runs are left out."""
    query = select(RunRow, PipelineRow.name).join(PipelineRow).where(_is_real)
    if pipeline_id is not None:
        query = query.where(RunRow.pipeline_id == pipeline_id)
    if before is not None:
        query = query.where(RunRow.id < before)
    if statuses:
        # Nearly every run succeeds. Adding '' keeps SQLite off the index of statuses, so it need not sort them all.
        column = col(RunRow.status)
        query = query.where((column.concat("") if "succeeded" in statuses else column).in_(statuses))
    return db.exec(query.order_by(col(RunRow.id).desc()).limit(limit)).all()


def unfinished(db: Session) -> dict[int, tuple[int, str, datetime | None]]:
    """By pipeline, the id, status and start of its running run, or else of the next in its queue."""
    query = select(RunRow.pipeline_id, RunRow.id, RunRow.status, RunRow.started_at)
    query = query.where(_is_unfinished, _is_real).order_by(col(RunRow.status), col(RunRow.id).desc())
    return {pipeline: (run, status, start) for pipeline, run, status, start in db.connection().execute(query)}


def progress(db: Session) -> dict[int, tuple[int, datetime]]:
    """By pipeline, the id of its running run, and when that began or last got on."""
    query = select(RunRow.pipeline_id, RunRow.id, RunRow.started_at, RunRow.progressed_at)
    found = db.connection().execute(query.where(_is_running, _is_real))
    return {pipeline: (run, progressed or started) for pipeline, run, started, progressed in found}


def durations(db: Session, pipeline_id: int, limit: int) -> list[timedelta]:
    """Of the pipeline's latest successes."""
    query = select(RunRow.started_at, RunRow.finished_at).where(RunRow.pipeline_id == pipeline_id, _is_real)
    query = query.where(col(RunRow.status).concat("") == "succeeded").order_by(col(RunRow.id).desc())
    return [end - start for start, end in db.exec(query.limit(limit)) if start and end]


def success_before(db: Session, run_id: int) -> RunRow | None:
    """The pipeline's latest success, if that read its sources and had the same version as this run."""
    run = db.get(RunRow, run_id)
    query = select(RunRow).where(RunRow.pipeline_id == (run and run.pipeline_id), _is_real)
    query = query.where(col(RunRow.status).concat("") == "succeeded", RunRow.trigger != "replay")
    found = db.exec(query.order_by(col(RunRow.id).desc()).limit(1)).first()
    return found if run and found and found.version == run.version else None


def outage_began(db: Session, pipeline_id: int, at: datetime) -> datetime | None:
    """If the pipeline was failing at this time, the first of those failures that was not its own fault."""
    earlier = RunRow.pipeline_id == pipeline_id, _is_real, col(RunRow.finished_at) <= at
    successes = select(RunRow.id).where(*earlier, RunRow.status == "succeeded", RunRow.trigger != "replay")
    last_success = db.exec(successes.order_by(col(RunRow.id).desc()).limit(1)).first() or 0
    failures = select(RunRow.started_at).where(*earlier, RunRow.id > last_success)
    return db.exec(failures.where(col(RunRow.cause).is_not(None)).order_by(col(RunRow.id)).limit(1)).first()


def last_finished(db: Session, pipeline_ids: Collection[int]) -> dict[int | None, RunRow]:
    ended = select(RunRow.id).where(RunRow.pipeline_id == PipelineRow.id, _is_real, _is_finished)
    newest = ended.order_by(col(RunRow.id).desc()).limit(1).correlate(PipelineRow).scalar_subquery()
    of_each = select(newest).where(col(PipelineRow.id).in_(pipeline_ids))
    return {run.pipeline_id: run for run in db.exec(select(RunRow).where(col(RunRow.id).in_(of_each)))}


def ids_of_pipeline(db: Session, pipeline_id: int) -> Sequence[int]:
    return db.exec(select(RunRow.id).where(RunRow.pipeline_id == pipeline_id)).all()


def usage(db: Session) -> list[int]:
    """The bytes that each pipeline's runs take."""
    sums = select(func.sum(_weight)).where(_is_real).group_by(col(RunRow.pipeline_id))
    return [int(total) for total in db.exec(sums)]


def expired(db: Session, before: datetime, bytes_each: int) -> Sequence[int]:
    """Finished runs that are too old, or past their pipeline's share. A pipeline's latest run always stays."""
    newest_first = {"partition_by": col(RunRow.pipeline_id), "order_by": col(RunRow.id).desc()}
    ranked = (
        select(
            col(RunRow.id),
            col(RunRow.finished_at),
            func.row_number().over(**newest_first).label("place"),  # type: ignore[arg-type]
            func.sum(_weight).over(**newest_first).label("kept"),  # type: ignore[arg-type]
        )
        .where(_is_real, _is_finished)
        .subquery()
    )
    unwanted = (ranked.c.finished_at < before) | (ranked.c.kept > bytes_each)
    return db.exec(select(ranked.c.id).where(ranked.c.place > 1, unwanted)).all()


def expired_dry(db: Session, before: datetime) -> Sequence[int]:
    return db.exec(select(RunRow.id).where(col(RunRow.dry), col(RunRow.finished_at) < before)).all()


def all_ids(db: Session) -> set[int]:
    return set(db.exec(select(RunRow.id)))


def remove(db: Session, ids: Sequence[int]) -> None:
    db.exec(delete(RunRow).where(col(RunRow.id).in_(ids)))
