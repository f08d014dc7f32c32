"""Picks the rows of an earlier run that a later run does not give a sink again."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.running.routes import Route
from core.tables.matching import digests
from core.tables.schemas import comparable, conform
from core.tables.spool import Spool
from core.tables.table import Table, match_column


class Unshown:
    def __init__(self, rows: Spool, later: Spool, key: list[str], are_unsound: bool = False) -> None:
        """Unsound rows may have had other columns, so only those that both runs fill are compared."""
        own, others = (_filled_columns(each) if are_unsound else each.columns for each in (rows, later))
        shared = [name for name in own if match_column(name, others)]
        self._wanted: pa.Array | None = None
        if shared and (are_unsound or shared == own):
            names = key if key and set(key) <= set(shared) else shared
            self._schema = comparable(
                *(pa.schema(map(each.schema.field, each.find(names))) for each in (rows, later))
            )
            earlier = self._digests(rows.tables())
            self._wanted = earlier.filter(pc.invert(pc.is_in(earlier, self._digests(later.tables()))))

    def __call__(self, table: Table) -> Table:
        if self._wanted is None or not len(table):
            return table
        return table.filter(pc.is_in(self._digests([table]), self._wanted))

    def _digests(self, tables: Iterable[Table]) -> pa.Array:
        return digests((conform(table.data, self._schema) for table in tables), shorten=True)


def _filled_columns(rows: Spool) -> list[str]:
    return [
        name for name in rows.columns if any(each.data[name].null_count < len(each) for each in rows.tables())
    ]


def sole_key(route: Route, given: Spool) -> list[str]:
    """The key of what the sink is given, if it keeps one row for each. An append takes each version of a record."""
    traits, key = route.sink.traits, route.key_in(given)
    keeps_one = traits.takes_corrections or traits.own_key or given.shape.time in key
    return key if keeps_one and len(key) >= len(traits.own_key) else []
