"""Every screen and dialog of the console, with something to show in each, and the time that it takes to open."""

import statistics
from collections.abc import Mapping
from typing import NamedTuple

from benchmarks.measure import PIPEDECK, print_table
from benchmarks.terminal import Terminal
from core.engine.state import Kind
from core.operations.admin.secrets import set_secret
from core.operations.authoring.editing import apply_documents
from core.operations.lookup import find_pipeline
from core.operations.running.runs import run_to_end
from core.workspace import Workspace
from store import pipelines, state

ESC, ENTER, NEXT_TAB = "\x1b[27u", "\r", "\x14"
SERIES = 10
REPEATS = 3


class Opening(NamedTuple):
    name: str
    key: str
    shows: str
    before: str = ""
    after: str = ESC


# Each starts and ends on the list of pipelines, with `levels` selected.
OPENINGS = [
    Opening("Runs", "2", "succeeded", after="1"),
    Opening("Failed runs", "!", "no folder", before="2", after="!1"),
    Opening("Sensors", "3", "PZ-", after="1"),
    Opening("Incidents", "4", "no folder", after="1"),
    Opening("Connections", "5", "No connections yet", after="1"),
    Opening("Data", "6", "archive", after="1"),
    Opening("A dataset", ENTER, "PZ-", before="6", after=ESC + "1"),
    Opening("Settings", "7", "smtp.host", after="1"),
    Opening("Pipelines", "1", "RECENT RUNS", before="7", after=""),
    Opening("Help", "?", "Dry run"),
    Opening("Commands", ":", "Dry run"),
    Opening("Why", "w", "Save to a file"),
    Opening("A pipeline's runs", ENTER, "manual"),
    Opening("A run", "l", "started (manual)"),
    Opening("A step's rows", ENTER, "PZ-", before="lG"),
    Opening("A row's way", "t", "Save to a file", before="lG" + ENTER, after=ESC * 2),
    Opening("Rejects", "x", "plausible"),
    Opening("Editor", "e", "Nightly resync"),
    Opening("Editor, steps", NEXT_TAB, "Time zone", before="e"),
    Opening("Editor, another step", "j", "Missing values", before="e" + NEXT_TAB),
    Opening("Add a step", "a", "read_dataset", before="e" + NEXT_TAB, after=ESC * 2),
    Opening("State", "s", "PZ-"),
    Opening("New pipeline", "a", "From a sample file"),
    Opening("Duplicate", "d", "Reach back"),
    Opening("Backfill", "b", "7d ago"),
    Opening("Export", "y", "Save to a file"),
    Opening("Run from code", "c", "Node.js"),
]


def furnish(workspace: Workspace, rows: int) -> None:
    """Add `levels`, which keeps its rows in a dataset and rejects one in ten, and give its series to all."""
    now = int(workspace.clock.now().timestamp())
    readings = (f"PZ-{n % SERIES},{now - n // SERIES * 60},{n // SERIES % 10}\n" for n in range(rows))
    (workspace.home / "levels.csv").write_text("sensor,at,level\n" + "".join(readings))
    steps = [
        {"use": "rows", "rows": [{"n": 1}]},
        {"use": "read_files", "path": "levels.csv", "time": "at", "time_format": "unix", "series": "sensor"},
        {"use": "check", "rules": {"plausible": "level < 9"}},
        {"use": "write_dataset", "dataset": "archive"},
    ]
    lost = {"steps": [{"use": "read_files", "path": "gone/*.csv"}], "health": {"errored_after": 1}}
    shared = {"folder": str(workspace.home), "every": "1d"}
    apply_documents(
        workspace, [shared | {"name": "levels", "steps": steps}, shared | {"name": "lost"} | lost]
    )
    set_secret(workspace, "vendor", "a-key-for-the-list")
    for name in ("levels", "lost"):
        run_to_end(workspace, name)
    with workspace.store.write() as db:
        levels = find_pipeline(db, "levels")
        positions = state.load(db, levels.id, "read_files", Kind.POSITION)
        for pipeline in pipelines.every(db):
            if pipeline.name.startswith("site-"):
                state.replace(db, pipeline.id, "rows", Kind.POSITION, positions)
                pipeline.series_summary = levels.series_summary


def print_openings(workspaces: Mapping[str, Workspace]) -> None:
    """The first time includes whatever has to be imported."""
    times = [_times(workspace) for workspace in workspaces.values()]
    print_table(
        ["Opening, ms", *(f"{size}, {when}" for size in workspaces for when in ("first", "again"))],
        [[opening.name, *(ms for each in times for ms in each[opening])] for opening in OPENINGS],
    )


def _times(workspace: Workspace) -> dict[Opening, tuple[float, float]]:
    times = {}
    with Terminal([PIPEDECK, "--home", str(workspace.home)]) as terminal:
        terminal.seconds_until("RECENT RUNS")
        terminal.press(":levels" + ENTER)
        for opening in OPENINGS:
            first, *later = (_open(terminal, opening) for _ in range(1 + REPEATS))
            times[opening] = first, statistics.median(later)
    return times


def _open(terminal: Terminal, opening: Opening) -> float:
    terminal.press(opening.before)
    seconds = terminal.seconds_until(opening.shows, opening.key)
    terminal.press("")
    terminal.press(opening.after)
    return 1000 * seconds
