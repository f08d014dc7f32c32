"""The text in a column, at any depth of lists and objects."""

from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


class Texts(NamedTuple):
    name: str
    """That of the nearest field."""
    values: pa.Array
    bounds: pa.Array
    """Where the values of each row start, and where the last end."""


def with_texts(
    values: pa.Array, change: Callable[[Texts], pa.Array], name: str = "", bounds: pa.Array | None = None
) -> pa.Array:
    """`change` gets each array of text, in a fixed order."""
    kind = values.type
    if not may_hold_text(kind):
        return values
    bounds = pa.arange(0, len(values) + 1) if bounds is None else bounds
    if kind in _TEXT_TYPES:
        return change(Texts(name, values, bounds))
    if pa.types.is_dictionary(kind):
        return with_texts(values.dictionary_decode(), change, name, bounds)
    if pa.types.is_struct(kind) and kind.num_fields:
        fields = zip(values.flatten(), kind.names, strict=True)
        changed = [with_texts(field, change, own, bounds) for field, own in fields]
        return pa.StructArray.from_arrays(changed, kind.names, mask=values.is_null())
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_map(kind):
        # In a copy the offsets start at 0, which a mask needs, and a missing list has no items.
        whole = values.take(pa.arange(0, len(values)))
        inner = with_texts(whole.values, change, name, whole.offsets.take(bounds))
        members = inner.flatten() if pa.types.is_map(kind) else [inner]
        return type(whole).from_arrays(whole.offsets, *members, mask=whole.is_null())
    return values


def texts_in(values: pa.Array, name: str = "") -> list[Texts]:
    found = []

    def note(texts: Texts) -> pa.Array:
        found.append(texts)
        return texts.values

    with_texts(values, note, name)
    return found


def may_hold_text(kind: pa.DataType) -> bool:
    return kind in _TEXT_TYPES or pa.types.is_nested(kind) or pa.types.is_dictionary(kind)


def may_match(texts: pa.Array, pattern: str) -> bool:
    """Few columns hold a secret, and one search of all their text is far quicker than one for each row."""
    present = texts.drop_null()
    whole = pc.binary_join(pa.ListArray.from_arrays([0, len(present)], present), pa.scalar("", texts.type))
    return bool(pc.match_substring_regex(whole, pattern)[0].as_py())
