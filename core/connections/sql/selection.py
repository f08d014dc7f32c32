"""A table or a user's query, to which conditions can be added."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from copy import copy
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import Any

import pyarrow as pa

from core.connections.sql.database import Database, TableLayout
from core.connections.sql.reader import as_declared, as_short_floats, read_query
from core.errors import PipedeckError
from core.tables.table import find_column, match_column
from core.templates import render

ISO_DAY = r"^\d{4}-\d\d-\d\d"
SINCE, UNTIL = "pipedeck_since", "pipedeck_until"
_ENDING = re.compile(r";(?:[\s;]|--[^\n']*+)*+$")
_LEAST_UNIX_TIME = 10**8


class Selection:
    def __init__(self, database: Database, table: str | None, query: str | None) -> None:
        self.database, self.layout = database, TableLayout()
        if table:
            with database.explaining("read from"):
                self._source = database.locate(table)
                self.layout = database.layout(self._source)
            if not self.layout.columns:
                raise PipedeckError(f"There is no table {table} in {database.label}.", "Check its name.")
            self._whole = f"SELECT * FROM {self._source}"
        else:
            rendered = render(str(query), {"since": SINCE, "until": UNTIL}.__getitem__)
            # People put quotes around a time, but these are bound values.
            rendered = re.sub(rf"""(['"])({SINCE}|{UNTIL})\1""", r"\2", rendered)
            self._whole = _ENDING.sub("", rendered.strip())
            self._source = f"(\n{self._whole}\n) AS q"  # On lines of its own, as it may end in a comment.

    @property
    def primary_key(self) -> tuple[str, ...]:
        key = next(iter(self.layout.unique_keys), frozenset())
        columns = [column for column in self.layout.columns if column.name in key]
        always_there = all(column.required or column.automatic for column in columns)
        return tuple(column.name for column in columns) if always_there and len(columns) == len(key) else ()

    def through(self, database: Database) -> "Selection":
        """The same, by another connection."""
        other = copy(self)
        other.database = database
        return other

    def column(self, name: str) -> str:
        return find_column(name, self._first_row.column_names)

    def rows(
        self, condition: str = "", values: Mapping[str, Any] | None = None, order: Sequence[str] = ()
    ) -> Iterator[pa.Table]:
        where = f" WHERE {condition}" if condition else ""
        ordered = f" ORDER BY {self.database.listed(order)}" if order else ""
        return self._read(where + ordered, values or {})

    def first_rows(self, count: int) -> pa.Table:
        batches = self._read(f" LIMIT {count}", {})
        return as_declared(pa.concat_tables(batches, promote_options="permissive"), self.layout)

    def counts(self, conditions: Sequence[str], among: str, values: Mapping[str, Any]) -> list[int]:
        """How many rows meet each condition, of those that meet `among`."""
        sums = (f"count(CASE WHEN {each} THEN 1 END) AS n{number}" for number, each in enumerate(conditions))
        [counted] = read_query(
            self.database, f"SELECT {', '.join(sums)} FROM {self._source} WHERE {among}", values
        )
        return [int(column[0].as_py()) for column in counted.columns]

    def has(self, condition: str, values: Mapping[str, Any]) -> bool:
        query = f"SELECT 1 AS found FROM {self._source} WHERE {condition} LIMIT 1"
        [found] = read_query(self.database, query, values)
        return bool(found.num_rows)

    def around(self, time: Sequence[str], since: datetime, until: datetime) -> Iterator[pa.Table]:
        """At least the rows of this window, in the order of their key, which tells a repeated hour apart."""
        if SINCE in self._whole or UNTIL in self._whole:
            return self._asked(_whole_days(since, until))
        name = match_column(time[0], self._first_row.column_names) if len(time) == 1 else None
        bounds = name and _bounds_like(self._example(name), since, until)
        if not (name and bounds):
            return self.rows(order=self.primary_key)
        return self.rows(f"{self.database.quote(name)} BETWEEN {SINCE} AND {UNTIL}", bounds, self.primary_key)

    def _read(self, ending: str, values: Mapping[str, Any]) -> Iterator[pa.Table]:
        database, source = self.database, self._source
        with database.explaining("read from"):
            selected, floats = database.unrounded(source, values)
            if floats and not (ending or self.layout.columns):
                source = f"(\n{database.in_order(self._whole, values)}\n) AS q"
        query = f"SELECT {selected} FROM {source}{ending}" if ending or floats else self._whole
        with closing(read_query(database, query, values)) as batches:
            for rows in batches:
                yield as_short_floats(rows, floats)

    def _asked(self, days: dict[str, Any]) -> Iterator[pa.Table]:
        found = 0
        for rows in self.rows(values=days):
            found += rows.num_rows
            yield rows
        if not found and self._compares_numbers():
            raise PipedeckError(
                "The query compares {{ since }} or {{ until }} with numbers, but they are dates.",
                "Leave that condition out, and name the `time` column as `cursor`.",
            )

    def _compares_numbers(self) -> bool:
        """SQLite and MySQL compare a Unix time with a date without complaint, and never find a row."""
        with suppress(PipedeckError):
            any_date, any_number = {SINCE: "1000-01-01", UNTIL: "9999-01-01"}, {SINCE: 0, UNTIL: 2**62}
            return not self.has("1 = 1", any_date) and self.has("1 = 1", any_number)
        return False

    def _example(self, name: str) -> Any:
        return self._first_row[name][0].as_py() if self._first_row.num_rows else None

    @cached_property
    def _first_row(self) -> pa.Table:
        [row] = read_query(self.database, f"SELECT * FROM {self._source} LIMIT 1", {})
        return row


def _bounds_like(example: Any, since: datetime, until: datetime) -> dict[str, Any] | None:
    """The window in a form that the column compares with. None if its values do not sort by time."""
    match example:
        case datetime() if example.tzinfo:
            return {SINCE: since, UNTIL: until}
        case date():
            return _whole_days(since, until)
        case str() if re.match(ISO_DAY, example):
            return _whole_days(since, until)
        case int() | float() if _LEAST_UNIX_TIME < example < 1.9 * 10**9:
            # Larger numbers could be milliseconds, or digits such as 2026030112.
            return {SINCE: int(since.timestamp()), UNTIL: int(until.timestamp()) + 1}
    return None


def _whole_days(since: datetime, until: datetime) -> dict[str, Any]:
    """Wide enough for a column in any zone, and right however its text goes on after the date."""
    return {SINCE: str((since - timedelta(days=1)).date()), UNTIL: str((until + timedelta(days=2)).date())}
