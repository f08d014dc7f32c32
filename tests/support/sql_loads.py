"""Writes rounds straight to a database's table, without a pipeline."""

from contextlib import closing
from pathlib import Path

import pyarrow as pa

from core.connections.sql.connection import connect
from core.connections.sql.writer import TableWriter
from core.tables.counts import Counts
from core.tables.keys import Key
from tests.support.databases import sql

ID = Key(("id",), unique=True)


class Load:
    """One run's rounds into the table t."""

    def __init__(self, url, *rounds, mode="upsert", key=ID, table="t", allow_empty=False):
        self.said, self.tally, self.faults = [], Counts(), []
        with closing(connect(url, Path, create=True)) as database:
            writer = TableWriter(database, table, mode, self.said.append)
            for rows in rounds:
                written = writer.write(pa.table(rows), key)
                self.tally += written.tally
                self.faults += [] if written.faults is None else written.faults.to_pylist()
            if mode == "replace":
                self.tally = writer.publish(allow_empty=allow_empty)

    @property
    def refused(self):
        return [position for position, fault in enumerate(self.faults) if fault]


def stored(url, columns="*"):
    return sql(url, f"SELECT {columns} FROM t ORDER BY 1")


def limited_user(url):
    """The URL of a new user who may read and change rows, but create nothing, not even a temporary table."""
    name = url.rpartition("/")[2]
    if url.startswith("mysql"):
        sql(url, f"CREATE USER {name}@localhost")
        sql(url, f"GRANT SELECT, INSERT, UPDATE, DELETE ON {name}.* TO {name}@localhost")
        return url.replace("root@", f"{name}@")
    sql(
        url,
        f"CREATE ROLE {name} LOGIN; REVOKE TEMP ON DATABASE {name} FROM PUBLIC;"
        f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {name}",
    )
    return url.replace("postgres@", f"{name}@")
