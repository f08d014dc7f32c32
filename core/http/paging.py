"""Follows a source from page to page, and tells a loop from an end."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from hashlib import blake2b
from typing import Annotated, Any, Self, TypeVar

import jmespath
from pydantic import BeforeValidator, Field, model_validator

from core.errors import PipedeckError
from core.http.client import Client
from core.http.messages import Answer, Request
from core.http.settings import HttpModel, JmesPath, RequestSettings, with_params
from core.templates import Lookup, names_in, render_json, secrets_in

Rows = TypeVar("Rows")
_MOST_EMPTY_PAGES = 100
_STYLES = ("next_url", "token", "page", "offset", "link_header")


def _named(default: str) -> BeforeValidator:
    return BeforeValidator(
        lambda value: default if value is True else value, json_schema_input_type=str | bool | None
    )


class Paging(HttpModel):
    """To send the token, page or offset in a body or a path, write {{ token }}, {{ page }} or {{ offset }} there."""

    next_url: JmesPath | None = Field(None, description="Where the next page's address is in the answer.")
    link_header: bool = Field(False, description="Follow the Link header's next address.")
    token: JmesPath | None = Field(None, description="Where the next page's token is in the answer.")
    param: str | None = Field(None, description="The query parameter that takes the token.")
    page: Annotated[str | None, _named("page")] = Field(
        None, description="The query parameter that takes the page's number."
    )
    first_page: int = Field(1, ge=0, description="The number of the first page.")
    offset: Annotated[str | None, _named("offset")] = Field(
        None, description="The query parameter that takes the number of rows read so far."
    )
    more: JmesPath | None = Field(None, description="An expression that is false on the last page.")
    max_pages: int = Field(100_000, ge=1, description="The run fails if one window has more pages.")

    @model_validator(mode="after")
    def _one_style(self) -> Self:
        if sum(bool(getattr(self, style)) for style in _STYLES) != 1:
            raise ValueError(f"give exactly one of {', '.join(_STYLES)}")
        return self

    @property
    def mark(self) -> str | None:
        """The name of the value that says which page is wanted. None if the answer gives whole addresses."""
        return next((style for style in ("token", "page", "offset") if getattr(self, style)), None)


_ONE_PAGE = Paging.model_construct()


class Pager:
    def __init__(
        self, paging: Paging | None, settings: RequestSettings, client: Client, lookup: Lookup
    ) -> None:
        self._paging = paging = paging or _ONE_PAGE
        self._settings, self._client, self._lookup = settings, client, lookup
        self._mark: Any = {"page": paging.first_page, "offset": 0}.get(paging.mark or "")

    def pages(
        self, parse: Callable[[Answer], Rows], size: Callable[[Rows], int]
    ) -> Iterator[tuple[Answer, Rows]]:
        asked: set[bytes] = set()
        request, previous, empty = self._marked(), None, 0
        while len(asked) < self._paging.max_pages:
            asked.add(_digest(request))
            answer = self._client.send(replace(request, repeatable=True))
            count = size(rows := parse(answer))
            following = self._next(request, answer, count)
            empty = 0 if count else empty + 1
            if (
                (count and rows == previous)
                or empty > _MOST_EMPTY_PAGES
                or (following and _digest(following) in asked)
            ):
                raise PipedeckError(
                    f"The paging goes in a loop at {answer.place}, and would never end.",
                    "Check the `paging` settings. If the source marks its last page, name that mark in `paging.more`.",
                )
            yield answer, rows
            if following is None:
                return
            request, previous = following, rows
        raise PipedeckError(
            f"{answer.place} has more than {self._paging.max_pages:,} pages.",
            "Raise `paging.max_pages` if that is so.",
        )

    def _marked(self) -> Request:
        paging, mark = self._paging, self._paging.mark
        request = self._client.build(
            self._settings, lambda name: self._mark if name == mark else self._lookup(name)
        )
        parameter = paging.page or paging.offset or paging.param
        if parameter and mark not in set(names_in(self._settings.templates)):
            return replace(request, url=with_params(request.url, {parameter: self._mark}))
        return request

    def _next(self, request: Request, answer: Answer, count: int) -> Request | None:
        paging = self._paging
        if paging.more and not jmespath.search(paging.more, answer.json()):
            return None
        if paging.page or paging.offset:
            self._mark += 1 if paging.page else count
            return self._marked() if count or paging.more else None
        if paging.token:
            self._mark = jmespath.search(paging.token, answer.json())
            return None if self._mark in (None, "") or self._mark is False else self._marked()
        link = (
            jmespath.search(paging.next_url, answer.json())
            if paging.next_url
            else paging.link_header and _next_link(answer)
        )
        if link and not isinstance(link, str):
            raise answer.unexpected(
                f"no address at {paging.next_url}", "For a token or a number, use `paging.token`."
            )
        return self._keyed(request.moved(answer.link(link))) if link else None

    def _keyed(self, request: Request) -> Request:
        """Servers leave the caller's key out of the addresses that they give."""
        keys = {
            name: text
            for name, text in self._settings.params.items()
            if secrets_in(text) and name not in request.url.params
        }
        if not keys or not request.at_home:
            return request
        return replace(
            request, url=with_params(request.url, render_json(keys, self._client.with_secrets(self._lookup)))
        )


def _digest(request: Request) -> bytes:
    return blake2b(
        repr((str(request.url), request.headers, request.content)).encode(), digest_size=16
    ).digest()


def _next_link(answer: Answer) -> str | None:
    links = answer.response.links.values()
    return next((link["url"] for link in links if "next" in link.get("rel", "").lower().split()), None)
