"""Reads an API or a database on from the highest value of a rising column, and looks behind it.

A row can tie with the cursor, or be committed after one with a higher value. So each poll asks again for the latest
values, and the history drops the rows that it knows. If the row at the cursor is gone or is another one, ids are
being used again, and the cursor goes back until it finds a row that it knows.
"""

import re
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from math import inf, nextafter
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import DAY, HOUR, SECOND, micros, moment
from core.engine.context import StepRun
from core.engine.running.feeds import ALREADY_KNOWN, shelf_of
from core.engine.state import Kind
from core.engine.step import Checkpoint
from core.errors import PipedeckError, explain
from core.history.numbers import Numbers
from core.history.source_history import History, Identity
from core.progress.polling import LATEST_ARRIVAL, Pieces
from core.progress.trail import Stretch, Trail, cut, last_two, merged, up_to
from core.progress.witnesses import Row, is_same_row, rows_at, witnesses
from core.tables.matching import among_rows
from core.tables.spelling import INSTANT
from core.tables.table import Table, fold

_ROWS_EACH_POLL, _ROWS_EACH_DAY, _COUNTED_EACH_POLL = 1_000, 100_000, 10_000
_STEPS_PAST_A_TIME = (SECOND, 60 * SECOND, HOUR, DAY, DAY + HOUR)
"""A request may spell a time coarsely, even as a date alone, and a day may have 25 hours."""
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_SMALLEST_CAP = 10


class RisingRows(NamedTuple):
    table: Table
    values: pa.ChunkedArray
    """Of the rising column, without those in the future. Rejects have theirs here too."""


class Rising:
    """A source that can be asked for the rows that follow a value."""

    gives_all_in_order = False
    """If not, an answer may have any order, and may stop at a limit on its rows."""

    device_columns: Sequence[str] = ()
    """Those that tell its rows from other devices' rows with the same values."""

    def ask(self, after: Any) -> Iterator[RisingRows]:
        """None stands for the beginning. The rows at `after` may come too."""
        raise NotImplementedError

    def count(self, after: Any, lasts: Sequence[Any]) -> list[int] | None:
        """The rows of each stretch, if they can be counted without being fetched."""
        return None


class Cursor:
    def __init__(self, source: Rising, column: str, device: str, run: StepRun, patience: int = HOUR) -> None:
        """`patience` is for how long each poll asks for a row again, in microseconds."""
        self._source, self._column, self._run, self._patience = source, column, run, patience
        self._entries, self._now = run.state[Kind.CURSOR], micros(run.now())
        self.key = f"{column} of {device}" if device else column
        stored = self._entries.get(self.key)
        stored = stored if isinstance(stored, dict) else {"value": stored}
        self.trail = trail = Trail.load(stored)
        self._polled, self._largest_answer = stored.get("polled", self._now), stored.get("largest_answer", 0)
        self._settings = zlib.crc32(run.node.step.model_dump_json(warnings=False).encode())
        if stored.get("settings") != self._settings:  # An edited step may give the same rows other values.
            trail.stretches = [stretch._replace(witness={}) for stretch in trail.stretches]
            self._largest_answer = 0  # It may also ask for fewer rows at once.
        self._saves_early = True
        self._begin()

    def take_over(self, floor: Any) -> None:
        """Read on from a value that has no trail. What says which rows were delivered must last until the end."""
        self.trail.floor, self._saves_early = floor, False

    def _begin(self) -> None:
        self._new: list[Stretch] = []
        self._rows_at_cursor: list[Row] = []
        self._reached: list[Any] = []
        """The two highest values that were read."""

    def read(self) -> Pieces:
        self._run.rejects.expects_repeats = True
        start, dropped = self._first_due(), 1
        yield from self._read_from(start)
        while start < len(self.trail) and not self._stands():
            self._run.log.info(
                f"the row at the last {self._column} is gone or another, so looking further back"
            )
            self.trail.shorten(dropped)
            start, dropped = max(0, len(self.trail) - 1), 2 * dropped
            self._begin()
            yield from self._read_from(start)
        self._polled = self._now
        self._save()

    def _first_due(self) -> int:
        """The index of the first stretch to ask for again."""
        trail, polled = self.trail, min(self._polled, self._now)
        if not (trail and self._patience):
            return len(trail)
        if self._polled // DAY == self._now // DAY:
            first = trail.first_open(_ROWS_EACH_POLL, polled - self._patience)
        else:
            first = trail.first_open(_ROWS_EACH_DAY, polled - max(self._patience, LATEST_ARRIVAL))
        # The last value is asked for in each poll, unless it has many rows and they can be counted.
        last, has_many_ties = len(trail) - 1, trail.stretches[-1].rows > _ROWS_EACH_POLL
        counted = min(trail.first_open(_COUNTED_EACH_POLL), last if has_many_ties else len(trail))
        if self._polled // HOUR != self._now // HOUR:
            counted = min(counted, trail.first_open(inf, polled - LATEST_ARRIVAL))
        grown = self._first_grown(counted)
        if grown is None:
            return min(first, last)
        return min(first, grown, len(trail) if has_many_ties else last)

    def _first_grown(self, first: int) -> int | None:
        """From this stretch on, the first in which the source counts more rows than were read."""
        stretches = self.trail.stretches
        if first == len(stretches):
            return first
        counts = self._source.count(self.trail.before(first), [each.last for each in stretches[first:]])
        if counts is None:
            return None
        grown = [index for index, rows in enumerate(counts, first) if rows > stretches[index].rows]
        for index, rows in enumerate(counts, first):
            stretches[index] = stretches[index]._replace(rows=rows)
        return min(grown, default=len(stretches))

    def _read_from(self, start: int) -> Pieces:
        after, full_tie, rows = self.trail.before(start), None, 0
        while True:
            try:
                rows, highest = yield from self._read_answer(after)
            except PipedeckError as error:
                if not isinstance(full_tie, str) or after == full_tie or explain(error).cause:
                    raise
                # The source takes no text but its own, so nothing tells whether it has more.
                if rows >= _SMALLEST_CAP:
                    self._report_full_tie(full_tie)
                return
            if full_tie is not None and highest[-1:] > [full_tie]:
                self._report_full_tie(full_tie)
            is_full_tie = len(highest) == 1 and rows >= max(2, self._largest_answer)
            onward = self._onward(after, rows, highest)
            full_tie = highest[0] if is_full_tie and highest[0] in (after, onward, full_tie) else None
            if onward is None and full_tie is not None and not self._source.gives_all_in_order:
                onward = next((value for value in self._just_past(full_tie) if value > after), None)
            if (after := onward) is None:
                return
            self._save_early()
            yield Checkpoint()

    def _read_answer(self, after: Any) -> Generator[Table, None, tuple[int, list[Any]]]:
        """Give its number of rows, and its two highest values."""
        trail, rows, highest = self.trail, 0, list[Any]()
        known = max([*self._reached, trail.last] if trail.last is not None else self._reached, default=None)
        for table, given in self._source.ask(moment(after) if trail.is_time and after is not None else after):
            if len(values := _ordered(given)):
                trail.is_time = pa.types.is_timestamp(given.type)
                if known is not None and isinstance(known, str) != pa.types.is_string(values.type):
                    trail.shorten(len(trail))  # The column has another type now.
                    self._begin()
                    known = None
                trail.has_ties |= values[0].as_py() in highest or len(values.unique()) < len(values)
                self._note(table, values[up_to(values, known) :])
                rows, highest = rows + len(values), sorted({*highest, *last_two(values)})[-2:]
                self._reached = sorted({*self._reached, *highest})[-2:]
            if self._source.gives_all_in_order:
                self._save_early()
            # An empty answer may have other columns, and would end the round.
            if len(table) or not self._reached:
                yield self._without_edits(table)
        self._largest_answer = max(self._largest_answer, rows)
        return rows, highest

    def _note(self, table: Table, new_values: pa.Array) -> None:
        if self.trail:
            self._rows_at_cursor += rows_at(table, self._column, self.trail.last)
        sizes = cut(new_values)
        found = zip(sizes.items(), witnesses(table, self._column, list(sizes)), strict=True)
        self._new = merged([*self._new, *(Stretch(*size, self._now, witness) for size, witness in found)])

    def _onward(self, after: Any, rows: int, highest: list[Any]) -> Any:
        """What to ask for next, if the answer may have been cut short. The cut may lie among its last ties."""
        trail = self.trail
        ends = [trail.before(len(trail) - 1), trail.last] if trail else []
        is_short = rows < self._largest_answer and highest[-1:] >= ends[-1:]
        if self._source.gives_all_in_order or not highest or is_short:
            return None
        if trail.follow_each_other(highest[0], highest[-1], 1):
            highest = highest[-1:]
        later = (
            value for value in (*highest, *ends) if value is not None and (after is None or value > after)
        )
        return next(later, None)

    def _just_past(self, value: Any) -> list[Any]:
        """What to try in turn. A source that includes the value asked for hides what follows a full answer of it."""
        if self.trail.is_time:
            return [value + step for step in _STEPS_PAST_A_TIME if value + step <= self._now]
        if not isinstance(value, str):
            return [value + 1 if isinstance(value, int) else nextafter(value, inf)]
        if _DATE.fullmatch(value):
            with suppress(ValueError, OverflowError):
                next_day = date.fromisoformat(value) + timedelta(days=1)
                return [str(next_day)] if next_day <= moment(self._now + DAY // 2).date() else []
        return [f"{value}!"]  # The lowest sign that no server trims.

    def _stands(self) -> bool:
        """Whether the row at the cursor is the same, or has only made way for later ones."""
        if not self.trail or self.trail.is_time:
            return True
        if self._rows_at_cursor:
            return any(is_same_row(self.trail.stretches[-1].witness, row) for row in self._rows_at_cursor)
        return self._reached[-1:] >= [self.trail.last]

    def _without_edits(self, table: Table) -> Table:
        """A row that is known by nothing but the cursor would count twice if it came again with other values."""
        rule = self._run.node.traits.history
        key = set(map(fold, (rule and rule.key) or table.shape.key))
        takes_corrections = key - {fold(self._column)} or fold(table.shape.time or "") in key
        if not (len(table) and self.trail) or self.trail.has_ties or takes_corrections:
            return table
        behind = ids = table.data.select(list(map(table.find, (self._column, *self._source.device_columns))))
        if pa.types.is_integer(ids[0].type):
            behind = ids.filter(pc.less_equal(ids[0], self.trail.last))
        is_known = among_rows(ids, self._kept(behind.drop_null()))
        self._run.log.count(ALREADY_KNOWN, is_known.true_count)
        return table.filter(pc.invert(is_known))

    def _kept(self, ids: pa.Table) -> pa.Table:
        """Those of the ids that the history has."""
        history = History(shelf_of(self._run), Numbers({}), Identity())
        if not (ids.num_rows and set(ids.column_names) <= set(history.columns.names)):
            return ids.slice(0, 0)
        return history.rows.find(ids).select(ids.column_names)

    def _report_full_tie(self, value: Any) -> None:
        self._run.problems.report(
            "full tie",
            f"all rows of a full answer had the {self._column} {moment(value) if self.trail.is_time else value}, "
            "so more of them may be missing",
            "Set `paging`, or ask for more rows at once. Then use `pipedeck state rewind`, and dismiss this.",
        )

    def _save_early(self) -> None:
        if self._saves_early and self._stands():
            self._save()

    def _save(self) -> None:
        """A source that has lost all of its rows may only be out of order, so the old trail then stays."""
        if self.trail or self._new:
            facts = {
                "polled": self._polled,
                "largest_answer": self._largest_answer,
                "settings": self._settings,
            }
            self._entries[self.key] = self.trail.dump(self._new) | facts


def _ordered(given: pa.ChunkedArray) -> pa.Array:
    values = given.combine_chunks().drop_null()
    if pa.types.is_timestamp(values.type):
        values = values.cast(INSTANT).cast(pa.int64())
    elif not (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
        values = values.cast(pa.string())
    return values.sort()
