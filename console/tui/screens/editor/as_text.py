"""Hands a kept draft to $EDITOR."""

from asyncio import to_thread
from pathlib import Path
from typing import Any

from textual.app import App

from console.tui.dialogs.confirm import Confirm
from core.errors import PipedeckError, RequestError
from core.operations.authoring.drafts import Draft, read_kept
from core.system.editor import edit_file


async def edit_as_text(app: App[Any], draft: Draft, path: Path) -> Draft | None:
    """The edited draft. None if its text was left unreadable; the file then keeps it."""
    while True:
        _hand_over(app, path)
        try:
            return await to_thread(read_kept, draft, path)
        except RequestError as error:
            told = f"{error.with_hint}\nEither way, your text is kept."
            if not await Confirm("Edit it again?", told).open():
                return None


def _hand_over(app: App[Any], path: Path) -> None:
    failure = None
    with app.suspend():
        try:
            edit_file(path)
        except PipedeckError as error:  # Textual takes the terminal back only if nothing is raised in here.
            failure = error
    if failure:
        raise failure
