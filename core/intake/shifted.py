"""Knows the rows that were loaded with a shift when their source gives them again, at their wrong times.

In a file they may have moved to other lines, or to another file. A true reading may also come to look just like one.
"""

from collections import defaultdict
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.context import StepRun
from core.engine.records.reject_keys import DIGEST
from core.engine.records.rejects import LINE, PLACE, SHIFTED_TO
from core.history.provenance import ReadKind
from core.tables.matching import ranks
from core.tables.origins import LINE_BITS
from core.tables.table import Table

_SAME_FILE = (ReadKind.AGAIN, ReadKind.COMPLETED, ReadKind.EXCERPT)


class _Loaded(NamedTuple):
    place: str
    line: int
    time: int


class _Lookalike(NamedTuple):
    digest: int
    place: str
    line: int
    origin: int
    time: int | None
    """None if it is still rejected."""
    before: int | None
    after: int | None
    """The times of the nearest other lines of its file."""


class ShiftedRows:
    def __init__(self, run: StepRun) -> None:
        self._run = run
        self._found: set[tuple[str, _Loaded]] = set()
        """Each loaded row is in a file once."""

    def true_times(self, written: Table, typed: Table, is_sound: pa.Array) -> pa.Array:
        """The time at which each row was loaded, in microseconds. Null for those that were not shifted."""
        rows, notes = self._run.rejects.as_shifted(written), self._run.rejects.shifted
        is_alike = pc.is_in(rows[DIGEST], notes[DIGEST]).combine_chunks()
        loaded: defaultdict[int, list[_Loaded]] = defaultdict(list)
        notes = notes.filter(pc.is_in(notes[DIGEST], rows[DIGEST])).select([DIGEST, PLACE, LINE, SHIFTED_TO])
        for digest, *facts in zip(*notes.to_pydict().values(), strict=True):
            loaded[digest].append(_Loaded(*facts))
        lookalikes = _lookalikes(rows, typed, is_sound, is_alike)
        times = pa.array([self._true_time(row, loaded[row.digest]) for row in lookalikes], pa.int64())
        return pc.replace_with_mask(pa.nulls(len(rows), pa.int64()), is_alike, times)

    def _true_time(self, row: _Lookalike, loaded: list[_Loaded]) -> int | None:
        if (provenance := self._run.provenance.of(row.origin)) is None:  # A message comes only once.
            return None
        if provenance.file < 0:  # A row has another number in each answer, and a poll another query.
            address = row.place.partition("?")[0]
            return next((each.time for each in loaded if each.place.partition("?")[0] == address), None)
        for each in sorted(loaded, key=lambda each: ((each.place, each.line) != (row.place, row.line), each)):
            if (row.place, each) not in self._found and _is_same_line(row, each, provenance.reading):
                self._found.add((row.place, each))
                return each.time
        return None


def _is_same_line(row: _Lookalike, loaded: _Loaded, reading: ReadKind) -> bool:
    if (row.place, row.line) == (loaded.place, loaded.line):
        return True
    is_same_file = row.place == loaded.place
    if is_same_file and reading is ReadKind.APPENDED:
        return False
    # A wrong time stands among the readings of its true time.
    if row.time is None:  # Elsewhere it is rejected again, so a clock that is reset twice loses nothing.
        is_between = row.before and row.after and row.before < loaded.time < row.after
        return bool(is_between) or (is_same_file and reading in _SAME_FILE)
    neighbour = row.before or row.after
    if neighbour is None:
        return is_same_file
    return abs(neighbour - loaded.time) <= abs(neighbour - row.time)


def _lookalikes(rows: pa.Table, typed: Table, is_sound: pa.Array, is_alike: pa.Array) -> list[_Lookalike]:
    times = pa.nulls(len(rows), pa.int64())
    if typed.shape.time:
        times = pc.if_else(is_sound, ranks(typed.data[typed.shape.time]), None)
    positions, files = pa.arange(0, len(rows)), pc.shift_right(typed.origins, LINE_BITS)
    others = pc.if_else(pc.and_not(times.is_valid(), is_alike), positions, None)
    before, after = (
        pc.if_else(pc.equal(files.take(nearest), files), times.take(nearest), None)
        for nearest in (pc.fill_null_forward(others), pc.fill_null_backward(others))
    )
    columns = rows[DIGEST], rows[PLACE], rows[LINE], typed.origins, times, before, after
    return list(map(_Lookalike, *(column.filter(is_alike).to_pylist() for column in columns)))
