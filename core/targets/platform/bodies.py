"""Fills a body's template for all rows at once. A secret stays a mark until its request is sent."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.connections.http.settings import missing_in_text
from core.targets.platform.cells import compact_json, joined
from core.targets.platform.rows import RequestRows
from core.templates import PLACEHOLDER, SECRET, values_in

_SECRET_MARK = re.compile("\0([^\0]+)\0")
"""No value can forge one: JSON escapes the NUL, and a text body refuses it."""

Parts = Iterator[pa.Array | str]


def json_items(template: Any, rows: RequestRows) -> pa.Array:
    return joined(_json_parts(template, rows), rows.size)


def whole_items(rows: RequestRows) -> pa.Array:
    """Each row as a JSON object."""
    members = [(name, iter([rows.column(name).json.fill_null("null")])) for name in rows.table.columns]
    return joined(_object_parts(members), rows.size)


def text_items(template: str, rows: RequestRows) -> pa.Array:
    return joined(_text_parts(template, str, lambda name: rows.field(name).text), rows.size)


def faults_in_text(template: str, rows: RequestRows) -> pa.Array:
    """For each row that a text body cannot hold, why not."""
    faults = pa.nulls(rows.size, pa.string())
    for name in sorted(values_in(template)):
        texts = rows.field(name).text
        has_break = pc.match_substring_regex(texts, r"[\r\n\x00]").fill_null(False)
        faults = pc.if_else(
            has_break, f"{name} holds a line break, which would start another record.", faults
        )
        faults = pc.if_else(texts.is_null(), missing_in_text(name), faults)
    return faults


def with_secrets(body: str, reveal: Callable[[str], str], is_json: bool) -> str:
    if "\0" not in body:
        return body
    return _SECRET_MARK.sub(lambda mark: _escaped(reveal(mark[1])) if is_json else reveal(mark[1]), body)


def _json_parts(template: Any, rows: RequestRows) -> Parts:
    if isinstance(template, dict):
        yield from _object_parts([(str(name), _json_parts(item, rows)) for name, item in template.items()])
    elif isinstance(template, list):
        yield from _enclosed("[", [_json_parts(item, rows) for item in template], "]")
    elif not isinstance(template, str):
        yield compact_json(template)
    elif PLACEHOLDER.fullmatch(template) and (names := values_in(template)):
        yield rows.field(names.pop()).json.fill_null("null")  # Standing alone, a value keeps its type.
    else:
        yield from _enclosed(
            '"', [_text_parts(template, _escaped, lambda name: rows.field(name).escaped)], '"'
        )


def _object_parts(members: list[tuple[str, Parts]]) -> Parts:
    return _enclosed("{", [iter([f"{compact_json(name)}:", *value]) for name, value in members], "}")


def _enclosed(start: str, items: list[Parts], end: str) -> Parts:
    yield start
    for place, item in enumerate(items):
        if place:
            yield ","
        yield from item
    yield end


def _text_parts(
    template: str, spell_fixed: Callable[[str], str], values_of: Callable[[str], pa.Array]
) -> Parts:
    """Splitting at the placeholders gives fixed text and names in turn."""
    for place, piece in enumerate(PLACEHOLDER.split(template)):
        if place % 2 == 0:
            yield spell_fixed(piece)
        elif piece.strip().startswith(SECRET):
            yield f"\0{piece.strip().removeprefix(SECRET)}\0"
        else:
            yield values_of(piece.strip())


def _escaped(text: str) -> str:
    return compact_json(text)[1:-1]
