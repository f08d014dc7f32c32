"""Starting a pipeline: from a sample file, a vendor, a template, or the draft that was left unsaved."""

from asyncio import to_thread
from pathlib import Path
from typing import Any

from textual.app import App

from console.tui.dialogs.ask import Ask
from console.tui.dialogs.picker import choose
from console.tui.screens.editor.opening import resume
from console.tui.screens.editor.screen import Editor
from console.tui.screens.view import View
from console.tui.widgets.form import Document
from console.tui.widgets.questions import Question
from core.operations.authoring import drafts
from core.operations.authoring.drafts import Draft
from core.operations.authoring.starters import list_templates
from core.workspace import Workspace

_KEPT, _SAMPLE, _VENDOR = "Your unsaved draft", "From a sample file", "From a vendor"
_PATH = Question(
    ("file",), "A CSV, TOA5, Excel, JSON or XML file, like those that will arrive.", required=True
)


async def start_pipeline(view: View[Any]) -> None:
    if draft := await _first_draft(view.app, view.workspace):
        await view.app.push_screen(Editor(view.workspace, draft))


async def _first_draft(app: App[Any], workspace: Workspace) -> Draft | None:
    def sampled(answers: Document) -> Draft:
        from core.operations.authoring.files import propose_pipeline

        proposal = propose_pipeline(workspace, Path(answers["file"]).expanduser(), {})
        if proposal.notes:
            app.notify("\n".join(proposal.notes), markup=False, timeout=15)
        return drafts.new_draft(proposal.pipeline)

    templates = {each["name"]: each for each in await to_thread(list_templates, workspace)}
    starts = {}
    if await to_thread(drafts.kept_file, workspace, None):
        starts[_KEPT] = "Go on where you left off. Starting another drops it."
    starts[_SAMPLE] = "Reads one of your files, and proposes a pipeline for it."
    starts[_VENDOR] = "Campbell, LI-COR, ZENTRA, USGS and other presets, into InfluxDB or a platform."
    starts |= {name: template["description"] for name, template in templates.items()}
    start = await choose("New pipeline", starts)
    if start == _KEPT:
        return await resume(app, workspace, Draft({}))
    if start == _SAMPLE:
        return await Ask(_SAMPLE, [_PATH], sampled).open()
    if start == _VENDOR:
        from console.tui.screens.editor.from_vendor import draft_from_vendor

        return await draft_from_vendor(app, workspace)
    return await to_thread(drafts.new_draft, templates[start]) if start else None
