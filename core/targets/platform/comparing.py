"""Compares rows with the log of what was sent."""

from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from core.targets.platform import released
from core.targets.platform.cells import packed
from core.targets.platform.rows import RequestRows
from core.targets.platform.schemes import Scheme
from core.targets.platform.sent_log import SentLog


class LastSent(NamedTuple):
    """For each row, what the latest entry for it says. All three are null for a row that has none."""

    number: pa.Array
    is_same_key: pa.Array
    is_unchanged: pa.Array


@dataclass(frozen=True)
class Comparer:
    log: SentLog
    is_replay: bool

    def standing(
        self, rows: RequestRows, present: Scheme, entries: list[pa.Array], schemes: list[Scheme]
    ) -> LastSent | None:
        """Under all of a channel's schemes. `entries` are the rows' under the present one. None if all rows are new."""
        latest = None
        for scheme in schemes:
            if (following := scheme.following(rows, present)) is None:
                continue
            keys = entries[:2] if scheme == present else list(following.keys(rows))
            if found := self.found(scheme.name, keys):
                number, sent = found
                is_unchanged = pc.equal(sent, entries[2])
                if scheme != present and self._goes_by_old_values(scheme, present):
                    old = following.digests(rows)
                    # With a column gone, nothing shows that a reading has changed.
                    is_unchanged = (
                        sent.is_valid() if old is None else pc.or_(is_unchanged, pc.equal(sent, old))
                    )
                latest = later(
                    latest, _standing(number, is_unchanged, len(scheme.columns) < len(present.columns))
                )
        return latest

    def released_standing(
        self,
        rows: RequestRows,
        present: Scheme,
        keys: set[tuple[str, ...]],
        shared: list[str],
        own: list[str] | None,
    ) -> LastSent | None:
        """Version 0.1 did not record its key's columns, so each of `keys` is tried."""
        latest = None
        for key in keys:
            if found := self.found(released.SCHEME, released.keys(rows, present.channel, key)):
                number, sent = found
                is_unchanged = released.is_unchanged(rows, sent, shared, own)
                latest = later(latest, _standing(number, is_unchanged, len(key) < len(present.columns)))
        return latest

    def found(self, scheme: str, keys: list[pa.Array]) -> tuple[pa.Array, pa.Array] | None:
        """The number and the digest of each key's latest entry."""
        known = self.log.recall(scheme, keys[0])
        if not known.num_rows:
            return None
        known = known.sort_by([("number", "descending")])
        # New readings share few times with the log, so most rows need no look at their whole key.
        may_be_known = pc.is_in(keys[0], known["at"])
        candidates = packed([column.filter(may_be_known) for column in keys])
        found = pc.index_in(candidates, packed([known["at"], known["key"]]))
        places = pc.replace_with_mask(pa.nulls(len(may_be_known), found.type), may_be_known, found)
        return known["number"].combine_chunks().take(places), known["digest"].combine_chunks().take(places)

    def _goes_by_old_values(self, scheme: Scheme, present: Scheme) -> bool:
        """An edited body applies to old readings only in a replay."""
        return not self.is_replay or set(scheme.values or ()) == set(present.values or ())


def later(first: LastSent | None, second: LastSent | None) -> LastSent | None:
    if first is None or second is None:
        return first or second
    is_later = pc.greater(second.number, first.number).fill_null(second.number.is_valid())
    return LastSent(*(pc.if_else(is_later, new, old) for old, new in zip(first, second, strict=True)))


def _standing(number: pa.Array, is_unchanged: pa.Array, is_coarser: bool) -> LastSent:
    """Under a key that told fewer rows apart, an entry with other values may be another series' reading."""
    return LastSent(number, is_unchanged if is_coarser else number.is_valid(), is_unchanged)
