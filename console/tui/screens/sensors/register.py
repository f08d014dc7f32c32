"""A pipeline's register, tried on the latest readings. It follows the file as someone edits it."""

from asyncio import to_thread

from textual.app import ComposeResult

from console.tui import actions
from console.tui.dialogs.ask import Ask
from console.tui.screens.view import View
from console.tui.text import line, muted, paragraph, stacked
from console.tui.theme import BAD, GOOD, WARN
from console.tui.widgets.columns import Column
from console.tui.widgets.form import Document
from console.tui.widgets.listing import Listing
from console.tui.widgets.panel import Panel
from console.tui.widgets.questions import Question
from console.tui.working import background_action, tell
from core.errors import RequestError
from core.operations.sensors import registers
from core.operations.sensors.registers import RegisterCheck, TrialRow
from core.words import counted, listed
from core.workspace import Workspace

_LISTED = 30
_NUMBER = frozenset({"number"})


class RegisterScreen(View[RegisterCheck | RequestError]):
    BINDINGS = actions.REGISTER
    pause = 3.0

    def __init__(self, workspace: Workspace, pipeline: str, step: str | None) -> None:
        super().__init__(workspace, "Sensors", pipeline, "register")
        self._pipeline, self._step = pipeline, step

    def body(self) -> ComposeResult:
        self._list: Listing[TrialRow] = Listing(
            "Trial values, from the latest readings",
            [
                Column("ROW", lambda each: muted(each.row), right=True),
                Column("SENSOR", lambda each: each.sensor, most=20),
                Column("CHANNEL", lambda each: line(each.place, "" if each.time else WARN), most=24),
                Column("RAW", lambda each: each.in_words[0], right=True),
                Column("VALUE", lambda each: each.in_words[1], right=True),
                Column("INPUTS", lambda each: muted(each.in_words[2]), fills=True),
            ],
            key=lambda each: each.row,
            words=lambda each: f"{each.sensor} {each.place}",
            empty="No rows yet. d drafts one for each channel.",
        )
        self._findings = Panel(id="findings")
        yield self._list
        yield self._findings

    def fetch(self) -> RegisterCheck | RequestError:
        try:
            return registers.check_register(self.workspace, self._pipeline, self._step)
        except RequestError as refusal:
            return refusal

    def show(self, facts: RegisterCheck | RequestError) -> None:
        if isinstance(facts, RequestError):
            self._list.show([])
            self._findings.show("No register", paragraph(facts.with_hint))
            return
        self._list.show(facts.rows)
        told = [paragraph(f"✗ {mistake}", BAD) for mistake in facts.mistakes[:_LISTED]]
        if facts.passes:
            told.append(line("✓ No mistakes", GOOD))
        if facts.unmatched:
            told.append(paragraph(f"No channel matches {listed(facts.unmatched, _LISTED)}", WARN))
        if facts.unlisted:
            told.append(
                muted(
                    f"{counted(len(facts.unlisted), 'channel')} not in it: {listed(facts.unlisted, _LISTED)}"
                )
            )
        self._findings.show(facts.path.name, stacked(*told))

    def on_row_table_chosen(self) -> None:
        self.action_try()

    @background_action
    async def action_draft(self) -> None:
        drafted = await to_thread(registers.draft_register, self.workspace, self._pipeline, self._step)
        self.done(drafted.in_words)

    @background_action
    async def action_try(self) -> None:
        row = self._list.chosen()
        values = {"raw": row.raw, **row.inputs}
        questions = [Question((name,), "As on the sensor's calibration sheet.", _NUMBER) for name in values]

        def work_out(answers: Document) -> TrialRow:
            if wrong := [name for name, value in answers.items() if not isinstance(value, int | float)]:
                raise RequestError(f"{wrong[0]} is not a number.")
            return registers.try_sensor(self.workspace, self._pipeline, row.row, answers, self._step)

        if found := await Ask(f"Try {row.sensor}", questions, work_out, values).open():
            tell(self, f"{found.sensor}: {found.in_words[0]} gives {found.in_words[1]}")
