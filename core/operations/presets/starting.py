"""A pipeline from a vendor to a target, made from answers to a few questions."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx

from core.connections.failures import Obstacle
from core.connections.model import Choice as Choice
from core.connections.model import Url
from core.errors import RequestError
from core.operations.authoring.starters import sqlite_target
from core.operations.connections import editing, reaching
from core.operations.connections.listing import ConnectionSummary, list_connections
from core.operations.pipelines import free_name
from core.pipelines.definition import Document
from core.pipelines.presets.filling import below
from core.pipelines.presets.model import Preset
from core.words import numbered
from core.workspace import Workspace

_HIDDEN = re.compile(r"(key|secret|password|bearer|token|authorization)$", re.I)
_NUMBER = re.compile(r"[1-9][0-9]*")
_IN_THE_WAY = (Obstacle.UNREACHABLE, Obstacle.UNTRUSTED, Obstacle.REFUSED_LOGIN)


@dataclass(frozen=True)
class VendorServer:
    """What it takes to connect to one."""

    name: str
    kind: str
    url: str
    login: Mapping[str, str]
    """Each setting, as in `connection add --set`, with its meaning."""
    suggested: Mapping[str, Any] = field(default_factory=dict)
    test_path: str | None = None
    """What shows whether the login works. With None, nothing does."""


INFLUXDB = VendorServer(
    "influxdb",
    "influxdb",
    "influxdb://localhost:8086",
    {
        "database": "For version 1 or 3.",
        "bucket": "For version 2.",
        "org": "The bucket's organization.",
        "token": "For version 2 or 3.",
        "auth.basic.user": "For version 1, if it asks for a login.",
        "auth.basic.password": "That user's password.",
    },
    test_path="",
)


def service_of(preset: Preset) -> VendorServer:
    listing = preset.devices and preset.devices.listing
    test_path = str(httpx.URL(listing["url"], params=listing.get("params"))) if listing else None
    # On the connection, the rate holds for all of its pipelines together.
    rate = {"rate": preset.settings["rate"]} if "rate" in preset.settings else {}
    return VendorServer(preset.name, "http", preset.server, preset.login, rate | preset.connection, test_path)


def is_hidden(setting: str) -> bool:
    return bool(_HIDDEN.search(setting))


def connections_for(workspace: Workspace, service: VendorServer) -> list[ConnectionSummary]:
    return [each for each in list_connections(workspace) if each.kind == service.kind]


def first_answers(workspace: Workspace, service: VendorServer) -> Document:
    taken = {each.name for each in list_connections(workspace)}
    name = next(name for name in numbered(service.name) if name not in taken)
    return {"name": name, "url": service.url or None, **service.suggested}


def connect(workspace: Workspace, service: VendorServer, answers: Document) -> str:
    """Save a new connection, unless the server is not there or refuses the login. Gives its name."""
    settings = {key: value for key, value in answers.items() if key not in ("name", "url")}
    url = answers["url"].strip()
    if service.kind == INFLUXDB.kind:
        url = re.sub(r"^http", INFLUXDB.kind, url)
    if service.test_path and (server := Url.split(url)):
        settings["test_path"] = below(server, service.test_path)
    document = editing.with_settings(editing.new_connection(workspace, answers["name"], url), settings)
    if service.test_path is not None:
        verdict = reaching.try_settings(workspace, document)
        if verdict.problem in _IN_THE_WAY:
            raise RequestError(verdict.message, "Nothing was saved.")
    return editing.save_connection(workspace, document).name


def preset_step(preset: Preset, connection: str, answers: Document) -> Document:
    """`answers` are to the preset's `asks`. An id that was typed as a number is sent as one."""
    answers = {key: int(text) if _NUMBER.fullmatch(str(text)) else text for key, text in answers.items()}
    return editing.with_settings(
        {"use": preset.use, "preset": preset.name, "connection": connection}, answers
    )


def devices_of(workspace: Workspace, preset: Preset, connection: str) -> list[Choice]:
    if not (preset.devices and preset.devices.listing):
        return []
    listing = preset.devices.listing
    server = Url.split(editing.export_connection(workspace, connection)["url"])
    assert server
    for_each = listing | {"url": below(server, listing["url"])}
    return reaching.list_devices(workspace, preset_step(preset, connection, {"for_each": for_each}))


def influx_step(connection: str, source: Preset) -> Document:
    return {"use": "write_influx", "connection": connection, "measurement": source.name}


def sqlite_step(source: Preset) -> Document:
    return sqlite_target(source.name)


def vendor_pipeline(workspace: Workspace, source: Preset, steps: list[Document]) -> Document:
    name = free_name(workspace, source.name)
    return {"name": name, "description": source.description, "every": "15m", "steps": steps}
