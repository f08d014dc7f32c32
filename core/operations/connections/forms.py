"""What a form for a connection asks, and what a step can pick from its connection."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from core.connections.model import Choice, Connected
from core.errors import RequestError
from core.operations.authoring.connections import connection_model
from core.operations.connections.listing import get_connection
from core.pipelines.definition import Document
from core.pipelines.schema import WithWrittenDefaults
from core.pipelines.wiring import settings_of
from core.roles import Role, fields_of, model_of, settings_with
from core.steps.catalog import GROUP_OF, step_class
from core.workspace import Workspace


@dataclass(frozen=True)
class ConnectionForm:
    schema: dict[str, Any]
    """A JSON Schema."""
    credentials: list[tuple[str, ...]]
    """The places of the passwords and keys that stand alone, to be typed unseen."""


def connection_form(url: str) -> ConnectionForm:
    model = connection_model(url)
    schema = model.model_json_schema(schema_generator=WithWrittenDefaults)
    asked = {
        name: each for name, each in schema["properties"].items() if name not in ("connection", "folder")
    }
    credentials = _credentials_of(model)
    for name, field in fields_of(model).items():
        if section := model_of(field):
            credentials += [(name, *place) for place in _credentials_of(section)]
    return ConnectionForm(schema | {"properties": asked}, credentials)


def kinds_taken_by(step: Document) -> tuple[str, ...]:
    """Empty for a step that reaches no server."""
    model = step_class(step["use"]) if str(step["use"]) in GROUP_OF else None
    return model.kinds if model and issubclass(model, Connected) else ()


def source_for(workspace: Workspace, connection: str) -> Document:
    """The step that reads from a connection of its kind."""
    kind = get_connection(workspace, connection).kind
    for use, group in GROUP_OF.items():
        if group == "sources" and kind in kinds_taken_by({"use": use}):
            return {"use": use, "connection": connection}
    raise RequestError(f"No step reads from {connection}, as its kind is {kind}.", "It can be a target.")


def picked_setting(step: Document) -> str | None:
    """The setting that takes a table or a file from the step's server."""
    return next(iter(settings_of(step, Role.PICKED)), None)


def given_by_connection(step: Document) -> list[str]:
    """The settings that a connection makes unnecessary."""
    return [name for name in settings_of(step, Role.ADDRESS) if name != picked_setting(step)]


def with_choice(step: Document, choice: Choice) -> Document:
    """The step's settings with a table, a file or a device that was picked on its server."""
    if picked := picked_setting(step):
        # A database's whole address, from before it named a connection, would now be a foreign one.
        given = given_by_connection(step)
        return {key: value for key, value in step.items() if key not in given} | {picked: choice.value}
    devices = _devices_setting(step)
    chosen = step[devices] if isinstance(step.get(devices), list) else []
    return step | {devices: chosen if choice.value in chosen else [*chosen, choice.value]}


def with_all_devices(step: Document, place: str, choice: Choice) -> Document:
    """Each run asks for the list at `place`, so a new device is read too."""
    return step | {_devices_setting(step): {"url": place, "records": choice.selector}}


def _devices_setting(step: Document) -> str:
    if not (settings := settings_of(step, Role.DEVICES)):
        raise RequestError(f"{step['use']} has no setting for that.", "Type the value into its form.")
    return settings[0]


def _credentials_of(model: type[BaseModel]) -> list[tuple[str, ...]]:
    return [(name,) for name in settings_with(model, Role.CREDENTIAL)]
