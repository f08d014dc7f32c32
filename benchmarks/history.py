"""What the history costs a first load and a poll, and how a poll's time depends on how much is kept.

`python -m benchmarks.history [--rows N] [--polls N]`
"""

import argparse
import json
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import count
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from benchmarks.measure import PIPEDECK, Measured, measure, print_table, typical
from benchmarks.readings import write_readings
from benchmarks.without_history import cut_out_history
from core.operations.authoring.editing import apply_documents
from core.operations.running.runs import get_run, start_run
from core.workspace import Workspace
from tests.support.runs import execute_queued, present

LOGGERS, WARM_UP, REPEATS = 40, 3, 5
STEP = timedelta(minutes=15)
WITHOUT = [sys.executable, "-m", "benchmarks.without_history"]
SOURCE = {"use": "read_files", "path": "in.csv", "time": "time", "series": "logger"}
TARGET = {"use": "write_sql", "url": "sqlite:///out.db", "table": "readings"}
DAILY = [
    {"use": "read_files", "id": "gains", "path": "gains.csv"},
    SOURCE,
    {"use": "join", "right": "gains", "key": "logger"},
    {"use": "aggregate", "by": "logger", "every": "1d", "columns": {"rain": "sum(tips * gain)"}},
    TARGET,
]


def loads(root: Path, rows: int) -> None:
    source = write_readings(root / "readings.csv", rows)
    steps = [{"use": "read_files", "path": str(source), "time": "time", "series": "sensor_id"}, TARGET]
    folders = (root / str(number) for number in count())

    def timed(command: list[Any], *then: list[str]) -> Measured:
        """The last of the commands that follow a first run."""
        (folder := next(folders)).mkdir()
        (folder / "p.json").write_text(json.dumps({"name": "p", "steps": steps}))
        home = {"PIPEDECK_HOME": folder / "home"}
        results = [
            measure([*command, *each], home) for each in (["apply", folder / "p.json"], ["run", "p"], *then)
        ]
        if _total(folder, "count(*)") != rows:
            raise SystemExit("The table lacks rows.")
        return results[-1]

    contenders: dict[str, Callable[[], Measured]] = {
        "First load, without the history": lambda: timed(WITHOUT),
        "First load": lambda: timed([PIPEDECK]),
        "Reading the file again, without the history": lambda: timed(
            WITHOUT, ["state", "clear", "p", "--yes"], ["run", "p"]
        ),
        "Replay": lambda: timed([PIPEDECK], ["replay", "p"]),
        "Reading the file again, with `reread`": lambda: timed([PIPEDECK], ["reread", "p"]),
    }
    attempts = [[attempt() for attempt in contenders.values()] for _ in range(REPEATS)]
    results = [typical(each) for each in zip(*attempts, strict=True)]
    table = [
        (name, result.seconds, result.seconds / results[min(place // 2 * 2, 2)].seconds, result.peak_mb)
        for place, (name, result) in enumerate(zip(contenders, results, strict=True))
    ]
    print_table([f"{rows:,} rows into SQLite", "Seconds", "Ratio", "MB"], table)


def poll_seconds(
    folder: Path, steps: list[dict[str, Any]], days: int, polls: int, has_history: bool
) -> float:
    """The median time of a poll with one new row from each logger, in a process that has polled before."""
    if not has_history:
        cut_out_history()
    folder.mkdir()
    (folder / "gains.csv").write_text("logger,gain\n" + "".join(f"L{n},0.5\n" for n in range(LOGGERS)))
    (folder / "in.csv").write_text("logger,time,tips\n")
    first, ticks = datetime(2024, 1, 1, tzinfo=UTC), count()

    def log(times: int) -> None:
        with (folder / "in.csv").open("a") as file:
            for _ in range(times):
                at = (first + next(ticks) * STEP).isoformat()
                file.writelines(f"L{n},{at},2\n" for n in range(LOGGERS))

    seconds = []
    with closing(Workspace.open(folder / "home")) as workspace, present(workspace) as node:
        apply_documents(workspace, [{"name": "p", "folder": str(folder), "steps": steps}])
        for times in [days * 96, *[1] * (WARM_UP + polls)]:
            log(times)
            run, started = start_run(workspace, "p"), time.perf_counter()
            execute_queued(workspace, node)
            seconds.append(time.perf_counter() - started)
            if error := get_run(workspace, run.id).error:
                raise SystemExit(error)
    if _total(folder, "sum(rain)" if steps == DAILY else "count(*)") != next(ticks) * LOGGERS:
        raise SystemExit("The table is wrong.")
    return statistics.median(seconds[1 + WARM_UP :])


def polls(root: Path, count: int) -> None:
    contenders = {
        "Into SQLite, without the history": ([SOURCE, TARGET], 1, False),
        "Into SQLite": ([SOURCE, TARGET], 1, True),
        "Through a join and daily totals, with a day kept": (DAILY, 1, True),
        "The same, with a year kept": (DAILY, 365, True),
    }
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        attempts = [
            [
                pool.submit(poll_seconds, root / f"{name} {turn}", steps, days, count, has_history).result()
                for name, (steps, days, has_history) in contenders.items()
            ]
            for turn in range(REPEATS)
        ]
    results = [1000 * statistics.median(each) for each in zip(*attempts, strict=True)]
    table = [(name, results[at], results[at] / results[at // 2 * 2]) for at, name in enumerate(contenders)]
    print_table([f"A poll of {LOGGERS} rows", "ms", "Ratio"], table)


def _total(folder: Path, expression: str) -> float:
    with closing(sqlite3.connect(folder / "out.db")) as database:
        return database.execute(f"SELECT {expression} FROM readings").fetchone()[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="0 leaves out the loads")
    parser.add_argument("--polls", type=int, default=32)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.rows:
            loads(Path(folder), arguments.rows)
        polls(Path(folder), arguments.polls)
