"""Judges by its shape whether a last line with no line end is whole."""

import re
from collections.abc import Sequence
from enum import Enum, auto

_NUMBER = re.compile(r"([-+]?\d*)(.*)", re.S)
_HANGING = re.compile(r"[-+]?[\d.,]*\d([.,]|[eE][-+]?)|[-+]")
_FEW, _MANY = 4, 10
"""How many lines of one shape suggest a format, and how many show it."""


class Cut(Enum):
    NO = auto()
    PERHAPS = auto()
    SURELY = auto()
    """Its last value is cut, and would pass for another."""
    MISSHAPEN = auto()
    """It lacks cells or a closing mark, so that reading it gives no wrong value."""


def judge_cell(cell: str, above: Sequence[str]) -> Cut:
    """`above` has the same column's cells in the lines before."""
    if cell in above:
        return Cut.NO
    if _HANGING.fullmatch(cell) and not any(other.endswith(cell[-1]) for other in above):
        return Cut.PERHAPS if cell in "-+" else Cut.SURELY  # A dash may stand for no reading.
    numbers = [_parts(other) for other in above if re.match(r"[-+]?\d", other)]
    if cell and numbers and re.match(r"[-+]?\d", cell):
        return _judge_number(cell, numbers)
    return Cut.PERHAPS if len(above) > 1 and any(other.startswith(cell) for other in above) else Cut.NO


def _judge_number(cell: str, above: Sequence[tuple[str, str]]) -> Cut:
    """A number, or a time, is suspect if it stops short of a form that all those above it have."""
    whole, rest = _parts(cell)
    lacking_digits = 0 if rest else min(len(other) for other, _ in above) - len(whole)
    lengths = {len(other) for _, other in above}
    if len(lengths) == 1 and len(rest) < (length := lengths.pop()):
        # A writer that keeps the zero of 12.50 always writes two decimals.
        is_padded = any(other.endswith("0") for _, other in above)
        if is_padded and len(above) >= _MANY:
            return Cut.SURELY
        if is_padded or len(above) * (length - 1) >= _FEW:
            return Cut.PERHAPS
    has_lost_fraction = not rest and all(other for _, other in above)
    is_odd = len(above) >= _FEW and (lacking_digits > 0 or has_lost_fraction)
    return Cut.PERHAPS if is_odd or lacking_digits > 1 else Cut.NO


def _parts(cell: str) -> tuple[str, str]:
    """The leading whole number, and what follows it."""
    found = _NUMBER.fullmatch(cell)
    assert found
    return found[1], found[2]
