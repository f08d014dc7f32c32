import re
import tempfile

import psutil
from typer.testing import CliRunner

from console.cli.main import app


def test_the_demo_really_runs_and_leaves_nothing_behind(tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setenv("PIPEDECK_DATABASE_URL", "postgresql:///must-not-be-used")

    result = CliRunner().invoke(app, ["demo", "--headless"])

    assert result.exit_code == 0, result.output
    for health, name in [("healthy", "weather-masts"), ("errored", "tunnel-tilt"), ("stale", "bridge-7")]:
        assert re.search(f"{health} +{name}", result.stdout)
    failed = set(re.findall(r"failed ([\w-]+):", result.stdout))
    assert {name.partition("-")[0] for name in failed} == {"tunnel", "quarry"}
    assert [path.name for path in tmp_path.rglob("*")] == ["scratch"]
    assert not [
        each for each in psutil.process_iter(["cmdline"]) if str(scratch) in str(each.info["cmdline"])
    ]
