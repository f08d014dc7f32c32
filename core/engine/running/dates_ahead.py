"""In a table of latest values, a reading that was dated ahead counts at the time at which it was first read."""

from collections.abc import Sequence
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.context import StepRun
from core.history.columns import READ_AT
from core.history.scope import Scope
from core.history.source_history import History
from core.sensors.clocks.order import DRIFT
from core.tables.matching import fingerprints, ranks
from core.tables.series import series_names, times_of
from core.tables.table import Table


def are_ahead(times: pa.ChunkedArray, read_at: pa.ChunkedArray | int) -> pa.ChunkedArray:
    """In microseconds."""
    return pc.greater(pc.subtract(times, read_at), DRIFT)


class DatesAhead:
    def __init__(self, run: StepRun, charted: Sequence[History]) -> None:
        """Rows that are read whole look new in every run. Those `charted` know when they first came."""
        self._run, self._charted = run, charted

    def count_at(self, table: Table) -> pa.ChunkedArray:
        times, read_at = times_of(table), ranks(self._run.read_times(table))
        if self._charted:
            readings, firsts = self._known_ahead
            read_at = pc.coalesce(firsts.take(pc.index_in(_readings(table), readings)), read_at)
        return pc.if_else(are_ahead(times, read_at), read_at, times)

    @cached_property
    def _known_ahead(self) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
        kept = (Table.unpack(rows, each.shape) for each in self._charted for rows in each.rows.read(Scope()))
        ahead = [rows.filter(are_ahead(times_of(rows), ranks(rows.data[READ_AT]))) for rows in kept]
        firsts = [chunk for rows in ahead for chunk in ranks(rows.data[READ_AT]).chunks]
        return pa.chunked_array(list(map(_readings, ahead)), pa.binary()), pa.chunked_array(
            firsts, pa.int64()
        )


def _readings(table: Table) -> pa.Array:
    return fingerprints(
        pa.table({"series": series_names(table), "time": times_of(table)}), ["series", "time"]
    )
