"""A pipeline's saved versions, and going back to one."""

from asyncio import to_thread
from dataclasses import replace
from typing import Any

from console.tui.dialogs.picker import Picker
from console.tui.screens.editor.messages import changes, saved_in_words
from console.tui.screens.history import offer_after_saving
from console.tui.screens.view import View
from console.tui.text import muted
from console.tui.widgets.columns import Column
from core.errors import RequestError
from core.operations.authoring.drafts import open_draft
from core.operations.authoring.editing import restore_version
from core.operations.monitoring.overview import PipelineSummary
from core.operations.pipelines import Version, export_pipeline, list_versions


async def show_versions(view: View[Any], pipeline: PipelineSummary) -> None:
    workspace = view.workspace
    columns: list[Column[Version]] = [
        Column("VERSION", lambda each: str(each.version), right=True),
        Column("SAVED", lambda each: view.when(each.saved_at) or ""),
        Column("CHANGED", lambda each: muted(", ".join(each.changes) or "created"), fills=True),
    ]
    versions = await to_thread(list_versions, workspace, pipeline.id)
    picker = Picker(
        f"Go back to a version of {pipeline.name}", versions, columns, lambda each: str(each.version)
    )
    chosen = await picker.open()
    if chosen is None:
        return
    if chosen == versions[0]:
        raise RequestError(f"{pipeline.name} is already at version {chosen.version}.")
    earlier = await to_thread(export_pipeline, workspace, pipeline.id, chosen.version)
    draft = replace(
        await to_thread(open_draft, workspace, pipeline.id), document=earlier | {"name": pipeline.name}
    )
    if await view.confirm(f"Go back to version {chosen.version}?", changes(draft)):
        saved = await to_thread(restore_version, workspace, pipeline.id, chosen.version)
        view.done(saved_in_words(saved))
        offer_after_saving(view, saved)
