"""A table's rows as a request sees them."""

import pyarrow as pa

from core.tables.table import Table, match_column
from core.targets.platform.cells import Cells

SERIES, DESTINATION, TIME = "series", "destination", "time"


class RequestRows:
    def __init__(self, table: Table, extras: dict[str, Cells]) -> None:
        """`extras` has what `series`, `destination` and `time` mean for each row."""
        self.table, self.extras, self.size = table, extras, len(table)
        self._columns: dict[str, Cells] = {}

    @property
    def names(self) -> list[str]:
        return [*self.extras, *self.table.columns]

    @property
    def destination(self) -> Cells | None:
        return self.extras.get(DESTINATION)

    def filter(self, is_kept: pa.Array) -> "RequestRows":
        if is_kept.true_count == self.size:
            return self
        extras = {
            name: Cells(cells.distinct, cells.codes.filter(is_kept)) for name, cells in self.extras.items()
        }
        return RequestRows(self.table.filter(is_kept), extras)

    def has(self, name: str) -> bool:
        return match_column(name, self.names) is not None

    def has_column(self, name: str) -> bool:
        return match_column(name, self.table.columns) is not None

    def field(self, name: str) -> Cells:
        """What `{{ name }}` stands for."""
        found = name if name in self.names else match_column(name, self.names)
        return self.extras[found] if found in self.extras else self.column(name)

    def column(self, name: str) -> Cells:
        name = self.table.find(name)
        if name not in self._columns:
            self._columns[name] = Cells.of(self.table.data[name])
        return self._columns[name]

    def is_time(self, name: str | None) -> bool:
        found = match_column(name, self.table.columns) if name else None
        return found is not None and pa.types.is_timestamp(self.table.data[found].type)

    def times(self, name: str) -> pa.Array:
        """In microseconds since 1970."""
        times = self.table.column(name).combine_chunks()
        return times.cast(pa.timestamp("us", times.type.tz), safe=False).cast(pa.int64())
