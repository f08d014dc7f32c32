from collections.abc import Iterator, Mapping
from dataclasses import replace
from textwrap import shorten
from urllib.parse import urlsplit

import pyarrow as pa
from pydantic import Field

from core.engine.context import StepRun
from core.engine.settings import Names
from core.engine.step import Follower, Stage
from core.engine.traits import KeyRule, Traits
from core.errors import PipedeckError
from core.scraping.barriers import SiteLook
from core.scraping.pages import Css, WebPage, parse_selector
from core.tables.spool import Spool
from core.tables.table import Table, match_column

_PAGES_AT_ONCE = 200


class Extract(Follower):
    """Read fields from HTML with CSS selectors. The row's other columns are carried along, and links made absolute.

    Fields are text, and an empty one is missing. A selector that matches on no page fails the run, since the
    site has probably changed.
    """

    column: str = Field("body", description="The column of HTML. It is not passed on.")
    each: Css | None = Field(
        None, description="Give a row for each element that matches; by default one a page."
    )
    fields: dict[str, Css] = Field(
        min_length=1,
        description="Selectors by column name. End one with ::attr(NAME) or ::html for other than text.",
    )
    optional: Names = Field([], description="Fields that may match on no page.")
    partial: bool = Field(False, description="Go on past a page that looks like a captcha or a block.")
    key: Names = Field([], description="The columns that identify a row of the result.")

    @property
    def traits(self) -> Traits:
        rule = KeyRule.DROPS if self.each else KeyRule.KEEPS
        return Traits(key=KeyRule.MAKES if self.key else rule, optional_columns=tuple(self.optional))

    def start(self, run: StepRun) -> Stage:
        return _Extracting(self, run)


class _Extracting(Stage):
    def __init__(self, step: Extract, run: StepRun) -> None:
        self._step, self._run = step, run
        self._selectors = {name: parse_selector(written) for name, written in step.fields.items()}
        self._look = SiteLook()
        self._unmatched = {name for name in step.fields if name not in step.optional}

    def receive(self, table: Table) -> Iterator[Table]:
        for start in range(0, max(1, len(table)), _PAGES_AT_ONCE):
            yield self._extract(table.slice(start, _PAGES_AT_ONCE))

    def _extract(self, table: Table) -> Table:
        column = table.find(self._step.column)
        requested = match_column(f"{column}_url", table.columns)
        address = requested or match_column("url", table.columns)
        urls = table.data[address].to_pylist() if address else [None] * len(table)
        rows: list[int] = []
        bare_pages: list[tuple[WebPage, str | None]] = []
        fields: dict[str, list[str | None]] = {name: [] for name in self._selectors}
        for row, (html, url) in enumerate(zip(table.data[column].to_pylist(), urls, strict=True)):
            page = WebPage(str(html or ""), url)
            elements = page.select(self._step.each)
            self._run.log.count("pages", html is not None)
            self._run.log.count("pages with no match", html is not None and not elements)
            rows += [row] * len(elements)
            has_match = bool(elements and self._step.each)
            for name, selector in self._selectors.items():
                values = [page.value(element, selector) for element in elements]
                fields[name] += values
                has_match = has_match or any(value is not None for value in values)
            if has_match:
                self._look.learn(page)
            elif html is not None:
                bare_pages.append((page, url))
        for page, url in bare_pages:
            self._require_no_barrier(page, url)
        result = table.drop(filter(None, [column, requested])).take(rows)
        for name, values in fields.items():
            result = result.with_column(name, pa.array([value or None for value in values], pa.string()))
        self._unmatched -= {name for name, values in fields.items() if values.count(None) < len(values)}
        kept_key = () if self._step.each else result.shape.key
        return result.with_shape(
            replace(result.shape, key=tuple(map(result.find, self._step.key)) or kept_key)
        )

    def _require_no_barrier(self, page: WebPage, url: str | None) -> None:
        if not self._step.partial and self._look.is_barrier(page):
            host = urlsplit(url).hostname if url and url.startswith("http") else None
            raise PipedeckError(
                f"{url or 'A page'} matches nothing, and looks like a captcha or a block: {shorten(page.text, 200)}",
                "Lower the `rate` of the step that asks, or log in. If the page is in order, set `partial: true` here.",
                f"host:{host}" if host else None,
            )

    def finish(self, held: Mapping[str, Spool]) -> tuple[()]:
        pages = self._run.log.notes.get("pages")
        hint = "The site may have changed, or may need JavaScript, which pipedeck does not run."
        if pages and not self._run.log.report.rows_out:
            raise PipedeckError(f"The selector {self._step.each} matched on none of {pages:,} pages.", hint)
        if pages and self._unmatched:
            name = min(self._unmatched)
            raise PipedeckError(
                f"The selector {self._step.fields[name]} of {name} matched on none of {pages:,} pages.",
                f"{hint} If the field is often absent, list it in `optional`.",
            )
        if bare := self._run.log.notes.get("pages with no match"):
            self._run.log.warn(f"{self._step.each} matched nothing on {bare:,} of {pages:,} pages")
        return ()
