from dataclasses import replace
from functools import partial
from typing import Annotated

from pydantic import Field

from core.engine.context import StepRun
from core.engine.database_url import DatabaseStep, DatabaseUrl, address_of, open_database, sqlite_file
from core.engine.step import Writer
from core.engine.traits import Traits
from core.roles import Role
from core.targets.rehearsal import FileRehearsal
from core.targets.sql_writer import SqlRehearsal, SqlWriter
from core.targets.table_target import TableTarget


class WriteSql(TableTarget, DatabaseStep):
    """Write the rows to a table in SQLite, PostgreSQL, MySQL or MariaDB.

    The table is made with its key, and gains new columns as they appear. A row with a value that the
    table would round or cut is rejected.

    **Servers**

    - SQLite 3.34 or later: `sqlite:///relative.db` or `sqlite:////absolute/path.db`. A new file is in WAL
      mode, so readers never block a load; on a network share, make the file yourself first.
    - PostgreSQL takes any libpq option, such as `?sslmode=require`. The URL may name a pooler such as
      PgBouncer in transaction mode.
    - MySQL 8 or later and MariaDB take `unix_socket`, `ssl_ca`, `ssl_cert`, `ssl_key`, `ssl_verify_cert` and
      `ssl_verify_identity`. With any `ssl_` option, TLS is required, and the certificate and the host name
      are checked, against `ssl_ca` or else the system's authorities. `ssl_verify_identity=false` skips the
      name, and `ssl_verify_cert=false` both.

    **Rights.** An error names one that is missing. If row-level security keeps a row from being updated or
    deleted, the run fails.

    - To upsert or append: `SELECT`, `INSERT` and `UPDATE`. To replace: `DELETE` too.
    - To make the table, or add a column or a unique index: `CREATE` on the schema, and to own the table. In
      MySQL: `CREATE`, `ALTER` and `INDEX`.
    - To write over 100 MB in one round or replacement: to create temporary tables. In MySQL that is 4 MB, and
      in MariaDB before 10.6 any amount.

    **Tables that it makes**

    | Values | SQLite | PostgreSQL | MySQL, MariaDB |
    |---|---|---|---|
    | Whole numbers | `INTEGER` | `bigint` | `bigint` |
    | Decimals; exact ones | `REAL`; `NUMERIC` | `double precision`; `numeric` | `double`; `decimal` |
    | Text | `TEXT` | `text` | `longtext`, compared exactly |
    | Times, in UTC | `TIMESTAMP` | `timestamptz` | `datetime(6)`, with the comment `UTC` |
    | Lists and objects | JSON in `TEXT` | `jsonb` | JSON in `longtext` |

    NaN is stored as NULL. SQLite's times are spelled `2026-03-01 12:00:00.000000Z`. On a server, a column
    that has had no value yet is added with its first one. In MySQL, a key's text columns share 760
    characters, and where a primary key is required, a table without a key gets an invisible one.

    **Tables that exist already**

    - Columns match whatever their letter case. The target may be a view that the database can update.
    - A row is rejected if the table would reinterpret a value, such as `007` in an integer column or an
      unknown label in an enum, or if it lacks a `NOT NULL` value. Any other constraint that it breaks, such
      as a foreign key, fails the run.
    - A row is rejected if the table's collation takes its key for another row's, as `P1` for `p1`. A
      replacement may respell a key.
    - A column of whole numbers becomes one of decimals when a decimal arrives. PostgreSQL's views of it are
      made again, with their owners, grants and comments. A materialized view, or a view with triggers, fails
      the run until you change the column's type. In a `STRICT` table of SQLite, the row is rejected instead.
    - A generated column is left to the table. An identity column takes the values that it is given, and its
      sequence does not move.
    - An upsert, or an append with a `key`, adds a unique index on the key if there is none. If the table
      holds a key twice, the run fails and names it.
    - A time column without a zone gets UTC. In SQLite, a time in the key is spelled as the table's other
      times are.
    - `replace` changes the rows in one transaction and keeps the table, with its indexes, views and grants.
      Rows that stay under a key of the table's are not deleted, so no foreign key cascades from them. Without
      such a key, a replacement that would cascade fails. A column that is no longer given stays, empty,
      unless the database fills it in.
    """

    url: DatabaseUrl
    table: Annotated[str, Role.PICKED] = Field(
        min_length=1, description="The table's name; on a server, also schema.table."
    )

    @property
    def traits(self) -> Traits:
        return replace(super().traits, address=f"{address_of(self.url)} {self.table}")

    @property
    def place_on_server(self) -> str:
        return self.table

    def open(self, run: StepRun) -> Writer:
        # Connecting now makes a wrong url fail the run even when there is nothing to write.
        return SqlWriter(self, run, open_database(self.url, run, create=True), self.table)

    def rehearse(self, run: StepRun) -> Writer:
        file = sqlite_file(self.url, run)
        if file and not file.exists():
            return FileRehearsal(self, file)
        return SqlRehearsal(self, run, partial(open_database, self.url, run, create=False), self.table)
