"""Follows one row through what a run recorded: back to its source, and on to where it went."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.records.links import Link, Relation, load_links
from core.engine.records.recording import REASON, Stream, recorded
from core.engine.reports import StepReport, StepStatus
from core.tables.origins import Origins
from core.tables.table import Table, match_column

MOST_MEMBERS = 20


@dataclass(frozen=True)
class Waypoint:
    step: str
    row: dict[str, Any] | None
    """None where the way ends; the note says why."""
    origin: str | None = None
    note: str | None = None


class Tracer:
    def __init__(self, run_folder: Path, steps: list[StepReport]) -> None:
        self._steps = {step.id: step for step in steps}
        self._links = load_links(run_folder)
        self._origins = Origins.recorded(run_folder)
        self._tables = cache(lambda step, stream: list(recorded(run_folder, step, stream)))

    def way(self, step: str, row: Table) -> list[Waypoint]:
        return [*self._way_to(step, row), *self._way_from(step, row)]

    def way_of_reject(self, step: str, reject: Table) -> list[Waypoint]:
        way: list[Waypoint] = []
        for wire in self._steps[step].inputs:
            for earlier in self._matches(wire, reject, Link()):
                way += self._way_to(wire, earlier)
        return [*way, self._rejection(step, reject)]

    def way_of_unmatched(self, step: str, row: Table) -> list[Waypoint]:
        """The way of the input's row that it is, or stands for."""
        found = {wire: self._matches(wire, row, Link()) for wire in self._steps[step].inputs}
        values = row.records()[0]
        reason = values.pop(REASON)
        for wire, rows in _stacked_from(found, row).items():
            if rows:
                way = self.way(wire, rows[0])
                return [replace(point, note=reason) if point.step == step else point for point in way]
        return [Waypoint(step, values, self._origin(row), reason)]

    def _way_to(self, step: str, row: Table) -> Iterator[Waypoint]:
        wires = self._steps[step].inputs
        found = {wire: self._matches(wire, row, self._link(step, wire)) for wire in wires}
        if len(wires) > 1 and all(self._link(step, wire) == Link() for wire in wires):
            found = _stacked_from(found, row)
        note = None
        for wire, rows in found.items():
            for earlier in rows[:MOST_MEMBERS]:
                yield from self._way_to(wire, earlier)
            if self._link(step, wire).relation == Relation.UNKNOWN:
                note = "the way back ends here: this step does not say which rows make which"
            elif len(rows) > MOST_MEMBERS:
                note = f"the first {MOST_MEMBERS} rows of the group are shown"
            elif self._is_cut(wire) and (not rows or self._link(step, wire).relation == Relation.GROUP):
                note = f"the way back may be incomplete: {wire} gave more rows than were recorded"
            elif not rows and self._link(step, wire).columns:
                note = f"no row of {wire} matched"
        if wires and not any(found.values()):
            note = note or "the way back ends here: the row was read in an earlier run"
        starts_here = not any(found.values())
        yield Waypoint(step, row.records()[0], self._origin(row) if starts_here else None, note)

    def _way_from(self, step: str, row: Table) -> Iterator[Waypoint]:
        for reader in (reader for reader in self._steps.values() if step in reader.inputs):
            link = self._link(reader.id, step)
            if link.relation == Relation.UNKNOWN:
                yield Waypoint(
                    reader.id, None, note="the way ends here: this step does not say which rows make which"
                )
            elif later := self._successor(step, row, reader.id, link, Stream.OUTPUT):
                yield Waypoint(reader.id, later.records()[0])
                yield from self._way_from(reader.id, later)
            elif reject := self._successor(step, row, reader.id, Link(), Stream.REJECTS):
                yield self._rejection(reader.id, reject)
            else:
                yield Waypoint(reader.id, None, note=self._why_absent(reader))

    def _successor(self, step: str, row: Table, reader: str, link: Link, stream: Stream) -> Table | None:
        """Many rows can share an origin, so the likeliest one counts only if it leads back to this row."""
        onward = Link(link.relation, {theirs: ours for ours, theirs in link.columns.items()})
        for later in self._matches(reader, row, onward, stream)[:1]:
            if link.relation == Relation.GROUP or any(
                _same(back, row) for back in self._matches(step, later, link)
            ):
                return later
        return None

    def _matches(self, step: str, row: Table, link: Link, stream: Stream = Stream.OUTPUT) -> list[Table]:
        """The step's recorded rows that are linked to this one: a group's members, or else the likeliest."""
        if link.relation == Relation.UNKNOWN:
            return []
        parts = [part for table in self._tables(step, stream) if len(part := _linked(table, row, link))]
        if link.relation == Relation.GROUP:
            members = (part.slice(index, 1) for part in parts for index in range(len(part)))
            # A step gives a row twice if one target takes the changes, and another all the present rows.
            distinct = {
                (each.origins[0].as_py(), repr(each.records())): each
                for each in islice(members, 2 * MOST_MEMBERS + 2)
            }
            return list(distinct.values())[: MOST_MEMBERS + 1]
        likeliest = [_most_alike(part, row) for part in parts]
        return [max(likeliest, key=lambda scored: scored[0])[1]] if likeliest else []

    def _link(self, step: str, wire: str) -> Link:
        return self._links.get((step, wire), Link())

    def _is_cut(self, step: str) -> bool:
        return sum(map(len, self._tables(step, Stream.OUTPUT))) < self._steps[step].rows_out

    def _why_absent(self, step: StepReport) -> str:
        if self._is_cut(step.id):
            return "the way ends here: dropped, or past the rows that were recorded"
        if step.status == StepStatus.SUCCEEDED:
            return "dropped here"
        return (
            "not here yet"
            if step.status in (StepStatus.WAITING, StepStatus.RUNNING)
            else "the run ended first"
        )

    def _rejection(self, step: str, reject: Table) -> Waypoint:
        row = reject.records()[0]
        reason = row.pop(REASON)
        return Waypoint(step, row, self._origin(reject), f"rejected: {reason}")

    def _origin(self, row: Table) -> str | None:
        return self._origins.describe(row.origins[0].as_py())


def _stacked_from(found: dict[str, list[Table]], row: Table) -> dict[str, list[Table]]:
    """Branches of one source share their origins, but a union took its row from the one that has its values."""
    [values] = row.records()
    differing = {
        wire: sum(values.get(name) != value for name, value in rows[0].records()[0].items())
        for wire, rows in found.items()
        if rows
    }
    return {wire: found[wire] for wire in differing if differing[wire] == min(differing.values())} or found


def _linked(table: Table, row: Table, link: Link) -> Table:
    if link.relation == Relation.ROW:
        table = table.filter(_equal(table.origins, row.origins[0]))
    for ours, theirs in link.columns.items():
        value = row.column(ours)[0] if match_column(ours, row.columns) else pa.NA
        is_empty_key = link.relation == Relation.MATCH and value.as_py() in (None, "")
        if is_empty_key or not match_column(theirs, table.columns):
            return table.slice(0, 0)
        table = table.filter(_equal(table.column(theirs), value))
    return table


def _most_alike(table: Table, row: Table) -> tuple[int, Table]:
    scores = pa.repeat(0, len(table))
    for name in row.columns:
        if theirs := match_column(name, table.columns):
            weight = len(row.columns) if name in row.shape.key else 1
            scores = pc.add(scores, pc.if_else(_equal(table.data[theirs], row.data[name][0]), weight, 0))
    best = pc.max(scores)
    return best.as_py(), table.slice(pc.index(scores, best).as_py(), 1)


def _equal(values: pa.Array | pa.ChunkedArray, value: pa.Scalar) -> pa.Array | pa.ChunkedArray:
    if not value.is_valid:
        return values.is_null()
    try:
        return pc.equal(values, value).fill_null(False)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # Lists, and columns whose type a step changed.
        return pa.repeat(False, len(values))


def _same(first: Table, second: Table) -> bool:
    return repr(first.records()) == repr(second.records())
