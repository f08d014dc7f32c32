"""The table writer, on every kind of database."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from core.errors import PipedeckError
from core.tables.counts import Counts
from core.tables.keys import Key
from tests.support.databases import mariadb_url, mysql_url, postgres_url, sql, sqlite_url  # noqa: F401
from tests.support.sql_loads import ID, Load, stored

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


@pytest.fixture(params=["sqlite", "postgres", "mariadb", "mysql"])
def database_url(request):
    return request.getfixturevalue(f"{request.param}_url")


def test_upsert_counts_new_changed_and_unchanged_apart(database_url):
    first = {"id": [1, 2, 3, 4], "v": [1.5, None, 3.5, None], "note": ["a", "b", "c", "d"]}
    second = {"id": [1, 2, 3, 4, 5], "v": [1.5, 2.5, 3.5, None, 5.5], "note": ["a", "b", "C", "d", ""]}

    assert Load(database_url, first).tally == Counts(new=4)
    assert Load(database_url, second).tally == Counts(new=1, changed=2)
    assert Load(database_url, second).tally == Counts()
    assert stored(database_url) == list(zip(*second.values(), strict=True))


def test_the_counts_hold_after_a_round_that_changed_every_row(database_url):
    rounds = [{"id": [1, 2], "v": [value] * 2} for value in range(3)]

    assert Load(database_url, *rounds, {"id": [1, 2, 3], "v": [2, 9, 9]}).tally == Counts(new=3, changed=5)


def test_the_later_row_wins_within_a_round_and_across_rounds(database_url):
    Load(database_url, {"id": [2, 1, 2], "v": [1, 2, 3]}, {"id": [1, 3, 1], "v": [4, 5, 6]})

    assert stored(database_url) == [(1, 6), (2, 3), (3, 5)]


def test_keys_that_differ_in_case_accent_or_padding_stay_apart(database_url):
    names = {"id": ["a1", "A1", "á1", "a1 ", "😀"]}

    assert Load(database_url, names).tally == Counts(new=5)
    assert Load(database_url, names).tally == Counts()


def test_a_row_without_its_key_is_refused(database_url):
    load = Load(database_url, {"id": [None], "v": [0]}, {"id": [1, None], "v": [1, 2]})

    assert load.refused == [0, 2]
    assert "id is missing" in load.faults[2]
    assert stored(database_url) == [(1, 1)]


def test_a_new_column_is_added_and_announced_and_an_absent_one_is_kept(database_url):
    Load(database_url, {"id": [1], "v": [10], "later": [None]})
    load = Load(database_url, {"id": [1, 2], "w": ["x", "y"], "later": [0.5, None]})

    assert stored(database_url, "id, v, w, later") == [(1, 10, "x", 0.5), (2, None, "y", None)]
    assert any("added the column w" in line for line in load.said)


@pytest.mark.parametrize("mode", ["upsert", "append", "replace"])
def test_whole_numbers_widen_to_decimals(database_url, mode):
    Load(database_url, {"id": [1], "v": [20]}, mode=mode)
    Load(database_url, {"id": [1], "v": [20]}, {"id": [2], "v": [1.6]}, mode=mode)

    assert stored(database_url) == [(1, 20), (2, 1.6)]


def test_every_type_is_stored_and_then_seen_as_unchanged(database_url):
    rows = {
        "id": [1, 2],
        "at": [NOON + timedelta(microseconds=1), None],
        "day": [date(1901, 2, 3), None],
        "ok": [True, False],
        "raw": [b"\x00\xff", None],
        "price": [Decimal("12.30"), Decimal("0.00")],
        "big": [2**63 - 1, -(2**63)],
        "tiny": [0.1 + 0.2, float("nan")],
        "text": ['a,"b"\n\\.\\N %s', ""],
        "nested": [{"tags": ["é"], "at": NOON}, None],
        "took": [timedelta(seconds=90), None],
    }

    assert Load(database_url, rows).tally == Counts(new=2)
    assert Load(database_url, rows).tally == Counts()
    assert stored(database_url, "id, big, tiny, text") == [
        (1, 2**63 - 1, 0.1 + 0.2, rows["text"][0]),
        (2, -(2**63), None, ""),
    ]
    [(at, raw, price, nested)] = sql(database_url, "SELECT at, raw, price, nested FROM t WHERE id = 1")
    assert str(at).startswith("2026-03-01 12:00:00.000001")
    assert (raw, float(price)) == (b"\x00\xff", 12.3)
    assert "é" in str(nested) and "2026-03-01T12:00:00Z" in str(nested)


@pytest.mark.parametrize("mode", ["upsert", "append", "replace"])
def test_names_are_only_names(database_url, mode):
    table, column = 't"; DROP `x` %s', 'it\'s "100%" `ok`? :a'
    key = Key(("select",), unique=True)

    for value in (1, 2):
        Load(database_url, {"select": [value], column: [value]}, table=table, key=key, mode=mode)

    quoted = ['"' + name.replace('"', '""') + '"' for name in (column, table)]
    assert sql(database_url, "SELECT max({}) FROM {}".format(*quoted)) == [(2,)]


def test_three_hundred_columns(database_url):
    rows = {"id": list(range(7))} | {f"c{number}": [number + 0.5] * 7 for number in range(300)}

    assert Load(database_url, rows).tally == Counts(new=7)
    assert Load(database_url, rows | {"c299": [299.5] * 6 + [0.0]}).tally == Counts(changed=1)


def test_large_rounds_take_the_bulk_routes_and_count_the_same(postgres_url, sqlite_url):
    def readings(first, value):
        minutes = range(first, first + 3_000)
        times = [NOON + timedelta(minutes=minute) for minute in minutes]
        return {"sensor": ["a'"] * 3_000 + ["b"] * 3_000, "at": times * 2, "v": [value] * 6_000}

    key = Key(("sensor", "at"), unique=True)
    for url in (postgres_url, sqlite_url):
        rounds = readings(0, 1), readings(3_000, 1), readings(5_990, 2)
        assert Load(url, *rounds, key=key).tally == Counts(new=17_980, changed=20)
        assert Load(url, readings(0, 1), readings(9_000, 1), key=key).tally == Counts(new=6_000)
        assert stored(url, "count(*), sum(v)") == [(23_980, 29_980)]


def test_pipelines_that_make_one_table_at_once_take_turns(database_url):
    rows = {"id": [1, 2, 3]}
    with ThreadPoolExecutor(4) as pool:
        loads = list(pool.map(lambda _: Load(database_url, rows), range(4)))

    assert sorted(load.tally.new for load in loads) == [0, 0, 0, 3]


class TestExistingTables:
    @pytest.mark.parametrize("database_url", ["sqlite", "postgres", "mariadb"], indirect=True)
    def test_columns_match_in_any_case_and_a_missing_key_is_added(self, database_url):
        sql(database_url, 'CREATE TABLE t ("ID" integer, "Temp" double precision, note text)')
        sql(database_url, "INSERT INTO t VALUES (1, 1.0, 'kept')")

        load = Load(database_url, {"id": [1, 2], "temp": [1.5, 2.5]})

        assert load.tally == Counts(new=1, changed=1)
        assert stored(database_url) == [(1, 1.5, "kept"), (2, 2.5, None)]
        assert "added a unique index on ID" in load.said[0]

    def test_repeats_in_the_table_stop_an_upsert(self, database_url):
        sql(database_url, "CREATE TABLE t (id integer, v integer)")
        sql(database_url, "INSERT INTO t VALUES (7, 1), (7, 2)")

        with pytest.raises(PipedeckError, match="several rows for one id, such as 7"):
            Load(database_url, {"id": [7], "v": [3]})

    def test_a_key_narrower_than_the_tables_is_refused(self, database_url):
        sql(database_url, "CREATE TABLE t (id integer, site integer, PRIMARY KEY (id, site))")

        with pytest.raises(PipedeckError, match="is id, site, but that of the rows is id"):
            Load(database_url, {"id": [1], "site": [1]})

    def test_a_clash_with_another_unique_column_changes_nothing(self, database_url):
        sql(database_url, "CREATE TABLE t (id integer PRIMARY KEY, serial_no integer UNIQUE)")
        sql(database_url, "INSERT INTO t VALUES (1, 100), (2, 200)")

        with pytest.raises(PipedeckError, match="Could not write to t"):
            Load(database_url, {"id": [1, 3], "serial_no": [101, 200]})
        assert stored(database_url) == [(1, 100), (2, 200)]

    @pytest.mark.parametrize(
        ("declared", "values"),
        [
            ("integer", ["7", "007", "x"]),
            ("double precision", [2**53, 2**53 + 1]),
            ("integer NOT NULL", [1, None]),
        ],
    )
    def test_only_the_first_value_fits(self, database_url, declared, values):
        self.check(database_url, declared, values)

    @pytest.mark.parametrize(
        ("declared", "values"),
        [
            ("smallint", [32_767, 32_768]),
            ("numeric(4,1)", [20.1, 20.15, 1000.0]),
            ("numeric(12,10)", [0.0, 1e-11]),
            ("float4", [20.1, 20.123456789]),
            ("varchar(3)", ["äöü", "abcd"]),
            ("date", [NOON.replace(hour=0), NOON]),
            ("timestamp(0)", [NOON, NOON + timedelta(milliseconds=600)]),
        ],
    )
    def test_a_server_never_rounds_or_cuts(self, postgres_url, mariadb_url, declared, values):
        self.check(postgres_url, declared, values)
        self.check(mariadb_url, declared, values)

    def test_values_that_only_one_database_cannot_hold(self, sqlite_url, postgres_url, mariadb_url):
        self.check(sqlite_url, "STRING", ["a7", "007", "1e3"])
        self.check(postgres_url, "text", ["a", "a\0b"])
        self.check(mariadb_url, "double", [1.0, float("inf")])

    def check(self, url, declared, values):
        sql(url, f"CREATE TABLE t (id integer PRIMARY KEY, v {declared})")
        rows = {"id": list(range(len(values))), "v": values}

        assert Load(url, rows).refused == list(range(1, len(values)))
        assert Load(url, rows).tally == Counts()
        assert stored(url, "id") == [(0,)]

    @pytest.mark.parametrize("spelled", ["2026-03-01 12:00:00", "2026-03-01T12:00:00.000+00:00"])
    def test_sqlite_times_follow_the_spelling_of_the_table(self, sqlite_url, spelled):
        sql(sqlite_url, "CREATE TABLE t (id TEXT PRIMARY KEY, v)")
        sql(sqlite_url, f"INSERT INTO t VALUES ('{spelled}', 1)")

        Load(sqlite_url, {"id": [NOON], "v": [2]})

        assert stored(sqlite_url) == [(spelled, 2)]

    def test_a_column_that_mariadb_widens_keeps_its_default(self, mariadb_url):
        sql(
            mariadb_url,
            "CREATE TABLE t (id integer PRIMARY KEY, v integer NOT NULL DEFAULT 7 COMMENT 'in mm')",
        )

        Load(mariadb_url, {"id": [1], "v": [1.5]}, {"id": [2]})

        assert stored(mariadb_url) == [(1, 1.5), (2, 7)]
        assert sql(mariadb_url, "SHOW FULL COLUMNS FROM t")[1][-1] == "in mm"

    def test_lists_fill_the_arrays_of_postgres(self, postgres_url):
        sql(postgres_url, "CREATE TABLE t (id int PRIMARY KEY, tags text[], grid float8[])")
        rows = {"id": [1, 2], "tags": [['a,"b"\\', None, "NULL"], []], "grid": [[[1.5], [2.0]], None]}

        assert [Load(postgres_url, rows).tally for _ in range(2)] == [Counts(2), Counts()]
        assert stored(postgres_url) == list(zip(*rows.values(), strict=True))

    def test_a_user_who_may_not_write_is_told_what_to_ask_for(self, postgres_url):
        sql(postgres_url, "CREATE TABLE t (id int PRIMARY KEY)")

        with pytest.raises(PipedeckError, match="permission denied") as raised:
            Load(f"{postgres_url}?options=-crole%3Dpg_read_all_data", {"id": [1]})
        assert "grant" in raised.value.hint

    def test_postgres_finds_a_table_in_a_schema_whatever_its_case(self, postgres_url):
        sql(postgres_url, "CREATE SCHEMA Field; CREATE TABLE Field.Wells (id int PRIMARY KEY, doc json)")

        for new in (1, 0):
            assert Load(postgres_url, {"id": [1], "doc": [[1]]}, table="Field.Wells").tally == Counts(new)
        assert sql(postgres_url, "SELECT * FROM field.wells") == [(1, [1])]


class TestAppend:
    def test_without_a_key_every_row_is_added(self, database_url):
        load = Load(database_url, {"v": [1, 1]}, {"v": [1]}, mode="append", key=Key())

        assert (load.tally, stored(database_url)) == (Counts(new=3), [(1,)] * 3)

    def test_rows_may_share_an_inherited_key_but_a_repeated_round_adds_nothing(self, database_url):
        rows = {"id": [1, 1, 2], "v": ["a", "b", None]}

        load = Load(database_url, rows, rows, {"id": [1], "v": ["A"]}, mode="append", key=Key(("id",)))

        assert (load.tally, len(stored(database_url))) == (Counts(new=4), 4)

    def test_a_named_key_keeps_the_stored_row(self, database_url):
        Load(database_url, {"id": [1], "v": [1]}, {"id": [1, 2], "v": [9, 2]}, mode="append")

        assert stored(database_url) == [(1, 1), (2, 2)]


class TestReplace:
    @pytest.mark.parametrize(
        ("key", "tally"), [(ID, Counts(1, 1)), (Key(("id",)), Counts(1, 1)), (Key(), Counts(new=2))]
    )
    def test_it_compares_with_what_it_replaced_and_views_survive(self, database_url, key, tally):
        Load(database_url, {"id": [1, 2, 3], "v": ["a", "b", "c"]}, mode="replace", key=key)
        sql(database_url, "CREATE VIEW seen AS SELECT * FROM t")

        rounds = {"id": [1, 2], "v": ["a", "B"]}, {"id": [4], "v": ["d"]}
        assert Load(database_url, *rounds, mode="replace", key=key).tally == tally
        assert sql(database_url, "SELECT * FROM seen ORDER BY 1") == [(1, "a"), (2, "B"), (4, "d")]

    def test_rows_with_no_key_take_the_tables_so_that_no_delete_cascades(self, postgres_url):
        sql(postgres_url, "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')")
        sql(
            postgres_url,
            "CREATE TABLE visit (id int REFERENCES t ON DELETE CASCADE); INSERT INTO visit VALUES (1)",
        )

        assert Load(postgres_url, {"ID": [1, 2], "v": ["A", "b"]}, mode="replace", key=Key()).tally == Counts(
            1, 1
        )
        assert sql(postgres_url, "SELECT * FROM visit") == [(1,)]

    def test_a_column_that_is_no_longer_given_keeps_no_old_value(self, database_url):
        Load(database_url, {"id": [1], "old": [1]}, mode="replace")
        Load(database_url, {"id": [1], "fresh": [2]}, mode="replace")

        assert stored(database_url, "id, old, fresh") == [(1, None, 2)]

    def test_no_rows_empty_a_table_only_when_allowed(self, database_url):
        Load(database_url, {"id": [1]})

        assert Load(database_url, mode="replace").tally is None
        assert stored(database_url) == [(1,)]
        assert Load(database_url, mode="replace", allow_empty=True).tally == Counts()
        assert stored(database_url) == []
