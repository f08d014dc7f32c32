"""Packs the rows that a platform has not been sent into requests."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from core.engine.context import StepRun
from core.engine.table import Table
from core.steps.sources.readings import series_names
from core.steps.targets.api.destinations import Destinations
from core.steps.targets.api.ledger import Batch, Ledger, digest
from core.steps.targets.keys import key_columns
from core.templates import as_json

Values = dict[str, Any]
_REQUEST, _WHOLE_ROW = slice(-32, -16), slice(-16, None)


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
class _Row:
    index: int
    shared: Values
    own: Values
    key: str | None
    digest: str


class Packer:
    def __init__(
        self, packing: Packing, ledger: Ledger, destinations: Destinations | None, run: StepRun
    ) -> None:
        self._packing, self._ledger, self._destinations, self._run = packing, ledger, destinations, run
        self.layout = digest(
            [sorted(packing.shared), packing.own and sorted(packing.own), packing.size > 1], 2
        )

    def pack(self, table: Table) -> list[tuple[Batch, list[int]]]:
        """Each request, with the places of its rows in the table."""
        # Of two rows with one key, the later is sent.
        rows = list({row.key or row.index: row for row in self._rows(table)}.values())
        sent = self._ledger.recall([row.key for row in rows if row.key])
        batches: list[tuple[Batch, list[int]]] = []
        filling: dict[str, tuple[Batch, list[int]]] = {}
        for row in rows:
            if row.key in sent and not self._has_changed(row, sent[row.key]):
                continue
            place = repr(row.shared)
            if place not in filling or len(filling[place][1]) == self._packing.size:
                filling[place] = Batch(self.layout, row.shared), []
                batches.append(filling[place])
            batch, indexes = filling[place]
            indexes.append(row.index)
            batch.rows.append(row.own)
            batch.entries += [(row.key, row.digest)] if row.key else []
            batch.changed += row.key in sent
        return batches

    def _has_changed(self, row: _Row, sent: str) -> bool:
        """A digest has the layout, the request's values and the whole row. After an edit, only the last compares."""
        part = _REQUEST if sent.startswith(self.layout) else _WHOLE_ROW
        return self._packing.sends_changes and sent[part] != row.digest[part]

    def _rows(self, table: Table) -> Iterable[_Row]:
        packing, records = self._packing, as_json(table.records())
        key = key_columns(packing.key, table, upsert=packing.sends_changes)
        extras = self._extras(table, records)
        sample = records[0] | extras[0]
        shared = self._spellings(packing.shared | (extras[0].keys() & {"destination"}), sample)
        own = None if packing.own is None else self._spellings(packing.own, sample)
        for index, (record, extra) in enumerate(zip(records, extras, strict=True)):
            values = record | extra
            where = {name: values[spelt] for name, spelt in shared.items()}
            body = record if own is None else {name: values[spelt] for name, spelt in own.items()}
            identity = [self._ledger.channel, extra.get("destination"), *(record[name] for name in key)]
            yield _Row(
                index,
                where,
                body,
                digest(identity) if key else None,
                self.layout + digest([where, body], 8) + digest(record, 8),
            )

    def _extras(self, table: Table, records: list[Values]) -> list[Values]:
        """What `series` and `destination` mean for each row."""
        per = self._destinations.per if self._destinations else ()
        names = series_names(table, per).to_pylist()
        has_series = bool(per or table.shape.series)
        extras = {name: {"series": name} if has_series else {} for name in names}
        if self._destinations:
            first_rows: dict[str, Values] = {}
            for name, record in zip(names, records, strict=True):
                if name not in first_rows:
                    first_rows[name] = record | extras[name]
            for name, remote_id in self._destinations.establish(first_rows).items():
                extras[name]["destination"] = remote_id
        return [extras[name] for name in names]

    def _spellings(self, names: set[str], sample: Values) -> dict[str, str]:
        lookup = self._run.lookup({name: name for name in sample})
        return {name: lookup(name) for name in sorted(names)}
