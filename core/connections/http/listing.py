"""Finds the devices, or whatever else is listed, in an answer whose layout nobody has described."""

import json
import re
from typing import Any

from core.connections.http.messages import Answer
from core.connections.model import Choice
from core.templates import as_text

_DEEPEST = 4
_ID_NAMES = [
    re.compile(name, re.I) for name in (r"@?(?:iot\.)?id", r".*id", r".*serial.*|sn|code|key", r".*name")
]
"""The likeliest first."""


def choices_in(answer: Answer) -> list[Choice]:
    path, items = _longest_list(answer.json(), "", _DEEPEST)
    if not items:
        raise answer.unexpected("no list", "Give the address at which the API lists them.")
    if not all(isinstance(item, dict) for item in items):
        return [Choice(as_text(item), selector=path or "@") for item in items]
    name = _id_of(items)
    if name is None:
        raise answer.unexpected("a list in which no field tells the items apart", "Give another address.")
    selector = f"{path}[].{_quoted(name)}"
    return [Choice(as_text(item[name]), _described(item, name), selector=selector) for item in items]


def _longest_list(value: Any, path: str, depth: int) -> tuple[str, list[Any]]:
    if isinstance(value, list):
        return path, value
    if not (isinstance(value, dict) and depth):
        return path, []
    found = (
        _longest_list(inner, f"{path}.{_quoted(name)}".removeprefix("."), depth - 1)
        for name, inner in value.items()
    )
    return max(found, key=lambda each: len(each[1]), default=(path, []))


def _id_of(items: list[dict[str, Any]]) -> str | None:
    def tells_apart(name: str) -> bool:
        values = [item.get(name) for item in items]
        return all(type(value) in (str, int) for value in values) and len(set(values)) == len(items)

    names = list(filter(tells_apart, items[0]))
    likely = [name for pattern in _ID_NAMES for name in names if pattern.fullmatch(name)]
    return next(iter([*likely, *names]), None)


def _described(item: dict[str, Any], but: str) -> str:
    plain = {
        name: value for name, value in item.items() if name != but and isinstance(value, str | int | float)
    }
    return ", ".join(f"{name} {as_text(value)}" for name, value in list(plain.items())[:4])


def _quoted(name: str) -> str:
    """As JMESPath needs it."""
    return name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else json.dumps(name)
