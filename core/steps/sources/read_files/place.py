"""Where the step reads. The console asks this at its start, so nothing heavy is imported here."""

import os
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

from core.sensors.names import station_of


def is_local(settings: Mapping[str, Any]) -> bool:
    return "://" not in str(settings.get("path", "")) and not settings.get("connection")


def place_of(series: str, settings: Mapping[str, Any], folder: str) -> Hashable:
    path = settings["path"]
    if station_of(series):  # A station's table is the same, whichever pattern finds it in its folder.
        path = path.rpartition("/")[0]
    where = os.path.normpath(Path(folder, path)) if is_local(settings) else path
    return where, *(settings.get(name) for name in ("connection", "sheet", "member"))
