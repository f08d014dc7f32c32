"""Types the rows of answers. Typing a few rows takes as long as typing thousands, so small answers go together."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import micros
from core.connections.http.messages import Answer
from core.engine.context import StepRun
from core.errors import PipedeckError
from core.formats.raw import RawRows
from core.history.provenance import RecordFacts, header_of, new_answer
from core.sensors.readings import series_names
from core.steps.sources.read_http.answers import quoting
from core.steps.sources.read_http.devices import Device
from core.steps.sources.read_http.settings import ReadHttpSettings
from core.tables.table import Table, match_column

_PAGES_AT_ONCE, _ROWS_AT_ONCE = 16, 2_000


class Page(NamedTuple):
    device: Device
    answer: Answer
    raw: RawRows


class PageTyper:
    def __init__(self, step: ReadHttpSettings, run: StepRun) -> None:
        self._step, self._run, self._intake = step, run, step.intake(run)
        self._pages = 0
        self._answer = new_answer()
        self.device_of: dict[str, str] = {}
        """By series."""

    def expect_repeats(self) -> None:
        """The next pages are another answer, so the history knows the rows that earlier ones had."""
        self._answer = new_answer()

    def grouped(self, pages: Iterable[Page]) -> Iterator[list[Page]]:
        """By count and never by time, so that timing settles no type. A short or a paced run holds no page back."""
        group: list[Page] = []
        try:
            for page in pages:
                if group and not _may_join(page, group):
                    yield group
                    group = []
                group.append(page)
                self._pages += 1
                most = 1 if self._step.rate or self._pages <= _PAGES_AT_ONCE else _PAGES_AT_ONCE
                if len(group) >= most or len(page.raw.lines) * len(group) >= _ROWS_AT_ONCE:
                    yield group
                    group = []
        except PipedeckError:
            if group:
                yield group
            raise
        if group:
            yield group

    def type(self, group: list[Page], since: datetime | None = None) -> Table:
        """`since` is the start of the window that was asked for."""
        raw, owners = self._joined(group)
        places = [page.answer.place for page in group]
        origins = pc.add(pa.array(self._run.origins.numbers(places), pa.int64()).take(owners), raw.lines)
        asked = RecordFacts(self._step.cursor or "", since=micros(since) if since else None)
        answer = replace(self._answer, header=header_of(raw.data.column_names), asked=asked)
        for page, place in zip(group, places, strict=True):
            self._intake.reject_lines(page.raw.bad_lines, place)
            self._run.provenance.describe(place, answer)
        with quoting(group[0].answer):
            table = self._intake.type(raw.data, origins, raw.hints, since)
        if group[0].device.name and table.shape.time:
            self._claim_series(group, table, owners.take(pc.index_in(table.origins, origins)))
        return table

    def look(self, page: Page) -> Table:
        """Its sound rows, with their lines as origins. Nothing is rejected or remembered."""
        with quoting(page.answer):
            return self._intake.look(self._joined([page])[0])

    def _joined(self, group: list[Page]) -> tuple[RawRows, pa.Array]:
        """The rows with their devices' values as columns, and the place in the group of each row's page."""
        data = pa.concat_tables([page.raw.data for page in group]).combine_chunks()
        lines = pa.chunked_array([page.raw.lines.cast(pa.int64()) for page in group]).combine_chunks()
        owners = pa.concat_arrays(
            [pa.repeat(pa.scalar(at, pa.int64()), len(page.raw.lines)) for at, page in enumerate(group)]
        )
        if data.num_columns:
            for name in group[0].device.values:
                if own := match_column(name, data.column_names):
                    self._require_one_value(group, own, name)
                else:
                    data = data.append_column(
                        name, pa.array([page.device.values[name] for page in group]).take(owners)
                    )
        return replace(group[0].raw, data=data, lines=lines), owners

    def _require_one_value(self, group: list[Page], own: str, name: str) -> None:
        is_series = self._step.time and not self._step.series
        if is_series and any(len(set(map(str, page.raw.data[own][:100]))) > 1 for page in group):
            raise PipedeckError(
                f"The rows have a column {own} of their own, so it cannot stand for the {name} of for_each.",
                f"Name their `series`, or call the item something else, as in `records: '[].{{device: {name}}}'` "
                "in for_each and {{ device }} in the request.",
            )

    def _claim_series(self, group: list[Page], table: Table, owners: pa.Array) -> None:
        pairs = pa.table({"series": series_names(table), "owner": owners})
        distinct = pairs.group_by(pairs.column_names, use_threads=False).aggregate([])
        for name, owner in zip(*distinct.to_pydict().values(), strict=True):
            device = group[owner].device
            if (other := self.device_of.setdefault(name, device.name)) != device.name:
                both = ", ".join(dict.fromkeys([*device.values, *table.shape.series]))
                raise PipedeckError(
                    f"Both {other} and {device.name} have a series {name}, whose readings would merge.",
                    f"Tell them apart: series: [{both}]",
                )


def _may_join(page: Page, group: list[Page]) -> bool:
    first = group[0]
    return (
        page.raw.hints == first.raw.hints
        and page.raw.data.schema.equals(first.raw.data.schema)
        and list(map(type, page.device.values.values())) == list(map(type, first.device.values.values()))
        # A row's origin must tell its device.
        and all(other.device is page.device or other.answer.place != page.answer.place for other in group)
    )
