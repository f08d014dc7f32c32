"""Erases the delivered rows that are older than a source's `keep`, or that must make room."""

from datetime import timedelta

from core.clock import DAY, SECOND
from core.history.columns import ID, READ_AT
from core.history.parts import EVICT
from core.history.scope import EARLIEST, Spans
from core.history.source_history import History


def expire(history: History, keep: timedelta | None, delivered: int, now: int) -> None:
    """Rows go a day's worth at a time, or a tenth of `keep`, so that no file is rewritten in each run."""
    history.forgotten.expire(now)
    if keep is None:
        return
    age = int(keep.total_seconds()) * SECOND
    column, limit = history.shape.time or READ_AT, now - age
    overdue = Spans(column, [(EARLIEST, limit - min(DAY, age // 10))])
    if any(part.changes[0] <= delivered and overdue.may_meet(part.ranges) for part in history.rows.added):
        history.erase(Spans(column, [(EARLIEST, limit - 1)]), delivered, now, complete_from=limit)


def evict(history: History, delivered: int, now: int) -> int:
    """Erase the oldest files, as the workspace's limit has asked. Give the number of rows that went."""
    last_id = history.shelf.entries.pop(EVICT, None)
    if last_id is None:
        return 0
    column = history.shape.time or READ_AT
    oldest = [part for part in history.rows.added if part.ids[1] <= last_id and column in part.ranges]
    newest = max((part.ranges[column][1] for part in oldest), default=now)
    return history.erase(Spans(ID, [(0, last_id)]), delivered, now, complete_from=newest + 1)
