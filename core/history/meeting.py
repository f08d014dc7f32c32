"""Settles rows that meet on a key: each is known, a correction, merged, or a clash.

A kept row is made from its sightings: the lines of files, or the answers, that gave it. Most have one, and are
that sighting. When a row has several, they are kept as copies, so that any can be corrected or withdrawn.
Only rows that meet come here, and the loop looks at their digests alone.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import le
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from core.history.columns import (
    CHANGE,
    CLASHES,
    COPY_OF,
    FILE,
    GONE,
    HEADER,
    ID,
    LINE,
    PLACE,
    READ_AT,
    SEEN,
    own_columns,
    with_values,
)
from core.history.provenance import ReadKind, columns_in, table_in
from core.history.records import Answered, Marks
from core.history.reshaped_lists import without_former_shapes
from core.tables.matching import fingerprints

MERGED = 0
"""The file of a row that is made from the copies of lines."""
_MIXED = 1
"""The header of a row that is made from sightings with different columns."""
_MOST_RIVALS = 16
"""Among more rows with one key, none is taken for another's correction."""
_CORRECTS = set(ReadKind) - {ReadKind.APPENDED, ReadKind.RETRY}
_FEWEST_DISPUTED = 2


class _Sighting(NamedTuple):
    at: int
    """Its row in the pool of kept rows, copies and arrivals."""
    id: int
    file: int
    header: int
    line: int
    content: bytes
    record: bytes | None
    """Its own id, if it has one."""


@dataclass(eq=False)
class _Row:
    first: _Sighting
    """The kept row as it stood, or the arrival that began it."""
    sightings: list[_Sighting] = field(default_factory=list)
    vacated_by: int | None = None
    """The file whose line has gone from it."""
    is_changed: bool = False
    clashes: bool = False

    @property
    def latest(self) -> list[_Sighting]:
        """The last sighting with each set of columns, newest first. Together they give the row's values."""
        by_columns: dict[int, _Sighting] = {}
        for sighting in reversed(self.sightings):
            by_columns.setdefault(columns_in(sighting.header), sighting)
        return list(by_columns.values())

    @property
    def has_lines(self) -> bool:
        return any(sighting.file > 0 for sighting in self.sightings)

    def is_in(self, file: int) -> bool:
        return any(sighting.file == file for sighting in self.sightings)


@dataclass(frozen=True)
class Settled:
    rows: pa.Table
    """The new versions of the rows that are new, changed or gone."""
    copies: pa.Table
    """Sightings to keep. They have no id yet."""
    hidden: list[int]
    """The ids of the sightings that later ones have made needless."""
    outdated: pa.Table
    """Retried rows that give way to a later one."""
    clashes: int
    disputes: list[tuple[str, str]]
    """Pairs of files that disagree about most of the times that they share."""


@dataclass(frozen=True)
class Rules:
    key: list[str]
    """Empty if a row is known by its content alone."""
    content: list[str]
    readings: Mapping[int, ReadKind]
    """By file."""
    doubts_exports: bool
    """Whether a later file may as well be another logger's, since nothing tells loggers apart."""
    marks: Marks

    @property
    def record(self) -> list[str]:
        return [*self.key, *self.marks.ids]

    def identities(self, rows: pa.Table) -> pa.Array:
        """Bytes that are equal for rows that meet. A row that lacks part of the key is known by its content."""
        identities = fingerprints(rows, self.key or self.content)
        if gaps := [rows[name].is_null().combine_chunks() for name in self.key if rows[name].null_count]:
            return pc.if_else(reduce(pc.or_, gaps), fingerprints(rows, self.content), identities)
        return identities


class Meeting:
    def __init__(
        self,
        kept: pa.Table,
        copies: pa.Table,
        arrivals: pa.Table,
        vanished: Collection[int],
        rules: Rules,
        answered: Mapping[int, Answered],
    ) -> None:
        """`kept` has all rows with the keys at stake, and `vanished` the ids of sightings that are gone."""
        copies = copies.sort_by([(SEEN, "ascending"), (ID, "ascending")])
        self._pool = pool = pa.concat_tables(
            [kept, copies.select(kept.column_names), arrivals]
        ).combine_chunks()
        self._rules, self._kept, self._first_arrival = rules, len(kept), len(kept) + len(copies)
        contents = fingerprints(pool, rules.content).to_pylist()
        self._keys = rules.identities(pool).to_pylist()
        columns = (pool[name].to_pylist() for name in (ID, FILE, HEADER, LINE))
        self._sightings = list(map(_Sighting, range(len(pool)), *columns, contents, _records(pool, rules)))
        self._answered = answered
        self._rivals: defaultdict[bytes, list[_Row]] = defaultdict(list)
        self._outdated: list[int] = []
        self._hidden: list[int] = []
        self._clashes = 0
        self._disputed: dict[int, int] = {}
        self._load(copies[COPY_OF].to_pylist(), set(vanished))

    def settle(self, change: int) -> Settled:
        arrivals: defaultdict[tuple[int, int], defaultdict[bytes, list[_Sighting]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for sighting in self._sightings[self._first_arrival :]:
            arrivals[self._answer_of(sighting)][self._keys[sighting.at]].append(sighting)
        for (file, _), by_key in arrivals.items():
            self._meet(file, by_key)
        for rivals in self._rivals.values():
            self._mark_clashes(rivals)
        rows = [row for rivals in self._rivals.values() for row in rivals]
        places = self._pool[PLACE]
        return Settled(
            self._versions([row for row in rows if row.is_changed], change),
            self._new_copies(rows, change),
            self._hidden,
            self._take(self._outdated),
            self._clashes,
            [(places[ours].as_py(), places[theirs].as_py()) for ours, theirs in self._disputed.items()],
        )

    def _answer_of(self, sighting: _Sighting) -> tuple[int, int]:
        return sighting.file, sighting.line if self._is_message(sighting) else 0

    def _is_message(self, sighting: _Sighting) -> bool:
        return self._rules.readings.get(sighting.file) is ReadKind.MESSAGES

    def _load(self, copies_of: list[int], vanished: set[int]) -> None:
        rows, copied = {}, set(copies_of)
        for sighting in self._sightings[: self._kept]:
            is_made = sighting.file == MERGED or (sighting.header == _MIXED and sighting.id in copied)
            rows[sighting.id] = row = _Row(sighting, [] if is_made else [sighting])
            self._rivals[self._keys[sighting.at]].append(row)
        for sighting, row_id in zip(self._sightings[self._kept :], copies_of, strict=False):
            if row_id in rows:
                self._add(rows[row_id], sighting)
        if vanished:
            for row in rows.values():
                if gone := [sighting for sighting in row.sightings if sighting.id in vanished]:
                    row.sightings = [sighting for sighting in row.sightings if sighting not in gone]
                    row.vacated_by, row.is_changed = gone[0].file, True

    def _meet(self, file: int, by_key: Mapping[bytes, list[_Sighting]]) -> None:
        reading = self._rules.readings[file]
        differing = {key: self._without_twins(self._rivals[key], rows) for key, rows in by_key.items()}
        is_disputed = self._is_disputed(file, reading, differing)
        for key, (sightings, confirmed) in differing.items():
            rivals = self._rivals[key]
            for arrivals, candidates in list(self._by_record(file, sightings, rivals)):
                free = self._replaceable(candidates, confirmed, arrivals, is_disputed)
                for sighting in arrivals:
                    if reading is ReadKind.RETRY and self._is_outdated(sighting, rivals):
                        self._outdated.append(sighting.at)
                    elif free:
                        self._replace(free.pop(0), sighting, reading)
                    else:
                        if self._rules.key and rivals and rivals[0].sightings:
                            self._clashes += 1
                        rivals.append(_Row(sighting, [sighting], is_changed=True))

    def _by_record(
        self, file: int, arrivals: list[_Sighting], rivals: list[_Row]
    ) -> Iterator[tuple[list[_Sighting], list[_Row]]]:
        """Groups of arrivals, each with the rows that it may correct."""
        if not (arrivals and self._rules.marks.ids):
            yield arrivals, rivals
            return
        rows: defaultdict[bytes | None, list[_Row]] = defaultdict(list)
        for row in rivals:
            rows[(row.sightings or [row.first])[-1].record].append(row)
        groups: defaultdict[bytes | None, list[_Sighting]] = defaultdict(list)
        for sighting in arrivals:
            groups[sighting.record if sighting.record in rows else None].append(sighting)
        strangers = groups.pop(None, [])
        for record, group in groups.items():
            yield group, rows.pop(record)
        if strangers:
            unclaimed = [row for each in rows.values() for row in each]
            yield strangers, [row for row in unclaimed if self._has_made_way(file, row, strangers[0])]

    def _has_made_way(self, file: int, row: _Row, arrival: _Sighting) -> bool:
        """Whether a row with another id is gone from the source, or has only been numbered anew."""
        if row.first.id in self._answered[file].covered or None in (row.first.record, arrival.record):
            return True
        marks = self._rules.marks
        values = (self._pool[name] for name in self._rules.content if name not in marks.ids)
        ids_last = marks.is_by_cursor or self._is_message(arrival)
        return not ids_last and all(each[row.first.at] == each[arrival.at] for each in values)

    def _without_twins(
        self, rivals: list[_Row], arrivals: list[_Sighting]
    ) -> tuple[list[_Sighting], set[_Row]]:
        """The arrivals that are not known, and the rows that the others confirm."""
        twins: defaultdict[bytes, list[_Row]] = defaultdict(list)
        file, is_keyed = arrivals[0].file, bool(self._rules.key)
        for row in reversed(rivals):
            if is_keyed:
                own = [sighting for sighting in row.sightings if sighting.file == file > 0]
                for content in {sighting.content for sighting in (*row.latest, *own)}:
                    twins[content].append(row)
            elif row.sightings and not row.is_in(file):  # Identical rows of one file each count.
                twins[row.first.content].append(row)
        unknown: dict[object, _Sighting] = {}
        confirmed = set()
        for sighting in arrivals:
            if not twins[sighting.content]:
                unknown.setdefault(sighting.content if is_keyed else sighting.at, sighting)
                continue
            row = twins[sighting.content][-1] if is_keyed else twins[sighting.content].pop()
            confirmed.add(row)
            if file > 0 and not row.is_in(file):
                row.sightings.append(sighting)
        return list(unknown.values()), confirmed

    def _replaceable(
        self, rivals: list[_Row], confirmed: set[_Row], arrivals: list[_Sighting], is_disputed: bool
    ) -> list[_Row]:
        """The rows that these arrivals, all from one file, correct or are merged into."""
        if not (arrivals and self._rules.key) or len(rivals) > _MOST_RIVALS:
            return []
        arrival = arrivals[0]
        reading = self._rules.readings[arrival.file]
        others = [row for row in rivals if row not in confirmed]
        if edited := [
            row for row in others if row.vacated_by == arrival.file and not row.is_in(arrival.file)
        ]:
            return edited
        free = [
            row
            for row in others
            if row.sightings
            and (reading is ReadKind.EXCERPT or not self._come_together(row, arrival))
            and self._may_replace(row, arrival, reading)
        ]
        # Where rows share a key and only some come again, nothing says which is which.
        return free if len(free) == len(arrivals) and not is_disputed else []

    def _come_together(self, row: _Row, arrival: _Sighting) -> bool:
        """Whether one file or answer gives both, and not as two versions of one record."""
        if self._is_message(arrival):
            return self._answer_of(row.sightings[-1]) == self._answer_of(arrival)
        if not (row.is_in(arrival.file) or row.first.id in self._answered[arrival.file].repeated):
            return False
        last, version = row.sightings[-1], self._rules.marks.version
        if version is None or last.record != arrival.record:
            return True
        return not pc.less(self._pool[version][last.at], self._pool[version][arrival.at]).as_py()

    def _may_replace(self, row: _Row, arrival: _Sighting, reading: ReadKind) -> bool:
        alike = [each for each in row.latest if columns_in(each.header) == columns_in(arrival.header)]
        if alike:
            return reading in _CORRECTS and alike[0].header == arrival.header
        other = row.latest[0]
        is_other_table = table_in(other.header) != table_in(arrival.header) and other.file > 0
        return reading is not ReadKind.RETRY and not (is_other_table and self._disagree(other, arrival))

    def _replace(self, row: _Row, sighting: _Sighting, reading: ReadKind) -> None:
        if reading is ReadKind.EXCERPT:
            row.sightings = [
                each for each in row.sightings if each.file != sighting.file or each.id != row.first.id
            ]
        self._add(row, sighting)
        row.is_changed = True

    def _add(self, row: _Row, sighting: _Sighting) -> None:
        hidden = [each for each in row.sightings if each.file < 0 and self._hides(sighting, each)]
        row.sightings = [*(each for each in row.sightings if each not in hidden), sighting]
        self._hidden += (each.id for each in hidden)

    def _hides(self, later: _Sighting, answer: _Sighting) -> bool:
        """If it stayed, an answer or a retried reject would show through once a later value is blanked."""
        if later.file > 0:
            return bool(self._pool[PLACE][later.at] == self._pool[PLACE][answer.at])
        return later.header == answer.header or all(map(le, self._filled[answer.at], self._filled[later.at]))

    @cached_property
    def _filled(self) -> list[tuple[bool, ...]]:
        """For each row of the pool, whether each column has a value."""
        return list(
            zip(*(self._pool[name].is_valid().to_pylist() for name in self._rules.content), strict=True)
        )

    def _is_disputed(
        self, file: int, reading: ReadKind, differing: Mapping[bytes, tuple[list[_Sighting], set[_Row]]]
    ) -> bool:
        """Whether the file disagrees with another about most of the times that they share."""
        if file < 0 or not self._rules.doubts_exports:
            return False
        shared, pairs = 0, []
        for key, (sightings, _) in differing.items():
            others = [row for row in self._rivals[key][:1] if row.sightings and not row.is_in(file)]
            if others and others[0].vacated_by != file:
                shared += 1
                if sightings and self._disagree(others[0].latest[0], sightings[0]):
                    pairs.append((sightings[0].at, others[0].latest[0].at))
        if len(pairs) < _FEWEST_DISPUTED or 2 * len(pairs) <= shared:
            return False
        if reading in _CORRECTS:
            self._disputed[pairs[0][0]] = pairs[0][1]
        return True

    def _disagree(self, first: _Sighting, second: _Sighting) -> bool:
        """Whether they have different values in a column that both fill."""
        if columns_in(first.header) == columns_in(second.header):
            return True
        # Each of a logger's tables counts its own records, so whole numbers say nothing across tables.
        skips_counters = table_in(first.header) != table_in(second.header)
        for name in self._rules.content:
            values = self._pool[name]
            ours, theirs = values[first.at], values[second.at]
            is_counter = skips_counters and pa.types.is_integer(values.type)
            if ours.is_valid and theirs.is_valid and ours != theirs and not is_counter:
                return True
        return False

    def _is_outdated(self, retried: _Sighting, rivals: list[_Row]) -> bool:
        places = self._pool[PLACE]
        return bool(self._rules.key) and any(
            places[each.at] != places[retried.at] or each.line > retried.line
            for row in rivals
            for each in row.sightings
        )

    def _mark_clashes(self, rivals: list[_Row]) -> None:
        """Rows with one key change together, so that a target that relies on the key always sees them all."""
        if self._rules.key and 1 < len(rivals) <= _MOST_RIVALS and any(row.is_changed for row in rivals):
            for row in rivals:
                row.is_changed, row.clashes = True, sum(bool(each.sightings) for each in rivals) > 1

    def _versions(self, rows: list[_Row], change: int) -> pa.Table:
        rows.sort(key=lambda row: row.first.id)
        chosen = [row.latest or [row.first] for row in rows]
        layers = [
            pa.array([each[depth].at if depth < len(each) else None for each in chosen], pa.int64())
            for depth in range(max(map(len, chosen), default=1))
        ]
        versions = self._pool.take(layers[0])
        if len(layers) > 1:
            filled = {name: _first_value(self._pool[name], layers) for name in own_columns(versions)}
            filled = without_former_shapes(filled, versions)
            versions = pa.table({name: filled.get(name, versions[name]) for name in versions.column_names})
        firsts = self._take([row.first.at for row in rows])
        files = [
            MERGED if row.has_lines and self._has_copies(row) else each[0].file
            for row, each in zip(rows, chosen, strict=True)
        ]
        bookkeeping = {
            ID: firsts[ID],
            READ_AT: firsts[READ_AT],
            CHANGE: change,
            FILE: pa.array(files, pa.int64()),
            HEADER: pa.array([each[0].header if len(each) == 1 else _MIXED for each in chosen], pa.int64()),
            CLASHES: pa.array([row.clashes for row in rows], pa.bool_()),
            GONE: pa.array([not row.sightings for row in rows], pa.bool_()),
        }
        return with_values(versions, bookkeeping)

    def _new_copies(self, rows: list[_Row], change: int) -> pa.Table:
        copied = [
            (sighting.at, row.first.id)
            for row in rows
            for sighting in row.sightings
            if not self._is_copy(sighting)
            and (self._has_copies(row) if row.is_changed else sighting != row.first)
        ]
        copies = self._take([at for at, _ in copied])
        owners = pa.array([row_id for _, row_id in copied], pa.int64())
        return with_values(copies, {COPY_OF: owners, SEEN: copies[CHANGE], CHANGE: change, CLASHES: False})

    def _has_copies(self, row: _Row) -> bool:
        return len(row.sightings) > 1 or any(map(self._is_copy, row.sightings))

    def _is_copy(self, sighting: _Sighting) -> bool:
        return self._kept <= sighting.at < self._first_arrival

    def _take(self, rows: list[int]) -> pa.Table:
        return self._pool.take(pa.array(rows, pa.int64()))


def _records(rows: pa.Table, rules: Rules) -> list[bytes | None]:
    if not (ids := rules.marks.ids):
        return [None] * len(rows)
    is_whole = reduce(pc.and_, (rows[name].is_valid() for name in ids))
    return list(pc.if_else(is_whole, fingerprints(rows, ids), None).to_pylist())


def _first_value(values: pa.ChunkedArray, layers: list[pa.Array]) -> pa.ChunkedArray:
    """For each row, the value of the first of its sightings that has one."""
    filled = (pc.if_else(values.take(layer).is_valid(), layer, None) for layer in layers)
    return values.take(reduce(pc.coalesce, filled))
