"""A line to type in."""

from textual import events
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
