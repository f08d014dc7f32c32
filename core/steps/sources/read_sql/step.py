from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from typing import Self

import pyarrow as pa
from pydantic import ConfigDict, Field, model_validator

from core.connections.sql.reader import as_declared
from core.engine.context import Mode, StepRun
from core.engine.database_url import DatabaseUrl, address_of, open_database
from core.engine.step import Checkpoint
from core.engine.traits import KeyRule, Reads, Traits
from core.formats.raw import Hints, RawRows
from core.history.provenance import new_answer
from core.intake.typed_source import Intake, TypedSource
from core.intake.windows import Calendar, Start, WindowSettings
from core.progress.polling import Poll
from core.progress.positions import Positions
from core.sensors.readings import within
from core.steps.sources.read_sql.cursor import Cursor
from core.steps.sources.read_sql.late_rows import LONGEST_COMMIT
from core.steps.sources.read_sql.selection import Selection
from core.tables.table import Table, fold
from core.tables.window import Window
from core.templates import names_in

ALL_TIME = Window(datetime(1000, 1, 2, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC))


class ReadSql(TypedSource):
    """Read a table, or the answer to a query, from SQLite, PostgreSQL, MySQL or MariaDB.

    Without a `cursor`, every run reads every row.
    """

    model_config = ConfigDict(serialize_by_alias=True)

    url: DatabaseUrl
    table: str | None = Field(None, description="The table or view to read; on a server, also schema.table.")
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
    def traits(self) -> Traits:
        return replace(
            super().traits,
            address=f"{address_of(self.url)} {self.table or 'query'}",
            key=KeyRule.MAKES if self.time or self.table or self.key else KeyRule.DROPS,
            reads=Reads.EITHER if self.cursor or self._is_asked_by_time else Reads.ALL,
            has_window=bool(self.time),
        )

    @property
    def _is_asked_by_time(self) -> bool:
        if self.cursor:
            return [fold(self.cursor)] == list(map(fold, self.time))
        return any(names_in(self.query))

    def read(self, run: StepRun) -> Iterator[Table | Checkpoint]:
        with closing(open_database(self.url, run, create=False)) as database:
            reading = _Reading(self, run, Selection(database, self.table, self.query))
            positions = Positions(run)
            if self._is_asked_by_time and not (run.window or run.mode is Mode.ALL):
                start = self.beginning or ALL_TIME.since
                asking = {"start": start, "timezone": self.timezone, "overlap": LONGEST_COMMIT}
                reach = Calendar(WindowSettings.model_validate(asking), run).reach(sliced=False)
                poll = Poll(run, reach, positions, "", dict(positions.known))
                yield from poll.read(lambda since, until: reading.between(Window(since, until)))
                return
            for table in reading.once():
                positions.advance(table)
                yield table


class _Reading:
    def __init__(self, step: ReadSql, run: StepRun, selection: Selection) -> None:
        self._step, self._run, self._selection = step, run, selection
        self._intake = Intake(step, run)
        self._place = f"{step.table or 'a query'} in {selection.database.label}"
        self._count = 0

    def once(self) -> Iterator[Table]:
        step, run = self._step, self._run
        if run.window or any(names_in(step.query)):
            return self.between(run.window or ALL_TIME)
        if step.cursor and run.mode is not Mode.ALL:
            local_now = run.now().astimezone(run.workspace.timezone)
            return self._read_on(Cursor(self._selection, step.cursor, run, local_now))
        return self._typed(self._selection.rows())

    def _read_on(self, cursor: Cursor) -> Iterator[Table]:
        answer = new_answer()
        for table in self._typed(cursor.read()):
            self._run.provenance.describe(self._place, replace(answer, is_delivered=cursor.is_delivered))
            yield table

    def between(self, window: Window) -> Iterator[Table]:
        batches = self._selection.around(self._step.time, window.since, window.until)
        return (within(table, window) for table in self._typed(batches, window.since))

    def _typed(self, batches: Iterable[pa.Table], not_before: datetime | None = None) -> Iterator[Table]:
        key = self._selection.primary_key
        for rows in batches:
            numbers = pa.arange(self._count + 1, self._count + 1 + rows.num_rows)
            self._count += rows.num_rows
            raw = RawRows(as_declared(rows, self._selection.layout), numbers, Hints(typed=True))
            table = self._intake.take(raw, self._place, not_before)
            # A time alone is a poor key for a table that has one of its own: rows may share a time.
            if key and not self._step.series and set(key) <= set(table.columns):
                table = table.with_shape(replace(table.shape, key=key))
            yield table
