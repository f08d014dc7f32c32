import threading

import pytest

from core.operations.admin.secrets import set_secret
from core.operations.running.rejects import dismiss_rejects, list_rejects, retry_rejects
from tests.support.deck import step_of

FILES = {"use": "read_files", "path": "*.csv", "time": "at"}
TARGET = {"use": "write_sql", "url": "sqlite:///out.db", "table": "t"}


def readings(values):
    return "at,v\n" + "".join(f"2026-06-01 10:{minute:02},{value}\n" for minute, value in enumerate(values))


def at_most(limit):
    return {"use": "check", "rules": {"plausible": f"v <= {limit}"}}


def test_a_failing_branch_stops_no_other_and_catches_up_when_it_is_mended(deck):
    deck.write("a.csv", readings([1, 2]))
    broken = {"use": "filter", "input": "read_files", "where": "missing > 1"}
    run = deck.run(FILES, TARGET, broken, status="failed")
    assert (run.new, step_of(run, "filter").status) == (2, "failed")
    assert len(deck.output(FILES, TARGET, broken | {"where": "v > 1"})) == 1


def test_two_targets_share_one_file(deck):
    deck.write("a.csv", readings([1, 2]))
    run = deck.run(FILES, TARGET, {"use": "filter", "where": "v > 1"}, TARGET | {"table": "u"})
    assert (run.new, deck.sql("select count(*) from u")) == (2, [(1,)])


def test_a_target_behind_a_failing_sort_gets_its_rows_later(deck):
    deck.write("a.csv", readings([1, 2]))
    deck.run(FILES, {"use": "sort", "by": "missing"}, TARGET, status="failed")
    assert deck.run(FILES, {"use": "sort", "by": "v"}, TARGET).new == 2
    assert deck.run().new == 0


def test_rows_reach_the_target_while_the_source_is_still_reading(deck, monkeypatch):
    from core.steps.sources.rows import Rows

    monkeypatch.setattr("core.engine.running.rounds.ROUND_SECONDS", 0.01)
    delivered, read = threading.Event(), Rows.read

    def slow_read(step, run):
        yield from read(step, run)
        while not delivered.wait(0.01):
            if (deck.folder / "out.db").exists() and deck.sql("select * from sqlite_master"):
                delivered.set()

    monkeypatch.setattr(Rows, "read", slow_read)
    assert deck.run({"use": "rows", "rows": [{"v": 1}]}, TARGET | {"key": "v"}).new == 1


def test_after_sees_what_the_earlier_step_published(deck):
    deck.write("a.csv", readings([1, 2]))
    back = {"use": "read_sql", "url": TARGET["url"], "table": "t", "after": "write_sql"}
    assert len(deck.output(FILES, TARGET | {"mode": "replace"}, back)) == 2


def test_a_dry_run_ignores_positions_and_leaves_no_trace(deck):
    deck.write("a.csv", readings([1, 99]))
    dry = deck.run(FILES, at_most(10), TARGET, dry=True)
    assert (len(deck.rows(dry)), dry.rejected, step_of(dry, "write_sql").status) == (1, 1, "skipped")
    assert not (deck.folder / "out.db").exists()
    assert list_rejects(deck.workspace, "test").total == 0
    assert deck.run().new == 1
    assert len(deck.rows(deck.run(dry=True))) == 1


def test_rejects_are_stored_once_until_they_are_retried(deck):
    path = deck.write("a.csv", readings([1, 50, 99]))
    deck.run(FILES | {"incremental": False}, at_most(10), TARGET)
    deck.run()
    stored = list_rejects(deck.workspace, "test").rejects
    assert [(reject.origin, reject.row["v"]) for reject in stored] == [(f"{path}:3", 50), (f"{path}:4", 99)]

    deck.run(FILES, at_most(10), TARGET)
    assert retry_rejects(deck.workspace, "test") == 2
    assert deck.run(FILES, at_most(60), TARGET).new == 1
    [still] = list_rejects(deck.workspace, "test").rejects
    assert (still.origin, still.retry_next_run) == (f"{path}:4", False)
    assert dismiss_rejects(deck.workspace, "test") == 1
    assert list_rejects(deck.workspace, "test").total == 0


def test_a_reject_on_every_poll_does_not_pile_up_files(deck):
    deck.apply(FILES, at_most(10))
    for count in range(1, 40):
        deck.write("a.csv", readings([99] * count))
        deck.run()
    assert list_rejects(deck.workspace, "test").total == 39
    assert len(list(deck.workspace.home.glob("rejects/*/*/*"))) < 10


@pytest.mark.parametrize(
    ("bad", "good", "status"), [(11, 9, "failed"), (10, 10, "succeeded"), (19, 0, "succeeded")]
)
def test_a_run_that_rejects_over_half_of_twenty_rows_fails(deck, bad, good, status):
    deck.write("a.csv", readings([99] * bad + [1] * good))
    assert deck.run(FILES, at_most(10), TARGET, status=status).rejected == bad


def test_after_too_many_rejects_mending_the_pipeline_is_enough(deck):
    deck.write("a.csv", readings([99] * 20 + [1]))
    assert deck.run(FILES, at_most(10), TARGET, status="failed").new == 0
    assert "20 of 21" in deck.run(status="failed").error
    assert deck.run(FILES, at_most(100), TARGET).new == 21


def test_only_the_first_rows_are_recorded(deck):
    deck.write("a.csv", readings(range(30)))
    run = deck.run(FILES, recorded_rows=5)
    assert (run.new, len(deck.rows(run))) == (30, 5)


def test_a_secret_in_a_row_is_never_recorded(deck):
    set_secret(deck.workspace, "key", "s3cr.et+value")
    deck.write("a.csv", "at,v\n2026-06-01,is s3cr.et+value\n")
    nest = {"use": "compute", "columns": {"deep": "[{'inner': v}]"}}
    unreached = {"use": "request", "url": "http://127.0.0.1/{{ secret.key }}"}
    run = deck.run(FILES, nest, {"use": "check", "rules": {"never": "false"}}, unreached)
    [row] = deck.rows(run, "compute")
    assert (row["v"], row["deep"]) == ("is ***", [{"inner": "is ***"}])
    assert list_rejects(deck.workspace, "test").rejects[0].row["v"] == "is ***"


def test_a_failed_run_shows_which_replacements_were_published(deck):
    files = [
        {"use": "write_files", "path": path, "mode": "replace"} for path in ("a.csv", "b.parquet", "c.csv")
    ]
    no_parquet_type = {"use": "compute", "columns": {"span": "INTERVAL 1 MONTH"}}
    run = deck.run({"use": "rows", "rows": [{"v": 1}]}, no_parquet_type, *files, status="failed")
    assert [step.status for step in run.steps[2:]] == ["succeeded", "failed", "succeeded"]
    assert sorted(path.name for path in deck.folder.glob("*.csv")) == ["a.csv", "c.csv"]
