"""The frame around every dialog."""

from typing import TypeVar

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.screen import ModalScreen

from console.tui import actions
from console.tui.text import line
from console.tui.widgets.bars import Footer

Answer = TypeVar("Answer")


class Dialog(ModalScreen[Answer | None]):
    """Esc closes it with no answer."""

    BINDINGS = actions.DIALOGS

    def __init__(self, title: str) -> None:
        super().__init__()
        self._heading = title

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog") as frame:
            frame.border_title = line(self._heading)
            yield from self.body()
            yield Footer()

    def body(self) -> ComposeResult:
        raise NotImplementedError

    async def open(self) -> Answer | None:
        """Show the dialog, and wait for its answer."""
        return await self.app.push_screen_wait(self)

    def action_close(self) -> None:
        self.answer(None)

    def answer(self, answer: Answer | None) -> None:
        # A key that repeats on a slow link must not close the screen beneath as well.
        if self.is_active:
            self.dismiss(answer)
