"""The usual ways in which an answer says that it is not the last page."""

import re
from collections.abc import Iterator
from typing import Any

from core.http.messages import Answer

_NEXT = re.compile(
    r"(@\w+\.)?next[_-]?(page)?[_-]?(url|link|token|cursor|offset)?|has_?(more|next(_?page)?)", re.I
)
_DEPTH = 3


def next_link(answer: Answer) -> str | None:
    links = answer.response.links.values()
    return next((link["url"] for link in links if "next" in link.get("rel", "").lower().split()), None)


def offered_paging(answer: Answer) -> str | None:
    """The `paging` that would seem to lead on from this answer. None if it shows no next page."""
    if next_link(answer):
        return "{link_header: true}"
    for path, value in _fields(answer.json() if answer.is_json else None, ()):
        if value and _NEXT.fullmatch(path[-2] if path[1:] and path[-1] == "href" else path[-1]):
            where = ".".join(name if name.isidentifier() else f'"{name}"' for name in path)
            if value is True:
                return f"{{page: PARAMETER, more: '{where}'}}"
            is_address = isinstance(value, str) and value.startswith(("http", "/", "?"))
            return f"{{next_url: '{where}'}}" if is_address else f"{{token: '{where}', param: PARAMETER}}"
    return None


def _fields(document: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The plain values around the rows."""
    if isinstance(document, dict) and len(path) < _DEPTH:
        for name, value in document.items():
            yield from _fields(value, (*path, name))
    elif path and isinstance(document, str | int):
        yield path, document
