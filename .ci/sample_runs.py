"""What the checks on recorded web answers share: a loopback server for the recordings, and runs against it."""

import json
import sqlite3
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from console.demo.loopback import Reply, serving
from core.operations.authoring.editing import apply_documents
from core.operations.running.runs import run_to_end
from core.workspace import Workspace

Row = dict[str, Any]
Step = dict[str, Any]
_CONTENT_TYPES = {".json": "application/json", ".html": "text/html"}


@dataclass(frozen=True)
class Loaded:
    rows: list[Row]
    """What reached SQLite."""
    error: str | None


@dataclass(frozen=True)
class Case:
    steps: Callable[[str], list[Step]]
    """Given the recording's address."""
    findings: Callable[[Loaded, Row], Mapping[str, tuple[Any, Any]]]
    """Given the known answer: what was found and what is right, by name."""
    mode: str = "upsert"
    fails: bool = False


def check(cases: Mapping[str, Case]) -> int:
    """Run the case of each recording in the folder that the command names, and give the exit status."""
    failed = False
    for name, problems in _problems(Path(sys.argv[1]), cases):
        print(f"{name}: {'WRONG: ' + '; '.join(problems) if problems else 'as recorded'}")
        failed |= bool(problems)
    return int(failed)


def _problems(samples: Path, cases: Mapping[str, Case]) -> Iterator[tuple[str, list[str]]]:
    answers = json.loads((samples / "ANSWERS.json").read_text())
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(lambda call: _recording(samples / call.path.split("/")[1])) as server,
        closing(Workspace.open(Path(folder) / "home")) as workspace,
    ):
        for name, case in cases.items():
            loaded = load(workspace, case.steps(f"{server}/{name}"), case.mode, Path(folder) / f"{name}.db")
            if bool(loaded.error) != case.fails:
                yield name, [loaded.error or "the run should have failed"]
                continue
            findings = case.findings(loaded, answers[name]).items()
            yield (
                name,
                [f"{what} is {found}, not {right}" for what, (found, right) in findings if found != right],
            )


def _recording(path: Path) -> Reply:
    if not path.is_file():
        return Reply(b"", 404)
    return Reply(path.read_bytes(), headers={"Content-Type": _CONTENT_TYPES[path.suffix]})


def load(workspace: Workspace, steps: list[Step], mode: str, database: Path) -> Loaded:
    target = {"use": "write_sql", "url": f"sqlite:///{database}", "table": "loaded", "mode": mode}
    apply_documents(workspace, [{"name": database.stem, "steps": [*steps, target]}])
    if error := run_to_end(workspace, database.stem).error:
        return Loaded([], error)
    with closing(sqlite3.connect(database)) as connection:
        connection.row_factory = sqlite3.Row
        return Loaded([dict(row) for row in connection.execute("select * from loaded")], None)
