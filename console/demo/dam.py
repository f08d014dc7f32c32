"""A dam with a register: its water rises through its trigger levels, a channel is stuck, and a battery sags."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

from console.demo.repeating import repeating
from core.operations.values import Document
from core.workspace import Workspace

_LOGGERS = {"CREST": (1, 2, 3, 4), "TOE": (5, 6, 7, 8)}
_RISING, _CUT, _STUCK = 1, 3, 7
_LOGGING_SECONDS = 2
_DAY = 86_400
_GAIN, _ZERO = -0.1795, 9082


@contextmanager
def scene(workspace: Workspace, folder: Path) -> Iterator[list[Document]]:
    start = workspace.clock.now().replace(microsecond=0)
    _write_register(folder / "sensors.csv")
    for logger in (*_LOGGERS, "MET"):
        (folder / f"{logger}.dat").write_text(_header(logger))
    _log(folder, [start - timedelta(minutes=ago) for ago in range(8 * 24 * 60, 0, -15)], start)
    with repeating(lambda: _log(folder, [workspace.clock.now()], start), _LOGGING_SECONDS):
        yield [_pipeline(folder)]


def _pipeline(folder: Path) -> Document:
    sensors = {
        "use": "sensors",
        "register": "sensors.csv",
        "inputs": {"temp": "0s", "baro": "30m"},
        "formulas": {"piezo": "G * (raw - R0) + K * (temp - T0) - (baro - B0)"},
        "tests": [{"sensors": "PZ-*", "range": [0, 700], "spike": 20, "flat_for": "12h"}],
    }
    return {
        "name": "lake-dam",
        "description": "Press 3 and watch PZ-1 rise. PZ-7 is stuck, PZ-3's cable is cut, and TOE's battery sags.",
        "tags": ["dam"],
        "every": "4s",
        "folder": str(folder),
        "steps": [
            {"use": "read_files", "path": "{logger}.dat", "timezone": "UTC"},
            sensors,
            {"use": "write_sql", "url": "sqlite:///site.db", "table": "readings"},
        ],
        "alarms": [
            {"sensors": "PZ-*", "above": {"warning": 400, "critical": "red"}, "for": 2, "deadband": 5},
            {"sensors": "*/BattV", "below": 11.5, "deadband": 0.3},
        ],
    }


def _write_register(path: Path) -> None:
    rows = ["sensor,series,channel,unit,formula,G,R0,K,T0,B0,temp,baro,red", "BARO,MET,BP_kPa,kPa"]
    for logger, numbers in _LOGGERS.items():
        rows.append(f"T-{logger},{logger},Therm,°C,thermistor(raw)")
        rows += [
            f"PZ-{number},{logger},Digits({place}),kPa,piezo,{_GAIN},{_ZERO},0.1319,10,101.3,T-{logger},BARO,450"
            for place, number in enumerate(numbers, 1)
        ]
    path.write_text("\n".join(rows) + "\n", encoding="utf-8")


def _header(logger: str) -> str:
    channels = (
        {"BP_kPa": "kPa"}
        if logger == "MET"
        else {f"Digits({at})": "digits" for at in range(1, 5)} | {"Therm": "ohm"}
    )
    rows = [
        ["TOA5", logger, "CR6", "2210", "CR6.Std.14", "CPU:dam.CR6", "31", "Readings"],
        ["TIMESTAMP", "BattV", *channels],
        ["TS", "V", *channels.values()],
        ["", "Smp", *("Smp" for _ in channels)],
    ]
    return "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in rows)


def _log(folder: Path, times: list[datetime], start: datetime) -> None:
    for logger in (*_LOGGERS, "MET"):
        lines = (
            f'"{at:%Y-%m-%d %H:%M:%S}",{",".join(_cells(logger, (at - start).total_seconds()))}\n'
            for at in times
        )
        with (folder / f"{logger}.dat").open("a") as file:
            file.writelines(lines)


def _cells(logger: str, seconds: float) -> list[str]:
    """`seconds` count from the demo's start."""
    days = seconds / _DAY
    volts = 12.8 + 0.3 * math.sin(days * math.tau)
    if logger == "TOE":
        volts = max(
            11.56 - 0.16 * min(days, 0) + 0.12 * math.sin(days * math.tau) - max(seconds, 0) / 900, 11.1
        )
    if logger == "MET":
        return [f"{volts:.2f}", f"{101.3 + 0.9 * math.sin(days * 1.7):.2f}"]
    return [
        f"{volts:.2f}",
        *(_digits(number, seconds) for number in _LOGGERS[logger]),
        f"{5970 + 25 * math.sin(days):.0f}",
    ]


def _digits(number: int, seconds: float) -> str:
    days = seconds / _DAY
    if number == _CUT and days > -3:
        return '"NAN"'
    if number == _STUCK:
        days = min(days, -2)
    pressure = 150 + 18 * number + 6 * math.sin(days * 0.9 + number) + 0.8 * math.sin(days * math.tau)
    if number == _RISING:  # It reaches 400 kPa after 20 seconds, and 450 after a minute and a half.
        pressure = (
            340
            + 45 * math.exp(min(days, 0) / 2)
            + 0.8 * math.sin(days * math.tau)
            + min(max(seconds, 0) * 0.75, 85)
        )
    ripple = 0 if number == _STUCK and days == -2 else 0.3 * math.sin(seconds)
    return f"{_ZERO + pressure / _GAIN + ripple:.2f}"
