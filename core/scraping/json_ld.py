"""The data that pages embed for search engines, as schema.org describes it."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

Item = dict[str, Any]

_DECODER = json.JSONDecoder(strict=False, parse_float=str, parse_int=str)
"""Numbers stay as they are written, and texts may hold line breaks, as they often do."""
_LAST_COMMA = re.compile(r",\s*[}\]]")
_TEXT_OR_LAST_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+"?)|,(?=\s*[}\]])', re.S)
"""A template that loops over offers often leaves a comma after the last."""
_STANDS_FOR_ITEM = ("@value", "name", "url", "@id")


class LinkedData:
    def __init__(self, scripts: Iterable[str]) -> None:
        self._documents: list[Any] = []
        for written in scripts:
            script = _TEXT_OR_LAST_COMMA.sub(r"\1", written) if _LAST_COMMA.search(written) else written
            with suppress(ValueError, RecursionError):
                # A broken script about the shop must not hide the product.
                self._documents.append(_DECODER.raw_decode(script, _start_of(script))[0])
        described = (item for item in _items(self._documents) if len(item) > 1)
        self._by_id = {item["@id"]: item for item in described if isinstance(item.get("@id"), str)}

    def find(self, path: str, within: Item | None = None) -> list[Any]:
        """A path starts with a type, such as Product, or else with a property. One value and a list are alike."""
        names = path.split(".")
        found: list[Any] = [within] if within is not None else list(_flat(self._documents))
        if names[0][:1].isupper():
            found = list(_items(found, names.pop(0)))
        for name in names:
            found = [value for owner in found for value in self._values(owner, name)]
        return found

    def _values(self, owner: Any, name: str) -> Iterator[Any]:
        if not isinstance(owner, dict):
            if name in _STANDS_FOR_ITEM:  # One shop has `brand: Alto`, and the next `brand: {name: Alto}`.
                yield owner
            return
        for value in _flat([owner.get(name)]):
            is_reference = isinstance(value, dict) and len(value) == 1 and isinstance(value.get("@id"), str)
            yield self._by_id.get(value["@id"], value) if is_reference else value


def as_text(value: Any) -> str:
    if isinstance(value, dict):
        value = next((value[name] for name in _STANDS_FOR_ITEM if isinstance(value.get(name), str)), value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _start_of(script: str) -> int:
    """Past a comment's or a CDATA section's opening."""
    found = re.search(r"\{|\[\s*\{", script)
    return found.start() if found else 0


def _flat(values: list[Any]) -> Iterator[Any]:
    waiting = values[::-1]
    while waiting:
        if isinstance(value := waiting.pop(), list):
            waiting += reversed(value)
        elif value is not None:
            yield value


def _items(values: list[Any], of_type: str | None = None) -> Iterator[Item]:
    """In the document's order. A product within a product, such as a related one, is not one of the page's."""
    waiting = values[::-1]
    while waiting:
        value = waiting.pop()
        if isinstance(value, list):
            waiting += reversed(value)
        elif isinstance(value, dict):
            is_of_type = of_type in (
                re.split(r"[/:#]", str(kind))[-1] for kind in _flat([value.get("@type")])
            )
            if is_of_type or of_type is None:
                yield value
            if not is_of_type:
                waiting += reversed(value.values())
