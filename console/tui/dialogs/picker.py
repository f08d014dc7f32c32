"""A list to choose from, narrowed by typing."""

from collections.abc import Callable, Sequence

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Static

from console.tui import actions
from console.tui.dialogs.base import Dialog
from console.tui.widgets.columns import Column, Row
from console.tui.widgets.entry import Entry
from console.tui.widgets.search import matches
from console.tui.widgets.table import Table

FRAME = 8


class Picker(Dialog[Row]):
    """`name` is what a row is called: rows whose name matches come before those that match elsewhere."""

    BINDINGS = [
        *actions.PICKING,
        Binding("up", "move(-1)", show=False),
        Binding("down", "move(1)", show=False),
        Binding("pageup", "move(-10)", show=False),
        Binding("pagedown", "move(10)", show=False),
    ]

    def __init__(
        self,
        title: str,
        rows: Sequence[Row],
        columns: Sequence[Column[Row]],
        name: Callable[[Row], str],
        note: Text | None = None,
    ) -> None:
        super().__init__(title)
        self._rows = rows
        self._name_of = name
        self._note = note
        self._table = Table(columns, empty="Nothing matches.")
        self._table.can_focus = False

    def body(self) -> ComposeResult:
        yield Entry(placeholder="type to search")
        yield self._table
        if self._note:
            yield Static(self._note, classes="note")

    def on_mount(self) -> None:
        self._table.styles.height = max(
            3,
            min(
                len(self._rows) + self._table.header_height,
                self.app.size.height - FRAME - 3 * bool(self._note),
            ),
        )
        self._table.show(self._rows)

    def on_input_changed(self) -> None:
        self._narrow()
        self._table.move_to(0)

    def on_table_chosen(self) -> None:
        self.action_pick()

    def action_move(self, rows: int) -> None:
        self._table.action_move(rows)

    def action_pick(self) -> None:
        self._narrow()
        if self._table.selected is not None:
            self.answer(self._table.selected)

    def _narrow(self) -> None:
        query = self.query_one(Entry).value

        def words(row: Row) -> str:
            return " ".join(str(column.cell(row)) for column in self._table.columns)

        def distance(row: Row) -> tuple[bool, bool]:
            name = self._name_of(row)
            return name.casefold() != query.casefold(), not matches(query, name)

        self._table.show(sorted((row for row in self._rows if matches(query, words(row))), key=distance))
