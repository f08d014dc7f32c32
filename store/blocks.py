"""Queries on blocks."""

from collections.abc import Sequence

from sqlmodel import Session, col, select

from store.tables.blocks import BlockRow


def every(db: Session) -> Sequence[BlockRow]:
    return db.exec(select(BlockRow).order_by(col(BlockRow.id))).all()


def save(db: Session, block: BlockRow) -> None:
    db.merge(block)


def remove(db: Session, block_id: int) -> None:
    db.delete(db.get_one(BlockRow, block_id))
    db.flush()
