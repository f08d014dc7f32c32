"""Logger files that land in folders: one pipeline each that is healthy, errored, stale and paused."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from console.demo.repeating import repeating
from core.clock import Clock
from core.operations.authoring.editing import apply_documents
from core.operations.pipelines import pause_pipeline
from core.operations.running.runs import run_to_end
from core.operations.values import Document
from core.workspace import Workspace

_STATIONS = ("Ridge", "Spillway")
_LOGGING_SECONDS = 4
_WEEKEND_AGO = timedelta(hours=70)


class _Earlier(Clock):
    def now(self) -> datetime:
        return super().now() - _WEEKEND_AGO


@contextmanager
def scene(workspace: Workspace, folder: Path) -> Iterator[list[Document]]:
    now = workspace.clock.now()
    live = [_begin_file(folder / "weather", station, now) for station in _STATIONS]
    _begin_file(folder / "bridge", "Bridge7", now - _WEEKEND_AGO)
    _run_days_ago(workspace, folder)
    with repeating(lambda: _log(live, workspace.clock.now()), _LOGGING_SECONDS):
        yield [_weather(folder), _tunnel(folder)]


def _run_days_ago(workspace: Workspace, folder: Path) -> None:
    """The shortest stale limit is an hour, so these two are made on a clock that is set back."""
    earlier = replace(workspace, clock=_Earlier())
    bridge = _loading("bridge-7", folder, "bridge") | {
        "description": "A script on site should start it, and has stopped doing so. Run it to see it recover.",
        "every": "never",
        "health": {"stale_after": "12h", "silent_after": "off", "pause_on_weekends": True},
    }
    winter = _loading("ski-slope", folder, "slope") | {"description": "Paused until the loggers are back up."}
    apply_documents(earlier, [bridge, winter])
    pause_pipeline(earlier, "ski-slope")
    run_to_end(earlier, "bridge-7")


def _weather(folder: Path) -> Document:
    checks = [
        {"use": "check", "rules": {"plausible_wind": "coalesce(WS_ms, 0) between 0 and 75"}},
        {"use": "compute", "columns": {"wind_kmh": "round(WS_ms * 3.6, 1)"}},
    ]
    return _loading("weather-masts", folder, "weather", *checks) | {
        "description": "Two Campbell loggers whose files grow. One gust of 999 m/s is among the rejects.",
        "every": "10s",
    }


def _tunnel(folder: Path) -> Document:
    return _loading("tunnel-tilt", folder, "tunnel") | {
        "description": "Its folder is on a share that is no longer mounted.",
        "every": "20s",
        "health": {"errored_after": 1},
    }


def _loading(name: str, folder: Path, site: str, *between: Document) -> Document:
    steps = [
        {"use": "read_files", "path": f"{site}/*.dat", "time": "TIMESTAMP", "timezone": "UTC"},
        *between,
        {"use": "write_sql", "url": "sqlite:///loggers.db", "table": site},
    ]
    return {"name": name, "tags": ["files"], "folder": str(folder), "steps": steps}


def _begin_file(site: Path, station: str, until: datetime) -> Path:
    """A Campbell TOA5 file with two days of readings."""
    header = (
        f'"TOA5","{station}","CR310","1042","CR310.Std.11","CPU:mast.CR300","7","Weather"\n'
        '"TIMESTAMP","RECORD","AirTC","WS_ms"\n"TS","RN","Deg C","m/s"\n"","","Avg","Max"\n'
    )
    times = (until - timedelta(minutes=ago) for ago in range(2 * 24 * 60, 0, -10))
    lines = (_line(at, gust=station == _STATIONS[0] and place == 200) for place, at in enumerate(times))
    site.mkdir(parents=True, exist_ok=True)
    path = site / f"{station}_Weather.dat"
    path.write_text(header + "".join(lines))
    return path


def _line(at: datetime, gust: bool = False) -> str:
    wave = math.sin(at.timestamp() / 13_751)
    wind = 999 if gust else 4 + 3 * wave
    return f'"{at:%Y-%m-%d %H:%M:%S}",{int(at.timestamp()) % 1_000_000},{11 + 6 * wave:.2f},{wind:.2f}\n'


def _log(paths: list[Path], at: datetime) -> None:
    for path in paths:
        with path.open("a") as file:
            file.write(_line(at))
