"""The places in a JSON or XML document that could be its records, for a person to choose from."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from core.formats.documents.records import DEEPEST, as_records, too_deep
from core.lists import as_list

_MOST_FIELDS = 200
_BARE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Repeating(NamedTuple):
    path: str
    """As `records` takes it."""
    records: list[Any]


def repeating_in_json(document: Any) -> list[Repeating]:
    return [found for found in _in_json([document], "", 0) if found.records]


def repeating_in_xml(document: dict[str, Any]) -> list[Repeating]:
    """Also an element that occurs once, since a feed with one product looks like that."""
    return list(_in_xml([document], ()))


def _in_json(nodes: list[Any], path: str, depth: int) -> Iterator[Repeating]:
    if any(isinstance(node, list) for node in nodes):
        nodes = [member for node in nodes for member in as_records(node)]
        yield Repeating(f"{path}[]" if "[]" in path else path or "@", nodes)
        path += "[]"
    elif len(nodes) == 1 and (rows := as_records(nodes[0])) != nodes:
        yield Repeating(path or "@", rows)
        return
    if depth > DEEPEST:
        raise too_deep()
    for key, values in _fields(nodes):
        name = key if _BARE_NAME.fullmatch(key) else json.dumps(key)
        yield from _in_json(values, f"{path}.{name}" if path else name, depth + 1)


def _in_xml(elements: list[Any], path: tuple[str, ...]) -> Iterator[Repeating]:
    for name, values in _fields(elements):
        children = [child for value in values for child in as_list(value)]
        if path:
            yield Repeating("/".join((*path, name)), children)
        yield from _in_xml(children, (*path, name))


def _fields(nodes: list[Any]) -> list[tuple[str, list[Any]]]:
    """Each field that has more within it, with its values in all of the nodes."""
    fields: dict[str, list[Any]] = {}
    for node in filter(lambda node: isinstance(node, dict), nodes):
        for name, value in node.items():
            if isinstance(value, dict | list):
                fields.setdefault(name, []).append(value)
    return list(fields.items())[:_MOST_FIELDS]
