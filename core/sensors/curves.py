"""Reduces a sensor's readings to a chart's columns. The lowest and highest of each stay, so no spike is lost."""

import pyarrow as pa
import pyarrow.compute as pc

from core.sensors.gaps import LATE
from core.sensors.quality.rules import FAIL, SUSPECT
from core.sensors.timeline import column, whole_numbers

_SUMS = {
    "first_time": ("time", "min"),
    "last_time": ("time", "max"),
    "count": ("time", "count"),
    "low": ("value", "min"),
    "high": ("value", "max"),
    "first": ("value", "first"),
    "last": ("value", "last"),
    "flag": ("flag", "max"),
    "note": ("note", "last"),
    "is_joined": ("is_joined", "first"),
}


def columns_of(rows: pa.Table, field: str, since: int, until: int, width: int) -> list[dict[str, object]]:
    """A record for each of `width` columns that has readings, with the fields of `_SUMS` and its `place`."""
    rows = rows.filter(rows[field].is_valid())
    if not rows.num_rows:
        return []
    times = column(rows, "time")
    waits = pc.pairwise_diff(times)
    usual = pc.quantile(waits, interpolation="lower")[0].as_py() or 0
    shares = pc.divide(pc.subtract(times, since).cast(pa.float64(), safe=False), float(until - since + 1))
    readings = {
        "place": pc.floor(pc.multiply(shares, float(width))).cast(pa.int64()),
        "time": times,
        "value": rows[field],
        "flag": pc.if_else(pc.is_in(rows["flag"], whole_numbers([SUSPECT, FAIL])), rows["flag"], None),
        "note": rows["note"],
        "is_joined": pc.less_equal(waits, int(usual * LATE)).fill_null(False),
    }
    totals = pa.table(readings).group_by("place", use_threads=False).aggregate(list(_SUMS.values()))
    totals = totals.select(["place", *map("_".join, _SUMS.values())]).rename_columns(["place", *_SUMS])
    return list(totals.sort_by("place").to_pylist())
