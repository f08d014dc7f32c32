import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from textwrap import shorten
from typing import Any, Self
from urllib.parse import urlsplit

import pyarrow as pa
from pydantic import Field, model_validator

from core.connections.failures import Obstacle, cause_at
from core.engine.context import StepRun
from core.engine.probe import Probe, ProbeInput, Probing
from core.engine.settings import Names
from core.engine.step import Follower, Stage
from core.engine.traits import KeyRule, Traits
from core.errors import PipedeckError
from core.scraping.barriers import SiteLook, needs_javascript
from core.scraping.pages import WebPage
from core.scraping.selectors import AnySelector, ElementSelector, parse_selector
from core.steps.web.extract.blanks import BlankPages
from core.steps.web.extract.gaps import FieldGaps
from core.steps.web.extract.items import (
    NEEDS_JAVASCRIPT,
    WITHOUT_JAVASCRIPT,
    items_of,
    pages_in,
    requested_from,
)
from core.steps.web.extract.lists import Lists
from core.steps.web.extract.probe import probe_selectors
from core.tables.spool import Spool
from core.tables.table import Table

_PAGES_AT_ONCE = 200


class Extract(Follower, Probing):
    """Read fields from HTML with CSS selectors, XPath or its JSON-LD, or read whole tables.

    The row's other columns are carried along, and links made absolute. Fields are text, and an empty one is
    missing. A selector that matches on no page fails the run, since the site has probably changed.

    - A field is the first match of its selector, with its text as a browser would show it. Raised cents, as
      in 12⁹⁹ €, become `12.99 €`.
    - XPath is `//h3`, `./a/@href` or `xpath:count(.//li)`. Within `each`, it starts at the item.
    - With `each: jsonld:Product`, fields are paths such as `brand.name`.
    - In a `table`, spans are filled in, stacked headings joined, and the footer left out.
    - A page counts as a captcha or a block if nothing on it matches, and it either challenges the visitor or
      has none of the site's links and classes.
    - A page of a list that gives nothing fails the run too, unless it plainly says that it has no results, or
      looks like an empty page of an earlier run. `--accept` teaches it another look. So it is with a page on
      which every item lacks a field that nearly all others have, unless an earlier run had such a page.
    - With no `each`, a page on which no field matches is a reject, unless all are `optional`. Under `follow`,
      menus and lists just give no row: those are the pages that lead to rows, or lie in another folder.
    - The run fails on a list that has become shorter, and has a next link to a page that never came.
    """

    column: str = Field("body", description="The column of HTML. It is not passed on.")
    each: AnySelector | None = Field(
        None,
        description="Give a row for each match, as of .product or jsonld:Product; by default one a page.",
    )
    table: ElementSelector | None = Field(
        None, description="In place of `each`: give the rows of these tables, with their columns."
    )
    fields: dict[str, AnySelector] = Field(
        {},
        description="Selectors by column name: h3, //h3 or jsonld:Product.name. End one with ::attr(NAME) or "
        "::html for other than text, and with ::all for a list of every match.",
    )
    optional: Names = Field([], description="Fields that may match on no page.")
    partial: bool = Field(
        False, description="Go on past a captcha or a block, or a page with no match in a list."
    )
    key: Names = Field([], description="The columns that identify a row of the result.")

    @model_validator(mode="after")
    def _says_what_to_read(self) -> Self:
        if not (self.fields or self.table):
            raise ValueError("give `fields`, as in {title: h3}, or a `table`")
        if self.each and self.table:
            raise ValueError("give either `each` or `table`")
        return self

    @property
    def repeating(self) -> str | None:
        return self.each or self.table

    @property
    def traits(self) -> Traits:
        rule = KeyRule.DROPS if self.repeating else KeyRule.KEEPS
        return Traits(
            key=KeyRule.MAKES if self.key else rule, optional_columns=tuple(self.optional), judges_at_end=True
        )

    @classmethod
    def probe(cls, settings: Mapping[str, Any], sample: ProbeInput) -> Probe | None:
        return probe_selectors(settings, sample.rows) if sample.rows else None

    def start(self, run: StepRun) -> Stage:
        return _Extracting(self, run)


class _Extracting(Stage):
    def __init__(self, step: Extract, run: StepRun) -> None:
        self._step, self._run = step, run
        self._selectors = {name: parse_selector(written) for name, written in step.fields.items()}
        self._look = SiteLook()
        self._required = [name for name in step.fields if name not in step.optional]
        self._unmatched = set(self._required)
        self._filled = Counter[str]()
        self._pages = self._rows = 0
        self._lists = Lists(run, repeats=bool(step.repeating))
        self._blanks = BlankPages(run, step.column, self._lists.follow)
        self._gaps = FieldGaps(run, self._required)
        self._needs_javascript = False

    def receive(self, table: Table) -> Iterator[Table]:
        for start in range(0, max(1, len(table)), _PAGES_AT_ONCE):
            yield self._extract(table.slice(start, _PAGES_AT_ONCE))

    def _extract(self, table: Table) -> Table:
        step = self._step
        parents: list[int] = []
        records: list[dict[str, Any]] = []
        bare_pages: list[WebPage] = []
        for row, page in enumerate(pages_in(table, step.column)):
            found = self._records(page)
            if page and found and (step.repeating or any(value is not None for value in found[0].values())):
                self._look.learn(page)
                self._blanks.note_row_from(page)
            elif page:
                bare_pages.append(page)
                if found and page.url and self._required:
                    self._blanks.add(page, table.slice(row, 1), self._lists.was_full(page.url))
                    found = []
            parents += [row] * len(found)
            records += found
        for page in bare_pages:
            self._require_no_barrier(page)
        result = table.drop(filter(None, [step.column, requested_from(table, step.column)])).take(parents)
        names = dict.fromkeys([*(name for record in records for name in record), *step.fields])
        result = result.with_columns({name: self._column(name, records) for name in names})
        self._rows += len(result)
        kept_key = () if step.repeating else result.shape.key
        return result.with_shape(replace(result.shape, key=tuple(map(result.find, step.key)) or kept_key))

    def _records(self, page: WebPage | None) -> list[dict[str, Any]]:
        if page is None:
            return [] if self._step.repeating else [{}]
        items = items_of(page, self._step.each, self._step.table)
        self._pages += 1
        self._run.log.count("pages")
        self._run.log.count("pages with no match", not items)
        records = [
            {**cells, **{name: page.value(match, selector) for name, selector in self._selectors.items()}}
            for match, cells in items
        ]
        self._lists.add(
            page, [item.match for item, row in zip(items, records, strict=True) if any(row.values())]
        )
        if page.url and self._step.repeating:
            self._gaps.add(page.url, records)
        return records

    def _column(self, name: str, records: list[dict[str, Any]]) -> pa.Array:
        values = [record.get(name) for record in records]
        if values.count(None) < len(values):
            self._unmatched.discard(name)
        is_list = name in self._selectors and self._selectors[name].takes_all
        column = pa.array(
            [value or None for value in values], pa.list_(pa.string()) if is_list else pa.string()
        )
        self._filled[name] += len(column) - column.null_count
        return column

    def _require_no_barrier(self, page: WebPage) -> None:
        if not self._step.partial and self._look.is_barrier(page):
            url = page.url
            host = urlsplit(url).hostname if url and url.startswith("http") else None
            raise PipedeckError(
                f"{url or 'A page'} matches nothing, and looks like a captcha or a block: {shorten(page.text, 200)}",
                "Lower the `rate` of the step that asks, or log in. If the page is in order, set `partial: true` here.",
                cause_at(host, Obstacle.NO_PERMISSION) if host else None,
            )
        self._needs_javascript = self._needs_javascript or needs_javascript(page)

    def finish(self, held: Mapping[str, Spool]) -> tuple[()]:
        step, log = self._step, self._run.log
        if not (pages := self._pages):
            return ()
        hint = "The site may have changed, or may need JavaScript, which pipedeck does not run."
        if self._needs_javascript:
            hint = f"{NEEDS_JAVASCRIPT} {WITHOUT_JAVASCRIPT}"
        if step.repeating and not self._rows:
            raise PipedeckError(f"The selector {step.repeating} matched on none of {pages:,} pages.", hint)
        log.notes["matches"] = {name: f"{count:,} of {self._rows:,}" for name, count in self._filled.items()}
        log.info(", ".join(f"{name} {count}" for name, count in log.notes["matches"].items()))
        if self._unmatched:
            name = min(self._unmatched)
            raise PipedeckError(
                f"The selector {step.fields[name]} of {name} matched on none of {pages:,} pages.",
                f"{hint} If the field is often absent, list it in `optional`.",
            )
        is_retry = self._run.horizon.is_retry
        if not (step.partial or self._run.assignment.accepts or is_retry):
            self._require_whole_lists(hint)
        self._blanks.finish()
        if not is_retry:
            self._lists.remember(self._rows)
            self._gaps.remember()
        if bare := log.notes["pages with no match"]:
            log.warn(f"{step.repeating} matched nothing on {bare:,} of {pages:,} pages")
        return ()

    def _require_whole_lists(self, hint: str) -> None:
        accept = f"`pipedeck run {shlex.quote(self._run.assignment.name)} --accept`, or A in the console"
        if unread := next(self._lists.unread_pages(self._rows), None):
            selector = self._step.repeating or next(iter(self._step.fields.values()))
            raise PipedeckError(
                f"The selector {selector} got nothing on {unread}.",
                f"{hint} If the page is in order, use {accept}.",
            )
        if gaps := self._gaps.new():
            name, url = min(gaps.items())
            raise PipedeckError(
                f"The selector {self._step.fields[name]} of {name} matched in no item on {url}, unlike on other pages.",
                f"The site may have changed. If the page is in order, use {accept}.",
            )
        if not self._run.assignment.dry and (unreached := self._lists.unreached_page(self._rows)):
            raise PipedeckError(
                f"The list is shorter than it was, and goes on at {unreached}, which the crawl did not give.",
                f"That page may redirect, or `follow` may miss its link. If the list is whole, use {accept}.",
            )
