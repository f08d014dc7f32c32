"""What one dataset holds."""

from typing import TYPE_CHECKING

from humanize import naturalsize
from textual.app import ComposeResult

from console.tui import actions
from console.tui.dialogs.ask import Ask
from console.tui.dialogs.record import record_reader
from console.tui.screens.view import View
from console.tui.text import line
from console.tui.widgets.form import Document
from console.tui.widgets.questions import Question
from console.tui.widgets.records import Records
from console.tui.working import background_action
from core.operations.data import datasets
from core.operations.data.datasets import DatasetInfo, ItemInfo
from core.words import counted
from core.workspace import Workspace

if TYPE_CHECKING:
    from core.operations.running.rows import RowPage

_FILTER = Question(
    ("filter",), "Such as metadata->label = 'yes' AND name LIKE '2026%'. Empty for every item."
)


def _record(item: ItemInfo) -> dict[str, object]:
    own = {"name": item.name, "files": ", ".join(item.files), "size": naturalsize(item.size)}
    return own | {f"metadata.{name}" if name in own else name: value for name, value in item.metadata.items()}


class ItemsScreen(View[DatasetInfo]):
    BINDINGS = actions.ITEMS
    pause = 3.0

    def __init__(self, workspace: Workspace, dataset: DatasetInfo) -> None:
        super().__init__(workspace, "Data", dataset.name)
        self._dataset = dataset
        self._filter = ""

    def body(self) -> ComposeResult:
        self._records = Records().add_class("pane")
        yield self._records

    def on_mount(self) -> None:
        self._records.read_from(self._page, "The dataset is empty.")

    def fetch(self) -> DatasetInfo:
        return datasets.get_dataset(self.workspace, self._dataset.name)

    def show(self, facts: DatasetInfo) -> None:
        if facts != self._dataset:
            self._records.read_again()
        self._dataset = facts
        self._records.border_title = line(self._filter or counted(facts.count, facts.kind.removesuffix("s")))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "query":
            return self._dataset.kind == "items"
        return super().check_action(action, parameters)

    def on_row_table_chosen(self) -> None:
        self.app.push_screen(record_reader(self._dataset.name, self._records.selected_record))

    @background_action
    async def action_query(self) -> None:
        def checked(answers: Document) -> Document:
            datasets.find_items(self.workspace, self._dataset.name, answers.get("filter"), limit=0)
            return {"filter": ""} | answers

        if answers := await Ask("Filter items", [_FILTER], checked, {"filter": self._filter}).open():
            self._filter = answers["filter"]
            self._records.read_from(self._page, "No item meets the filter.")
            self.reload()

    def _page(self, offset: int, limit: int) -> "RowPage":
        from core.operations.running.rows import RowPage  # Off the screen's thread, as it loads the engine.

        name = self._dataset.name
        if self._dataset.kind == "rows":
            rows, total = datasets.find_rows(self.workspace, name, limit, offset), self._dataset.count
        else:
            found = datasets.find_items(self.workspace, name, self._filter, limit, offset)
            rows, total = list(map(_record, found.items)), found.total
        return RowPage(list({column: None for row in rows for column in row}), rows, total, total)
