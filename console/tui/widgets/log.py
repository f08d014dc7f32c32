"""A run's log: followed as it grows, searched, and narrowed by level."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import tzinfo

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import Input, Static

from console.tui import actions
from console.tui.text import joined, line, muted, without_folders
from console.tui.theme import BAD, BUSY, MUTED, WARN
from console.tui.widgets.columns import Column
from console.tui.widgets.entry import SearchBox
from console.tui.widgets.table import RowTable
from console.wording import exact
from core.operations.values import LogLevel, LogLine
from core.words import counted

LEVELS = list(LogLevel)
_TONES = {LogLevel.DEBUG: MUTED, LogLevel.INFO: "", LogLevel.WARNING: WARN, LogLevel.ERROR: BAD}
_SIGNS = {LogLevel.WARNING: "!", LogLevel.ERROR: "✗"}


class LogView(Vertical):
    """It follows while the cursor is on the last line."""

    BINDINGS = actions.LOG

    def __init__(self, zone: Callable[[], tzinfo]) -> None:
        super().__init__()
        self._zone = zone
        self._lines: list[LogLine] = []
        self._shown: list[LogLine] = []
        self._matches: list[int] = []
        self._level = LogLevel.INFO
        self._following = True
        self.table: RowTable[LogLine] = RowTable(
            [
                Column("", lambda entry: muted(f"{entry.at.astimezone(zone()):%H:%M:%S}")),
                Column("", lambda entry: muted(entry.step or "run"), most=16),
                Column("", self._message, fills=True),
            ],
            empty="Nothing has been logged yet.",
        )
        self._search = SearchBox(self.table, "search the log")
        self._status = Static(classes="status")

    def compose(self) -> ComposeResult:
        yield self.table
        yield self._search
        yield self._status

    def extend(self, entries: Sequence[LogLine]) -> None:
        lines = [replace(entry, message=part) for entry in entries for part in entry.message.splitlines()]
        self._lines += lines
        self._append(lines)

    def as_text(self) -> str:
        return "".join(
            f"{exact(entry.at, self._zone())} {entry.level} {entry.step or 'run'}: {entry.message}\n"
            for entry in self._lines
        )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return bool(self._search.display) if action in ("match", "clear") else True

    def action_search(self) -> None:
        self._search.open()

    def action_clear(self) -> None:
        self._search.close()

    def action_follow(self) -> None:
        self._following = not self._following
        self._append([])

    def action_level(self) -> None:
        self._level = LEVELS[(LEVELS.index(self._level) + 1) % len(LEVELS)]
        self._shown, self._matches = [], []
        self._append(self._lines)

    def action_match(self, direction: int) -> None:
        ordered = self._matches[::direction]
        onwards = [index for index in ordered if (index - self.table.cursor) * direction > 0]
        if ordered:
            self.table.move_to((onwards or ordered)[0])

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self._matches = self._matching(0)
        if self._matches:
            self.table.move_to(self._matches[0])
        self.table.redraw()
        self._describe()

    def on_row_table_moved(self, event: RowTable.Moved) -> None:
        event.stop()
        self._following = self.table.cursor == len(self._shown) - 1
        self._describe()

    def _append(self, lines: Sequence[LogLine]) -> None:
        before, wanted = len(self._shown), LEVELS[LEVELS.index(self._level) :]
        self._shown += [entry for entry in lines if entry.level in wanted]
        self._matches += self._matching(before)
        self.table.show(self._shown)
        if self._following:
            self.table.action_last()
        self._describe()

    def _matching(self, start: int) -> list[int]:
        query = self._search.value.casefold()
        if not query:
            return []
        indexes = range(start, len(self._shown))
        return [index for index in indexes if query in self._shown[index].message.casefold()]

    def _message(self, entry: LogLine) -> Text:
        text = joined([_SIGNS.get(entry.level, ""), without_folders(entry.message)], " ")
        text.stylize(_TONES[entry.level])
        if self._search.value:
            text.highlight_words([self._search.value], "reverse", case_sensitive=False)
        return text

    def _describe(self) -> None:
        below = len(self._shown) - 1 - self.table.cursor
        place = line("following", BUSY) if self._following else muted(f"{counted(below, 'line')} below")
        found = line(f"{len(self._matches):,} found", WARN) if self._search.value else ""
        self._status.update(joined([found, muted(f"{self._level} and above"), place], " · "), layout=False)
