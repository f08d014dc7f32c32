"""Finds the records in a nested document, JSON or XML, and lays them out as a table."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Any

import pyarrow as pa

from core.errors import PipedeckError
from core.formats.grid.cells import MOMENT, kinds_of
from core.formats.notes import notes_in_document
from core.formats.raw import Hints, RawRows, column_of, numbered, unique_names
from core.lists import as_list

DEEPEST = 64
_MOST_COLUMNS = 10_000
_SAMPLE = 20
EACH_FIELD = "*"
"""In a path, this passes through every field of an object. The field's name becomes the column `key`."""
_NAMING = re.compile(r"(id|name|code|label|serial|parameter|units?)(_value)?$", re.I)

Record = dict[str, Any]
Path = tuple[str, ...]


def too_deep() -> PipedeckError:
    return PipedeckError(
        f"The document is nested more than {DEEPEST} levels deep.", "Check that it is the right file."
    )


def described(
    data: pa.Table, document: Any, path: str | None, hints: Hints | None = None
) -> Iterable[RawRows]:
    """The records in batches, with what the fields around them say."""
    notes, hints = notes_in_document(document), hints or Hints()
    zone = notes.zone
    if zone and (not zone.is_firm or (data.num_rows == 1 and not path)):
        zone = None  # A request's start, or the zone of a lone record's subject, says nothing of the times.
    elif zone and re.fullmatch(r"-?\d{3,}", zone.text) and int(zone.text) % 900 == 0:
        zone = None  # Seconds by which a city's clocks differ, beside times that are in UTC.
    units = {**notes.unit_of_value(data.column_names), **_units_beside(document, path), **hints.units}
    hints = replace(hints, zone=zone, units=units, missing=notes.missing)
    return numbered(data, hints, {"records": path}, notes.labels)


def _units_beside(document: Any, path: str | None) -> dict[str, str]:
    """From an object such as `units` or `hourly_units`, which has a unit for each column."""
    found = document.get(f"{path}_units", document.get("units")) if isinstance(document, dict) else None
    units = found.items() if isinstance(found, dict) else ()
    return {name: unit for name, unit in units if unit and isinstance(unit, str)}


def table_of(records: Sequence[Any]) -> pa.Table:
    """One row for each record. A nested object's fields become columns such as `location_lat`; lists stay."""
    if records and all(isinstance(record, list) for record in records):
        records = [{f"column_{at}": value for at, value in enumerate(record, 1)} for record in records]
    objects = [record if isinstance(record, dict) else {"value": record} for record in records]
    columns = list(_columns(objects, "", 1))
    return pa.Table.from_arrays([column for _, column in columns], unique_names(name for name, _ in columns))


def _columns(objects: Sequence[Record], prefix: str, depth: int) -> Iterator[tuple[str, pa.Array]]:
    keys = dict.fromkeys(chain.from_iterable(objects))
    if len(keys) > _MOST_COLUMNS:
        raise PipedeckError(f"The records have over {_MOST_COLUMNS:,} different fields.", "Set `records`.")
    for key, *others in _spellings(keys, objects):
        values = list(map(dict.get, objects, repeat(key)))
        for other in others:
            values = list(map(dict.get, objects, repeat(other), values))
        kinds = set(map(type, values))
        if kinds & {dict, list}:
            _check_depth(values, depth)
        if dict in kinds:
            nested = [value if isinstance(value, dict) else {} for value in values]
            yield from _columns(nested, f"{prefix}{key}_", depth + 1)
            values = [None if isinstance(value, dict) else value for value in values]
        if dict not in kinds or kinds - {dict, type(None)}:
            yield f"{prefix}{key}", column_of(values)


def _spellings(keys: Collection[str], objects: Sequence[Record]) -> list[list[str]]:
    """The names of each field. Those that differ only in letter case are one field, unless a record has both."""
    alike: dict[str, list[str]] = {}
    for key in keys:
        alike.setdefault(str(key).casefold(), []).append(key)
    twins = (names for names in alike.values() if len(names) > 1)
    apart = {
        name for names in twins if any(len(each.keys() & names) > 1 for each in objects) for name in names
    }
    groups = ([key] if key in apart else alike[str(key).casefold()] for key in keys)
    return list({names[0]: names for names in groups}.values())


def _check_depth(values: list[Any], depth: int) -> None:
    while values := [item for value in values for item in _members(value) if isinstance(item, dict | list)]:
        if (depth := depth + 1) > DEEPEST:
            raise too_deep()


def _members(value: Any) -> Any:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list) else ()


def as_records(value: Any) -> list[Any]:
    """A list is the records. Parallel lists are their columns. Anything else is one record."""
    if isinstance(value, list):
        return value
    if isinstance(value, dict) and list in map(type, value.values()):
        if _is_column_arrays(value):
            return [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]
        if (named := _named_rows(value)) is not None:
            return named
    return [] if value is None else [value]


def _is_column_arrays(value: Record) -> bool:
    lists = list(value.values())
    are_lists = len(lists) > 1 and all(isinstance(item, list) for item in lists)
    return (
        are_lists and len(set(map(len, lists))) == 1 and not any(_members(item[0]) for item in lists if item)
    )


def _named_rows(value: Record) -> list[Record] | None:
    """Rows as lists, beside one list of the columns' names."""
    names: list[Any] = next(
        (value[key] for key in ("columns", "fields", "headers") if isinstance(value.get(key), list)), []
    )
    rows = next((value[key] for key in ("data", "rows", "values") if isinstance(value.get(key), list)), None)
    if rows is None or not names or not all(isinstance(name, str) for name in names):
        return None
    if not all(isinstance(row, list) and len(row) == len(names) for row in rows):
        return None
    return [dict(zip(names, row, strict=True)) for row in rows]


def records_at(
    node: Any, path: Path, carry: Sequence[str] | None, around: Mapping[str, Any] = {}
) -> list[Any]:
    """The records at a path that may pass through lists, each with the fields to `carry` from around it.

    With `carry` None, those are the fields of the list members on the way that tell the groups apart.
    """
    if not path:
        records = as_records(node)
        return [_with(record, around) for record in records] if around else records
    members = [member for member in as_list(node) if isinstance(member, dict)]
    if path[0] == EACH_FIELD:
        fields = (field for member in members for field in member.items())
        return [
            record
            for key, value in fields
            for record in records_at(value, path[1:], carry, {**around, "key": key})
        ]
    if carry is None and isinstance(node, list):
        carried = _telling_fields(members, path)
    else:
        carried = [_carried(member, carry or (), path[0]) for member in members]
    found = []
    for member, own in zip(members, carried, strict=True):
        found += records_at(member.get(path[0]), path[1:], carry, {**around, **own})
    return found


def _telling_fields(members: Sequence[Record], path: Path) -> list[Record]:
    """Each member's plain fields and, if those leave two members alike, the names and units nested in it."""
    onward = path[0]
    plain = [
        {key: value for key, value in member.items() if key != onward and not isinstance(value, dict | list)}
        for member in members
    ]
    if len({tuple(fields.items()) for fields in plain}) == len(members):
        return plain
    inner: list[Any] = [member.get(onward) for member in members]
    if len(path) > 1 and all(isinstance(each, dict) for each in inner):
        # A member may only wrap the element that has the name.
        plain = [own | more for own, more in zip(plain, _telling_fields(inner, path[1:]), strict=True)]
    nested = [dict(_nested_fields(member, (), onward)) for member in members]
    return [
        own | {"_".join(keys): value for keys, value in fields.items() if _NAMING.search("_".join(keys))}
        for own, fields in zip(plain, nested, strict=True)
    ]


def _nested_fields(node: Record, path: Path, onward: str) -> Iterator[tuple[Path, Any]]:
    for key, value in node.items():
        if isinstance(value, dict) and len(path) < 3 and (path or key != onward):
            yield from _nested_fields(value, (*path, key), onward)
        elif path and not isinstance(value, dict | list):
            yield (*path, key), value


def _carried(member: Record, carry: Sequence[str], onward: str) -> Record:
    """A name that is not a path from the member may be that of a field nested in it."""
    carried = {}
    for name in carry:
        found = records_at(member, tuple(name.split(".")), ())
        found = found or [value for path, value in _nested_fields(member, (), onward) if path[-1] == name]
        if found and name != onward:
            carried[name.replace(".", "_")] = found[0]
    return carried


def _with(record: Any, around: Mapping[str, Any]) -> Record:
    fields = record if isinstance(record, dict) else {"value": record}
    return {f"parent_{key}" if key in fields else key: value for key, value in around.items()} | fields


@dataclass(frozen=True)
class _Candidate:
    path: Path
    size: int
    has_time: bool


def find_records(document: Any) -> Path:
    """The path of the largest outermost list, unless the readings are in a list within it."""
    if isinstance(document, list) and not _holds_series(document):
        return ()
    candidates = list(_candidates([document], ()))
    if candidates:
        return max(candidates, key=lambda found: found.size * (10 if found.has_time else 1)).path
    path: list[str] = []
    while (
        isinstance(document, dict)
        and len(document) == 1
        and isinstance(inner := next(iter(document.values())), dict)
    ):
        path += document
        document = inner
    return tuple(path)


def _candidates(nodes: list[Any], path: Path) -> Iterator[_Candidate]:
    if len(path) > DEEPEST:
        raise too_deep()
    tables = [rows for node in nodes if node is not None and (rows := as_records(node)) != [node]]
    records = [record for rows in tables for record in rows]
    is_table = bool(tables) and all(isinstance(record, dict | list) for record in records[:_SAMPLE])
    if is_table and not _holds_series(records):
        yield _Candidate(path, len(records) * len(records[0]) if records else 0, _has_time(records))
        return
    objects = [item for item in (records if tables else nodes)[:1000] if isinstance(item, dict)]
    for key in dict.fromkeys(key for item in objects for key in item):
        found = _candidates(
            [item[key] for item in objects if isinstance(item.get(key), dict | list)], (*path, key)
        )
        # An empty list within one record, such as its tags, is not an empty answer.
        yield from (each for each in found if each.size or _NAME_OF_RECORDS.search(each.path[-1]))


_NAME_OF_RECORDS = re.compile(
    r"data|result|record|item|row|reading|value|feature|observation|measure|series", re.I
)


def _holds_series(records: Sequence[Any]) -> bool:
    """Whether records without a time of their own each hold a list of timed ones, as sensors hold readings."""
    objects = [record for record in records[:_SAMPLE] if isinstance(record, dict)]
    inner = (found for record in objects for key in record for found in _candidates([record[key]], (key,)))
    return not _has_time(objects) and any(found.has_time for found in inner)


def _has_time(records: Sequence[Any]) -> bool:
    return any(MOMENT in kinds_of(_texts(record, 2)) for record in records[:_SAMPLE])


def _texts(value: Any, depth: int) -> Iterator[str]:
    for member in _members(value):
        if isinstance(member, str):
            yield member
        elif isinstance(member, dict) and depth > 1:
            yield from _texts(member, depth - 1)
