"""Starting a pipeline: from files, a vendor, a connection, a template, nothing, or the draft that was left unsaved."""

from asyncio import to_thread
from pathlib import Path
from typing import Any

from textual.app import App

from console.tui.dialogs.ask import Ask
from console.tui.dialogs.picker import choose
from console.tui.screens.browsing import browse_for
from console.tui.screens.connections.dialogs import add_connection
from console.tui.screens.editor.opening import resume
from console.tui.screens.editor.screen import Editor
from console.tui.screens.editor.step_dialogs import pick_step
from console.tui.screens.view import View
from console.tui.text import line
from console.tui.widgets.form import Document
from console.tui.widgets.questions import Question
from core.operations.admin.config import set_setting
from core.operations.authoring import drafts, starters
from core.operations.authoring.drafts import Draft
from core.operations.connections.forms import picked_setting, source_for
from core.operations.connections.listing import list_connections
from core.workspace import Workspace

_KEPT, _BLANK, _NEW_CONNECTION = "Your unsaved draft", "Blank", "A new connection"
_SAMPLE, _VENDOR, _CONNECTION = "From a sample file or folder", "From a vendor", "From a connection"
_FILES = [
    Question(
        ("file",),
        "A folder, a pattern or one file: CSV, TOA5, Excel, JSON or XML. The right arrow completes a name.",
        required=True,
        label="Folder or file",
        is_path=True,
    ),
    Question(
        ("settings",),
        "Rarely needed. If a message asks for --set KEY=VALUE, write KEY: VALUE here.",
        frozenset({"object"}),
    ),
]
_ZONE = Question(("timezone",), "Such as Europe/Oslo, America/Denver or UTC.", required=True)


async def start_pipeline(view: View[Any], is_guided: bool = False) -> None:
    """The guided way asks for the time zone first, and runs the pipeline once it is saved."""
    if is_guided and not await _ask_for_zone(view):
        return
    if draft := await _first_draft(view):
        tab = "Settings" if len(draft.document["steps"]) > 1 and not is_guided else "Steps"
        await view.app.push_screen(Editor(view.workspace, draft, tab, runs_when_saved=is_guided))


async def _ask_for_zone(view: View[Any]) -> object:
    def keep(answers: Document) -> object:
        return set_setting(view.workspace, "timezone", answers["timezone"])

    intro = line("Times are shown in this zone, and read in it unless a file or a step names another.")
    return await Ask("Which time zone are you in?", [_ZONE], keep, {"timezone": str(view.zone)}, intro).open()


async def _first_draft(view: View[Any]) -> Draft | None:
    app, workspace = view.app, view.workspace
    templates = {each["name"]: each for each in await to_thread(starters.list_templates, workspace)}
    starts = {}
    if await to_thread(drafts.kept_file, workspace, None):
        starts[_KEPT] = "Go on where you left off. Starting another drops it."
    starts[_SAMPLE] = "Reads your files, and proposes a pipeline for them."
    starts[_VENDOR] = "Campbell, LI-COR, ZENTRA, USGS and other presets, into InfluxDB or a platform."
    starts[_CONNECTION] = "A database, an API, a broker or a server of files."
    starts[_BLANK] = "Choose the first step yourself."
    starts |= {name: template["description"] for name, template in templates.items()}
    start = await choose("New pipeline", starts)
    if start == _KEPT:
        return await resume(app, workspace, Draft({}))
    if start == _SAMPLE:
        return await _from_files(app, workspace)
    if start == _VENDOR:
        from console.tui.screens.editor.from_vendor import draft_from_vendor

        return await draft_from_vendor(app, workspace)
    document = templates.get(start or "")
    if start == _CONNECTION:
        document = await _from_connection(view)
    elif start == _BLANK and (step := await pick_step(workspace)):
        document = await to_thread(starters.blank_pipeline, workspace, step)
    return await to_thread(drafts.new_draft, document) if document else None


async def _from_files(app: App[Any], workspace: Workspace) -> Draft | None:
    def sampled(answers: Document) -> Draft:
        from core.operations.authoring.files import propose_pipeline

        path = Path(answers["file"]).expanduser()
        proposal = propose_pipeline(workspace, path, starters.as_settings(answers.get("settings", {})))
        if proposal.notes:
            app.notify("\n".join(proposal.notes), markup=False, timeout=15)
        return drafts.new_draft(proposal.pipeline)

    return await Ask(_SAMPLE, _FILES, sampled).open()


async def _from_connection(view: View[Any]) -> Document | None:
    workspace = view.workspace
    known = {each.name: each.url for each in await to_thread(list_connections, workspace)}
    name: str | None = _NEW_CONNECTION
    if known:
        name = await choose("Which connection?", known | {_NEW_CONNECTION: "Its address and login."})
    if name == _NEW_CONNECTION:
        name = await add_connection(view)
    if name is None:
        return None
    source: Document | None = await to_thread(source_for, workspace, name)
    if source and picked_setting(source):
        if not (picked := await browse_for(workspace, source)):
            return None
        source, note = await to_thread(_proposed, workspace, picked)
        view.app.notify(note, markup=False, timeout=15)
    return await to_thread(starters.into_sqlite, workspace, name, source) if source else None


def _proposed(workspace: Workspace, source: Document) -> tuple[Document, str]:
    from core.operations.connections.proposing import propose_source

    return propose_source(workspace, source)
