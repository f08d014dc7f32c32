import shutil
import sqlite3
import sys
from contextlib import closing

import pytest

from core.errors import RequestError
from core.operations.running.rejects import retry_rejects
from core.targets.sql_writer import SqlWriter
from tests.support.alerts import alerts  # noqa: F401
from tests.support.database_servers import free_port
from tests.support.databases import database_url, mariadb_url, postgres_url, sql, sqlite_url  # noqa: F401
from tests.support.mail import hooks  # noqa: F401


def source(*values):
    rows = [{"sensor": "a", "at": f"2026-06-15T10:0{minute}:00Z", "v": v} for minute, v in enumerate(values)]
    return {"use": "rows", "rows": rows, "time": "at", "series": "sensor"}


def target(url="sqlite:///out.db", table="readings", **settings):
    return {"use": "write_sql", "url": url, "table": table, **settings}


def test_a_correction_changes_one_row(deck, database_url):
    deck.run(source(3.0, 3.1), target(database_url))

    report = deck.run(source(3.0, 3.4), target(database_url)).steps[-1]

    assert (report.new, report.changed, report.unchanged) == (0, 1, 1)
    assert sql(database_url, "SELECT v FROM readings ORDER BY at") == [(3.0,), (3.4,)]


def test_corrections_within_a_file_fail_no_run_and_no_retry_undoes_them(deck, workspace):
    lines = (f"2026-06-15 10:{minute:02},{v}\n" for v in (3.1, 3.4) for minute in range(20))
    deck.write("a.csv", "at,v\n" + "".join(lines))
    run = deck.run({"use": "read_files", "path": "a.csv", "time": "at"}, target(), target(table="copy"))

    assert (run.new, run.steps[-1].rejected, retry_rejects(workspace, "test")) == (20, 20, 0)
    deck.run()
    assert deck.sql("SELECT DISTINCT v FROM readings") == [(3.4,)]


def test_sqlite_can_compute_with_the_stored_times(deck):
    deck.run(source(1), target())

    assert deck.sql("SELECT datetime(at, '+1 hour') FROM readings WHERE at > '2026-06-15 09:59'") == [
        ("2026-06-15 11:00:00",)
    ]


@pytest.mark.parametrize("mode", ["upsert", "append", "replace"])
def test_two_targets_share_one_sqlite_file(deck, mode):
    deck.run(source(1, 2), target(table="one", mode="replace"), target(table="two", mode=mode))

    assert deck.sql("SELECT (SELECT count(*) FROM one), (SELECT count(*) FROM two)") == [(2, 2)]


def test_a_failed_replacement_leaves_the_old_table_whole(deck, database_url, monkeypatch):
    deck.run(source(1, 2, 3), target(database_url, mode="replace"))
    write = SqlWriter.write

    def fail_halfway(writer, table):
        write(writer, table.slice(0, 1))
        raise MemoryError

    monkeypatch.setattr(SqlWriter, "write", fail_halfway)
    deck.run(source(7, 8, 9, 10), target(database_url, mode="replace"), status="failed")

    assert sql(database_url, "SELECT v FROM readings ORDER BY at") == [(1,), (2,), (3,)]


def test_a_row_that_the_table_cannot_hold_is_a_reject_and_the_counts_add_up(deck):
    deck.sql("CREATE TABLE readings (sensor, at, v NOT NULL)")

    run = deck.run(source(1, None, 3), target())

    assert (run.new, run.rejected, run.steps[-1].unchanged) == (2, 1, 0)
    assert "v is missing" in deck.rejected(run, "write_sql")[0]["reason"]


@pytest.mark.parametrize("settings", [{}, {"mode": "append", "key": ["sensor", "at"]}])
def test_a_series_that_the_table_takes_for_another_is_a_reject(deck, mariadb_url, settings):
    sql(
        mariadb_url,
        "CREATE TABLE readings (sensor varchar(9), at datetime, v double, PRIMARY KEY (sensor, at))",
    )
    deck.write("a.csv", "sensor,at,v\nMühle,2026-06-15 10:00,1.5\n")
    deck.run(
        {"use": "read_files", "path": "*.csv", "time": "at", "series": "sensor"},
        target(mariadb_url, **settings),
    )
    deck.write("b.csv", "sensor,at,v\nmühle,2026-06-15 10:00,7.5\np1,2026-06-15 10:00,2.5\n")

    run = deck.run()

    assert (run.new, run.changed, run.rejected, run.steps[-1].unchanged) == (1, 0, 1, 0)
    assert "give the column an exact collation" in deck.rejected(run, "write_sql")[0]["reason"]
    assert sql(mariadb_url, "SELECT sensor, v FROM readings ORDER BY v") == [("Mühle", 1.5), ("p1", 2.5)]


def test_rows_that_share_a_key_are_pointed_out(deck):
    run = deck.run(source(1, 2, 3), target(key="SENSOR"))

    assert deck.sql("SELECT v FROM readings") == [(3,)]
    assert any("2 rows gave way to a later row with the same sensor" in line for line in deck.log(run))


@pytest.mark.parametrize("scheme", ["postgresql", "mysql"])
def test_a_server_that_is_down_is_named_and_its_password_is_not(deck, scheme):
    url = f"{scheme}://loader:s3cret%40word@127.0.0.1:{free_port()}/field"

    run = deck.run(source(1), target(url), status="failed")

    assert "Could not connect to the database field on 127.0.0.1" in run.error
    assert run.cause == "host:127.0.0.1"
    assert "s3cret" not in repr(run) + "".join(deck.log(run))


def test_a_password_may_hold_any_character(deck, mariadb_url):
    name = mariadb_url.rpartition("/")[2]
    sql(mariadb_url, f"GRANT ALL ON {name}.* TO {name}@localhost IDENTIFIED BY 'p@ss/wörd#'")

    run = deck.run(source(1), target(mariadb_url.replace("root@", f"{name}:p@ss/wörd#@")))

    assert run.new == 1


def test_a_missing_driver_gives_the_line_that_installs_it(deck, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "core.connections.sql.postgres.database", raising=False)

    run = deck.run(source(1), target("postgresql://127.0.0.1/field"), status="failed")

    assert f"{sys.executable} -m pip install 'pipedeck[postgres]'" in run.hint


def test_a_file_that_is_no_database_is_left_alone(deck):
    path = deck.write("out.db", "these are my notes, and they are not a database")

    assert "not a database" in deck.run(source(1), target(), status="failed").error
    assert path.read_text().startswith("these are")


def test_the_alert_calls_an_sqlite_file_a_file(deck, alerts):
    (deck.folder / "out.db").mkdir()
    deck.run(source(1), target(), status="failed", health={"errored_after": 1})

    alerts()
    assert alerts.latest[0]["summary"] == "test is errored: the database file out.db cannot be used"


@pytest.mark.parametrize("url", ["readings.db", "sqlite://readings.db", "oracle://u:s3cret@host/name"])
def test_a_wrong_url_is_refused_on_saving(deck, url):
    with pytest.raises(RequestError, match="sqlite:///") as refusal:
        deck.apply(source(1), target(url))

    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("steps", "blamed"),
    [
        ([{"use": "read_files", "path": "*.xlsx"}, {"use": "filter", "where": "v > 1"}], "read_files"),
        ([{"use": "read_sql", "url": "sqlite:///in.db", "query": "SELECT 1"}], "read_sql"),
        ([source(1), {"use": "query", "sql": "FROM input"}, {"use": "sort", "by": "v"}], "query"),
    ],
)
def test_an_upsert_of_rows_that_can_have_no_key_is_refused_on_saving(deck, steps, blamed):
    with pytest.raises(RequestError, match=f"the rows of {blamed} have no key"):
        deck.apply(*steps, target())

    deck.apply(*steps, target(key="v"))
    deck.apply(*steps, {"use": "dedupe", "key": "v"}, target())


def test_sqlite_moves_rows_from_its_log_into_its_file_while_a_dashboard_has_it_open(deck):
    write = {"use": "write_sql", "url": "sqlite:///out.db", "table": "t", "key": "n"}
    deck.run({"use": "rows", "rows": [{"n": 1}]}, write)
    with closing(sqlite3.connect(deck.folder / "out.db")) as dashboard:
        dashboard.execute("SELECT count(*) FROM t").fetchall()
        deck.run({"use": "rows", "rows": [{"n": 2}]}, write)
        shutil.copy(deck.folder / "out.db", deck.folder / "copy.db")
    assert len(deck.output({"use": "read_sql", "url": "sqlite:///copy.db", "table": "t"}, name="back")) == 2


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_a_row_that_gives_way_under_the_tables_own_key_is_a_reject(deck, mode):
    deck.sql("CREATE TABLE readings (at TIMESTAMP PRIMARY KEY, v INTEGER)")
    deck.write("a.csv", "at,v\n2026-01-05T10:00Z,1\n2026-01-05T10:00Z,2\n2026-01-05T11:00Z,3\n")
    run = deck.run({"use": "read_files", "path": "a.csv", "time": "at"}, target(mode=mode))

    assert deck.sql("SELECT v FROM readings") == [(2,), (3,)]
    assert [row["v"] for row in deck.rejected(run, "write_sql")] == [1]
    assert (run.new, run.unchanged) == (2, 0)
