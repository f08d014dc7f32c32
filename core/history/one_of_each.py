"""Makes one reading of those that several files of a source that is read whole give, as a history does."""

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
from core.tables.table import Table


class OneOfEach:
    def __init__(self, history: History, origins: Origins, names_series: bool) -> None:
        """The history has the rows that are kept for charts."""
        self._history, self._origins, self._names_series = history, origins, names_series
        self._frontier: Frontier | None = None
        self._given: list[pa.Table] = []

    def corrected(self, table: Table) -> tuple[Table, pa.Table]:
        """Without the rows that a later file has corrected, and the corrections that take their place."""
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
        is_late, earlier = self._frontier.pass_over(rows), self._given[:]
        self._given.append(rows)
        if is_late is None and not has_repeats(rows, shape.key):
            return table
        own = fingerprints(rows, rows.column_names)
        is_new = pc.equal(pc.index_in(own, own), pa.arange(0, len(own)))
        if is_late is not None:
            near = Spans(shape.time, spans_of(rows[shape.time].filter(is_late)))
            known = stacked_comparably([rows[:0], *map(near.pick, earlier)])
            is_new = pc.and_not(is_new, among_rows(rows, known))
        return table.filter(is_new)
