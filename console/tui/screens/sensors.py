"""Every series, quietest first, with a map of its readings and a list of its gaps."""

from asyncio import to_thread
from collections.abc import Sequence
from dataclasses import dataclass

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container
from textual.widgets import Static

from console.tui import actions
from console.tui.screens.backfill import start_backfill
from console.tui.screens.view import View
from console.tui.text import badge, joined, line, muted, number
from console.tui.widgets.columns import Column
from console.tui.widgets.listing import Listing
from console.tui.widgets.strips import COVERAGE_LEGEND, coverage_strip
from console.tui.widgets.table import RowTable
from console.tui.working import background_action
from console.wording import brief, exact
from core.errors import NotFound
from core.operations.monitoring import sensors
from core.operations.monitoring.sensors import Series, SeriesCoverage, SeriesGap
from core.operations.running import runs, state

Key = tuple[int, str, str]
SPANS = {"24 hours": 24, "3 days": 72, "7 days": 168, "30 days": 720}
CELLS = 24
NEARBY = 60


@dataclass(frozen=True)
class ListedGap:
    pipeline_id: int
    gap: SeriesGap
    is_open: bool
    """Whether it is the silence since the last reading."""


def _key(series: Series) -> Key:
    return series.pipeline_id, series.step, series.series


def _status(series: Series) -> Text:
    if series.retired:
        return badge("paused", "retired")
    if series.silent_at is None:
        return badge("", "unwatched")
    return badge("silent") if series.silent else badge("healthy", "ok")


class SensorsScreen(View[list[Series]]):
    BINDINGS = actions.SENSORS
    pause = 3.0

    def body(self) -> ComposeResult:
        self._span = next(iter(SPANS))
        self._coverage: dict[Key, SeriesCoverage] = {}
        self._summary = Static(classes="summary")
        self._list: Listing[Series] = Listing(
            "",
            [
                Column("STATUS", _status),
                Column(
                    "SERIES",
                    lambda each: each.series or muted(each.step),
                    most=16,
                    order=lambda each: each.series,
                ),
                Column(
                    "PIPELINE",
                    lambda each: muted(each.pipeline),
                    fills=True,
                    order=lambda each: each.pipeline,
                ),
                Column(
                    "EVERY",
                    lambda each: muted(brief(each.usual_gap) if each.usual_gap else "–"),
                    right=True,
                    needs=90,
                ),
                Column("COVERAGE", self._map),
                Column("LAST", lambda each: self.ago(each.last_reading), right=True),
            ],
            key=_key,
            words=lambda each: f"{each.series} {each.pipeline} status:{_status(each).plain[2:]}",
            empty="No readings yet. A source with a `time` puts its series here.",
        )
        self._gaps: RowTable[ListedGap] = RowTable(
            [
                Column("FROM", lambda hole: exact(hole.gap.since, self.zone)),
                Column("FOR", lambda hole: brief(hole.gap.until - hole.gap.since), right=True),
                Column(
                    "MISSING",
                    lambda hole: muted("still silent") if hole.is_open else number(hole.gap.missing),
                    fills=True,
                ),
            ],
            key=lambda hole: (hole.pipeline_id, hole.gap.series, hole.gap.since),
            empty="No gaps.",
            id="gaps",
        ).add_class("pane", "detail")
        yield self._summary
        yield Container(self._list, self._gaps, classes="split")

    def fetch(self) -> list[Series]:
        return sensors.list_series(self.workspace)

    def show(self, facts: list[Series]) -> None:
        watched = [series for series in facts if not series.retired]
        reporting = f"{sum(not series.silent for series in watched):,} of {len(watched):,} reporting"
        self._summary.update(joined([reporting, COVERAGE_LEGEND], "     "))
        self._list.border_title = line(f"Series, quietest first, over {self._span}")
        self._list.show(facts)
        self._read_around_cursor()

    def on_row_table_moved(self, event: RowTable.Moved) -> None:
        if event.table is self._list.table:
            self._gaps.show(())
            self._read_around_cursor()

    def on_row_table_chosen(self, event: RowTable.Chosen) -> None:
        if event.table is self._gaps:
            self.action_backfill()
        else:
            self.set_focus(self._gaps)

    def action_window(self) -> None:
        names = list(SPANS)
        self._span = names[(names.index(self._span) + 1) % len(names)]
        self.reload()

    @background_action
    async def action_backfill(self) -> None:
        hole = self._gaps.chosen()
        gap = hole.gap
        names = [gap.series] if gap.series else []
        window = await to_thread(
            runs.backfill_window, self.workspace, hole.pipeline_id, gap.since, gap.until, names
        )
        await start_backfill(self, hole.pipeline_id, window)

    @background_action
    async def action_retire(self) -> None:
        series = self._list.chosen()
        consequence = "It is no longer flagged as silent, and polls stop reaching back for it."
        if series.retired or await self.confirm(f"Retire {series.series or series.step}?", consequence):
            change = await to_thread(
                state.retire_series, self.workspace, series.pipeline_id, [series.series], not series.retired
            )
            self.done(f"{series.pipeline}: {change.summary}.")

    def _map(self, series: Series) -> Text:
        if hours := self._coverage.get(_key(series)):
            return coverage_strip(hours.readings, hours.recovered, len(hours.readings) // CELLS)
        return Text(" " * CELLS)

    def _read_around_cursor(self) -> None:
        """Maps are read only for the series that are on screen or near it."""
        table, selected = self._list.table, self._list.selected
        if selected is None:
            return
        nearby, hours = table.rows[max(0, table.cursor - NEARBY) : table.cursor + NEARBY], SPANS[self._span]
        self.load(lambda: self._maps(nearby, hours), self._show_maps, "maps")
        self.load(lambda: self._holes(selected), lambda holes: self._show_holes(selected, holes))

    def _maps(self, nearby: Sequence[Series], hours: int) -> dict[Key, SeriesCoverage]:
        names: dict[int, list[str]] = {}
        for series in nearby:
            names.setdefault(series.pipeline_id, []).append(series.series)
        return {
            (pipeline_id, found.step, found.series): found
            for pipeline_id, wanted in names.items()
            for found in sensors.hourly_coverage(self.workspace, pipeline_id, hours, wanted)
        }

    def _show_maps(self, coverage: dict[Key, SeriesCoverage]) -> None:
        self._coverage = coverage
        self._list.table.redraw()

    def _holes(self, series: Series) -> list[ListedGap]:
        """The latest first."""
        try:
            gaps = sensors.list_gaps(self.workspace, series.pipeline_id, [series.series])
        except NotFound:  # Its readings are older than the coverage that is kept.
            gaps = []
        holes = [ListedGap(series.pipeline_id, gap, False) for gap in gaps if gap.step == series.step]
        if series.silent:
            silence = SeriesGap(
                series.step, series.series, series.last_reading, self.now, 0, series.usual_gap
            )
            holes.append(ListedGap(series.pipeline_id, silence, True))
        return holes[::-1]

    def _show_holes(self, series: Series, holes: list[ListedGap]) -> None:
        self._gaps.border_title = line(f"Gaps in {series.series or series.pipeline}")
        self._gaps.show(holes)
