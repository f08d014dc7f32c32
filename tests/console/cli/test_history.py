import pytest
import yaml

from tests.support.cli import Cli, cli  # noqa: F401
from tests.support.history import ago, column, files, put, table


@pytest.fixture
def edit(deck):
    def write(factor):
        steps = [files(), {"use": "compute", "columns": {"w": f"v * {factor}"}}, table()]
        return str(deck.write("p.yaml", yaml.safe_dump({"name": "test", "steps": steps})))

    put(deck, "a.csv", "time,v", (ago(30), 1), (ago(2), 2))
    return write


def test_an_edit_is_offered_and_replayed_from_a_date_or_with_apply(cli, deck, edit):
    cli("apply", edit(2))
    deck.run()
    assert "pipedeck replay test" in cli("apply", edit(3)).stdout
    assert "older version" in cli("show", "test").stdout

    assert cli.json("replay", "test", "--from", "2026-06-15")["trigger"] == "replay"
    assert column(deck, "SELECT w FROM t") == [2, 6]
    cli("apply", edit(4), "--replay")
    assert (column(deck, "SELECT w FROM t"), cli.json("show", "test")["offers"]) == ([4, 8], [])


def test_history_lists_and_erases(cli, deck, edit):
    cli("apply", edit(2))
    deck.run()
    assert cli.json("history", "forget", "test", "--before", "2026-06-15", "--yes") == {"erased": 1}

    found = cli.json("history", "test")
    assert [(each["step"], each["rows"]) for each in found["sources"]] == [("read_files", 1)]
    assert [(each["step"], each["behind"]) for each in found["targets"]] == [("write_sql", 0)]
    assert "may lack rows before 2026-06-15" in cli("history", "test").stdout
