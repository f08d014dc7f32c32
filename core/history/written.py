"""The keys that a pipeline wrote to one target, and those of them that its steps no longer give."""

import pyarrow as pa
import pyarrow.compute as pc

from core.history.parts import Part
from core.history.shelf import Shelf
from core.tables.matching import among_rows, distinct_rows
from core.tables.schemas import stacked_comparably

_WRITTEN, _ORPHANS, _DOUBTS, DISPUTED_KEYS = "written", "orphans", "doubts", "disputed"


class WrittenKeys:
    def __init__(self, shelf: Shelf) -> None:
        self.shelf = shelf

    @property
    def orphan_count(self) -> int:
        return sum(part.rows for part in self.shelf.parts(_ORPHANS))

    def add(self, keys: pa.Table) -> None:
        """Keys with other columns are forgotten: the target has been given a new key."""
        for kind in (_WRITTEN, _ORPHANS):
            self.shelf.drop(kind, [p for p in self.shelf.parts(kind) if p.notes["key"] != keys.column_names])
        self.shelf.add(_WRITTEN, keys, key=keys.column_names)
        self.adopt(keys)

    def adopt(self, keys: pa.Table) -> None:
        """These keys are given again."""
        orphans = self.orphans()
        if orphans is None or orphans.column_names != keys.column_names:
            return
        if pc.any(is_given := among_rows(orphans, keys)).as_py():
            self._set_orphans(orphans.filter(pc.invert(is_given)))

    def abandon(self, keys: pa.Table) -> None:
        """The steps no longer give these keys."""
        known = self.orphans()
        if known and known.column_names == keys.column_names:
            keys = stacked_comparably([known, keys])
        self._set_orphans(distinct_rows(keys))

    def orphans(self) -> pa.Table | None:
        parts = self.shelf.parts(_ORPHANS)
        return self.shelf.read_all(parts) if parts else None

    def forget_orphans(self) -> None:
        self.shelf.drop(_ORPHANS, self.shelf.parts(_ORPHANS))

    def are_orphans(self, keys: pa.Table) -> pa.Array:
        return self._are_listed(_ORPHANS, keys)

    def doubt(self, keys: pa.Table) -> None:
        """These keys are about to get other values. If the run fails, the target may have the old or the new."""
        self.shelf.add(_DOUBTS, keys, key=keys.column_names)

    def are_in_doubt(self, keys: pa.Table) -> pa.Array:
        return self._are_listed(_DOUBTS, keys)

    @property
    def has_doubts(self) -> bool:
        return bool(self.shelf.parts(_DOUBTS))

    def forget_doubts(self) -> None:
        self.shelf.drop(_DOUBTS, self.shelf.parts(_DOUBTS))

    @property
    def has_disputes(self) -> bool:
        return bool(self.shelf.parts(DISPUTED_KEYS))

    def disputed(self) -> pa.Table | None:
        return self.shelf.read_all(self.shelf.parts(DISPUTED_KEYS)) if self.has_disputes else None

    def are_disputed(self, keys: pa.Table) -> pa.Array:
        return self._are_listed(DISPUTED_KEYS, keys)

    def dispute(self, keys: pa.Table) -> None:
        """Just these keys are left as the target has them."""
        self.shelf.drop(DISPUTED_KEYS, self.shelf.parts(DISPUTED_KEYS))
        if keys.num_rows:
            self.shelf.add(DISPUTED_KEYS, keys, key=keys.column_names)

    def snapshot(self) -> list[Part]:
        """Take one before a replay, for `not_given_since`."""
        return list(self.shelf.parts(_WRITTEN))

    def not_given_since(self, snapshot: list[Part]) -> pa.Table | None:
        """The keys that had been written before, and have not been written since."""
        parts = self.shelf.parts(_WRITTEN)
        old, new = (
            [part for part in parts if part in snapshot],
            [part for part in parts if part not in snapshot],
        )
        # A replay mostly gives the same keys in the same rounds, and those files need no closer look.
        alike = {(part.rows, part.size): part for part in new}
        old = [part for part in old if not self._are_equal(part, alike.get((part.rows, part.size)))]
        if not old:
            return None
        keys = self.shelf.read_all(old)
        return distinct_rows(
            keys.filter(pc.invert(among_rows(keys, self.shelf.read_all(new)))) if new else keys
        )

    def start_over(self, snapshot: list[Part], still_there: pa.Table | None) -> None:
        """After a replay of everything, the keys from before it are needed only if they were not given again."""
        self.shelf.drop(_WRITTEN, [part for part in self.shelf.parts(_WRITTEN) if part in snapshot])
        if still_there:
            self.shelf.add(_WRITTEN, still_there, key=still_there.column_names)

    def forget(self, keys: pa.Table | None = None) -> None:
        """These keys, or all, are no longer in the target."""
        if keys is None:
            self.shelf.drop(_WRITTEN, self.snapshot())
            self.forget_orphans()
            self.dispute(pa.table({}))
            return
        for part in self.snapshot():
            rows = self.shelf.read(part)
            if pc.any(is_gone := among_rows(rows, keys)).as_py():
                self.shelf.replace(_WRITTEN, [part], rows.filter(pc.invert(is_gone)))
        self.adopt(keys)

    def merge(self, fewest: int) -> None:
        for parts in self.shelf.mergeable(_WRITTEN, fewest):
            self.shelf.replace(_WRITTEN, parts, distinct_rows(self.shelf.read_all(parts)))

    def _are_listed(self, kind: str, keys: pa.Table) -> pa.Array:
        parts = [part for part in self.shelf.parts(kind) if part.notes["key"] == keys.column_names]
        return among_rows(keys, self.shelf.read_all(parts)) if parts else pa.repeat(False, len(keys))

    def _are_equal(self, part: Part, other: Part | None) -> bool:
        return other is not None and bool(self.shelf.read(part).equals(self.shelf.read(other)))

    def _set_orphans(self, keys: pa.Table) -> None:
        self.forget_orphans()
        if keys.num_rows:
            self.shelf.add(_ORPHANS, keys, key=keys.column_names)
