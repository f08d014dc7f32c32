"""Tables of several shapes, and the servers that cases share."""

import atexit
import re
from contextlib import ExitStack
from functools import cache

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.breadth.case import own_name
from tests.support.database_servers import mariadb_server, postgres_server
from tests.support.databases import sql

TIMED = {"time": "time", "series": "sensor", "timezone": "UTC"}
PARQUET = {"use": "read_files", "path": "in.parquet"}
VALUE = "(hash(i, {}) % 10000 / 100)::DOUBLE"


def readings(count: int, series: int = 20, more: str = "", first: int = 0) -> str:
    """A query for a reading a minute from each series."""
    return f"""SELECT TIMESTAMP '2020-01-01' + to_minutes(i // {series}) AS time, 's' || i % {series} AS sensor,
        {VALUE.format(0)} AS value, i % 97 AS level, if(i % 10 = 0, 'low', 'ok') AS status, {more}
        FROM range({first}, {first + count}) t(i)"""


def wide(count: int) -> str:
    return readings(count, more=", ".join(f"{VALUE.format(n)} AS v{n}" for n in range(295)))


def long_text(count: int) -> str:
    """Each note has 10 kB, with commas, quotes and line breaks."""
    return readings(
        count, more="""repeat(md5(i::VARCHAR) || ' said "so", and then' || chr(10), 190) || '.' AS note"""
    )


def many_series(count: int) -> str:
    return readings(count, series=2000)


def out_of_order(count: int) -> str:
    return f"{readings(count)} ORDER BY hash(i)"


def one_bad_in_ten(count: int, first: int = 0) -> str:
    value = "if(status = 'low', 'ERR', value::VARCHAR)"
    return f"SELECT * REPLACE ({value} AS value) FROM ({readings(count, first=first)})"


SHAPES = {
    "": (readings, 1),
    ", 300 columns": (wide, 50),
    ", long text": (long_text, 100),
    ", 2,000 series": (many_series, 1),
    ", out of order": (out_of_order, 1),
}
"""By the end of a case's name: the query, and how many usual rows one of its rows stands for."""


def write(query: str, path: str = "in.parquet") -> None:
    duckdb.execute(f"COPY ({query}) TO '{path}'")


def from_parquet(shape, *steps: dict, **settings):
    """A case's `prepare`, for steps that read a Parquet file of this shape."""

    def prepare(count: int) -> list[dict]:
        write(shape(count))
        return [PARQUET | settings, *steps]

    return prepare


def given() -> pa.Table:
    return pq.read_table("in.parquet")


def by_duckdb(query: str):
    return lambda _: duckdb.sql(query).to_arrow_table()


servers = ExitStack()
atexit.register(servers.close)


@cache
def _server(kind: str) -> str:
    return servers.enter_context(postgres_server() if kind == "PostgreSQL" else mariadb_server())


def new_database(kind: str) -> str:
    if kind == "SQLite":
        return "sqlite:///rows.db"
    name = re.sub(r"\W", "_", own_name())
    sql(f"{_server(kind)}/{'postgres' if kind == 'PostgreSQL' else 'mysql'}", f"CREATE DATABASE {name}")
    return f"{_server(kind)}/{name}"


def connect(url: str):
    """Through the driver alone."""
    if url.startswith("sqlite"):
        import sqlite3

        return sqlite3.connect(url.removeprefix("sqlite:///"))
    if url.startswith("postgresql"):
        import psycopg

        return psycopg.connect(url, options="-c TimeZone=UTC")
    import pymysql
    import sqlalchemy

    return pymysql.connect(**sqlalchemy.make_url(url).translate_connect_args(username="user"))
