"""Rows leave the history by age, for room or on request, and are not delivered again for that."""

from datetime import timedelta

import duckdb
import pytest

from core.errors import Conflict
from core.operations.admin.backups import back_up, restore
from core.operations.admin.config import set_setting
from core.operations.monitoring.problems import dismiss_problems
from core.operations.running.forgetting import forget_history
from core.operations.running.history import show_history
from core.operations.running.state import clear_state, undo_state
from core.service.history_space import tidy_histories
from tests.support.clock import MONDAY_NOON
from tests.support.history import ago, column, files, problems, put, replay, reread, table

TOTAL = {"use": "aggregate", "by": "s", "columns": {"v": "sum(v)"}}


def kept(deck, name="test"):
    return show_history(deck.workspace, name).sources[0].rows


def on_disk(deck):
    paths = [str(path) for path in deck.workspace.history_folder(1).glob("read_files*/*.parquet")]
    query = "SELECT DISTINCT v FROM read_parquet(?, union_by_name = true) WHERE v NOTNULL ORDER BY v"
    return [v for (v,) in duckdb.execute(query, [paths]).fetchall()]


def test_keep_erases_old_rows_and_a_second_download_of_them_is_known(deck):
    lines = "time,v", (ago(days=9), 1), (ago(days=8), 2), (ago(1), 3)
    put(deck, "in/a.csv", *lines)
    deck.run(files("in/*.csv", keep="7d"), table(mode="append"))
    assert (kept(deck), on_disk(deck)) == (1, [3])

    put(deck, "in/b.csv", *lines, (ago(days=10), 0.5))
    deck.run()

    assert column(deck, "SELECT v FROM t") == [1, 2, 3, 0.5]


def test_keep_spares_what_a_target_lacks(deck):
    put(deck, "a.csv", "time,v", (ago(days=9), 1))
    target = table(url="sqlite:///db/out.db")
    deck.write("db", "in the way")
    deck.run(files(keep="1d"), target, status="failed")
    with pytest.raises(Conflict, match="behind"):
        forget_history(deck.workspace, "test")

    (deck.folder / "db").unlink()
    (deck.folder / "db").mkdir()
    deck.run()

    assert (deck.sql("SELECT v FROM t", "db/out.db"), kept(deck)) == ([(1,)], 0)


def test_forgetting_a_series_erases_every_version_and_copy(deck):
    put(deck, "in/a.csv", "time,s,v", (ago(2), "a", 1), (ago(2), "b", 2))
    deck.run(files("in/*.csv", series="s"), table())
    put(deck, "in/b.csv", "time,s,v", (ago(2), "a", 3), (ago(2), "b", 2))
    deck.run()

    assert forget_history(deck.workspace, "test", ["a"]) == 1

    assert (kept(deck), on_disk(deck), deck.run().new) == (1, [2], 0)


def test_a_total_waits_for_a_choice_once_old_rows_are_forgotten(deck):
    put(deck, "a.csv", "time,s,v", (ago(30), "a", 1), (ago(2), "a", 2))
    deck.run(files(series="s"), TOTAL, table())
    forget_history(deck.workspace, "test", before=MONDAY_NOON.replace(hour=0))
    put(deck, "a.csv", (ago(1), "a", 4), add=True)

    deck.run()
    assert (column(deck, "SELECT v FROM t"), list(problems(deck))) == ([3], ["incomplete"])
    dismiss_problems(deck.workspace, "test")
    deck.run()
    assert (column(deck, "SELECT v FROM t"), problems(deck)) == ([6], {})


def test_at_the_limit_the_oldest_rows_go_unless_a_total_needs_them(deck, clock):
    put(deck, "a.csv", "time,s,v")
    for hour in (3, 2, 1):
        put(deck, "a.csv", (ago(hour), "a", hour), add=True)
        deck.run(files(series="s"), table())
        deck.run(files(series="s"), TOTAL, table("sums"), name="sums")
        clock.advance("1m")
    sizes = [show_history(deck.workspace, name).sources[0].bytes for name in ("test", "sums")]
    set_setting(deck.workspace, "history.size", f"{sum(sizes) - 1}B")

    tidy_histories(deck.workspace)
    deck.run()
    deck.run(name="sums")

    assert (on_disk(deck), kept(deck, "sums"), list(problems(deck))) == ([1], 3, ["history full"])


def test_files_that_nothing_lists_go_but_not_while_an_undo_needs_them(deck, clock):
    put(deck, "a.csv", "time,v", (ago(1), 1))
    deck.run(files(), table())
    stray = next(deck.workspace.history_folder(1).glob("read_files*")) / "rows-000000002-killed.parquet"
    stray.write_bytes(b"half")
    clear_state(deck.workspace, "test")

    tidy_histories(deck.workspace)
    assert (stray.exists(), on_disk(deck)) == (False, [1])
    clock.advance("31d")
    tidy_histories(deck.workspace)

    assert not list(deck.workspace.history_folder(1).glob("*/*"))
    with pytest.raises(Conflict, match="no longer"):
        undo_state(deck.workspace, "test")


@pytest.mark.parametrize("how", ["keep", "before", "series", "clear"])
def test_a_prune_spares_what_only_the_history_has_lost(deck, how):
    put(deck, "in/a.csv", "time,s,v", (ago(days=9), "a", 1))
    put(deck, "in/b.csv", "time,s,v", (ago(2), "b", 2), (ago(1), "b", 3))
    source = files("in/*.csv", series="s", **({"keep": "7d"} if how == "keep" else {}))
    targets = table(), TOTAL | {"every": "1d"}, table("days", id="days")
    deck.run(source, *targets)
    (deck.folder / "in/a.csv").unlink()
    if how == "before":
        forget_history(deck.workspace, "test", before=MONDAY_NOON - timedelta(days=7))
    elif how == "series":
        forget_history(deck.workspace, "test", ["a"])
    elif how == "clear":
        clear_state(deck.workspace, "test", step="read_files")
        deck.run()
    deck.apply(source, {"use": "filter", "where": "v <> 3"}, *targets)

    replay(deck, prune=True)

    assert column(deck, "SELECT v FROM t ORDER BY time") == [1, 2]
    assert column(deck, "SELECT v FROM days ORDER BY time") == [1, 2]


def test_a_prune_spares_totals_that_wait_for_the_history(deck):
    put(deck, "a.csv", "time,s,v", (ago(30), "a", 1), (ago(2), "a", 2))
    deck.run(files(series="s"), TOTAL, table())
    forget_history(deck.workspace, "test", before=MONDAY_NOON.replace(hour=0))
    replay(deck, prune=True)
    assert column(deck, "SELECT v FROM t") == [3]


def test_a_reread_ends_the_problem_of_short_periods(deck):
    put(deck, "a.csv", "time,s,v", (ago(5), "a", 1), (ago(2), "a", 2))
    deck.run(files(series="s"), TOTAL | {"every": "1d"}, table())
    forget_history(deck.workspace, "test", before=MONDAY_NOON - timedelta(hours=3))
    put(deck, "a.csv", (ago(1), "a", 4), add=True)
    deck.run()
    assert list(problems(deck)) == ["short periods"]

    reread(deck)

    assert (column(deck, "SELECT v FROM t"), problems(deck)) == ([7], {})


@pytest.mark.parametrize("match", [{"nearest": "30m"}, {"key": "time"}])
@pytest.mark.parametrize("last", [ago(1), ago(days=8)])
def test_a_replay_blanks_no_match_that_the_history_has_erased(deck, match, last):
    put(deck, "baro.csv", "time,p", (ago(days=9), 7), (last, 8))
    put(deck, "a.csv", "time,v", (ago(days=9), 1), (last, 2), (ago(0), 3))
    deck.run(
        files("baro.csv", id="baro", keep="7d"), files(), {"use": "join", "right": "baro", **match}, table()
    )

    replay(deck, prune=True)

    assert column(deck, "SELECT p FROM t ORDER BY time") == [7, 8, None]


def lose_a_file(deck, how, total):
    """The stored total counts 1, 2 and 4. Then the 2 is gone from the history and from the source, and 8 comes."""
    put(deck, "in/1.csv", "time,s,v", (ago(30), "a", 100), (ago(5), "a", 1))
    deck.run(files("in/*.csv", series="s"), total, table())
    backup = back_up(deck.workspace, deck.folder / "backup.tar.gz").path
    put(deck, "in/2.csv", "time,s,v", (ago(4), "a", 2))
    put(deck, "in/3.csv", "time,s,v", (ago(3), "a", 4))
    deck.run()
    (deck.folder / "in/2.csv").rename(deck.folder / "2.csv")
    for _ in range(2):
        if how == "restore":
            restore(deck.workspace.home, backup)
        else:
            clear_state(deck.workspace, "test")
    put(deck, "in/4.csv", "time,s,v", (ago(2), "a", 8))
    deck.run()


@pytest.mark.parametrize("how", ["restore", "clear"])
@pytest.mark.parametrize("every", [{"every": "1d"}, {}])
@pytest.mark.parametrize("is_back", [True, False])
def test_a_total_stays_while_rows_that_it_counted_have_not_come_again(deck, how, every, is_back):
    lose_a_file(deck, how, TOTAL | every)
    reread(deck)
    replay(deck, prune=True)
    assert sum(column(deck, "SELECT v FROM t")) == 107
    assert list(problems(deck)) == ["missing rows" if every else "incomplete"]

    if is_back:
        (deck.folder / "2.csv").rename(deck.folder / "in/2.csv")
    else:
        dismiss_problems(deck.workspace, "test")
    deck.run()

    assert (sum(column(deck, "SELECT v FROM t")), problems(deck)) == (115 if is_back else 113, {})


def test_a_total_that_was_held_back_is_written_though_the_returning_rows_leave_it_as_it_is(deck):
    lose_a_file(deck, "clear", TOTAL | {"every": "1d", "columns": {"v": "max(v)"}})
    (deck.folder / "2.csv").rename(deck.folder / "in/2.csv")
    deck.run()
    assert column(deck, "SELECT v FROM t ORDER BY time") == [100, 8]


def test_a_deleted_line_and_a_whole_day_that_is_gone_hold_back_no_total_after_clearing(deck):
    put(deck, "in/1.csv", "time,s,v", (ago(30), "a", 100))
    put(deck, "in/2.csv", "time,s,v", (ago(3), "a", 1), (ago(2), "a", 2))
    deck.run(files("in/*.csv", series="s"), TOTAL | {"every": "1d"}, table())
    (deck.folder / "in/1.csv").unlink()
    put(deck, "in/2.csv", "time,s,v", (ago(3), "a", 1))
    clear_state(deck.workspace, "test")
    deck.run()
    assert (column(deck, "SELECT v FROM t ORDER BY time"), problems(deck)) == ([100, 1], {})


@pytest.mark.parametrize(("by", "total", "found"), [("s", 7, []), ([], 3, ["missing rows"])])
def test_forgetting_a_series_shrinks_no_total_across_series_unasked(deck, by, total, found):
    put(deck, "a.csv", "time,s,v", (ago(3), "a", 1), (ago(3), "b", 2))
    deck.run(files(series="s"), TOTAL | {"every": "1d", "by": by}, table())
    forget_history(deck.workspace, "test", ["b"])
    put(deck, "a.csv", (ago(1), "a", 4), add=True)
    deck.run()
    assert (sum(column(deck, "SELECT v FROM t")), list(problems(deck))) == (total, found)
