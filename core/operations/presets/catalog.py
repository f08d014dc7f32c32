"""The presets that come with pipedeck, and a user's own."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError
from sqlmodel import Session

from core.activity import Subject, record
from core.engine.presettable import Presettable
from core.errors import Conflict, NotFound, RequestError
from core.pipelines.definition import Definition, Document
from core.pipelines.files import read_file, write_yaml
from core.pipelines.graph import build_graph, build_steps
from core.pipelines.library import SavedLibrary
from core.pipelines.presets.finding import find_preset, preset_names, preset_text
from core.pipelines.presets.model import Preset as Preset
from core.pipelines.problems import InvalidPipeline, Mistake, problems_in, refuse
from core.pipelines.validation import check_text
from core.secrets.inline import replace_credentials
from core.steps.catalog import GROUP_OF, step_class
from core.templates import secrets_in
from core.words import listed
from core.workspace import Workspace
from store import pipelines, presets


@dataclass(frozen=True)
class PresetView:
    name: str
    use: str
    description: str
    tried_with: str
    server: str
    own: bool

    @property
    def is_source(self) -> bool:
        return GROUP_OF[self.use] == "sources"


def list_presets(workspace: Workspace) -> list[PresetView]:
    """The sources first."""
    with workspace.store.read() as db:
        found, own = [find_preset(db, name) for name in preset_names(db)], presets.names(db)
    views = [
        PresetView(each.name, each.use, each.description, each.tried_with, each.server, each.name in own)
        for each in found
    ]
    return sorted(views, key=lambda view: not view.is_source)


def get_preset(workspace: Workspace, name: str) -> Preset:
    with workspace.store.read() as db:
        return find_preset(db, name)


def export_preset(workspace: Workspace, name: str) -> str:
    with workspace.store.read() as db:
        return preset_text(db, name)


def add_preset(workspace: Workspace, path: Path) -> str:
    """Keep the file's preset in the workspace, in place of any of its name, and give that name."""
    written, *others = read_file(path)
    if others:
        raise RequestError(f"{path} holds several documents.", "Give each preset a file of its own.")
    document = {key: value for key, value in written.document.items() if key != "folder"}
    try:
        preset = _checked(document)
        with workspace.store.write() as db:
            presets.save(db, preset.name, write_yaml(document))
            _try_out(db, preset)
            _require_working_users(db, preset.name)
            record(db, workspace, "add", Subject("preset", preset.name))
    except InvalidPipeline as invalid:
        raise written.located(invalid) from invalid
    return preset.name


def remove_preset(workspace: Workspace, name: str) -> None:
    with workspace.store.write() as db:
        row = presets.by_name(db, find_preset(db, name).name)
        if row is None:
            raise NotFound(f"{name} comes with pipedeck.", "Only a preset that was added can be removed.")
        db.delete(row)
        db.flush()
        if name not in preset_names(db) and (users := _users(db, name)):
            names = listed([user.name for user in users])
            raise Conflict(f"The preset {name} is used by {names}.", "Take it out of them first.")
        _require_working_users(db, name)
        record(db, workspace, "remove", Subject("preset", name))


def _checked(document: Document) -> Preset:
    check_text(document)
    try:
        preset = Preset.model_validate(document)
    except ValidationError as error:
        raise InvalidPipeline(problems_in(error, Preset, document)) from error
    if preset.use not in GROUP_OF or not issubclass(step_class(preset.use), Presettable):
        raise refuse(("use",), "a preset fills in read_http or write_http")
    sent = [preset.settings, preset.settings | {"for_each": preset.devices and preset.devices.listing}]
    marked = [
        replace_credentials(each, lambda *_: "{{ secret.typed }}", step_class(preset.use)) for each in sent
    ]
    if secrets_in(marked):
        raise refuse(
            ("settings",), "a preset holds no key or password. Name it under `login`, for the connection"
        )
    return preset


def _try_out(db: Session, preset: Preset) -> None:
    """Build a step from it. Nothing is asked of the address."""
    step: Document = {"use": preset.use, "preset": preset.name, "url": "https://vendor.invalid"}
    step["with"] = {key.removeprefix("with."): "1" for key in preset.asks if key.startswith("with.")}
    if preset.devices:
        listing = preset.devices.listing
        step["for_each"] = (
            listing | {"url": step["url"]} if listing and "url" in listing else listing or ["1"]
        )
    try:
        build_steps([step], SavedLibrary(db), None)
    except InvalidPipeline as invalid:
        problems = [Mistake(("settings", *each.location[2:]), each.message) for each in invalid.problems]
        raise InvalidPipeline(problems) from invalid


def _users(db: Session, name: str) -> list[Definition]:
    documents = pipelines.documents_with_word(db, "preset")
    users = (each for each in documents if any(step.get("preset") == name for step in each["steps"]))
    return list(map(Definition.model_validate, users))


def _require_working_users(db: Session, name: str) -> None:
    for user in _users(db, name):
        try:
            build_graph(user, SavedLibrary(db))
        except InvalidPipeline as invalid:
            message = f"{user.name} could not use {name} any more: {invalid.problems[0]}."
            raise RequestError(message, "Nothing was changed.") from invalid
