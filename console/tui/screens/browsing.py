"""Picking a table, a remote file or a device from what a connection's server has."""

import posixpath
from asyncio import to_thread
from typing import NamedTuple

from console.tui.dialogs.ask import Ask
from console.tui.dialogs.picker import Picker, choose
from console.tui.text import muted
from console.tui.widgets.columns import Column
from console.tui.widgets.form import Document
from console.tui.widgets.questions import Question
from core.errors import NotFound
from core.operations.connections import forms
from core.operations.connections.listing import ConnectionSummary, list_connections
from core.operations.connections.reaching import Choice, browse
from core.workspace import Workspace

_LIST = Question(("path",), "Where the API lists its devices, such as devices.", required=True)
_COLUMNS: list[Column[Choice]] = [
    Column("", lambda each: f"{each.value}/" if each.is_folder else each.value),
    Column("", lambda each: muted(each.detail), fills=True),
]


class Picked(NamedTuple):
    place: str
    choice: Choice
    is_every_device: bool = False


async def browse_for(workspace: Workspace, step: Document) -> Document | None:
    """The step's settings with what was picked. One that names no connection is first given one."""
    kinds = forms.kinds_taken_by(step)
    fitting = {each.name: each for each in await to_thread(list_connections, workspace) if each.kind in kinds}
    if not fitting:
        raise NotFound(f"There is no connection of the kind {' or '.join(kinds)}.", "5 and then a adds one.")
    name = step.get("connection")
    if name not in fitting:
        name = await choose("Which connection?", {each.name: each.url for each in fitting.values()})
    if not (name and (picked := await pick_on_server(workspace, fitting[name]))):
        return None
    step = step | {"connection": name}
    if picked.is_every_device:
        return forms.with_all_devices(step, picked.place, picked.choice)
    return forms.with_choice(step, picked.choice)


async def pick_on_server(workspace: Workspace, connection: ConnectionSummary) -> Picked | None:
    if connection.kind == "http":
        return await _pick_device(workspace, connection.name)
    place = ""
    while True:
        choices = await to_thread(browse, workspace, connection.name, place)
        if place:
            up = Choice(posixpath.dirname(place), "one folder up", is_folder=True)
            choices = [*choices, Choice(f"{place}/*", "every file here"), up]
        choice = await _pick(f"{connection.name} {place}", choices)
        if not (choice and choice.is_folder):
            return Picked(place, choice) if choice else None
        place = choice.value


async def _pick_device(workspace: Workspace, name: str) -> Picked | None:
    def ask_server(answers: Document) -> tuple[str, list[Choice]]:
        return answers["path"], browse(workspace, name, answers["path"])

    if not (answered := await Ask(f"Browse {name}", [_LIST], ask_server).open()):
        return None
    place, devices = answered
    every = Choice("all of them", "and any that it lists later", selector=devices[0].selector)
    choice = await _pick(f"{name} {place}", [every, *devices])
    return Picked(place, choice, choice is every) if choice else None


async def _pick(title: str, choices: list[Choice]) -> Choice | None:
    return await Picker(title, choices, _COLUMNS, lambda each: each.value).open()
