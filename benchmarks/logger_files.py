"""A fleet's Campbell files, the same on every run: wide, quoted, with a preamble, and in local time."""

import random
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from zoneinfo import ZoneInfo

ZONE = "Europe/Berlin"
CHANNELS = [f"c{number:02}" for number in range(40)]
_START, _STEP = datetime(2026, 3, 12, tzinfo=UTC), timedelta(minutes=10)
_DISTINCT_LINES = 20_000


def write_fleet(folder: Path, files: int, rows: int, programs: int = 1) -> Path:
    """Each program has one channel fewer than the last, and neighbouring loggers run different ones."""
    folder.mkdir(parents=True)
    draw = random.Random(1)
    for number in range(files):
        channels = CHANNELS[: len(CHANNELS) - number % programs]
        heading = [
            [
                "TOA5",
                f"S{number:05}",
                "CR1000X",
                str(number),
                "CR1000X.Std.07",
                "CPU:site.CR1X",
                "1",
                "Min10",
            ],
            ["TIMESTAMP", "RECORD", *channels],
            ["TS", "RN", *["mV"] * len(channels)],
            ["", "", *["Avg"] * len(channels)],
        ]
        with (folder / f"S{number:05}.dat").open("w", newline="") as file:
            file.writelines('"' + '","'.join(cells) + '"\r\n' for cells in heading)
            file.writelines(_line(row, draw.choice(_values(len(channels)))) for row in range(rows))
    return folder


def add_line(folder: Path, row: int) -> None:
    """To each file of a fleet with one program."""
    draw = random.Random(row)
    for path in sorted(folder.iterdir()):
        with path.open("a", newline="") as file:
            file.write(_line(row, draw.choice(_values(len(CHANNELS)))))


def _line(row: int, values: str) -> str:
    return f'"{_local_time(row)}",{row},{values}\r\n'


@cache
def _local_time(row: int) -> str:
    return f"{(_START + row * _STEP).astimezone(ZoneInfo(ZONE)):%Y-%m-%d %H:%M:%S}"


@cache
def _values(width: int) -> list[str]:
    """One value in a hundred is missing."""
    draw = random.Random(width)
    scales = [(draw.choice([2, 15, 400, 1000]), draw.randint(1, 4)) for _ in range(width)]

    def cell(mean: int, digits: int) -> str:
        return '"NAN"' if draw.random() < 0.01 else str(round(draw.gauss(mean, mean / 4), digits))

    return [",".join(cell(*scale) for scale in scales) for _ in range(_DISTINCT_LINES)]
