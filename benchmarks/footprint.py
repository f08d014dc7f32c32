"""What pipedeck costs when it does nothing: `--help` beside dlt, and the idle service beside Prefect."""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import psutil

from benchmarks.measure import PIPEDECK, measure, median, print_table
from benchmarks.peers.environment import NO_TELEMETRY, program
from benchmarks.services import Served, pipedeck_service, prefect_service


def help_seconds(command: object, folder: Path, repeats: int) -> float:
    attempt = partial(measure, [command, "--help"], NO_TELEMETRY | {"DLT_DATA_DIR": folder})
    attempt()
    timed = median(attempt, repeats)
    if "usage" not in timed.output.lower():
        raise SystemExit(f"{command} printed no help.")
    return timed.seconds


def idle(service: Served, seconds: float) -> tuple[int, float, float]:
    """Its processes, their memory in MB and their share of a core in percent, once it has settled."""
    time.sleep(seconds)
    before, started = _cpu_seconds(service), time.monotonic()
    time.sleep(seconds)
    share = (_cpu_seconds(service) - before) / (time.monotonic() - started)
    family = _family(service)
    return len(family), sum(process.memory_info().rss for process in family) / 10**6, 100 * share


def _family(service: Served) -> list[psutil.Process]:
    return [each for root in service.processes for each in (root, *root.children(recursive=True))]


def _cpu_seconds(service: Served) -> float:
    """With that of children that have ended."""
    return sum(sum(process.cpu_times()[:4]) for process in _family(service))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=20, help="How long to settle, and then to watch.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ours, dlt = (
            help_seconds(each, folder, options.repeats) for each in (PIPEDECK, program("dlt", "dlt"))
        )
        print_table(["Work", "pipedeck s", "dlt s", "Times faster"], [["--help", ours, dlt, dlt / ours]])
        with pipedeck_service(folder) as service:
            deck = idle(service, options.seconds)
        with prefect_service(folder, {}) as service:
            prefect = idle(service, options.seconds)
    print_table(
        ["Idle, with its API, before any run", "Processes", "MB", "% of a core"],
        [
            ["pipedeck", *deck],
            ["Prefect, server and runner", *prefect],
            ["pipedeck's share", "", deck[1] / prefect[1], deck[2] / prefect[2]],
        ],
    )


if __name__ == "__main__":
    main()
