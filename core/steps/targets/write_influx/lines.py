"""Spells rows in InfluxDB's line protocol, a column at a time."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from core.errors import PipedeckError
from core.formats.raw import Values, contiguous, may_hold
from core.tables.spelling import INSTANT, as_text, is_number, plain

UNWRITABLE = r"[\r\n\x00]|\\([,= ]|$)"
"""In a name or a tag. The versions disagree on a backslash before a separator."""
_LARGEST_EXACT = 2**53


class Lines(NamedTuple):
    text: pa.Array
    """Null for a row that has no value, of which no point can be made."""
    faults: Values
    """Why a row cannot be written, or null."""


def spell_lines(data: pa.Table, measurement: str, time: str, tags: Sequence[str]) -> Lines:
    """Every other column is a field."""
    faults = [_fault(data[time].is_null(), f"it has no {time}")]
    # One stray message can add such a column, and must not hold up the rows that have no value in it.
    for name in data.column_names:
        if name != time and re.search(UNWRITABLE, name):
            reason = f"no tag or field can be called {name!r}; rename it in a `select` step"
            faults.append(_fault(data[name].is_valid(), reason))
    head = [re.sub(r"([, ])", r"\\\1", measurement)]
    for name in sorted(tags):  # The server would have to sort them.
        values = as_text(data[name])
        faults.append(
            _fault(
                pc.match_substring_regex(values, UNWRITABLE),
                f"the tag {name} holds a line break, or a backslash at its end or before a separator",
            )
        )
        values = pc.if_else(pc.equal(values, ""), None, _escaped(values, ", ="))
        head.append(_pair(name, values, data))
    fields = []
    for name in (name for name in data.column_names if name != time and name not in tags):
        values, fault = _field(name, plain(data[name]))
        fields.append(_pair(name, values, data))
        faults.append(fault)
    if not fields:
        raise PipedeckError(
            "Every column is the time or a tag, so a point would have no value.", "Check `key` and `tags`."
        )
    body = pc.binary_replace_slice(pc.binary_join_element_wise(*fields, ""), 0, 1, "")
    body = pc.if_else(pc.equal(body, ""), None, body)
    micros = data[time].cast(INSTANT).cast(pa.int64()).cast(pa.string())
    text = pc.binary_join_element_wise(*head, " ", body, " ", micros, "000\n", "")
    return Lines(contiguous(text), pc.coalesce(*faults))


def _field(name: str, values: pa.ChunkedArray) -> tuple[Values, Values]:
    """Whole numbers are floats too, as a field's first value fixes its type."""
    no_fault = pa.nulls(len(values), pa.string())
    if pa.types.is_boolean(values.type):
        return values.cast(pa.string()), no_fault
    if pa.types.is_floating(values.type):
        return values.cast(pa.string()), _fault(pc.is_inf(values), f"{name} is infinite")
    if is_number(values.type):
        is_rounded = pc.greater_equal(pc.abs(values.cast(pa.float64(), safe=False)), float(_LARGEST_EXACT))
        reason = f"{name} has more digits than a float holds; make it text with the source's `types`"
        return values.cast(pa.string()), _fault(is_rounded, reason)
    text = as_text(values)
    if may_hold(text, b"\r", b"\n"):
        text = pc.replace_substring_regex(text, r"\r\n?|\n", " ")
    return pc.binary_join_element_wise('"', _escaped(text, '\\"'), '"', ""), no_fault


def _pair(name: str, values: Values, data: pa.Table) -> Values:
    """With its leading comma. Empty where there is no value."""
    if name == "time":  # InfluxDB keeps that name for the point's own.
        name = "time_"
        while name in data.column_names:
            name += "_"
    key = re.sub(r"([, =])", r"\\\1", name)
    return pc.binary_join_element_wise(f",{key}=", values, "").fill_null("")


def _escaped(text: Values, signs: str) -> Values:
    for sign in signs:
        if may_hold(text, sign.encode()):
            text = pc.replace_substring(text, sign, f"\\{sign}")
    return text


def _fault(is_faulty: Values, reason: str) -> Values:
    return pc.if_else(is_faulty, reason, pa.scalar(None, pa.string()))
