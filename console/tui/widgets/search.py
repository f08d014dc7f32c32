"""The line under a list or a log where a search is typed."""

from textual.binding import Binding
from textual.widget import Widget
from textual.widgets import Input

from console.tui.widgets.entry import Entry


def matches(query: str, text: str) -> bool:
    """Whether the text holds every word of the query, and none that starts with `!`."""
    text = text.casefold()
    return all(
        word[1:] not in text if word.startswith("!") else word in text
        for word in query.casefold().split()
        if word != "!"
    )


class SearchBox(Entry):
    """Hidden until it is opened. Enter keeps the search and goes back to what is searched."""

    BINDINGS = [Binding("up,down", "submit", show=False)]

    def __init__(self, searched: Widget, placeholder: str) -> None:
        super().__init__(placeholder=placeholder)
        self._searched = searched
        self.display = False

    def open(self) -> None:
        self.display = True
        # At once, not after the next message: the keys that follow are text, however fast they come.
        self.screen.set_focus(self)

    def close(self) -> None:
        self.value = ""
        self._leave()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self._leave()

    def _leave(self) -> None:
        self.screen.set_focus(self._searched)
        self.display = bool(self.value)
