"""A list to choose from, narrowed by typing."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Static

from console.tui import actions
from console.tui.dialogs.base import Dialog
from console.tui.text import muted
from console.tui.widgets.columns import GAP, Column, Row
from console.tui.widgets.entry import Entry, matches
from console.tui.widgets.table import GUTTER, MEASURED_ROWS, RowTable

FRAME = 8
WIDTH, SIDES = 100, 4
NOTE_HEIGHT = 3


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
        self._table = RowTable(columns, empty="Nothing matches.")
        self._about = Static(classes="about") if self._is_cut(columns) else None
        self._table.can_focus = False

    def body(self) -> ComposeResult:
        yield Entry(placeholder="type to search")
        yield self._table
        if self._about:
            yield self._about
        if self._note:
            yield Static(self._note, classes="note")

    def on_mount(self) -> None:
        notes = [note for note in (self._note, self._about) if note]
        room = self.app.size.height - FRAME - NOTE_HEIGHT * len(notes)
        self._table.styles.height = max(3, min(len(self._rows) + self._table.header_height, room))
        self._table.show(self._rows)
        self.on_row_table_moved()

    def on_input_changed(self) -> None:
        self._narrow()
        self._table.move_to(0)
        self.on_row_table_moved()

    def on_row_table_moved(self) -> None:
        if self._about:
            row = self._table.selected
            self._about.update("" if row is None else self._table.columns[-1].lines(row)[0], layout=False)

    def on_row_table_chosen(self) -> None:
        self.action_pick()

    def action_move(self, rows: int) -> None:
        self._table.action_move(rows)

    def action_pick(self) -> None:
        self._narrow()
        if self._table.selected is not None:
            self.answer(self._table.selected)

    def _narrow(self) -> None:
        query = self.query_one(Entry).value

        def distance(row: Row) -> tuple[bool, bool]:
            name = self._name_of(row)
            return name.casefold() != query.casefold(), not matches(query, name)

        found = (row for row, words in zip(self._rows, self._words, strict=True) if matches(query, words))
        self._table.show(sorted(found, key=distance))

    @cached_property
    def _words(self) -> list[str]:
        return [" ".join(str(column.cell(row)) for column in self._table.columns) for row in self._rows]

    def _is_cut(self, columns: Sequence[Column[Row]]) -> bool:
        """Whether the last column lacks room, so that the selected row's is repeated in full beneath."""
        sample = self._rows[:MEASURED_ROWS]
        taken = SIDES + GUTTER + sum(column.natural_width(sample) + GAP for column in columns[:-1]) + GAP
        room = min(WIDTH, self.app.size.width) - taken
        return any(columns[-1].lines(row)[0].cell_len > room for row in sample)


async def choose(title: str, meanings: Mapping[str, str], note: Text | None = None) -> str | None:
    """One of a few names, each shown with its meaning."""
    columns: list[Column[str]] = [Column("", str), Column("", lambda name: muted(meanings[name]), fills=True)]
    return await Picker(title, list(meanings), columns, str, note).open()
