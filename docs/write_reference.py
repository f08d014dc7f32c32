"""Writes the reference pages and the pipeline's JSON Schema from the code: `make reference`."""

import inspect
import json
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from itertools import groupby
from pathlib import Path
from typing import Any, cast, get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic.json_schema import models_json_schema
from typer.main import get_command

from console.cli.main import app
from console.tui import actions
from core.connections import kinds as connection_kinds
from core.connections.model import Connection
from core.engine.expect import Expect
from core.engine.step import Follower
from core.operations.authoring.steps import step_kinds
from core.pipelines.definition import Definition
from core.pipelines.schema import WithWrittenDefaults, as_written
from core.settings import WorkspaceSettings
from core.workspace import Workspace

FOLDER = Path(__file__).with_name("reference")
NOTICE = "<!-- Written by `make reference`; change the code, not this page. -->"


def pages() -> dict[str, str]:
    written = {
        "steps.md": _steps(),
        "pipeline.md": _pipeline(),
        "settings.md": _workspace(),
        "api.md": _api(),
        "commands.md": _commands(),
        "keys.md": _keys(),
    }
    texts = {name: "\n\n".join([NOTICE, *parts]) + "\n" for name, parts in written.items()}
    return texts | {"pipeline.schema.json": json.dumps(_schema(), indent=1, ensure_ascii=False) + "\n"}


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _about(model: type[BaseModel]) -> str:
    return inspect.cleandoc(model.__doc__ or "")


def _settings(fields: dict[str, FieldInfo]) -> str:
    return _table(["Setting", "Default", "Meaning"], _setting_rows(fields, ""))


def _setting_rows(fields: dict[str, FieldInfo], prefix: str) -> Iterator[list[str]]:
    for name, field in fields.items():
        name = prefix + (field.alias or name)
        choices = " ".join(f"`{choice}`" for choice in _choices(field.annotation))
        yield [
            f"`{name}`",
            _default(field),
            f"{field.description} {f'One of {choices}.' if choices else ''}".strip(),
        ]
        for model in _within(field.annotation, BaseModel):
            yield from _setting_rows(model.model_fields, f"{name}.")


def _within(annotation: Any, base: type) -> Iterator[Any]:
    if isinstance(annotation, type) and issubclass(annotation, base):
        yield annotation
    for argument in get_args(annotation):
        yield from _within(argument, base)


def _choices(annotation: Any) -> list[str]:
    words = [
        word for part in (annotation, *get_args(annotation)) for word in get_args(part) if type(word) is str
    ]
    return [member.value for kind in _within(annotation, Enum) for member in kind] or (
        words if len(words) > 1 else []
    )


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if (
        field.default_factory
        or isinstance(field.default, BaseModel)
        or field.default in (None, "", [], {}, ())
    ):
        return ""
    value = as_written(field.default)
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _steps() -> Iterator[str]:
    from core.connections.http.settings import ClientSettings, RequestSettings
    from core.formats.settings import ReaderSettings
    from core.intake.settings import TypeSettings

    shared: dict[type[BaseModel], str] = {
        TypeSettings: "Times and types",
        ReaderSettings: "The reader",
        RequestSettings: "A request",
        ClientSettings: "The HTTP client",
    }
    kinds = step_kinds()
    yield "# Steps"
    by_group = [(group, list(members)) for group, members in groupby(kinds, lambda kind: kind.group)]
    links = [
        [group.title(), ", ".join(f"[{kind.use}](#{kind.use})" for kind in members)]
        for group, members in by_group
    ]
    yield _table(["Group", "Steps"], links)
    yield "Every step takes these, and `input` if it reads one table:"
    yield from (_settings(Follower.model_fields), "## expect", _about(Expect))
    for group, members in by_group:
        yield f"## {group.title()}"
        for kind in members:
            bases = [base for base in shared if issubclass(kind.model, base)]
            inherited = {
                (name, field.description)
                for base in (*bases, Follower)
                for name, field in base.model_fields.items()
            }
            own = {
                name: field
                for name, field in kind.model.model_fields.items()
                if (name, field.description) not in inherited
            }
            yield from (f"### {kind.use}", _about(kind.model), *([_settings(own)] if own else []))
            if titles := [
                f"[{shared[base].lower()}](#{shared[base].lower().replace(' ', '-')})" for base in bases
            ]:
                yield f"It also takes the settings of {', '.join(titles)}."
    yield "## Shared settings"
    for model, title in shared.items():
        yield from (f"### {title}", _about(model), _settings(model.model_fields))


def _pipeline() -> Iterator[str]:
    yield from ("# Pipeline settings", _about(Definition), _settings(Definition.model_fields))
    for name in ("health", "notify"):
        for model in _within(Definition.model_fields[name].annotation, BaseModel):
            yield from (f"## {name}", _about(model))


def _workspace() -> Iterator[str]:
    yield from ("# Settings", "## The workspace", _about(WorkspaceSettings))
    yield _settings(WorkspaceSettings.model_fields)
    yield from ("## Connections", "Every connection takes these:", _settings(Connection.model_fields))
    for model in connection_kinds.models():
        yield from (f"### {model.kind}", f"Its `url` is like `{model.example}`.")
        own = {
            name: field for name, field in model.model_fields.items() if name not in Connection.model_fields
        }
        if own:
            yield _settings(own)


def _api() -> Iterator[str]:
    from console.api.app import create_app
    from console.api.metrics import Metrics

    yield from ("# The API's routes", "`GET /openapi.json` has every field.")
    no_workspace = cast(Workspace, None)  # Describing the routes reads no store.
    for path, methods in create_app(no_workspace).openapi()["paths"].items():
        for method, route in methods.items():
            yield from (f"## `{method.upper()} {path}`", route.get("description", f"{route['summary']}."))
    gauges = Metrics(service_alive=True, undelivered=0, pipelines=[], sensors=[], alarms=[]).collect()
    yield "## Metrics"
    yield _table(
        ["Gauge", "Labels", "Meaning"],
        [[f"`{gauge.name}`", ", ".join(gauge._labelnames), gauge.documentation] for gauge in gauges],
    )


def _commands() -> Iterator[str]:
    yield "# Commands"
    yield (
        "`pipedeck` alone opens the console. Every command takes `--home DIR` and `--help`. The exit status is "
        "0 when it is done, 1 when the work failed and 2 when the request was wrong."
    )
    yield (
        "With `--json`, a command prints one JSON value, with times in UTC. One that destroys asks first, "
        "unless it has `--yes`."
    )
    yield from _command_sections(get_command(app), "")


def _command_sections(group: Any, prefix: str) -> Iterator[str]:
    for name, command in sorted(group.commands.items()):
        if hasattr(command, "commands"):
            yield from _command_sections(command, f"{prefix}{name} ")
        elif not command.hidden:
            usage, options = [prefix + name], []
            for each in command.params:
                option = max(each.opts, key=len)
                if each.param_type_name == "argument":
                    usage.append(each.metavar or each.name.upper())
                elif option in ("--json", "--yes"):
                    usage.append(f"[{option}]")
                else:
                    options.append(f"- `{option}` {each.help or ''}".rstrip())
            yield from (f"## {prefix}{name}", f"`pipedeck {' '.join(usage)}`", inspect.cleandoc(command.help))
            if options:
                yield "\n".join(options)


def _keys() -> Iterator[str]:
    yield "# Keys"
    for group, bindings in actions.GROUPS.items():
        rows = [
            [" ".join(f"`{actions.key_name(key)}`" for key in each.key.split(",")), each.tooltip]
            for each in bindings
        ]
        yield from (f"## {group}", _table(["Key", "Does"], rows))


def _schema() -> dict[str, Any]:
    kinds = step_kinds()
    references, whole = models_json_schema(
        [(model, "validation") for model in (Definition, *(kind.model for kind in kinds))],
        schema_generator=WithWrittenDefaults,
    )
    definitions = whole["$defs"]
    names = {model: reference["$ref"].rpartition("/")[2] for (model, _), reference in references.items()}
    for kind in kinds:
        step = definitions[names[kind.model]]
        step["properties"]["use"] = {"const": kind.use}
        if "connection" in step["properties"] and "url" in step["required"]:
            step["required"].remove("url")
            step["anyOf"] = [{"required": ["url"]}, {"required": ["connection"]}]
    pipeline = definitions.pop(names[Definition])
    edge_impulse = {"type": "object", "required": ["name"], "not": {"required": ["use"]}}
    steps = [references[kind.model, "validation"] for kind in kinds]
    pipeline["properties"]["steps"]["items"] = {"anyOf": [*steps, edge_impulse]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **pipeline, "$defs": definitions}


if __name__ == "__main__":
    for name, text in pages().items():
        (FOLDER / name).write_text(text)
