"""Formulas are SQL expressions. Those that differ only in their numbers are worked out together."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import duckdb
import pyarrow as pa

from core.sensors.timeline import column, finite
from core.tables import sql

RAW = "raw"
_LONGEST = 2000
_TOKENS = re.compile(r"""'([^']*)'|"[^"]*"|,\s*\d+\s*\)|(?<![\w.])((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)""")
"""Text, a quoted name, a last argument such as that of round(x, 2), or a number."""
_TYPOGRAPHY = str.maketrans(
    {"×": "*", "·": "*", "−": "-", "–": "-", "’": "'", "‘": "'", "²": "^2", "³": "^3"}
)
_STEINHART_HART = (
    "CASE WHEN ohms > 0 THEN 1 / (a + b * ln(ohms) + c * ln(ohms) ^ 3 + d * ln(ohms) ^ 5) - 273.15 END"
)
_FUNCTIONS = {
    "digits": "(hertz) AS hertz * hertz / 1000",
    "thermistor": f"(ohms, a := 1.4051e-3, b := 2.369e-4, c := 1.019e-7, d := 0) AS {_STEINHART_HART}",
}


class RatingCurve(NamedTuple):
    """A rating, with its points in rising order."""

    points: tuple[tuple[float, float], ...]
    is_log: bool
    offset: float


class Template(NamedTuple):
    sql: str
    names: tuple[str, ...]
    """All that it uses, as written. Those of its own numbers begin with #."""
    numbers: dict[str, float]


def template_of(formula: str) -> Template:
    """Raises a ValueError that says what is wrong with it."""
    if len(formula) > _LONGEST:
        raise ValueError(f"it is longer than {_LONGEST:,} characters")
    numbers: dict[str, float] = {}

    def lifted(token: re.Match[str]) -> str:
        if token[1] is not None:  # The name of a rating.
            return sql.quote(token[1])
        if token[2] is None:
            return token[0]
        name = f"#{len(numbers)}"
        numbers[name] = float(token[2])
        return sql.quote(name)

    text = _TOKENS.sub(lifted, formula.translate(_TYPOGRAPHY).strip().removeprefix("="))
    return Template(*_checked(text), numbers)


def evaluate(expression: str, values: Mapping[str, pa.Array], curves: Sequence[RatingCurve]) -> pa.Array:
    """A reading that the formula cannot take, as in a division by zero, gives a missing value."""
    with sql.cursor() as connection, sql.sql_errors():
        return _evaluated(connection, expression, values, curves)


@lru_cache(maxsize=4096)
def _checked(text: str) -> tuple[str, tuple[str, ...]]:
    try:
        text = sql.with_bare_names(text, _names_in)
        names = _names_in(text)
        with sql.cursor() as connection:
            trial = dict.fromkeys([RAW, *(name.lower() for name in names)], pa.array([1.0, 2.0]))
            _evaluated(connection, text, trial, ())
    except (ValueError, duckdb.Error) as error:
        raise ValueError(re.sub(r'"*#\d+"*', "a number", sql.reason_of(error))) from None
    return text, names


def _names_in(text: str) -> tuple[str, ...]:
    select = sql.parse_select(f"SELECT {text}\n")
    nodes = list(sql.walk(sql.parse_select(f"SELECT ({text}\n)")))
    spans_rows = any(node.get("class") in ("SUBQUERY", "WINDOW", "STAR") for node in nodes)
    if spans_rows or len(select.get("select_list", ())) != 1 or select["from_table"]["type"] != "EMPTY":
        raise ValueError("write one expression, such as G * (raw - R0)")
    names = (node["column_names"][0] for node in nodes if node.get("class") == "COLUMN_REF")
    return tuple(dict.fromkeys(names))


def _evaluated(
    connection: duckdb.DuckDBPyConnection,
    expression: str,
    values: Mapping[str, pa.Array],
    curves: Sequence[RatingCurve],
) -> pa.Array:
    for name, definition in _FUNCTIONS.items():
        if name in expression.lower():
            connection.execute(f"CREATE TEMP MACRO {name}{definition}")
    if "rating" in expression.lower():
        cases = "".join(f" WHEN which = {number} THEN {_curve(curve)}" for number, curve in enumerate(curves))
        connection.execute(f"CREATE TEMP MACRO rating(x, which) AS CASE WHEN x IS NULL THEN NULL{cases} END")
    # Beside the plain column, an aggregate is an error.
    selected = f"TRY(({expression}\n)::DOUBLE) AS value, {RAW} IS NULL"
    connection.register("readings", pa.table(values))
    return finite(column(connection.sql(f"SELECT {selected} FROM readings").to_arrow_table(), "value"))


def _curve(curve: RatingCurve) -> str:
    """SQL for a rating. Outside its table it gives a missing value."""
    low, high = _double(curve.points[0][0]), _double(curve.points[-1][0])
    return f"CASE WHEN x BETWEEN {low} AND {high} THEN {_between(curve, 0, len(curve.points) - 1)} END"


def _between(curve: RatingCurve, first: int, last: int) -> str:
    if last - first > 1:
        middle = (first + last) // 2
        below, above = _between(curve, first, middle), _between(curve, middle, last)
        return f"CASE WHEN x < {_double(curve.points[middle][0])} THEN {below} ELSE {above} END"
    (x1, y1), (x2, y2), offset = curve.points[first], curve.points[last], curve.offset
    if curve.is_log and x1 > offset and min(y1, y2) > 0:  # A stretch that starts at no flow has no logarithm.
        power = math.log(y2 / y1) / math.log((x2 - offset) / (x1 - offset))
        return f"{_double(y1)} * pow((x - {_double(offset)}) / {_double(x1 - offset)}, {_double(power)})"
    return f"{_double(y1)} + (x - {_double(x1)}) * {_double((y2 - y1) / (x2 - x1))}"


def _double(number: float) -> str:
    return f"({number:.17e})"
