"""The workspace's settings."""

from asyncio import to_thread

from rich.text import Text
from textual.app import ComposeResult

from console.tui import actions
from console.tui.dialogs.ask import Ask
from console.tui.dialogs.reader import Reader
from console.tui.screens.view import View
from console.tui.text import facts, line, muted
from console.tui.theme import BAD, GOOD
from console.tui.widgets.columns import Column
from console.tui.widgets.listing import Listing
from console.tui.widgets.questions import Question
from console.tui.working import errand
from core.operations import config, notices
from core.operations.config import Setting
from core.words import counted


def _value(setting: Setting) -> Text:
    if setting.value is None:
        return muted("–")
    return muted(setting.value) if setting.is_default else line(setting.value)


class Settings(View[list[Setting]]):
    BINDINGS = actions.SETTINGS

    def body(self) -> ComposeResult:
        self._list: Listing[Setting] = Listing(
            "Workspace settings",
            [
                Column("SETTING", lambda setting: setting.key),
                Column("VALUE", _value, most=32),
                Column("MEANING", lambda setting: muted(setting.description), fills=True),
            ],
            key=lambda setting: setting.key,
            words=lambda setting: f"{setting.key} {setting.description}",
            empty="",
        )
        yield self._list

    def fetch(self) -> list[Setting]:
        return config.list_settings(self.workspace)

    def show(self, facts: list[Setting]) -> None:
        self._list.show(facts)

    def on_table_chosen(self) -> None:
        self.action_change()

    @errand
    async def action_change(self) -> None:
        setting = self._list.chosen()
        dialog = Ask(
            f"Change {setting.key}",
            [Question(("value",), "Leave it empty to go back to the default.")],
            lambda answers: config.set_setting(self.workspace, setting.key, answers.get("value", "")),
            {"value": None if setting.value is None else str(setting.value)},
            intro=line(setting.description),
        )
        if changed := await self.app.push_screen_wait(dialog):
            self.done(f"{changed.key} is now {'unset' if changed.value is None else changed.value}.")

    @errand
    async def action_try_notices(self) -> None:
        if not await self.confirm("Send a test notice?", "It goes to everyone who would get an alert."):
            return
        trials = await to_thread(notices.try_routes, self.workspace)
        answers = [
            (trial.to, line(f"✓ {trial.answer}", GOOD) if trial.delivered else line(f"✗ {trial.answer}", BAD))
            for trial in trials
        ]
        text = "".join(f"{to}: {answer}\n" for to, answer in answers)
        await self.app.push_screen(
            Reader(f"Tried {counted(len(trials), 'route')}", text, "test.txt", facts(*answers))
        )
