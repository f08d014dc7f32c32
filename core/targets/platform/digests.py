"""Digests of values and of rows. They are stored, so the text that is hashed must never change."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.templates import as_json

_spelled = json.JSONEncoder(sort_keys=True, check_circular=False).encode


def digest(value: Any, size: int = 16) -> str:
    return blake2b(_spelled(_levelled(value)).encode(), digest_size=size).hexdigest()


def digests(texts: pa.Array, size: int) -> list[bytes]:
    return [blake2b(text, digest_size=size).digest() for text in texts.cast(pa.binary()).to_pylist()]


def _levelled(value: Any) -> Any:
    """The same for 20 and 20.0, and with or without an empty field: columns widen, and come and go."""
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, dict):
        return {name: _levelled(item) for name, item in value.items() if item is not None}
    if isinstance(value, list):
        return list(map(_levelled, value))
    return value


@dataclass(frozen=True)
class Cells:
    """A column in JSON's types. Python converts each distinct value once, and Arrow does the rest."""

    distinct: list[Any]
    spellings: pa.Array
    codes: pa.Array
    """Each row's place among the distinct values."""

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "Cells":
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        try:
            coded = pc.dictionary_encode(column.combine_chunks(), "encode")
        except pa.ArrowNotImplementedError:  # Lists and objects.
            return cls.coded(column.to_pylist(), pa.arange(0, len(column)))
        return cls.coded(coded.dictionary.to_pylist(), coded.indices)

    @classmethod
    def coded(cls, distinct: Sequence[Any], codes: pa.Array) -> "Cells":
        values = list(map(as_json, distinct))
        texts = [None if value is None else _spelling(_levelled(value)) for value in values]
        return cls(values, pa.array(texts, pa.string()), codes)

    def take(self, rows: pa.Array) -> "Cells":
        return Cells(self.distinct, self.spellings, self.codes.take(rows))

    def at(self, row: int) -> Any:
        return self.distinct[self.codes[row].as_py()]

    @property
    def values(self) -> list[Any]:
        return list(map(self.distinct.__getitem__, self.codes.to_pylist()))

    @property
    def texts(self) -> pa.Array:
        return self.spellings.take(self.codes)


def _spelling(value: Any) -> str:
    """JSON spells a number as Python does, which is several times as quick at it."""
    return repr(value) if type(value) in (int, float) else _spelled(value)


def list_texts(items: Sequence[pa.Array]) -> pa.Array:
    """Each row's items as one JSON array."""
    joined = pc.binary_join_element_wise(*items, ", ", null_handling="replace", null_replacement="null")
    return pc.binary_join_element_wise("[", joined, "]", "")


def object_texts(fields: Mapping[str, Cells], rows: int) -> pa.Array:
    """Each row's fields as one JSON object."""
    members = [
        pc.binary_join_element_wise(f", {_spelled(name)}: ", fields[name].texts, "")
        for name in sorted(fields)
    ]
    joined = pc.binary_join_element_wise(pa.repeat("", rows), *members, "", null_handling="replace")
    return pc.binary_join_element_wise("{", pc.binary_replace_slice(joined, 0, 2, ""), "}", "")
