"""Writes a preset's settings into a step that names it. From there on, the step is like one that names none."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from core.connections.binding import Misfit, Written
from core.connections.model import Connection, Url, joined
from core.errors import suggest
from core.lists import as_list
from core.pipelines.presets.model import Devices, Preset
from core.templates import PLACEHOLDER, as_text, values_in

_BY_NAME = ("params", "headers", "types")
"""The settings that a step adds to. It replaces any other as a whole."""


def fill(preset: Preset, step: Written, connection: Connection | None) -> Written:
    """The step's own settings win, then the connection's, and then the preset's."""
    if step["use"] != preset.use:
        raise Misfit(("preset",), f"{preset.name} is a preset for {preset.use}")
    settings = _with_values(preset.settings, _values(preset, step))
    server = connection.parts if connection else _own_server(preset, step)
    if connection:
        settings = _beneath(connection, settings)
    elif not server.path.strip("/"):
        step = {name: value for name, value in step.items() if name != "url"}
    else:
        server = server._replace(path="", query="")
    filled = settings | step
    for name in _BY_NAME:
        if isinstance(settings.get(name), dict) and isinstance(step.get(name), dict):
            filled[name] = settings[name] | step[name]
    if preset.devices:
        filled = _with_devices(preset.devices, filled, keeps_series="series" in step)
    return _with_addresses(filled, step, server, is_whole=connection is None)


def _values(preset: Preset, step: Written) -> Mapping[str, Any]:
    values = step.get("with") or {}
    if not isinstance(values, dict):
        raise Misfit(("with",), "write keys and values here, such as {name: value}")
    blanks = values_in(preset.settings)
    for name in values:
        if preset.devices and name == preset.devices.name:
            raise Misfit(("with", name), f"name each {name} in `for_each`, as in for_each: [{values[name]}]")
        if name not in blanks:
            raise Misfit(
                ("with", name), f"{preset.name} has no {{{{ {name} }}}}. {suggest(name, sorted(blanks))}"
            )
    return values


def _with_values(template: Any, values: Mapping[str, Any], is_address: bool = False) -> Any:
    """A value may itself name a column, as `{{ temp_c }}` does. Names that have no value stay for the run."""

    def spelt(found: re.Match[str]) -> str:
        text = as_text(values.get(found[1].strip(), found[0]))
        return quote(text, safe="@") if is_address and not PLACEHOLDER.search(text) else text

    if isinstance(template, dict):
        return {name: _with_values(item, values, name == "url") for name, item in template.items()}
    if isinstance(template, list):
        return [_with_values(item, values) for item in template]
    if not isinstance(template, str):
        return template
    if alone := PLACEHOLDER.fullmatch(template):
        return values.get(alone[1].strip(), template)
    return PLACEHOLDER.sub(spelt, template)


def _beneath(connection: Connection, settings: Written) -> Written:
    """Without what the connection sets itself."""
    shared = connection.model_dump(exclude_unset=True, exclude={"url"})
    left = {name: value for name, value in settings.items() if name not in shared}
    for name in shared.keys() & settings.keys() & set(_BY_NAME):
        left[name] = {key: value for key, value in settings[name].items() if key not in shared[name]}
    return left


def _with_devices(devices: Devices, step: Written, keeps_series: bool) -> Written:
    name, chosen = devices.name, step.get("for_each")
    if name not in values_in(step):
        return step  # Its own request names the device.
    if chosen is None and not (devices.listing and devices.all_by_default):
        raise Misfit(("for_each",), f"list each {name} to read here. {devices.description}".strip())
    if chosen is None:
        chosen = devices.listing
    elif not isinstance(chosen, dict):
        chosen = [item if isinstance(item, dict) else {name: item} for item in as_list(chosen)]
    step = step | {"for_each": chosen}
    series = as_list(step.get("series") or [])
    if keeps_series or name in series or not step.get("time"):
        return step
    return step | {"series": [name, *series]}


def _own_server(preset: Preset, step: Written) -> Url:
    """With no connection, the step's own address says where the server is. No other is asked."""
    own = Url.split(str(step.get("url")))
    if own is None:
        options = "".join(f" --ask {setting}" for setting in preset.login)
        command = f"pipedeck connection add NAME {preset.server or 'URL'}{options}"
        raise Misfit(("preset",), f"a preset needs a `connection`. Add one with `{command}`")
    return own


def _with_addresses(filled: Written, own: Written, server: Url, is_whole: bool) -> Written:
    """With each address of the preset made to fit the server, at any depth."""
    fitted = dict(filled)
    for name, value in filled.items():
        if name == "url" and name not in own:
            relative = below(server, as_text(value))
            fitted[name] = str(joined(server, relative)) if is_whole else relative
        elif isinstance(value, dict) and name not in (*own, *_BY_NAME, "json", "form", "envelope", "with"):
            fitted[name] = _with_addresses(value, {}, server, is_whole)
    return fitted


def below(server: Url, address: str) -> str:
    """Vendors give their address with its version or without, so a path that both have counts once."""
    ours, theirs = address.lstrip("/").split("/"), server.path.strip("/").split("/")
    for shared in range(len(ours) - 1, 0, -1):
        if theirs[-shared:] == ours[:shared]:
            return "/".join(ours[shared:])
    return address
