"""One run of `read_http`: each feed, each window of it, and each page of that."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property, partial
from itertools import chain
from typing import Any

from core.clock import HOUR
from core.connections.http.addresses import fills_origin
from core.connections.http.client import Client
from core.connections.http.continuations import require_end
from core.connections.http.messages import Answer
from core.connections.http.network import Unanswered
from core.connections.http.paging import Pager, Paging
from core.engine.context import StepRun
from core.engine.state import Kind
from core.engine.step import Checkpoint
from core.errors import PipedeckError
from core.formats.raw import RawRows
from core.intake.windows import Calendar
from core.progress.polling import Overfull, Poll, read_window
from core.progress.positions import Positions
from core.sensors.series import Position
from core.steps.sources.read_http.answers import rows_in
from core.steps.sources.read_http.cursor import Cursor
from core.steps.sources.read_http.feeds import DeviceListing, Feed, feeds_of, listed_items, written_items
from core.steps.sources.read_http.pages import Page, PageTyper
from core.steps.sources.read_http.settings import ReadHttpSettings
from core.tables.table import Table
from core.words import counted, listed


class Fetcher:
    def __init__(self, step: ReadHttpSettings, run: StepRun, client: Client) -> None:
        self._step, self._run, self._client = step, run, client
        self._typer, self._positions, self._calendar = (
            PageTyper(step, run),
            Positions(run),
            Calendar(step, run),
        )
        self._reach = self._calendar.reach(sliced="until" in step.names)
        self._has_window = step.has_window
        self._failures: dict[str, PipedeckError] = {}

    def read(self) -> Iterator[Table | Checkpoint]:
        if self._has_window or self._step.cursor:
            for feed in self._feeds:
                with self._sparing_others(feed):
                    yield from self._poll(feed) if self._has_window else self._read_on(feed)
        else:
            yield from self._read_all()
        if self._failures:
            first = next(iter(self._failures.values()))
            message = f"{listed(list(self._failures))} failed, of {len(self._feeds):,}. {first.message}"
            raise PipedeckError(message, first.hint, first.cause)

    @contextmanager
    def _sparing_others(self, feed: Feed) -> Iterator[None]:
        """One device that fails does not hold up the others, unless they would all fail alike."""
        try:
            yield
        except PipedeckError as error:
            if (
                len(self._feeds) == 1
                or isinstance(error, Unanswered)
                or str(error.cause).startswith("secret:")
            ):
                raise
            self._run.log.warn(f"{feed.name}: {error.message}")
            self._failures[feed.name] = error

    @cached_property
    def _by_feed(self) -> defaultdict[str, dict[str, Position]]:
        feeds: defaultdict[str, dict[str, Position]] = defaultdict(dict)
        for name, position in self._positions.known.items():
            feeds[position.arrivals.feed][name] = position
        return feeds

    @cached_property
    def _feeds(self) -> list[Feed]:
        step, window, known = self._step, self._run.window, self._positions.known
        if step.for_each is None:
            return [Feed()]
        if isinstance(step.for_each, DeviceListing):
            feeds = feeds_of(listed_items(step.for_each, step.headers, self._client), step.item_names)
        else:
            feeds = feeds_of(written_items(step.for_each), step.item_names)
            for feed in feeds if fills_origin(step.url) else ():
                self._client.name_origin(step.url, feed.values)
        if window and window.series and known.keys() >= set(window.series):
            wanted = {known[name].arrivals.feed for name in window.series}
            return [feed for feed in feeds if feed.name in wanted] or feeds
        return feeds

    def _poll(self, feed: Feed) -> Iterator[Table | Checkpoint]:
        fetch = partial(self._read_between, feed)
        if self._run.window:
            return read_window(self._run.window, self._reach, self._positions, fetch)
        return Poll(self._run, self._reach, self._positions, feed.name, self._by_feed[feed.name]).read(fetch)

    def _read_all(self) -> Iterator[Table]:
        def pages() -> Iterator[Page]:
            for feed in self._feeds:
                with self._sparing_others(feed):
                    yield from self._pages_after(feed, None)

        for group in self._typer.grouped(pages()):
            try:
                yield self._observed(group)
            except PipedeckError:
                if len(self._feeds) == 1:
                    raise
                for page in group:
                    with self._sparing_others(page.feed):
                        yield self._observed([page])

    def _read_on(self, feed: Feed) -> Iterator[Table | Checkpoint]:
        step = self._step
        assert step.cursor
        patience = self._reach.overlap if "overlap" in step.model_fields_set else HOUR
        cursor, ask = Cursor(step.cursor, feed.name, self._run, patience), partial(self._pages_after, feed)
        onward = ask(self._first_cursor if cursor.value is None else cursor.value)
        for group in self._typer.grouped(chain(cursor.late_pages(ask, self._typer.look), onward)):
            table = self._observed(group)
            # The next run reads what follows this page, but nothing would read what lies behind it.
            if not step.paging and cursor.falls(table):
                require_end(group[-1].answer, None)
            cursor.note(table, group)
            yield table
        cursor.save()
        yield Checkpoint()  # The next feed may fail.

    def _observed(self, group: list[Page]) -> Table:
        table = self._typer.type(group)
        self._positions.move(self._positions.observe(table), self._typer.feed_of)
        return table

    @property
    def _first_cursor(self) -> Any:
        step = self._step
        is_time = step.follows_time or "beginning" in step.model_fields_set
        usual = self._calendar.start if is_time else 0
        return usual if step.cursor_start is None else step.cursor_start

    def _pages_after(self, feed: Feed, cursor: Any) -> Iterator[Page]:
        written = self._calendar.written
        mark = written(cursor) if isinstance(cursor, datetime) else cursor
        return self._pages(feed, {"until": written(self._run.now()), "cursor": mark})

    def _read_between(self, feed: Feed, since: datetime, until: datetime) -> Iterator[Table]:
        window, cap = self._calendar.window(since, until), self._step.max_rows
        pages = self._pages(feed, window | {"cursor": window["since"]})
        for group in self._typer.grouped(_below_cap(pages, cap) if cap else pages):
            yield self._typer.type(group, since)

    def _pages(self, feed: Feed, values: dict[str, Any]) -> Iterator[Page]:
        def parse(answer: Answer) -> list[RawRows]:
            batches = rows_in(answer, self._step, self._run.workspace.timezone.key, self._step.accept)
            self._run.log.count("requests")
            self._run.log.debug(f"{answer.place} gave {counted(_size(batches), 'row')}")
            self._run.log.progress(f"{counted(self._run.log.notes['requests'], 'page')} read")
            self._run.check_stop()
            return batches

        step, lookup = self._step, self._run.secrets.lookup(feed.values | values)
        paging = step.paging or (Paging(one_page=True) if step.cursor and not self._has_window else None)
        pager = Pager(
            paging, step, self._client, lookup, self._run.state[Kind.CACHE], step.max_rows, step.empty_on
        )
        for answer, batches in pager.pages(parse, _size):
            yield from (Page(feed, answer, raw) for raw in batches)


def _below_cap(pages: Iterator[Page], cap: int) -> list[Page]:
    held, rows = [], 0
    for page in pages:
        held.append(page)
        if (rows := rows + _size([page.raw])) >= cap:
            raise Overfull(
                f"{page.answer.place} gives {cap:,} rows (max_rows) for a window that cannot be split further.",
                "Some may be missing. Ask for fewer series at once, with `for_each`.",
            )
    return held


def _size(batches: list[RawRows]) -> int:
    return sum(raw.data.num_rows + len(raw.bad_lines) for raw in batches)
