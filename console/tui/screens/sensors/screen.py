"""Every sensor, worst first, with the selected one's chart, or the selected logger's gaps."""

from asyncio import to_thread
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container, Vertical
from textual.widgets import Static

from console import chart
from console.tui import actions
from console.tui.screens.backfill import start_backfill
from console.tui.screens.sensors.alarms import AlarmsScreen, acknowledge
from console.tui.screens.sensors.chart import ChartScreen, title_of
from console.tui.screens.sensors.rows import FleetLine, Fold, fold_of, lines_of
from console.tui.screens.view import View
from console.tui.text import badge, fitting, line, muted, number
from console.tui.theme import BUSY, WARN
from console.tui.widgets.chart import Chart
from console.tui.widgets.columns import Column
from console.tui.widgets.listing import Listing
from console.tui.widgets.strips import COVERAGE_LEGEND, coverage_strip
from console.tui.widgets.table import RowTable
from console.tui.working import background_action, load_engine
from console.wording import brief, exact
from core.errors import NotFound, RequestError
from core.operations.monitoring import sensors
from core.operations.monitoring.problems import dismiss_problems
from core.operations.monitoring.sensors import Series, SeriesGap
from core.operations.running import runs, state
from core.operations.sensors.alarms import list_alarms
from core.operations.sensors.curves import Curve
from core.operations.sensors.listing import Condition, Fleet, Sensor, in_words, read_fleet
from core.operations.sensors.overlap import each_once
from core.words import counted

SPANS = {"7 days": 168, "30 days": 720, "24 hours": 24, "1 hour": 1}
"""In hours."""
CELLS, WIDE_CELLS = 12, 24
ROOM_FOR_WIDE_CELLS = 100


@dataclass(frozen=True)
class FleetFacts:
    fleet: Fleet
    lines: list[FleetLine]
    unacknowledged: int


@dataclass(frozen=True)
class ListedGap:
    pipeline_id: int
    gap: SeriesGap
    is_open: bool
    """Whether it is the silence since the last reading."""


class SensorsScreen(View[FleetFacts]):
    BINDINGS = actions.SENSORS
    pause = 2.0

    def body(self) -> ComposeResult:
        self._span = next(iter(SPANS))
        self._unfolded: set[Fold] = set()
        self._strips: dict[Hashable, Text] = {}
        self._summary = Static(classes="summary")
        self._list: Listing[FleetLine] = Listing(
            "",
            [
                Column("STATE", lambda each: badge(each.state)),
                Column("SENSOR", self._label, fills=True),
                Column("PIPELINE", lambda each: muted(_pipeline(each)), most=18, needs=84),
                Column("NOW", _value, right=True, most=16),
                Column("TREND", lambda each: self._strips.get(each.key) or Text(" " * self._cells)),
                Column("AGE", self._age, right=True),
            ],
            key=lambda each: each.key,
            words=lambda each: f"{_words(each)} {_pipeline(each)} status:{each.state}",
            empty="No readings yet. A source with a `time` puts its sensors here.",
        )
        self._list.is_folded = lambda each: each.within is not None and each.within not in self._unfolded
        self._chart = Chart()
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
        ).add_class("pane")
        self._gaps.display = False
        yield self._summary
        yield Container(
            self._list, Vertical(self._chart, self._gaps, classes="detail"), classes="split", id="sensors"
        )

    @property
    def _cells(self) -> int:
        return WIDE_CELLS if self._list.size.width >= ROOM_FOR_WIDE_CELLS else CELLS

    def fetch(self) -> FleetFacts:
        fleet = each_once(self.workspace, read_fleet(self.workspace))
        return FleetFacts(
            fleet, lines_of(fleet), sum(not each.acknowledged for each in list_alarms(self.workspace))
        )

    def show(self, facts: FleetFacts) -> None:
        watched = [series for series in facts.fleet.series if not series.retired]
        reporting = line(
            f"{sum(series.state is Condition.OK for series in watched):,} of {len(watched):,} reporting"
        )
        counts = Counter(each.state for each in facts.lines if each.sensor)
        states = [badge(each, f"{counts[each]:,} {each}") for each in Condition if counts[each]]
        waiting = [line(f"A: {facts.unacknowledged:,} to acknowledge", BUSY)] if facts.unacknowledged else []
        self._summary.update(fitting([reporting, *waiting, *states], self.app.size.width - 2))
        self._list.border_title = line(f"Sensors, worst first, over {self._span}")
        self._list.show(facts.lines)
        self._read_around_cursor()

    def on_row_table_moved(self, event: RowTable.Moved) -> None:
        if event.table is self._list.table:
            self._gaps.show(())
            self._read_around_cursor()

    def on_chart_resized(self) -> None:
        self._read_around_cursor()

    def on_row_table_chosen(self, event: RowTable.Chosen) -> None:
        chosen = self._list.chosen()
        if event.table is self._gaps:
            self.action_backfill()
        elif chosen.sensor:
            self.app.push_screen(
                ChartScreen(self.workspace, chosen.sensor, timedelta(hours=SPANS[self._span]))
            )
        elif chosen.logger:
            self._unfolded ^= {fold_of(chosen.logger)}
            self._list.narrow_to(None)
            self._read_around_cursor()

    def action_filter(self) -> None:
        self._list.action_filter()

    def action_window(self) -> None:
        names = list(SPANS)
        self._span = names[(names.index(self._span) + 1) % len(names)]
        self.reload()

    def action_alarms(self) -> None:
        self.app.push_screen(AlarmsScreen(self.workspace, "Sensors", "alarms"))

    @background_action
    async def action_acknowledge(self) -> None:
        sensor = self._list.chosen().sensor
        alarms = [
            each for each in await to_thread(list_alarms, self.workspace) if sensor and each.is_of(sensor)
        ]
        if not alarms:
            raise RequestError("This line has no alarm.", "A lists them all.")
        await acknowledge(self, alarms)

    @background_action
    async def action_register(self) -> None:
        chosen = self._list.chosen()
        owner = chosen.sensor or chosen.logger
        assert owner
        await load_engine()
        from console.tui.screens.sensors.register import RegisterScreen

        step = chosen.sensor.step if chosen.sensor and chosen.sensor.is_calibrated else None
        self.app.push_screen(RegisterScreen(self.workspace, owner.pipeline, step))

    @background_action
    async def action_report(self) -> None:
        await load_engine()
        from console.tui.screens.sensors.report import open_report

        await open_report(self)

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
        chosen = self._list.chosen()
        logger, sensor = chosen.logger, chosen.sensor
        if logger and chosen.stands_for_logger:
            await self._retire_logger(logger)
        elif sensor and await self.confirm(
            f"Dismiss the problem of {sensor.sensor}?", "It is watched again once it has had good readings."
        ):
            await to_thread(
                dismiss_problems, self.workspace, sensor.pipeline_id, None, sensor.step, sensor.sensor
            )
            self.done(f"Dismissed the problem of {sensor.sensor}.")

    async def _retire_logger(self, series: Series) -> None:
        consequence = "It is no longer flagged as silent, and polls stop reaching back for it."
        if series.retired or await self.confirm(f"Retire {series.series or series.step}?", consequence):
            change = await to_thread(
                state.retire_series, self.workspace, series.pipeline_id, [series.series], not series.retired
            )
            self.done(f"{series.pipeline}: {change.summary}.")

    def _label(self, each: FleetLine) -> Text:
        if each.sensor:
            return line(f"  {each.sensor.sensor}" if each.within else each.sensor.sensor)
        assert each.logger
        sign = "▾" if fold_of(each.logger) in self._unfolded else "▸"
        return Text.assemble(
            line(f"{sign} {each.logger.series or each.logger.step}"),
            muted(f", {counted(each.size, 'sensor')}"),
        )

    def _age(self, each: FleetLine) -> Text:
        last = each.sensor.time if each.sensor else each.logger and each.logger.last_reading
        if last and last - self.now >= timedelta(minutes=1):
            return line(f"{brief(last - self.now)} ahead", WARN)
        return line(brief(self.now - last)) if last else muted("–")

    def _read_around_cursor(self) -> None:
        """Trends are read only for the lines that are on screen or near it."""
        table, selected, hours = self._list.table, self._list.selected, SPANS[self._span]
        if selected is None:
            self._chart.show((), self.zone)
            return
        reach = max(table.size.height, 1)
        nearby = table.rows[max(0, table.cursor - reach) : table.cursor + reach]
        self.load(lambda: self._trends(nearby, hours), self._show_trends, "trends")
        width = self._chart.columns()
        self.load(
            lambda: self._detail(selected, hours, width), lambda found: self._show_detail(selected, *found)
        )

    def _trends(self, nearby: Sequence[FleetLine], hours: int) -> dict[Hashable, Text]:
        """A sensor's values, and for a logger, which stretches have readings."""
        cells = self._cells
        lines = [each for each in nearby if each.sensor]
        curves = self._curves([each.sensor for each in lines if each.sensor], hours, cells)
        strips = {
            each.key: line(chart.sparkline(curve), BUSY) for each, curve in zip(lines, curves, strict=True)
        }
        names: dict[int, list[str]] = {}
        for each in nearby:
            if each.logger and not each.sensor:
                names.setdefault(each.logger.pipeline_id, []).append(each.logger.series)
        for pipeline_id, wanted in names.items():
            for found in sensors.hourly_coverage(self.workspace, pipeline_id, max(hours, cells), wanted):
                strip = coverage_strip(found.readings, found.recovered, len(found.readings) // cells)
                strips[pipeline_id, found.step, found.series] = strip
        return strips

    def _curves(self, chosen: list[Sensor], hours: int, width: int, is_own_time: bool = False) -> list[Curve]:
        if not chosen:
            return []
        from core.operations.sensors.readings import read_curves

        span = timedelta(hours=hours)
        until = chosen[0].end_of_chart(self.now, span) if is_own_time else self.now
        return read_curves(self.workspace, chosen, until - span, until, width)

    def _show_trends(self, strips: dict[Hashable, Text]) -> None:
        self._strips = strips
        self._list.table.redraw()

    def _detail(self, selected: FleetLine, hours: int, width: int) -> tuple[list[Curve], list[ListedGap]]:
        curves = self._curves([selected.sensor] if selected.sensor else [], hours, width, is_own_time=True)
        return curves, self._holes(selected.logger) if selected.logger and selected.stands_for_logger else []

    def _holes(self, series: Series) -> list[ListedGap]:
        """The latest first."""
        try:
            gaps = sensors.list_gaps(self.workspace, series.pipeline_id, [series.series])
        except NotFound:  # Its readings are older than the coverage that is kept.
            gaps = []
        holes = [ListedGap(series.pipeline_id, gap, False) for gap in gaps if gap.step == series.step]
        if series.silent or series.late:
            silence = SeriesGap(
                series.step, series.series, series.last_reading, self.now, 0, series.usual_gap
            )
            holes.append(ListedGap(series.pipeline_id, silence, True))
        return holes[::-1]

    def _show_detail(self, selected: FleetLine, curves: list[Curve], holes: list[ListedGap]) -> None:
        self._chart.display, self._gaps.display = bool(curves), bool(holes or not curves)
        self._gaps.set_class(bool(curves), "-beside-chart")
        self._chart.show(curves, self.zone)
        if selected.sensor:
            self._chart.border_title = title_of(selected.sensor, next(iter(curves), None))
        if selected.logger:
            self._gaps.border_title = line(f"Gaps in {selected.logger.series or selected.logger.pipeline}")
            self._gaps.border_subtitle = None if curves else COVERAGE_LEGEND
        self._gaps.show(holes)


def _pipeline(each: FleetLine) -> str:
    owner = each.sensor or each.logger
    return owner.pipeline if owner else ""


def _words(each: FleetLine) -> str:
    return f"{each.sensor.sensor if each.sensor else ''} {each.logger.series if each.logger else ''}"


def _value(each: FleetLine) -> Text:
    if each.sensor is None:
        return Text()
    if each.sensor.value is None or each.state in (Condition.SILENT, Condition.RETIRED):
        return muted("–")
    return line(in_words(each.sensor.value, each.sensor.unit, digits=5))
