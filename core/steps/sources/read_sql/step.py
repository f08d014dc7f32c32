from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Annotated, Self

import pyarrow as pa
from pydantic import ConfigDict, Field, model_validator

from core.connections.sql.reader import as_declared
from core.connections.sql.selection import Selection
from core.engine.context import Mode, StepRun
from core.engine.database_url import DatabaseStep, DatabaseUrl, address_of, open_database
from core.engine.state import Kind
from core.engine.step import Checkpoint
from core.engine.traits import KeyRule, Reads, Traits
from core.formats.raw import Hints, RawRows
from core.history.provenance import new_answer
from core.intake.typed_source import Intake, TypedSource
from core.intake.windows import Start, WindowClock, WindowSettings
from core.progress.polling import Poll
from core.progress.positions import Positions
from core.roles import Role
from core.sensors.readings import within
from core.sensors.series import ASKED
from core.steps.sources.read_sql.rising import RisingColumn, asked_of
from core.tables.table import Table, fold
from core.tables.window import Window
from core.templates import names_in

ALL_TIME = Window(datetime(1000, 1, 2, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC))
_LONGEST_COMMIT = timedelta(hours=1)


class ReadSql(TypedSource, DatabaseStep):
    """Read a table, or the answer to a query, from SQLite, PostgreSQL, MySQL or MariaDB.

    Without a `cursor`, every run reads every row.

    - The `url` is as for `write_sql`. A query is one SELECT, and runs read-only, in a session whose zone is
      UTC.
    - The key is the series and the time, or else the table's primary key.
    - Rows with no value in the `cursor` are read every time. A `cursor` that is the `time` column reads from
      an hour before the series' positions.
    - So do {{ since }} and {{ until }}. They are bound as dates, a day or two wider than needed, and the rows
      are then trimmed by `time`.
    - To notice late rows, those of the last week are counted once an hour, and the last 10,000 in each poll.
    - Columns keep their types, but a decimal of over 38 digits becomes text, as does a date or an exact
      decimal column that holds `infinity`. NaN is a missing value.
    - A time with no zone is in the step's `timezone`, except in a MySQL `table` whose column has the comment
      `UTC`.
    """

    model_config = ConfigDict(serialize_by_alias=True)

    url: DatabaseUrl
    table: Annotated[str | None, Role.PICKED] = Field(
        None, description="The table or view to read; on a server, also schema.table."
    )
    query: str | None = Field(
        None,
        description="A SELECT, in place of a table. With a `time`, it may use {{ since }} and {{ until }}.",
    )
    cursor: str | None = Field(
        None, description="A column that only rises, such as an id or the time. Each run reads on from there."
    )

    beginning: Start | None = Field(
        None,
        alias="start",
        description="When asked by time, how far back the first run goes: a duration or a timestamp. "
        "By default, all the way.",
    )

    @model_validator(mode="after")
    def _asks_for_one_thing(self) -> Self:
        if bool(self.table) == bool(self.query):
            raise ValueError("give either `table` or `query`")
        names = set(names_in(self.query))
        if unknown := names - {"since", "until"}:
            raise ValueError(
                f"a query can use {{{{ since }}}} and {{{{ until }}}}, but not {{{{ {min(unknown)} }}}}; "
                "for a rising column, leave its condition out and name it as `cursor`"
            )
        if names and not (self.time and self._is_asked_by_time):
            raise ValueError("a query that is asked by time needs `time`, and no other column as `cursor`")
        if self.beginning and not self._is_asked_by_time:
            raise ValueError("`start` needs the `time` column as `cursor`, or {{ since }} in the query")
        return self

    @property
    def place_on_server(self) -> str:
        return self.table or ""

    @property
    def traits(self) -> Traits:
        return replace(
            super().traits,
            address=f"{address_of(self.url)} {self.table or 'query'}",
            key=KeyRule.MAKES if self.time or self.table or self.key else KeyRule.DROPS,
            reads=Reads.EITHER if self.cursor or self._is_asked_by_time else Reads.ALL,
            has_window=bool(self.time),
            is_purged=True,
        )

    @property
    def _is_asked_by_time(self) -> bool:
        if self.cursor:
            return [fold(self.cursor)] == list(map(fold, self.time))
        return any(names_in(self.query))

    def read(self, run: StepRun) -> Iterator[Table | Checkpoint]:
        with closing(open_database(self.url, run, create=False)) as database:
            reading = _Reading(self, run, Selection(database, self.table, self.query))
            if run.window or (run.mode is Mode.ALL and any(names_in(self.query))):
                yield from map(reading.noted, reading.between(run.window or ALL_TIME))
            elif run.mode is Mode.ALL or self.traits.reads is Reads.ALL:
                yield from map(reading.noted, reading.all_rows())
            elif self._is_asked_by_time:
                yield from reading.poll()
            else:
                yield from reading.read_on()


class _Reading:
    def __init__(self, step: ReadSql, run: StepRun, selection: Selection) -> None:
        self._step, self._run, self.selection = step, run, selection
        self._intake, self._positions = Intake(step, run), Positions(run)
        self._place = f"{step.table or 'a query'} in {selection.database.label}"
        self._count = 0

    def poll(self) -> Iterator[Table | Checkpoint]:
        step, run, known = self._step, self._run, dict(self._positions.known)
        # A source that was read whole until now must give its history all of those rows.
        was_read_whole = known and ASKED not in run.state[Kind.POSITION] and not run.state[Kind.CURSOR]
        start = ALL_TIME.since if was_read_whole else step.beginning or ALL_TIME.since
        asking = {"start": start, "timezone": step.timezone, "overlap": _LONGEST_COMMIT}
        reach = WindowClock(WindowSettings.model_validate(asking), run).reach(sliced=False)
        started = run.now()

        def fetch(since: datetime, until: datetime) -> Iterator[Table]:
            """Asked only up to now, a table would hide a clock that is ahead."""
            return self.between(Window(since, until + step.max_future if until >= started else until))

        return Poll(run, reach, self._positions, "", known, fetch).read()

    def read_on(self) -> Iterator[Table | Checkpoint]:
        step, run = self._step, self._run
        assert step.cursor
        reconnect = partial(open_database, step.url, run, create=False)
        rising = RisingColumn(
            self.selection, step.cursor, run, lambda rows: self.noted(self.typed(rows)), reconnect
        )
        # Behind an id no edit is passed on, so a known id with other values belongs to another row.
        is_key = self.selection.primary_key == (rising.name,) and not (step.key or step.series)
        return rising.read(self._place, may_correct=not is_key)

    def all_rows(self) -> Iterator[Table]:
        self._begin_answer()
        return map(self.typed, self.selection.rows())

    def _begin_answer(self) -> None:
        self._run.provenance.describe(self._place, new_answer(asked_of(self.selection, self._step.cursor)))

    def between(self, window: Window) -> Iterator[Table]:
        self._begin_answer()
        batches = self.selection.around(self._step.time, window.since, window.until)
        return (within(self.typed(rows, window.since), window) for rows in batches)

    def noted(self, table: Table) -> Table:
        self._positions.advance(table)
        return table

    def typed(self, rows: pa.Table, not_before: datetime | None = None) -> Table:
        numbers = pa.arange(self._count + 1, self._count + 1 + rows.num_rows)
        self._count += rows.num_rows
        raw = RawRows(as_declared(rows, self.selection.layout), numbers, Hints(typed=True))
        table, key = self._intake.take(raw, self._place, not_before), self.selection.primary_key
        # A time alone is a poor key for a table that has one of its own: rows may share a time.
        if key and not self._step.series and set(key) <= set(table.columns):
            table = table.with_shape(replace(table.shape, key=key))
        return table
