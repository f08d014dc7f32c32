"""The type that a column's lists had, or would have had, before the column became JSON text."""

import json
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from core.formats.raw import column_of
from core.tables.json_lists import list_in
from core.tables.schemas import merge_schemas

NO_MEMBERS = pa.list_(pa.null())


def wider(known: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    """The type of list that holds both, if there is one."""
    if known == other:
        return known
    [both] = merge_schemas(pa.schema([("list", known)]), pa.schema([("list", other)])).types
    return both if pa.types.is_list(both) else None


def settle(known: pa.DataType, texts: Iterable[str]) -> tuple[pa.DataType, set[str]]:
    """The type, widened by each list that agrees with it, and the texts that it cannot hold exactly."""
    lists, misfits = {}, set()
    for text in texts:
        members = list_in(text)
        if members is not None and (both := wider(known, column_of([members]).type)):
            known, lists[text] = both, members
        else:
            misfits.add(text)
    if not _holds(known, list(lists.values())):
        misfits |= {text for text, members in lists.items() if not _holds(known, [members])}
    return known, misfits


def _holds(kind: pa.DataType, lists: list[Any]) -> bool:
    try:
        pa.array(lists, kind)
    except (pa.ArrowException, OverflowError):  # A whole number is too long for a decimal.
        return False
    return True


def structure(kind: pa.DataType) -> str:
    """As DuckDB's `json_transform` takes it."""
    return json.dumps(_structure(kind))


def _structure(kind: pa.DataType) -> Any:
    if pa.types.is_list(kind):
        return [_structure(kind.value_type)]
    if pa.types.is_struct(kind):
        return {field.name: _structure(field.type) for field in kind} or "JSON"
    if pa.types.is_integer(kind):
        return "BIGINT"
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return "DOUBLE"
    return {pa.bool_(): "BOOLEAN", pa.null(): "NULL"}.get(kind, "VARCHAR")
