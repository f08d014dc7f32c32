"""Rows with ids, in files that never change. A correction or a withdrawal is a later version of its id."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from core.errors import PipedeckError
from core.history.columns import CHANGE, CLASHES, FILE, GONE, ID
from core.history.parts import SUMMARY, Part, Place
from core.history.scope import LATEST, Keys, Scope
from core.history.shelf import FEW_ROWS, DamagedFile, Shelf
from core.tables.hash_index import HashIndex
from core.tables.keys import latest_rows
from core.tables.retyping import Retyped, retyped
from core.tables.schemas import CAST_ERRORS, conform, holding_lists

_ROWS_PER_REVISION = 10
_WORTH_AN_INDEX = 5_000
"""For so many keys in no order, hashing the files once beats reading them in each round."""
_being_reread: set[Path] = set()
"""By folder, since a run opens a history more than once. It is not saved, so that it cannot outlast a crash."""


@contextmanager
def lenient(shelf: Shelf) -> Iterator[None]:
    """Values that no longer fit read as missing. The caller must account for each of the `misfits`."""
    _being_reread.add(shelf.folder)
    try:
        yield
    finally:
        _being_reread.discard(shelf.folder)


class Increment(NamedTuple):
    """Some rows as a target knows them, and as they are now. A new row is only in `after`."""

    before: pa.Table
    after: pa.Table
    last_id: int = 0


class RowLog:
    def __init__(self, shelf: Shelf, added: str, revised: str, schema: Callable[[], pa.Schema]) -> None:
        self._shelf, self._added, self._revised, self._schema = shelf, added, revised, schema
        self._index: tuple[pa.Schema, HashIndex[str], set[str]] | None = None

    @property
    def added(self) -> list[Part]:
        return self._shelf.parts(self._added)

    @property
    def parts(self) -> list[Part]:
        return self._shelf.parts(self._added) + self._shelf.parts(self._revised)

    def nothing(self) -> pa.Table:
        return pa.Table.from_batches([], self._schema())

    def append(self, added: pa.Table, revised: pa.Table, ranged: Sequence[str]) -> None:
        for kind, rows in ((self._added, added), (self._revised, revised)):
            if rows.num_rows:
                self._shelf.add(kind, rows, ranged)

    def read(self, scope: Scope, at: Place | None = None) -> Iterator[pa.Table]:
        """The rows in the scope, in the order of first reading: as they are, or as a target has them."""
        return self._rows_in(self.added, scope, at)

    def from_files(self, files: Sequence[int], scope: Scope, from_id: int) -> Iterator[pa.Table]:
        """The rows in the scope that these files of the source gave, and those of no file, which a retry gave."""

        def may_hold(part: Part) -> bool:
            held = part.notes["files"]
            return held is None or min(held) < 0 or not set(files).isdisjoint(held)

        later = (part for part in self.added if part.ids[1] >= from_id)
        parts = [part for part in later if any(map(may_hold, (part, *self._revisions_of(part))))]
        for rows in self._rows_in(parts, scope, None):
            yield rows.filter(
                pc.or_(pc.is_in(rows[FILE], pa.array(files, pa.int64())), pc.less(rows[FILE], 0))
            )

    def find(self, keys: pa.Table, before_id: int = LATEST) -> pa.Table:
        """The rows that agree with one of these in all of its columns."""
        scope = Keys(keys)
        parts = [part for part in self.added if part.ids[0] < before_id and self._may_meet(part, scope)]
        if keys.num_rows >= _WORTH_AN_INDEX and len(parts) > 2:
            parts = self._holders(parts, keys)
        versions = (self._versions(part, scope) for part in parts)
        found = [scope.pick(_as_of(rows, None)) for rows in versions if rows is not None]
        rows = pa.concat_tables(found) if found else self.nothing()
        return rows if before_id == LATEST else rows.filter(pc.less(rows[ID], before_id))

    def since(self, place: Place) -> Iterator[Increment]:
        """What a target lacks, a file at a time. Of a row that changed twice, it gets only the last version."""
        return (self.increment(part, place) for part in self.lacking(place))

    def lacking(self, place: Place) -> Iterator[Part]:
        """The files with rows that a target lacks, or has in an earlier version."""
        return (part for part in self.added if not all(map(place.has, (part, *self._revisions_of(part)))))

    def increment(self, part: Part, place: Place) -> Increment:
        versions = self._versions(part, Scope())
        assert versions is not None
        if pc.any(had := _had(versions, place)).as_py():
            versions = versions.filter(pc.is_in(versions[ID], versions[ID].filter(pc.invert(had))))
        return Increment(_as_of(versions, place), _as_of(versions, None), part.ids[1])

    def read_file(self, part: Part, scope: Scope) -> pa.Table:
        """The rows in the scope that were first read into this file, as they are."""
        return next(self._rows_in([part], scope, None), self.nothing())

    def erase(self, scope: Scope, until_change: int) -> Iterator[pa.Table]:
        """Rewrite the files without any version of the rows in the scope, and give those that stood."""
        for part in list(self.added):
            if (versions := self._versions(part, scope)) is None:
                continue
            is_recent = pc.is_in(
                versions[ID], versions[ID].filter(pc.greater(versions[CHANGE], until_change))
            )
            if not len(ids := scope.pick(versions.filter(pc.invert(is_recent)))[ID]):
                continue
            yield _as_of(versions.filter(pc.is_in(versions[ID], ids)), None)
            holders = [(self._revised, each) for each in self._revisions_of(part)]
            for kind, holder in [*holders, (self._added, part)]:
                rows = self._shelf.read(holder)
                self._shelf.replace(kind, [holder], rows.filter(pc.invert(pc.is_in(rows[ID], ids))))

    def holding_lists(self, columns: pa.Schema) -> pa.Schema:
        """These columns, made wide enough for the lists in every file."""
        nested = [field.name for field in columns if pa.types.is_nested(field.type)]
        for part in self.parts if nested else ():
            with suppress(DamagedFile):  # Whoever needs its rows will say so.
                columns = holding_lists(columns, self._shelf.read(part, None, nested))
        return columns

    def misfits(self) -> Iterator[tuple[pa.Table, Retyped]]:
        """The versions with a value that does not fit its type: as they were kept, and as they read now."""
        for part in self.parts:
            now = retyped(rows := self._shelf.read(part), self._schema())
            if now.faults.null_count < len(rows):
                is_unfit = now.faults.is_valid()
                yield rows.filter(is_unfit), Retyped(now.rows.filter(is_unfit), now.faults.drop_null())

    def retype(self) -> None:
        """Write the files again that only a lenient reading can read."""
        for kind in (self._added, self._revised):
            for part in list(self._shelf.parts(kind)):
                rows = self._shelf.read(part)
                try:
                    conform(rows, self._schema())
                except CAST_ERRORS:
                    self._shelf.replace(kind, [part], retyped(rows, self._schema()).rows)

    def merge(self, fewest: int, places: Sequence[int]) -> None:
        if self._shelf.folder in _being_reread:  # It would make the blanks last.
            return
        revisions = self._shelf.parts(self._revised)
        are_many = sum(part.rows for part in revisions) * _ROWS_PER_REVISION > sum(
            part.rows for part in self.added
        )
        if are_many and all(part.changes[1] <= place for part in self.parts for place in places):
            self._fold()
        for parts in self._shelf.mergeable(self._added, fewest, places):
            self._shelf.replace(self._added, parts, self._concat(parts))
        for parts in self._shelf.mergeable(self._revised, fewest, places):
            rows = self._concat(parts)
            if all(parts[-1].changes[1] <= place for place in places):  # Nobody needs the versions between.
                rows = latest_rows(rows, [ID])
            self._shelf.replace(self._revised, parts, rows)

    def _fold(self) -> None:
        """Write each file again with the present versions of its rows, so that no revision is needed."""
        for part in list(self.added):
            if self._revisions_of(part) and (versions := self._versions(part, Scope())) is not None:
                self._shelf.replace(self._added, [part], _as_of(versions, None))
        self._shelf.drop(self._revised, self._shelf.parts(self._revised))

    def _rows_in(self, parts: Sequence[Part], scope: Scope, at: Place | None) -> Iterator[pa.Table]:
        for part in parts:
            if (rows := self._versions(part, scope)) is None:
                continue
            if self._revisions_of(part) or not (at is None or at.has(part)):
                rows = _as_of(rows, at)
            if (rows := scope.pick(rows)).num_rows:
                yield rows

    def _versions(self, part: Part, scope: Scope) -> pa.Table | None:
        """Every version, oldest first, of at least those of the file's rows that are in the scope."""
        if not self._may_meet(part, scope):
            return None
        rows = self._read(part, scope)
        if revisions := self._revisions_of(part):
            later = self._concat(revisions)
            inside = pc.and_(pc.greater_equal(later[ID], part.ids[0]), pc.less_equal(later[ID], part.ids[1]))
            rows = pa.concat_tables([rows, later.filter(inside)])
        return rows

    def _may_meet(self, part: Part, scope: Scope) -> bool:
        return any(scope.may_meet(each.ranges) for each in (part, *self._revisions_of(part)))

    def _revisions_of(self, part: Part) -> list[Part]:
        revisions = self._shelf.parts(self._revised)
        return [each for each in revisions if each.ids[0] <= part.ids[1] and part.ids[0] <= each.ids[1]]

    def _holders(self, parts: list[Part], keys: pa.Table) -> list[Part]:
        if self._index is None or self._index[0] != keys.schema:
            self._index = keys.schema, HashIndex(), set()
        _, index, indexed = self._index
        for part in parts:
            if part.name not in indexed:
                index.add(part.name, self._read(part).select(keys.column_names))
                indexed.add(part.name)
        holders = index.holders(keys)
        return [part for part in parts if part.name in holders or self._revisions_of(part)]

    def _concat(self, parts: Sequence[Part]) -> pa.Table:
        return pa.concat_tables([self._read(part) for part in parts])

    def _read(self, part: Part, scope: Scope | None = None) -> pa.Table:
        # A poll reads a small file or a file's last days again and again, and only whole rows stay at hand.
        is_large = part.rows > FEW_ROWS and type(scope) is Scope
        rows = self._shelf.read(part, scope, self._schema().names if is_large else None)
        try:
            return conform(rows, self._schema())
        except CAST_ERRORS as error:
            # An earlier version's reread noted `is_lenient`, and left the files as they were.
            if self._shelf.folder in _being_reread or self._shelf.entries[SUMMARY].get("is_lenient"):
                return retyped(rows, self._schema()).rows
            raise PipedeckError(
                f"Rows that were read earlier do not fit the types that the source has now: {error}",
                "Have `pipedeck reread NAME` read them again, or take the change to `types` back.",
            ) from error


def _had(versions: pa.Table, place: Place) -> pa.ChunkedArray:
    """Whether the target has each version. Rows that clash are delivered last, so no step covers them."""
    covered = (
        pc.and_not(
            pc.and_(pc.less_equal(versions[ID], last_id), pc.less_equal(versions[CHANGE], change)),
            versions[CLASHES],
        )
        for last_id, change in place.steps
    )
    return reduce(pc.or_, covered, pc.less_equal(versions[CHANGE], place.change))


def _as_of(versions: pa.Table, place: Place | None) -> pa.Table:
    if place:
        versions = versions.filter(_had(versions, place))
    versions = latest_rows(versions, [ID])
    return versions.filter(pc.invert(versions[GONE])) if pc.any(versions[GONE]).as_py() else versions
