"""For a platform that keeps one value for each time of a series."""

from collections.abc import MutableMapping

import pyarrow as pa
import pyarrow.compute as pc

from core.errors import PipedeckError
from core.targets.platform.cells import Cells, digest, joined
from core.targets.platform.rows import RequestRows
from core.words import listed


def time_column(rows: RequestRows) -> str:
    time = rows.table.shape.time
    if not (time and rows.is_time(time)):
        raise PipedeckError("These rows have no time, which the platform needs.", "Set `time` on the source.")
    return time


def has_values(rows: RequestRows, names: list[str]) -> pa.Array:
    is_whole = pa.repeat(True, rows.size)
    for name in names:
        is_whole = pc.and_(is_whole, rows.field(name).json.is_valid())
    return is_whole


class Owners:
    """Which series each place in the platform was given."""

    def __init__(self, memory: MutableMapping[str, str], address: str) -> None:
        self._series_at, self._address = memory, address

    def claim(self, rows: RequestRows, key: tuple[str, ...], shared: dict[str, Cells]) -> None:
        """Two series in one place would overwrite each other, or pass for one."""
        columns = [name for name in key if rows.table.find(name) != time_column(rows)]
        places = joined([cells.json.fill_null("null") for cells in shared.values()], rows.size, ",")
        series = joined([rows.column(name).text.fill_null("") for name in columns], rows.size, "/")
        pairs = pa.table({"place": places, "series": series})
        distinct = pairs.group_by(pairs.column_names, use_threads=False).aggregate([])
        claimed: dict[str, str] = {}
        for place, name in zip(*distinct.to_pydict().values(), strict=True):
            entry = digest([self._address, columns, place])
            if (other := claimed.setdefault(entry, self._series_at.get(entry, name))) != name:
                raise PipedeckError(
                    f"Both {other} and {name} would go to one series of the platform.",
                    f"The rows differ in {listed(columns)}. Give each its own place, from a column, or keep one "
                    "with `filter`. If one has replaced the other, give this step a `key` that they share.",
                )
        self._series_at.update(
            {entry: name for entry, name in claimed.items() if entry not in self._series_at}
        )
