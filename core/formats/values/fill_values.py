"""Tells the numbers that loggers write for no reading, such as -9999, from readings that happen to equal them."""

import math
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from core.formats.raw import Values

Range = Sequence[float]
"""The least and the greatest reading of a column."""

_NINES = [
    float(f"{sign}{'9' * digits}.{'9' * decimals}")
    for sign, fewest in (("-", 2), ("", 4))
    for digits in range(fewest, 11)
    for decimals in range(5)
]
USUAL = frozenset([*_NINES, -999.25, -7999.0, -8888.0])
RARE = frozenset([-6999.0, -32767.0, -32768.0])
"""These are also the ends of an instrument's scale, so pipedeck asks what they mean."""
_FILL_VALUES = sorted(USUAL | RARE)
_MARGIN = 0.25
"""How far beyond its readings so far a column may plausibly go."""


def is_within_reach(number: float, readings: Range | None) -> bool:
    if not readings:
        return False
    least, greatest = readings
    return least - abs(least) * _MARGIN <= number <= greatest + abs(greatest) * _MARGIN


def find_fill_values(values: Values, earlier: Range | None) -> tuple[list[float], Range | None]:
    """The fill values that lie far from the column's readings, and the range of those readings with these."""
    own = _range_of(values)
    if not own:
        return [], earlier
    suspects = [n for n in _FILL_VALUES if own[0] <= n <= own[1] and not is_within_reach(n, earlier)]
    if not suspects:
        return [], _joined(earlier, own)
    is_suspect = is_among(values, suspects)
    readings = _joined(earlier, _range_of(pc.if_else(is_suspect, None, values)))
    found = pc.unique(values.filter(is_suspect)).to_pylist()
    return [number for number in found if not is_within_reach(number, readings)], readings


def is_among(values: Values, numbers: Sequence[float]) -> Values:
    return pc.is_in(values.cast(pa.float64(), safe=False), pa.array(map(float, numbers), pa.float64()))


def _range_of(values: Values) -> Range | None:
    ends = pc.min_max(values).as_py()
    if ends["min"] is None:
        return None
    if not all(map(math.isfinite, ends.values())):  # Parquet files may hold infinities.
        return _range_of(values.filter(pc.is_finite(values)))
    return [ends["min"], ends["max"]]


def _joined(one: Range | None, other: Range | None) -> Range | None:
    return [min(one[0], other[0]), max(one[1], other[1])] if one and other else one or other
