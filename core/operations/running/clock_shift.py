"""Retrying the rows of a logger whose clock was wrong, with their times moved."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import DAY, moment, span_micros
from core.durations import parse_duration
from core.engine.records.recording import REASON, save_table
from core.engine.records.reject_keys import KEY, KEY_TIME
from core.engine.records.rejects import OUTDATED, TO_RETRY, stored_rejects
from core.errors import NotFound, RequestError
from core.intake.clocks import SHIFT, WRONG_CLOCK
from core.operations.lookup import PipelineRef
from core.operations.running.rejects import idle_folder
from core.tables.table import Table
from core.words import counted, listed
from core.workspace import Workspace

_LONGEST_WAIT = 180 * DAY
"""A longer leap between two wrong times is the clock's."""


@dataclass(frozen=True)
class Shifted:
    rows: int
    series: str
    first: datetime
    last: datetime
    """The times that they are to get."""
    later_rows: int
    """How many stay rejects, as the clock went wrong anew."""

    @property
    def remark(self) -> str:
        if not self.later_rows:
            return ""
        return f"The clock went wrong again later. Give another shift for {counted(self.later_rows, 'row')}."


def parse_shift(text: str) -> timedelta:
    """A duration, with a minus for rows that are dated too late."""
    written = text.strip().replace("−", "-")
    try:
        return parse_duration(written.lstrip("+-")) * (-1 if written.startswith("-") else 1)
    except ValueError as error:
        raise RequestError(
            f"{error}.", "Write the shift as 20d4h, or as -365d to move the rows back."
        ) from None


def retry_with_shift(
    workspace: Workspace,
    pipeline: PipelineRef,
    shift: timedelta | datetime,
    series: str | None = None,
    step: str | None = None,
) -> Shifted:
    """`shift` may also be the true time of the earliest row. Each clock is wrong in its own way, so one series goes."""
    files = list(_with_wrong_times(idle_folder(workspace, pipeline, step), step))
    known = sorted({name for _, _, names in files for name in pc.unique(names.drop_null()).to_pylist()})
    if not known or series not in (None, *known):
        hint = (
            f"Choose from: {listed(known)}." if known else "`pipedeck rejects show` gives the reason of each."
        )
        raise NotFound(f"No row{f' of {series}' if series else ''} was rejected for its time.", hint)
    if series is None and len(known) > 1:
        raise RequestError(
            f"The clocks of {listed(known)} were wrong.", "Shift one at a time, with --series."
        )
    series = known[0] if series is None else series
    chosen = [(path, table, pc.equal(names, series).fill_null(False)) for path, table, names in files]
    times = pa.chunked_array(
        [chunk for _, table, mask in chosen for chunk in table.data[KEY_TIME].filter(mask).chunks]
    )
    count = _rows_of_first_fault(times.combine_chunks())
    first, last = map(moment, pc.min_max(times[:count]).as_py().values())
    by = shift if isinstance(shift, timedelta) else shift - first
    if last + by > workspace.clock.now() + timedelta(days=1):
        raise RequestError(
            f"The last of these rows would be dated {last + by:%Y-%m-%d %H:%M} UTC, which is still to come.",
            f"They are dated {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC now. Check the shift and its sign.",
        )
    due = count
    for path, table, of_series in chosen:
        mask = pc.and_(of_series, pc.less_equal(pc.cumulative_sum(of_series.cast(pa.int64())), due))
        if len(rows := table.filter(mask)):
            due -= len(rows)
            microseconds = pa.repeat(span_micros(by), len(rows))
            save_table(path.with_name(f"{time.time_ns()}{TO_RETRY}"), rows.with_column(SHIFT, microseconds))
            _keep_only(path, table.filter(pc.invert(mask)))
    return Shifted(count, series, first + by, last + by, len(times) - count)


def _rows_of_first_fault(times: pa.Array) -> int:
    """A clock that is reset again repeats its times or leaps, and from there on needs another shift."""
    is_repeat = pc.less(pc.index_in(times, times), pa.arange(0, len(times)))
    is_leap = pc.greater(pc.abs(pc.pairwise_diff(times)), _LONGEST_WAIT)
    first: int = pc.index(pc.or_(is_repeat, is_leap), True).as_py()
    return len(times) if first < 0 else first


def _with_wrong_times(folder: Path, step: str | None) -> Iterator[tuple[Path, Table, pa.ChunkedArray]]:
    """Each file of rejects, with the series of those of its rows that were rejected for their time."""
    for path, table in stored_rejects(folder, step):
        if path.suffix != OUTDATED and KEY_TIME in table.columns:
            names = pc.replace_substring_regex(table.data[KEY], "\x1f?[^\x1f]*$", "", max_replacements=1)
            is_wrong = pc.starts_with(table.data[REASON], WRONG_CLOCK)
            yield path, table, pc.if_else(is_wrong, pc.replace_substring(names, "\x1f", "/"), None)


def _keep_only(path: Path, rest: Table) -> None:
    if len(rest):
        save_table(path, rest)
    else:
        path.unlink()
