"""The usual ways in which an answer says that it is not the last page."""

import re
from collections.abc import Iterator
from itertools import product
from typing import Any

from core.connections.http.messages import Answer
from core.errors import PipedeckError

_NEXT = re.compile(
    r"(@\w+\.)?next_?(page|records|results)?_?(url|uri|link|token|cursor|offset|marker|key)?"
    r"|continu(e|ation_?token)|last_?evaluated_?key|(has_?)?more(_?(results|data|items|pages))?(_?available)?"
    r"|has_?next(_?page)?|(is_?)?truncated|exceeded_?transfer_?limit",
    re.I,
)
_IS_LAST = re.compile(r"is_?last(_?page)?|last_?page", re.I)
_PAGES = re.compile(r"(total|num|n)?[_-]?pages|page_?count|last_?page", re.I)
_ROWS = re.compile(
    r"total[_-]?(count|results|items|records|rows|elements|entries|size|hits|features)?"
    r"|number_?matched|num_?found|@\w+\.count",
    re.I,
)
_COUNTING_HEADERS = {
    "x-total-count": "total",
    "content-range": "total",
    "x-total-pages": "pages",
    "x-wp-totalpages": "pages",
}
_DEPTH = 5
# RFC 8288 allows ; and , inside the address and inside quotes, where httpx's parser cuts.
_LINK = re.compile(r'<([^>]*)>((?:"(?:\\.|[^"\\])*"|[^,"<])*)')
_LINK_PARAMETER = re.compile(r';\s*([\w*-]+)\s*=\s*(?:"((?:\\.|[^"\\])*)"|([^\s;]*))')

Fields = dict[tuple[str, ...], Any]


def next_link(answer: Answer) -> str | None:
    for target, parameters in _LINK.findall(answer.headers.get("link", "")):
        for name, quoted, bare in _LINK_PARAMETER.findall(parameters):
            if name.lower() == "rel" and "next" in (quoted or bare).lower().split():
                return str(target)
    return None


def require_end(answer: Answer, rows: int | None) -> None:
    """Fail if the answer names a next page or, when its number of `rows` is given, counts more than it holds."""
    fields = dict(_fields(answer.json() if answer.is_json else None, ()))
    if offered := _named_page(answer, fields) or (rows and _counted_pages(answer, fields, rows)):
        raise PipedeckError(
            f"{answer.place} has a next page, which this step would not read.",
            f"Set `paging: {offered}`, or `paging: {{one_page: true}}` if the first is enough.",
        )


def stated_totals(answer: Answer, rows: int) -> list[int]:
    """What a page with so many `rows` gives as the number of rows on all pages."""
    fields = dict(_fields(answer.json() if answer.is_json else None, ()))
    return [count for name, count in _counts(answer, fields, rows).items() if _ROWS.fullmatch(name)]


def _counts(answer: Answer, fields: Fields, rows: int) -> dict[str, int]:
    counts = {path[-1]: value for path, value in fields.items() if type(value) is int}
    if not any(isinstance(value, list) and len(value) == rows for value in fields.values()):
        return {}  # The fields are a row's own.
    for header, name in _COUNTING_HEADERS.items():
        stated = answer.headers.get(header, "")
        if (count := stated.rpartition("/")[2]).isdecimal() and not stated.startswith("bytes"):
            counts[name] = int(count)
    return counts


def _counted_pages(answer: Answer, fields: Fields, rows: int) -> str | None:
    counts = _counts(answer, fields, rows)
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
        where = ".".join(name if name.isidentifier() else f'"{name}"' for name in path)
        if isinstance(value, list):
            if link := _next_in_links(path, value):
                return f'{{next_url: "{where}{link}"}}'
        elif value is False and _IS_LAST.fullmatch(path[-1]):
            return f"{{page: PARAMETER, more: '!({where})'}}"
        elif value and _names_next(path, value):
            if value is True:
                return f"{{page: PARAMETER, more: '{where}'}}"
            is_address = isinstance(value, str) and value.startswith(("http", "/", "?"))
            return f"{{next_url: '{where}'}}" if is_address else f"{{token: '{where}', param: PARAMETER}}"
    return None


def _names_next(path: tuple[str, ...], value: Any) -> bool:
    if path == ("offset",):  # Airtable's is a token. A number only repeats what was asked for.
        return isinstance(value, str) and not value.isdecimal()
    is_wrapped = len(path) > 1 and path[-1] in ("href", "url", "link", "after")
    return bool(_NEXT.fullmatch(path[-2 if is_wrapped else -1].replace("-", "_")))


def _next_in_links(path: tuple[str, ...], links: list[Any]) -> str | None:
    """The expression for the next address in a list such as OGC's `links: [{rel: next, href: …}]`."""
    if not path or path[-1].strip("_").lower() not in ("links", "link"):
        return None
    for link in links:
        for relation, target in product(("rel", "relation"), ("href", "url")):
            if isinstance(link, dict) and link.get(relation) == "next" and link.get(target):
                return f"[?{relation}=='next'].{target} | [0]"
    return None


def _fields(document: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The lists, and the plain values around them."""
    if isinstance(document, dict) and len(path) < _DEPTH:
        for name, value in document.items():
            yield from _fields(value, (*path, name))
    elif isinstance(document, list) or (path and isinstance(document, str | int)):
        yield path, document
