"""One kind of a step's recorded rows, to search, write to a file, and teach a lookup from."""

from asyncio import to_thread
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import Input, Static

from console.tui import actions
from console.tui.dialogs.ask import Ask
from console.tui.screens.view import View
from console.tui.text import joined, line, muted
from console.tui.theme import WARN
from console.tui.widgets.entry import SearchBox
from console.tui.widgets.form import Document
from console.tui.widgets.questions import Question
from console.tui.widgets.records import Records
from console.tui.working import background_action, tell
from core.operations.values import StepReport
from core.words import counted

if TYPE_CHECKING:
    from core.operations.running.rows import RowPage, Waypoint

_FILE = Question(
    ("file",), "It ends in .csv, .xlsx, .jsonl or .parquet, and is never overwritten.", required=True
)
_VALUE = Question(("value",), "What it stands for.", required=True, verbatim=True)


class StepRows(Vertical):
    """The operations are imported where they are used, as they load the engine."""

    BINDINGS = actions.STEP_ROWS

    def __init__(self, view: View[Any], run_id: int, tab: str) -> None:
        super().__init__()
        self._view, self._run_id, self._kind = view, run_id, tab.lower()
        self._step = StepReport("", "")
        self.table = Records(lambda: view.zone)
        self.search = SearchBox(self.table, "search: words, !word to leave out, or column=text")
        self._count = Static()
        self._count.display = False

    def compose(self) -> ComposeResult:
        yield from (self.table, self._count, self.search)

    @property
    def number(self) -> int:
        return self.table.number(self.table.cursor)

    def show(self, step: StepReport) -> None:
        """A search stays from step to step, so that one barcode can be looked for in each."""
        before, self._step = self._step, replace(step)
        if step.id != before.id:
            self._read()
        elif step != before:
            self.table.read_again()

    def way(self, number: int) -> list["Waypoint"]:
        from core.operations.running.rows import Stream, trace_row

        return trace_row(self._view.workspace, self._run_id, self._step.id, number, Stream(self._kind))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "add_entry":
            return self._kind == "unmatched" and self._step.has_dictionary
        return bool(self.search.display) if action == "clear" else True

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self._read()

    def on_records_read(self, event: Records.Read) -> None:
        page = event.page
        found = "" if page.found is None else muted(f"{page.found:,} of {counted(page.recorded, 'row')}")
        cut = line(f"Only the first {page.recorded:,} of {page.total:,} were kept.", WARN)
        told = joined([found, cut if page.recorded < page.total else ""])
        self._count.update(told)
        self._count.display = bool(told)
        self._view.refresh_bindings()

    def action_clear(self) -> None:
        self.search.close()

    @background_action
    async def action_write(self) -> None:
        def write(answers: Document) -> str:
            from core.operations.running.rows import save_rows

            page = self._page(0, None)
            return f"Wrote {counted(len(page.rows), 'row')} to {save_rows(page, Path(answers['file']))}"

        suggested = {"file": f"{self._step.id.replace('/', '-')}-{self._kind}.csv"}
        if news := await Ask("Write these rows to a file", [_FILE], write, suggested).open():
            tell(self, news)

    @background_action
    async def action_add_entry(self) -> None:
        page = await to_thread(self._page, self.table.chosen(), 1)
        key = page.rows[0][page.columns[0]]

        def add(answers: Document) -> str:
            from core.operations.authoring.dictionaries import add_missed

            saved = add_missed(self._view.workspace, self._run_id, self._step.id, key, answers["value"])
            return " ".join(
                [f"Added {key} to the dictionary. The next run uses it.", *(saved.notes if saved else ())]
            )

        if news := await Ask(f"Add {key} to the dictionary", [_VALUE], add).open():
            tell(self, news)

    def _read(self) -> None:
        nothing = f"No {self._kind.replace('unmatched', 'unmatched rows')} from {self._step.id}."
        self.table.read_from(
            self._page, "No row has this. Esc clears the search." if self.search.value else nothing
        )

    def _page(self, offset: int, limit: int | None) -> "RowPage":
        from core.operations.running.rows import Stream, recorded_rows

        return recorded_rows(
            self._view.workspace,
            self._run_id,
            self._step.id,
            Stream(self._kind),
            offset,
            limit,
            self.search.value,
        )
