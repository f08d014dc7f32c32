"""Tables whose collation takes keys that differ for one."""

from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pytest

from core.connections.sql.connection import connect
from core.connections.sql.writer import TableWriter
from core.tables.counts import Counts
from core.tables.keys import Key
from tests.support.databases import mariadb_url, mysql_url, postgres_url, sql, sqlite_url  # noqa: F401
from tests.support.sql_loads import Load, limited_user, stored

KEY = Key(("id", "n"), unique=True)
USUAL = "CREATE TABLE t (id varchar(9), n int, v int NOT NULL, PRIMARY KEY (id, n))"
CASELESS = "CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level1', deterministic = false)"
TABLES = {
    "mariadb": f"ALTER DATABASE CHARACTER SET utf8mb4; {USUAL}",
    "mysql": USUAL,
    "postgres citext": f"CREATE EXTENSION citext; {USUAL.replace('varchar(9)', 'citext')}",
    "postgres collation": f"{CASELESS}; {USUAL.replace('(9)', '(9) COLLATE caseless')}",
    "sqlite column": USUAL.replace("(9)", "(9) COLLATE NOCASE"),
    "sqlite index": USUAL.replace("(id, n)", "(id COLLATE NOCASE, n)"),
}


@pytest.fixture(params=TABLES)
def url(request):
    url = request.getfixturevalue(f"{request.param.split()[0]}_url")
    for statement in TABLES[request.param].split("; "):
        sql(url, statement)
    return url


def rows(*triples):
    return dict(zip(("id", "n", "v"), map(list, zip(*triples, strict=True)), strict=True))


def held(url):
    return stored(url, "v, id")


@pytest.mark.parametrize("mode", ["upsert", "append"])
def test_the_stored_spelling_keeps_its_row_or_else_the_first(url, mode):
    first = Load(url, rows(("p", 1, 1), ("x", 1, None), ("P", 1, 2), ("P", 2, 3)), mode=mode, key=KEY)
    assert (first.refused, first.tally) == ([1, 2], Counts(2))
    assert "v is missing" in first.faults[1] and "collation" in first.faults[2]

    assert Load(url, rows(("P", 1, 4)), mode=mode, key=KEY).refused == [0]
    assert Load(url, rows(("p", 2, 5), ("P", 2, 3), ("q", 1, 6)), mode=mode, key=KEY).refused == [0]
    assert held(url) == [(1, "p"), (3, "P"), (6, "q")]


def test_a_correction_is_no_lookalike_and_a_lookalike_deletes_nothing(url):
    assert Load(url, rows(("p", 1, 1)), rows(("p", 1, 2), ("p", 1, 3)), key=KEY).tally == Counts(1, 1)
    with closing(connect(url, Path, create=True)) as database:
        writer = TableWriter(database, "t", "upsert", print)
        assert writer.delete(pa.table({"id": ["P"], "n": [1]})) == 0
        tried = pa.table(rows(("P", 1, 4)))
        assert [bool(writer.faults(tried, KEY, replaces=each)) for each in (False, True)] == [True, False]
    assert held(url) == [(3, "p")]


@pytest.mark.parametrize("key", [KEY, Key()], ids=["named key", "table's key"])
def test_a_replacement_may_respell_a_key_but_not_give_it_twice(url, key):
    Load(url, rows(("p", 1, 1), ("q", 1, 2)), key=KEY)

    load = Load(url, rows(("P", 1, 1), ("p", 1, 7), ("Q", 1, 3)), rows(("q", 1, 8)), mode="replace", key=key)

    assert (load.refused, load.tally.new + load.tally.changed) == ([1, 3], 2)
    assert held(url) == [(1, "P"), (3, "Q")]


@pytest.mark.parametrize("url", ["mariadb", "mysql", "postgres collation"], indirect=True)
def test_accents_count_too_for_a_user_without_temporary_tables(url):
    load = Load(limited_user(url), rows(("Mühle", 1, 1), ("Muhle", 1, 2)), rows(("Muhle", 1, 3)), key=KEY)

    assert (load.refused, held(url)) == ([1, 2], [(1, "Mühle")])


@pytest.mark.parametrize("url", ["mariadb", "mysql", "postgres citext"], indirect=True)
def test_a_replacement_keeps_a_respelled_row_that_others_refer_to(url):
    Load(url, rows(("p", 1, 1)), key=KEY)
    kind = "citext" if url.startswith("postgres") else "varchar(9)"
    sql(
        url,
        f"CREATE TABLE visit (id {kind}, n int, FOREIGN KEY (id, n) REFERENCES t (id, n) ON DELETE CASCADE)",
    )
    sql(url, "INSERT INTO visit VALUES ('p', 1)")

    Load(url, rows(("P", 1, 2)), mode="replace", key=KEY)

    assert (stored(url, "v"), sql(url, "SELECT n FROM visit")) == ([(2,)], [(1,)])


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_a_table_with_no_unique_key_holds_both_spellings(mariadb_url, mode):
    sql(mariadb_url, "CREATE TABLE t (id varchar(9), n int, v int)")
    key = Key(KEY.columns, unique=mode == "replace")

    Load(mariadb_url, rows(("p", 1, 1)), rows(("P", 1, 2)), mode=mode, key=key)

    assert held(mariadb_url) == [(1, "p"), (2, "P")]


def test_the_index_that_an_upsert_adds_has_the_columns_collation(sqlite_url):
    sql(sqlite_url, "CREATE TABLE t (id TEXT COLLATE RTRIM, n, v)")

    assert Load(sqlite_url, rows(("p", 1, 1), ("p ", 1, 2), ("P", 1, 3)), key=KEY).refused == [1]


def test_a_list_of_nothing_but_keys_is_respelled(mariadb_url):
    sql(mariadb_url, "CREATE TABLE t (id varchar(9) PRIMARY KEY)")
    Load(mariadb_url, {"id": ["p"]})

    assert Load(mariadb_url, {"id": ["P"]}, mode="replace").tally == Counts(changed=1)
    assert stored(mariadb_url) == [("P",)]
