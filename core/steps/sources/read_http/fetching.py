"""One run of `read_http`: each device, each window of it, and each page of that."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from functools import cached_property, partial
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import HOUR, SECOND, micros, moment
from core.connections.http.addresses import fills_origin
from core.connections.http.client import Client
from core.connections.http.messages import Answer
from core.connections.http.paging import Pager, Paging
from core.connections.http.verdicts import accepts
from core.engine.context import StepRun
from core.engine.state import Kind
from core.engine.step import Checkpoint
from core.errors import PipedeckError
from core.formats.raw import RawRows
from core.intake.probing import record_answer
from core.intake.windows import WindowClock
from core.progress.polling import Overfull, Poll, read_window
from core.progress.positions import Positions
from core.sensors.readings import times_of
from core.sensors.series import Position
from core.steps.sources.read_http.answers import require_known_column, rows_in
from core.steps.sources.read_http.caps import Truncation, find_cut
from core.steps.sources.read_http.completeness import (
    Tally,
    require_header,
    require_last_line,
    require_usual_rows,
    size,
)
from core.steps.sources.read_http.devices import (
    Device,
    DeviceListing,
    devices_of,
    listed_items,
    written_items,
)
from core.steps.sources.read_http.pages import Page, PageTyper
from core.steps.sources.read_http.rising import RisingField
from core.steps.sources.read_http.settings import ReadHttpSettings
from core.steps.sources.read_http.turns import Turns
from core.tables.table import Table
from core.words import counted


class DeviceFetcher:
    def __init__(self, step: ReadHttpSettings, run: StepRun, client: Client) -> None:
        self._step, self._run, self._client = step, run, client
        self._typer, self._positions, self._calendar = (
            PageTyper(step, run),
            Positions(run),
            WindowClock(step, run),
        )
        self._reach = self._calendar.reach(sliced="until" in step.names)
        self._has_window = step.has_window
        self._turns = Turns(run, share_a_server=not fills_origin(step.url))
        self._known_columns = list(run.state[Kind.TYPES])
        self._asks = 0
        """How often the present device has been asked in this run."""

    def read(self) -> Iterator[Table | Checkpoint]:
        if self._has_window or self._step.cursor:
            for device in self._turns.order(self._devices):
                self._asks = 0
                with self._turns.sparing_others(device):
                    yield from self._poll(device) if self._has_window else self._read_on(device)
        else:
            yield from self._read_all()
        yield Checkpoint()  # What was found out about the source lasts, though the run may fail.
        self._turns.raise_failures()

    @cached_property
    def _by_device(self) -> defaultdict[str, dict[str, Position]]:
        devices: defaultdict[str, dict[str, Position]] = defaultdict(dict)
        for name, position in self._positions.known.items():
            devices[position.arrivals.device][name] = position
        return devices

    @cached_property
    def _devices(self) -> list[Device]:
        step, window, known = self._step, self._run.window, self._positions.known
        if step.for_each is None:
            return [Device()]
        if isinstance(step.for_each, DeviceListing):
            devices = devices_of(listed_items(step.for_each, step.headers, self._client), step.item_names)
        else:
            devices = devices_of(written_items(step.for_each), step.item_names)
            if fills_origin(step.url):
                for device in devices:
                    self._client.name_origin(step.url, device.values)
        if window and window.series and known.keys() >= set(window.series):
            wanted = {known[name].arrivals.device for name in window.series}
            return [device for device in devices if device.name in wanted] or devices
        return devices

    def _poll(self, device: Device) -> Iterator[Table | Checkpoint]:
        fetch = partial(self._read_between, device)
        if self._run.window:
            return read_window(self._run.window, self._reach, self._positions, fetch)
        return Poll(
            self._run, self._reach, self._positions, device.name, self._by_device[device.name], fetch
        ).read()

    def _read_all(self) -> Iterator[Table]:
        def pages() -> Iterator[Page]:
            rows: dict[str, int] = {}
            for device in self._turns.order(self._devices):
                with self._turns.sparing_others(device):
                    tally = Tally()
                    yield from self._pages_after(device, None, tally)
                    if self._step.paging and self._heeds_total:
                        tally.require_all()
                    rows[device.name] = tally.rows
            if len(rows) == len(self._devices) > 1:
                require_usual_rows(self._run, rows)

        for group in self._typer.grouped(pages()):
            try:
                yield self._observed(group)
            except PipedeckError:
                if len(self._devices) == 1:
                    raise
                for page in group:
                    with self._turns.sparing_others(page.device):
                        yield self._observed([page])

    def _read_on(self, device: Device) -> Iterator[Table | Checkpoint]:
        def tables_after(cursor: Any) -> Iterator[tuple[Table, list[Page]]]:
            tally, marks = Tally(), []
            pages = self._pages_after(device, self._first_cursor if cursor is None else cursor, tally)
            for group in self._answer(pages):
                table = self._observed(group)
                yield table, group
                if len(table) and self._step.cursor:
                    marks += table.column(self._step.cursor).drop_null().chunks
            # Rows that come in rising order lose nothing by an early end, as the next request goes on from there.
            if tally.is_short and (highest := _highest_if_unordered(marks)) is not None:
                self._require_total(tally, partial(self._pages_after, device, highest))

        patience = self._reach.overlap if "overlap" in self._step.model_fields_set else HOUR
        yield from RisingField(self._step, self._run, tables_after).read(device.name, patience)
        yield Checkpoint()  # The next device may fail.

    def _answer(self, pages: Iterable[Page]) -> Iterator[list[Page]]:
        if self._asks:
            self._typer.expect_repeats()
        self._asks += 1
        return self._typer.grouped(pages)

    def _observed(self, group: list[Page]) -> Table:
        table = self._typer.type(group)
        self._positions.move(self._positions.observe(table), self._typer.device_of)
        return table

    @property
    def _first_cursor(self) -> Any:
        step = self._step
        is_time = step.follows_time or "beginning" in step.model_fields_set
        usual = self._calendar.start if is_time else 0
        return usual if step.cursor_start is None else step.cursor_start

    def _pages_after(self, device: Device, cursor: Any, tally: Tally) -> Iterator[Page]:
        written = self._calendar.written
        mark = written(cursor) if isinstance(cursor, datetime) else cursor
        return self._pages(device, {"until": written(self._run.now()), "cursor": mark}, tally)

    def _read_between(self, device: Device, since: datetime, until: datetime) -> Iterator[Table]:
        cap, takes_end = self._step.max_rows, bool(self._reach.slice)
        while True:
            tally = Tally()
            pages, found = self._pages_between(device, since, until, tally), []
            for group in self._answer(_below_cap(pages, cap) if cap else pages):
                found.append(_times(table := self._typer.type(group, since)))
                yield table
            times, look = _joined(found), partial(self._look, device)
            memory = self._run.state[Kind.CACHE]
            cut = None
            if not (cap or self._step.truncated):
                cut = find_cut(times, micros(since), micros(until), look, memory, takes_end)
            if cut is None:
                last_second = max(since, until - timedelta(seconds=1))
                self._require_total(tally, partial(self._pages_between, device, last_second, until))
                return
            if cut is Truncation.ANYWHERE:
                raise Overfull(
                    f"{group[-1].answer.place} gives only {len(times):,} of its rows, and the window cannot be split.",
                    "Set `paging`, send {{ until }} in the request, or ask for fewer series at once with `for_each`.",
                )
            since = moment(times[-1].as_py() - SECOND).replace(microsecond=0)

    @property
    def _heeds_total(self) -> bool:
        """Not if the step says itself where the pages end, or what a good answer is."""
        paging = self._step.paging
        return not (self._step.accept or (paging and (paging.one_page or paging.more)))

    def _require_total(self, tally: Tally, fewer_pages: Callable[[Tally], Iterator[Page]]) -> None:
        def ask_for_less() -> Tally:
            less = Tally()
            for _ in fewer_pages(less):
                pass
            return less

        if self._heeds_total:
            tally.require_all_asked_for(ask_for_less, self._step.url, self._run.state[Kind.CACHE])

    def _look(self, device: Device, since: int, until: int) -> pa.ChunkedArray:
        pages = self._pages_between(
            device, moment(since // SECOND * SECOND), moment(-(-until // SECOND) * SECOND), Tally()
        )
        return _joined([_times(self._typer.look(page)) for page in pages if page.raw.data.num_rows])

    def _pages_between(
        self, device: Device, since: datetime, until: datetime, tally: Tally
    ) -> Iterator[Page]:
        window = self._calendar.window(since, until)
        return self._pages(device, window | {"cursor": window["since"]}, tally)

    def _pages(self, device: Device, values: dict[str, Any], tally: Tally) -> Iterator[Page]:
        def parse(answer: Answer) -> list[RawRows]:
            if self._run.assignment.dry and not self._run.log.notes.get("requests"):
                record_answer(self._run, answer.content)
            if self._step.truncated and accepts(self._step.truncated, answer):
                raise Overfull(
                    f"{answer.place} has cut its answer short, and the window cannot be split further.",
                    "Send {{ since }} and {{ until }}, or ask for fewer series at once with `for_each`.",
                )
            batches = rows_in(answer, self._step, self._run.zone.key, self._step.accept)
            if not (self._step.time or self._step.accept):  # The lack of a time says as much.
                require_known_column(answer, batches, self._known_columns)
            if not self._step.accept:
                require_last_line(answer, batches, self._run.state[Kind.CACHE])
                if self._step.header_line != 0:
                    require_header(answer, batches, self._run, may_end_pages=tally.rows > 0)
            self._run.log.count("requests")
            self._run.log.debug(f"{answer.place} gave {counted(size(batches), 'row')}")
            self._run.log.progress(f"{counted(self._run.log.notes['requests'], 'page')} read")
            self._run.check_stop()
            return batches

        step, lookup = self._step, self._run.secrets.lookup(device.values | values)
        paging = step.paging or (Paging(one_page=True) if step.cursor and not self._has_window else None)
        pager = Pager(
            paging, step, self._client, lookup, self._run.state[Kind.CACHE], step.max_rows, step.means_no_rows
        )
        for answer, batches in pager.pages(parse, size):
            tally.add(answer, batches)
            yield from (Page(device, answer, raw) for raw in batches)


def _below_cap(pages: Iterator[Page], cap: int) -> list[Page]:
    held, rows = [], 0
    for page in pages:
        held.append(page)
        if (rows := rows + size([page.raw])) >= cap:
            raise Overfull(
                f"{page.answer.place} gives {cap:,} rows (max_rows) for a window that cannot be split further.",
                "Some may be missing. Ask for fewer series at once, with `for_each`.",
            )
    return held


def _highest_if_unordered(marks: list[pa.Array]) -> Any:
    if not marks:
        return None
    values = pa.chunked_array([chunk.cast(marks[-1].type) for chunk in marks])
    return None if values.equals(values.sort()) else pc.max(values).as_py()


def _times(table: Table) -> list[pa.Array]:
    return list(times_of(table).chunks) if len(table) else []


def _joined(times: list[list[pa.Array]]) -> pa.ChunkedArray:
    return pa.chunked_array(list(chain.from_iterable(times)), pa.int64())
