"""Queries on blocks."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlmodel import Session, col, select

from store.tables.blocks import BlockRow
from store.tables.state import StateRow


def every(db: Session) -> Sequence[BlockRow]:
    return db.exec(select(BlockRow).order_by(col(BlockRow.id))).all()


def save(db: Session, block: BlockRow) -> None:
    db.merge(block)


def remove(db: Session, block_id: int) -> None:
    db.delete(db.get_one(BlockRow, block_id))
    db.flush()


def remembered(
    db: Session, pipeline_id: int, steps: Collection[str], kind: str, items: Collection[str]
) -> dict[tuple[str, str, str], Any]:
    """What these steps remember of just these items, keyed as `store.state.save` takes it."""
    query = select(StateRow.step, StateRow.key, StateRow.value).where(
        StateRow.pipeline_id == pipeline_id,
        col(StateRow.step).in_(steps),
        StateRow.kind == kind,
        col(StateRow.key).in_(items),
    )
    return {(step, kind, key): value for step, key, value in db.exec(query)}
