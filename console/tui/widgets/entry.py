"""A line to type in, and the one under a list or a log where a search is typed."""

from textual import events
from textual.binding import Binding
from textual.widget import Widget
from textual.widgets import Input

from console.wording import one_line


class Entry(Input):
    def __init__(self, value: str = "", placeholder: str = "", password: bool = False) -> None:
        super().__init__(
            one_line(value), one_line(placeholder), password=password, compact=True, select_on_focus=False
        )
        self.cursor_blink = False

    def on_paste(self, event: events.Paste) -> None:
        # Input keeps only the first line of a paste, which would cut a private key short unseen.
        event.prevent_default().stop()
        pasted = event.text.replace("\r\n", "\n").replace("\r", "\n").strip("\n")
        self.replace(pasted if self.password else one_line(pasted), *self.selection)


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
