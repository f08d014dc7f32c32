"""Makes one reading of those that several files of a source that is read whole give, as its history does."""

import pyarrow as pa
import pyarrow.compute as pc

from core.history.columns import CLASHES, ID, PLACE
from core.history.frontier import Frontier
from core.history.meeting import FEWEST_DISPUTED
from core.history.scope import Spans, spans_of
from core.history.source_history import History
from core.tables.matching import among_rows, fingerprints, has_repeats
from core.tables.origins import Origins
from core.tables.schemas import stacked_comparably
from core.tables.spool import Spool
from core.tables.table import Table


class OneOfEach:
    def __init__(self, history: History, origins: Origins, names_series: bool, given: Spool) -> None:
        self._history, self._origins, self._names_series = history, origins, names_series
        self._frontier: Frontier | None = None
        self._given = given

    def corrected(self, table: Table, has_history: bool) -> tuple[Table, pa.Table]:
        """Without the rows that a later file has corrected, and the corrections that take their place."""
        return self._by_copies(table) if has_history else self._by_clashes(table)

    def _by_copies(self, table: Table) -> tuple[Table, pa.Table]:
        """A history keeps a line that was corrected as a copy."""
        history, key = self._history, list(self._history.shape.key)
        if not history.copies.parts:
            return table, history.rows.nothing()
        rows = history.conformed(table.data)
        copies = history.copies.find(rows.select(key)).select(history.content_columns)
        kept = history.rows.find(copies.select(key))
        is_outdated = pc.and_not(among_rows(rows, copies), among_rows(rows, kept.select(copies.column_names)))
        corrections = kept.filter(among_rows(kept, rows.select(key).filter(is_outdated)))
        return table.filter(pc.invert(pc.and_(is_outdated, among_rows(rows, kept.select(key))))), corrections

    def _by_clashes(self, table: Table) -> tuple[Table, pa.Table]:
        """Among the rows that are kept for charts, all files are one answer, and so their lines clash."""
        history = self._history
        rivals = history.rows.nothing()
        if history.has_clashes and len(table):
            rivals = history.rows.find(history.conformed(table.data).select(history.shape.key))
            rivals = rivals.filter(rivals[CLASHES]).sort_by([(ID, "descending")])
        if not rivals.num_rows:
            return table, rivals
        keys = fingerprints(rivals, history.shape.key)
        latest = rivals.take(pc.index_in(keys, keys))
        is_corrected = pc.not_equal(rivals[PLACE], latest[PLACE])
        if self._is_disputed(table, rivals[PLACE].filter(is_corrected), latest[PLACE].filter(is_corrected)):
            return table, rivals[:0]
        outdated = rivals.filter(is_corrected).select(history.columns.names)
        return table.filter(pc.invert(among_rows(history.conformed(table.data), outdated))), latest.filter(
            is_corrected
        )

    def _is_disputed(self, table: Table, earlier: pa.ChunkedArray, later: pa.ChunkedArray) -> bool:
        """If nothing tells loggers apart, a file that mostly disagrees with another may be another logger's."""
        if self._names_series or len(earlier) < FEWEST_DISPUTED:
            return False
        places, pair = self._origins.split(table.origins)[0], (later[0].as_py(), earlier[0].as_py())
        sizes = [size for place in pair if (size := pc.sum(pc.equal(places, place)).as_py())]
        if is_disputed := 2 * len(earlier) > min(sizes, default=0):
            self._history.disputes.append(pair)
        return is_disputed

    def distinct(self, table: Table) -> Table:
        """Without the rows that this run has given already."""
        history, shape = self._history, self._history.shape
        assert shape.time
        rows = history.conformed(table.data).select(history.content_columns)
        self._frontier = self._frontier or Frontier({}, shape, tuple)
        is_late = self._frontier.pass_over(rows)
        if is_late is not None or has_repeats(rows, shape.key):
            table = table.filter(self._are_new(rows, is_late, shape.time))
        self._given.add(Table.unpack(rows, shape))
        return table

    def _are_new(self, rows: pa.Table, is_late: pa.ChunkedArray | None, time: str) -> pa.Array:
        own = fingerprints(rows, rows.column_names)
        is_new = pc.equal(pc.index_in(own, own), pa.arange(0, len(own)))
        if is_late is not None:
            near = Spans(time, spans_of(rows[time].filter(is_late)))
            known = stacked_comparably([rows[:0], *(near.pick(each.data) for each in self._given.tables())])
            is_new = pc.and_not(is_new, among_rows(rows, known))
        return is_new
