"""A limit, as tests and alarms take it: a number, or the name of a column of the register."""

import math
from typing import Annotated

from pydantic import PlainValidator


def _limit(value: object) -> float | str:
    if isinstance(value, bool) or not isinstance(value, int | float | str) or not str(value).strip():
        raise ValueError("give a number, or the name of a column of the register")
    try:
        number = float(value)
    except ValueError:
        return str(value).strip()
    if not math.isfinite(number):
        raise ValueError("give a finite number")
    return number


Limit = Annotated[float | str, PlainValidator(_limit, json_schema_input_type=float | str)]


def in_words(value: float, unit: str | None = None, digits: int = 6) -> str:
    """Six digits are more than any sensor gives, but a large count keeps all of its own."""
    number = f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"
    return f"{number} {unit}" if unit else number
