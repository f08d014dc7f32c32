"""The console: opening each screen, in a small store and a crowded one, and its keys and its idling in the latter."""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.crowd import crowded_workspace
from benchmarks.measure import PIPEDECK, print_table
from benchmarks.screens import furnish, print_openings
from benchmarks.terminal import Terminal
from console.demo.repeating import repeating
from core.operations.authoring.editing import apply_documents
from core.operations.monitoring.overview import overview
from core.operations.running.runs import run_to_end
from core.service.nodes.leases import LeaseHolder
from core.service.nodes.presence import NodeRole
from core.workspace import Workspace

BARE_APP = """
import sqlmodel
from textual.app import App
from textual.widgets import Static

class Bare(App):
    def compose(self):
        yield Static("first screen")

Bare().run()
"""
ROWS = 100_000
LONG_TABLE = [
    {"use": "rows", "rows": [{"n": 1}]},
    {
        "use": "query",
        "sql": f"SELECT 'row-' || (range + 1) || '-' AS label, range / 7 AS level, range % 40 AS sensor, "
        f"to_timestamp(range * 60) AS taken, 'ok' AS status FROM input, range({ROWS})",
    },
]
PRESSES = 150
PAGE = 22
"""The rows that Page Down moves by, in the rows of a run at this size."""
DOWN, PAGE_DOWN = "j", "\x1b[6~"


@contextmanager
def idle_service(workspace: Workspace) -> Iterator[None]:
    """Alive, so that the console starts none, but it runs nothing that would compete for the cores."""
    node = LeaseHolder(workspace, NodeRole.SERVICE)
    node.renew()
    with repeating(node.renew_if_due, 1):
        yield
    node.leave()


def first_screen(command: list[str], text: str) -> float:
    started = time.perf_counter()
    with Terminal(command) as terminal:
        terminal.seconds_until(text)
        return time.perf_counter() - started


def spread(name: str, times: list[float]) -> list[object]:
    return [name, statistics.median(times), statistics.quantiles(times, n=20)[-1]]


def report(workspace: Workspace, idle_seconds: float) -> None:
    names = [pipeline.name for pipeline in overview(workspace).pipelines]
    console = [PIPEDECK, "--home", str(workspace.home)]
    pairs = [
        (first_screen(console, names[0]), first_screen([sys.executable, "-c", BARE_APP], "first screen"))
        for _ in range(5)
    ]
    ours, bare = map(statistics.median, zip(*pairs, strict=True))
    print_table(["First screen, s", "Bare Textual with SQLModel, s", "Ratio"], [[ours, bare, ours / bare]])

    with Terminal(console) as terminal:
        terminal.seconds_until(names[0])
        idle = [["Pipelines", terminal.idle_share(idle_seconds)]]
        keys = [spread("Down, in the pipelines", terminal.repaints(DOWN, names[1:PRESSES]))]
        terminal.seconds_until("TOOK", "2")
        idle.append(["Runs", terminal.idle_share(idle_seconds)])
        terminal.seconds_until("row-1-", "1/long-table\rlj\r")
        terminal.rest(1)
        rows = [f"row-{number}-" for number in range(2, PRESSES)]
        keys.append(spread(f"Down, in {ROWS:,} rows", terminal.repaints(DOWN, rows)))
        pages = [f"row-{PRESSES - 1 + PAGE * number}-" for number in range(1, PRESSES)]
        keys.append(spread(f"Page down, in {ROWS:,} rows", terminal.repaints(PAGE_DOWN, pages)))
        last = 1000 * terminal.seconds_until(f"row-{ROWS}-", "G")
    print_table(
        ["Key to repaint", "Median, ms", "95th percentile, ms"], [*keys, ["To the last row", last, ""]]
    )
    print_table(["Idle on", "Share of a core, %"], idle)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pipelines", type=int, default=1_000)
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--idle", type=float, default=30, help="seconds to watch each idle screen")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        small = crowded_workspace(Path(folder, "small"), 10, 1_000)
        crowded = crowded_workspace(Path(folder, "crowded"), options.pipelines, options.runs)
        furnish(small, 100)
        furnish(crowded, ROWS)
        apply_documents(crowded, [{"name": "the-long-table", "every": "never", "steps": LONG_TABLE}])
        run_to_end(crowded, "the-long-table")
        with idle_service(small), idle_service(crowded):
            print_openings({"small": small, "crowded": crowded})
            report(crowded, options.idle)


if __name__ == "__main__":
    main()
