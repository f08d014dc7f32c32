"""Lists of several shapes are JSON text. Where SQL takes such a column for a list, it gets the lists as they were."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, MutableMapping
from enum import Enum, auto
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.context import StepRun
from core.engine.queries.members import NO_MEMBERS, settle, structure, wider
from core.engine.state import Kind
from core.tables import sql
from core.tables.json_lists import holds_lists, list_in
from core.tables.spool import Spool
from core.tables.table import Table, match_column

_MAY_TAKE_LISTS = re.compile(
    r"\[|\|\||\b(len|length|contains|max|min|unnest|list_\w+|array_\w+)\s*\(", re.IGNORECASE
)
_OF_LISTS = re.compile(r"len|unnest|list_(?!value|pack)\w+|array_(?!agg|value)\w+")
_OF_TEXT_TOO = ("length", "contains", "||", "max", "min")
"""These go on meaning text, as in the body of an answer, unless the step has seen the column with a list's type."""
_COUNTS = ("len", "length", "array_length")
_SEARCHES = re.compile(r"(list_|array_)?(contains|has|position|indexof)")
_PICKS = ("array_extract", "list_extract", "list_element")
_WORD = re.compile(r"(?!(true|false)$)[a-z]", re.IGNORECASE)
_SHAPE = "CASE WHEN json_valid(x) THEN json_structure(x)::VARCHAR ELSE '' END"
_TYPED, _TEXT = "typed", "text"


class _Need(Enum):
    """What a function must know of the members."""

    NOTHING = auto()
    """It counts them, or looks for a word."""
    SPELLING = auto()
    """It picks one, which is the result or is cast at once."""
    TYPE = auto()


class _Use(NamedTuple):
    name: str
    column: sql.Tree
    need: _Need
    may_mean_text: bool


class _Column:
    """What a step knows of a column's lists. It is remembered, since a poll may bring only a word such as none."""

    def __init__(self, name: str, memory: MutableMapping[str, Any]) -> None:
        self._name, self._memory, self._key = name, memory, f"{name}[]"
        self.texts: list[pa.ChunkedArray] = []

    def see(self, values: pa.ChunkedArray) -> None:
        if pa.types.is_list(values.type):
            self._memory[self._name] = _TYPED
            self._remember(wider(self._kind, values.type) or values.type)
        elif values.type == pa.string():
            self.texts.append(values)
            if self._name not in self._memory and holds_lists(values):
                self._memory[self._name] = _TEXT

    def is_converted(self, use: _Use) -> bool:
        seen = self._memory.get(self._name)
        return bool(self.texts) and (seen == _TYPED or (seen == _TEXT and not use.may_mean_text))

    def conversion(self, need: _Need) -> str:
        """SQL that makes a list of `x`, and fails on a value that would not give what it gave as a list."""
        if need is _Need.NOTHING or (need is _Need.SPELLING and self._began_with_text):
            return "CAST(CAST(x AS JSON) AS VARCHAR[])"
        kind, misfits = self._settled
        value = "x"
        if misfits:
            why = (
                f", which is not a list of the column's type, {structure(kind)}. Leave such rows out with "
                f"`filter`, or take all members as text with {sql.quote(self._name)}::JSON::VARCHAR[]»"
            )
            # TRY refuses error(), so a failed cast carries the reason.
            refusal = f"{_literals([f'«{self._name} is '])} || left(x, 60) || {_literals([why])}"
            value = (
                f"CASE WHEN {_telling(misfits, self._distinct)} THEN ({refusal})::INTEGER::VARCHAR ELSE x END"
            )
        return f"json_transform({value}, {_literals([structure(kind)])})"

    @cached_property
    def _distinct(self) -> list[str]:
        return list(dict.fromkeys(t for each in self.texts for t in pc.unique(each).drop_null().to_pylist()))

    @cached_property
    def _settled(self) -> tuple[pa.DataType, set[str]]:
        kind, misfits = settle(self._kind, self._distinct)
        self._remember(kind)
        return kind, misfits

    @property
    def _began_with_text(self) -> bool:
        """A member that is picked keeps the type of the first, as a source's column does. A mixture is text."""
        key = f"{self._name}[1]"
        if key not in self._memory:
            kind = self._kind
            if kind == NO_MEMBERS:
                if not (first := next(filter(_has_members, self._distinct), None)):
                    return False
                kind, _ = settle(kind, [first])
            self._memory[key] = kind in (NO_MEMBERS, pa.list_(pa.string()))
        return bool(self._memory[key])

    @property
    def _kind(self) -> pa.DataType:
        stored = self._memory.get(self._key)
        return pa.ipc.read_schema(pa.py_buffer(b64decode(stored))).types[0] if stored else NO_MEMBERS

    def _remember(self, kind: pa.DataType) -> None:
        if kind != self._kind:
            self._memory[self._key] = b64encode(pa.schema([("list", kind)]).serialize()).decode()
            if self._memory.get(self._name) == _TYPED:
                self._memory.pop(f"{self._name}[1]", None)


def with_lists(select: str, inputs: Iterable[Table | Spool], run: StepRun) -> str:
    """`list_max(levels)` becomes `list_max(json_transform(levels, '["BIGINT"]'))`, if `levels` is now text."""
    if not (_MAY_TAKE_LISTS.search(select) and (names := _taken_for_lists(select))):
        return select
    columns = {name: _Column(name, run.state[Kind.LISTS]) for name in names}
    for table in (table for rows in inputs for table in _tables_with_lists(rows, names)):
        for name in (name for name in names if match_column(name, table.columns)):
            columns[name].see(table.column(name))
    conversions = tuple(
        columns[use.name].conversion(use.need) if columns[use.name].is_converted(use) else None
        for use in _known_uses(select)
    )
    return _rewritten(select, conversions) if any(conversions) else select


def _tables_with_lists(rows: Table | Spool, names: set[str]) -> Iterable[Table]:
    """A spool may lie on disk, so it is not read for a column of numbers, as in `max(level)`."""
    if isinstance(rows, Table):
        return [rows]
    found = filter(None, (match_column(name, rows.columns) for name in names))
    kinds = (rows.schema.field(name).type for name in found)
    return rows.tables() if any(kind == pa.string() or pa.types.is_list(kind) for kind in kinds) else ()


def _telling(misfits: set[str], texts: list[str]) -> str:
    """SQL for whether `x` is a misfit. Shapes tell nearly all, and thousands of literals would take minutes."""
    with sql.cursor() as connection:
        found = connection.from_arrow(pa.table({"x": texts})).project(f"x, {_SHAPE}").fetchall()
    sound = {shape for text, shape in found if text not in misfits}
    alike = [text for text, shape in found if text in misfits and shape in sound]
    test = f"{_SHAPE} NOT IN ({_literals(sound)})" if sound else "true"
    return f"x IS NOT NULL AND ({test}{f' OR x IN ({_literals(alike)})' if alike else ''})"


def _has_members(text: str) -> bool:
    return any(member is not None for member in list_in(text) or ())


def _literals(texts: Iterable[str]) -> str:
    return ", ".join(
        "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'" for text in sorted(texts)
    )


def _taken_for_lists(select: str) -> set[str]:
    return {use.name for use in _known_uses(select)}


@lru_cache(maxsize=1024)
def _known_uses(select: str) -> tuple[_Use, ...]:
    return tuple(_uses(sql.parse_select(select)))


@lru_cache(maxsize=128)
def _rewritten(select: str, conversions: tuple[str | None, ...]) -> str:
    """`conversions` has one entry for each use."""
    tree = sql.parse_select(select)
    for use, conversion in zip(list(_uses(tree)), conversions, strict=True):
        if conversion:
            converted = sql.parse_select(f"SELECT {conversion}")["select_list"][0]
            for node in [node for node in sql.walk(converted) if node.get("class") == "COLUMN_REF"]:
                node["column_names"] = use.column["column_names"]
            use.column.clear()
            use.column.update(converted)
    return sql.unparse(tree)


def _uses(tree: sql.Tree) -> Iterator[_Use]:
    """The columns that functions of lists are given."""
    casts = (node["child"] for node in sql.walk(tree) if node.get("class") == "CAST")
    results = {id(node) for node in (*tree.get("select_list", ()), *casts)}
    for node in sql.walk(tree):
        if node.get("class") not in ("FUNCTION", "OPERATOR"):
            continue
        function = node.get("function_name", node["type"]).lower()
        if not (function in _OF_TEXT_TOO or _OF_LISTS.fullmatch(function)):
            continue
        operands = node.get("children") or [each["expression"] for each in node.get("arguments", ())]
        need = _Need.SPELLING if function in _PICKS and id(node) in results else _Need.TYPE
        if function in _COUNTS or (_SEARCHES.fullmatch(function) and any(map(_is_word, operands))):
            need = _Need.NOTHING
        for place, operand in enumerate(operands):
            if operand["class"] == "COLUMN_REF":
                name = operand["column_names"][-1].lower()
                yield _Use(name, operand, need, may_mean_text=place > 0 or function in _OF_TEXT_TOO)


def _is_word(operand: sql.Tree) -> bool:
    """Text that no number or boolean is spelled as."""
    return bool(_WORD.match(operand.get("literal", {}).get("text", "")))
