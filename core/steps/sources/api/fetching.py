"""One run of `read_http`: each feed, each window of it, and each page of that."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.context import StepRun
from core.engine.log import Level
from core.engine.state import Kind
from core.engine.table import Table, match_column
from core.errors import PipedeckError
from core.formats.raw import RawRows
from core.health.series import Position
from core.http.client import Client
from core.http.messages import Answer
from core.http.network import Unanswered
from core.http.paging import Pager, Paging
from core.steps.sources.api.answers import quoting, rows_in
from core.steps.sources.api.cursor import Cursor
from core.steps.sources.api.feeds import Feed, Listing, feeds_of, listed_items, written_items
from core.steps.sources.polling import Overfull, Poll, read_window
from core.steps.sources.positions import Positions
from core.steps.sources.readings import series_names
from core.steps.sources.windows import Calendar
from core.words import counted, listed

if TYPE_CHECKING:
    from core.steps.sources.read_http import ReadHttp

Page = tuple[Answer, list[RawRows]]


class Fetcher:
    def __init__(self, step: "ReadHttp", run: StepRun, client: Client) -> None:
        self._step, self._run, self._client = step, run, client
        self._intake, self._positions, self._calendar = step.intake(run), Positions(run), Calendar(step, run)
        self._reach = self._calendar.reach(sliced="until" in step.names)
        self._has_window = step.has_window
        self._feed_of: dict[str, str] = {}

    def read(self) -> Iterator[Table]:
        """One device that fails does not hold up the others, unless they would all fail alike."""
        feeds, failures = self._feeds(), {}
        for feed in feeds:
            try:
                yield from self._read(feed)
            except PipedeckError as error:
                if len(feeds) == 1 or isinstance(error, Unanswered) or str(error.cause).startswith("secret:"):
                    raise
                self._run.warn(f"{feed.name}: {error.message}")
                failures[feed.name] = error
        if failures:
            first = next(iter(failures.values()))
            message = f"{listed(list(failures))} failed, of {len(feeds):,}. {first.message}"
            raise PipedeckError(message, first.hint, first.cause)

    @cached_property
    def _by_feed(self) -> defaultdict[str, dict[str, Position]]:
        feeds: defaultdict[str, dict[str, Position]] = defaultdict(dict)
        for name, position in self._positions.known.items():
            feeds[position.habit.feed][name] = position
        return feeds

    def _feeds(self) -> list[Feed]:
        step, window, known = self._step, self._run.window, self._positions.known
        if step.for_each is None:
            return [Feed()]
        if isinstance(step.for_each, Listing):
            feeds = feeds_of(listed_items(step.for_each, step.headers, self._client), step.item_names)
        else:
            feeds = feeds_of(written_items(step.for_each), step.item_names)
            for feed in feeds:
                self._client.name_origin(step.url, feed.values)
        if window and window.series and known.keys() >= set(window.series):
            wanted = {known[name].habit.feed for name in window.series}
            return [feed for feed in feeds if feed.name in wanted] or feeds
        return feeds

    def _read(self, feed: Feed) -> Iterator[Table]:
        if not self._has_window:
            return self._read_on(feed)
        fetch = partial(self._read_between, feed)
        if self._run.window:
            return read_window(self._run.window, self._reach, self._positions, fetch)
        return Poll(self._run, self._reach, self._positions, feed.name, self._by_feed[feed.name]).read(fetch)

    def _read_on(self, feed: Feed) -> Iterator[Table]:
        """From the cursor, or with none, everything."""
        cursor = Cursor(self._step.cursor, feed.name, self._run) if self._step.cursor else None
        values = {
            "until": self._calendar.written(self._run.now()),
            "cursor": cursor and self._written(cursor),
        }
        table = None
        for answer, batches in self._pages(feed, values):
            for raw in batches:
                table = self._typed(feed, answer, raw, None)
                self._positions.move(self._positions.observe(table), feed.name)
                if cursor:
                    cursor.note(table, raw.data)
                yield table
        if cursor:
            cursor.save()
            if self._step.for_each and table is not None:
                yield table.slice(0, 0)  # State is saved with a table, and the next feed may fail.

    def _written(self, cursor: Cursor) -> Any:
        step, value = self._step, cursor.value
        if value is None:
            is_time = step.follows_time or "beginning" in step.model_fields_set
            usual = self._calendar.start if is_time else 0
            value = usual if step.cursor_start is None else step.cursor_start
        return self._calendar.written(value) if isinstance(value, datetime) else value

    def _read_between(self, feed: Feed, since: datetime, until: datetime) -> Iterator[Table]:
        window = self._calendar.window(since, until)
        pages = self._pages(feed, window | {"cursor": window["since"]})
        for answer, batches in self._below_cap(pages, self._step.max_rows) if self._step.max_rows else pages:
            for raw in batches:
                yield self._typed(feed, answer, raw, since)

    def _below_cap(self, pages: Iterator[Page], cap: int) -> list[Page]:
        held, rows = [], 0
        for answer, batches in pages:
            held.append((answer, batches))
            if (rows := rows + _size(batches)) >= cap:
                raise Overfull(
                    f"{answer.place} gives {cap:,} rows (max_rows) for a window that cannot be split further.",
                    "Some may be missing. Ask for fewer series at once, with `for_each`.",
                )
        return held

    def _pages(self, feed: Feed, values: dict[str, Any]) -> Iterator[Page]:
        def parse(answer: Answer) -> list[RawRows]:
            batches = rows_in(answer, self._step)
            self._run.count("requests")
            self._run.log(f"{answer.place} gave {counted(_size(batches), 'row')}", Level.DEBUG)
            self._run.progress(f"{counted(self._run.notes['requests'], 'page')} read")
            self._run.check_stop()
            return batches

        step, lookup = self._step, self._run.lookup(feed.values | values)
        # What follows the cursor's page is read by the next run.
        paging = step.paging or (Paging(one_page=True) if step.cursor and not self._has_window else None)
        return Pager(paging, step, self._client, lookup, self._run.state(Kind.CACHE)).pages(parse, _size)

    def _typed(self, feed: Feed, answer: Answer, raw: RawRows, since: datetime | None) -> Table:
        data = raw.data
        for name, value in feed.values.items() if data.num_columns else ():
            if not (own := match_column(name, data.column_names)):
                data = data.append_column(name, pa.repeat(value, data.num_rows))
            elif self._step.time and not self._step.series and len(set(map(str, data[own][:100]))) > 1:
                raise PipedeckError(
                    f"The rows have a column {own} of their own, so it cannot stand for the {name} of for_each.",
                    f"Name their `series`, or call the item something else, as in `records: '[].{{device: {name}}}'` "
                    "in for_each and {{ device }} in the request.",
                )
        with quoting(answer):
            table = self._intake.take(replace(raw, data=data), answer.place, since)
        if feed.name and table.shape.time:
            self._claim_series(feed, table)
        return table

    def _claim_series(self, feed: Feed, table: Table) -> None:
        for name in pc.unique(series_names(table)).to_pylist():
            if (other := self._feed_of.setdefault(name, feed.name)) != feed.name:
                both = ", ".join(dict.fromkeys([*feed.values, *table.shape.series]))
                raise PipedeckError(
                    f"Both {other} and {feed.name} have a series {name}, whose readings would merge.",
                    f"Tell them apart: series: [{both}]",
                )


def _size(batches: list[RawRows]) -> int:
    return sum(raw.data.num_rows + len(raw.bad_lines) for raw in batches)
