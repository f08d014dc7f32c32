"""The table behind every list. It draws only the lines on screen, so its length costs nothing."""

from collections.abc import Callable, Hashable, Sequence
from typing import Generic

from rich.text import Text
from textual import events
from textual.cache import LRUCache
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from console.tui import actions
from console.tui.text import line, muted
from console.tui.theme import ACCENT, MUTED, WARN
from console.tui.widgets.columns import GAP, Column, Row, fitted, share
from core.errors import RequestError

GUTTER = 2
MEASURED_ROWS = 60
KEPT_LINES = 200
"""Drawing every line afresh makes a cursor key take 1.6 times as long."""
SIDEWAYS = 16


class RowTable(ScrollView, Generic[Row], can_focus=True):
    """Rows under a header. With a `key`, the cursor stays on its row when the rows change."""

    BINDINGS = actions.MOVING
    COMPONENT_CLASSES = {"table--cursor"}

    class Moved(Message):
        """The cursor is on another row."""

        def __init__(self, table: ScrollView) -> None:
            super().__init__()
            self.table = table

    class Chosen(Moved):
        """Enter was pressed on a row."""

    def __init__(
        self,
        columns: Sequence[Column[Row]] = (),
        *,
        key: Callable[[Row], Hashable] | None = None,
        empty: str = "",
        row_height: int = 1,
        id: str | None = None,
    ) -> None:
        super().__init__(id=id)
        self.key = key
        self.empty = empty
        self.rows: Sequence[Row] = ()
        self.cursor = 0
        self.marks: set[Hashable] = set()
        self.ordered_by: Column[Row] | None = None
        self.row_height = row_height
        self._drawn: LRUCache[tuple[int, int], Strip] = LRUCache(KEPT_LINES)
        self.set_columns(columns)

    @property
    def selected(self) -> Row | None:
        return self.rows[self.cursor] if self.rows else None

    def chosen(self) -> Row:
        """The selected row, for an action that cannot do without one."""
        if not self.rows:
            raise RequestError("Nothing is selected.", self.empty)
        return self.rows[self.cursor]

    def set_columns(self, columns: Sequence[Column[Row]]) -> None:
        self.columns = columns
        self.header_height = int(any(column.title for column in columns))
        self._natural = [0] * len(columns)
        self._layout: list[tuple[Column[Row], int]] = []

    def show(self, rows: Sequence[Row]) -> None:
        before = self._selected_key()
        self.rows = rows
        self.cursor = max(0, min(self.cursor, len(rows) - 1))
        if self.key and before is not None:
            self.cursor = self._find(before)
        self._measure()
        if before != self._selected_key():
            self._announce(self.Moved)

    def select(self, key: Hashable) -> None:
        self.move_to(self._find(key))

    def move_to(self, index: int) -> None:
        before, self.cursor = self.cursor, max(0, min(index, len(self.rows) - 1))
        if self.cursor == before:
            return
        self._reveal_cursor()
        for changed in (before, self.cursor):
            self.refresh_lines(self.header_height + changed * self.row_height, self.row_height)
        self._announce(self.Moved)

    def action_move(self, rows: int) -> None:
        self.move_to(self.cursor + rows)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(1, (self.size.height - 2) // self.row_height))

    def action_first(self) -> None:
        self.move_to(0)

    def action_last(self) -> None:
        self.move_to(len(self.rows) - 1)

    def action_sideways(self, direction: int) -> None:
        self.scroll_to(x=self.scroll_x + direction * SIDEWAYS, animate=False)

    def action_choose(self) -> None:
        if self.rows:
            self._announce(self.Chosen)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset and offset.y >= self.header_height:
            self.move_to(self._locate(offset.y)[0])
            if event.chain == 2:
                self.action_choose()

    def on_resize(self) -> None:
        self._measure()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        if self._widen():
            self._lay_out()

    def redraw(self) -> None:
        """For cells that have changed while their rows have not."""
        self._drawn.clear()
        self.refresh()

    def render_lines(self, crop: Region) -> list[Strip]:
        self._style = self.rich_style  # Blending it for each line would add a tenth to a key's time.
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        index, part = self._locate(y)
        style = self._style
        if not self.rows:
            strip = self._strip(Text.assemble(" " * GUTTER, muted(self.empty if y == 0 else "")))
        elif y < self.header_height:
            strip = self._strip(self._header())
        elif index >= len(self.rows):
            strip = Strip([])
        elif index == self.cursor and part == 0:
            strip = self._strip(self._row(index, part))
            style += self.get_component_rich_style("table--cursor")
        elif (index, part) in self._drawn:
            strip = self._drawn[index, part]
        else:
            strip = self._drawn[index, part] = self._strip(self._row(index, part))
        left = self.scroll_offset.x
        return strip.apply_style(style).crop_extend(left, left + self.size.width, style)

    def _strip(self, text: Text) -> Strip:
        return Strip(text.render(self.app.console))

    def _row(self, index: int, part: int) -> Text:
        row = self.rows[index]
        text = Text()
        text.append("❯" if index == self.cursor and part == 0 else " ", f"bold {ACCENT}")
        text.append("*" if self.key and self.key(row) in self.marks else " ", f"bold {WARN}")
        for column, width in self._layout:
            lines = column.lines(row)
            text.append_text(fitted(lines[part] if part < len(lines) else Text(), width, column.right))
        return text

    def _announce(self, news: type[Moved]) -> None:
        # Textual stops a message at whoever was running when it was made, which may be the table's own frame.
        self.post_message(news(self).set_sender(self))

    def _header(self) -> Text:
        text = Text(" " * GUTTER)
        for column, width in self._layout:
            title = (
                line(column.title + "▾", ACCENT) if column is self.ordered_by else line(column.title, MUTED)
            )
            text.append_text(fitted(title, width, column.right))
        return text

    def _locate(self, y: int) -> tuple[int, int]:
        return divmod(self.scroll_offset.y + y - self.header_height, self.row_height)

    def _selected_key(self) -> Hashable | None:
        return self.key(self.rows[self.cursor]) if self.key and self.rows else None

    def _find(self, key: Hashable) -> int:
        found = (index for index, row in enumerate(self.rows) if self.key and self.key(row) == key)
        return next(found, self.cursor)

    def _measure(self) -> None:
        self._widen()
        self._lay_out()
        self._reveal_cursor()

    def _widen(self) -> bool:
        """Fit the columns to the rows in view. They never shrink, so a live table holds still."""
        top = self.scroll_offset.y // self.row_height
        in_view = [self.rows[index] for index in range(top, min(len(self.rows), top + MEASURED_ROWS))]
        before = self._natural
        self._natural = [
            width if column.fills else max(width, column.natural_width(in_view))
            for column, width in zip(self.columns, before, strict=True)
        ]
        return self._natural != before

    def _lay_out(self) -> None:
        self._layout = share(self.columns, self._natural, self.size.width - GUTTER)
        width = GUTTER + sum(width + GAP for _, width in self._layout) - GAP
        self.virtual_size = Size(width, self.header_height + len(self.rows) * self.row_height)
        self.redraw()

    def _reveal_cursor(self) -> None:
        if self.size.height:
            top = self.cursor * self.row_height
            wanted = Region(self.scroll_offset.x, top, 1, self.header_height + self.row_height)
            self.scroll_to_region(wanted, animate=False, immediate=True, force=True, x_axis=False)
