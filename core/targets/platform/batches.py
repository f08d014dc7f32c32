"""Packs the rows that a platform has not been sent into requests."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from core.engine.context import StepRun
from core.tables.table import Table
from core.targets.keys import key_columns
from core.targets.platform.digests import Cells, digest, digests, list_texts, object_texts
from core.targets.platform.sent_log import Batch, SentLog
from core.targets.platform.spans import is_timed

Fields = dict[str, Cells]
Forgotten = Callable[[list[int]], set[int]]
"""Picks, from the rows that the ledger lacks, those that are not to be sent."""


@dataclass(frozen=True)
class Packing:
    key: list[str]
    size: int
    shared: set[str]
    """The names whose values decide where a row goes. The rows of one request agree in them."""
    own: set[str] | None
    """The names whose values make up a row's body. None is all of its columns."""
    sends_changes: bool


@dataclass(frozen=True)
class _Rows:
    """Those of a table that may have to be sent."""

    indexes: list[int]
    keys: list[bytes] | None
    wholes: list[bytes]
    """The digest of each whole row."""
    sent: dict[bytes, bytes]
    """By key, the digest with which a row was sent before."""


class Packer:
    def __init__(self, packing: Packing, ledger: SentLog, run: StepRun) -> None:
        self._packing, self._ledger, self._run = packing, ledger, run
        self.layout = digest(
            [sorted(packing.shared), packing.own and sorted(packing.own), packing.size > 1], 2
        )

    def pack(self, table: Table, extras: Fields, forgotten: Forgotten) -> list[tuple[Batch, list[int]]]:
        """Each request, with the places of its rows in the table. `extras` has `series` and `destination`."""
        columns = dict(zip(table.columns, map(Cells.of, table.data.columns), strict=True))
        rows = self._unsent(table, columns, extras.get("destination"), forgotten)
        packing, every = self._packing, columns | extras
        shared = self._named(packing.shared | (extras.keys() & {"destination"}), every)
        own = columns if packing.own is None else self._named(packing.own, every)
        if not rows.indexes:
            return []
        chosen = pa.array(rows.indexes, pa.int64())
        shared, own = ({name: cells.take(chosen) for name, cells in part.items()} for part in (shared, own))
        return list(self._batches(rows, shared, own, is_timed(table)))

    def _unsent(
        self, table: Table, columns: Fields, destination: Cells | None, forgotten: Forgotten
    ) -> _Rows:
        size, sends_changes = len(table), self._packing.sends_changes
        if not (key := key_columns(self._packing.key, table, upsert=sends_changes)):
            return _Rows(list(range(size)), None, [], {})
        place = destination.texts if destination else pa.nulls(size, pa.string())
        identities = [
            pa.repeat(f'"{self._ledger.channel}"', size),
            place,
            *(columns[name].texts for name in key),
        ]
        keys, wholes = digests(list_texts(identities), 16), digests(object_texts(columns, size), 8)
        latest = dict(zip(keys, range(size), strict=True))  # Of two rows with one key, the later is sent.
        sent = self._ledger.recall(list(latest))
        held = forgotten([index for key, index in latest.items() if key not in sent])
        indexes = [
            index
            for key, index in latest.items()
            if (sends_changes and not sent[key].endswith(wholes[index]) if key in sent else index not in held)
        ]
        return _Rows(indexes, [keys[at] for at in indexes], [wholes[at] for at in indexes], sent)

    def _batches(
        self, rows: _Rows, shared: Fields, own: Fields, timed: bool
    ) -> Iterator[tuple[Batch, list[int]]]:
        size, layout = len(rows.indexes), bytes.fromhex(self.layout)
        places, bodies = object_texts(shared, size), _records(own, size)
        requests = digests(list_texts([places, object_texts(own, size)]), 8) if rows.keys else []
        # A digest has the layout, the request's values and the whole row. After an edit, only the last compares.
        marks = [layout + request + whole for request, whole in zip(requests, rows.wholes, strict=True)]
        by_place: defaultdict[str, list[int]] = defaultdict(list)
        for at, place in enumerate(places.to_pylist()):
            if not (rows.keys and rows.sent.get(rows.keys[at], b"").startswith(layout + requests[at])):
                by_place[place].append(at)
        most = self._packing.size
        parts = (ats[start : start + most] for ats in by_place.values() for start in range(0, len(ats), most))
        for part in sorted(parts):
            where = {name: cells.at(part[0]) for name, cells in shared.items()}
            batch = Batch(self.layout, where, [bodies[at] for at in part], timed=timed)
            if rows.keys:
                batch.entries = [(rows.keys[at].hex(), marks[at].hex()) for at in part]
                batch.changed = sum(rows.keys[at] in rows.sent for at in part)
            yield batch, [rows.indexes[at] for at in part]

    def _named(self, names: set[str], fields: Fields) -> Fields:
        lookup = self._run.secrets.lookup(fields)
        return {name: lookup(name) for name in sorted(names)}


def _records(fields: Fields, size: int) -> list[dict[str, Any]]:
    if not fields:
        return [{}] * size
    names, columns = list(fields), [cells.values for cells in fields.values()]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
