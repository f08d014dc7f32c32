"""The rows that a pipeline has set aside."""

from asyncio import to_thread

from rich.text import Text
from textual.app import ComposeResult

from console.tui import actions
from console.tui.dialogs.ask import Ask
from console.tui.dialogs.record import record_reader
from console.tui.screens.view import View
from console.tui.text import facts as labelled
from console.tui.text import joined, line, muted, paragraph, stacked
from console.tui.theme import WARN
from console.tui.widgets.columns import Column
from console.tui.widgets.form import Document
from console.tui.widgets.listing import Listing
from console.tui.widgets.panel import Panel
from console.tui.widgets.questions import Question
from console.tui.widgets.records import cell
from console.tui.working import background_action
from core.errors import RequestError
from core.operations.moments import parse_moment
from core.operations.monitoring.overview import PipelineSummary
from core.operations.running import rejects, runs
from core.operations.running.clock_shift import Shifted, parse_shift, retry_with_shift
from core.operations.running.rejects import Reject
from core.operations.running.rows import explained
from core.words import counted
from core.workspace import Workspace

MOST_SHOWN = 2000

_SHIFT_QUESTIONS = [
    Question(("first at",), "The true time of the earliest of these rows, such as 2026-03-01 14:00."),
    Question(("shift",), "Or how far to move them, such as 20d4h or -365d."),
    Question(("series",), "Whose clock, if several were wrong."),
]
_COLUMNS: list[Column[Reject]] = [
    Column("STEP", lambda reject: muted(reject.step), most=14),
    Column("REASON", lambda reject: line(_reason(reject), WARN), most=36),
    Column("FROM", lambda reject: muted((reject.origin or "")[-36:]), needs=110),
]


class RejectsScreen(View[rejects.Rejects]):
    BINDINGS = actions.REJECTS
    pause = 5.0

    def __init__(self, workspace: Workspace, pipeline: PipelineSummary) -> None:
        super().__init__(workspace, "Pipelines", pipeline.name, "rejects")
        self._pipeline_id = pipeline.id
        self._total = 0

    def body(self) -> ComposeResult:
        self._list = Listing(
            "Rejects",
            [*_COLUMNS, Column("ROW", self._values, fills=True)],
            key=repr,
            words=lambda reject: f"{reject.step} {reject.reason} {reject.origin} {reject.row}",
            empty="No rows are set aside.",
        )
        self._detail = Panel(id="reject")
        yield from (self._list, self._detail)

    def _values(self, reject: Reject) -> Text:
        return joined(cell(value, self.zone) for value in reject.row.values())

    def fetch(self) -> rejects.Rejects:
        return rejects.list_rejects(self.workspace, self._pipeline_id, limit=MOST_SHOWN)

    def show(self, facts: rejects.Rejects) -> None:
        self._total = facts.total
        cut = f": the first {MOST_SHOWN:,} of {facts.total:,}" if facts.total > MOST_SHOWN else ""
        self._list.border_title = line(f"Rejects{cut}")
        self._list.show(facts.rejects)
        self.on_row_table_moved()

    def on_row_table_moved(self) -> None:
        self._detail.display = self._list.selected is not None
        if reject := self._list.selected:
            told = stacked(paragraph(reject.reason, WARN), muted(reject.origin or ""))
            values = labelled(*((name, cell(value, self.zone)) for name, value in reject.row.items()))
            self._detail.show(f"Set aside by {reject.step}", told, values)

    def on_row_table_chosen(self) -> None:
        reject = self._list.chosen()
        row = explained(reject.row, reject.reason, reject.origin)
        self.app.push_screen(record_reader(reject.step, row, self.zone))

    @background_action
    async def action_retry(self) -> None:
        self._list.chosen()
        await to_thread(rejects.retry_rejects, self.workspace, self._pipeline_id)
        self.navigator.open_run(await to_thread(runs.start_run, self.workspace, self._pipeline_id))

    @background_action
    async def action_shift(self) -> None:
        self._list.chosen()
        if shifted := await Ask("Retry the rows of a wrong clock", _SHIFT_QUESTIONS, self._shift).open():
            if shifted.remark:
                self.notify(shifted.remark)
            self.navigator.open_run(await to_thread(runs.start_run, self.workspace, self._pipeline_id))

    def _shift(self, answers: Document) -> Shifted:
        if ("shift" in answers) == ("first at" in answers):
            raise RequestError("Give either the true time of the first row, or a shift.")
        by = (
            parse_shift(answers["shift"])
            if "shift" in answers
            else parse_moment(self.workspace, answers["first at"])
        )
        return retry_with_shift(self.workspace, self._pipeline_id, by, answers.get("series"))

    @background_action
    async def action_dismiss_all(self) -> None:
        self._list.chosen()
        if await self.confirm(
            f"Dismiss all {counted(self._total, 'reject')}?", "They are forgotten for good."
        ):
            dismissed = await to_thread(rejects.dismiss_rejects, self.workspace, self._pipeline_id)
            self.done(f"Dismissed {counted(dismissed, 'reject')}.")


def _reason(reject: Reject) -> str:
    return f"↻ {reject.reason}" if reject.retry_next_run else reject.reason
