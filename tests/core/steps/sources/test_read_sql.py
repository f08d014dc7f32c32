from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from core.connections.sql import reader
from core.connections.sql.connection import connect
from core.connections.sql.sqlite import SQLite
from core.engine.reports import Trigger
from core.errors import RequestError
from core.tables.window import Window
from tests.support.databases import database_url, mariadb_url, mysql_url, postgres_url, sql, sqlite_url  # noqa: F401

TARGET = {"use": "write_sql", "url": "sqlite:///out.db", "table": "copy"}


def at(hour, minute=0, day=15):
    return datetime(2026, 6, day, hour, minute, tzinfo=UTC)


class Log:
    """A source table that a test adds readings to."""

    def __init__(self, url):
        self.url, self._count = url, 0
        stamp = "datetime" if url.startswith("mysql") else "timestamp"
        sql(url, f"CREATE TABLE log (id integer PRIMARY KEY, sensor varchar(9), at {stamp}, v float8)")

    def add(self, *readings):
        for sensor, time, value in readings:
            self._count += 1
            spelled = f"'{time:%Y-%m-%d %H:%M:%S}'" if time else "NULL"
            sql(self.url, f"INSERT INTO log VALUES ({self._count}, '{sensor}', {spelled}, {value})")

    def source(self, **settings):
        return (
            {"use": "read_sql", "url": self.url}
            | ({} if "query" in settings else {"table": "log"})
            | settings
        )


@pytest.fixture
def log(database_url):
    return Log(database_url)


@pytest.fixture
def sqlite_log(sqlite_url):
    return Log(sqlite_url)


def values(deck, run):
    return sorted(row["v"] for row in deck.rows(run, "read_sql"))


def test_a_table_is_copied_under_its_own_key_and_text_stays_text(deck, log):
    log.add(("007", at(10), 1), ("007", at(10), 2))

    assert [deck.run(log.source(time="at"), TARGET).new for _ in range(2)] == [2, 0]
    assert deck.sql("SELECT * FROM copy")[1] == (2, "007", "2026-06-15 10:00:00.000000Z", 2.0)


def test_a_cursor_reads_only_what_was_added(deck, log, monkeypatch):
    monkeypatch.setattr(reader, "VALUES_PER_BATCH", 8)
    log.add(*[("a", at(10), value) for value in range(5)])
    query = "SELECT * FROM log WHERE sensor LIKE 'a%' -- only a;"

    assert values(deck, deck.run(log.source(query=query, cursor="ID"))) == [0, 1, 2, 3, 4]
    log.add(("a", at(9), 5), ("b", at(9), 6))
    assert [values(deck, deck.run()) for _ in range(2)] == [[5], []]


def test_rows_that_tie_on_the_cursor_arrive_once_even_with_no_key(deck, log):
    log.add(("a", at(10), 1))
    deck.apply(log.source(query="SELECT at, v FROM log;", cursor="at"), TARGET | {"mode": "append"})
    first = deck.run()
    log.add(("b", at(10), 2.5))

    assert [first.new, deck.run().new, deck.run().new] == [1, 1, 0]


@pytest.mark.parametrize("settings", [{}, {"time": "at", "series": "sensor"}])
def test_a_time_in_the_future_hides_no_later_row(deck, log, settings):
    log.add(("a", at(10), 1), ("a", at(10).replace(year=2099), 2))
    deck.run(log.source(cursor="at", **settings), TARGET)
    log.add(("a", at(10, 10), 3))

    assert deck.run().new == 1


def test_a_row_with_no_cursor_value_is_not_lost(deck, log):
    log.add(("a", at(10), 1))
    deck.run(log.source(cursor="at"), TARGET)
    log.add(("a", None, 2))

    assert deck.run().new == 1


@pytest.mark.parametrize(
    "asking", [{"cursor": "at"}, {"query": "SELECT * FROM log WHERE at BETWEEN {{ since }} AND {{ until }}"}]
)
def test_a_sensor_that_lags_loses_nothing(deck, log, asking):
    log.add(("a", at(1, day=1), 0), ("a", at(12), 1), ("b", at(8), 2))
    assert deck.run(log.source(time="at", series="sensor", **asking), TARGET).new == 3
    log.add(("b", at(8, 10), 3), ("b", at(11, 50), 4))

    run = deck.run()

    assert (run.new, values(deck, run)) == (2, [3, 4])


def test_start_limits_the_first_run(deck, sqlite_log):
    sqlite_log.add(("a", at(1), 1), ("a", at(11), 2))

    assert values(deck, deck.run(sqlite_log.source(cursor="at", time="at", start="2h"))) == [2]


def test_a_backfill_reads_its_window_in_the_sources_zone_and_leaves_the_cursor(deck, log):
    log.add(("a", at(1), 1), ("a", at(3), 2), ("a", at(5), 3))
    deck.run(log.source(cursor="id", time="at", series="sensor", timezone="Europe/Berlin"), TARGET)
    sql(log.url, "UPDATE log SET v = v + 0.5")

    run = deck.run(trigger=Trigger.BACKFILL, window=Window(at(23, day=14), at(1)))

    assert (run.new, run.changed, values(deck, run)) == (0, 2, [1.5, 2.5])
    log.add(("a", at(6), 4))
    assert values(deck, deck.run()) == [3.5, 4]


def test_a_step_that_needs_every_row_gets_them_despite_the_cursor(deck, sqlite_log):
    sqlite_log.add(("a", at(1), 1))
    deck.run(sqlite_log.source(cursor="id"), TARGET | {"mode": "replace"})
    sqlite_log.add(("a", at(2), 2))
    deck.run()

    assert deck.sql("SELECT v FROM copy") == [(1,), (2,)]


def test_a_pipeline_may_write_to_the_database_that_it_reads(deck, log, monkeypatch):
    monkeypatch.setattr(reader, "VALUES_PER_BATCH", 4)
    log.add(("a", at(1), 1), ("a", at(2), 2))

    deck.run(log.source(), TARGET | {"url": log.url})

    assert sql(log.url, "SELECT sum(v) FROM copy") == [(3,)]


@pytest.mark.parametrize("query", ["DELETE FROM log", "DROP TABLE log", "SELECT 1; DELETE FROM log"])
def test_a_query_can_change_nothing(deck, log, query):
    log.add(("a", at(1), 1))

    assert "Could not read from" in deck.run(log.source(query=query), status="failed").error
    assert sql(log.url, "SELECT count(*) FROM log") == [(1,)]


def test_postgres_types(deck, postgres_url):
    query = """SELECT 1.50::numeric AS exact, '{"a": 1}'::jsonb AS doc, ARRAY[1, 2] AS list, true AS ok,
                      '2026-06-15 12:00+02'::timestamptz AS at, '00000000-0000-0000-0000-000000000001'::uuid AS id"""

    [row] = deck.output({"use": "read_sql", "url": postgres_url, "query": query})

    assert (float(row["exact"]), row["doc"], row["list"], row["ok"]) == (1.5, '{"a": 1}', [1, 2], True)
    assert "10:00:00" in str(row["at"]) and row["id"].endswith("0001")


def test_what_is_missing_is_a_failure_and_no_file_is_made(deck, sqlite_log):
    assert "no table nope" in deck.run(sqlite_log.source(table="nope"), status="failed").error
    assert "no column idd" in deck.run(sqlite_log.source(cursor="idd"), status="failed").error
    assert "Could not open" in deck.run(sqlite_log.source(url="sqlite:///typo.db"), status="failed").error
    assert not (deck.folder / "typo.db").exists()


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"query": "SELECT 1", "table": "log"}, "either"),
        ({"query": "SELECT * FROM log WHERE id > {{ cursor }}"}, "name it as `cursor`"),
        ({"query": "SELECT * FROM log WHERE at > {{ since }}"}, "needs `time`"),
    ],
)
def test_settings_that_cannot_work_are_refused_on_saving(deck, settings, advice):
    with pytest.raises(RequestError, match=advice):
        deck.apply({"use": "read_sql", "url": "sqlite:///in.db", **settings})


class TestLateCommits:
    @pytest.fixture
    def commit(self, deck, log, clock):
        def commit(*ids, deleting=0, then="1m"):
            sql(log.url, f"DELETE FROM log WHERE id = {deleting}")
            for number in ids:
                sql(log.url, f"INSERT INTO log VALUES ({number}, 'a', '{at(1, number):%F %T}', {number})")
            clock.advance(then)
            return values(deck, deck.run())

        return commit

    @pytest.mark.parametrize("column", ["id", "at"])
    def test_just_the_late_row_is_read_even_if_another_was_deleted(self, deck, log, commit, column):
        deck.apply(log.source(cursor=column), TARGET)

        assert [commit(1, 2), commit(3, 5), commit(6, deleting=1)] == [[1, 2], [3, 5], [6]]
        assert [commit(4, deleting=3, then="9h"), commit()] == [[4], []]

    @pytest.mark.parametrize("kept", [0, 3])
    def test_ids_that_are_used_again_are_other_rows(self, deck, log, commit, kept):
        deck.apply(log.source(cursor="id", time="at", series="sensor"), TARGET)
        commit(1, 2, 3, 4, 5)
        sql(log.url, f"DELETE FROM log WHERE id > {kept}")

        for number in range(kept + 1, 8):
            sql(log.url, f"INSERT INTO log VALUES ({number}, 'a', '{at(2, number):%F %T}', {10 + number})")

        assert [commit(), commit(8)] == [list(range(11 + kept, 18)), [8]]

    def test_a_poll_by_time_looks_an_hour_back(self, deck, log, commit):
        deck.apply(log.source(cursor="at", time="at"), TARGET)
        commit(1, 50)

        assert 2 in commit(2)


@pytest.mark.parametrize(
    "value",
    ["id::numeric(20)", "id * 0.25", "at AT TIME ZONE 'Asia/Tokyo'", "date '2026-01-01' + id", "at::text"],
)
def test_a_cursor_of_any_type_is_counted_and_read_again(deck, postgres_url, clock, value):
    sql(postgres_url, "CREATE TABLE log (id integer, at timestamp)")
    query = f"SELECT id, {value} AS place FROM log"
    deck.apply(
        {"use": "read_sql", "url": postgres_url, "query": query, "cursor": "place"},
        TARGET | {"mode": "append"},
    )
    for ids in ((1, 8, 9, 10, 12), (2,), (11, 13)):
        sql(postgres_url, "INSERT INTO log VALUES " + ", ".join(f"({n}, '{at(1, n):%F %T}')" for n in ids))
        assert [deck.run().new, deck.run().new] == [len(ids), 0]
        clock.advance("2h")
        deck.run()


def test_a_row_that_equals_one_at_the_cursor_is_still_new(deck, sqlite_log):
    deck.apply(sqlite_log.source(query="SELECT at, v FROM log", cursor="at"), TARGET | {"mode": "append"})
    for _ in range(2):
        sqlite_log.add(("a", at(10), 1))
        assert deck.run().new == 1


def test_times_from_mariadb_that_are_known_to_be_utc_take_no_other_zone(deck, mariadb_url):
    reading = {"use": "rows", "rows": [{"at": "2026-06-15T10:00:00Z"}], "time": "at"}
    deck.run(reading, TARGET | {"url": mariadb_url}, name="load")
    sql(mariadb_url, "ALTER TABLE copy ADD stamp timestamp NULL")
    sql(mariadb_url, f"UPDATE copy SET stamp = from_unixtime({at(10).timestamp()})")

    [row] = deck.output({"use": "read_sql", "url": mariadb_url, "table": "copy", "timezone": "Asia/Tokyo"})

    assert "10:00:00" in str(row["at"]) and "10:00:00" in str(row["stamp"])


def test_a_window_may_be_in_quotes_but_is_no_unix_time(deck, log):
    query = "SELECT * FROM log WHERE {} BETWEEN '{{{{ since }}}}' AND '{{{{ until }}}}'"
    assert deck.run(log.source(query=query.format("at"), time="at"), TARGET).new == 0
    log.add(("a", at(10), at(10).timestamp()))

    assert deck.run().new == 1
    deck.run(log.source(query=query.format("v"), time="v"), status="failed", name="unix")


def test_long_text_comes_in_small_batches(tmp_path):
    query = "WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 450) SELECT printf('%1000d', i) FROM n"

    with closing(SQLite(tmp_path / "any.db", create=True)) as database:
        batches = reader.read_query(database, query, {}, text_per_batch=200_000)
        assert [rows.num_rows for rows in batches] == [200, 200, 50]


def test_mariadb_is_told_to_drop_an_answer_that_is_no_longer_wanted(mariadb_url):
    query = "SELECT 'text' FROM seq_1_to_1000000000000"
    with closing(connect(mariadb_url, Path, create=False)) as database:
        with closing(reader.read_query(database, query, {}, text_per_batch=1)) as endless:
            next(endless)

        assert database.execute("SELECT 1") == [(1,)]


def test_long_decimals_and_times_of_day_from_mariadb_suit_later_steps(deck, mariadb_url):
    query = """SELECT CAST(1234567890.5 AS decimal(65,30)) AS price, CAST(REPEAT('7', 45) AS decimal(65)) AS huge,
                      TIME '10:30:00' AS opens; -- that is all"""
    source = {"use": "read_sql", "url": mariadb_url, "query": query}

    [row] = deck.output(source, {"use": "sort", "by": "price"})

    assert (float(row["price"]), row["huge"], row["opens"]) == (1234567890.5, "7" * 45, "10:30:00")


@pytest.mark.parametrize("server", ["mariadb", "mysql"])
def test_a_float_keeps_all_of_its_digits_and_gains_none(deck, request, server):
    url, stored = request.getfixturevalue(f"{server}_url"), [1234561, 101325.5, 20.1, None, 1.5e-20]
    sql(url, 'CREATE TABLE t (id int PRIMARY KEY, at datetime, "v %" float, unused float)')
    for number, value in enumerate(stored):
        sql(url, f"INSERT INTO t VALUES ({number}, '2026-06-15 10:0{number}', {value or 'NULL'}, NULL)")
    cases = [
        ({"table": "t"}, stored),
        ({"table": "t", "cursor": "id"}, stored),
        ({"query": "SELECT * FROM t WHERE at >= {{ since }}", "time": "at"}, stored),
        ({"query": "SELECT * FROM t ORDER BY id DESC -- newest first"}, stored[::-1]),
        ({"query": "WITH a AS (SELECT * FROM t) SELECT * FROM a ORDER BY id DESC LIMIT 4;"}, stored[:0:-1]),
    ]
    for number, (settings, expected) in enumerate(cases):
        rows = deck.output({"use": "read_sql", "url": url} | settings, name=f"case{number}")
        assert [row["v %"] for row in rows] == expected
    assert len(deck.output({"use": "read_sql", "url": url, "query": "SHOW TABLES"})) == 1
