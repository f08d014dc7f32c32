"""Knows the rows that were loaded with a shift when their source gives them again, at their wrong times.

In a file they may have moved to other lines, or to another file. A true reading may also come to look just like one.
"""

from collections import Counter, defaultdict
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
    time: int | None


class _Lookalike(NamedTuple):
    at: int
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
        self._found: Counter[tuple[str, int]] = Counter()

    def are_new(self, written: Table, typed: Table, is_sound: pa.Array) -> pa.Array:
        rows, notes = self._run.rejects.as_shifted(written), self._run.rejects.shifted
        is_alike = pc.is_in(rows[DIGEST], notes[DIGEST]).combine_chunks()
        loaded: defaultdict[int, list[_Loaded]] = defaultdict(list)
        notes = notes.filter(pc.is_in(notes[DIGEST], rows[DIGEST])).select([DIGEST, PLACE, LINE, SHIFTED_TO])
        for digest, *facts in zip(*notes.to_pydict().values(), strict=True):
            loaded[digest].append(_Loaded(*facts))
        lookalikes = _lookalikes(rows, typed, is_sound, is_alike)
        known = [row.at for row in lookalikes if self._was_shifted(row, loaded[row.digest])]
        return pc.invert(pc.is_in(pa.arange(0, len(rows)), pa.array(known, pa.int64())))

    def _was_shifted(self, row: _Lookalike, loaded: list[_Loaded]) -> bool:
        if (provenance := self._run.provenance.of(row.origin)) is None:  # A message comes only once.
            return False
        if provenance.file < 0:  # A row has another number in each answer, and a poll another query.
            return any(each.place.partition("?")[0] == row.place.partition("?")[0] for each in loaded)
        if self._found[row.place, row.digest] >= len(loaded):
            return False
        was_shifted = any(_is_same_line(row, each, provenance.reading) for each in loaded)
        self._found[row.place, row.digest] += was_shifted
        return was_shifted


def _is_same_line(row: _Lookalike, loaded: _Loaded, reading: ReadKind) -> bool:
    if (row.place, row.line) == (loaded.place, loaded.line):
        return True
    is_same_file = row.place == loaded.place
    if is_same_file and reading is ReadKind.APPENDED:
        return False
    # A wrong time stands among the readings of its true time.
    if row.time is None:  # Elsewhere it is rejected again, so a clock that is reset twice loses nothing.
        is_between = row.before and row.after and row.before < (loaded.time or 0) < row.after
        return bool(is_between) or (is_same_file and reading in _SAME_FILE)
    neighbour = row.before or row.after
    if neighbour is None or loaded.time is None:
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
    columns = positions, rows[DIGEST], rows[PLACE], rows[LINE], typed.origins, times, before, after
    return list(map(_Lookalike, *(column.filter(is_alike).to_pylist() for column in columns)))
