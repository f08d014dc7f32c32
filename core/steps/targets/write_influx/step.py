import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, ClassVar, Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from core.connections.influx.server import InfluxServer, InfluxSettings
from core.connections.model import Connected
from core.engine.context import StepRun
from core.engine.http_client import address_of, client_for
from core.engine.settings import Columns
from core.engine.step import Target, Writer
from core.engine.traits import KeyRule, Repeat, Traits
from core.errors import PipedeckError
from core.formats.raw import contiguous
from core.roles import Role
from core.steps.targets.write_influx.lines import UNWRITABLE, spell_lines
from core.tables.counts import Counts
from core.tables.spelling import is_moment
from core.tables.table import Table
from core.targets.keys import key_columns
from core.words import counted

_REQUESTS_AT_ONCE = 3
_NOT_STORED = "cannot be stored in InfluxDB"


class WriteInflux(Connected, InfluxSettings, Target):
    """Write the rows as points to InfluxDB 1, 2 or 3.

    The key's other columns are tags, and the rest are fields. Every number is written as a float. A missing
    value is left out, and a line that the server refuses is a reject.

    The database must exist. A line break in text becomes a space, and a row with no field is left out. A
    column `time` that is not the point's time is written as `time_`. The server does not say what it had, so
    every point that is sent counts as new.
    """

    kinds: ClassVar[tuple[str, ...]] = ("influxdb", "http")

    measurement: str = Field(min_length=1, description="The measurement's name; in version 3, the table's.")
    key: Columns = Field([], description="The columns that identify a point; by default the input's key.")
    tags: Columns = Field([], description="More columns to write as tags. They must never change for a key.")
    time: Annotated[str | None, Role.COLUMNS] = Field(
        None, description="The column with each point's time; by default the input's."
    )
    batch: int = Field(5_000, ge=1, le=100_000, description="The most lines in one request.")

    @model_validator(mode="after")
    def _names_one_place(self) -> Self:
        if bool(self.database) == bool(self.bucket):
            raise ValueError("give either `database`, for version 1 or 3, or `bucket`, for version 2")
        # The server would take a line that starts with # for a comment, and store nothing.
        if re.search(rf"^[#\s]|\{{\{{|{UNWRITABLE}", self.measurement):
            raise ValueError(
                "a measurement cannot start with # or a space, end with a backslash, or hold a line break or {{"
            )
        return self

    @property
    def traits(self) -> Traits:
        place = [address_of(self.url), self.bucket or self.database, self.retention_policy, self.measurement]
        return Traits(
            address=" ".join(filter(None, place)),
            key=KeyRule.KEEPS if self.key else KeyRule.NEEDS,
            on_repeat=Repeat.MERGES,
            takes_corrections=True,
            overlays=True,
            tags=tuple(self.tags),
            own_key=tuple(self.key),
            relies_on_key=not self.key,
        )

    @property
    def place_on_server(self) -> str:
        return f"bucket {self.bucket}" if self.bucket else f"database {self.database}"

    def open(self, run: StepRun) -> Writer:
        return _PointWriter(self, run)

    def rehearse(self, run: StepRun) -> Writer:
        return _Rehearsal(self, run)


class _PointWriter(Writer):
    def __init__(self, step: WriteInflux, run: StepRun) -> None:
        self._step, self._run = step, run
        self._client = client_for(step, run)
        self._server = InfluxServer(step, self._client)

    def write(self, table: Table) -> Counts:
        points, lines = self._points(table)
        size, refused = self._step.batch, dict[int, str]()
        # Under the step's own key two rows may be one point, and then the later must arrive later.
        with ThreadPoolExecutor(1 if self._step.key else _REQUESTS_AT_ONCE) as threads:
            starts = range(0, len(lines), size)
            for found in threads.map(lambda start: list(self._send(lines.slice(start, size), start)), starts):
                refused.update(found)
        reasons = [f"{_NOT_STORED}: {reason}" for reason in refused.values()]
        self._run.rejects.add(points.take(pa.array(list(refused), pa.int64())), reasons)
        return Counts(new=len(points) - len(refused))

    def finish(self) -> Counts:
        self._client.close()
        return Counts()

    def abort(self) -> None:
        self._client.close()

    def _points(self, table: Table) -> tuple[Table, pa.Array]:
        """The rows that make a point, and their lines."""
        step, time = self._step, self._time_of(table)
        tags = {*key_columns(step.key, table, upsert=True), *map(table.find, step.tags)} - {time}
        lines, faults = spell_lines(table.data, step.measurement, time, list(tags))
        table, lines = self._run.rejects.sift(table, faults, _NOT_STORED), lines.filter(faults.is_null())
        if lines.null_count:
            self._run.log.count("without_values", lines.null_count)
            self._run.log.info(f"left out {counted(lines.null_count, 'row')} with no value")
            table, lines = table.filter(lines.is_valid()), lines.drop_null()
        return table, contiguous(lines)

    def _time_of(self, table: Table) -> str:
        time = table.find(self._step.time) if self._step.time else table.shape.time
        if time is None or not is_moment(table.data[time].type):
            problem = f"{time} does not hold times" if time else "These rows have no time"
            raise PipedeckError(f"{problem}, and each point needs one.", "Set `time` on the source.")
        return time

    def _send(self, lines: pa.Array, start: int) -> Iterator[tuple[int, str]]:
        """Give the number of each line that is refused, and why. The server names none, so halving finds them."""
        self._run.check_stop()
        content = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()
        if (refusal := self._server.write(content.to_pybytes())) is None:
            return
        if len(lines) in (1, refusal.dropped):
            yield from ((start + offset, refusal.reason) for offset in range(len(lines)))
            return
        half = len(lines) // 2
        yield from self._send(lines.slice(0, half), start)
        yield from self._send(lines.slice(half), start + half)


class _Rehearsal(_PointWriter):
    def write(self, table: Table) -> Counts:
        self._points(table)
        return Counts()

    def finish(self) -> Counts:
        self._server.try_writing()
        return super().finish()
