import re
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from pydantic import Field

from core.engine.context import StepRun
from core.engine.queries.gathering import ROW, database
from core.engine.settings import Columns
from core.engine.step import GatherOne
from core.engine.traits import Input, Needs, unchanged
from core.tables.spool import Spool
from core.tables.sql import quote
from core.tables.table import Table, fold, match_column


class Sort(GatherOne):
    """Order the rows. Ties keep their order, and missing values come last.

    It works on the rows of one run, unless a later step needs all of them. To keep the highest of each group,
    use `aggregate` with `max` or `arg_max`.
    """

    keeps_columns: ClassVar[bool] = True

    by: Columns = Field(
        min_length=1, title="Sort by", description="Columns, each with `desc` after it for the largest first."
    )

    def wire(self, step: str) -> Input:
        return Input(step, Needs.CHANGED_ROWS_AT_ONCE, carries=unchanged())

    def combine(self, inputs: list[Spool], run: StepRun) -> Iterator[Table]:
        [rows] = inputs
        order = ", ".join(_ordering(term, rows) for written in self.by for term in _terms(written, rows))
        shape = replace(rows.shape, is_sorted=True)
        with database(run, {"t": rows}) as db:
            for table in db.tables(f"SELECT * EXCLUDE {ROW} FROM t ORDER BY {order}, {ROW}", shape):
                rows.clear()  # All of it has been read by now, and the result can use its room on the disk.
                yield table


def _terms(written: str, rows: Spool) -> list[str]:
    """`site, at desc` is two terms, as in SQL, unless the comma is part of a column's name."""
    names_column = any("," in name and fold(name) in fold(written) for name in rows.columns)
    return [written] if names_column else [term.strip() for term in written.split(",")]


def _ordering(term: str, rows: Spool) -> str:
    name, direction = term, "ASC"
    if not match_column(term, rows.columns):
        if worded := re.fullmatch(r"(.+?)\s+(asc|desc)\s*", term, re.IGNORECASE):
            name, direction = worded[1], worded[2]
        elif term.startswith("-"):
            name, direction = term[1:], "DESC"
    [column] = rows.find([name if name in rows.columns else name.strip('"')])
    return f"{quote(column)} {direction} NULLS LAST"
