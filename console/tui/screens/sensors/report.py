"""How complete each sensor's readings are, for a month or any other time."""

from datetime import timedelta
from pathlib import Path
from typing import Any

from rich.text import Text
from textual.app import ComposeResult

from console.tui import actions
from console.tui.dialogs.ask import Ask
from console.tui.screens.view import View
from console.tui.text import line, muted, number
from console.tui.theme import WARN
from console.tui.widgets.columns import Column
from console.tui.widgets.form import Document
from console.tui.widgets.listing import Listing
from console.tui.widgets.questions import Question
from console.tui.working import background_action, tell
from core.errors import RequestError
from core.operations.moments import parse_moment
from core.operations.sensors.listing import in_words
from core.operations.sensors.reports import SensorReport, make_report, save_report
from core.workspace import Workspace

_QUESTIONS = [
    Question(("from",), "The first day.", required=True),
    Question(("to",), "The day after the last.", required=True),
    Question(("sensors",), "A name or a pattern; by default all."),
]


async def open_report(view: View[Any]) -> None:
    def make(answers: Document) -> tuple[str, list[SensorReport]]:
        since, until = (parse_moment(view.workspace, answers[name]) for name in ("from", "to"))
        return f"{answers['from']} to {answers['to']}", make_report(
            view.workspace, since, until, answers.get("sensors")
        )

    this_month = view.now.astimezone(view.zone).date().replace(day=1)
    values = {"from": str((this_month - timedelta(days=1)).replace(day=1)), "to": str(this_month)}
    if found := await Ask("Report on sensors", _QUESTIONS, make, values).open():
        view.app.push_screen(ReportScreen(view.workspace, *found))


class ReportScreen(View[None]):
    BINDINGS = actions.REPORT
    pause = 10.0

    def __init__(self, workspace: Workspace, period: str, reports: list[SensorReport]) -> None:
        super().__init__(workspace, "Sensors", "report")
        self._period, self._reports = period, sorted(reports, key=lambda each: each.valid_percent or 0)

    def body(self) -> ComposeResult:
        self._list: Listing[SensorReport] = Listing(
            f"{self._period}, the least complete first",
            [
                Column("SENSOR", lambda each: each.sensor, most=28, order=lambda each: each.sensor),
                Column("EXPECTED", lambda each: number(each.expected), right=True),
                Column("RECEIVED", lambda each: number(each.received), right=True),
                Column("VALID", lambda each: number(each.valid), right=True),
                Column(
                    "%",
                    lambda each: line(each.valid_percent or 0, WARN if each.valid < each.expected else ""),
                    right=True,
                ),
                Column("GAPS", lambda each: number(len(each.gaps)), right=True),
                Column("LOWEST", lambda each: _extreme(each.lowest), right=True, needs=90),
                Column("HIGHEST", lambda each: _extreme(each.highest), right=True, needs=90),
                Column("UNIT", lambda each: each.unit or "", most=10, needs=90),
                Column(
                    "ALARMS", lambda each: number(each.alarms), right=True, order=lambda each: -each.alarms
                ),
            ],
            key=lambda each: (each.pipeline, each.step, each.sensor, each.since),
            words=lambda each: f"{each.sensor} {each.pipeline}",
            empty="No sensor has readings that are due in that time.",
        )
        yield self._list

    def fetch(self) -> None:
        """The report was made before the screen opened, and does not change."""

    def show(self, facts: None) -> None:
        self._list.show(self._reports)

    @background_action
    async def action_save(self) -> None:
        question = Question(
            ("file",), "It ends in .xlsx or .csv. An existing file is never overwritten.", required=True
        )
        if path := await Ask("Save the report", [question], self._write, {"file": "report.xlsx"}).open():
            tell(self, f"Saved as {path}")

    def _write(self, answers: Document) -> Path:
        path = Path(answers["file"]).expanduser().resolve()
        if path.exists():
            raise RequestError(f"{path} is there already.", "Choose another name.")
        save_report(
            self.workspace, sorted(self._reports, key=lambda each: (each.pipeline, each.sensor)), path
        )
        return path


def _extreme(value: float | None) -> Text:
    return muted("–") if value is None else line(in_words(value))
