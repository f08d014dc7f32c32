import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import Annotated, ClassVar, Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from core.connections.influx.measurement import Measurement
from core.connections.influx.server import InfluxServer, InfluxSettings
from core.connections.model import Connected
from core.engine.context import StepRun
from core.engine.http_client import address_of, client_for
from core.engine.settings import Columns
from core.engine.step import Holding, Target, Writer
from core.engine.traits import KeyRule, Repeat, Traits
from core.errors import PipedeckError
from core.history.superseded import LEFTOVERS, SPARED
from core.roles import Role
from core.steps.targets.write_influx.comparing import other_versions
from core.steps.targets.write_influx.erasing import Eraser, SharedSeries
from core.steps.targets.write_influx.ledger import Ledger
from core.steps.targets.write_influx.lines import UNWRITABLE, Points
from core.steps.targets.write_influx.witness import Witness
from core.tables.counts import Counts
from core.tables.matching import among_rows
from core.tables.spelling import is_moment
from core.tables.table import Table
from core.targets.keys import key_columns
from core.words import counted

_REQUESTS_AT_ONCE = 3
_NOT_STORED = "cannot be stored in InfluxDB"
_FORMER_KEY = "former key"
_HOW_TO_ERASE = (
    "Each run tries to erase them, for which the login must be allowed to read and delete. "
    "Version 3 deletes no points: fill a new measurement with `pipedeck replay`, or dismiss the problem."
)


class WriteInflux(Connected, InfluxSettings, Target):
    """Write the rows as points to InfluxDB 1, 2 or 3.

    The key's other columns are tags, and the rest are fields. Every number is written as a float. A missing
    value is left out, and a line that the server refuses is a reject.

    The database must exist. A line break in text becomes a space, and a row with no field is left out. A
    column `time` that is not the point's time is written as `time_`. The server does not say what it had, so
    a point that the step sends again counts as changed.

    When a row loses a value or changes a tag, the step erases what it wrote before. That needs the right to
    read, and in version 2 InfluxQL access. So do noticing that points have gone, and comparing them after a
    restore.
    """

    kinds: ClassVar[tuple[str, ...]] = ("influxdb", "http")

    measurement: str = Field(min_length=1, description="The measurement's name; in version 3, the table's.")
    key: Columns = Field([], description="The columns that identify a point; by default the input's key.")
    tags: Columns = Field([], description="More columns to write as tags.")
    time: Annotated[str | None, Role.COLUMNS] = Field(
        None, description="The column with each point's time; by default the input's."
    )
    batch: int = Field(5_000, ge=1, le=100_000, description="The most lines in one request.")
    erase_shared: Annotated[bool, Role.TRANSPORT] = Field(
        False,
        description="Erase old values also in a series that holds another writer's. Those are read first and "
        "written back, but one that arrives for the same times during the deletion is lost.",
    )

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
        return Traits(
            address=f"{address_of(self.url)} {self.place}",
            key=KeyRule.KEEPS if self.key else KeyRule.NEEDS,
            on_repeat=Repeat.MERGES,
            takes_corrections=True,
            can_delete=True,
            own_key=tuple(self.key),
            relies_on_key=not self.key,
        )

    @property
    def place(self) -> str:
        return " ".join(filter(None, [self.bucket or self.database, self.retention_policy, self.measurement]))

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
        self._time, self._key, self._has_repeated = "", list[str](), False

    def holds(self, last_key: pa.Table | None) -> Holding:
        with suppress(PipedeckError):
            return self._witness.holding()
        self._server.try_writing()  # It fails the run if the server is down, or lacks the database.
        with suppress(PipedeckError):
            return self._witness.holding()
        return Holding.AS_WRITTEN  # The login may only write.

    def differing(self, table: Table) -> Table | None:
        name, (time, key, tags) = self._step.measurement, self._layout(table)
        table = table.filter(Points(table.data, name, time, tags).faults().is_null())
        points = Points(table.data, name, time, tags)
        try:
            found = other_versions(Measurement(self._server, name), name, points, key, tags)
        except PipedeckError as error:
            self._run.log.warn(f"its points cannot be compared with the history: {error.message}")
            return None
        # If such a row is written after all, it takes the place of these, which a restored ledger may not know.
        if len(found):
            self._ledger.enter(found, sorted(key), self.attempt, may_repeat=True)
        own = pa.table({"time": points.times(), "key": points.series(key)})
        return table.filter(among_rows(own, found.select(["time", "key"])))

    def write(self, table: Table) -> Counts:
        table, time, key, tags = self._writable(table)
        self._time, points = time, Points(table.data, self._step.measurement, time, tags)
        self._key, series = sorted(key), points.series(tags)
        keys = series if key == tags else points.series(key)
        entries = pa.table(
            {"time": points.times(), "key": keys, "series": series, "fields": points.field_names()}
        )
        standing = self._ledger.enter(entries, self._key, self.attempt, may_repeat=bool(self._step.key))
        has_value = pc.not_equal(entries["fields"], "").combine_chunks()
        if blank := has_value.false_count:
            self._run.log.count("without_values", blank)
            self._run.log.info(f"left out {counted(blank, 'row')} with no value")
        # The server takes a batch of few series much faster. The sort keeps the order within a point.
        order = pc.sort_indices(keys.dictionary_encode().indices)
        refused = self._send_all(
            table.data.combine_chunks(), tags, series, order.filter(has_value.take(order))
        )
        places = pa.array(sorted(refused), pa.int64())
        self._run.rejects.add(table.take(places), [f"{_NOT_STORED}: {refused[at]}" for at in sorted(refused)])
        is_taken = pc.invert(pc.is_in(pa.arange(0, len(table)), places))
        self._ledger.confirm(entries.filter(pc.and_(is_taken, standing["has_rivals"])))
        self._witness.note(entries.filter(pc.and_(is_taken, has_value)))
        changed = pc.sum(pc.and_(is_taken, standing["is_known"]), min_count=0).as_py()
        new = pc.sum(pc.and_not(pc.and_(is_taken, has_value), standing["is_known"]), min_count=0).as_py()
        return Counts(new=new, changed=changed)

    def write_again(self, table: Table) -> Counts:
        self._has_repeated = True
        return self.write(table)

    def delete(self, keys: pa.Table) -> int:
        moments = (field.name for field in keys.schema if is_moment(field.type))
        time = self._time or next(moments, "")
        points = Points(keys, self._step.measurement, time, ())
        wanted = {"key": points.series(set(keys.column_names) - {time})}
        if time in keys.column_names:
            wanted["time"] = points.times()
        count = self._ledger.withdraw(pa.table(wanted))
        self._erase_leftovers()
        return count

    def finish(self) -> Counts:
        self._ledger.merge()
        if self._has_repeated:
            self._settle_former_keys()
        self._erase_leftovers()
        self._client.close()
        return Counts()

    def abort(self) -> None:
        self._client.close()

    @cached_property
    def _ledger(self) -> Ledger:
        return Ledger(self._run, self._step.place)

    @cached_property
    def _witness(self) -> Witness:
        measurement = Measurement(self._server, self._step.measurement)
        return Witness(self._run, self._step.traits.address, measurement, self._ledger)

    def _settle_former_keys(self) -> None:
        """No row tells which old point it stands for, so only a replay of everything can prune them."""
        replay, twins = self._run.assignment.replay, self._ledger.under_other_keys(self._key)
        if twins and not (replay and replay.prune and replay.window is None):
            message = f"InfluxDB also has {counted(len(twins), 'point')} under the tags of a former key"
            hint = "Delete them with `pipedeck replay NAME --prune`, or dismiss this."
            self._run.problems.report(_FORMER_KEY, message, hint, len(twins))
            return
        if twins:
            self._ledger.withdraw(twins)
            self._ledger.save()
        self._run.problems.clear(_FORMER_KEY)

    def _erase_leftovers(self) -> None:
        """After the writing, so that a server that cannot delete still gets every row."""
        eraser = Eraser(self._server, self._step.measurement, self._ledger, self._run)
        eraser.write_back()
        if (successors := self._ledger.successors()) is not None:
            leftovers = list(self._ledger.leftovers(successors))
            try:
                eraser.erase(leftovers, self._step.erase_shared)
            except PipedeckError as error:
                count = sum(len(leftover.times) for leftover in leftovers)
                message = f"InfluxDB keeps an old value or tag of up to {counted(count, 'point')}"
                if self._ledger.shelf.parts(SPARED):
                    message += ", and may lack their other values until a run writes them back"
                hint = error.hint if isinstance(error, SharedSeries) else _HOW_TO_ERASE
                self._run.problems.report(LEFTOVERS, message, hint, count)
                raise PipedeckError(f"{message}. {error.message}", hint) from error
            self._ledger.settle(successors)
        self._run.problems.clear(LEFTOVERS)

    def _layout(self, table: Table) -> tuple[str, set[str], set[str]]:
        """The rows' time, the tags of their key, and all of their tags."""
        step, time = self._step, self._time_of(table)
        key = set(key_columns(step.key, table, upsert=True)) - {time}
        return time, key, {*key, *map(table.find, step.tags)} - {time}

    def _writable(self, table: Table) -> tuple[Table, str, set[str], set[str]]:
        """The rows that a line can hold, and their layout."""
        time, key, tags = self._layout(table)
        faults = Points(table.data, self._step.measurement, time, tags).faults()
        return self._run.rejects.sift(table, faults, _NOT_STORED), time, key, tags

    def _send_all(self, data: pa.Table, tags: set[str], series: pa.Array, order: pa.Array) -> dict[int, str]:
        """Give the place of each row that is refused, and why. One batch is spelt while others are under way."""

        def send(places: pa.Array) -> dict[int, str]:
            rest = Points(data.take(places), step.measurement, self._time, tags).after_series()
            lines = pc.binary_join_element_wise(series.take(places), rest, "")
            return {places[at].as_py(): reason for at, reason in self._send(lines, 0)}

        step, refused = self._step, dict[int, str]()
        # Under the step's own key two rows may be one point, and then the later must arrive later.
        with ThreadPoolExecutor(1 if step.key else _REQUESTS_AT_ONCE) as threads:
            for wave in self._waves(series, order):
                batches = (wave.slice(start, step.batch) for start in range(0, len(wave), step.batch))
                for found in threads.map(send, batches):
                    refused |= found
        return refused

    def _waves(self, series: pa.Array, order: pa.Array) -> list[pa.Array]:
        """For version 1, the first row of each series goes ahead of the others.

        If a deleted series comes back with several lines in one request, the index of 1.6 loses count of it. The next
        deletion of another series can then hide the whole measurement until the server restarts.
        """
        if self._step.bucket:
            return [order]
        codes = series.dictionary_encode().indices.take(order)
        is_first = pc.equal(pc.index_in(codes, codes), pa.arange(0, len(codes)))
        return [order.filter(is_first), order.filter(pc.invert(is_first))]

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
        self._writable(table)
        return Counts()

    def finish(self) -> Counts:
        self._server.try_writing()
        self._client.close()
        return Counts()
