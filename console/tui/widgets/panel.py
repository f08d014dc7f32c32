"""A framed piece of reading matter."""

from rich.console import Group, RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.widgets import Static

from console.tui.text import line


def spaced(*parts: RenderableType | None) -> Group:
    """The parts that are there, with a blank line between them."""
    present = [part for part in parts if part]
    return Group(*[piece for part in present for piece in (Text(), part)][1:])


class ScrollingText(VerticalScroll):
    """It scrolls with the letters that move in a table, too."""

    BINDINGS = [
        Binding("j", "scroll_down", show=False),
        Binding("k", "scroll_up", show=False),
        Binding("g", "scroll_home", show=False),
        Binding("G", "scroll_end", show=False),
    ]


class Panel(ScrollingText):
    DEFAULT_CLASSES = "pane"
    ALLOW_MAXIMIZE = True

    def __init__(self, id: str | None = None, can_focus: bool = True) -> None:
        super().__init__(id=id, can_focus=can_focus)
        self._body = Static()

    def compose(self) -> ComposeResult:
        yield self._body

    def show(self, title: str, *parts: RenderableType | None) -> None:
        self.border_title = line(title)
        self._body.update(spaced(*parts))
