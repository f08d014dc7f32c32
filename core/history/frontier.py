"""The last time that the history has of each series. A later row is new, with no need to read anything."""

from collections.abc import Callable, Iterable, MutableMapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.tables.series import extremes_by, series_names, times_of
from core.tables.table import Shape, Table

_ENTRY = "frontier"


class Frontier:
    def __init__(
        self, entries: MutableMapping[str, Any], shape: Shape, kept: Callable[[], Iterable[pa.Table]]
    ) -> None:
        """`kept` gives all rows, and is called only if the series are told apart otherwise than before."""
        self._entries, self._shape = entries, shape
        self._columns = [*shape.series, shape.time]
        stored = entries.get(_ENTRY, {})
        self.last: dict[str, int] = dict(stored.get("last", {}))
        if stored.get("columns") != self._columns:
            self.last = {}
            for rows in kept():
                self.pass_over(rows)

    def pass_over(self, rows: pa.Table) -> pa.ChunkedArray | None:
        """Move past these rows, and give which of them lay at or behind the frontier. None if none did."""
        table = Table.unpack(rows, self._shape)
        readings = pa.table({"series": series_names(table), "time": times_of(table)})
        before, is_late = dict(self.last), bool(readings["time"].null_count)
        for name, first, last in extremes_by(readings, "series", "time"):
            if first is not None:
                is_late |= first <= before.get(name, first - 1)
                self.last[name] = max(last, before.get(name, last))
        self._entries[_ENTRY] = {"columns": self._columns, "last": dict(self.last)}
        if not is_late:
            return None
        places = pc.index_in(readings["series"], pa.array(list(before), pa.string()))
        limits = pa.array(list(before.values()), pa.int64()).take(places)
        return pc.or_(pc.less_equal(readings["time"], limits).fill_null(False), readings["time"].is_null())
