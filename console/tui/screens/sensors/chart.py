"""One sensor's chart, with a cursor. It zooms and pans, and a period can be flagged from it."""

from asyncio import to_thread
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from rich.text import Text
from textual.app import ComposeResult
from textual.widgets import Static

from console import chart
from console.tui import actions
from console.tui.dialogs.ask import Ask
from console.tui.dialogs.picker import Picker
from console.tui.screens.view import View
from console.tui.text import badge, joined, line, muted, stacked
from console.tui.widgets.chart import Chart
from console.tui.widgets.columns import Column
from console.tui.widgets.form import Document
from console.tui.widgets.questions import Question
from console.tui.working import background_action
from console.wording import brief, exact
from core.errors import Conflict, RequestError
from core.operations.moments import parse_moment
from core.operations.running import runs
from core.operations.sensors import flagging
from core.operations.sensors.curves import Curve, Stroke
from core.operations.sensors.listing import Sensor, find_sensor, in_words, list_sensors
from core.workspace import Workspace

SPANS = [timedelta(minutes=count) for count in (2, 10, 60, 360)]
SPANS += [timedelta(days=count) for count in (1, 3, 7, 30, 91, 365, 1826, 7305)]
_SENSOR_COLUMNS: list[Column[Sensor]] = [
    Column("", lambda each: each.sensor),
    Column("", lambda each: muted(each.pipeline), fills=True),
]
_FLAG_QUESTIONS = [
    Question(("note",), "Why. It goes to the targets with the flag.", required=True),
    Question(
        ("from",),
        "The first reading. Space on the chart marks one end, and the cursor is the other.",
        required=True,
    ),
    Question(("through",), "The last reading.", required=True),
    Question(
        ("as",),
        "In place of what the tests say.",
        choices={word: word for word in flagging.FLAGS},
        default="bad",
    ),
]


@dataclass(frozen=True)
class Drawn:
    sensor: Sensor
    curves: list[Curve]


def title_of(sensor: Sensor, curve: Curve | None = None) -> Text:
    place = f"{sensor.series} {sensor.channel}".strip() if sensor.is_calibrated else ""
    units = curve.units_in_words if curve and (curve.is_raw or sensor.earlier_units) else sensor.unit
    return joined([sensor.sensor, muted(place), muted(units or "")])


async def choose_chart(view: View[Any], pipeline_id: int) -> None:
    found = await to_thread(list_sensors, view.workspace, None, pipeline_id)
    found = [each for each in found if not each.is_registered]
    picker = Picker("Draw which sensor?", found, _SENSOR_COLUMNS, lambda each: each.sensor)
    if sensor := found[0] if len(found) == 1 else await picker.open():
        await view.app.push_screen(ChartScreen(view.workspace, sensor, timedelta(days=7)))


class ChartScreen(View[Drawn]):
    BINDINGS = actions.CHART
    pause = 2.0

    def __init__(
        self, workspace: Workspace, sensor: Sensor, span: timedelta, around: datetime | None = None
    ) -> None:
        super().__init__(workspace, "Sensors", sensor.sensor)
        self._sensor, self._span = sensor, span
        self._until = around and min(around + span / 2, self.now)
        """None while it follows the newest readings."""
        self._cursor: datetime | None = around
        self._marked_times: list[datetime] = []
        """The first and the last of the column at one end of a period."""
        self._overlay: Sensor | None = None
        self._is_raw = False

    def body(self) -> ComposeResult:
        self._chart, self._readout = Chart(), Static(classes="summary", id="readout")
        yield self._chart
        yield self._readout

    def fetch(self) -> Drawn:
        from core.operations.sensors.readings import read_curves

        old = self._sensor
        sensor = (
            old if not self.has_read else find_sensor(self.workspace, old.sensor, old.pipeline_id, old.step)
        )
        until = self._until or sensor.end_of_chart(self.now, self._span)
        chosen = [sensor, self._overlay] if self._overlay else [sensor]
        width = self._chart.columns(has_overlay=len(chosen) > 1)
        return Drawn(
            sensor, read_curves(self.workspace, chosen, until - self._span, until, width, self._is_raw)
        )

    def show(self, facts: Drawn) -> None:
        self._sensor = facts.sensor
        titles = [title_of(facts.sensor, facts.curves[0])]
        if self._overlay:
            titles.append(line(f"and {self._overlay.sensor}, dashed, at the right", "magenta"))
        self._chart.border_title = joined(titles)
        self._chart.border_subtitle = muted(
            f"{brief(self._span)} to {exact(facts.curves[0].until, self.zone)}"
        )
        self._chart.curves = facts.curves
        self._redraw()

    def on_chart_resized(self) -> None:
        self.catch_up()

    def action_step(self, direction: int) -> None:
        """At the edge, the chart moves on."""
        strokes, current = self._strokes(), self._stroke_at(self._cursor)
        at = strokes.index(current) + direction if current else -1
        if not 0 <= at < len(strokes):
            self.action_pan(direction)
            return
        self._cursor = strokes[at].last_time
        self._redraw()

    def action_leap(self, direction: int) -> None:
        strokes, current = self._strokes(), self._stroke_at(self._cursor)
        if current:
            at = strokes.index(current) + direction * max(len(strokes) // 12, 1)
            self._cursor = strokes[max(0, min(at, len(strokes) - 1))].last_time
            self._redraw()

    def action_pan(self, direction: int) -> None:
        self._cursor = self._cursor_time()
        self._look_at(self._end() + direction * self._span / 2)

    def action_scale(self, direction: int) -> None:
        """The cursor stays where it is on the screen."""
        fitting = [span for span in SPANS if (span > self._span if direction > 0 else span < self._span)]
        if fitting:
            span, cursor = fitting[0 if direction > 0 else -1], self._cursor_time()
            until = cursor + (self._end() - cursor) * (span / self._span)
            self._span = span
            self._look_at(until if self._until or self._cursor else None)

    def action_latest(self) -> None:
        self._cursor = None
        self._look_at(None)

    def action_raw(self) -> None:
        self._is_raw = not self._is_raw
        self.catch_up()

    def action_mark(self) -> None:
        current = self._stroke_at(self._cursor)
        self._marked_times = (
            [current.first_time, current.last_time] if current and not self._marked_times else []
        )
        self._redraw()

    @background_action
    async def action_overlay(self) -> None:
        if self._overlay:
            self._overlay = None
        else:
            others = await to_thread(list_sensors, self.workspace)
            rows = [
                each
                for each in others
                if (each.sensor, each.step) != (self._sensor.sensor, self._sensor.step)
            ]
            self._overlay = await Picker(
                "Draw a second sensor", rows, _SENSOR_COLUMNS, lambda each: each.sensor
            ).open()
        self.catch_up()

    @background_action
    async def action_flag(self) -> None:
        current = self._stroke_at(self._cursor)
        if current is None:
            raise RequestError(
                "There are no readings here to flag.", "Zoom out with -, or go to the latest with G."
            )
        times = [current.first_time, current.last_time, *self._marked_times]
        values = {"from": self._written(min(times)), "through": self._written(max(times))}
        if flagged := await Ask(
            f"Flag readings of {self._sensor.sensor}", _FLAG_QUESTIONS, self._flag, values
        ).open():
            self._marked_times = []
            await self._deliver(f"Flagged as {flagged.word}.")

    @background_action
    async def action_unflag(self) -> None:
        periods = await to_thread(flagging.list_flagged, self.workspace, self._sensor)
        if not periods:
            raise RequestError(f"No period of {self._sensor.sensor} is flagged by hand.")
        columns: list[Column[flagging.Flagged]] = [
            Column("FROM", lambda each: self._written(each.since)[:16]),
            Column("THROUGH", lambda each: self._written(each.until)[:16]),
            Column("NOTE", lambda each: f"{each.word}: {each.note}", fills=True),
        ]
        if chosen := await Picker("Remove a flag", periods, columns, lambda each: each.note).open():
            await to_thread(flagging.remove_flag, self.workspace, chosen.id)
            await self._deliver("Removed the flag.")

    def _flag(self, answers: Document) -> flagging.Flagged:
        since, until = (parse_moment(self.workspace, answers[name]) for name in ("from", "through"))
        return flagging.flag_period(
            self.workspace, self._sensor, since, until, answers["note"], answers.get("as", "bad")
        )

    async def _deliver(self, news: str) -> None:
        sequel = flagging.what_follows(self._sensor)
        if self._sensor.is_calibrated:
            with suppress(Conflict):  # A run is queued already.
                await to_thread(runs.start_run, self.workspace, self._sensor.pipeline_id)
                sequel = "A run is taking it to the targets."
        self.done(f"{news} {sequel}")

    def _written(self, time: datetime) -> str:
        """An hour that the clocks repeat needs its offset."""
        local = time.astimezone(self.zone)
        is_repeated = local.utcoffset() != local.replace(fold=1 - local.fold).utcoffset()
        return (local if is_repeated else local.replace(tzinfo=None)).isoformat(" ")

    def _strokes(self) -> list[Stroke]:
        return self._chart.curves[0].strokes if self._chart.curves else []

    def _stroke_at(self, time: datetime | None, strokes: list[Stroke] | None = None) -> Stroke | None:
        """The nearest, or with no time, the last."""
        strokes = self._strokes() if strokes is None else strokes
        if time is None:
            return strokes[-1] if strokes else None
        return min(strokes, key=lambda each: max(each.first_time - time, time - each.last_time), default=None)

    def _cursor_time(self) -> datetime:
        stroke = self._stroke_at(self._cursor)
        return stroke.last_time if stroke else self._end() - self._span / 2

    def _end(self) -> datetime:
        return self._until or self._sensor.end_of_chart(self.now, self._span)

    def _look_at(self, until: datetime | None) -> None:
        is_past = until is not None and until < self._sensor.end_of_chart(self.now, self._span)
        self._until = max(until, self.now - 5 * SPANS[-1]) if until and is_past else None
        self.catch_up()

    def _redraw(self) -> None:
        curves, current = self._chart.curves, self._stroke_at(self._cursor)
        marked = self._stroke_at(self._marked_times[0]) if self._marked_times else None
        self._chart.show(curves, self.zone, [each.place for each in (current, marked) if each])
        told = []
        for curve in curves:
            if stroke := self._stroke_at(current.last_time if current else None, curve.strokes):
                words = chart.stroke_in_words(stroke, self.zone)
                told.append(line(words, "" if curve is curves[0] else "magenta"))
        sensor = self._sensor
        now = "" if sensor.value is None else muted(f"last {in_words(sensor.value, sensor.unit)}")
        mark = muted("f flags from the mark to the cursor") if self._marked_times else ""
        second = told[1] if len(told) > 1 else joined([badge(sensor.state), now, mark])
        self._readout.update(stacked(told[0] if told else muted("–"), second))
