"""Targets that are down, new, dropped or edited, and replays."""

from datetime import timedelta

import pytest

from core.engine.reports import Trigger
from core.tables.window import Window
from tests.support.clock import MONDAY_NOON
from tests.support.history import ago, column, files, platform, problems, put, replay, table  # noqa: F401

DOUBLE = {"use": "compute", "columns": {"w": "v * 2"}}
LAST_HOURS = Window(MONDAY_NOON - timedelta(minutes=150), MONDAY_NOON)


def test_a_target_that_is_down_is_behind_and_catches_up_while_the_others_go_on(deck, platform, clock):
    put(deck, "a.csv", "name,v", "a,1")
    deck.run({"use": "read_files", "path": "a.csv"}, platform.step, table(mode="append"))
    platform.is_down = True
    for line in ("b,2", "c,3"):
        put(deck, "a.csv", line, add=True)
        deck.run(status="failed")
        clock.advance("1h")
    assert column(deck, "SELECT v FROM t") == [1, 2, 3]
    assert (problems(deck)["behind"]["count"], problems(deck)["behind"]["since"]) == (2, ago(0))

    platform.is_down = False
    deck.run()
    assert [row["v"] for row in platform.rows] == column(deck, "SELECT v FROM t") == [1, 2, 3]
    assert not problems(deck)


def test_what_a_whole_source_or_a_costly_step_gave_is_kept_while_a_target_waits(deck, platform, serve):
    now = [{"n": 0}]
    asked = serve(lambda call: "answer")
    source = {"use": "read_http", "url": serve(lambda _: now).url}
    deck.apply(source, {"use": "request", "url": asked.url + "/{{ n }}"}, platform.step)
    for n in range(3):
        now[0]["n"], platform.is_down = n, n < 2
        deck.run(status=None)
    assert [row["n"] for row in platform.rows] == [0, 1, 2]
    assert len(asked.calls) == 3
    assert not list(deck.workspace.home.glob("history/**/*.parquet"))


def test_mending_a_target_s_address_loses_nothing(deck):
    put(deck, "a.csv", "time,v", (ago(2), 1))
    deck.run(files(), table() | {"url": "sqlite:///a.csv/out.db"}, status="failed")
    deck.run(files(), table())
    assert column(deck, "SELECT v FROM t") == [1]


def test_a_row_that_fails_a_step_blocks_nothing_once_its_line_is_mended(deck):
    deck.sql("CREATE TABLE t (time text PRIMARY KEY, v integer CHECK (v < 9))")
    put(deck, "a.csv", "time,v", (ago(3), 1), (ago(2), 99))
    deck.run(files(), table(), status="failed")
    put(deck, "a.csv", "time,v", (ago(3), 1), (ago(2), 2))
    deck.run()
    assert column(deck, "SELECT v FROM t") == [1, 2]


def test_a_failing_source_stops_only_what_needs_it_whole(deck):
    put(deck, "in/a.csv", "time,v", (ago(2), 1))
    deck.write("in/b.csv", b"\0\1\2\3" * 50)
    missing = files("nowhere/*.csv", id="missing")
    stacked = {"use": "union", "inputs": ["good", "missing"], "source_column": "from"}
    run = deck.run(
        missing,
        table("never"),
        files("in", id="good"),
        stacked,
        {"use": "sort", "by": "v"},
        {"use": "write_files", "path": "out.csv"},
        status="failed",
    )
    assert "Also failed: good" in run.error
    assert len((deck.folder / "out.csv").read_text().splitlines()) == 2


def test_a_dropped_table_is_filled_again_but_a_missing_file_gets_only_new_rows(deck):
    put(deck, "a.csv", "time,v", (ago(3), 1), (ago(2), 2))
    deck.run(files(), table(), {"use": "write_files", "path": "out.csv"})
    deck.sql("DROP TABLE t")
    (deck.folder / "out.csv").unlink()
    put(deck, "a.csv", (ago(1), 3), add=True)
    run = deck.run()
    assert column(deck, "SELECT v FROM t ORDER BY time") == [1, 2, 3]
    assert any("filled again from the history, from 2026-06-15 09:00" in line for line in deck.log(run))
    assert len((deck.folder / "out.csv").read_text().splitlines()) == 2


def test_a_table_that_has_lost_its_latest_rows_is_a_problem_that_a_replay_mends(deck):
    put(deck, "a.csv", "time,v", (ago(3), 1), (ago(2), 2))
    deck.run(files(), table())
    deck.sql("DELETE FROM t WHERE v = 2")
    deck.run()
    assert "lost rows" in problems(deck)
    replay(deck)
    assert (column(deck, "SELECT v FROM t ORDER BY time"), problems(deck)) == ([1, 2], {})


def test_an_edit_applies_to_new_rows_until_it_is_replayed(deck):
    put(deck, "a.csv", "time,v", (ago(3), 1), (ago(2), 2))
    deck.run(files(), table())
    put(deck, "a.csv", (ago(1), 3), add=True)
    deck.run(files(), DOUBLE, table())
    assert column(deck, "SELECT w FROM t ORDER BY time") == [None, None, 6]
    (deck.folder / "a.csv").unlink()
    replay(deck, window=LAST_HOURS)
    assert column(deck, "SELECT w FROM t ORDER BY time") == [None, 4, 6]
    replay(deck)
    assert column(deck, "SELECT w FROM t ORDER BY time") == [2, 4, 6]


@pytest.mark.parametrize("key", [{}, {"use": "select", "keep": "v"}])
def test_a_new_append_target_is_given_each_old_row_once(deck, key):
    put(deck, "a.csv", "time,v", (ago(3), 1), (ago(2), 2))
    deck.run(files(), table())
    put(deck, "a.csv", (ago(1), 3), add=True)
    deck.run(files(), table(), *([key] if key else []), table("log", mode="append"))
    assert column(deck, "SELECT v FROM log") == [3]
    replay(deck, window=LAST_HOURS)
    assert column(deck, "SELECT v FROM log") == [3, 2]
    for _ in range(2):
        replay(deck)
        deck.run(trigger=Trigger.RESYNC, window=LAST_HOURS)
    assert column(deck, "SELECT v FROM log") == [3, 2, 1]


def test_rows_that_the_steps_no_longer_give_stay_until_they_are_pruned(deck):
    put(deck, "a.csv", "time,v", (ago(4), 1), (ago(3), 2), (ago(2), 3))
    deck.run(files(), table())
    deck.sql("INSERT INTO t SELECT replace(min(time), '2026', '2020'), 0 FROM t")
    put(deck, "a.csv", "time,v", (ago(4), 1), (ago(2), 3))
    deck.run()
    assert problems(deck)["orphans"]["count"] == 1
    deck.apply(files(), {"use": "filter", "where": "v > 1"}, table())
    replay(deck)
    assert (problems(deck)["orphans"]["count"], len(deck.sql("SELECT * FROM t"))) == (2, 4)
    replay(deck, prune=True)
    assert (column(deck, "SELECT v FROM t ORDER BY time"), problems(deck)) == ([0, 3], {})


def test_a_correction_is_not_appended_but_counted(deck):
    put(deck, "a.csv", "time,v", (ago(3), 1), (ago(2), 2))
    deck.run(files(), table(mode="append"))
    put(deck, "a.csv", "time,v", (ago(3), 1), (ago(2), 5), (ago(1), 3))
    deck.run()
    deck.run(trigger=Trigger.RESYNC, window=LAST_HOURS)
    assert (column(deck, "SELECT v FROM t"), problems(deck)["late changes"]["count"]) == ([1, 2, 3], 1)


def test_only_a_replay_repeats_a_costly_step(deck, serve):
    asked = serve(lambda call: "answer")
    put(deck, "a.csv", "time,v", (ago(2), 1))
    deck.run(files(), {"use": "request", "url": asked.url + "/{{ v }}"}, table())
    deck.run(trigger=Trigger.RESYNC, window=LAST_HOURS)
    assert len(asked.calls) == 1
    assert (replay(deck).unchanged, len(asked.calls)) == (1, 2)


def test_now_is_when_a_row_was_first_read(deck, clock):
    put(deck, "a.csv", "time,v", (ago(3), 1))
    deck.run(
        files(), {"use": "compute", "columns": {"read": "hour(now())", "day": "day(current_date)"}}, table()
    )
    clock.advance("25h")
    put(deck, "a.csv", (ago(2), 2), add=True)
    deck.run()
    clock.advance("25h")
    assert replay(deck).unchanged == 2
    assert deck.sql("SELECT read, day FROM t ORDER BY time") == [(12, 15), (13, 16)]


def test_small_files_are_merged(deck, workspace):
    put(deck, "a.csv", "time,v")
    deck.apply(files(), table())
    for n in range(36):
        put(deck, "a.csv", (ago(minutes=99 - n), n), add=True)
        deck.run()
    assert len(list(workspace.home.glob("history/**/*.parquet"))) < 20
    deck.sql("DROP TABLE t")
    deck.run()
    assert column(deck, "SELECT v FROM t ORDER BY time") == list(range(36))


@pytest.mark.parametrize("slip", [("a.csv", 2, 20), ("gains.csv", 1, 10)])
def test_a_correction_that_is_taken_back_while_its_target_fails_does_not_stay(deck, platform, slip):
    name, right, wrong = slip
    heads = {"a.csv": f"time,s,v\n{ago(2)},a,", "gains.csv": "s,gain\na,"}
    put(deck, "a.csv", f"{heads['a.csv']}2")
    put(deck, "gains.csv", f"{heads['gains.csv']}1")
    deck.run(
        {"use": "read_files", "id": "gains", "path": "gains.csv"},
        files(series="s"),
        {"use": "join", "right": "gains", "key": "s"},
        {"use": "compute", "columns": {"v": "v * gain"}},
        platform.step | {"mode": "upsert"},
    )
    platform.is_down = True
    put(deck, name, f"{heads[name]}{wrong}")
    deck.run(status="failed")
    platform.is_down = False
    put(deck, name, f"{heads[name]}{right}")

    deck.run()

    assert ([row["v"] for row in platform.rows], problems(deck)) == ([2, 20, 2], {})
