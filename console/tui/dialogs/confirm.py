"""Asks before something is done to many things, or cannot be taken back."""

from rich.text import Text
from textual.app import ComposeResult
from textual.widgets import Static

from console.tui import actions
from console.tui.dialogs.base import Dialog
from console.tui.text import paragraph
from console.tui.widgets.panel import ScrollingText


class Confirm(Dialog[bool]):
    BINDINGS = actions.CONFIRMING

    def __init__(self, question: str, consequence: Text | str) -> None:
        super().__init__(question)
        self._consequence = consequence if isinstance(consequence, Text) else paragraph(consequence)

    def body(self) -> ComposeResult:
        yield ScrollingText(Static(self._consequence))

    def action_yes(self) -> None:
        self.answer(True)
