"""A fleet of 8,000 sensors, of which 1,600 have a year of readings: its screen, a chart and a poll.

Then a load from files to flagged rows, beside pandas with ioos_qc. `python -m benchmarks.sensors [PART] [--days N]`
"""

import argparse
import shutil
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path

import duckdb
from pyarrow import csv

from benchmarks.console import idle_service
from benchmarks.measure import PIPEDECK, Measured, measure, print_table, typical
from benchmarks.peers.environment import SCRIPTS, program
from benchmarks.terminal import Terminal
from console import chart
from core.operations.authoring.editing import apply_documents
from core.operations.running.runs import start_run
from core.operations.sensors.listing import find_sensor
from core.operations.sensors.readings import read_curves
from core.system.garbage import collect_in_batches
from core.workspace import Workspace
from tests.support.runs import execute_queued

CHANNELS, LOGGERS, OLD_LOGGERS = 40, 200, 40
PER_DAY, POLLS, WARM_UP, REPEATS = 96, 5, 2, 3
LOADED_LOGGERS, LOADED_DAYS = 10, 90
TESTS = {
    "range": [0, 700],
    "spike": {"suspect": 20, "fail": 60},
    "rate": "100/h",
    "flat_for": {"suspect": "3h", "fail": "12h"},
    "tolerance": 0.001,
}
ALARM = {"sensors": "PZ-*", "above": {"warning": 400, "critical": 450}, "for": 2, "deadband": 5}
_START = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - timedelta(hours=3)


def log(folder: Path, loggers: range, slots: range) -> None:
    """Add a row for each quarter of an hour, counted from three hours ago. One reading in 5,000 is a spike."""
    channels = ", ".join(
        f"round(7800 + 300 * sin(n / 500 + {at}) + hash(n, logger, {at}) % 900 / 100"
        f" - if(hash({at}, logger, n) % 5000 = 0, 400, 0), 2) AS d{at}"
        for at in range(CHANNELS)
    )
    moment = f"TIMESTAMP '{_START:%Y-%m-%d %H:%M}' + to_minutes(15 * n)"
    rows = (
        duckdb.sql(
            f"SELECT logger, strftime({moment}, '%Y-%m-%dT%H:%M:%SZ') AS time, {channels} "
            f"FROM range({loggers.start}, {loggers.stop}) AS loggers(logger), "
            f"range({slots.start}, {slots.stop}) AS slots(n) ORDER BY logger, n"
        )
        .to_arrow_table()
        .drop_columns("logger")
    )
    for place, logger in enumerate(loggers):
        with (folder / f"in/L{logger:03}.csv").open("ab") as file:
            options = csv.WriteOptions(include_header=not file.tell(), quoting_style="none")
            csv.write_csv(rows.slice(place * len(slots), len(slots)), file, options)


def make_site(folder: Path, records: dict[range, int]) -> None:
    """`records` has the days of readings that each group of loggers starts with."""
    (folder / "in").mkdir(parents=True)
    rows = ["sensor,series,channel,unit,formula,G,R0"]
    for loggers, days in records.items():
        log(folder, loggers, range(-days * PER_DAY, 0))
        for logger, at in product(loggers, range(CHANNELS)):
            rows.append(f"PZ-{logger:03}-{at:02},L{logger:03},d{at},kPa,linear,-0.18,{9000 + at}")
    (folder / "sensors.csv").write_text("\n".join(rows) + "\n")


def apply(workspace: Workspace, site: Path, is_judged: bool, has_target: bool = True) -> None:
    formulas, tests = {"linear": "G * (raw - R0)"}, [TESTS] if is_judged else []
    steps = [
        {"use": "read_files", "path": "in/{logger}.csv", "time": "time"},
        {"use": "sensors", "register": "sensors.csv", "formulas": formulas, "tests": tests},
    ]
    if has_target:
        steps.append({"use": "write_sql", "url": f"sqlite:///{workspace.home}/out.db", "table": "readings"})
    settings = {"name": "site", "every": "never", "folder": str(site), "alarms": [ALARM] if is_judged else []}
    apply_documents(workspace, [settings | {"steps": steps}])


def run(workspace: Workspace) -> Measured:
    return measure([PIPEDECK, "run", "site"], {"PIPEDECK_HOME": workspace.home})


def poll_seconds(site: Path, workspaces: list[Workspace]) -> list[float]:
    """CPU time in a warm process, when each logger brings one row. The workspaces take turns."""
    seconds: list[list[float]] = [[] for _ in workspaces]
    collect_in_batches()  # As a worker does.
    for slot in range(WARM_UP + POLLS):
        log(site, range(LOGGERS), range(slot, slot + 1))
        for workspace, own in zip(workspaces, seconds, strict=True):
            started = time.process_time()
            start_run(workspace, "site")
            [ended] = execute_queued(workspace)
            own.append(time.process_time() - started)
            if slot and ended.new != LOGGERS * CHANNELS:
                raise SystemExit(f"A poll gave {ended.new:,} new readings. {ended.error or ''}")
    return [statistics.median(own[WARM_UP:]) for own in seconds]


def screen_seconds(workspace: Workspace) -> tuple[float, float]:
    """The CPU time from the key until the list stands, and until its trends and its chart do too."""
    with idle_service(workspace), Terminal([PIPEDECK, "--home", str(workspace.home)]) as terminal:
        terminal.seconds_until("RECENT RUNS")
        terminal.press("")
        before = sum(terminal.process.cpu_times()[:2])
        terminal.seconds_until("L000", "3")
        listed = sum(terminal.process.cpu_times()[:2])
        terminal.press("")
        return listed - before, sum(terminal.process.cpu_times()[:2]) - before


def chart_seconds(workspace: Workspace, days: int) -> float:
    """Reading and drawing all of a sensor's record, in CPU time, on a screen of 160 by 50."""
    sensor, now = find_sensor(workspace, "PZ-020-20"), workspace.clock.now()
    started = time.process_time()
    [curve] = read_curves(workspace, [sensor], now - timedelta(days + 1), now, chart.dots_across(160, False))
    chart.draw(curve, 44, UTC)
    if sum(stroke.count for stroke in curve.strokes) < days * PER_DAY:
        raise SystemExit("The chart lacks readings.")
    return time.process_time() - started


def fleet(root: Path, days: int) -> None:
    site = root / "fleet"
    make_site(site, {range(OLD_LOGGERS): days, range(OLD_LOGGERS, LOGGERS): 1})
    plain, judged = Workspace.open(root / "plain"), Workspace.open(root / "judged")
    for workspace in (plain, judged):
        apply(workspace, site, workspace is judged, has_target=False)
        load = run(workspace)
        apply(workspace, site, workspace is judged)
    without, with_tests = poll_seconds(site, [plain, judged])
    openings = [screen_seconds(judged) for _ in range(REPEATS)]
    listed, drawn = map(statistics.median, zip(*openings, strict=True))
    print_table(
        ["Work", "Result", "Target"],
        [
            ("The first load, with tests and alarms and no target, s", load.seconds, ""),
            ("Its memory, MB", load.peak_mb, ""),
            ("The Sensors screen's list, s of CPU", listed, 0.3),
            ("With its trends and its chart, s of CPU", drawn, ""),
            (
                "A chart of all readings, s of CPU",
                statistics.median(chart_seconds(judged, days) for _ in range(5)),
                0.1,
            ),
            ("A poll of 8,000 readings, s of CPU", without, ""),
            ("With tests and alarms, s of CPU", with_tests, ""),
            ("Their ratio", with_tests / without, 2),
        ],
    )


def flags_in(database: Path) -> list[tuple[int, int, float]]:
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(
            "SELECT flag, count(*), round(sum(value)) FROM readings GROUP BY 1"
        ).fetchall()


def load(root: Path, days: int) -> None:
    site, home, theirs = root / "site", root / "home", root / "theirs.db"
    make_site(site, {range(LOADED_LOGGERS): min(days, LOADED_DAYS)})
    peer, attempts = [program("qartod"), SCRIPTS / "flag_pandas.py", site, theirs], []
    for _ in range(REPEATS):
        shutil.rmtree(home, ignore_errors=True)
        theirs.unlink(missing_ok=True)
        apply(workspace := Workspace.open(home), site, is_judged=True)
        attempts.append((run(workspace), measure(peer)))
    if (flags := flags_in(home / "out.db")) != flags_in(theirs):
        raise SystemExit(f"The flags differ: {flags} and {flags_in(theirs)}.")
    ours, pandas = map(typical, zip(*attempts, strict=True))
    rows = f"{sum(count for _, count, _ in flags):,}"
    print_table(
        ["Flagged rows", "pipedeck, s", "MB", "pandas with ioos_qc, s", "MB", "Times its speed", "Target"],
        [
            (
                rows,
                ours.seconds,
                ours.peak_mb,
                pandas.seconds,
                pandas.peak_mb,
                pandas.seconds / ours.seconds,
                2,
            )
        ],
    )


def main() -> None:
    parts = {"fleet": fleet, "load": load}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--days", type=int, default=365, help="the length of the longest records")
    arguments = parser.parse_args()
    for part in [arguments.part] if arguments.part else parts:
        with tempfile.TemporaryDirectory() as root:
            parts[part](Path(root), arguments.days)


if __name__ == "__main__":
    main()
