import errno
import os
import subprocess
import sys

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from console.cli.jobs import JOBS
from console.cli.main import app
from tests.support.cli import cli  # noqa: F401
from tests.support.history import files, put, table
from tests.support.loading import ONE_ROW

HEAVY = {"duckdb", "pyarrow", "fastapi", "textual", "httpx"}


def modules_after(*arguments):
    code = "import sys, atexit; atexit.register(lambda: print(*sys.modules)); import console.cli.main as m; m.main()"
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True
    )
    return set(done.stdout.split())


def test_help_imports_neither_the_store_nor_a_renderer():
    assert not modules_after("--help") & (HEAVY | {"sqlalchemy", "pydantic", "rich"})


def test_help_lists_every_command_once_under_its_job():
    shown = [name for name, command in get_command(app).commands.items() if not command.hidden]
    assert sorted(" ".join(JOBS.values()).split()) == sorted(shown)
    assert "Watch sensors:\n  readings " in CliRunner().invoke(app, ["--help"]).output


def test_a_run_gives_its_warnings_and_says_if_it_has_no_target(deck):
    deck.write("a.csv", "x\n1\n")
    deck.run({"use": "read_files", "path": "*.csv"})
    deck.write("b.csv", "x,y\n2,3\n")
    output = CliRunner().invoke(app, ["run", "test"]).output
    assert "Warning: read_files: new column y" in output and "1 row, but no target to write to" in output


def test_a_duplicate_can_start_paused(deck, cli):
    deck.apply(ONE_ROW)
    cli.json("duplicate", "test", "copy", "--paused")
    assert {each["name"]: each["health"] for each in cli.json("list")} == {"test": "new", "copy": "paused"}


def test_listing_imports_no_engine_and_no_step(deck):
    deck.apply(ONE_ROW, name="listed-by-name")
    loaded = modules_after("list")
    assert "listed-by-name" in loaded
    assert not loaded & (HEAVY | {"core.engine.step"})


@pytest.mark.parametrize(
    "arguments", [["--home", "{}", "list"], ["list", "--home", "{}"], ["list", "--home={}"]]
)
def test_home_may_stand_anywhere_and_outranks_the_environment(deck, monkeypatch, tmp_path, arguments):
    deck.apply(ONE_ROW)
    monkeypatch.setenv("PIPEDECK_HOME", str(tmp_path / "other"))
    result = CliRunner().invoke(app, [each.format(deck.workspace.home) for each in arguments])
    assert "test" in result.stdout
    assert not (tmp_path / "other").exists()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), "The disk is full."),
        (
            OSError(errno.EROFS, "Read-only file system", "/mnt/x"),
            "Cannot use /mnt/x: Read-only file system.",
        ),
        (ZeroDivisionError("oops"), "Unexpected ZeroDivisionError: oops"),
    ],
)
def test_any_failure_is_one_message(cli, monkeypatch, fault, message):
    def fail(workspace):
        raise fault

    monkeypatch.setattr("core.operations.monitoring.overview.overview", fail)
    result = cli("list", "--json", status=1)
    assert (result.stdout, result.stderr.splitlines()[0]) == ("", f"Error: {message}")


def test_a_home_that_is_a_file_is_named(tmp_path):
    (tmp_path / "file").touch()
    result = CliRunner().invoke(app, ["--home", str(tmp_path / "file"), "list"])
    assert result.exit_code == 2
    assert "is not a folder" in result.stderr


def test_outside_text_is_shown_literally(cli, deck):
    name = "[red]x[/ \x1b]0;title\x07 \x9b2J"
    deck.apply(ONE_ROW, name=name, description="a\rb\x1b[2J")

    for arguments in (["list"], ["show", name], ["export", name], ["show", name, "--json"]):
        printed = cli(*arguments).stdout
        assert "[red]x[/" in printed
        assert all(line.isprintable() for line in printed.split("\n"))
    assert cli.json("show", name)["name"] == name


def test_a_wrong_request_exits_with_2_and_offers_the_nearest_name(cli, deck):
    deck.apply(ONE_ROW, name="north-dam")
    assert "Did you mean north-dam?" in cli("show", "north-dan", status=2).stderr
    assert "needs a terminal" in cli(status=2).stderr
    cli("logs", 2**63, status=2)


def test_the_shell_completes_pipeline_names(deck):
    for name in ("north", "south"):
        deck.apply(ONE_ROW, name=name)
    typed = {"_PIPEDECK_COMPLETE": "complete_bash", "COMP_WORDS": "pipedeck run no", "COMP_CWORD": "2"}
    assert CliRunner().invoke(app, env=os.environ | typed).stdout.split() == ["north"]


def test_a_run_with_no_sensors_step_loads_neither_duckdb_nor_the_register(deck):
    put(deck, "a.csv", "time,level", "2026-06-15T08:00Z,1.5")
    deck.apply(files(), table())
    loaded = modules_after("--home", str(deck.workspace.home), "run", "test")
    assert deck.sql("select level from t") == [(1.5,)]
    assert loaded.isdisjoint({"duckdb", "core.sensors.calibration"})
