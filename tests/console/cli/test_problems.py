import pytest

from tests.support.alerts import report
from tests.support.api import api  # noqa: F401
from tests.support.cli import Cli, cli  # noqa: F401
from tests.support.loading import ONE_ROW
from tests.support.runs import present

MESSAGE, HINT = "3 rows are no longer given", "Use `pipedeck replay test --prune`."


@pytest.fixture
def orphans(deck, workspace):
    deck.run(ONE_ROW)
    report(workspace, "orphans", MESSAGE, "Use `pipedeck replay NAME --prune`.")
    with present(workspace):
        yield


@pytest.mark.parametrize("paused", [False, True])
def test_every_command_shows_a_problem_with_its_time_and_hint(cli, orphans, paused):
    if paused:
        cli("pause", "test")
    for printed in (cli("status", status=1), cli("list"), cli("show", "test"), cli("problem", "list")):
        assert all(words in printed.stdout for words in (MESSAGE, "03:10", HINT))
    [found] = cli.json("show", "test")["problems"]
    assert (found["name"], found["step"], found["count"], found["hint"]) == ("orphans", "rows", 412, HINT)
    assert (
        cli.json("list")[0]["problems"] == cli.json("status", status=1)["problems"][0]["problems"] == [found]
    )
    assert cli.json("problem", "list", "test") == [found | {"pipeline": "test"}]


def test_the_api_and_the_metrics_show_it(api, orphans):
    [found] = api.pipeline(1)["problems"]
    assert (found["message"], found["since"], found["hint"]) == (MESSAGE, "2026-06-15T03:10:00.000Z", HINT)
    assert 'pipedeck_pipeline_problem{pipeline="test",problem="orphans"} 1.0' in api.get("/metrics").text


def test_dismissing_ends_all_but_a_target_that_is_behind(cli, workspace, orphans):
    report(workspace, "behind", "rows is behind by 412 rows")
    assert "It has: behind, orphans." in cli("problem", "dismiss", "test", "orfans", status=2).stderr
    assert MESSAGE in cli("problem", "dismiss", "test").stdout
    assert "cannot be dismissed" in cli("problem", "dismiss", "test", status=2).stderr
    report(workspace, "behind", None)
    cli("status")


@pytest.mark.parametrize(("words", "status"), [("status", 1), ("list", 0), ("show x", 2), ("secret list", 0)])
def test_looking_at_a_mistyped_home_makes_no_workspace(tmp_path, words, status):
    printed = Cli(None)("--home", tmp_path / "hoem", *words.split(), status=status)
    assert f"There is no workspace in {tmp_path / 'hoem'}" in printed.stderr
    assert not (tmp_path / "hoem").exists()
