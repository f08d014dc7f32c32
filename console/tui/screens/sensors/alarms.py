"""The alarms that are active, or wait to be acknowledged."""

from asyncio import to_thread
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from textual.app import ComposeResult

from console.tui import actions
from console.tui.dialogs.ask import Ask
from console.tui.screens.sensors.chart import ChartScreen
from console.tui.screens.view import View
from console.tui.text import badge, line, muted
from console.tui.widgets.columns import Column
from console.tui.widgets.listing import Listing
from console.tui.widgets.questions import Question
from console.tui.working import background_action
from core.operations.sensors.alarms import Alarm, acknowledge_alarms, list_alarms
from core.operations.sensors.listing import find_sensor, in_words
from core.words import counted, listed

_PAST = timedelta(days=90)


async def acknowledge(view: View[Any], alarms: Sequence[Alarm]) -> None:
    names = listed(list(dict.fromkeys(each.sensor for each in alarms)), 3)
    question = Question(("note",), "What you found, or did. It may stay empty.")
    ids = [each.id for each in alarms]
    ask = Ask(
        f"Acknowledge {names}",
        [question],
        lambda answers: acknowledge_alarms(view.workspace, ids, answers.get("note")),
    )
    if await ask.open():
        view.done(f"Acknowledged {counted(len(ids), 'alarm')}.")


class AlarmsScreen(View[list[Alarm]]):
    BINDINGS = actions.ALARMS

    def body(self) -> ComposeResult:
        self._shows_past = False
        self._list: Listing[Alarm] = Listing(
            "",
            [
                Column("LEVEL", lambda each: badge(each.level)),
                Column("SENSOR", lambda each: each.sensor, most=20),
                Column("PIPELINE", lambda each: muted(each.pipeline), most=18, needs=100),
                Column("PEAK", lambda each: in_words(each.value, each.unit), right=True),
                Column("LIMIT", lambda each: muted(in_words(each.limit)), right=True),
                Column("SINCE", lambda each: self.ago(each.since), right=True),
                Column("STATE", lambda each: each.state, fills=True),
            ],
            key=lambda each: each.id,
            words=lambda each: f"{each.sensor} {each.pipeline} {each.level} {each.state}",
            empty="No alarm is active or waits to be acknowledged.",
            markable=True,
        )
        yield self._list

    def fetch(self) -> list[Alarm]:
        return list_alarms(self.workspace, self.now - _PAST if self._shows_past else None)

    def show(self, facts: list[Alarm]) -> None:
        self._list.border_title = line(f"Alarms of {_PAST.days} days" if self._shows_past else "Alarms")
        self._list.show(facts)

    @background_action
    async def on_row_table_chosen(self) -> None:
        alarm = self._list.chosen()
        sensor = await to_thread(find_sensor, self.workspace, alarm.sensor, alarm.pipeline_id, alarm.step)
        span = max(timedelta(days=1), 3 * ((alarm.until or self.now) - alarm.since))
        self.app.push_screen(ChartScreen(self.workspace, sensor, span, alarm.peak_at))

    def action_past(self) -> None:
        self._shows_past = not self._shows_past
        self.catch_up()

    @background_action
    async def action_acknowledge(self) -> None:
        await acknowledge(self, self._list.marked or [self._list.chosen()])
        self._list.unmark()
