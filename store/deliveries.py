"""Queries on platforms, their destinations and what they were sent."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import delete, update
from sqlmodel import Session, col, func, select

from store.tables.deliveries import (
    BatchRow,
    ChannelRow,
    DestinationRow,
    JournalRow,
    PlatformRow,
    PlatformUseRow,
    SentFileRow,
    SentSpansRow,
)
from store.tables.pipelines import PipelineRow
from store.tables.runs import RunRow
from store.upsert import upsert


def join_platform(db: Session, pipeline_id: int, family_id: int, step: str, address: str, place: str) -> int:
    """Note that the step feeds this address. One that still sends to the same place keeps its platform."""
    find = select(PlatformRow.id).where(PlatformRow.family_id == family_id, PlatformRow.address == address)
    platform_id, use = db.exec(find).first(), db.get(PlatformUseRow, (pipeline_id, step))
    if platform_id is None and use and use.place == place:
        if not _is_shared(db, use):
            db.get_one(PlatformRow, use.platform_id).address = address
        return use.platform_id
    if platform_id is None:
        db.add(PlatformRow(family_id=family_id, address=address))
        platform_id = db.exec(find).one()
    db.merge(PlatformUseRow(pipeline_id=pipeline_id, step=step, platform_id=platform_id, place=place))
    return platform_id


def rename_use(db: Session, pipeline_id: int, old: str, new: str) -> None:
    if use := db.get(PlatformUseRow, (pipeline_id, old)):
        db.merge(PlatformUseRow.model_validate(use.model_dump() | {"step": new}))
        db.delete(use)
        db.flush()


def former_uses(db: Session, family_id: int) -> Sequence[tuple[str, str | None, bool]]:
    """Each step that has fed one of the family's platforms, its place, and whether that has destinations."""
    has_destinations = (
        select(DestinationRow.series).where(DestinationRow.platform_id == PlatformRow.id).exists()
    )
    query = select(PlatformUseRow.step, PlatformUseRow.place, has_destinations).join(PlatformRow)
    return db.exec(query.where(PlatformRow.family_id == family_id).order_by(PlatformUseRow.step)).all()


def channel(db: Session, family_id: int, name: str) -> ChannelRow:
    return db.get_one(ChannelRow, (family_id, name))


def channels(db: Session, family_id: int) -> list[ChannelRow]:
    return list(
        db.exec(select(ChannelRow).where(ChannelRow.family_id == family_id).order_by(ChannelRow.name))
    )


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


def established(db: Session, platform_id: int) -> dict[str, tuple[str, Any]]:
    """By series, the idempotency key and the remote id of each destination that is made or begun."""
    query = select(DestinationRow.series, DestinationRow.idempotency_key, DestinationRow.remote_id)
    found = db.exec(
        query.where(DestinationRow.platform_id == platform_id, DestinationRow.idempotency_key != "")
    )
    return {name: (key, remote_id) for name, key, remote_id in found}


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


def replace_destination(
    db: Session, platform_id: int, series: str, idempotency_key: str, remote_id: Any
) -> dict[str, Any]:
    """Give the former one, in the form that `restore_destinations` takes."""
    former_key, former_id = established(db, platform_id).get(series, ("", None))
    save_destination(db, platform_id, series, idempotency_key, remote_id)
    for row in db.exec(select(BatchRow).where(BatchRow.platform_id == platform_id)).all():
        if former_id is not None and row.batch["shared"].get("destination") == former_id:
            db.delete(row)
    return {
        "platform_id": platform_id,
        "series": series,
        "idempotency_key": former_key,
        "remote_id": former_id,
    }


def last_number(db: Session, platform_id: int) -> int:
    journalled = select(func.max(JournalRow.number)).where(JournalRow.platform_id == platform_id)
    filed = select(func.max(SentFileRow.last_number)).where(SentFileRow.platform_id == platform_id)
    return max(db.exec(journalled).one() or 0, db.exec(filed).one() or 0)


def add_to_journal(db: Session, platform_id: int, number: int, scheme: str, entries: bytes) -> None:
    upsert(
        db, JournalRow, [{"platform_id": platform_id, "number": number, "scheme": scheme, "entries": entries}]
    )


def journal(db: Session, platform_id: int, scheme: str) -> Sequence[tuple[int, bytes]]:
    """Each request's number and entries."""
    query = select(JournalRow.number, JournalRow.entries)
    return db.exec(query.where(JournalRow.platform_id == platform_id, JournalRow.scheme == scheme)).all()


def journal_sizes(db: Session, platform_id: int) -> Sequence[tuple[str, int, int]]:
    """Each scheme, with its number of requests and their bytes."""
    query = select(JournalRow.scheme, func.count(), func.sum(func.length(JournalRow.entries)))
    return db.exec(query.where(JournalRow.platform_id == platform_id).group_by(JournalRow.scheme)).all()


def clear_journal(db: Session, platform_id: int, scheme: str, last: int) -> None:
    own = col(JournalRow.platform_id) == platform_id, col(JournalRow.scheme) == scheme
    db.exec(delete(JournalRow).where(*own, col(JournalRow.number) <= last))


def sent_files(
    db: Session, platform_id: int, scheme: str, meeting: tuple[int, int] | None = None
) -> Sequence[SentFileRow]:
    query = select(SentFileRow).where(SentFileRow.platform_id == platform_id, SentFileRow.scheme == scheme)
    if meeting:
        query = query.where(SentFileRow.last_at >= meeting[0], SentFileRow.first_at <= meeting[1])
    return db.exec(query).all()


def unlist_files(db: Session, names: Sequence[str]) -> None:
    db.exec(delete(SentFileRow).where(col(SentFileRow.name).in_(names)))


def listed_files(db: Session) -> set[str]:
    return set(db.exec(select(SentFileRow.name)))


def schemes_in_use(db: Session, platform_id: int) -> set[str]:
    journalled = select(JournalRow.scheme).where(JournalRow.platform_id == platform_id)
    filed = select(SentFileRow.scheme).where(SentFileRow.platform_id == platform_id)
    return set(db.connection().scalars(journalled.union(filed)))


def forget_scheme(db: Session, platform_id: int, scheme: str) -> None:
    for model in (JournalRow, SentFileRow):
        db.exec(delete(model).where(col(model.platform_id) == platform_id, col(model.scheme) == scheme))


def sent_spans(db: Session, platform_id: int, channel: str) -> dict[str, Any]:
    row = db.get(SentSpansRow, (platform_id, channel))
    return row.spans if row else {}


def forget_spans(db: Session, pipeline_id: int) -> None:
    platforms = [use.platform_id for use in uses_of(db, pipeline_id)]
    db.exec(delete(SentSpansRow).where(col(SentSpansRow.platform_id).in_(platforms)))


def saved_batch(db: Session, platform_id: int, channel: str) -> dict[str, Any] | None:
    row = db.get(BatchRow, (platform_id, channel))
    return row.batch if row else None


def save_batch(db: Session, platform_id: int, channel: str, batch: dict[str, Any] | None) -> None:
    if batch is not None:
        upsert(db, BatchRow, [{"platform_id": platform_id, "channel": channel, "batch": batch}])
        return
    slot = col(BatchRow.platform_id) == platform_id, col(BatchRow.channel) == channel
    db.connection().execute(delete(BatchRow).where(*slot))


def _is_shared(db: Session, use: PlatformUseRow) -> bool:
    return (
        len(db.exec(select(PlatformUseRow.step).where(PlatformUseRow.platform_id == use.platform_id)).all())
        > 1
    )


def uses_of(db: Session, pipeline_id: int) -> Sequence[PlatformUseRow]:
    return db.exec(select(PlatformUseRow).where(PlatformUseRow.pipeline_id == pipeline_id)).all()


def share_platforms(db: Session, original_id: int, duplicate_id: int) -> None:
    for use in uses_of(db, original_id):
        db.add(PlatformUseRow.model_validate(use.model_dump() | {"pipeline_id": duplicate_id}))


def destinations_of(db: Session, pipeline_id: int) -> list[tuple[str, str, Any]]:
    """The step, the series and the remote id of each. The id is None if it is unknown whether it was created."""
    query = (
        select(PlatformUseRow.step, DestinationRow.series, DestinationRow.remote_id)
        .join(DestinationRow, col(DestinationRow.platform_id) == PlatformUseRow.platform_id)
        .where(PlatformUseRow.pipeline_id == pipeline_id, DestinationRow.idempotency_key != "")
        .order_by(PlatformUseRow.step, DestinationRow.series)
    )
    return [
        (step, series, remote_id if isinstance(remote_id, str | int) else None)
        for step, series, remote_id in db.exec(query)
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
        if _is_shared(db, use):
            use.place = None


def restore_destinations(db: Session, forgotten: Sequence[dict[str, Any]]) -> None:
    upsert(db, DestinationRow, forgotten)


def drop_abandoned_platforms(db: Session) -> None:
    """Those whose pipeline and all of its duplicates are deleted."""
    for model in (PlatformRow, ChannelRow):
        related = func.coalesce(PipelineRow.original_id, PipelineRow.id) == model.family_id
        db.connection().execute(delete(model).where(~select(PipelineRow.id).where(related).exists()))
