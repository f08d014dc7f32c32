"""RHEL 9 ships SQLite 3.34."""

import json
import os
import sqlite3  # noqa: F401
import subprocess
import sys

import psutil
import pytest

from tests.support.database_servers import OLD_SQLITE

PROGRAM = "import sqlite3; assert sqlite3.sqlite_version_info[:2] == (3, 34); from console.cli.main import main; main()"


def test_datasets_and_tables_are_written_with_sqlite_3_34(tmp_path):
    if not OLD_SQLITE.exists():
        pytest.skip(f"{OLD_SQLITE} is not installed; it comes with conda-forge's sqlite=3.34")
    # Python may name functions that only the library it was built with has, so that one is loaded second.
    [own] = [each.path for each in psutil.Process().memory_maps() if "libsqlite3" in each.path]
    environment = os.environ | {"LD_PRELOAD": f"{OLD_SQLITE} {own}"}
    (tmp_path / "a.wav").write_text("a")
    steps = [
        {"id": "files", "use": "list_files", "path": "*.wav"},
        {"use": "write_dataset", "dataset": "sounds"},
        {"id": "rows", "use": "rows", "rows": [{"id": 1}]},
        {"use": "write_sql", "url": "sqlite:///out.db", "table": "t", "key": "id", "mode": "replace"},
    ]
    (tmp_path / "old.json").write_text(json.dumps({"name": "old", "every": "never", "steps": steps}))

    def pipedeck(*arguments):
        command = [sys.executable, "-c", PROGRAM, *map(str, arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    pipedeck("apply", tmp_path / "old.json")

    run = json.loads(pipedeck("run", "old", "--json"))

    assert [step["new"] for step in run["steps"][1::2]] == [1, 1]
