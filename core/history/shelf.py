"""A step's Parquet files. Its state lists them, so a file and the position that covers it are saved as one."""

import errno
from collections.abc import Iterable, MutableMapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from core.clock import DAY
from core.errors import PipedeckError
from core.history.at_hand import Decoded, recall, remember
from core.history.columns import CHANGE, FILE, ID, LINE, PLACE, READ_AT
from core.history.parts import Part, files_in, parts_in
from core.history.scope import Scope
from core.secrets.scrubber import Scrubber
from core.system.disk import sync
from core.system.privacy import private_folder, private_opener
from core.tables.matching import ValueRange, ranks
from core.tables.schemas import stacked_comparably
from core.tables.sealing import SEALED, seal_rows, unseal_rows
from core.tables.spelling import plain
from core.tables.table import match_column
from core.workspace import Workspace

SMALL_FILES = 32
"""This many small files in a row are merged."""
FEW_ROWS = 20_000
RECENT = 3 * DAY
"""A file of more than a few rows has those of its last days in row groups of their own."""
_GROUP_ROWS = 65_536
_LONGEST_RANGE_TEXT = 64
_DICTIONARY_BYTES = 2**16
_MOST_FILES_NOTED = 64


class DamagedFile(PipedeckError):
    pass


class Shelf:
    small_cells = 2_000_000
    """No merge makes a larger file."""

    def __init__(
        self, folder: Path, entries: MutableMapping[str, Any], workspace: Workspace, scrubber: Scrubber
    ) -> None:
        self.folder, self.entries = folder, entries
        self._workspace, self._scrubber = workspace, scrubber
        self._lists: dict[str, list[Part]] = {}
        self._dropped: list[str] = []

    def parts(self, kind: str) -> list[Part]:
        if kind not in self._lists:
            self._lists[kind] = parts_in(self.entries, kind)
        return self._lists[kind]

    def add(
        self, kind: str, rows: pa.Table, ranged: Sequence[str] = (), change: int = 0, **notes: Any
    ) -> Part:
        """Write a file. `ranged` names the columns by which it will be searched."""
        parts = self.parts(kind)
        number = int(parts[-1].name.split("-")[1]) + 1 if parts else 1
        part = self._write(f"{kind}-{number:09}", rows, ranged, notes)
        return self._enter(
            kind, part if CHANGE in rows.schema.names else replace(part, changes=(change, change))
        )

    def replace(self, kind: str, old: Sequence[Part], rows: pa.Table) -> None:
        """One file takes the place of some that follow each other."""
        self.drop(kind, old)
        if rows.num_rows:
            ranged = [name for name in old[-1].ranges if name in rows.schema.names]
            self._enter(kind, self._write(old[0].name.rpartition("-")[0], rows, ranged, old[-1].notes))

    def note(self, kind: str, part: Part, **notes: Any) -> None:
        self.parts(kind).remove(part)
        self._enter(kind, replace(part, notes=part.notes | notes))

    def drop(self, kind: str, parts: Iterable[Part]) -> None:
        for part in list(parts):
            self.parts(kind).remove(part)
            del self.entries[part.name]
            self._dropped.append(part.name)

    def clear(self, but: str) -> None:
        """Only the list of this kind stays."""
        kept = {part.name: self.entries[part.name] for part in self.parts(but)}
        self._dropped += (name for name in files_in(self.entries) if name not in kept)
        self.entries.clear()
        self.entries.update(kept)
        self._lists.clear()

    def drop_damaged(self) -> int:
        """Drop the files that cannot be read, and give their number."""
        damaged = 0
        for kind in {name.partition("-")[0] for name in files_in(self.entries)}:
            for part in list(self.parts(kind)):
                try:
                    self.read(part)
                except DamagedFile:
                    self.drop(kind, [part])
                    damaged += 1
        return damaged

    def read(self, part: Part, scope: Scope | None = None, columns: Sequence[str] | None = None) -> pa.Table:
        """At least the file's rows in the scope, in no certain order, and at least those of `columns` that it has."""
        try:
            return unseal_rows(self._stored_rows(part, scope, columns), self._scrubber, self._workspace)
        except (OSError, pa.ArrowInvalid) as error:
            if getattr(error, "errno", None) not in (None, errno.ENOENT):
                raise  # The disk is at fault, and not the file.
            raise DamagedFile(
                f"A file of the history is missing or damaged: {self.folder / part.name}",
                "Restore a backup, or have `pipedeck reread` build the history anew.",
            ) from error

    def read_all(self, parts: Sequence[Part]) -> pa.Table:
        """The rows of files whose columns may differ."""
        return stacked_comparably([self.read(part) for part in parts])

    def mergeable(self, kind: str, fewest: int, places: Sequence[int] = ()) -> list[list[Part]]:
        """Rows of small files that are worth merging. None spans a target's place, so its lag stays countable."""
        runs: list[list[Part]] = [[]]
        for part in self.parts(kind):
            run, cells = runs[-1], part.rows * part.notes["columns"]
            is_full = sum(each.rows * each.notes["columns"] for each in run) + cells > self.small_cells
            if run and (is_full or any(run[-1].changes[1] <= at < part.changes[1] for at in places)):
                runs.append([])
            runs[-1].append(part)
        for run in runs:
            while run and self.stays_apart(run[0], run[1:]):
                del run[0]
        return [run for run in runs if len(run) >= fewest]

    def stays_apart(self, part: Part, later: Sequence[Part]) -> bool:
        """A file that outweighs those after it is not merged, or it would be written again and again."""
        return part.rows > sum(each.rows for each in later)

    def sweep(self) -> None:
        """Delete the files that were dropped, once that is saved."""
        while self._dropped:
            (self.folder / self._dropped.pop()).unlink(missing_ok=True)

    def encode(self, file: IO[bytes], rows: pa.Table, ranged: Sequence[str]) -> None:
        names = rows.schema.names
        time_column = next((name for name in ranged if pa.types.is_timestamp(rows[name].type)), None)
        rising = [
            each.name for each in rows.schema if each.name in (ID, LINE) or pa.types.is_timestamp(each.type)
        ]
        writer = pq.ParquetWriter(
            file,
            rows.schema,
            compression="zstd",
            use_dictionary=[name for name in names if name not in rising],
            dictionary_pagesize_limit=_DICTIONARY_BYTES,
            column_encoding=dict.fromkeys(rising, "DELTA_BINARY_PACKED"),
            write_statistics=[time_column] if time_column else False,
        )
        with writer:
            for piece in _by_age(rows, time_column):
                writer.write_table(piece, _GROUP_ROWS)

    def groups_for(self, file: pq.ParquetFile, scope: Scope | None) -> list[int]:
        """The row groups that may hold rows of the scope."""
        groups = range(file.num_row_groups)
        return [at for at in groups if len(groups) < 2 or _may_hold(file, at, scope)]

    def _stored_rows(self, part: Part, scope: Scope | None, columns: Sequence[str] | None) -> pa.Table:
        path = self.folder / part.name
        known = recall(path)
        if known and known.rows.num_rows == part.rows:
            return known.rows
        with pq.ParquetFile(path) as file:
            groups = self.groups_for(file, scope)
            if known and known.groups == groups:
                return known.rows
            names = wanted = file.schema_arrow.names
            if columns is not None and SEALED not in names:
                wanted = list(filter(None, (match_column(column, names) for column in columns)))
            is_whole = len(wanted) == len(names)
            rows = file.read_row_groups(groups, None if is_whole else wanted, use_threads=len(groups) > 1)
        if is_whole and rows.num_rows <= FEW_ROWS:
            remember(path, Decoded(groups, rows))
        return rows

    def _enter(self, kind: str, part: Part) -> Part:
        parts = self.parts(kind)
        parts.append(part)
        parts.sort(key=lambda each: each.name)
        self.entries[part.name] = {name: value for name, value in asdict(part).items() if name != "name"}
        return part

    def _write(self, stem: str, rows: pa.Table, ranged: Sequence[str], notes: dict[str, Any]) -> Part:
        # A run that has lost its lease may still be writing, so no name is ever used twice.
        path = private_folder(self.folder) / f"{stem}-{uuid4().hex[:8]}.parquet"
        rows = seal_rows(given := storable(rows), self._scrubber, self._workspace)
        names = rows.schema.names
        if SEALED in names:  # The range of masked text would rule out the very rows that it hides.
            ranged = [name for name in ranged if name in names and rows[name].equals(given[name])]
        with open(path, "wb", opener=private_opener) as file:
            self.encode(file, rows, ranged)
        sync(path)
        sync(self.folder)
        if ID in names:  # Joins, totals and the watch on sensors soon ask for a source's new rows.
            remember(path, Decoded([], rows))
        ranges = {name: ValueRange.of(rows[name]) for name in (*ranged, ID, CHANGE, READ_AT) if name in names}
        return Part(
            path.name,
            rows.num_rows,
            path.stat().st_size,
            ranges.pop(CHANGE, None) or (0, 0),
            ranges.pop(ID, None) or (0, 0),
            {
                name: ends
                for name, ends in ranges.items()
                if ends and len(str(ends)) < 3 * _LONGEST_RANGE_TEXT
            },
            notes | {"columns": rows.num_columns, "files": _files_in(rows)},
        )


def storable(rows: pa.Table) -> pa.Table:
    """Parquet has no intervals and no objects without fields, so those columns are spelled as text."""
    for index, field in enumerate(rows.schema):
        is_odd = pa.types.is_nested(field.type) or pa.types.is_interval(field.type)
        if (
            is_odd
            and field.name != PLACE
            and ("struct<>" in str(field.type) or "interval" in str(field.type))
        ):
            rows = rows.set_column(index, field.name, plain(rows[index]))
    return rows


def _files_in(rows: pa.Table) -> list[int] | None:
    """The sources' files that these rows came from, if they are few."""
    files = pc.unique(rows[FILE]) if FILE in rows.schema.names else None
    return files.to_pylist() if files and len(files) <= _MOST_FILES_NOTED else None


def _by_age(rows: pa.Table, time_column: str | None) -> list[pa.Table]:
    """Polls look only at the last days. In row groups of their own, those are read without the rest."""
    if time_column is None or rows.num_rows < FEW_ROWS:
        return [rows]
    times = ranks(rows[time_column])
    is_recent = pc.greater(times, (pc.max(times).as_py() or 0) - RECENT).fill_null(False)
    start = pc.index(is_recent, True).as_py()
    if pc.all(is_recent[start:]).as_py():
        pieces = [rows.slice(0, start), rows.slice(start)]
    else:
        pieces = [rows.filter(pc.invert(is_recent)), rows.filter(is_recent)]
    return [piece for piece in pieces if piece.num_rows]


def _may_hold(file: pq.ParquetFile, group: int, scope: Scope | None) -> bool:
    if scope is None:
        return True
    metadata = file.metadata.row_group(group)
    for column in map(metadata.column, range(metadata.num_columns)):
        ends = column.statistics if column.is_stats_set else None
        if ends and ends.has_min_max and not ends.null_count and "microseconds" in str(ends.logical_type):
            return scope.may_meet({column.path_in_schema: (ends.min_raw, ends.max_raw)})
    return True
