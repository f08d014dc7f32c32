"""Shell scripts as blocks, which start in a millisecond, and a count of their invocations."""

import json
from types import SimpleNamespace

import pytest

from core.operations.data.blocks import add_block
from core.operations.data.projects import export_project
from core.operations.monitoring.problems import list_problems
from core.operations.running.runs import start_run
from tests.support.runs import execute_queued

LIST = {"use": "list_files", "path": "incoming", "settle": "0s"}


class Scripts:
    def __init__(self, deck):
        self.deck = deck
        self._exports = 0

    def add(self, name, code, *words, **options):
        """By default the script gets the input file and the output folder."""
        folder = self.deck.write(f"{name}/run.sh", f'echo "${{1##*/}}" >> calls\n{code}\n').parent
        command = ["sh", "run.sh", *(words or ("{in_file}", "{out_dir}"))]
        add_block(self.deck.workspace, folder, command=command, **options)
        return {"use": "block", "id": name, "block": name}

    def calls(self, name):
        """The files that the block was started on since this was last asked."""
        path = self.deck.folder / name / "calls"
        calls = sorted(path.read_text().splitlines()) if path.exists() else []
        path.unlink(missing_ok=True)
        return calls

    def arrive(self, **contents):
        for name, content in contents.items():
            self.deck.write(f"incoming/{name}", content)

    def exported(self, project):
        """The manifest's entries, each with its file's `content`."""
        self._exports += 1
        folder = self.deck.folder / f"export-{self._exports}"
        export_project(self.deck.workspace, project, folder)
        entries = json.loads((folder / "info.labels").read_text())["files"]
        return [entry | {"content": (folder / entry["path"]).read_bytes()} for entry in entries]


@pytest.fixture
def scripts(deck):
    return Scripts(deck)


def record(deck, name, content, **metadata):
    """A recording with its sidecar."""
    deck.write(f"incoming/{name}.wav", content)
    deck.write(f"incoming/{name}.json", json.dumps(metadata))


def problems_of(deck):
    return [each.name for each in list_problems(deck.workspace, "test")]


def run_until(deck, condition):
    """Start the pipeline, and stop it as soon as the condition holds."""
    start_run(deck.workspace, "test")
    [run] = execute_queued(deck.workspace, stop=SimpleNamespace(is_set=condition))
    assert run.status == "stopped", run.error
