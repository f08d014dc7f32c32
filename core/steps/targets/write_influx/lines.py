"""Spells rows in InfluxDB's line protocol, a column at a time."""

import re
from collections.abc import Collection, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from core.errors import PipedeckError
from core.formats.raw import Values, may_hold
from core.tables.arrays import contiguous
from core.tables.spelling import INSTANT, as_text, is_number, plain

UNWRITABLE = r"[\r\n\x00]|\\([,= ]|$)"
"""In a name or a tag. The versions disagree on a backslash before a separator."""
_LARGEST_EXACT = 2**53


class Points:
    """Rows as points. Every column but the time and the tags is a field."""

    def __init__(self, data: pa.Table, measurement: str, time: str, tags: Collection[str]) -> None:
        self._data, self._measurement, self._time, self._tags = data, measurement, time, tags
        self._fields = {
            name: plain(data[name]) for name in data.column_names if name != time and name not in tags
        }

    def faults(self) -> Values:
        """Why a row cannot be written, or null."""
        if not self._fields:
            raise PipedeckError(
                "Every column is the time or a tag, so a point would have no value.",
                "Check `key` and `tags`.",
            )
        data = self._data
        found = {f"it has no {self._time}": data[self._time].is_null()}
        # One stray message can add such a column, and must not hold up the rows that have no value in it.
        for name in data.column_names:
            if name != self._time and re.search(UNWRITABLE, name):
                reason = f"no tag or field can be called {name!r}; rename it in a `select` step"
                found[reason] = data[name].is_valid()
        for name in self._tags:
            if may_hold(text := as_text(data[name]), b"\r", b"\n", b"\x00", b"\\"):
                reason = f"the tag {name} holds a line break, or a backslash at its end or before a separator"
                found[reason] = pc.match_substring_regex(text, UNWRITABLE)
        for name, values in self._fields.items():
            if pa.types.is_floating(values.type):
                found[f"{name} is infinite"] = pc.is_inf(values)
            elif is_number(values.type):
                reason = f"{name} has more digits than a float holds; make it text with the source's `types`"
                sizes = pc.abs(values.cast(pa.float64(), safe=False))
                found[reason] = pc.greater_equal(sizes, float(_LARGEST_EXACT))
        faults = [pc.if_else(holds, reason, None) for reason, holds in found.items() if pc.any(holds).as_py()]
        return pc.coalesce(*faults, pa.nulls(len(data), pa.string()))

    def times(self) -> pa.Array:
        return contiguous(self._data[self._time].cast(INSTANT))

    def series(self, tags: Collection[str]) -> pa.Array:
        """How each line begins: the measurement and these tags."""
        parts = [pa.repeat(spell_series(self._measurement, {}), len(self._data))]
        for name in sorted(tags):  # The server would have to sort them.
            text = as_text(self._data[name])
            parts.append(self._pair(name, pc.if_else(pc.equal(text, ""), None, _escaped(text, ", ="))))
        return contiguous(pc.binary_join_element_wise(*parts, ""))

    def field_names(self) -> pa.Array:
        """The fields in which each row has a value, one to a line."""
        always, sometimes = "", []
        for name, values in sorted(self._fields.items()):
            line = f"{self._stored_name(name)}\n"
            if values.null_count:
                sometimes.append(pc.if_else(values.is_valid(), line, ""))
            else:
                always += line
        return contiguous(pc.binary_join_element_wise(pa.repeat(always, len(self._data)), *sometimes, ""))

    def literals(self) -> pa.Table:
        """Each field's values as a line has them."""
        return pa.table({self._stored_name(name): _literals(values) for name, values in self._fields.items()})

    def after_series(self) -> pa.Array:
        """How each line goes on. Every row must have a value."""
        pairs = [self._pair(name, _literals(values)) for name, values in self._fields.items()]
        fields = pc.binary_replace_slice(pc.binary_join_element_wise(*pairs, ""), 0, 1, " ")
        micros = self.times().cast(pa.int64()).cast(pa.string())
        return contiguous(pc.binary_join_element_wise(fields, " ", micros, "000\n", ""))

    def _pair(self, name: str, values: Values) -> Values:
        """With its leading comma. Empty where there is no value."""
        key = spell_name(self._stored_name(name))
        return pc.binary_join_element_wise(f",{key}=", values, "").fill_null("")

    def _stored_name(self, name: str) -> str:
        if name == "time":  # InfluxDB keeps that name for the point's own.
            while name in self._data.column_names:
                name += "_"
        return name


def spell_name(name: str) -> str:
    return re.sub(r"([, =])", r"\\\1", name)


def spell_series(measurement: str, tags: Mapping[str, str]) -> str:
    pairs = [f"{spell_name(name)}={spell_name(value)}" for name, value in sorted(tags.items())]
    return ",".join([re.sub(r"([, ])", r"\\\1", measurement), *pairs])


def tags_of(series: str) -> dict[str, str]:
    """Of a series that `Points` has spelt, in which a backslash before a separator is always an escape."""
    pairs = [re.split(r"(?<!\\)=", pair) for pair in re.split(r"(?<!\\),", series)[1:]]
    return {_unescaped(name): _unescaped(value) for name, value in pairs}


def _unescaped(text: str) -> str:
    return re.sub(r"\\([, =])", r"\1", text)


def _literals(values: pa.ChunkedArray) -> Values:
    """Whole numbers are floats too, as a field's first value fixes its type."""
    if pa.types.is_boolean(values.type) or is_number(values.type):
        return values.cast(pa.string())
    text = as_text(values)
    if may_hold(text, b"\r", b"\n"):
        text = pc.replace_substring_regex(text, r"\r\n?|\n", " ")
    return pc.binary_join_element_wise('"', _escaped(text, '\\"'), '"', "")


def _escaped(text: Values, signs: str) -> Values:
    for sign in signs:
        if may_hold(text, sign.encode()):
            text = pc.replace_substring(text, sign, f"\\{sign}")
    return text
