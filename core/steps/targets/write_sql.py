from dataclasses import replace
from functools import partial

from pydantic import Field

from core.engine.context import StepRun
from core.engine.database_url import DatabaseStep, DatabaseUrl, address_of, open_database, sqlite_file
from core.engine.step import Writer
from core.engine.traits import Traits
from core.targets.rehearsal import FileRehearsal
from core.targets.sql_writer import SqlRehearsal, SqlWriter
from core.targets.table_target import TableTarget


class WriteSql(TableTarget, DatabaseStep):
    """Write the rows to a table in SQLite, PostgreSQL, MySQL or MariaDB.

    The table is made with its key, and gains new columns as they appear. A row with a value that the
    table would round or cut is rejected.
    """

    url: DatabaseUrl
    table: str = Field(min_length=1, description="The table's name; on a server, also schema.table.")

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
