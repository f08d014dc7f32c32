"""Asking a table about keys, deleting by key, and telling an outage from refused rows."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg
import pyarrow as pa
import pymysql
import pytest
from sqlalchemy import make_url

from core.connections.sql.connection import connect
from core.connections.sql.writer import TableWriter
from core.errors import PipedeckError
from core.tables.counts import Counts
from core.tables.keys import Key
from tests.support.databases import database_url, mariadb_url, mysql_url, postgres_url, sql, sqlite_url  # noqa: F401

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
SHARED = Key(("sensor", "at"))


def keys(*pairs):
    times = [NOON + timedelta(minutes=minute) for _, minute in pairs]
    sensors = pa.array([sensor for sensor, _ in pairs], pa.string()).dictionary_encode()
    return pa.table({"sensor": sensors, "at": pa.array(times, pa.timestamp("us", "UTC"))})


def readings(*rows):
    return keys(*(row[:2] for row in rows)).append_column("v", pa.array([row[2] for row in rows]))


@pytest.fixture
def database(database_url):
    with closing(connect(database_url, Path, create=True)) as opened:
        yield opened


@pytest.fixture
def writer(database):
    return TableWriter(database, "t", "append", print)


def test_a_missing_table_holds_no_key_and_is_not_made(writer):
    assert (writer.count_held(keys(("a", 0))), writer.delete(keys(("a", 0)))) == (0, 0)
    assert not writer.exists()

    writer.write(readings(("a", 0, 1)), SHARED)

    assert writer.exists()


@pytest.mark.parametrize("unique", [True, False])
def test_keys_are_counted_and_deleted(writer, database_url, unique):
    writer.write(readings(("a", 0, 1), ("a", 1, 2), ("b", 0, 3)), Key(SHARED.columns, unique))
    asked = keys(("a", 1), ("b", 0), ("b", 1), ("A", 0), ("x" * 1000, 0))

    assert (writer.count_held(asked), writer.count_held(keys())) == (2, 0)
    assert writer.delete(asked) == 2
    assert (writer.count_held(asked), sql(database_url, "SELECT v FROM t")) == (0, [(1,)])


@pytest.mark.parametrize("database_url", ["sqlite", "postgres", "mariadb", "mysql"], indirect=True)
def test_a_shared_key_counts_once_and_all_its_rows_are_deleted(writer):
    writer.write(readings(("a", 0, 1), ("a", 0, 2), (None, 0, 3), (None, 1, 4)), SHARED)
    asked = keys(("a", 0), (None, 0), (None, 2))

    assert (writer.count_held(asked), writer.delete(asked)) == (2, 3)


def test_a_key_that_the_table_cannot_hold_changes_no_column(writer, database):
    writer.write(pa.table({"id": [1, 2]}), Key(("id",), unique=True))
    before = database.layout("t")

    assert writer.count_held(pa.table({"ID": [1.0, 2.5]})) == 1
    assert writer.delete(pa.table({"id": [1], "site": ["a"]})) == 0
    assert database.layout("t") == before


def test_many_keys_are_deleted_at_once(writer, database_url):
    writer.write(pa.table({"id": pa.arange(0, 7000)}), Key(("id",), unique=True))

    assert writer.delete(pa.table({"id": pa.arange(1000, 8000)})) == 6000
    assert sql(database_url, "SELECT count(*), max(id) FROM t") == [(1000, 999)]


def test_an_append_can_skip_known_keys_that_are_not_unique(writer, database_url):
    writer.write(readings(("a", 0, 1), (None, 0, 2)), SHARED)
    again = readings(("a", 0, 3), (None, 0, 4), ("a", 1, 5), ("a", 1, 6), (None, 1, 7))

    assert writer.write(again, SHARED, skip_known_keys=True).tally == Counts(new=3)
    assert sql(database_url, "SELECT v FROM t ORDER BY v") == [(1,), (2,), (5,), (6,), (7,)]


def test_a_repeated_round_adds_no_row_with_a_gap_in_its_key(writer):
    rows = readings(("a", 0, 1), (None, 0, 2))

    assert [writer.write(rows, SHARED).tally.new for _ in range(2)] == [2, 0]


class TestCauses:
    def cause(self, database):
        with closing(database), pytest.raises(PipedeckError) as raised:
            TableWriter(database, "t", "append", print).write(pa.table({"id": [1]}), Key())
        return raised.value.cause

    def test_refused_rows_have_none(self, database_url):
        sql(database_url, "CREATE TABLE t (id integer CHECK (id > 1))")

        assert self.cause(connect(database_url, Path, create=True)) is None

    def test_a_locked_sqlite_file(self, sqlite_url):
        database = connect(sqlite_url, Path, create=True)
        database.execute("PRAGMA busy_timeout = 1")
        with closing(sqlite3.connect(make_url(sqlite_url).database)) as other:
            other.execute("BEGIN IMMEDIATE")

            assert self.cause(database) == "database:target.db"

    def test_a_locked_postgres_table(self, postgres_url):
        sql(postgres_url, "CREATE TABLE t (id integer)")
        database = connect(f"{postgres_url}?options=-cstatement_timeout%3D300", Path, create=True)
        with psycopg.connect(postgres_url) as other:
            other.execute("LOCK t")

            assert self.cause(database) == "host:127.0.0.1"

    def test_a_locked_mariadb_table(self, mariadb_url):
        sql(mariadb_url, "CREATE TABLE t (id integer)")
        database = connect(mariadb_url, Path, create=True)
        database.execute("SET lock_wait_timeout = 0")
        with pymysql.connect(**make_url(mariadb_url).translate_connect_args(username="user")) as other:
            other.cursor().execute("LOCK TABLES t WRITE")

            assert self.cause(database) == "host:127.0.0.1"

    def test_a_session_that_the_server_ended(self, postgres_url, mariadb_url):
        postgres, mariadb = (connect(url, Path, create=True) for url in (postgres_url, mariadb_url))
        sql(postgres_url, f"SELECT pg_terminate_backend({postgres.connection.info.backend_pid}, 5000)")
        sql(mariadb_url, f"KILL {mariadb.connection.thread_id()}")

        assert [self.cause(postgres), self.cause(mariadb)] == ["host:127.0.0.1"] * 2

    def test_a_refused_login(self, postgres_url, mariadb_url):
        for url in (postgres_url, mariadb_url):
            with pytest.raises(PipedeckError) as raised:
                connect(str(make_url(url).set(username="stranger")), Path, create=True)

            assert raised.value.cause == "access:127.0.0.1"
