"""Counts the rejects in a pipeline's folder."""

from collections import Counter, defaultdict
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.records.recording import REASON, SavedTable
from core.engine.records.reject_keys import KEY_TIME
from core.engine.records.rejects import LINE, PLACE, is_mended, step_of, stored_files
from core.engine.reports import RejectCount


def count_rejects(folder: Path) -> dict[str, RejectCount]:
    """By step, for the steps that have any."""
    stored: Counter[str] = Counter()
    mended: Counter[str] = Counter()
    from_pages = defaultdict(list)
    for path in stored_files(folder):
        with suppress(OSError, pa.ArrowException):  # A run must end even if one of these files is damaged.
            rows, faults = _read(path, path.stat().st_mtime_ns)
            stored[step_of(path)] += rows
            if is_mended(path):
                mended[step_of(path)] += rows
            if faults is not None:
                from_pages[step_of(path)].append(faults)
    return {
        step: RejectCount(rows, rows - _repeats(from_pages[step]), mended[step])
        for step, rows in stored.items()
        if rows
    }


@lru_cache(maxsize=4096)
def _read(path: Path, modified: int) -> tuple[int, pa.Table | None]:
    """The file's number of rows, and the origin and reason of those that are from a web page and have no time."""
    saved = SavedTable(path)
    found = saved.columns(PLACE, KEY_TIME)
    is_listed = pc.starts_with(found[PLACE].cast(pa.string()), "http")
    if KEY_TIME in saved.names:
        is_listed = pc.and_(is_listed, found[KEY_TIME].is_null())
    if not pc.any(is_listed).as_py():
        return found.num_rows, None
    return found.num_rows, saved.columns(PLACE, LINE, REASON).filter(is_listed)


def _repeats(tables: list[pa.Table]) -> int:
    """A product with a broken picture is a new reject whenever its price changes, and yet the same fault."""
    if not tables:
        return 0
    faults = pa.concat_tables(tables, promote_options="permissive")
    return int(faults.num_rows - faults.group_by([PLACE, LINE, REASON]).aggregate([]).num_rows)
