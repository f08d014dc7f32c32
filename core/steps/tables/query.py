from collections.abc import Iterator
from typing import Annotated

from pydantic import Field, field_validator

from core.engine.context import StepRun
from core.engine.queries.dates import with_local_dates
from core.engine.queries.expressions import tells_time
from core.engine.queries.gathering import database
from core.engine.queries.lists import with_lists
from core.engine.records.links import Link, Relation
from core.engine.settings import Names
from core.engine.step import GatherOne
from core.engine.traits import Input, KeyRule, Needs, Traits
from core.errors import PipedeckError
from core.roles import Role
from core.tables.spool import Spool
from core.tables.sql import parse_select, walk, with_bare_names
from core.tables.table import Shape, Table, fold

PREVIOUS = "input"


class Query(GatherOne):
    """Run one SELECT over other steps' tables, named by id. `input` is the step before. It can read no file."""

    sql: str = Field(description="A SELECT in DuckDB's SQL.")
    inputs: Annotated[Names, Role.INPUT] = Field(
        [], description="The steps to read; by default those that the SQL names."
    )
    key: Names = Field([], description="The columns that identify a row of the result.")

    @field_validator("sql")
    @classmethod
    def _is_one_select(cls, sql: str) -> str:
        sql = with_bare_names(sql, parse_select)
        if not _tables_in(sql):
            raise ValueError(f"the query reads no step; write FROM {PREVIOUS}, or FROM a step's id")
        return sql

    @property
    def _tables(self) -> list[str]:
        return self.inputs or _tables_in(self.sql)

    def wires(self, previous: str | None) -> list[Input]:
        before = self.input or previous
        if self._tables == [PREVIOUS] and not before:
            return []
        steps = [before if name == PREVIOUS and before else name for name in self._tables]
        return [Input(step, Needs.ALL_ROWS, link=Link(Relation.UNKNOWN)) for step in steps]

    @property
    def traits(self) -> Traits:
        return Traits(key=KeyRule.MAKES if self.key else KeyRule.DROPS, tells_time=tells_time(self.sql))

    def combine(self, inputs: list[Spool], run: StepRun) -> Iterator[Table]:
        if empty := [spool.step for spool in inputs if not spool.columns]:
            raise PipedeckError(f"{empty[0]} gave no rows, so its columns are unknown.", "Check that source.")
        tables = dict(zip(self._tables, inputs, strict=True))
        query = with_lists(self.sql, inputs, run)
        query = with_local_dates(query, (spool.schema for spool in inputs), run.zone.key)
        with database(run, tables, traced=False, in_order=True) as db:
            for table in db.tables(query, Shape()):
                if len(set(map(fold, table.columns))) < len(table.columns):
                    raise PipedeckError("Two columns of the result have one name.", "Rename one with AS.")
                yield table.with_shape(Shape(key=tuple(map(table.find, self.key))))


def _tables_in(sql: str) -> list[str]:
    nodes = list(walk(parse_select(sql)))
    own = {fold(entry["key"]) for node in nodes if "cte_map" in node for entry in node["cte_map"]["map"]}
    named = (node["table_name"] for node in nodes if node.get("type") == "BASE_TABLE")
    steps = (PREVIOUS if fold(name) == PREVIOUS else name for name in named if fold(name) not in own)
    return list(dict.fromkeys(steps))
