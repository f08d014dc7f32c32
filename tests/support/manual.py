"""Follows a page of the manual as its reader would, and fails on any block that it cannot carry out."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import httpx

from core.notify.delivery import deliver_due
from core.operations.running import runs
from core.pipelines.files import read_value
from core.steps import catalog
from tests.support.api import PIPELINES
from tests.support.mail import PASSWORD
from tests.support.runs import execute_queued

ROOT = Path(__file__).parents[2]
NOT_RUN = {
    "make demo": "installs",
    "make test": "installs, and runs this",
    "pipx install .": "installs",
    "pipx install --force '.[cluster]'": "installs",
    "pipedeck": "needs a terminal",
    "python3 shops.py '&'": "the world serves it, on a free port",
    "python3 vendor.py '&'": "the world serves it, on a free port",
    "pipedeck serve": "never ends",
    "pipedeck worker": "never ends",
}
SOME_STEPS = [
    {"use": "read_files", "path": "incoming/*_Hourly.dat"},
    {"use": "write_sql", "url": "sqlite:///some.db", "table": "some"},
]


def blocks(text):
    """Each code block's language and text, with the paragraph before it."""
    return re.findall(r"((?:.+\n)*)\n? *```(\w*)\n((?:.*\n)*?) *```", text)


def commands(block):
    return [shlex.split(line, comments=True) for line in block.splitlines()]


class Reader:
    """Has a method for each language. `world` is where the page's files and servers are."""

    def __init__(self, world):
        self.world, self.cli, self.workspace = world, world.cli, world.workspace

    def follow(self, page):
        found = [(before, kind, self.world.redirect(text)) for before, kind, text in blocks(page)]
        # A duplicate starts with its original's state, so it has nothing to load.
        loaded = {run.pipeline for run in self.finish_runs()} | set(
            re.findall(r"duplicate \S+ (\S+) --", page)
        )
        for before, language, text in found:
            if name := re.search(r"Save\b[^.]*\sas\s`(.+?)`", before):
                self.world.write(name[1], text)
            else:
                assert hasattr(self, language), f"nothing runs this block:\n{text}"
                getattr(self, language)(text)
            self.finish_runs()
        for name in {pipeline["name"] for pipeline in self.cli.json("list")} - loaded:
            self.check_first_run(name, failures=page.count(f"$ pipedeck run {name}\n✗"))
        assert self.cli.json("notify", "outbox") == [], "a notice was not delivered"

    def finish_runs(self):
        execute_queued(self.workspace)
        finished = [runs.wait_for(self.workspace, run.id) for run in runs.list_runs(self.workspace)]
        deliver_due(self.workspace)
        return finished

    def check_first_run(self, name, failures):
        history = runs.list_runs(self.workspace, name)
        assert history, f"the page never runs {name}"
        good = [run for run in history if run.status == "succeeded"]
        assert len(history) - len(good) == failures, [run.error for run in history]
        empty = [step.id for step in good[-1].steps if not step.rows_out]
        assert not empty, f"no rows from {empty} in {name}"

    def run(self, document):
        self.cli("apply", self.world.write("example.json", json.dumps(document)))
        runs.start_run(self.workspace, document["name"])

    def yaml(self, text):
        """A pipeline, a list of steps, or some settings."""
        given = read_value(text)
        example = {"name": f"example-{len(self.finish_runs())}", "steps": SOME_STEPS}
        self.run(example | ({"steps": given} if isinstance(given, list) else given))

    def sh(self, text):
        for words in commands(text):
            if shlex.join(words) not in NOT_RUN:
                self.carry_out(words)
                self.finish_runs()

    def console(self, text):
        """Commands, each with some of the lines that it prints. `…` stands for any text."""
        assert text.startswith("$ ")
        for command, shown in re.findall(r"\$ (.*)\n((?:[^$].*\n)*)", text):
            printed = self.carry_out(shlex.split(command), status=int("✗" in shown))
            self.finish_runs()
            for line in shown.splitlines():
                assert re.search(".*".join(map(re.escape, line.split("…"))), printed), printed

    def carry_out(self, words, status=0, typed=None):
        match words:
            case [*command, ">", file]:
                self.world.write(file, self.carry_out(command))
            case [*command, "<", file]:
                self.carry_out(command, typed=Path(file).read_text())
            case ["echo", text, "|", *command]:
                self.carry_out(command, typed=text)
            case ["cd", example]:
                shutil.copytree(ROOT / example, ".", dirs_exist_ok=True)
            case ["python3", *arguments]:
                subprocess.run([sys.executable, *arguments], check=True)
                self.world.settle("incoming")
            case ["export", *assignment]:
                name, value = " ".join(assignment).split("=", 1)
                value = re.sub(r"\$\((.*)\)", lambda inner: self.carry_out(inner[1].split()).strip(), value)
                self.world.patch.setenv(name, value)
            case ["curl", *_]:
                answer = subprocess.run(map(os.path.expandvars, words), capture_output=True, check=True)
                assert json.loads(answer.stdout).get("success") is not False, answer.stdout
                return answer.stdout.decode()
            case ["pipedeck", *arguments]:
                if arguments == ["service", "stop"]:
                    self.world.service.close()  # It is a thread here, so a signal would end the tests.
                typed = typed or (PASSWORD if "secret" in arguments else "y")
                return self.cli(*arguments, input=typed, status=status).stdout
            case _:
                raise AssertionError(f"nothing runs {shlex.join(words)}")
        return ""

    def python(self, text):
        """A script, or a step that is then put to work."""
        module = ModuleType("example")
        exec(text, vars(module))
        if "Shout" in vars(module):
            self.world.patch.setitem(sys.modules, "core.steps.tables.shout", module)
            self.world.patch.setitem(catalog.GROUP_OF, "shout", "tables")
            steps = [{"use": "rows", "rows": [{"word": "quiet"}]}, {"use": "shout", "column": "word"}]
            self.run({"name": "shout", "steps": steps})
            assert "QUIET" in self.cli("rows", self.finish_runs()[0].id, "shout").stdout

    def json(self, text):
        match json.loads(text):
            case {"steps": _} as body:
                key = {"x-api-key": self.cli("key", "create", "manual", "--scope", "manage").stdout.strip()}
                with httpx.Client(base_url=self.world.api, headers=key) as client:
                    created = client.post(PIPELINES, json=body).json()
                    assert created["success"], created
                    client.post(f"{PIPELINES}/{created['id']}/run")
            case {"runId": _} as notice:
                sent = next(call.json for call in self.world.web.calls if call.path == "/run-finished")
                assert {key: type(sent[key]) for key in sent} == {key: type(notice[key]) for key in notice}
            case {"action": _, "metadata": marks}:
                folder = self.world.write("mark/ei-metadata.json", text).parent
                self.cli("block", "add", folder, "--", "sh", "-c", 'cp *.json "$1"', "{in_file}", "{out_dir}")
                self.run(
                    {
                        "name": "mark",
                        "steps": [{"use": "block", "block": "mark", "filter": "dataset = 'raw'"}],
                    }
                )
                self.finish_runs()
                self.sql(" AND ".join(f"metadata->{key} = {value}" for key, value in marks.items()), "raw")
            case _:
                raise AssertionError(f"nothing runs this block:\n{text}")

    def sql(self, text, dataset="Wrist study"):
        """Item filters, one a line."""
        for line in text.splitlines():
            assert self.cli.json("dataset", "show", dataset, "--filter", line)["items"], line

    def text(self, text):
        """The map of the source: it names folders that exist, and every package of `core`."""
        named, above = set(), [ROOT]
        for indent, names in re.findall(r"^( *)((?:\S+ ?)+)", text, re.MULTILINE):
            del above[len(indent) // 2 + 1 :]
            paths = [above[-1] / name for name in names.split() if re.search(r"(/|\.py)$", name)]
            named |= set(paths)
            above.append(paths[0])
        assert not (missing := [path for path in named if not path.exists()]), missing
        assert not (left_out := {path.parent for path in ROOT.glob("core/*/__init__.py")} - named), left_out
