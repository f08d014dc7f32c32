"""A replacement takes all the present rows of its source. The other targets keep their history."""

from datetime import timedelta

import pytest

from console.demo.loopback import Reply
from core.engine.reports import Trigger
from core.operations.running.rejects import list_rejects, retry_rejects
from core.pipelines.problems import InvalidPipeline
from core.tables.window import Window
from tests.support.history import ago, column, files, offers, platform, problems, put, replay, reread, table  # noqa: F401

SOURCE = files(id="a", series="s"), table("now", mode="replace")
DAILY = {"use": "aggregate", "by": "s", "every": "1d", "columns": {"v": "sum(v)"}}


def export(deck, *minutes):
    put(deck, "a.csv", "s,time,v", *(("A", ago(minutes=60 - each), each) for each in minutes))


@pytest.mark.parametrize("mode", ["upsert", "append"])
def test_readings_keep_their_match_in_a_file_that_grows(deck, mode):
    join = {"use": "join", "right": "baro", "nearest": "10s"}
    deck.apply(files("baro.csv", id="baro"), *SOURCE, join, table(mode=mode))
    put(deck, "baro.csv", "time,p")
    for shown in [(0, 1), (1, 2), (2, 3)]:
        export(deck, *shown)
        new = shown if shown == (0, 1) else shown[1:]
        put(deck, "baro.csv", *((ago(minutes=60 - each), 10 * each) for each in new), add=True)
        deck.run()
    assert (column(deck, "SELECT p FROM t ORDER BY time"), problems(deck)) == ([0, 10, 20, 30], {})


def test_an_earlier_export_withdraws_nothing_and_is_no_latest_value(deck):
    deck.apply(*SOURCE, table("latest", key="s"), DAILY, table())
    for shown in [(1, 2), (2, 4), (1, 2), (1, 2)]:
        export(deck, *shown)
        deck.run()
    assert (column(deck, "SELECT v FROM latest"), column(deck, "SELECT v FROM t")) == ([4], [7])


@pytest.mark.parametrize("left", [(2, 4), (1, 4), (1, 2)])
def test_a_deleted_line_leaves_its_total_and_is_a_problem_for_an_upsert(deck, left):
    for shown in [(1, 2, 4), left]:
        export(deck, *shown)
        deck.run(*SOURCE, table("all"), DAILY, table())
    assert (column(deck, "SELECT v FROM t"), list(problems(deck))) == ([sum(left)], ["orphans"])


def test_an_edit_to_the_zone_reaches_the_snapshot_at_once_and_the_log_by_a_reread(deck):
    put(deck, "a.csv", "s,time,v", ("A", "2026-06-01 10:00", 1))
    for zone in ("UTC", "+01:00"):
        deck.run(SOURCE[0] | {"timezone": zone}, SOURCE[1], table())
    hours = "SELECT substr(time, 12, 2) FROM now UNION ALL SELECT substr(time, 12, 2) FROM t"
    assert (column(deck, hours), offers(deck)) == (["09", "10"], {"a": "reread"})
    reread(deck)
    replay(deck, prune=True)
    assert (column(deck, hours), problems(deck)) == (["09", "09"], {})


def test_a_late_reading_does_not_append_its_day_again(deck, clock):
    deck.apply(*SOURCE, DAILY, table(mode="append"))
    clock.advance("1d")
    for shown in [(1, 4), (1, 2, 4)]:
        export(deck, *shown)
        deck.run()
    assert (column(deck, "SELECT v FROM t"), list(problems(deck))) == ([5], ["late changes"])


def test_a_retry_gives_a_reading_that_has_rolled_off_to_an_upsert_and_to_its_total(deck, workspace):
    def steps(most):
        return (
            SOURCE[0],
            {"use": "check", "rules": {"ok": f"v != {most}"}},
            SOURCE[1],
            table("all"),
            DAILY,
            table(),
        )

    put(deck, "a.csv", "s,time,v", ("A", ago(72), 1), ("A", ago(71), 2))
    deck.run(*steps(1))
    export(deck, 4)
    deck.run()
    deck.apply(*steps(9))
    retry_rejects(workspace, "test")
    deck.run()
    assert column(deck, 'SELECT v FROM "all" ORDER BY v') == [1, 2, 4]
    assert (column(deck, "SELECT v FROM t ORDER BY time"), list_rejects(workspace, "test").total) == (
        [3, 4],
        0,
    )


def test_rows_wait_through_an_outage_of_a_request_and_stay_out_of_the_snapshot(deck, serve):
    site = serve(lambda _: Reply({}, 503) if site.is_down else {})
    ask = {"use": "request", "url": site.url + "/{{ v }}", "retries": 0}
    deck.apply(SOURCE[0], ask, table(), SOURCE[1])
    for v in range(4):
        export(deck, v)
        site.is_down = v in (1, 2)
        deck.run(status=None)
    assert (column(deck, "SELECT v FROM t ORDER BY v"), column(deck, "SELECT v FROM now")) == (
        [0, 1, 2, 3],
        [3],
    )


def test_a_retry_does_not_load_a_rejected_line_that_was_deleted(deck, workspace):
    for shown, most in [((1, 2, 4), 2), ((1, 4), 2), ((1, 4), 9)]:
        export(deck, *shown)
        if most == 9:
            retry_rejects(workspace, "test")
        deck.run(SOURCE[0], {"use": "check", "rules": {"ok": f"v != {most}"}}, SOURCE[1], table())
    assert column(deck, "SELECT v FROM t ORDER BY v") == [1, 4]


def test_the_total_of_just_the_present_files_forgets_what_they_drop(deck):
    for shown in [(1, 2), (2, 4)]:
        export(deck, *shown)
        deck.run(SOURCE[0] | {"incremental": False}, DAILY, table())
    assert column(deck, "SELECT v FROM t") == [6]


def test_overlapping_exports_count_once_and_the_later_corrects_the_earlier(deck):
    def save(name, values):
        put(deck, name, "s,time,v", *(("A", ago(minutes=60 - at), v) for at, v in values.items()))
        deck.run(files("*.csv", series="s"), SOURCE[1], table("all"), DAILY, table())
        return column(deck, 'SELECT v FROM "all" ORDER BY time'), column(deck, "SELECT v FROM t")

    save("a.csv", {1: 1, 2: 2, 3: 4})
    assert save("b.csv", {2: 2, 3: 40, 4: 8}) == ([1, 2, 40, 8], [51])
    assert save("a.csv", {1: 100, 2: 2, 3: 4}) == ([100, 2, 40, 8], [150])
    assert column(deck, "SELECT v FROM now ORDER BY time") == [100, 2, 40, 8]
    (deck.folder / "a.csv").unlink()
    assert save("b.csv", {4: 8, 5: 16}) == ([100, 2, 40, 8, 16], [166])
    assert (problems(deck), list_rejects(deck.workspace, "test").total) == ({}, 0)


def test_deleting_a_rotated_file_withdraws_nothing(deck):
    export(deck, 1, 2)
    deck.run(files("a.csv*", series="s"), SOURCE[1], table("all"), DAILY, table())
    (deck.folder / "a.csv").rename(deck.folder / "a.csv.1")
    export(deck, 4)
    deck.run()
    (deck.folder / "a.csv.1").unlink()
    deck.run()
    deck.run()
    assert (column(deck, "SELECT v FROM t"), problems(deck)) == ([7], {})


@pytest.mark.parametrize("later, found", [(5, []), (500, ["orphans"])])
def test_a_reading_that_is_corrected_to_a_reject_is_a_problem_for_an_upsert(deck, later, found):
    for v in (1, later):
        put(deck, "a.csv", "s,time,v", ("A", ago(1), v))
        deck.run(*SOURCE, {"use": "check", "rules": {"ok": "v < 9"}}, table())
    assert list(problems(deck)) == found


@pytest.mark.parametrize("how", ["join", "lookup"])
def test_a_corrected_gain_reaches_the_readings_that_have_rolled_off(deck, how):
    gains = {"use": "read_files", "id": "gains", "path": "gains.csv"}
    steps = {
        "join": [gains, *SOURCE, {"use": "join", "right": "gains", "key": "s"}],
        "lookup": [*SOURCE, {"use": "lookup", "column": "s", "into": "gain", "dictionary": "gains.csv"}],
    }[how]
    scale = {"use": "compute", "columns": {"v": "v * gain::INT"}}
    for hours, gain in [((72, 71), 2), ((71, 1), 2), ((1,), 3)]:
        put(deck, "a.csv", "s,time,v", *(("A", ago(each), 1) for each in hours))
        put(deck, "gains.csv", "s,gain", ("A", gain))
        deck.run(*steps, scale, table("all"), table("log", mode="append"), DAILY, table())
    assert (column(deck, 'SELECT v FROM "all"'), column(deck, "SELECT v FROM t ORDER BY time")) == (
        [3, 3, 3],
        [6, 3],
    )
    assert list(problems(deck)) == ["late changes"]


@pytest.mark.parametrize(
    "later, total, found", [([1, 1, 1, 9], 12, []), ([5, 5, 5, 5], 24, ["files disagree"])]
)
def test_with_no_series_a_later_file_corrects_unless_it_mostly_disagrees(deck, later, total, found):
    for name, values in [("a.csv", [1, 1, 1, 1]), ("b.csv", later)]:
        put(deck, name, "time,v", *((ago(at + 1), v) for at, v in enumerate(values)))
        deck.run(files("*.csv"), SOURCE[1], DAILY | {"by": []}, table())
    assert (column(deck, "SELECT v FROM t"), list(problems(deck))) == ([total], found)


def test_a_gain_that_is_removed_stays_with_the_old_readings(deck):
    gains, join = files("gains.csv", id="gains", time=[]), {"use": "join", "right": "gains", "key": "s"}
    scale = {"use": "compute", "columns": {"v": "v * gain"}}
    for shown, rows in [
        ((1, 2), [("A", 2), ("B", 2)]),
        ((2, 4), [("A", 2), ("B", 2)]),
        ((2, 4), [("B", 3), ("C", 1)]),
    ]:
        export(deck, *shown)
        put(deck, "gains.csv", "s,gain", *rows)
        deck.run(gains, *SOURCE, join, scale, DAILY, table())
    assert (column(deck, "SELECT v FROM t"), problems(deck)) == ([14], {})


def test_a_line_that_is_put_back_ends_its_problem(deck):
    found = []
    for shown in [(1, 2, 4), (1, 4), (1, 4), (1, 2, 4)]:
        export(deck, *shown)
        deck.run(*SOURCE, table())
        found.append(bool(problems(deck)))
    assert found == [False, True, True, False]


def test_a_later_file_that_corrects_a_joined_reading_to_a_reject_is_a_problem(deck):
    gains = {"use": "rows", "id": "gains", "rows": [{"s": "A", "gain": 2}]}
    steps = {"use": "check", "rules": {"ok": "v < 9"}}, {"use": "join", "right": "gains", "key": "s"}
    for name, v in [("a.csv", 1), ("b.csv", 500)]:
        put(deck, name, "s,time,v", ("A", ago(1), v), ("A", ago(2), 2))
        deck.run(gains, files("*.csv", series="s"), SOURCE[1], *steps, table())
    assert problems(deck)["orphans"]["count"] == 1


def test_a_reading_that_a_check_rejects_is_one_reject_as_it_rolls_on(deck, workspace):
    for first in range(4):
        export(deck, *range(first, first + 6))
        deck.run(*SOURCE, {"use": "check", "rules": {"ok": "v != 5"}}, table())
    assert list_rejects(workspace, "test").total == 1


def test_a_late_gain_reaches_the_readings_that_have_rolled_off(deck):
    gains, join = (
        {"use": "read_files", "id": "gains", "path": "gains.csv"},
        {"use": "join", "right": "gains", "key": "s"},
    )
    for shown, names in [((1, 2), "B"), ((2, 4), "B"), ((4, 8), "AB")]:
        export(deck, *shown)
        put(deck, "gains.csv", "s,gain", *((name, 2) for name in names))
        deck.run(gains, *SOURCE, join, table())
    assert (column(deck, "SELECT gain FROM t"), problems(deck)) == ([2] * 4, {})


def test_a_failed_run_does_not_end_the_problem_of_a_stale_row(deck):
    for v, column_name in [(1, "v"), (500, "v"), (500, "typo"), (500, "v")]:
        put(deck, "a.csv", "s,time,v", ("A", ago(1), v))
        deck.run(*SOURCE, {"use": "check", "rules": {"ok": f"{column_name} < 9"}}, table(), status=None)
    assert list(problems(deck)) == ["orphans"]


def test_rows_with_no_time_are_appended_once(deck):
    put(deck, "a.csv", "name")
    for name in "ab":
        put(deck, "a.csv", name, add=True)
        deck.run({"use": "read_files", "path": "a.csv"}, SOURCE[1], table(mode="append"))
    assert column(deck, "SELECT name FROM t") == column(deck, "SELECT name FROM now") == ["a", "b"]


def test_a_log_that_is_added_later_is_offered_what_has_rolled_off_and_not_what_was_deleted(deck):
    for shown, logs in [((1, 2), []), ((2, 3, 4), []), ((2, 4), [table("all"), DAILY, table()])]:
        export(deck, *shown)
        deck.run(*SOURCE, *logs)
    replay(deck)
    assert (column(deck, 'SELECT v FROM "all" ORDER BY v'), column(deck, "SELECT v FROM t")) == (
        [1, 2, 4],
        [7],
    )

    export(deck, 2)
    deck.run()
    assert column(deck, "SELECT v FROM t") == [3]


@pytest.mark.parametrize("where", [0, 2])
def test_a_least_number_of_rows_is_meant_for_all_that_are_shown(deck, where):
    steps = [*SOURCE, {"use": "filter", "where": "v > 0"}, table()]
    steps[where] = steps[where] | {"expect": {"rows": 2}}
    for shown, status in [
        ((1, 2), "succeeded"),
        ((1, 2), "succeeded"),
        ((2, 4), "succeeded"),
        ((8,), "failed"),
    ]:
        export(deck, *shown)
        deck.run(*steps, status=status)
    assert column(deck, "SELECT v FROM t ORDER BY v") == [1, 2, 4]


def test_an_edit_that_rejects_most_old_rows_keeps_the_snapshot(deck):
    put(deck, "a.csv", "s,time,v", *(("A", ago(each), f"{each}.5") for each in range(1, 40)))
    deck.run(*SOURCE, table())
    deck.run(SOURCE[0] | {"time_format": "%d.%m.%Y"}, SOURCE[1], table(), status="failed")
    assert column(deck, "SELECT count(*) FROM now") == [39]


def test_a_log_that_is_down_keeps_no_snapshots_waiting(deck, workspace, platform):
    for v in range(4):
        export(deck, v)
        platform.is_down = v in (1, 2)
        deck.run(*SOURCE, platform.step, status=None)
        assert not list(workspace.history_folder(1).rglob("batches*"))
    assert list(workspace.history_folder(1).rglob("rows*"))
    assert [row["v"] for row in platform.rows] == [0, 1, 2, 3]


def test_totals_behind_a_shared_request_keep_what_rolls_off_and_lose_what_is_deleted(deck, serve):
    ask = {"use": "request", "url": serve(lambda _: {}).url + "/{{ v }}"}
    for shown in [(1, 2), (2, 4, 8), (2, 8)]:
        export(deck, *shown)
        deck.run(SOURCE[0], ask, SOURCE[1], DAILY, table())
    assert (column(deck, "SELECT v FROM t"), column(deck, "SELECT v FROM now ORDER BY v")) == ([11], [2, 8])


def test_a_shared_request_leaves_a_deleted_export_in_the_totals_but_not_in_the_snapshot(deck, serve):
    ask = {"use": "request", "url": serve(lambda _: {}).url + "/{{ v }}"}
    double = {"use": "compute", "columns": {"v": "v * 2"}}
    for name, values in [("a.csv", {1: 1, 2: 2}), ("b.csv", {2: 20, 3: 4})]:
        put(deck, name, "s,time,v", *(("A", ago(minutes=60 - at), v) for at, v in values.items()))
        deck.run(files("*.csv", series="s"), ask, double, SOURCE[1], DAILY, table())
    assert column(deck, "SELECT v FROM now ORDER BY time") == [2, 40, 8]
    (deck.folder / "b.csv").unlink()
    deck.run()
    assert (column(deck, "SELECT v FROM t"), column(deck, "SELECT v FROM now ORDER BY time")) == (
        [50],
        [2, 4],
    )
    assert not problems(deck)


def test_a_request_behind_a_total_serves_a_snapshot_and_a_log(deck, serve):
    ask = {"use": "request", "url": serve(lambda _: {}).url + "/{{ v }}"}
    for shown in [(1, 2), (2, 4)]:
        export(deck, *shown)
        deck.run(SOURCE[0], DAILY, ask, table(), SOURCE[1])
    assert (column(deck, "SELECT v FROM t"), column(deck, "SELECT v FROM now")) == ([7], [6])


@pytest.mark.parametrize("reading", [{}, {"incremental": False}])
def test_a_total_of_the_present_files_counts_overlapping_exports_once(deck, reading):
    for name, values in [("a.csv", {1: 1, 2: 2, 3: 4}), ("b.csv", {2: 2, 3: 40, 4: 8})]:
        put(deck, name, "s,time,v", *(("A", ago(minutes=60 - at), v) for at, v in values.items()))
        deck.run(files("*.csv", series="s", **reading), DAILY, SOURCE[1])
    assert column(deck, "SELECT v FROM now") == [51]
    put(deck, "a.csv", "", add=True)
    deck.run()
    assert column(deck, "SELECT v FROM now") == [15 if reading else 51]
    (deck.folder / "b.csv").unlink()
    deck.run()
    assert column(deck, "SELECT v FROM now") == [7]


def test_a_retried_line_of_the_source_is_in_the_snapshot_once(deck, workspace):
    put(deck, "a.csv", "s,time,v", ("A", ago(2), 1), ("A", ago(1), "x"))
    deck.run(SOURCE[0] | {"types": {"v": "integer"}}, SOURCE[1], table())
    deck.apply(SOURCE[0] | {"types": {"v": "integer"}, "missing": ["x"]}, SOURCE[1], table())
    retry_rejects(workspace, "test")
    deck.run()
    assert (
        column(deck, "SELECT v FROM now ORDER BY time")
        == column(deck, "SELECT v FROM t ORDER BY time")
        == [1, None]
    )


def test_a_backfill_leaves_each_snapshot_whole(deck, serve, clock):
    api = {
        "use": "read_http",
        "url": serve(lambda _: [{"time": ago(n), "v": n} for n in range(9)]).url,
        "time": "time",
    }
    export(deck, 1, 50)
    deck.run(*SOURCE, table(), api, table("answer", mode="replace"), table("answers"))
    deck.run(trigger=Trigger.BACKFILL, window=Window(clock.now() - timedelta(minutes=30), clock.now()))
    assert column(deck, "SELECT count(*) FROM now UNION ALL SELECT count(*) FROM answer") == [2, 9]


def test_a_snapshot_that_fails_holds_up_no_retry(deck, workspace):
    def steps(most):
        strict = table("now", mode="replace", expect={"rows": 9})
        return SOURCE[0], {"use": "check", "rules": {"ok": f"v < {most}"}}, table(), strict

    export(deck, 1, 2)
    deck.run(*steps(2), status="failed")
    deck.apply(*steps(9))
    retry_rejects(workspace, "test")
    deck.run(status="failed")
    assert (column(deck, "SELECT v FROM t ORDER BY v"), list_rejects(workspace, "test").total) == ([1, 2], 0)


def test_a_snapshot_s_key_outdates_no_reject_of_an_append(deck, workspace):
    def steps(most):
        check = {"use": "check", "rules": {"ok": f"v < {most}"}}
        return {"use": "read_files", "path": "a.csv"}, check, table(mode="append"), SOURCE[1] | {"key": "k"}

    put(deck, "a.csv", "k,v", ("b", 1), ("a", 50))
    deck.run(*steps(9))
    put(deck, "a.csv", ("a", 2), add=True)
    deck.run()
    deck.apply(*steps(99))
    retry_rejects(workspace, "test")
    deck.run()
    assert column(deck, "SELECT v FROM t ORDER BY v") == [1, 2, 50]


def test_a_copy_is_waited_for_and_its_rejects_go_with_it(deck, workspace, serve):
    site = serve(lambda call: Reply({}, 503 if site.is_down else 404 if call.path == "/2" else 200))
    ask = {"use": "request", "id": "ask", "url": site.url + "/{{ v }}", "retries": 0}
    done = {"use": "rows", "rows": [{"n": 1}], "after": ["ask"]}, table("done", mode="append")
    export(deck, 1, 2)
    for site.is_down in (False, True):
        deck.run(SOURCE[0], ask, table(), SOURCE[1], *done, status=None)
    assert column(deck, "SELECT n FROM done") == [1]
    site.is_down = False
    deck.run(SOURCE[0], ask, table(), *done)
    assert [each.step for each in list_rejects(workspace, "test").rejects] == ["ask"]


def test_a_run_after_a_replay_gives_a_total_behind_a_request_all_its_rows(deck, serve):
    answer = [{"time": ago(n), "v": n} for n in range(20)]
    api = {"use": "read_http", "url": serve(lambda _: answer).url, "time": "time"}
    ask = {"use": "request", "url": serve(lambda _: {}).url}
    deck.run(
        api, ask, table("all"), {"use": "aggregate", "columns": {"n": "count(*)"}}, table(mode="replace")
    )
    replay(deck)
    deck.run()
    assert (column(deck, "SELECT n FROM t"), problems(deck)) == ([20], {})


def test_a_row_that_is_stored_anew_under_another_id_is_a_correction(deck):
    deck.sql("CREATE TABLE r (id integer primary key, s text, time text, v integer)")
    deck.sql(
        f"INSERT INTO r VALUES (1, 'A', '{ago(3)}', 1), (2, 'A', '{ago(2)}', 2), (3, 'A', '{ago(1)}', 4)"
    )
    source = {
        "use": "read_sql",
        "url": "sqlite:///out.db",
        "table": "r",
        "time": "time",
        "series": "s",
        "cursor": "id",
    }
    deck.run(source, SOURCE[1], table("all"), table("log", mode="append"), DAILY, table())
    deck.sql("UPDATE r SET id = 4, v = 20 WHERE id = 2")
    deck.run()
    assert (column(deck, "SELECT v FROM log"), column(deck, "SELECT v FROM t")) == ([1, 2, 4], [25])
    assert list(problems(deck)) == ["late changes"]


def test_a_block_is_not_shared_by_a_snapshot_and_a_total(deck):
    block = {"use": "block", "block": "check"}
    with pytest.raises(InvalidPipeline, match="Give write_sql_2 a `block` step of its own"):
        deck.apply(SOURCE[0], block, SOURCE[1], DAILY, table())


@pytest.mark.parametrize("left", [2, 0])
def test_one_logger_s_file_that_is_cut_keeps_the_snapshot(deck, left):
    def save(name, rows):
        put(deck, f"in/{name}.csv", "time,v", *((ago(minutes=90 - n), n) for n in range(rows)))

    for name in "ABC":
        save(name, 40)
    deck.run(files("in/{s}.csv"), SOURCE[1])
    save("C", left)
    for _ in range(2):
        assert "C.csv has" in deck.run(status="failed").error
    assert column(deck, "SELECT count(*) FROM now") == [120]
    deck.run(files("in/{s}.csv"), SOURCE[1] | {"expect": {"rows": "off"}})
    assert column(deck, "SELECT count(*) FROM now") == [80 + left]
