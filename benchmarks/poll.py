"""A poll of 100 new rows into a SQLite table of 100,000, and what the number of series costs.

`python -m benchmarks.poll [--rows N] [--polls N]`
"""

import argparse
import sqlite3
import statistics
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.measure import PIPEDECK, Measured, measure, median, print_table
from benchmarks.peers.environment import NO_TELEMETRY, SCRIPTS, program
from console.demo.loopback import Call, Reply, serving
from core.operations.admin.service import start_service, stop_service
from core.operations.authoring.editing import apply_documents
from core.operations.running.runs import start_run, wait_for
from core.workspace import Workspace

POLL_ROWS, COMMANDS, WARM_UP = 100, 5, 2
FEW, MANY = 20, 2_000
_FIRST = datetime(2026, 1, 1, tzinfo=UTC)
_LOGGED: dict[str, int] = {}
"""How many rows there are for each of pipedeck's pollers, which read on to the end. The peers take one answer."""


def answer(call: Call) -> Reply:
    """The path gives the number of sensors, which all log once a minute."""
    sensors, _, poller = call.path.strip("/").partition("/")
    after = int(call.query["after"])
    end = min(after + int(call.query["limit"]), _LOGGED.get(poller, sys.maxsize))
    return Reply({"data": [_reading(seq, int(sensors)) for seq in range(after, end)]})


def _reading(seq: int, sensors: int) -> dict[str, Any]:
    return {
        "seq": seq + 1,
        "sensor": f"S{seq % sensors:04}",
        "at": (_FIRST + timedelta(minutes=seq // sensors)).isoformat(),
        "temp_c": seq * 37 % 400 / 10 + 0.05,
        "humidity": seq % 97 + 0.5,
        "pressure": 990.5 + seq % 41,
        "battery": 3.25,
        "status": "ok",
    }


class Poller:
    """One pipeline in a workspace of its own, with its table already loaded."""

    def __init__(self, url: str, folder: Path, seeded: int, rows: int) -> None:
        self.folder, self._url = folder, f"{url}/{folder.name}"
        _LOGGED[folder.name] = 0
        self._workspace = Workspace.open(folder / "home")
        self._apply(seeded)
        self.command()
        self._apply(rows)

    def _apply(self, limit: int) -> None:
        self._rows = limit
        source = {
            "use": "read_http",
            "url": self._url,
            "params": {"after": "{{ cursor }}", "limit": limit},
            "records": "data",
            "cursor": "seq",
            "time": "at",
            "series": "sensor",
        }
        target = {"use": "write_sql", "url": f"sqlite:///{self.folder}/out.db", "table": "readings"}
        apply_documents(self._workspace, [{"name": "poll", "every": "never", "steps": [source, target]}])

    def command(self) -> Measured:
        _LOGGED[self.folder.name] += self._rows
        return measure([PIPEDECK, "run", "poll"], {"PIPEDECK_HOME": self._workspace.home})

    def warm(self, polls: int) -> float:
        """The median seconds from queued to finished, in a running service."""
        runs = []
        with self._service():
            for _ in range(WARM_UP + polls):
                _LOGGED[self.folder.name] += self._rows
                runs.append(wait_for(self._workspace, start_run(self._workspace, "poll").id))
        return statistics.median((run.finished_at - run.queued_at).total_seconds() for run in runs[WARM_UP:])

    @contextmanager
    def _service(self) -> Iterator[None]:
        start_service(self._workspace)
        try:
            yield
        finally:
            stop_service(self._workspace)


class Peer:
    """A script in a folder of its own, with its table already loaded."""

    def __init__(self, python: object, script: str, url: str, folder: Path, seeded: int, rows: int) -> None:
        self.folder, self._start, self._rows = folder, [python, SCRIPTS / script, url, folder], rows
        folder.mkdir()
        self._poll(seeded, 1)

    def _poll(self, rows: int, times: int) -> Measured:
        return measure([*self._start, rows, times], NO_TELEMETRY)

    def command(self) -> Measured:
        return self._poll(self._rows, 1)

    def warm(self, polls: int) -> float:
        seconds = self._poll(self._rows, WARM_UP + polls).output.split()
        return statistics.median(map(float, seconds[WARM_UP:]))


BY_HAND = partial(Peer, sys.executable, "poll_by_hand.py")


def check(folders: list[Path], rows: int) -> None:
    found = set()
    for folder in folders:
        with closing(sqlite3.connect(folder / "out.db")) as database:
            found |= set(database.execute("select count(*), sum(seq), round(sum(temp_c)) from readings"))
    if len(found) != 1 or next(iter(found))[0] != rows:
        raise SystemExit(f"Each table should hold the same {rows:,} rows, but they hold {found}.")


def beside_peers(api: str, root: Path, seeded: int, polls: int) -> None:
    url = f"{api}/100"
    results = {}
    for name, make in {
        "pipedeck": Poller,
        "dlt": partial(Peer, program("dlt"), "poll_dlt.py"),
        "by hand": BY_HAND,
    }.items():
        poller = make(url, root / name, seeded, POLL_ROWS)
        command = median(poller.command, COMMANDS)
        results[name] = poller.warm(polls), command
    check([root / name for name in results], seeded + POLL_ROWS * (COMMANDS + WARM_UP + polls))
    dlt_warm, dlt_command = results["dlt"]
    print_table(
        ["Poll", "Warm, ms", "Times dlt's speed", "Command, s", "Times dlt's speed", "Command, MB"],
        [
            (
                name,
                warm * 1000,
                dlt_warm / warm,
                cold.seconds,
                dlt_command.seconds / cold.seconds,
                cold.peak_mb,
            )
            for name, (warm, cold) in results.items()
        ],
    )


def by_series(api: str, root: Path, seeded: int, polls: int) -> None:
    """With 2,000 rows, each of the many series moves in every poll, and SQLite rewrites a page for most."""
    table = []
    for rows in (POLL_ROWS, MANY):
        for name, make in {"pipedeck": Poller, "by hand": BY_HAND}.items():
            pollers = [
                make(f"{api}/{series}", root / f"{name}-{rows}-{series}", seeded, rows)
                for series in (FEW, MANY)
            ]
            few, many = (poller.warm(polls) for poller in pollers)
            check([poller.folder for poller in pollers], seeded + rows * (WARM_UP + polls))
            table.append((name, rows, few * 1000, many * 1000, many / few))
    print_table(["Poll", "Rows", f"{FEW} series, ms", f"{MANY:,} series, ms", "Ratio"], table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="rows in the table before the polls")
    parser.add_argument("--polls", type=int, default=20)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as root, serving(answer) as api:
        beside_peers(api, Path(root), arguments.rows, arguments.polls)
        by_series(api, Path(root), arguments.rows, arguments.polls)


if __name__ == "__main__":
    main()
