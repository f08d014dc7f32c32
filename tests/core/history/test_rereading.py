"""A reread mends the history with what the sources still have."""

from datetime import datetime

import pytest

from tests.support.history import column, files, offers, problems, put, replay, reread, table

DAILY = {"use": "aggregate", "every": "7d", "columns": {"v": "sum(v)"}}
LOCAL = [f"2026-06-10T0{hour}:00:00" for hour in range(1, 5)]


def hours(deck, name="t"):
    return [datetime.fromisoformat(time).hour for time in column(deck, f"SELECT time FROM {name} ORDER BY 1")]


@pytest.fixture(params=["files", "api"])
def source(request, deck, serve):
    """Four readings whose times have no zone."""
    if request.param == "files":
        put(deck, "a.csv", "time,v", *((time, n) for n, time in enumerate(LOCAL, 1)))
        return files()
    api = serve(lambda _: [{"time": time, "v": n} for n, time in enumerate(LOCAL, 1)])
    return {
        "use": "read_http",
        "url": api.url,
        "params": {"from": "{{ since }}"},
        "time": "time",
        "start": "9d",
    }


def test_a_corrected_zone_moves_every_reading_and_doubles_none(deck, source):
    targets = table(), table("log", id="log", mode="append"), DAILY, table("sums", id="sums")
    deck.run(source | {"timezone": "UTC"}, *targets)
    deck.apply(source | {"timezone": "America/Noronha"}, *targets)
    assert offers(deck) == {source["use"]: "reread"}

    reread(deck)

    assert (column(deck, "SELECT v FROM sums"), offers(deck)) == ([10], {})
    assert problems(deck)["orphans"]["count"] == 2
    replay(deck, prune=True, target="write_sql")
    assert (hours(deck), column(deck, "SELECT v FROM t ORDER BY time")) == ([3, 4, 5, 6], [1, 2, 3, 4])
    if source["use"] == "read_files":
        assert hours(deck, "log") == [1, 2, 3, 4]


def test_a_reread_with_no_edit_changes_nothing(deck, source):
    deck.run(source, table(mode="append"))
    assert reread(deck).new == 0
    assert (hours(deck), problems(deck)) == ([1, 2, 3, 4], {})


def test_rows_whose_file_is_gone_are_kept_and_reported(deck):
    put(deck, "in/a.csv", "time,v", (LOCAL[0], -1))
    put(deck, "in/b.csv", "time,v", (LOCAL[1], -1), (LOCAL[2], 5))
    deck.run(files("in/*.csv"), table())
    (deck.folder / "in/a.csv").unlink()
    put(deck, "in/b.csv", (LOCAL[3], 6), add=True)
    deck.apply(files("in/*.csv", missing=["-1"]), table())

    reread(deck)

    assert column(deck, "SELECT v FROM t ORDER BY time") == [-1, None, 5, 6]
    assert problems(deck)["not mended"]["count"] == 1


def test_a_new_type_that_old_values_do_not_fit_is_mended(deck):
    put(deck, "a.csv", "time,v", (LOCAL[0], "1.5"), (LOCAL[1], "none yet"))
    deck.run(files(types={"v": "text"}), {"use": "write_files", "path": "parts/"})
    deck.apply(files(types={"v": "number"}, missing=["none yet"]), table())

    reread(deck)

    assert column(deck, "SELECT v FROM t ORDER BY time") == [1.5, None]


def test_a_damaged_history_is_built_anew_and_nothing_is_appended_twice(deck):
    put(deck, "a.csv", "name", "x", "x")
    deck.run({"use": "read_files", "path": "a.csv"}, table(mode="append"), table("u", id="u", key="name"))
    next(deck.workspace.history_folder(1).glob("read_files*/rows-*")).write_bytes(b"junk")
    assert "pipedeck reread" in replay(deck, status="failed").hint
    put(deck, "a.csv", "y", add=True)

    reread(deck)

    assert column(deck, "SELECT name FROM t") == ["x", "x", "y"]
    deck.sql("DROP TABLE u")
    deck.run()
    assert column(deck, "SELECT name FROM u ORDER BY 1") == ["x", "y"]


def test_it_waits_for_a_target_that_is_behind(deck, serve):
    put(deck, "a.csv", "time,v", (LOCAL[0], 1))
    down = {"use": "write_sql", "url": "sqlite:///a.csv/out.db", "table": "t", "mode": "append"}
    deck.run(files(), down, status="failed")
    deck.apply(files(missing=["1"]), down)
    assert "is behind" in " ".join(deck.log(reread(deck, status="failed")))


def test_a_reading_whose_file_is_gone_is_a_reject_if_a_new_zone_gives_its_time_to_another(deck):
    put(deck, "in/a.csv", "time,s,v", (LOCAL[0], "x", 1), (LOCAL[1], "x", 2))
    put(deck, "in/b.csv", "time,s,v", (LOCAL[2], "x", 3), (LOCAL[3], "x", 4))
    deck.run(files("in/*.csv", series="s", timezone="UTC"), table())
    (deck.folder / "in/a.csv").unlink()
    deck.apply(files("in/*.csv", series="s", timezone="+01:00"), table())

    run = reread(deck)

    assert (run.rejected, problems(deck)["not mended"]["count"]) == (1, 2)
    assert "a.csv:3" in " ".join(deck.log(run))
