"""An API with no window, which shows only its latest readings."""

import pytest

from core.operations.admin.config import set_setting
from core.operations.admin.secrets import set_secret
from core.operations.running.rejects import list_rejects, retry_rejects
from tests.support.history import (  # noqa: F401
    accept,
    ago,
    column,
    files,
    offers,
    platform,
    problems,
    put,
    replay,
    reread,
    table,
)

GOOD, TYPO = ({"use": "compute", "id": "scale", "columns": {"w": f"{name} * 2"}} for name in ("v", "vv"))
DAILY = {"use": "aggregate", "by": "s", "every": "1d", "columns": {"v": "sum(v)"}}
COUNTED = {"rows": 1}
"""This has a source read whole."""
SNAPSHOT = {"use": "write_files", "path": "now.csv", "mode": "replace"}
GAINS = {"use": "rows", "id": "gains", "rows": [{"s": "A", "gain": 2}]}


class Api:
    def __init__(self, serve, shows=1):
        self.readings = []
        url = serve(lambda _: self.readings[-shows:]).url
        self.step = {"use": "read_http", "url": url, "time": "time", "series": "s"}
        self.with_snapshot = [self.step, SNAPSHOT]

    def log(self, v, **more):
        self.readings.append({"s": "A", "time": ago(minutes=60 - len(self.readings)), "v": v, **more})


@pytest.mark.parametrize(
    "shows, mode, is_joined",
    [(1, "upsert", False), (2, "append", False), (2, "upsert", True), (1, "append", True)],
)
def test_readings_wait_while_a_step_fails(deck, serve, shows, mode, is_joined):
    api = Api(serve, shows)
    source = api.step | {"expect": COUNTED}
    start = [GAINS, source, {"use": "join", "right": "gains", "key": "s"}] if is_joined else [source]
    for v, step in enumerate([GOOD, TYPO, TYPO, TYPO]):
        api.log(v)
        deck.run(*start, step, table(mode=mode), status="failed" if step is TYPO else "succeeded")
    assert problems(deck)["behind"]["count"] == 3

    api.log(4)
    assert deck.run(*start, GOOD, table(mode=mode)).new == 4
    assert (column(deck, "SELECT w FROM t ORDER BY time"), problems(deck)) == ([0, 2, 4, 6, 8], {})
    assert deck.run().new == 0


def test_readings_that_repeat_a_secret_wait_until_it_is_left_out(deck, workspace, serve):
    set_secret(workspace, "key", "s3cr3t-value-1x")
    api = Api(serve)
    source = api.step | {"headers": {"x-key": "{{ secret.key }}"}}
    for v, note in enumerate(["ok", "s3cr3t-value-1x", "ok"]):
        api.log(v, note=note)
        deck.run(source, table(), status="failed" if v else "succeeded")
    deck.run(source, {"use": "select", "drop": "note"}, table())
    assert column(deck, "SELECT v FROM t ORDER BY time") == [0, 1, 2]


def test_readings_wait_through_an_outage_a_mistake_and_a_dead_source(deck, serve, platform):
    api = Api(serve)
    api.step["expect"] = COUNTED
    dead = api.step | {"url": serve(lambda _: "<html>down</html>").url}
    runs = [(api.step, GOOD), (api.step, GOOD), (api.step, TYPO), (api.step, GOOD), (api.step, GOOD)]
    for v, (source, step) in enumerate(runs):
        api.log(v)
        platform.is_down = v in (1, 3)
        if v == 4:
            deck.run(dead | {"id": "api"}, GOOD, platform.step, status="failed")
        deck.run(source | {"id": "api"}, step, platform.step, status=None)
    assert [row["v"] for row in platform.rows] == [0, 1, 2, 3, 4]


def test_what_a_first_draft_read_in_the_wrong_zone_is_not_delivered(deck, serve):
    source = {
        "use": "read_http",
        "url": serve(lambda _: [{"time": "2026-06-01 10:00", "v": 1}]).url,
        "time": "time",
    }
    source["expect"] = COUNTED
    deck.run(source | {"timezone": "UTC"}, TYPO, table(), status="failed")
    deck.run(source | {"timezone": "Europe/Berlin"}, GOOD, table())
    assert column(deck, "SELECT substr(time, 12, 5) FROM t") == ["08:00"]


@pytest.mark.parametrize("shows", [1, 3])
def test_a_day_s_total_keeps_the_readings_that_are_no_longer_shown(deck, serve, shows):
    api = Api(serve, shows)
    deck.apply(api.step, DAILY, table())
    for v in range(1, 6):
        api.log(v)
        deck.run()
    assert column(deck, "SELECT v FROM t") == [15]


def test_a_reading_keeps_its_partner_when_that_is_no_longer_shown(deck, serve):
    levels, baro = Api(serve, 3), Api(serve)
    named = {"use": "select", "id": "p", "rename": {"v": "p"}}
    join = {"use": "join", "right": "p", "key": ["s", "time"]}
    deck.apply(baro.step | {"id": "baro"}, named, levels.step | {"id": "levels"}, join, table())
    for v in range(1, 4):
        levels.log(v)
        baro.log(10 * v)
        deck.run()
    assert column(deck, "SELECT p FROM t ORDER BY time") == [10, 20, 30]


def test_a_total_that_is_added_later_has_the_earlier_readings(deck, serve):
    api = Api(serve)
    for v, more in enumerate([[], [], [DAILY, table("daily")]], 1):
        api.log(v)
        deck.run(api.step, table(), *more)
    assert (column(deck, "SELECT v FROM t"), column(deck, "SELECT v FROM daily")) == ([1, 2, 3], [6])


def test_readings_wait_when_a_failing_total_is_taken_out(deck, serve):
    api = Api(serve)
    for v, steps in enumerate([[], [DAILY | {"columns": {"v": "sum(vv)"}}], []]):
        api.log(v)
        deck.run(api.step, *steps, table(), status="failed" if steps else "succeeded")
    assert column(deck, "SELECT v FROM t") == [0, 1, 2]


@pytest.mark.parametrize("way", ["history", "counted", "snapshot"])
def test_a_retry_loads_the_rejects_of_every_poll(deck, workspace, serve, way):
    api = Api(serve)
    source = api.step | ({"expect": COUNTED} if way == "counted" else {})
    targets = [table(), *(api.with_snapshot[1:] if way == "snapshot" else ())]
    for v in (1, 7, 8, 2):
        api.log(v)
        deck.run(source, {"use": "check", "rules": {"ok": "v < 5"}}, *targets, status=None)
    deck.apply(source, {"use": "check", "rules": {"ok": "v < 9"}}, *targets)

    retry_rejects(workspace, "test")
    deck.run()

    assert (column(deck, "SELECT v FROM t ORDER BY time"), list_rejects(workspace, "test").total) == (
        [1, 7, 8, 2],
        0,
    )


def test_a_reject_that_cannot_be_retried_beside_a_snapshot_stays(deck, workspace, serve):
    api = Api(serve, 2)
    api.step["types"] = {"v": "integer"}
    for v in (1, "x", 3, 4):
        api.log(v)
        deck.run(*api.with_snapshot, table())

    retry_rejects(workspace, "test")
    deck.run()

    assert list_rejects(workspace, "test").total == 1


def test_an_edit_appends_no_reading_again_and_a_late_gain_reaches_them_all(deck, serve):
    api = Api(serve, 2)
    for v, gains in enumerate([[{"s": "B", "gain": 1}]] * 3 + [GAINS["rows"]]):
        api.log(v)
        scale = {"use": "compute", "columns": {"w": f"v * {v}"}}
        join = {"use": "join", "right": "gains", "key": "s"}
        deck.run(GAINS | {"rows": gains}, api.step, scale, table("log", mode="append"), join, table())
    assert (column(deck, "SELECT v FROM log"), column(deck, "SELECT gain FROM t")) == ([0, 1, 2, 3], [2] * 4)


@pytest.mark.parametrize("edit", [{}, {"types": {"v": "number"}}])
def test_a_reread_withdraws_nothing_that_is_no_longer_shown(deck, serve, edit):
    api = Api(serve, 2)
    for v in range(4):
        api.log(v)
        deck.run(api.step, table())
    deck.apply(api.step | edit, table())

    reread(deck)
    replay(deck, prune=True)

    assert column(deck, "SELECT v FROM t ORDER BY time") == [0, 1, 2, 3]
    assert list(problems(deck)) == (["not mended"] if edit else [])


def test_a_log_of_whole_answers_gets_each_one(deck, serve, clock):
    api = Api(serve, 2)
    api.log(1)
    for _ in range(2):
        deck.run(api.step, {"use": "compute", "columns": {"seen": "now()"}}, table(mode="append"))
        clock.advance("1h")
    assert column(deck, "SELECT v FROM t") == [1, 1]


@pytest.mark.parametrize("shows, mode", [(5, "upsert"), (1, "append")])
def test_totals_beside_a_snapshot_count_the_readings_that_have_rolled_off(deck, serve, clock, shows, mode):
    api = Api(serve, shows)
    for v in range(14):
        api.readings.append({"s": "A", "time": ago(-6 * v), "v": v})
        steps = [
            api.step,
            *([SNAPSHOT] if 1 < v < 13 else []),
            TYPO if 4 < v < 11 else GOOD,
            DAILY,
            table(mode=mode),
        ]
        deck.run(*steps, status="failed" if 4 < v < 11 else "succeeded")
        clock.advance("6h")
    assert column(deck, "SELECT v FROM t ORDER BY time")[:3] == [1, 14, 30]
    assert column(deck, "SELECT v FROM t ORDER BY time")[3:] == ([46] if mode == "upsert" else [])
    assert not problems(deck)


@pytest.mark.parametrize(
    "editions, total",
    [
        ([[1, 2, 4], [2, 4], [2, 4, 8], [4, 8, 16]], 31),
        ([[1, 2], [2, 4], [4], [4, 8]], 15),
        ([[1, 2, 4], [1, 4], [4, 8], [8, 16]], 29),
    ],
    ids=["is purged", "rolls and shrinks", "one between is deleted"],
)
def test_a_query_s_totals_keep_what_rolls_off_and_lose_what_is_deleted(deck, editions, total):
    source = {
        "use": "read_sql",
        "url": "sqlite:///out.db",
        "query": "SELECT * FROM r",
        "time": "time",
        "series": "s",
    }
    deck.sql("CREATE TABLE r (s text, time text, v integer)")
    for edition in editions:
        deck.sql("DELETE FROM r")
        for v in edition:
            deck.sql(f"INSERT INTO r VALUES ('A', '{ago(minutes=60 - v)}', {v})")
        deck.run(source, DAILY, table())
    assert column(deck, "SELECT v FROM t") == [total]


def test_a_query_that_has_lost_most_of_its_rows_changes_no_total_until_that_is_accepted(deck):
    source = {"use": "read_sql", "url": "sqlite:///out.db", "table": "r", "time": "time", "series": "s"}
    deck.sql("CREATE TABLE r (s text, time text, v integer)")
    deck.sql("INSERT INTO r VALUES " + ", ".join(f"('A', '{ago(minutes=v)}', 1)" for v in range(30)))
    deck.run(source, DAILY, table())
    deck.sql("DELETE FROM r WHERE rowid < 29")
    assert "gave only 2 of the 30 rows" in deck.run(status="failed").error
    assert column(deck, "SELECT v FROM t") == [30]
    accept(deck)
    assert column(deck, "SELECT v FROM t") == [2]


def test_a_query_s_total_loses_one_of_two_rows_that_share_a_time(deck):
    deck.sql("CREATE TABLE r (time text, v integer)")
    deck.sql(f"INSERT INTO r VALUES ('{ago(2)}', 1), ('{ago(1)}', 2), ('{ago(1)}', 4)")
    deck.run(
        {"use": "read_sql", "url": "sqlite:///out.db", "table": "r", "time": "time"},
        DAILY | {"by": []},
        table(),
    )
    deck.sql("DELETE FROM r WHERE v = 2")
    deck.run()
    assert column(deck, "SELECT v FROM t") == [5]


def test_a_latest_value_does_not_go_back_with_an_answer_that_is_read_whole(deck, serve):
    api = Api(serve)
    for v in (1, 2):
        api.log(v)
        deck.run(api.step | {"expect": COUNTED}, table(key="s"))
    api.readings.pop()
    deck.run()
    assert column(deck, "SELECT v FROM t") == [2]


@pytest.mark.parametrize("edit", [{"timezone": "-01:00"}, {"timezone": "+01:00"}, {"types": {"v": "number"}}])
def test_an_edit_to_a_source_that_is_read_whole_counts_no_reading_twice(deck, edit):
    deck.sql("CREATE TABLE r (s text, time text, v integer)")
    deck.sql("INSERT INTO r VALUES " + ", ".join(f"('A', '{ago(v)[:19]}', {v})" for v in (8, 4, 2)))
    source = {"use": "read_sql", "url": "sqlite:///out.db", "table": "r", "time": "time", "series": "s"}
    for settings in ({}, edit):
        deck.run(source | {"timezone": "UTC"} | settings, DAILY, table())
    assert column(deck, "SELECT v FROM t") == [14]


@pytest.mark.parametrize("are_whole", [False, True])
def test_a_reading_keeps_a_partner_that_has_rolled_off_beside_a_snapshot(deck, serve, are_whole):
    levels, baro = Api(serve, 3), Api(serve)
    named = {"use": "select", "id": "p", "rename": {"v": "p"}, "drop": "s"}
    other = [SNAPSHOT | {"path": "levels.csv"}] if are_whole else []
    join = {"use": "join", "right": "p", "nearest": "10s"}
    deck.apply(
        baro.step | {"id": "baro"}, SNAPSHOT, named, levels.step | {"id": "levels"}, *other, join, table()
    )
    for v in range(1, 6):
        levels.log(v)
        baro.log(10 * v)
        levels.readings[max(v - 3, 0)]["v"] += 100
        deck.run()
    assert (column(deck, "SELECT p FROM t ORDER BY time"), problems(deck)) == ([10, 20, 30, 40, 50], {})


@pytest.mark.parametrize("may_be_empty", [False, True])
def test_a_replay_leaves_a_replacement_as_it_is(deck, may_be_empty):
    put(deck, "a.csv", "time,v", (ago(1), 1))
    snapshot = table("now", mode="replace", allow_empty=may_be_empty)
    deck.run(files(id="kept"), table(), files(id="present"), snapshot)
    replay(deck)
    assert (column(deck, "SELECT v FROM now"), problems(deck)) == ([1], {})


def test_a_forecast_s_daily_total_keeps_the_hours_that_have_passed(deck, serve):
    api = Api(serve)
    for v in (1, 2):
        api.log(v)
        deck.run(api.step | {"max_future": "7d"}, DAILY, table())
    assert column(deck, "SELECT v FROM t") == [3]


def logs():
    return table(mode="append"), {"use": "write_files", "id": "file", "path": "log.csv", "mode": "append"}


def logged(deck):
    in_file = [int(line.split(",")[2]) for line in (deck.folder / "log.csv").read_text().splitlines()[1:]]
    assert in_file == column(deck, "SELECT v FROM t")
    return in_file


def test_an_edit_appends_no_reading_again_that_is_read_whole_but_a_correction_is_appended(deck, serve):
    api = Api(serve, 9)
    for v in range(4):
        api.log(v)
        if v == 2:
            api.readings[0]["v"] = 9
        deck.run(api.step | {"expect": COUNTED}, {"use": "compute", "columns": {"w": f"v * {v}"}}, *logs())
    assert logged(deck) == [0, 1, 9, 2, 3]


@pytest.mark.parametrize("fails", [False, True])
def test_an_append_gets_a_day_of_a_source_that_is_read_whole_once_it_has_closed(deck, clock, fails):
    source = files(series="s", incremental=False)
    put(deck, "a.csv", "s,time,v")
    for v in (1, 2, 4):
        put(deck, "a.csv", ("A", ago(minutes=60 - v), v), add=True)
        deck.run(source, TYPO if fails and v > 1 else GOOD, DAILY, *logs(), status=None)
    put(deck, "a.csv", ("A", ago(minutes=8), 8), add=True)
    clock.advance("1d")
    deck.run(source, GOOD, DAILY, *logs())
    deck.run()
    assert logged(deck) == [15]


@pytest.mark.parametrize("key, reads_on", [("s", True), ("name", True), ("s", False)])
def test_a_table_of_latest_values_follows_a_fast_clock_that_has_been_set(deck, clock, key, reads_on):
    put(deck, "a.csv", "s,time,v", ("A", ago(1), 0))
    source = files(series="s", incremental=reads_on)
    deck.run(source, {"use": "compute", "columns": {"name": "lower(s)"}}, table(key=key))
    latest = []
    for v, time in enumerate([ago(-5), ago(minutes=-20), ago(minutes=-15), ago(minutes=-40)], 1):
        clock.advance("10m")
        put(deck, "a.csv", ("A", time, v), add=True)
        deck.run()
        latest += column(deck, "SELECT v FROM t")
    assert (latest, list_rejects(deck.workspace, "test").total) == ([1, 2, 2, 4], 0)


def test_a_total_beside_a_snapshot_is_not_written_once_its_readings_are_erased(deck, serve, clock):
    api = Api(serve)
    for v in (1, 2, 4, 8):
        api.readings.append({"s": "A", "time": clock.now().isoformat(), "v": v})
        deck.run(api.step | {"keep": "1h"}, SNAPSHOT, DAILY, table())
        clock.advance("2h")
    assert column(deck, "SELECT v FROM t") == [3] and problems(deck)


@pytest.mark.parametrize("later, total", [([2, 4, 8], 15), ([1, 4], 5)], ids=["rolls", "loses a line"])
def test_a_file_s_total_is_right_if_it_changes_just_as_its_snapshot_is_taken_out(deck, later, total):
    for edition, beside in [([1, 2, 4], [SNAPSHOT]), (later, [])]:
        put(deck, "a.csv", "s,time,v", *(("A", ago(minutes=60 - v), v) for v in edition))
        deck.run(files(series="s"), *beside, DAILY, table())
    assert column(deck, "SELECT v FROM t") == [total]

    put(deck, "a.csv", "s,time,v", *(("A", ago(minutes=60 - v), v * 100) for v in later))
    deck.run()
    assert column(deck, "SELECT v FROM t") == [total + 99 * sum(later)]


def test_lines_that_waited_and_rolled_off_are_not_lost_when_their_file_gets_a_history(deck, workspace):
    for v, step in enumerate([GOOD, TYPO, GOOD]):
        put(deck, "a.csv", "s,time,v", ("A", ago(minutes=60 - v), v))
        deck.run(files(series="s", incremental=v == 2), step, table(), status=None)
    assert "missed rows" in problems(deck)
    retry_rejects(workspace, "test")
    deck.run()
    assert (column(deck, "SELECT v FROM t ORDER BY v"), problems(deck)) == ([0, 1, 2], {})


def test_an_append_is_told_of_a_query_s_correction_and_keeps_its_deleted_rows(deck):
    deck.sql("CREATE TABLE r (time text, v integer)")
    deck.sql(f"INSERT INTO r VALUES ('{ago(3)}', 1), ('{ago(2)}', 2), ('{ago(1)}', 4)")
    deck.run(
        {"use": "read_sql", "url": "sqlite:///out.db", "table": "r", "time": "time"}, table(mode="append")
    )
    found = []
    for edit in ("DELETE FROM r WHERE v = 2", "UPDATE r SET v = 5 WHERE v = 4"):
        deck.sql(edit)
        deck.run()
        found.append(list(problems(deck)))
    assert (column(deck, "SELECT v FROM t"), found) == ([1, 2, 4], [[], ["late changes"]])


def test_a_correction_appends_no_other_logger_s_reading_again(deck):
    join = {"use": "join", "right": "gains", "key": "s"}
    for v, gain in [(1, 2), (1, 3), (5, 3)]:
        put(deck, "a.csv", "s,time,v", ("A", ago(1), v), ("B", ago(1), 2))
        gains = GAINS | {"rows": [{"s": "A", "gain": 1}, {"s": "B", "gain": gain}]}
        deck.run(gains, files(series="s", incremental=False), join, table(mode="append"))
    assert column(deck, "SELECT v * gain FROM t") == [1, 4, 5]


def test_totals_by_the_days_of_another_zone_are_a_problem_until_they_are_made_anew(deck, workspace):
    put(deck, "a.csv", "s,time,v", ("A", ago(40), 1), ("A", ago(15), 2))
    deck.run(files(series="s"), DAILY, table())
    set_setting(workspace, "timezone", "Asia/Tokyo")
    put(deck, "a.csv", ("A", ago(1), 4), add=True)
    deck.run()
    assert list(problems(deck)) == ["other zone"]
    replay(deck, prune=True)
    assert (column(deck, "SELECT v FROM t ORDER BY time"), problems(deck)) == ([1, 6], {})


def test_a_total_of_all_readings_keeps_the_partners_that_have_rolled_off(deck, serve):
    baro = Api(serve)
    named = {"use": "select", "id": "p", "rename": {"v": "p"}, "drop": "s"}
    join = {"use": "join", "right": "p", "nearest": "10s"}
    total = {"use": "aggregate", "by": "s", "columns": {"p": "sum(p)"}}
    put(deck, "a.csv", "s,time,v")
    for n in range(3):
        baro.log(2**n)
        put(deck, "a.csv", ("A", ago(minutes=60 - n), 1), add=True)
        deck.run(baro.step, named, files(series="s"), join, total, table())
    assert column(deck, "SELECT p FROM t") == [7]


def test_a_collapse_holds_back_each_of_several_targets_in_a_row(deck, serve):
    api, total = Api(serve, 50), {"use": "aggregate", "by": "s", "columns": {"n": "count(*)"}}
    for v in range(50):
        api.log(v)
    deck.run(api.step | {"time": []}, total, table("first"), table())
    del api.readings[2:]
    deck.run(status="failed")
    assert column(deck, "SELECT n FROM first UNION ALL SELECT n FROM t") == [50, 50]


@pytest.mark.parametrize(
    "steps",
    [
        [
            {"use": "pivot", "by": "time", "names": "s", "values": "v"},
            DAILY | {"by": [], "columns": {"v": "sum(A)"}},
        ],
        [DAILY, {"use": "sort", "by": "v"}],
        [
            {"use": "compute", "columns": {"at": "now()"}},
            {"use": "aggregate", "by": "s", "columns": {"v": "sum(v)"}},
        ],
        [
            {"use": "aggregate", "by": "s", "columns": {"v": "sum(v)"}},
            {"use": "compute", "columns": {"at": "now()"}},
        ],
        [
            {"use": "compute", "columns": {"day": "time::DATE"}},
            {"use": "aggregate", "by": "day", "columns": {"v": "sum(v)"}},
        ],
        [
            {
                "use": "query",
                "sql": "SELECT time::DATE AS day, sum(v) AS v FROM input GROUP BY ALL",
                "key": "day",
            }
        ],
    ],
    ids=["pivot", "sort", "stamped before", "stamped after", "by a date", "query"],
)
def test_any_total_keeps_the_readings_that_have_rolled_off(deck, serve, steps):
    api = Api(serve, 2)
    for v in (1, 2, 4):
        api.log(v)
        deck.run(api.step, *steps, table())
    assert column(deck, "SELECT v FROM t") == [7]


def test_a_gain_that_returns_empty_blanks_each_target_alike(deck, clock):
    join, scale = (
        {"use": "join", "right": "gains", "key": "s"},
        {"use": "compute", "columns": {"v": "v * gain"}},
    )
    put(deck, "a.csv", "s,time,v", ("A", ago(2), 1))
    for rows in ([{"s": "A", "gain": 2}], [], [{"s": "A", "gain": None}]):
        gains = GAINS | {"rows": [{"s": "B", "gain": 1}, *rows], "expect": "off"}
        deck.run(gains, files(series="s"), join, scale, table("all"), DAILY, table())
        clock.advance("1h")
    assert column(deck, 'SELECT v FROM "all" UNION ALL SELECT v FROM t') == [None, None]


def test_a_difference_keeps_the_reading_before_it_when_that_rolls_off(deck, serve):
    api = Api(serve, 2)
    sql = "SELECT s, time, v - lag(v) OVER (PARTITION BY s ORDER BY time) AS used FROM input"
    for v in (1, 2, 4, 8):
        api.log(v)
        deck.run(api.step, {"use": "query", "sql": sql, "key": ["s", "time"]}, table())
    assert column(deck, "SELECT used FROM t ORDER BY time") == [None, 1, 2, 4]


def test_a_table_that_is_purged_by_id_keeps_its_totals_after_a_backlog(deck):
    deck.sql("CREATE TABLE r (id integer primary key, s text, time text, v integer)")
    deck.sql(
        f"INSERT INTO r VALUES (1, 'A', '{ago(2)}', 1), (2, 'A', '{ago(1)}', 2), (3, 'A', '{ago(5)}', 4)"
    )
    source = {"use": "read_sql", "url": "sqlite:///out.db", "table": "r", "time": "time", "series": "s"}
    deck.run(source, DAILY, table())
    deck.sql("DELETE FROM r WHERE id = 1")
    deck.run()
    assert column(deck, "SELECT v FROM t") == [7]


def test_a_total_of_the_last_hours_shrinks_as_time_passes(deck, clock):
    put(deck, "a.csv", "s,time,v", ("A", ago(3), 1), ("A", ago(1), 2))
    recent = (
        {"use": "compute", "columns": {"age": "now() - time"}},
        {"use": "filter", "where": "age < INTERVAL 4 HOUR"},
    )
    deck.apply(
        files(series="s"), *recent, {"use": "aggregate", "by": "s", "columns": {"v": "sum(v)"}}, table()
    )
    totals = []
    for _ in range(2):
        deck.run()
        totals += column(deck, "SELECT v FROM t")
        clock.advance("2h")
    assert totals == [3, 2]
