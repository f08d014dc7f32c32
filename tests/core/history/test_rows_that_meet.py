"""Known rows, corrections, merges, clashes and withdrawals."""

import pytest

from core.operations.admin.secrets import set_secret
from core.operations.monitoring.problems import list_problems
from core.operations.running import rejects
from tests.support.history import ago, column, files, problems, put, replay, table

TOTAL = {"use": "aggregate", "columns": {"n": "count(*)", "mm": "sum(v)"}}
STATIONS = files("in/{station}_*.csv")


def total(deck, *source):
    deck.run(*source, *([TOTAL, table(key="one")] if source else []))
    return deck.sql("SELECT n, mm FROM t")[0]


@pytest.fixture(autouse=True)
def _one_total(monkeypatch):
    monkeypatch.setitem(TOTAL["columns"], "one", "1")


def hours(*values, start=9):
    return [(ago(start - at), value) for at, value in enumerate(values) if value is not None]


def test_overlapping_downloads_count_once_and_a_row_stays_while_one_of_them_has_it(deck):
    put(deck, "in/A_1.csv", "time,v", *hours(1, 2, 4))
    put(deck, "in/A_2.csv", "time,v", *hours(1, 2, 4, 8))
    assert total(deck, STATIONS) == (4, 15)
    put(deck, "in/A_1.csv", "time,v", *hours(1, None, 4))
    assert total(deck) == (4, 15)
    put(deck, "in/A_2.csv", "time,v", *hours(1, None, 4, 8))
    assert total(deck) == (3, 13)


def test_a_later_export_corrects_and_reading_the_old_one_again_does_not_undo_it(deck):
    put(deck, "in/A_1.csv", "time,v", *hours(1, 2, 4))
    total(deck, STATIONS)
    put(deck, "in/A_2.csv", "time,v", *hours(None, 20))
    assert total(deck) == (3, 25)
    put(deck, "in/A_1.csv", "time,v", *hours(1, 2, 40))
    assert total(deck) == (3, 61)


def test_files_with_other_columns_are_merged_and_each_can_be_corrected(deck):
    put(deck, "in/A_level.csv", "time,level", *hours(1.5, 1.6))
    deck.run(STATIONS, table())
    put(deck, "in/A_temp.csv", "time,temp", *hours(20, 21))
    assert deck.run().rejected == 0
    put(deck, "in/A_level.csv", "time,level", *hours(1.5, ""))
    put(deck, "in/A_temp.csv", "time,temp", *hours(22, 21))
    deck.run()
    assert deck.sql("SELECT level, temp FROM t ORDER BY time") == [(1.5, 22), (None, 21)]


@pytest.mark.parametrize("in_one_run", [True, False])
def test_of_two_lines_with_one_key_a_target_takes_the_later_and_an_append_both(deck, in_one_run):
    put(deck, "a.csv", "time,v", *hours(1, 2, 3))
    deck.apply(files(), table(), table("log", mode="append"))
    if not in_one_run:
        deck.run()
    put(deck, "a.csv", (ago(8), 7), (ago(7), ""), add=True)
    run = deck.run()
    assert column(deck, "SELECT v FROM t ORDER BY time") == [1, 7, 3]
    assert {row["v"] for row in deck.rejected(run, "write_sql")} == {2, None}
    assert len(deck.sql("SELECT * FROM log")) == 5

    put(deck, "a.csv", "time,v", *hours(1, 2, 3))
    deck.run()
    assert column(deck, "SELECT v FROM t ORDER BY time") == [1, 2, 3]


def test_a_file_that_rolls_on_or_starts_afresh_withdraws_nothing(deck):
    put(deck, "a.csv", "time,v", *hours(1, 2, 4))
    total(deck, files())
    put(deck, "a.csv", "time,v", *hours(None, 2, 4, 8))
    assert total(deck) == (4, 15)
    put(deck, "a.csv", "time,v", *hours(None, 2, 40, 8))
    assert total(deck) == (4, 51)
    put(deck, "a.csv", "time,v", *hours(16, start=2))
    assert total(deck) == (5, 67)
    (deck.folder / "a.csv").rename(deck.folder / "gone.txt")
    put(deck, "a.csv", "time,v")
    assert total(deck) == (5, 67)


def test_a_row_with_no_key_is_known_by_its_content_and_its_count_in_its_file(deck):
    put(deck, "in/1.csv", "item,v", "a,1", "a,1", "b,2")
    assert total(deck, {"use": "read_files", "path": "in"}) == (3, 4)
    put(deck, "in/2.csv", "item,v", "a,1", "c,4")
    assert total(deck) == (4, 8)
    put(deck, "in/2.csv", "a,1", add=True)
    assert total(deck) == (4, 8)
    put(deck, "in/2.csv", "a,1", add=True)
    assert total(deck) == (5, 9)
    put(deck, "in/1.csv", "item,v", "a,1", "a,1", "b,20")
    assert total(deck) == (5, 27)


def test_a_source_may_name_its_key_and_drop_columns(deck, workspace):
    put(deck, "in/1.csv", "id,v,who", "1,1,Private", "2,2,Private")
    source = {"use": "read_files", "path": "in", "key": "id", "drop": "who"}
    deck.run(source, table())
    put(deck, "in/2.csv", "id,v,who", "2,20,Private")
    deck.run()
    assert deck.sql("SELECT * FROM t") == [(1, 1), (2, 20)]
    assert not any(b"Private" in path.read_bytes() for path in workspace.home.rglob("*.parquet"))


def test_a_later_answer_corrects_only_the_channel_that_differs(deck, serve):
    rows = [{"time": ago(minutes=2), "channel": name, "v": v} for name, v in (("a", 1), ("b", 2), ("c", 4))]
    source = {"use": "read_http", "url": serve(lambda _: rows).url + "?from={{ since }}", "time": "time"}
    assert total(deck, source) == (3, 7)
    rows[1]["v"] = 20
    assert total(deck) == (3, 25)
    del rows[0]
    assert total(deck) == (3, 25)


def test_an_answer_takes_back_a_value_after_the_source_has_gained_a_column(deck, serve):
    rows = [{"time": ago(minutes=2), "v": 1}]
    source = {"use": "read_http", "url": serve(lambda _: rows).url + "?from={{ since }}", "time": "time"}
    total(deck, source)
    rows[0]["battery"] = 12
    assert total(deck) == (1, 1)
    rows[0]["v"] = None
    assert total(deck) == (1, None)


def test_files_that_disagree_throughout_are_both_kept_and_are_a_problem(deck):
    put(deck, "in/1.csv", "time,v", *hours(1, 2, 4))
    put(deck, "in/2.csv", "time,v", *hours(10, 20, 40))
    assert total(deck, files("in")) == (6, 77)
    assert "series" in problems(deck)["files disagree"]["hint"]


def test_a_retried_reject_never_undoes_a_later_line(deck, workspace):
    put(deck, "a.csv", "time,v", *hours(1, 2))
    deck.run(files(types={"v": "integer"}), table())
    put(deck, "a.csv", (ago(2), 2.5), (ago(2), 7), (ago(1), 3.5), add=True)
    deck.run()
    deck.apply(files(types={"v": "number"}), table())
    rejects.retry_rejects(workspace, "test")
    deck.run()
    assert column(deck, "SELECT v FROM t ORDER BY time") == [1, 2, 7, 3.5]


def test_a_retried_row_is_merged_and_corrected_like_any_line(deck, workspace):
    put(deck, "in/A_level.csv", "time,level", *hours(1, 2.5))
    deck.run(STATIONS | {"types": {"level": "integer"}}, table())
    deck.apply(STATIONS | {"types": {"level": "number"}}, table())
    rejects.retry_rejects(workspace, "test")
    deck.run()
    for temp in (21, 22):
        put(deck, "in/A_temp.csv", "time,temp", *hours(20, temp))
        deck.run()
    assert deck.sql("SELECT level, temp FROM t ORDER BY time") == [(1, 20), (2.5, 22)]
    put(deck, "in/A_level.csv", "time,level", *hours(1, ""))
    deck.run()
    assert deck.sql("SELECT level, temp FROM t ORDER BY time") == [(1, 20), (None, 22)]


def test_a_secret_in_a_row_is_sealed_in_the_history_and_whole_in_a_replay(deck, workspace, serve):
    import pyarrow.parquet as pq

    set_secret(workspace, "key", "s3cr3t-value")
    url = serve(lambda _: [{"time": ago(1), "echo": "got s3cr3t-value"}]).url
    source = {"use": "read_http", "url": url + "?k={{ secret.key }}&from={{ since }}", "time": "time"}
    deck.run(source, table() | {"allow_secrets": "echo"})
    kept = [pq.ParquetFile(path).read().to_pylist() for path in workspace.home.glob("history/**/*.parquet")]
    assert kept and "s3cr3t" not in str(kept)
    deck.sql("DELETE FROM t")
    replay(deck)
    assert column(deck, "SELECT echo FROM t") == ["got s3cr3t-value"]


@pytest.mark.parametrize("fault", ["{time},ERR", "{time},1,2,3", "soon,1"])
def test_the_problem_of_rejects_ends_when_all_their_lines_are_mended(deck, fault):
    def names():
        return [problem.name for problem in list_problems(deck.workspace) if problem.name == "rejects"]

    sound = [(ago(hour), 1) for hour in range(30, 0, -1)]
    faulty = [fault.format(time=ago(minutes=minute)) for minute in range(10, 5, -1)]
    mended = [(ago(minutes=minute), 2) for minute in range(10, 5, -1)]
    put(deck, "a.csv", "time,v", *sound)
    deck.run(files(), table())
    for line in faulty:
        put(deck, "a.csv", line, add=True)
        deck.run()
    put(deck, "a.csv", "time,v", *sound, *mended[:-1], faulty[-1])
    deck.run()
    assert names() == ["rejects"]
    put(deck, "a.csv", "time,v", *sound, *mended)
    deck.run()
    assert names() == []


@pytest.mark.parametrize(("kept", "orphans"), [(range(7, 10), 1), (range(1, 10), 2), (range(20, 22), 0)])
def test_a_short_export_over_a_long_one_withdraws_only_what_lies_within_it(deck, monkeypatch, kept, orphans):
    monkeypatch.setattr("core.history.edited_files._MANY_SIGHTINGS", 0)
    put(deck, "a.csv", "time,v", *((ago(30 - hour), hour) for hour in range(10)))
    deck.run(files(), table())

    put(deck, "a.csv", "time,v", *((ago(30 - hour), hour) for hour in kept if hour != 8))
    deck.run()

    assert problems(deck).get("orphans", {}).get("count", 0) == orphans
