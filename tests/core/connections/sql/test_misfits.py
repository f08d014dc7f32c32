"""A value is stored as it is or rejected, whatever the type of its column."""

from datetime import UTC, datetime, timedelta

import pytest

from core.tables.counts import Counts
from tests.support.databases import mariadb_url, mysql_url, postgres_url, sql, sqlite_url  # noqa: F401
from tests.support.sql_loads import Load, limited_user, stored

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
UUID = "123e4567-e89b-12d3-a456-426655440000"

# For each type, a value that fits and then some that do not.
POSTGRES = {
    "numeric(4,1)[]": [[20.1, None], [20.15], [1000.0]],
    "real[]": [[20.1], [20.123456789]],
    "integer[]": [[1.0], [1.5]],
    "varchar(5)[]": [["ab", "cd", "it's\\"], ["abcdef"]],
    "date[]": [["2026-03-01"], ["2026-03-01 12:00"]],
    "money": [20.15, 20.155],
    "money[]": [[20.15], [20.155]],
    "numeric(5,-2)": [1200, 1249],
    "time(0)": ["12:00:00", "12:00:00.6", "noon", "12:00+02", "2026-03-01 12:00"],
    "interval(0)": ["90 s", "0.5 s"],
    "interval day": ["2 days", "2 days 1 hour"],
    "timestamptz(2)": [NOON + timedelta(milliseconds=250), NOON + timedelta(milliseconds=255)],
    "timestamp(5)": [NOON + timedelta(microseconds=10), NOON + timedelta(microseconds=11)],
    "mood": ["calm", "$$ it's", "CALM", "a\0"],
    "uuid": [UUID, "7"],
    "inet": ["10.0.0.1", "10.0.0.256"],
    "jsonb": ['{"a": 1}', "{a", '"\\u0000"'],
    "bit(3)": ["101", "1010", "1"],
}
MYSQL = {
    "time": ["12:00:00.0", "12:00:00.6", "noon", "12", "839:00:00"],
    "time(1)": ["-100:00:00.5", "12:00:00.55"],
    "year": [2026.0, 26.0, 2026.5],
    "enum('5','10','1')": [1, 2],
    "enum('it''s','a,b')": ["it's", "its"],
    "set('a','b')": ["a,b", "c", "1"],
    "mediumint": [2**23 - 1, 2**23],
    "mediumint unsigned": [2**24 - 1, 2**24, -1],
    "decimal(4,1) unsigned": [0.5, -0.5],
    "timestamp NULL": [NOON, NOON.replace(year=1969), NOON.replace(year=2200)],
    "datetime(2)": [NOON + timedelta(milliseconds=250), NOON + timedelta(milliseconds=255)],
    "bit(1)": [1, 2],
    "bit(3)": [b"\x05", b"\x08"],
    "binary(2)": [b"\xff\0", b"a"],
    "varbinary(2)": [b"a", b"abc"],
    "tinytext CHARACTER SET utf8mb4": ["é" * 127, "é" * 128],
    "varchar(9) CHARACTER SET latin1": ["é€", "Ω"],
    "varchar(9) CHARACTER SET utf8mb3": ["Ω", "😀"],
}


def check(url, cases, writing_as=None):
    """One table has a column for each type, and each row fills one of them."""
    names = [f"c{number}" for number in range(len(cases))]
    columns = ", ".join(f"{name} {declared}" for name, declared in zip(names, cases, strict=True))
    sql(url, f"CREATE TABLE t (id integer PRIMARY KEY, {columns})")
    cells = [(name, value) for name, values in zip(names, cases.values(), strict=True) for value in values]
    rows = {name: [value if own == name else None for own, value in cells] for name in names}
    rows["id"] = list(range(len(cells)))

    load = Load(writing_as or url, rows)

    accepted = [cell for position, cell in enumerate(cells) if position not in load.refused]
    assert accepted == [(name, values[0]) for name, values in zip(names, cases.values(), strict=True)]
    assert len(stored(url, "id")) == len(cases)
    assert [Load(each, rows).tally for each in (url, writing_as or url)] == [Counts()] * 2


def test_postgres(postgres_url):
    sql(postgres_url, "CREATE TYPE mood AS ENUM ('calm')")

    check(postgres_url, POSTGRES)


def test_postgres_in_latin_1(postgres_url):
    sql(postgres_url, "CREATE DATABASE western ENCODING 'LATIN1' TEMPLATE template0")

    check(f"{postgres_url.rpartition('/')[0]}/western", {"text": ["é", "Ω"]})


@pytest.mark.parametrize("has_few_rights", [False, True])
@pytest.mark.parametrize(
    ("server", "own_types"), [("mysql", {"json": ['{"a": 1}', "{a"]}), ("mariadb", {"uuid": [UUID, "7"]})]
)
def test_mysql(request, server, own_types, has_few_rights):
    url = request.getfixturevalue(f"{server}_url")

    check(url, MYSQL | own_types, limited_user(url) if has_few_rights else None)


@pytest.mark.parametrize("mode", ["upsert", "append", "replace"])
def test_a_strict_table_of_sqlite(sqlite_url, mode):
    sql(sqlite_url, "CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER, code ANY) STRICT")
    rows = {"id": [1, 2], "n": [1.0, 1.5], "code": ["007"] * 2, "at": [NOON] * 2, "ok": [True] * 2}

    assert Load(sqlite_url, rows, mode=mode).refused == [1]
    assert Load(sqlite_url, rows, mode=mode).tally == Counts()
    assert stored(sqlite_url) == [(1, 1, "007", "2026-03-01 12:00:00.000000Z", 1)]
