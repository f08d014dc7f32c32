"""Opens the editor, on the draft that was kept last time if that is wanted."""

from asyncio import to_thread
from typing import Any

from textual.app import App

from console.tui.dialogs.picker import choose
from console.tui.screens.editor.as_text import edit_as_text
from console.tui.screens.editor.screen import Editor
from core.errors import RequestError
from core.operations.authoring import drafts
from core.operations.authoring.drafts import Draft
from core.workspace import Workspace

_GO_ON = "Go on with the draft"
_CHOICES = {_GO_ON: "as you left it", "Discard the draft": "and start from the saved version"}


async def open_editor(
    app: App[Any], workspace: Workspace, pipeline_id: int, tab: str, step: str, as_text: bool
) -> None:
    draft = await _chosen_draft(app, workspace, pipeline_id)
    if draft and as_text:
        draft = await edit_as_text(app, draft, await to_thread(drafts.keep, workspace, draft))
    if draft:
        editor = Editor(workspace, draft, tab, step)
        await app.push_screen(editor)
        if as_text:
            await editor.offer_saving()


async def _chosen_draft(app: App[Any], workspace: Workspace, pipeline_id: int) -> Draft | None:
    saved = await to_thread(drafts.open_draft, workspace, pipeline_id)
    if await to_thread(drafts.kept_file, workspace, pipeline_id) is None:
        return saved
    choice = await choose("You left a draft unsaved", _CHOICES)
    if choice is None:
        return None
    if choice == _GO_ON:
        return await resume(app, workspace, saved)
    await to_thread(drafts.discard_kept, workspace, pipeline_id)
    return saved


async def resume(app: App[Any], workspace: Workspace, draft: Draft) -> Draft | None:
    """The kept draft. If its text cannot be read, it goes back to $EDITOR."""
    if (path := await to_thread(drafts.kept_file, workspace, draft.pipeline_id)) is None:
        return draft
    try:
        return await to_thread(drafts.read_kept, draft, path)
    except RequestError:
        return await edit_as_text(app, draft, path)
