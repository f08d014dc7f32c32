"""What a form for a connection asks, and what a step can pick from its connection."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from core.connections.model import Choice, Connected
from core.errors import RequestError
from core.operations.authoring.connections import connection_model
from core.operations.authoring.steps import step_kind
from core.operations.connections.listing import get_connection
from core.pipelines.definition import Document
from core.pipelines.schema import WithWrittenDefaults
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


def with_choice(step: Document, choice: Choice) -> Document:
    """The step's settings with a table, a file or a device that was picked on its server."""
    fields = fields_of(step_kind(str(step["use"])).model)
    if "table" in fields:
        # A database's whole address, from before it named a connection, would now be a foreign one.
        return {key: value for key, value in step.items() if key != "url"} | {"table": choice.value}
    if "path" in fields:
        return step | {"path": choice.value}
    _require_devices(step)
    chosen = step["for_each"] if isinstance(step.get("for_each"), list) else []
    return step | {"for_each": chosen if choice.value in chosen else [*chosen, choice.value]}


def with_all_devices(step: Document, place: str, choice: Choice) -> Document:
    """Each run asks for the list at `place`, so a new device is read too."""
    _require_devices(step)
    return step | {"for_each": {"url": place, "records": choice.selector}}


def _require_devices(step: Document) -> None:
    if "for_each" not in fields_of(step_kind(str(step["use"])).model):
        raise RequestError(f"{step['use']} has no setting for that.", "Type the value into its form.")


def _credentials_of(model: type[BaseModel]) -> list[tuple[str, ...]]:
    return [(name,) for name in settings_with(model, Role.CREDENTIAL)]
