"""A framed table that can be filtered as you type, ordered and marked."""

from collections.abc import Callable, Hashable, Sequence
from typing import Generic

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import Input

from console.tui import actions
from console.tui.text import joined, line, muted
from console.tui.theme import WARN
from console.tui.widgets.columns import Column, Row
from console.tui.widgets.entry import SearchBox, matches
from console.tui.widgets.table import RowTable


class Listing(Vertical, Generic[Row]):
    """`words` gives the text of a row that the filter looks in."""

    BINDINGS = actions.LISTS
    DEFAULT_CLASSES = "pane"

    def __init__(
        self,
        title: str,
        columns: Sequence[Column[Row]],
        *,
        key: Callable[[Row], Hashable],
        words: Callable[[Row], str],
        empty: str,
        markable: bool = False,
        id: str | None = None,
    ) -> None:
        super().__init__(id=id)
        self.border_title = line(title)
        self.table = RowTable(columns, key=key)
        self._search = SearchBox(self.table, "filter: words, or !word to leave out")
        self.only: Callable[[Row], bool] | None = None
        self.is_folded: Callable[[Row], bool] | None = None
        """Such rows show only when a filter finds them."""
        self._key = key
        self._words = words
        self._empty = empty
        self._markable = markable
        self._all: Sequence[Row] = ()

    @property
    def selected(self) -> Row | None:
        return self.table.selected

    @property
    def marked(self) -> list[Row]:
        """Every marked row, even one that the filter hides."""
        return [row for row in self._all if self._key(row) in self.table.marks]

    def chosen(self) -> Row:
        return self.table.chosen()

    def compose(self) -> ComposeResult:
        yield self.table
        yield self._search

    def show(self, rows: Sequence[Row]) -> None:
        """The selected row stays even if it no longer matches, so that a key cannot land on another."""
        self._all = rows
        self._arrange(kept=None if self.selected is None else self._key(self.selected))

    def narrow_to(self, wanted: Callable[[Row], bool] | None) -> None:
        self.only = wanted
        self._arrange()

    def reveal(self, key: Hashable) -> None:
        self._search.close()
        self.narrow_to(None)
        self.table.select(key)

    def unmark(self) -> None:
        self.table.marks.clear()
        self._arrange()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "order":
            return any(column.order for column in self.table.columns)
        if action == "clear":
            return bool(self._search.display or self.table.marks)
        return self._markable or action not in ("mark", "mark_all")

    def action_filter(self) -> None:
        self._search.open()

    def action_clear(self) -> None:
        if self._search.display:
            self._search.close()
        else:
            self.unmark()

    def action_order(self) -> None:
        choices = [None, *(column for column in self.table.columns if column.order)]
        self.table.ordered_by = choices[(choices.index(self.table.ordered_by) + 1) % len(choices)]
        self._arrange()

    def action_mark(self) -> None:
        if self.selected is not None:
            self.table.marks ^= {self._key(self.selected)}
            self._arrange()
            self.table.action_move(1)

    def action_mark_all(self) -> None:
        shown, marks = set(map(self._key, self.table.rows)), self.table.marks
        self.table.marks = marks - shown if shown <= marks else marks | shown
        self._arrange()

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self._arrange()

    def _is_shown(self, row: Row) -> bool:
        query = self._search.value
        return (not self.only or self.only(row)) and (not query or matches(query, self._words(row)))

    def _arrange(self, kept: Hashable | None = None) -> None:
        query, by = self._search.value, self.table.ordered_by
        rows = self._all
        if query or self.only:
            rows = [row for row in rows if self._is_shown(row) or self._key(row) == kept]
        elif self.is_folded:
            rows = [row for row in rows if not self.is_folded(row) or self._key(row) == kept]
        self.table.empty = "Nothing matches. Esc clears the filter." if query else self._empty
        self.table.show(sorted(rows, key=by.order) if by and by.order else rows)
        marked = len(self.marked) if self.table.marks else 0
        shown = f"{len(rows):,} of {len(self._all):,}" if query or self.only else f"{len(rows):,}"
        self.border_subtitle = joined(
            [
                line(f"{marked} marked", WARN) if marked else "",
                muted(shown),
                muted("Esc clears") if query else "",
            ]
        )
        self.refresh_bindings()
