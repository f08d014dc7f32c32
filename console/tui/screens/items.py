"""What one dataset holds."""

from asyncio import to_thread
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from humanize import naturalsize
from textual.app import ComposeResult

from console.tui import actions
from console.tui.dialogs.ask import Ask
from console.tui.dialogs.picker import choose
from console.tui.dialogs.record import record_reader
from console.tui.screens.view import View
from console.tui.text import line
from console.tui.widgets.form import Document
from console.tui.widgets.questions import Question
from console.tui.widgets.records import Records
from console.tui.working import background_action, tell
from core.operations.data import datasets
from core.operations.data.datasets import DatasetInfo, ItemInfo
from core.words import counted, listed
from core.workspace import Workspace

if TYPE_CHECKING:
    from core.operations.running.rows import RowPage

_FILTER = Question(
    ("filter",), "Such as metadata->label = 'yes' AND name LIKE '2026%'. Empty for every item."
)


def _record(item: ItemInfo) -> dict[str, object]:
    failed = "; ".join(f"{rule}: {reason}" if reason else rule for rule, reason in item.failures.items())
    own = {
        "name": item.name,
        "failed": failed or None,
        "files": ", ".join(item.files),
        "size": naturalsize(item.size),
    }
    return own | {f"metadata.{name}" if name in own else name: value for name, value in item.metadata.items()}


async def ask_to_remove(
    view: View[Any],
    item: str | None,
    choose_items: Callable[[Sequence[str], str | None], list[str]],
    effect: str,
) -> list[str]:
    """The items to take out of a dataset or a project: the selected one, or those that meet a filter."""
    questions = [
        Question(("item",), "One item's name."),
        Question(("filter",), "Or all that meet a filter, such as metadata->speaker = 'bob'."),
    ]

    def chosen(answers: Document) -> list[str]:
        if "filter" in answers:
            return choose_items([], answers["filter"])
        return choose_items([answers.get("item", "")], None)

    if not (names := await Ask("Remove items", questions, chosen, {"item": item}).open()):
        return []
    consequence = f"{listed(names, 20)}\n\nPipelines do not put them back. {effect}"
    return names if await view.confirm(f"Remove {counted(len(names), 'item')}?", consequence) else []


class ItemsScreen(View[DatasetInfo]):
    BINDINGS = actions.ITEMS
    pause = 3.0

    def __init__(self, workspace: Workspace, dataset: DatasetInfo) -> None:
        super().__init__(workspace, "Data", dataset.name)
        self._dataset = dataset
        self._filter = ""

    def body(self) -> ComposeResult:
        self._records = Records(lambda: self.zone).add_class("pane")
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
        if action in ("query", "failures", "remove", "restore"):
            return self._dataset.kind == "items"
        return super().check_action(action, parameters)

    def on_row_table_chosen(self) -> None:
        self.app.push_screen(record_reader(self._dataset.name, self._records.selected_record, self.zone))

    @background_action
    async def action_query(self) -> None:
        def checked(answers: Document) -> Document:
            datasets.find_items(self.workspace, self._dataset.name, answers.get("filter"), limit=0)
            return {"filter": ""} | answers

        if answers := await Ask("Filter items", [_FILTER], checked, {"filter": self._filter}).open():
            self._narrow(answers["filter"])

    def action_failures(self) -> None:
        self._narrow("" if self._filter == datasets.FAILED else datasets.FAILED)

    @background_action
    async def action_remove(self) -> None:
        asked = self.workspace, self._dataset.name
        effect = "What came from them goes with each pipeline's next run."
        item = self._records.selected_record.get("name")
        if names := await ask_to_remove(self, item, partial(datasets.choose_items, *asked), effect):
            count = await to_thread(datasets.remove_items, *asked, names)
            self.done(f"Removed {counted(count, 'item')}. u lets one back in.")

    @background_action
    async def action_restore(self) -> None:
        asked = self.workspace, self._dataset.name
        if not (removed := await to_thread(datasets.removed_items, *asked)):
            tell(self, "No item was removed by hand.")
        elif name := await choose("Let which item back in?", dict.fromkeys(removed, "")):
            await to_thread(datasets.restore_items, *asked, [name])
            self.done(f"{name} can return with the next run.")

    def _narrow(self, filter: str) -> None:
        self._filter = filter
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
