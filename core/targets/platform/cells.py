"""Columns as text. Digests of these texts are stored, so a value's spelling must never change."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from itertools import groupby
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.templates import as_json, as_text

compact_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
sorted_json = json.JSONEncoder(sort_keys=True, check_circular=False).encode


@dataclass(frozen=True)
class Cells:
    """Each distinct value is spelled once, and Arrow hands the spellings to the rows. A missing value is null."""

    distinct: pa.Array | list[Any]
    codes: pa.Array
    """Each row's place among the distinct values."""

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "Cells":
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        try:
            coded = pc.dictionary_encode(column.combine_chunks(), "encode")
        except pa.ArrowNotImplementedError:  # Lists and objects.
            return cls(column.to_pylist(), pa.arange(0, len(column)))
        return cls(coded.dictionary, coded.indices)

    @cached_property
    def values(self) -> list[Any]:
        """The distinct values, in JSON's types."""
        return list(
            map(as_json, self.distinct if isinstance(self.distinct, list) else self.distinct.to_pylist())
        )

    def at(self, row: int) -> Any:
        return self.values[self.codes[row].as_py()]

    @cached_property
    def text(self) -> pa.Array:
        """As `{{ name }}` gives it in a text."""
        return self._spelled(as_text).take(self.codes)

    @cached_property
    def json(self) -> pa.Array:
        return self._spelled(_json_text, quote_times='"').take(self.codes)

    @cached_property
    def escaped(self) -> pa.Array:
        """As it stands within a JSON string."""
        return self._spelled(lambda value: compact_json(as_text(value))[1:-1]).take(self.codes)

    def hashes(self, label: str, numbers: int) -> list[pa.Array]:
        """Of the label and each value. The same for 20, 20.0 and "20", as a type may change while readings do not."""
        texts = pc.binary_join_element_wise(compact_json(label), self._spelled(_levelled_text), "")
        return [column.take(self.codes) for column in hashed(texts, numbers)]

    def spelled_by(self, spell: Callable[[Any], str]) -> pa.Array:
        """For each distinct value."""
        return pa.array([None if value is None else spell(value) for value in self.values], pa.string())

    def _spelled(self, spell: Callable[[Any], str], quote_times: str = "") -> pa.Array:
        """Arrow spells times and whole numbers itself, as they have the most distinct values."""
        kind = pa.null() if isinstance(self.distinct, list) else self.distinct.type
        if pa.types.is_integer(kind):
            return pc.cast(self.distinct, pa.string())
        if pa.types.is_timestamp(kind) and kind.tz and kind.unit == "us":
            texts = pc.cast(self.distinct, pa.timestamp("us")).cast(pa.string())
            texts = pc.replace_substring(pc.replace_substring(texts, ".000000", ""), " ", "T")
            return pc.binary_join_element_wise(quote_times, texts, f"Z{quote_times}", "")
        return self.spelled_by(spell)


def joined(parts: Iterable[pa.Array | str], rows: int, between: str = "") -> pa.Array:
    """Each row's parts as one text. A missing part is left empty."""
    listed: list[pa.Array | str] = []
    # Arrow's time goes by the number of parts, so fixed texts that follow each other become one.
    for is_fixed, alike in groupby(parts, lambda part: isinstance(part, str)):
        following = list(alike)
        listed += [between.join(following)] if is_fixed else following
    if all(isinstance(part, str) for part in listed):
        return pa.repeat("".join(listed), rows)
    return pc.binary_join_element_wise(*listed, between, null_handling="replace")


def hashed(texts: pa.Array, numbers: int) -> list[pa.Array]:
    """A hash of each text, as so many columns of 64-bit numbers. That of a missing text is zero."""
    size, encoded = 8 * numbers, texts.cast(pa.binary()).to_pylist()
    digests = [bytes(size) if text is None else blake2b(text, digest_size=size).digest() for text in encoded]
    return unpacked(b"".join(digests), numbers)


def summed_hashes(fields: Mapping[str, Cells], rows: int, numbers: int = 1) -> list[pa.Array]:
    """A hash of each row's labelled fields. Being a sum, it ignores the fields that have no value."""
    sums = [pa.repeat(0, rows)] * numbers
    for label, cells in fields.items():
        sums = list(map(pc.add, sums, cells.hashes(label, numbers)))
    return sums


def unpacked(records: bytes, columns: int) -> list[pa.Array]:
    """The columns of records that consist of 64-bit numbers."""
    count = len(records) // 8
    numbers = pa.Array.from_buffers(pa.int64(), count, [None, pa.py_buffer(records)])
    return [numbers.take(pa.arange(start, max(start, count), columns)) for start in range(columns)]


def packed(columns: Sequence[pa.Array | pa.ChunkedArray]) -> pa.Array:
    """Each row's 64-bit numbers as one record of bytes."""
    whole = [column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column for column in columns]
    return pc.binary_join_element_wise(*(each.view(pa.binary(8)).cast(pa.binary()) for each in whole), b"")


def digest(value: Any, size: int = 16) -> str:
    return blake2b(sorted_json(levelled(value)).encode(), digest_size=size).hexdigest()


def levelled(value: Any) -> Any:
    """The same for 20 and 20.0, and with or without an empty field: columns widen, and come and go."""
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, dict):
        return {name: levelled(item) for name, item in value.items() if item is not None}
    if isinstance(value, list):
        return list(map(levelled, value))
    return value


def _levelled_text(value: Any) -> str:
    if type(value) is float:
        return repr(levelled(value))  # As JSON would, in a fraction of the time.
    return value if isinstance(value, str) else sorted_json(levelled(value))


def _json_text(value: Any) -> str:
    return repr(value) if type(value) is float else compact_json(value)
