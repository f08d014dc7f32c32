"""A month at a made-up site: four loggers that write files, two behind a vendor's API, and a client's platform."""

import json
import math
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl
from zoneinfo import ZoneInfo

PORT = 8746
ZONE = ZoneInfo("Europe/Berlin")
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
PAGE = 200
BAROMETER_LAG = timedelta(minutes=10)
CHANNELS = ["Digits(1)", "Therm(1)"]
UNITS = {"Digits(1)": "digits", "Therm(1)": "ohm", "BattV": "V", "BP_kPa": "kPa"}

# The days of the month on which things happen.
BACKLOG, NEW_PROGRAM, WRONG_CLOCK, DEATH, RISE = range(5, 10), 11, 16, 22, 23


class Field:
    def __init__(self, folder: Path, start: datetime) -> None:
        self.folder, self.start, self.now = folder, start, start
        self.sensors: list[str] = []
        self.received: list[tuple[str, str, float]] = []
        self._answered: dict[str, Any] = {}

    def hours(self, logger: str) -> Iterator[tuple[int, datetime]]:
        """The number and the time of each reading that has left the logger by now."""
        day = (self.now - self.start).days
        last = {"Q2": min(self.now, self.start + DEATH * DAY)}.get(logger, self.now)
        if logger == "BH03" and day in BACKLOG:
            last = self.start + BACKLOG[0] * DAY
        for hour in range((last - self.start) // HOUR):
            at = self.start + hour * HOUR + (BAROMETER_LAG if logger == "MET" else timedelta())
            if not logger.startswith("Q") or at.astimezone(ZONE).weekday() < 5:
                yield hour, at

    def tilts(self, logger: str) -> list[tuple[datetime, float]]:
        return [(at, 12.25 + hour % 97 / 2) for hour, at in self.hours(logger)]

    def advance(self, now: datetime) -> None:
        """Bring the files up to this time."""
        self.now, day = now, (now - self.start).days
        self.folder.mkdir(exist_ok=True)
        first, second, third = (
            [_line(at, digits(logger, hour), ohms(hour)) for hour, at in self.hours(logger)]
            for logger in ("BH01", "BH02", "BH03")
        )
        if day >= NEW_PROGRAM:
            rotated = NEW_PROGRAM * 24 - 6
            self._write("BH01_Hourly.dat.backup", CHANNELS, first[:rotated])
            self._write("BH01_Hourly.dat", [*CHANNELS, "BattV"], [f"{line},12.9" for line in first[rotated:]])
        else:
            self._write("BH01_Hourly.dat", CHANNELS, first)
        if day > WRONG_CLOCK:
            second.insert(WRONG_CLOCK * 24, '"2099-01-01 00:00:00",7500,5900')
        self._write("BH02_Hourly.dat", CHANNELS, second, half_written=f'"{now.astimezone(ZONE):%Y-%m-%d %H}')
        self._write("BH03_Hourly.dat", CHANNELS, third)
        self._write("MET_Hourly.dat", ["BP_kPa"], [_line(at, air(hour)) for hour, at in self.hours("MET")])

    def _write(self, name: str, columns: list[str], lines: list[str], half_written: str = "") -> None:
        header = [
            [
                "TOA5",
                name.partition("_")[0],
                "CR1000",
                "1001",
                "CR1000.Std.32",
                "CPU:levels.CR1",
                "1",
                "Hourly",
            ],
            ["TIMESTAMP", *columns],
            ["TS", *(UNITS[column] for column in columns)],
            ["", *("Smp" for _ in columns)],
        ]
        rows = [",".join(f'"{cell}"' for cell in row) for row in header]
        (self.folder / name).write_bytes("\r\n".join([*rows, *lines, half_written]).encode())

    def vendor(self, query: dict[str, str]) -> Any:
        since, until = (datetime.fromisoformat(query[end]) for end in ("from", "to"))
        rows = [
            {"logger": logger, "at": at.isoformat(), "tilt": value}
            for logger in ("Q1", "Q2")
            for at, value in self.tilts(logger)
            if since <= at <= until
        ]
        return {"readings": rows[int(query["skip"]) :][:PAGE]}

    def platform(self, path: str, body: Any, idempotency_key: str) -> Any:
        """Keeps all that it is sent, twice if need be, unless the very request is repeated."""
        if idempotency_key not in self._answered:
            if path.endswith("/sensors"):
                self.sensors.append(body["name"])
            else:
                sensor = self.sensors[int(path.rpartition("/")[2]) - 1]
                self.received += [(sensor, row["time"], row["value"]) for row in body]
            self._answered[idempotency_key] = {"id": len(self.sensors)}
        return self._answered[idempotency_key]


def digits(logger: str, hour: int) -> float:
    """The water in BH01 rises in the last week."""
    rise = max(hour - RISE * 24, 0) * 4.5 if logger == "BH01" else 0
    return round(7400 + 40 * int(logger[-1]) + 60 * math.sin(hour / 50) - rise, 1)


def ohms(hour: int) -> float:
    return round(5900 + 80 * math.sin(hour / 120), 1)


def air(hour: int) -> float:
    return round(101.2 + 1.1 * math.sin(hour / 30), 2)


def _line(at: datetime, *values: float) -> str:
    return ",".join([f'"{at.astimezone(ZONE):%Y-%m-%d %H:%M:%S}"', *map(str, values)])


def serve(field: Field) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self._reply(field.vendor(dict(parse_qsl(self.path.partition("?")[2]))))

        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self._reply(field.platform(self.path, body, self.headers["Idempotency-Key"]))

        def _reply(self, value: Any) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(value).encode())

    print(f"The vendor and the platform are at http://127.0.0.1:{PORT}. Ctrl+C closes them.")
    HTTPServer(("127.0.0.1", PORT), Handler).serve_forever()


if __name__ == "__main__":
    this_hour = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    month = Field(Path(__file__).parent / "incoming", this_hour - 30 * DAY)
    month.advance(this_hour)
    serve(month)
