"""The controls that a form has besides Entry. Each holds text, whatever it stands for."""

from collections.abc import Sequence

from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.message import Message
from textual.widget import Widget
from textual.widgets import TextArea

from console.tui.text import joined, line, muted
from console.tui.theme import STRONG
from console.wording import one_line, plain

MOST_LINES = 10


class TextBox(TextArea):
    """Text of several lines. The arrows leave it at its top and bottom."""

    def __init__(self, value: str = "", placeholder: str = "") -> None:
        super().__init__(
            plain(value),
            compact=True,
            highlight_cursor_line=False,
            placeholder=Content(one_line(placeholder)),
        )
        self.cursor_blink = False
        self.styles.max_height = MOST_LINES

    @property
    def value(self) -> str:
        return self.text

    def check_consume_key(self, key: str, character: str | None = None) -> bool:
        return key == "enter" or super().check_consume_key(key, character)

    def on_paste(self, event: events.Paste) -> None:
        event.text = plain(event.text.replace("\r\n", "\n").replace("\r", "\n"))

    def action_cursor_up(self, select: bool = False) -> None:
        if self.cursor_at_first_line and not select:
            self.screen.focus_previous()
        else:
            super().action_cursor_up(select)

    def action_cursor_down(self, select: bool = False) -> None:
        if self.cursor_at_last_line and not select:
            self.screen.focus_next()
        else:
            super().action_cursor_down(select)


def drawn_choice(options: Sequence[str], value: str, width: int) -> Text:
    words = list(dict.fromkeys([*options, value]))
    every = joined(line(f"● {word}", STRONG) if word == value else muted(f"○ {word}") for word in words)
    if every.cell_len <= width:
        return every
    return Text.assemble(
        muted("‹ "), line(value, STRONG), muted(f" ›  {words.index(value) + 1} of {len(words)}")
    )


class WordChoice(Widget, can_focus=True):
    """One of a few words, turned with the left and right arrows or the space bar."""

    BINDINGS = [Binding("right,space", "turn(1)", show=False), Binding("left", "turn(-1)", show=False)]

    class Changed(Message):
        """Another word is chosen."""

    def __init__(self, options: Sequence[str], value: str) -> None:
        super().__init__()
        self._options = list(dict.fromkeys([*options, value]))
        self.value = value

    def render(self) -> Text:
        return drawn_choice(self._options, self.value, self.size.width)

    def action_turn(self, by: int) -> None:
        self.value = self._options[(self._options.index(self.value) + by) % len(self._options)]
        self.refresh()
        self.post_message(self.Changed())

    def on_click(self) -> None:
        self.action_turn(1)
