"""The points that a step may have written. InfluxDB merges fields, so only this tells what a row has replaced.

An entry has a point's `time`, its `key`, its `series`, which is the key with any further tags, and its `fields`.
It is saved before the point is sent, and dropped only once nothing of it is left on the server.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.context import StepRun
from core.engine.running.feeds import shelf_of
from core.engine.state import Kind
from core.history.parts import Part
from core.history.shelf import SMALL_FILES
from core.history.superseded import POINTS, SPARED, SUCCESSORS
from core.tables.matching import ValueRange, among_rows, distinct_rows, fingerprints

_POINT = ["time", "key"]


class Leftover(NamedTuple):
    """Fields that are superseded, at these times in nanoseconds."""

    series: str
    fields: frozenset[str]
    times: list[int]


class Ledger:
    def __init__(self, run: StepRun, place: str) -> None:
        self._run, self._place, self.shelf = run, place, shelf_of(run)
        if any(part.notes["place"] != place for part in self.shelf.parts(POINTS)):
            for kind in (POINTS, SUCCESSORS):
                self.shelf.drop(kind, self.shelf.parts(kind))

    def enter(self, entries: pa.Table, key: list[str], attempt: str, may_repeat: bool) -> pa.Table:
        """Save entries that are about to be sent. For each, give whether it `is_known` and `has_rivals`.

        `key` names the key's tags. With `may_repeat`, several of them may be of one point.
        """
        near = self._near(entries)
        earlier = [rows for part, rows in near if part.notes["attempt"] != attempt]
        known = pa.concat_tables([entries.slice(0, 0), *(rows for _, rows in near)])
        fresh, has_rivals = entries, pa.repeat(False, len(entries))
        if len(known) or may_repeat:
            fresh = distinct_rows(entries.filter(pc.invert(among_rows(entries, known))))
            every = pa.concat_tables([distinct_rows(known), fresh])
            rivals = every.filter(pc.invert(_is_last(every)))
            has_rivals = among_rows(entries, rivals.select(_POINT))
        if (waiting := self.successors()) is not None:
            has_rivals = pc.or_(has_rivals, among_rows(entries, waiting.select(_POINT)))
        if len(fresh := fresh.filter(pc.not_equal(fresh["fields"], ""))):
            self.shelf.add(POINTS, fresh, ["time"], place=self._place, key=key, attempt=attempt)
            self.save()
        is_known = pa.repeat(False, len(entries))
        if earlier:
            is_known = among_rows(entries, pa.concat_tables(earlier).select(_POINT))
        return pa.table({"is_known": is_known, "has_rivals": has_rivals})

    def confirm(self, entries: pa.Table) -> None:
        """The server has taken these, so whatever else was written for their points is a leftover."""
        if len(entries):
            self.shelf.add(SUCCESSORS, entries)

    def withdraw(self, keys: pa.Table) -> int:
        """All that was written under these keys, with or without a time, is a leftover. Gives the number of points."""
        found = [self.shelf.read(part) for part in self.shelf.parts(POINTS)]
        found = [rows.filter(among_rows(rows, keys)) for rows in found]
        if not found:
            return 0
        points = distinct_rows(pa.concat_tables(found).select(_POINT))
        nothing = pa.repeat("", len(points))
        self.confirm(points.append_column("series", points["key"]).append_column("fields", nothing))
        return len(points)

    def vouches_for(self, point: pa.Table, field: str) -> bool:
        """Whether the step has neither erased this field of the point, nor may have begun to."""
        if self.shelf.parts(SPARED) or self.shelf.parts(SUCCESSORS):
            waiting = self.successors()
            if waiting is None or among_rows(point, waiting.select(_POINT)).true_count:
                return False
        lists = (names for _, rows in self._near(point) for names in rows["fields"].to_pylist())
        return any(field in names.split("\n") for names in lists)

    def under_other_keys(self, key: list[str]) -> pa.Table | None:
        """The points from before the key's columns changed, at times that have been written again since."""
        parts = self.shelf.parts(POINTS)
        former, present = (
            [part for part in parts if (part.notes["key"] == key) is same] for same in (False, True)
        )
        if not (former and present):
            return None
        old, new = self.shelf.read_all(former), self.shelf.read_all(present)
        is_present = pc.or_(
            among_rows(old, new.select(_POINT)), among_rows(old, new.select(["time", "series"]))
        )
        is_twin = pc.and_not(among_rows(old, new.select(["time"])), is_present)
        return distinct_rows(old.filter(is_twin).select(_POINT))

    def successors(self) -> pa.Table | None:
        """The present entry of each point that may have leftovers."""
        if not (parts := self.shelf.parts(SUCCESSORS)):
            return None
        entries = self.shelf.read_all(parts)
        return entries.filter(_is_last(entries))

    def leftovers(self, successors: pa.Table) -> Iterator[Leftover]:
        known = pa.concat_tables([successors.slice(0, 0), *(rows for _, rows in self._near(successors))])
        present = successors.take(pc.index_in(fingerprints(known, _POINT), fingerprints(successors, _POINT)))
        kept = pc.if_else(pc.equal(known["series"], present["series"]), present["fields"], "")
        nanos = pc.multiply(known["time"].cast(pa.int64()), 1000)
        pairs = known.append_column("kept", kept).append_column("nanos", nanos)
        groups = pairs.group_by(["series", "fields", "kept"]).aggregate([("nanos", "list")])
        for group in groups.filter(pc.not_equal(groups["fields"], groups["kept"])).to_pylist():
            if fields := set(group["fields"].split("\n")) - set(group["kept"].split("\n")):
                yield Leftover(group["series"], frozenset(fields), group["nanos_list"])

    def count_values(self, since: int) -> Counter[tuple[str, str]]:
        """How many values the server may hold of each series and field, from this time in nanoseconds."""
        counts, times = Counter[tuple[str, str]](), defaultdict[tuple[str, str], set[int]](set)
        successors = self.successors()
        for part in self.shelf.parts(POINTS):
            rows = self.shelf.read(part)
            rows = rows.append_column("micros", rows["time"].cast(pa.int64()))
            rows = rows.filter(pc.greater_equal(rows["micros"], since // 1000))
            if successors is not None:  # Only these points have several entries, which may share a field.
                has_rivals = among_rows(rows, successors.select(_POINT))
                for place, micros in _by_field(rows.filter(has_rivals), "list"):
                    times[place].update(micros)
                rows = rows.filter(pc.invert(has_rivals))
            for place, count in _by_field(rows, "count"):
                counts[place] += count
        return counts + Counter({place: len(micros) for place, micros in times.items()})

    def settle(self, successors: pa.Table) -> None:
        """Their leftovers are erased."""
        for part, rows in self._near(successors):
            if len(gone := rows.filter(pc.invert(among_rows(rows, successors)))):
                whole = self.shelf.read(part)
                self.shelf.replace(POINTS, [part], whole.filter(pc.invert(among_rows(whole, gone))))
        self.shelf.drop(SUCCESSORS, self.shelf.parts(SUCCESSORS))
        self.save()

    def merge(self) -> None:
        for parts in self.shelf.mergeable(POINTS, SMALL_FILES):
            if all(part.notes["key"] == parts[0].notes["key"] for part in parts):
                self.shelf.replace(POINTS, parts, self.shelf.read_all(parts))
                self.save()

    def save(self) -> None:
        self._run.state.save_now(Kind.HISTORY)
        self.shelf.sweep()

    def _near(self, entries: pa.Table) -> list[tuple[Part, pa.Table]]:
        """The saved entries of the same points, by file."""
        span, found = ValueRange.of(entries["time"]), []
        for part in self.shelf.parts(POINTS):
            if span and not span.apart_from(ValueRange(*part.ranges["time"])):
                rows = self.shelf.read(part)
                rows = rows.filter(pc.is_in(rows["time"], entries["time"].unique()))
                same_times = entries.select(_POINT).filter(pc.is_in(entries["time"], rows["time"].unique()))
                if len(rows := rows.filter(among_rows(rows, same_times))):
                    found.append((part, rows))
        return found


def _by_field(entries: pa.Table, summary: str) -> Iterator[tuple[tuple[str, str], Any]]:
    for group in entries.group_by(["series", "fields"]).aggregate([("micros", summary)]).to_pylist():
        for field in group["fields"].split("\n"):
            yield (group["series"], field), group[f"micros_{summary}"]


def _is_last(entries: pa.Table) -> pa.Array:
    """Of the entries of its point."""
    points = fingerprints(entries, _POINT)
    return pc.equal(pc.add(pc.index_in(points, points[::-1]), pa.arange(0, len(points))), len(points) - 1)
