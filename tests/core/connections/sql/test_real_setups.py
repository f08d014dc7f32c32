"""Databases as people have them: behind a pooler, with views, policies, few rights and a host's settings."""

import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psycopg
import pyarrow as pa
import pytest
from sqlalchemy import make_url

from core.connections.failures import ConnectionFailure, Obstacle
from core.connections.sql.connection import connect
from core.connections.sql.reader import read_table
from core.connections.sql.writer import TableWriter
from core.errors import PipedeckError
from core.tables.counts import Counts
from core.tables.keys import Key
from tests.support.database_servers import ServerMissing, free_port, pgbouncer
from tests.support.databases import (  # noqa: F401
    database_url,
    mariadb_url,
    mysql_url,
    postgres_url,
    sql,
    sqlite_url,
)
from tests.support.sql_loads import ID, Load, limited_user, stored

MODES = ["upsert", "append", "replace"]
MANY = 13_000  # Enough for COPY and a temporary table.


def numbered(first, count, v=1):
    return {"id": list(range(first, first + count)), "v": [v] * count}


def exercise(url, count):
    """Every way of writing, to a table t (id, v) that is empty or missing."""
    assert Load(url, numbered(0, count)).tally == Counts(new=count)
    assert Load(url, numbered(count - 1, count, v=2)).tally == Counts(new=count - 1, changed=1)
    assert Load(url, numbered(-1, count), mode="append").tally == Counts(new=1)
    assert Load(url, numbered(-1 - count, count), mode="append", key=Key()).tally == Counts(new=count)
    assert Load(url, numbered(0, 2), numbered(1, count, v=3), mode="replace").tally == Counts(changed=count)
    assert stored(url, "count(*), sum(v)") == [(count + 1, 3 * count + 1)]


class TestBehindAPooler:
    @pytest.fixture
    def pooled_url(self, postgres_url):
        try:
            with pgbouncer(postgres_url) as url:
                yield url
        except ServerMissing as missing:
            pytest.skip(str(missing))

    def test_every_mode_works_and_leaves_nothing_in_the_session(self, pooled_url):
        state = (
            "SELECT name, setting FROM pg_settings WHERE name <> 'application_name' UNION ALL "
            "SELECT relname, '' FROM pg_class WHERE relpersistence = 't' ORDER BY 1"
        )
        sql(pooled_url, "CREATE TEMP TABLE of_another_program AS SELECT 1")
        before = sql(pooled_url, state)

        exercise(pooled_url, MANY)
        with closing(connect(pooled_url, Path, create=False)) as database:
            assert sum(map(len, read_table(database, "t"))) == MANY + 1

        assert sql(pooled_url, state) == before

    def test_a_replacement_is_whole_when_its_session_is_taken_between_rounds(self, pooled_url):
        Load(pooled_url, numbered(50, 4), mode="replace")
        with (
            closing(connect(pooled_url, Path, create=True)) as database,
            psycopg.connect(pooled_url) as other,
        ):
            writer = TableWriter(database, "t", "replace", print)
            writer.write(pa.table(numbered(0, 5)), ID)
            other.execute("SELECT 1")
            writer.write(pa.table(numbered(5, 5)), ID)

            assert writer.publish(allow_empty=True) == Counts(new=10)
        assert stored(pooled_url, "id") == [(n,) for n in range(10)]


@pytest.mark.parametrize("server", ["postgres", "mariadb", "mysql"])
class TestWithFewRights:
    @pytest.fixture
    def url(self, request, server):
        return request.getfixturevalue(f"{server}_url")

    def test_rights_on_the_rows_are_enough(self, url):
        sql(url, "CREATE TABLE t (id integer PRIMARY KEY, v integer)")

        exercise(limited_user(url), MANY)

    def test_rows_that_share_a_key_are_appended_once(self, url):
        sql(url, "CREATE TABLE t (id integer, v text)")
        rows = {"id": [1, 1, None], "v": ["a", None, "é'\\"]}

        assert Load(limited_user(url), rows, rows, mode="append", key=Key(("id",))).tally == Counts(new=3)

    def test_a_missing_right_is_named(self, url):
        sql(url, "CREATE TABLE t (id integer, v integer)")
        limited = limited_user(url)

        with pytest.raises(ConnectionFailure) as raised:
            Load(limited, numbered(0, 1))
        assert raised.value.obstacle is Obstacle.NO_PERMISSION

        sql(url, raised.value.hint.partition("run: ")[2])
        with closing(connect(limited, Path, create=True)) as database:
            database.most_inline_bytes = 100_000
            with pytest.raises(ConnectionFailure, match="the right to create temporary tables"):
                TableWriter(database, "t", "append", print).write(pa.table(numbered(0, MANY)), ID)

    def test_a_wrong_port_and_a_wrong_user_are_told_apart(self, url):
        def obstacle(**changes):
            with pytest.raises(ConnectionFailure) as raised:
                connect(str(make_url(url).set(**changes)), Path, create=True)
            return raised.value.obstacle

        checked = {"sslmode": "require"} if url.startswith("postgres") else {"ssl_verify_cert": "true"}
        assert obstacle(port=free_port()) is Obstacle.UNREACHABLE
        assert obstacle(username="stranger") is Obstacle.REFUSED_LOGIN
        assert obstacle(query=checked) is Obstacle.UNTRUSTED


class TestRowLevelSecurity:
    def secured(self, url, *commands):
        sql(
            url, "CREATE TABLE t (id integer PRIMARY KEY, v integer); ALTER TABLE t ENABLE ROW LEVEL SECURITY"
        )
        for command in commands:
            condition = "WITH CHECK (true)" if command == "INSERT" else "USING (true)"
            sql(url, f"CREATE POLICY may_{command} ON t FOR {command} {condition}")
        limited = limited_user(url)
        sql(url, f"GRANT TEMP ON DATABASE {make_url(url).database} TO PUBLIC")
        return limited

    def test_any_number_of_rows_loads(self, postgres_url):
        exercise(self.secured(postgres_url, "ALL"), MANY)

    @pytest.mark.parametrize(
        ("mode", "rounds"),
        [("upsert", [numbered(0, 2, v=2)]), ("replace", [numbered(1, 1)]), ("replace", [])],
    )
    def test_rows_that_a_policy_passes_over_fail_the_write(self, postgres_url, mode, rounds):
        url = self.secured(postgres_url, "SELECT", "INSERT")
        Load(url, numbered(0, 1))

        with pytest.raises(PipedeckError, match="row-level security"):
            Load(url, *rounds, mode=mode, allow_empty=True)
        assert stored(url) == [(0, 1)]


class TestViews:
    DESCRIBED = """
        SELECT relname, relowner, reloptions, (SELECT array_agg(a::text ORDER BY a::text) FROM unnest(
               coalesce(relacl, acldefault('r', relowner))) a), obj_description(oid), col_description(oid, 1),
               (SELECT attacl::text FROM pg_attribute WHERE attrelid = oid AND attnum = 1)
        FROM pg_class WHERE relname IN ('seen', 'Seen 100%') ORDER BY 1"""

    @pytest.mark.parametrize("mode", MODES)
    def test_a_column_widens_under_its_views_which_stay_as_they_were(self, postgres_url, mode):
        Load(postgres_url, {"id": [1], "v": [20]})
        sql(
            postgres_url,
            """CREATE VIEW seen (n, v) WITH (security_barrier) AS SELECT * FROM t WITH CHECK OPTION;
            CREATE VIEW "Seen 100%" AS SELECT max(seen.v) FROM seen, t WHERE t.v::text LIKE '2%';
            ALTER VIEW seen OWNER TO pg_read_all_data; GRANT SELECT (n) ON seen TO PUBLIC;
            GRANT SELECT ON "Seen 100%" TO pg_monitor WITH GRANT OPTION;
            COMMENT ON VIEW seen IS 'It''s seen'; COMMENT ON COLUMN seen.n IS 'A number';
            ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC""",
        )
        before = sql(postgres_url, self.DESCRIBED)

        Load(postgres_url, {"id": [1, 2], "v": [20, 20.5]}, mode=mode)

        assert sql(postgres_url, 'SELECT * FROM "Seen 100%"') == [(20.5,)]
        assert sql(postgres_url, self.DESCRIBED) == before

    def test_a_view_that_needs_exact_numbers_gets_them(self, postgres_url):
        Load(postgres_url, {"id": [1], "v": [20]})
        sql(postgres_url, "CREATE VIEW mean AS SELECT round(avg(v), 1) FROM t")

        Load(postgres_url, {"id": [2], "v": [0.1 + 0.2]})

        assert stored(postgres_url, "id, v::float8") == [(1, 20), (2, 0.1 + 0.2)]
        assert sql(postgres_url, "SELECT round::float8 FROM mean") == [(10.2,)]

    def test_a_materialized_view_is_left_to_its_owner(self, postgres_url):
        Load(postgres_url, {"id": [1], "v": [20]})
        sql(postgres_url, "CREATE VIEW seen AS TABLE t; CREATE MATERIALIZED VIEW kept AS TABLE seen")

        with pytest.raises(PipedeckError, match="materialized view kept") as raised:
            Load(postgres_url, {"id": [2], "v": [20.5]})
        assert "double precision" in raised.value.hint
        assert sql(postgres_url, "TABLE seen") == [(1, 20)]

    @pytest.mark.parametrize("server", ["postgres", "mariadb", "mysql"])
    def test_a_view_can_be_the_target(self, request, server):
        url = request.getfixturevalue(f"{server}_url")
        sql(url, "CREATE TABLE base (id integer PRIMARY KEY, v integer)")
        sql(url, "CREATE VIEW t AS SELECT * FROM base")

        exercise(url, 3)


class TestColumnsThatTheTableFills:
    IDENTITY = "CREATE TABLE t (id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY, v integer)"

    @pytest.mark.parametrize("count", [3, MANY])
    def test_an_identity_takes_the_values_that_it_is_given(self, postgres_url, count):
        sql(postgres_url, self.IDENTITY)

        exercise(postgres_url, count)

    def test_an_identity_that_would_have_to_change_is_named(self, postgres_url):
        sql(postgres_url, self.IDENTITY)
        key = Key(("v",), unique=True)

        assert Load(
            postgres_url, *({"id": [1], "v": [5], "w": [w]} for w in (1, 2)), key=key
        ).tally == Counts(1, 1)
        with pytest.raises(PipedeckError, match="cannot change from 1 to 2"):
            Load(postgres_url, {"id": [2], "v": [5]}, key=key)

    @pytest.mark.parametrize("mode", MODES)
    def test_a_generated_column_is_left_to_the_table(self, database_url, mode):
        twice = "twice integer GENERATED ALWAYS AS (v * 2) STORED"
        sql(database_url, f"CREATE TABLE t (id integer PRIMARY KEY, v integer, {twice})")

        load = Load(database_url, *({"id": [n], "v": [n], "twice": [2 * n]} for n in (1, 2)), mode=mode)

        assert stored(database_url) == [(1, 1, 2), (2, 2, 4)]
        assert ["left out the column twice" in line for line in load.said] == [True]


class TestHostedMySql:
    @pytest.fixture(params=["OFF", "ON"])
    def url(self, request, mysql_url):
        """The server always requires a primary key, and may add an invisible one by itself."""
        sql(mysql_url, f"SET GLOBAL sql_generate_invisible_primary_key = {request.param}")
        yield mysql_url
        sql(mysql_url, "SET GLOBAL sql_generate_invisible_primary_key = OFF")

    def test_every_mode_works(self, url):
        exercise(url, 3)

    @pytest.mark.parametrize("key", [Key(), Key(("id",))])
    def test_a_table_without_a_key_shows_only_its_own_columns(self, url, key):
        for mode in ("replace", "replace", "append"):
            Load(url, numbered(len(mode), 1), mode=mode, key=key)

        assert stored(url) == [(6, 1), (7, 1)]

    @pytest.mark.parametrize("server", ["mysql", "mariadb"])
    @pytest.mark.parametrize("mode", ["upsert", "replace"])
    def test_long_text_can_become_the_key(self, request, server, mode):
        url = request.getfixturevalue(f"{server}_url")
        Load(url, {"id": ["a", "b"], "v": [1, 1]}, mode="append", key=Key())

        Load(url, {"id": ["a", "b"], "v": [2, 1]}, {"id": ["a", "c"], "v": [3, 1]}, mode=mode)

        assert stored(url) == [("a", 3), ("b", 1), ("c", 1)]


class TestForeignKeys:
    @pytest.fixture
    def url(self, database_url):
        sql(database_url, "CREATE TABLE t (id integer PRIMARY KEY, v integer)")
        sql(
            database_url,
            "CREATE TABLE visit (id integer, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE)",
        )
        Load(database_url, numbered(1, 1))
        Load(database_url, {"id": [1]}, table="visit", mode="append", key=Key())
        return database_url

    def test_an_orphan_fails_the_write(self, url):
        with pytest.raises(PipedeckError, match=r"(?i)foreign key"):
            Load(url, {"id": [1, 2]}, table="visit", mode="append", key=Key())
        assert sql(url, "SELECT * FROM visit") == [(1,)]

    def test_a_replacement_never_cascades_from_rows_that_may_stay(self, url):
        assert Load(url, numbered(1, 2, v=2), mode="replace", key=Key()).tally == Counts(1, 1)
        with pytest.raises(PipedeckError, match="the rows of visit"):
            Load(url, {"v": [2]}, mode="replace", key=Key())
        assert sql(url, "SELECT * FROM visit") == [(1,)]


@pytest.mark.parametrize("mode", MODES)
def test_a_trigger_of_sqlite_keeps_its_own_way_with_conflicts(sqlite_url, mode):
    sql(sqlite_url, "CREATE TABLE t (id INTEGER PRIMARY KEY, v)")
    sql(sqlite_url, "CREATE TABLE latest (v PRIMARY KEY, id)")
    keep = "INSERT OR REPLACE INTO latest VALUES (new.v, new.id)"
    sql(sqlite_url, f"CREATE TRIGGER keep AFTER INSERT ON t BEGIN {keep}; END")

    Load(sqlite_url, numbered(1, 2), mode=mode)

    assert sql(sqlite_url, "SELECT * FROM latest") == [(1, 2)]


def test_the_session_of_a_run_that_was_stopped_waits_for_no_lock(postgres_url):
    def wait_until_waiting(count):
        deadline = time.monotonic() + 30
        while sql(postgres_url, "SELECT count(*) FROM pg_locks WHERE NOT granted") != [(count,)]:
            assert time.monotonic() < deadline
            time.sleep(0.1)

    Load(postgres_url, numbered(0, 1))
    program = f"from tests.support.sql_loads import Load; Load({postgres_url!r}, {numbered(1, 1)})"
    with psycopg.connect(postgres_url) as other:
        other.execute("LOCK t")
        with subprocess.Popen([sys.executable, "-c", program], cwd=Path(__file__).parents[4]) as run:
            try:
                wait_until_waiting(1)
            finally:
                run.kill()

        wait_until_waiting(0)


def test_numbers_and_times_without_an_end_are_read_from_postgres(deck, postgres_url):
    sql(
        postgres_url,
        """CREATE TABLE t (id int PRIMARY KEY, at timestamptz, until date, n numeric, m numeric);
        INSERT INTO t VALUES (1, '2026-03-01', '2026-03-02', 1.5, 1.5), (2, '2026-03-01', 'infinity', 'NaN', 2),
        (3, '2026-03-01', '-infinity', 3, 'Infinity'), (4, 'infinity', NULL, 4, 4)""",
    )
    target = {"use": "write_sql", "url": "sqlite:///out.db", "table": "t"}

    run = deck.run({"use": "read_sql", "url": postgres_url, "table": "t", "time": "at"}, target)

    assert deck.sql("SELECT until, n, m FROM t") == [
        ("2026-03-02", 1.5, "1.5"),
        ("infinity", None, "2"),
        ("-infinity", 3, "Infinity"),
    ]
    assert "infinity is not a time" in deck.rejected(run, "read_sql")[0]["reason"]
