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
    def __init__(self, route: Route, rows: Spool, later: Spool, are_unsound: bool = False) -> None:
        """Unsound rows may have had other columns, so only those that both runs fill are compared."""
        own, others = (_filled_columns(each) if are_unsound else each.columns for each in (rows, later))
        shared = [name for name in own if match_column(name, others)]
        self._wanted: pa.Array | None = None
        if shared and (are_unsound or shared == own):
            names = _identifying(route, rows, shared)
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


def _identifying(route: Route, rows: Spool, shared: list[str]) -> list[str]:
    """The key, if the sink keeps one row for each. An append takes each version of a record, and so needs all."""
    traits = route.sink.traits
    key = route.key_in(rows)
    if len(key) < len(
        traits.own_key
    ):  # A step makes the key, and each run has its own if that is of the clock.
        key = [] if any(node.traits.tells_time for node in route.inner) else list(rows.shape.key)
    keeps_one = traits.takes_corrections or traits.own_key or rows.shape.time in key
    return key if key and keeps_one and set(key) <= set(shared) else shared
