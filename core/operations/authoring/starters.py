"""What a new pipeline or a new step can start from."""

import inspect
import re
from importlib.resources import files
from typing import Any

from core.errors import RequestError
from core.operations.authoring.steps import step_kind
from core.operations.pipelines import free_name
from core.pipelines.definition import Document
from core.pipelines.files import read_value
from core.pipelines.schema import WithWrittenDefaults
from core.roles import Role, fields_of, settings_with
from core.workspace import Workspace


def list_templates(workspace: Workspace) -> list[Document]:
    """Pipelines to copy, the simplest first, each under a name that is free."""
    texts = sorted(files("core.pipelines").joinpath("templates").iterdir(), key=lambda file: file.name)
    templates = [read_value(file.read_text("utf-8")) for file in texts]
    return [template | {"name": free_name(workspace, template["name"])} for template in templates]


def step_schema(use: str) -> dict[str, Any]:
    """The JSON Schema of a step's settings without its wires: its own first, then those that it shares."""
    model = step_kind(use).model
    schema = model.model_json_schema(schema_generator=WithWrittenDefaults)
    declared = [name for owner in model.__mro__ for name in inspect.get_annotations(owner)]
    names = sorted(
        model.model_fields,
        key=lambda name: (name in ("id", "timeout", "after", "expect"), declared.index(name)),
    )
    left_out = ("use", *settings_with(model, Role.INPUT))
    keys = [model.model_fields[name].alias or name for name in names if name not in left_out]
    return schema | {"properties": {key: schema["properties"][key] for key in keys}}


def step_titles(use: str) -> dict[str, str]:
    """What a form should call the settings to which the step gives a meaning of its own."""
    return {name: field.title for name, field in fields_of(step_kind(use).model).items() if field.title}


def blank_pipeline(workspace: Workspace, step: Document) -> Document:
    return {"name": free_name(workspace, "pipeline"), "every": "never", "steps": [step]}


def sqlite_target(name: str) -> Document:
    return {"use": "write_sql", "url": "sqlite:///readings.db", "table": re.sub(r"\W", "_", name)}


def into_sqlite(workspace: Workspace, name: str, source: Document) -> Document:
    return {"name": free_name(workspace, name), "every": "15m", "steps": [source, sqlite_target(name)]}


def as_settings(typed: object) -> Document:
    if not isinstance(typed, dict):
        raise RequestError("The settings cannot be read.", "Write each as KEY: VALUE, such as time: Date.")
    return typed
