"""Starting a pipeline from a preset: the vendor, its connection and devices, and then the target."""

from asyncio import to_thread
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from textual.app import App

from console.tui.dialogs.ask import Ask
from console.tui.dialogs.picker import choose
from console.tui.widgets.form import Document
from console.tui.widgets.questions import Question
from core.errors import PipedeckError
from core.operations.authoring import drafts
from core.operations.presets import catalog, starting
from core.operations.presets.catalog import Preset
from core.operations.presets.starting import VendorServer
from core.words import counted
from core.workspace import Workspace

Answer = TypeVar("Answer")
_ADD, _REMOVE = "Add your own preset", "Remove your own preset"
_NEW, _ALL, _DONE = "A new connection", "All of them", "No more"
_INFLUXDB, _SQLITE = "InfluxDB", "A SQLite file"


class _Cancelled(Exception):
    """A question was closed with no answer."""


async def draft_from_vendor(app: App[Any], workspace: Workspace) -> drafts.Draft | None:
    try:
        preset = await _source_preset(workspace)
        connection = await _connection(workspace, starting.service_of(preset))
        devices = await _devices(app, workspace, preset, connection)
        source = starting.preset_step(preset, connection, devices | await _answers_to(preset))
        steps = [source, await _target(workspace, preset, connection)]
    except _Cancelled:
        return None
    return await to_thread(lambda: drafts.new_draft(starting.vendor_pipeline(workspace, preset, steps)))


def _given(answer: Answer | None) -> Answer:
    if answer is None:
        raise _Cancelled
    return answer


async def _source_preset(workspace: Workspace) -> Preset:
    def add(answers: Document) -> str:
        return catalog.add_preset(workspace, Path(answers["file"]).expanduser())

    while True:
        presets = await to_thread(catalog.list_presets, workspace)
        own = {each.name: each.description for each in presets if each.own}
        offered = {each.name: each.description for each in presets if each.is_source}
        offered[_ADD] = "From a file like those that `pipedeck presets show` prints."
        if own:
            offered[_REMOVE] = "One that no pipeline uses."
        chosen = _given(await choose("From which vendor?", offered))
        if chosen == _ADD:
            await Ask(
                _ADD, [Question(("file",), "The preset's YAML file.", required=True, is_path=True)], add
            ).open()
        elif chosen == _REMOVE:
            await to_thread(catalog.remove_preset, workspace, _given(await choose(_REMOVE, own)))
        else:
            return await to_thread(catalog.get_preset, workspace, chosen)


async def _connection(workspace: Workspace, service: VendorServer, besides: str = "") -> str:
    suitable = await to_thread(starting.connections_for, workspace, service)
    if known := [each for each in suitable if each.name != besides]:
        offered = {_NEW: "Its address and login."} | {each.name: each.url for each in known}
        if (chosen := _given(await choose(f"Reach {service.name} through", offered))) != _NEW:
            return chosen
    asked = [
        Question(("url",), "The server's address.", required=True),
        *(Question((key,), about, secret=starting.is_hidden(key)) for key, about in service.login.items()),
        Question(("name",), "What other pipelines know this connection by.", required=True, label="Save as"),
    ]
    values = await to_thread(starting.first_answers, workspace, service)
    connect = partial(starting.connect, workspace, service)
    return _given(await Ask(f"Connect to {service.name}", asked, connect, values).open())


async def _devices(app: App[Any], workspace: Workspace, preset: Preset, connection: str) -> Document:
    """The step's `for_each`, if it needs one."""
    if (devices := preset.devices) is None:
        return {}
    try:
        listed = await to_thread(starting.devices_of, workspace, preset, connection)
    except PipedeckError as error:
        listed = []
        app.notify(error.message, title="No list of devices", severity="warning", markup=False)
    if not listed:
        about = f"{devices.description} Put commas between several."
        typed = Question(("for_each",), about, frozenset({"array"}), required=True, label=devices.name)
        return _given(await Ask("Read which?", [typed], dict).open())
    left, chosen = {each.value: each.detail for each in listed}, list[str]()
    while left:
        first = {_ALL: "And any that are added later."} if devices.all_by_default else {}
        if chosen:
            first = {_DONE: f"Go on with {counted(len(chosen), 'device')}."}
        answer = _given(await choose("Read another?" if chosen else "Read which?", first | left))
        if answer in first:
            break
        chosen.append(answer)
        del left[answer]
    return {"for_each": chosen} if chosen else {}


async def _answers_to(preset: Preset) -> Document:
    asked = [Question((key,), about) for key, about in preset.asks.items()]
    return _given(await Ask(f"Settings for {preset.name}", asked, dict).open()) if asked else {}


async def _target(workspace: Workspace, source: Preset, source_connection: str) -> Document:
    offered = {_INFLUXDB: "Version 1, 2 or 3.", _SQLITE: "readings.db. The editor can name another database."}
    presets = await to_thread(catalog.list_presets, workspace)
    offered |= {each.name: each.description for each in presets if not each.is_source}
    chosen = _given(await choose("Where do the readings go?", offered))
    if chosen == _SQLITE:
        return starting.sqlite_step(source)
    if chosen == _INFLUXDB:
        return starting.influx_step(await _connection(workspace, starting.INFLUXDB), source)
    preset = await to_thread(catalog.get_preset, workspace, chosen)
    connection = await _connection(workspace, starting.service_of(preset), besides=source_connection)
    return starting.preset_step(preset, connection, await _answers_to(preset))
