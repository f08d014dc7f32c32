"""Follows a source from page to page, and tells a loop from an end."""

from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import replace
from hashlib import blake2b
from typing import Annotated, Any, Self, TypeVar

import jmespath
from pydantic import BeforeValidator, Field, model_validator

from core.connections.http.client import Client
from core.connections.http.continuations import next_link, require_end
from core.connections.http.messages import Answer, HttpRequest, Refused
from core.connections.http.network import Unanswered
from core.connections.http.settings import (
    HeaderName,
    HttpModel,
    JmesPath,
    RequestSettings,
    header_text,
    with_params,
)
from core.errors import PipedeckError
from core.templates import Lookup, as_text, names_in, render_json, secrets_in

Rows = TypeVar("Rows")
_MOST_EMPTY_PAGES = 100
_STYLES = ("next_url", "token", "token_header", "page", "offset", "link_header", "one_page")
_FIRST_PAGE = "first page"


def _named(default: str) -> BeforeValidator:
    return BeforeValidator(
        lambda value: default if value is True else value, json_schema_input_type=str | bool | None
    )


class Paging(HttpModel):
    """To send the token, page or offset in a body or a path, write {{ token }}, {{ page }} or {{ offset }} there."""

    next_url: JmesPath | None = Field(None, description="Where the next page's address is in the answer.")
    link_header: bool = Field(False, description="Follow the Link header's next address.")
    token: JmesPath | None = Field(None, description="Where the next page's token is in the answer.")
    token_header: HeaderName | None = Field(None, description="The answer's header that has that token.")
    param: str | None = Field(None, description="The query parameter that takes the token.")
    header: HeaderName | None = Field(None, description="The request's header that takes the token.")
    without: list[str] = Field([], description="Query parameters to leave out once there is a token.")
    page: Annotated[str | None, _named("page")] = Field(
        None, description="The query parameter that takes the page's number."
    )
    first_page: int | None = Field(
        None,
        ge=0,
        description="The number of the first page. By default 1, or 0 if that page has other rows.",
    )
    offset: Annotated[str | None, _named("offset")] = Field(
        None, description="The query parameter that takes the number of rows read so far."
    )
    one_page: bool = Field(False, description="Read the first page only, even if it names another.")
    more: JmesPath | None = Field(None, description="An expression that is false on the last page.")
    max_pages: int = Field(100_000, ge=1, description="The run fails if one window has more pages.")

    @model_validator(mode="before")
    @classmethod
    def _style_alone(cls, written: Any) -> Any:
        return {written: True} if written in ("page", "offset", "link_header", "one_page") else written

    @model_validator(mode="after")
    def _one_style(self) -> Self:
        if sum(bool(getattr(self, style)) for style in _STYLES) != 1:
            raise ValueError(f"give exactly one of {', '.join(_STYLES)}")
        return self

    @property
    def mark(self) -> str | None:
        """The name of the value that says which page is wanted. None if the answer gives whole addresses."""
        if self.token or self.token_header:
            return "token"
        return next((style for style in ("page", "offset") if getattr(self, style)), None)


_ONE_PAGE = Paging.model_construct()


class Pager:
    def __init__(
        self,
        paging: Paging | None,
        settings: RequestSettings,
        client: Client,
        lookup: Lookup,
        memory: MutableMapping[str, Any],
        cap: int | None = None,
        is_empty: Callable[[Answer], bool] = lambda answer: False,
    ) -> None:
        """`memory` keeps what is found out about the source. The caller sees to an answer with `cap` rows.

        `is_empty` knows an answer that looks like a failure, and means that there are no rows.
        """
        self._paging = paging = paging or _ONE_PAGE
        self._settings, self._client, self._lookup = settings, client, lookup
        self._memory, self._cap, self._is_empty = memory, cap, is_empty
        self._first_page = memory.get(_FIRST_PAGE) if paging.first_page is None else paging.first_page
        first = 1 if self._first_page is None else self._first_page
        self._mark: Any = {"page": first, "offset": 0}.get(paging.mark or "")

    def pages(
        self, parse: Callable[[Answer], Rows], size: Callable[[Rows], int]
    ) -> Iterator[tuple[Answer, Rows]]:
        ends: list[Rows] = []
        for answer, rows in self._follow(parse, size):
            ends[1:] = [rows] if size(rows) else ends[1:]
            yield answer, rows
        if self._paging.page and self._first_page is None:
            yield from self._page_zero(parse, size, ends)

    def _page_zero(
        self, parse: Callable[[Answer], Rows], size: Callable[[Rows], int], ends: list[Rows]
    ) -> Iterator[tuple[Answer, Rows]]:
        """A source that counts from 1 refuses page 0, or gives nothing, or one of its `ends` again."""
        self._mark = 0
        try:
            rows = parse(answer := self._client.send(replace(self._marked(), repeatable=True)))
        except PipedeckError as error:
            busy = isinstance(error, Refused) and (
                error.answer.is_throttled or error.answer.status in (502, 503, 504)
            )
            if not (busy or isinstance(error, Unanswered)):
                self._memory[_FIRST_PAGE] = 1
            return
        if size(rows) and rows not in ends:
            self._memory[_FIRST_PAGE] = 0
            yield answer, rows
        elif ends:
            self._memory[_FIRST_PAGE] = 1

    def _follow(
        self, parse: Callable[[Answer], Rows], size: Callable[[Rows], int]
    ) -> Iterator[tuple[Answer, Rows]]:
        asked: set[bytes] = set()
        request, previous, empty = self._marked(), None, 0
        while len(asked) < self._paging.max_pages:
            asked.add(_digest(request))
            # A page that the source itself has named must be there.
            is_named = len(asked) > 1 and not (self._paging.page or self._paging.offset)
            try:
                answer = self._client.send(replace(request, repeatable=True))
            except Refused as refused:
                if self._is_empty(refused.answer) and not is_named:
                    return
                raise
            if self._is_empty(answer) and not is_named:
                return
            count = size(rows := parse(answer))
            following = self._next(request, answer, count)
            if count and following is None and len(asked) == 1:
                self._require_end(answer, count)
            empty = 0 if count else empty + 1
            if (
                (count and rows == previous)
                or empty > _MOST_EMPTY_PAGES
                or (following and _digest(following) in asked)
            ):
                raise PipedeckError(
                    f"The paging goes in a loop at {answer.place}, and would never end.",
                    "Check the `paging` settings. If the source marks its last page, name that mark in `paging.more`; "
                    "if it counts from 1, set `paging.first_page`.",
                )
            yield answer, rows
            if following is None:
                if transcript := self._client.transcript:
                    transcript.show(f"paging ended at page {len(asked)}: {self._why_ended(answer)}")
                return
            request, previous = following, rows
        raise PipedeckError(
            f"{answer.place} has more than {self._paging.max_pages:,} pages.",
            "Raise `paging.max_pages` if that is so.",
        )

    def _why_ended(self, answer: Answer) -> str:
        paging = self._paging
        if paging.more and not jmespath.search(paging.more, answer.json()):
            return f"{paging.more} says that there is no more"
        if paging.page or paging.offset:
            return "it has no rows"
        if paging.token or paging.next_url:
            return f"it has nothing at {paging.token or paging.next_url}"
        return "its Link header names no next page" if paging.link_header else "the step asks for one page"

    def _require_end(self, answer: Answer, count: int) -> None:
        """With `paging` missing or misspelt, the first page would pass for all."""
        if not (self._paging.one_page or self._paging.more or (self._cap and count >= self._cap)):
            require_end(answer, count if self._paging is _ONE_PAGE else None)

    def _marked(self) -> HttpRequest:
        paging, mark = self._paging, self._paging.mark
        request = self._client.build(
            self._settings, lambda name: self._mark if name == mark else self._lookup(name)
        )
        if self._mark is None:
            return request
        changes: dict[str, Any] = dict.fromkeys(paging.without if mark == "token" else ())
        parameter = paging.page or paging.offset or paging.param
        if parameter and mark not in set(names_in(self._settings.templates)):
            changes[parameter] = self._mark
        if paging.header:
            request = request.with_headers({paging.header.lower(): header_text(as_text(self._mark))})
        return replace(request, url=with_params(request.url, changes)) if changes else request

    def _next(self, request: HttpRequest, answer: Answer, count: int) -> HttpRequest | None:
        paging = self._paging
        if paging.more and not jmespath.search(paging.more, answer.json()):
            return None
        if paging.page or paging.offset:
            self._mark += 1 if paging.page else count
            return self._marked() if count or paging.more else None
        if paging.token_header:
            self._mark = answer.headers.get(paging.token_header)
            return self._marked() if self._mark else None
        if paging.token:
            self._mark = jmespath.search(paging.token, answer.json())
            return None if self._mark in (None, "") or self._mark is False else self._marked()
        link = (
            jmespath.search(paging.next_url, answer.json())
            if paging.next_url
            else paging.link_header and next_link(answer)
        )
        if link and not isinstance(link, str):
            raise answer.unexpected(
                f"no address at {paging.next_url}", "For a token or a number, use `paging.token`."
            )
        return self._keyed(request.moved(answer.link(link))) if link else None

    def _keyed(self, request: HttpRequest) -> HttpRequest:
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


def _digest(request: HttpRequest) -> bytes:
    return blake2b(
        repr((str(request.url), request.headers, request.content)).encode(), digest_size=16
    ).digest()
