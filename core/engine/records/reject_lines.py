"""Finds the stored rejects whose line has been changed or deleted since."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.records.recording import SavedTable
from core.tables.matching import among_rows
from core.tables.table import match_column

PLACE, LINE, READ_AT = "__place", "__line", "__read_at"


@dataclass(frozen=True)
class EditedFiles:
    """Files that a source has read again, and that have lost no line but by an edit."""

    starts: dict[str, tuple[int, int]]
    """By place: when the oldest line that the file had was read, and its number then."""

    def named_by(self, saved: SavedTable) -> pa.ChunkedArray:
        return pc.is_in(saved.columns(PLACE)[PLACE], self._places)

    def held(self, saved: SavedTable) -> pa.ChunkedArray:
        """The rejects that the files had. One that was read earlier may have left as its file rolled on."""
        found = saved.columns(PLACE, LINE, READ_AT)
        if READ_AT not in saved.names:
            return pa.chunked_array([pa.repeat(False, len(found))])
        at = pc.index_in(found[PLACE], self._places)
        times, lines = (
            pa.array(each, pa.int64()).take(at) for each in zip(*self.starts.values(), strict=True)
        )
        is_below = pc.and_(pc.equal(found[READ_AT], times), pc.greater(found[LINE], lines))
        return pc.or_(pc.greater(found[READ_AT], times), is_below).fill_null(False)

    @property
    def _places(self) -> pa.Array:
        return pa.array(list(self.starts), pa.string())


@dataclass(frozen=True)
class Withdrawn:
    """Rows that a source has withdrawn or corrected, as far as they reach a later step unchanged."""

    step: str
    rows: pa.Table
    """With each one's place and line."""
    key: list[str]
    """Empty unless all of the source's key is among the columns."""

    def rejected_in(self, saved: SavedTable) -> pa.Array:
        """A row keeps its key when its line moves. With no key, only the line tells equal rows apart."""
        stored = {
            name: found for name in self.rows.column_names if (found := match_column(name, saved.names))
        }
        if self.key and stored.keys() >= set(self.key):
            del stored[PLACE], stored[LINE]
        return among_rows(saved.columns(*stored.values()), self.rows.select(list(stored)))
