"""Queries on platforms, their destinations and their ledgers."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import delete, update
from sqlmodel import Session, col, func, select

from store.tables.deliveries import (
    BatchRow,
    DestinationRow,
    PlatformRow,
    PlatformUseRow,
    SentRow,
    SentSpansRow,
)
from store.tables.pipelines import PipelineRow
from store.tables.runs import RunRow
from store.upsert import upsert

_KEYS_AT_ONCE = 900


def join_platform(
    db: Session, pipeline_id: int, family_id: int, step: str, address: str, place: str, now: datetime
) -> PlatformUseRow:
    """Note that the step feeds this address. One that still sends to the same place keeps its platform."""
    find = select(PlatformRow.id).where(PlatformRow.family_id == family_id, PlatformRow.address == address)
    platform_id, use = db.exec(find).first(), db.get(PlatformUseRow, (pipeline_id, step))
    if platform_id is None and use and use.place == place:
        if len(users(db, use.platform_id)) == 1:
            db.get_one(PlatformRow, use.platform_id).address = address
        return use
    if platform_id is None:
        db.add(PlatformRow(family_id=family_id, address=address))
        platform_id = db.exec(find).one()
    if use is None:
        db.add(
            use := PlatformUseRow(
                pipeline_id=pipeline_id, step=step, platform_id=platform_id, caught_up_at=now
            )
        )
    elif use.platform_id != platform_id:
        use.platform_id, use.caught_up_at = platform_id, now
    use.place = place
    return use


def take_turn(db: Session, platform_id: int, run_id: int) -> int | None:
    """Give the id of the run that is in the way, if there is one."""
    platform = db.get_one(PlatformRow, platform_id)
    if platform.held_by not in (None, run_id):
        status = db.exec(select(RunRow.status).where(RunRow.id == platform.held_by)).first()
        if status == "running":
            return platform.held_by
    platform.held_by = run_id
    return None


def end_turn(db: Session, platform_id: int, run_id: int) -> None:
    held = col(PlatformRow.id) == platform_id, col(PlatformRow.held_by) == run_id
    db.connection().execute(update(PlatformRow).where(*held).values(held_by=None))


def established(db: Session, platform_id: int, series: Sequence[str]) -> dict[str, tuple[str, Any]]:
    """The idempotency key and the remote id of those series that have a destination, made or begun."""
    query = select(DestinationRow.series, DestinationRow.idempotency_key, DestinationRow.remote_id).where(
        DestinationRow.platform_id == platform_id
    )
    found = (db.exec(query.where(col(DestinationRow.series).in_(names))) for names in _chunks(series))
    return {name: (key, remote_id) for rows in found for name, key, remote_id in rows}


def save_destination(
    db: Session, platform_id: int, series: str, idempotency_key: str, remote_id: Any
) -> None:
    row = {
        "platform_id": platform_id,
        "series": series,
        "idempotency_key": idempotency_key,
        "remote_id": remote_id,
    }
    upsert(db, DestinationRow, [row])


def sent(db: Session, platform_id: int, keys: Sequence[bytes]) -> dict[bytes, tuple[bytes, int]]:
    """The digest of each key that is in the ledger, and the day on which it was last seen."""
    query = "SELECT key, digest, seen FROM sent WHERE platform_id = ? AND key IN ({})"
    found = (
        _plainly(db, query.format(",".join("?" * len(chunk))), (platform_id, *chunk)).all()
        for chunk in _chunks(sorted(keys))
    )
    return {key: (digest, seen) for rows in found for key, digest, seen in rows}


def record_sent(db: Session, platform_id: int, entries: Iterable[tuple[bytes, bytes]], day: int) -> None:
    statement = (
        "INSERT INTO sent (platform_id, key, digest, seen) VALUES (?, ?, ?, ?) "
        "ON CONFLICT (platform_id, key) DO UPDATE SET digest = excluded.digest, seen = excluded.seen"
    )
    if rows := [(platform_id, key, digest, day) for key, digest in entries]:
        _plainly(db, statement, rows)


def _plainly(db: Session, statement: str, values: Any) -> Any:
    """For each of the ledger's rows, SQLAlchemy would take longer to bind the values than the database to work."""
    connection = db.connection()
    placeholder = "?" if connection.dialect.paramstyle == "qmark" else "%s"
    return connection.exec_driver_sql(statement.replace("?", placeholder), values)


def sent_spans(db: Session, platform_id: int, channel: str) -> tuple[dict[str, Any], int]:
    """The spans, and the first day that the ledger still has."""
    row = db.get(SentSpansRow, (platform_id, channel))
    return row.spans if row else {}, db.get_one(PlatformRow, platform_id).pruned_before


def save_spans(db: Session, platform_id: int, channel: str, spans: Mapping[str, Any]) -> None:
    upsert(db, SentSpansRow, [{"platform_id": platform_id, "channel": channel, "spans": spans}])


def saved_batch(db: Session, platform_id: int, channel: str) -> dict[str, Any] | None:
    row = db.get(BatchRow, (platform_id, channel))
    return row.batch if row else None


def save_batch(db: Session, platform_id: int, channel: str, batch: dict[str, Any] | None) -> None:
    if batch is not None:
        upsert(db, BatchRow, [{"platform_id": platform_id, "channel": channel, "batch": batch}])
        return
    slot = col(BatchRow.platform_id) == platform_id, col(BatchRow.channel) == channel
    db.connection().execute(delete(BatchRow).where(*slot))


def mark_caught_up(db: Session, pipeline_id: int, step: str, now: datetime, rereading: bool) -> None:
    use = db.get_one(PlatformUseRow, (pipeline_id, step))
    use.caught_up_at, use.rereading = now, rereading


def mark_rereading(db: Session, pipeline_id: int, rereading: bool = True) -> None:
    for use in uses_of(db, pipeline_id):
        use.rereading = rereading


def users(db: Session, platform_id: int) -> Sequence[tuple[datetime, float | None]]:
    """When each pipeline that feeds the platform last caught up, and the seconds that its resync covers."""
    query = select(PlatformUseRow.caught_up_at, PipelineRow.resync_seconds).join(PipelineRow)
    return db.exec(query.where(PlatformUseRow.platform_id == platform_id)).all()


def prune_ledger(db: Session, platform_id: int, before_day: int) -> None:
    platform = db.get_one(PlatformRow, platform_id)
    if before_day > platform.pruned_before:
        platform.pruned_before = before_day
        old = col(SentRow.platform_id) == platform_id, col(SentRow.seen) < before_day
        db.connection().execute(delete(SentRow).where(*old))


def uses_of(db: Session, pipeline_id: int) -> Sequence[PlatformUseRow]:
    return db.exec(select(PlatformUseRow).where(PlatformUseRow.pipeline_id == pipeline_id)).all()


def share_platforms(db: Session, original_id: int, duplicate_id: int) -> None:
    for use in uses_of(db, original_id):
        db.add(PlatformUseRow.model_validate(use.model_dump() | {"pipeline_id": duplicate_id}))


def destinations_of(db: Session, pipeline_id: int) -> list[tuple[str, str, Any]]:
    """The step, the series and the remote id of each."""
    query = (
        select(PlatformUseRow.step, DestinationRow.series, DestinationRow.remote_id)
        .join(DestinationRow, col(DestinationRow.platform_id) == PlatformUseRow.platform_id)
        .where(PlatformUseRow.pipeline_id == pipeline_id)
        .order_by(PlatformUseRow.step, DestinationRow.series)
    )
    return [
        (step, series, remote_id)
        for step, series, remote_id in db.exec(query)
        if isinstance(remote_id, str | int)
    ]


def forget_destinations(db: Session, pipeline_id: int) -> list[dict[str, Any]]:
    """Drop those that no other pipeline uses, and give them in the form that `restore_destinations` takes."""
    shared = select(PlatformUseRow.platform_id).where(PlatformUseRow.pipeline_id != pipeline_id)
    platforms = {use.platform_id for use in uses_of(db, pipeline_id)} - set(db.exec(shared))
    alone = col(DestinationRow.platform_id).in_(platforms)
    forgotten = [row.model_dump() for row in db.exec(select(DestinationRow).where(alone))]
    db.connection().execute(delete(DestinationRow).where(alone))
    # A saved request names the destination that it was made for.
    db.connection().execute(delete(BatchRow).where(col(BatchRow.platform_id).in_(platforms)))
    return forgotten


def leave_shared_platforms(db: Session, pipeline_id: int) -> None:
    """A step that creates its destinations differently from the others then gets a platform of its own."""
    for use in uses_of(db, pipeline_id):
        if len(users(db, use.platform_id)) > 1:
            use.place = None


def restore_destinations(db: Session, forgotten: Sequence[dict[str, Any]]) -> None:
    upsert(db, DestinationRow, forgotten)


def drop_abandoned_platforms(db: Session) -> None:
    """Those whose pipeline and all of its duplicates are deleted."""
    related = func.coalesce(PipelineRow.original_id, PipelineRow.id) == PlatformRow.family_id
    family = select(PipelineRow.id).where(related).exists()
    db.connection().execute(delete(PlatformRow).where(~family))


def _chunks(values: Sequence[Any]) -> Iterable[Sequence[Any]]:
    return (values[start : start + _KEYS_AT_ONCE] for start in range(0, len(values), _KEYS_AT_ONCE))
