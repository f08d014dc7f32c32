"""Queries on coverage."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from sqlalchemy import delete, event, insert, literal
from sqlmodel import Session, col, select

from store.tables.coverage import CoverageRow
from store.upsert import upsert


def before_commit(db: Session, write: Callable[[Session], None]) -> None:
    event.listen(db, "before_commit", write)


def load_days(db: Session, pipeline_id: int, first: int, last: int) -> dict[str, dict[int, bytes]]:
    """By step and day, from the first day to the last."""
    query = select(CoverageRow.step, CoverageRow.day, CoverageRow.packed).where(
        CoverageRow.pipeline_id == pipeline_id, col(CoverageRow.day).between(first, last)
    )
    steps: defaultdict[str, dict[int, bytes]] = defaultdict(dict)
    for step, day, packed in db.exec(query):
        steps[step][day] = packed
    return dict(steps)


def save_days(db: Session, pipeline_id: int, step: str, days: Mapping[int, bytes]) -> None:
    rows = [
        {"pipeline_id": pipeline_id, "step": step, "day": day, "packed": packed}
        for day, packed in days.items()
    ]
    upsert(db, CoverageRow, rows)


def drop_days_before(db: Session, pipeline_id: int, step: str, day: int) -> None:
    mine = col(CoverageRow.pipeline_id) == pipeline_id, col(CoverageRow.step) == step
    db.connection().execute(delete(CoverageRow).where(*mine, col(CoverageRow.day) < day))


def copy_coverage(db: Session, original_id: int, duplicate_id: int) -> None:
    rows = select(literal(duplicate_id), CoverageRow.step, CoverageRow.day, CoverageRow.packed).where(
        CoverageRow.pipeline_id == original_id
    )
    db.connection().execute(insert(CoverageRow).from_select(["pipeline_id", "step", "day", "packed"], rows))
