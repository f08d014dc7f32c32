"""A source lays an object out as columns, such as `levels_depth`, even where it stands in for a list of one."""

from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.context import StepRun
from core.engine.state import Kind
from core.tables.json_lists import list_in
from core.tables.spelling import as_text, to_json
from core.tables.table import Table, fold, match_column

_Path = tuple[str, ...]
_NEIGHBOUR, _FIELD = "neighbour", "field"
"""A column with such a name that has had a value beside a list, as `levels_count` may, is no object's field."""


def with_lone_objects(table: Table, column: str, run: StepRun) -> Table:
    """Put each such object back, as JSON text. A row that only may hold one is a reject."""
    prefix, roles = fold(f"{column}_"), run.state[Kind.LISTS]
    names = [name for name in table.columns if fold(name).startswith(prefix)]
    if names and run.state[Kind.TYPES] and not match_column(column, table.columns):
        table = table.with_column(column, pa.nulls(len(table)))
    if not (names and len(table)):
        return table
    lists = table.column(column)
    if not (lists.type in (pa.string(), pa.null()) or pa.types.is_list(lists.type)):
        return table
    for name in names:
        if table.data[name].filter(lists.is_valid()).drop_null():
            roles[name] = _NEIGHBOUR
    bare = table.data.select(names).filter(lists.is_null())
    if any(values.null_count < len(values) for values in bare.columns):
        texts = as_text(lists).to_pylist()
        found = (path for text in texts for member in list_in(text) or () for path in _paths(member))
        paths = {fold("_".join(path)): path for path in dict.fromkeys(found)}
        known = {fold(name).removeprefix(prefix) for name in run.state[Kind.TYPES]} | paths.keys()
        members = {name for name in names if fold(name).removeprefix(prefix) in known}
        rows = pc.indices_nonzero(lists.is_null().combine_chunks()).to_pylist()
        reasons: list[str | None] = [None] * len(table)
        for row, values in zip(rows, bare.to_pylist(), strict=True):
            given = [name for name, value in values.items() if value is not None]
            fields = [name for name in given if name in members or roles.get(name) != _NEIGHBOUR]
            if members.intersection(fields) and _NEIGHBOUR not in map(roles.get, fields):
                texts[row] = to_json([_nested({name[len(prefix) :]: values[name] for name in fields}, paths)])
                roles.update(dict.fromkeys(fields, _FIELD))
            elif fields:
                reasons[row] = (
                    f"{column} is no list, and {fields[0]} may be a field of an object in its place; "
                    "if it is not, `filter` can leave such rows out"
                )
        table = table.with_column(table.find(column), pa.array(texts, pa.string()))
        table = run.rejects.sift(table, pa.array(reasons, pa.string()))
    return table.drop([name for name in names if roles.get(name) == _FIELD])


def _paths(value: Any, path: _Path = ()) -> Iterator[_Path]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _paths(inner, (*path, name))
    elif path:
        yield path


def _nested(fields: Mapping[str, Any], paths: Mapping[str, _Path]) -> dict[str, Any]:
    """Nested as the lists' members are, or their `at.x` and this `at_x` would be two columns."""
    whole: dict[str, Any] = {}
    for name, value in fields.items():
        *outer, last = paths.get(fold(name), (name,))
        if any(fold("_".join(outer[: at + 1])) in map(fold, fields) for at in range(len(outer))):
            outer, last = [], name  # Here, what holds it elsewhere is a plain value.
        holder = whole
        for part in outer:
            holder = holder.setdefault(part, {})
        holder[last] = value
    return whole
