"""Shows text in full, to be read, copied or saved."""

from pathlib import Path

from rich.console import RenderableType
from textual.app import ComposeResult
from textual.widgets import Static

from console.tui import actions
from console.tui.dialogs.ask import Ask
from console.tui.dialogs.base import Dialog
from console.tui.text import paragraph
from console.tui.widgets.form import Document
from console.tui.widgets.panel import ScrollingText
from console.tui.widgets.questions import Question
from console.tui.working import background_action, tell
from console.wording import plain
from core.system.privacy import FILE_MODE

MOST_SHOWN = 50_000


class Reader(Dialog[None]):
    """`text` is what is copied or saved. `shown` may present it better."""

    BINDINGS = actions.COPYING

    def __init__(self, title: str, text: str, file_name: str, shown: RenderableType | None = None) -> None:
        super().__init__(title)
        self._text = text
        self._file_name = file_name
        cut = "\n… Copy or save it to get the rest." if len(text) > MOST_SHOWN else ""
        self._shown = shown or paragraph(text[:MOST_SHOWN].rstrip() + cut)

    def body(self) -> ComposeResult:
        yield ScrollingText(Static(self._shown))

    def action_copy(self) -> None:
        self.app.copy_to_clipboard(plain(self._text))
        tell(self, "Sent to the clipboard. If your terminal ignores that, s saves it to a file.")

    @background_action
    async def action_save(self) -> None:
        question = Question(("file",), "An existing file is never overwritten.", required=True)
        suggested = {"file": self._file_name.replace("/", "-")}
        if path := await Ask("Save to a file", [question], self._write, suggested).open():
            tell(self, f"Saved as {path}")

    def _write(self, answers: Document) -> Path:
        path = Path(answers["file"]).expanduser().resolve()
        # Only its owner may read it: it can be an API key, or a log.
        path.touch(FILE_MODE, exist_ok=False)
        path.write_text(self._text, encoding="utf-8", errors="backslashreplace")
        return path
