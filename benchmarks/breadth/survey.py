"""Times each case at a tenth of its size and at its size, warm and in process, beside its floor.

python -m benchmarks.breadth [--cpu] [--scale 0.1] [PATTERN]
"""

import argparse
import multiprocessing
import re
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from pathlib import Path

import duckdb

from benchmarks.breadth import items, remote, sources, tables, targets, web
from benchmarks.breadth.case import cpu_seconds, time_floor, time_pipeline
from benchmarks.measure import print_table

CASES = [*sources.CASES, *remote.CASES, *tables.CASES, *web.CASES, *items.CASES, *targets.CASES]
QUIET = "SET enable_progress_bar = false"
SHARES = (0.02, 0.1, 1)
"""Of a case's size. The first run only warms the process up."""


def prepare(number: int, share: float, scale: float, root: Path) -> tuple[Path, list[dict]]:
    (folder := root / f"case{number}-{share}").mkdir()
    with chdir(folder):
        return folder, CASES[number].prepare(max(1, round(CASES[number].size * share * scale)))


def measure(number: int, prepared: list[tuple[Path, list[dict]]], cpu: bool) -> list[float]:
    """In a process of its own, so that the peak is this case's. The floors go last for the same reason."""
    duckdb.execute(QUIET)
    clock, runs, floors = cpu_seconds if cpu else time.perf_counter, [], []
    for folder, steps in prepared:
        with chdir(folder):
            runs.append(time_pipeline(steps, clock))
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 10**6
    for index in (0, -1):
        with chdir(prepared[index][0]):
            floors.append(time_floor(CASES[number], prepared[index][1], runs[index][0], clock))
    (_, tenth), (_, seconds) = runs[1:]
    return [seconds, floors[-1], seconds / floors[-1], seconds / tenth, peak]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the names of cases")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, without that of servers")
    parser.add_argument("--scale", type=float, default=1, help="multiply every size by this")
    options = parser.parse_args()
    duckdb.execute(QUIET)
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([__name__])
    results, failures = [], []
    with tempfile.TemporaryDirectory() as root:
        for number, case in enumerate(CASES):
            if re.search(options.pattern, case.name):
                prepared = [prepare(number, share, options.scale, Path(root)) for share in SHARES]
                with ProcessPoolExecutor(1, processes) as process:
                    attempt = process.submit(measure, number, prepared, options.cpu)
                if error := attempt.exception():
                    failures.append(f"{case.name}: {error!r}")
                else:
                    results.append([case.name, f"{round(case.size * options.scale):,}", *attempt.result()])
                for folder, _ in prepared:
                    shutil.rmtree(folder)
    print_table(["Case", "Size", "Seconds", "By hand", "Times by hand", "Times a tenth", "Peak MB"], results)
    if failures:
        raise SystemExit("\n".join(failures))
