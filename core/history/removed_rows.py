"""The rows that edits have removed from a step's table. The readings from before each edit still match them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from core.errors import PipedeckError
from core.history.columns import PREFIX, with_values
from core.history.shelf import Shelf
from core.tables.matching import among_rows
from core.tables.retyping import retyped
from core.tables.schemas import conform, stacked_comparably, widened
from core.tables.table import Table, match_column

_RETURNED = "returned"
"""The rows whose keys last came back. A sink that has not yet met that edit has results that rest on them."""
_REMOVED, _AT = "removed", f"{PREFIX}removed_at"


class RemovedRows:
    def __init__(self, shelf: Shelf, now: int) -> None:
        self._shelf, self._now = shelf, now

    def __bool__(self) -> bool:
        return bool(self._shelf.parts(_REMOVED) or self._shelf.parts(_RETURNED))

    def note(self, former: Table, present: Table, key: Sequence[str]) -> Table:
        """Keep the rows whose key an edit has removed, forget those whose key is back, and give the former."""
        removed = former.filter(pc.invert(among_rows(former.data, present.data.select(key))))
        removed = replace(
            removed, data=_exactly(removed.data, widened(former.data.schema, present.data.schema))
        )
        known = self._absent_from(present, key)
        new = removed.data.filter(pc.invert(among_rows(removed.data, known.select(key))))
        parts = self._shelf.parts(_REMOVED)
        if len(new) or len(known) != sum(part.rows for part in parts):
            if len(known) != sum(part.rows for part in parts):
                self._shelf.drop(_RETURNED, self._shelf.parts(_RETURNED))
                self._shelf.add(_RETURNED, self._shelf.read(parts[0]))
            self._shelf.drop(_REMOVED, parts)
            new = with_values(new, {_AT: self._now})
            schema = widened(known.schema, new.schema)
            if len(rows := pa.concat_tables([_exactly(each, schema) for each in (known, new)])):
                self._shelf.add(_REMOVED, rows)
        return removed

    def eras(self, present: Table, key: Sequence[str]) -> "Eras":
        removed, returned = (self._absent_from(present, key, kind) for kind in (_REMOVED, _RETURNED))
        if len(returned := returned.filter(pc.invert(among_rows(returned, removed.select(key))))):
            removed = stacked_comparably([removed, returned])
        return Eras(removed, present)

    def _absent_from(self, present: Table, key: Sequence[str], kind: str = _REMOVED) -> pa.Table:
        schema = pa.schema([*present.data.schema, (_AT, pa.int64())])
        for part in self._shelf.parts(kind):
            rows = self._shelf.read(part)
            if all(match_column(name, rows.column_names) for name in key):
                # The removed rows may have had the only decimals of a column, or its only values.
                wide = widened(rows.schema, schema)
                fields = [wide.field(match_column(name, wide.names)).with_name(name) for name in schema.names]
                is_back = among_rows(retyped(rows, pa.schema(fields)).rows, present.data.select(key))
                return _exactly(rows.filter(pc.invert(is_back)), pa.schema(fields))
        return schema.empty_table()


def _exactly(removed: pa.Table, schema: pa.Schema) -> pa.Table:
    rows, faults = retyped(removed, schema)
    if faults.null_count < len(faults):
        raise PipedeckError(
            f"Earlier readings match a row that was removed from the table, and its {faults.drop_null()[0]}.",
            "Take the change to `types` back.",
        )
    return rows


class Eras:
    """The stretches of time between the removals, numbered from 0. In the last, no removed row applies."""

    def __init__(self, removed: pa.Table, present: Table) -> None:
        self._removed = removed
        self._present = replace(present, data=conform(present.data, removed.drop_columns([_AT]).schema))
        self._ends = pc.unique(removed[_AT]).sort()
        self.last = len(self._ends)

    def split(self, rows: Table, read_times: pa.Array | pa.ChunkedArray) -> Iterator[tuple[int, Table]]:
        eras = pc.search_sorted(self._ends, read_times.cast(pa.int64()), side="right")
        for era in sorted(pc.unique(eras).to_pylist()) or [self.last]:
            yield era, rows.filter(pc.equal(eras, era))

    def table(self, era: int) -> Table:
        """With the rows that were removed after the era."""
        if era == self.last:
            return self._present
        rows = self._removed.filter(pc.greater_equal(self._removed[_AT], self._ends[era])).drop_columns([_AT])
        return Table.concat([self._present, Table.unpack(rows, self._present.shape)])
