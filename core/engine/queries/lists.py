"""Lists of several shapes are JSON text. Where SQL takes such a column for a list, it must not count its letters."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

import pyarrow as pa

from core.engine.context import StepRun
from core.engine.state import Kind
from core.tables import sql
from core.tables.json_lists import holds_lists
from core.tables.table import Table, match_column

_MAY_TAKE_LISTS = re.compile(r"\[|\b(len|length|contains|unnest|list_\w+|array_\w+)\s*\(", re.IGNORECASE)
_OF_LISTS = re.compile(r"len|unnest|list_(?!value|pack)\w+|array_(?!agg|value)\w+")
_OF_TEXT_TOO = ("length", "contains")
"""These go on meaning text, as in the body of an answer, unless the step has seen the column with a list's type."""
_TYPED, _TEXT = "typed", "text"


def with_lists(select: str, tables: Iterable[Table], run: StepRun) -> str:
    """`len(faults)` becomes `len(faults::JSON::VARCHAR[])`, which fails on a value that is no list."""
    if not (_MAY_TAKE_LISTS.search(select) and (names := _taken_for_lists(select))):
        return select
    # It is remembered, since a later poll may bring nothing but a word such as none.
    seen, texts = run.state[Kind.LISTS], set()
    for table in tables:
        for name in (name for name in names if match_column(name, table.columns)):
            values = table.column(name)
            if pa.types.is_list(values.type):
                seen[name] = _TYPED
            elif values.type == pa.string():
                texts.add(name)
                if name not in seen and holds_lists(values):
                    seen[name] = _TEXT
    listed = frozenset(texts & seen.keys())
    typed = frozenset(name for name in listed if seen[name] == _TYPED)
    return _rewritten(select, listed, typed) if listed else select


@lru_cache(maxsize=1024)
def _taken_for_lists(select: str) -> frozenset[str]:
    return frozenset(name for name, _, _ in _uses(sql.parse_select(select)))


@lru_cache(maxsize=1024)
def _rewritten(select: str, listed: frozenset[str], typed: frozenset[str]) -> str:
    tree = sql.parse_select(select)
    for name, function, column in list(_uses(tree)):
        if name in (typed if function in _OF_TEXT_TOO else listed):
            converted = sql.parse_select("SELECT CAST(CAST(x AS JSON) AS VARCHAR[])")["select_list"][0]
            converted["child"]["child"] = dict(column)
            column.clear()
            column.update(converted)
    return sql.unparse(tree)


def _uses(tree: sql.Tree) -> Iterator[tuple[str, str, sql.Tree]]:
    """The columns that come first in a function of lists, each with its name and the function's."""
    for node in sql.walk(tree):
        if node.get("class") in ("FUNCTION", "OPERATOR"):
            function = node.get("function_name", node["type"]).lower()
            operands = node.get("children") or [each["expression"] for each in node.get("arguments", ())]
            takes_lists = function in _OF_TEXT_TOO or _OF_LISTS.fullmatch(function)
            if takes_lists and operands and operands[0]["class"] == "COLUMN_REF":
                yield operands[0]["column_names"][-1].lower(), function, operands[0]
