"""The usual ways in which an answer says that it is not the last page."""

import re
from collections.abc import Iterator
from typing import Any

from core.connections.http.messages import Answer
from core.errors import PipedeckError

_NEXT = re.compile(
    r"(@\w+\.)?next[_-]?(page)?[_-]?(url|link|token|cursor|offset)?|(has_?)?more|has_?next(_?page)?", re.I
)
_PAGES = re.compile(r"(total|num|n)?[_-]?pages|page_?count|last_?page", re.I)
_ROWS = re.compile(r"total[_-]?(count|results|items|records|rows|elements|entries)?", re.I)
_DEPTH = 3

Fields = dict[tuple[str, ...], Any]


def next_link(answer: Answer) -> str | None:
    links = answer.response.links.values()
    return next((link["url"] for link in links if "next" in link.get("rel", "").lower().split()), None)


def require_end(answer: Answer, rows: int | None) -> None:
    """Fail if the answer names a next page or, when its number of `rows` is given, counts more than it holds."""
    fields = dict(_fields(answer.json() if answer.is_json else None, ()))
    if offered := _named_page(answer, fields) or (rows and _counted_pages(answer, fields, rows)):
        raise PipedeckError(
            f"{answer.place} has a next page, which this step would not read.",
            f"Set `paging: {offered}`, or `paging: {{one_page: true}}` if the first is enough.",
        )


def _counted_pages(answer: Answer, fields: Fields, rows: int) -> str | None:
    counts = {path[-1]: value for path, value in fields.items() if type(value) is int}
    if not any(isinstance(value, list) and len(value) == rows for value in fields.values()):
        return None  # The fields are a row's own.
    if (stated := answer.headers.get("x-total-count", "")).isdecimal():
        counts["total"] = int(stated)
    if any(_PAGES.fullmatch(name) and count > 1 for name, count in counts.items()):
        return "{page: PARAMETER}"
    if any(_ROWS.fullmatch(name) and count > rows for name, count in counts.items()):
        return "{offset: PARAMETER}"
    return None


def _named_page(answer: Answer, fields: Fields) -> str | None:
    """The `paging` that would seem to lead on from this answer."""
    if next_link(answer):
        return "{link_header: true}"
    for path, value in fields.items():
        if (
            value
            and not isinstance(value, list)
            and _NEXT.fullmatch(path[-2] if path[1:] and path[-1] == "href" else path[-1])
        ):
            where = ".".join(name if name.isidentifier() else f'"{name}"' for name in path)
            if value is True:
                return f"{{page: PARAMETER, more: '{where}'}}"
            is_address = isinstance(value, str) and value.startswith(("http", "/", "?"))
            return f"{{next_url: '{where}'}}" if is_address else f"{{token: '{where}', param: PARAMETER}}"
    return None


def _fields(document: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The lists, and the plain values around them."""
    if isinstance(document, dict) and len(path) < _DEPTH:
        for name, value in document.items():
            yield from _fields(value, (*path, name))
    elif isinstance(document, list) or (path and isinstance(document, str | int)):
        yield path, document
