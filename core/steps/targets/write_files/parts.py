"""A table kept as numbered files, each small enough for memory. New rows meet only the files near them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.steps.targets.write_files.file_format import FileFormat
from core.tables.counts import Counts
from core.tables.hash_index import HashIndex
from core.tables.keys import Key, Mode
from core.tables.matching import ValueRange, among_rows, fingerprints, positions_near
from core.tables.schemas import conform, merge_schemas
from core.tables.table import find_column, match_column

_FEW_FILES = 2


@dataclass
class _Hashed:
    """Some columns of the files, under one set of names and types."""

    index: HashIndex[Path] = field(default_factory=HashIndex)
    states: dict[Path, str] = field(default_factory=dict)
    unlike: set[Path] = field(default_factory=set)
    """The files that spell or type these columns otherwise, so that equal rows would hash apart."""


@dataclass
class Findings:
    """What is known of the files, each fact with the state that its file was in. It spares reading them again."""

    spans: dict[str, list[Any]] = field(default_factory=dict)
    """By file name: the span of the leading column."""
    hashed: defaultdict[pa.Schema, _Hashed] = field(default_factory=lambda: defaultdict(_Hashed))
    newest: tuple[str, pa.Table] | None = None
    """The rows that were saved last. The next round often starts at their last time."""


def part_name(number: int, suffix: str) -> str:
    return f"part-{number:08}.{suffix}"


def list_parts(folder: Path, suffix: str) -> list[Path]:
    ours = re.compile(rf"part-\d{{8}}\.{suffix}").fullmatch
    return [folder / name for name in sorted(path.name for path in folder.iterdir()) if ours(name)]


class Parts:
    """`lead` is the column whose span tells which files a row could be in: the time, at best."""

    def __init__(self, folder: Path, stored_as: FileFormat, lead: str, found: Findings) -> None:
        self._folder, self._format, self._lead, self._found = folder, stored_as, lead, found
        self._paths = list_parts(folder, stored_as.suffix)

    def tables(self) -> Iterator[pa.Table]:
        return (self._load(path) for path in self._paths)

    def add(self, rows: pa.Table) -> None:
        if rows.num_rows:
            number = int(self._paths[-1].stem.removeprefix("part-")) + 1 if self._paths else 1
            self._paths.append(self._folder / part_name(number, self._format.suffix))
            self._save(self._paths[-1], rows)

    def take_in(self, rows: pa.Table, key: Key, mode: Mode, skip_known_keys: bool = False) -> Counts:
        """Add the rows that are not known. Unless it only appends, change those that are."""
        changed = 0
        if key.unique:
            rows, changed = self._sift(rows, key.columns, update=mode != "append")
        elif key.columns and mode == "append":
            rows, _ = self._sift(rows, key.columns if skip_known_keys else rows.column_names)
        self.add(rows)
        return Counts(rows.num_rows, 0 if mode == "append" else changed)

    def remove(self, keys: pa.Table) -> int:
        """Delete the rows with these keys, given in their stored form, and give their number."""
        removed = 0
        for path in self._paths:
            rows = self._load(path)
            kept = rows.filter(pc.invert(among_rows(rows, keys))) if rows.num_rows else rows
            if kept.num_rows < rows.num_rows:
                self._save(path, kept)
                removed += rows.num_rows - kept.num_rows
        return removed

    def compare(self, rows: pa.Table, key: Key) -> Counts:
        differing, _ = self._sift(rows, rows.column_names)
        new = self._sift(differing, key.columns)[0] if key.columns else differing
        return Counts(new.num_rows, differing.num_rows - new.num_rows)

    def _sift(self, rows: pa.Table, names: Sequence[str], update: bool = False) -> tuple[pa.Table, int]:
        """Return the rows that no file holds, and how many of the others were changed there."""
        lead, *identity = (find_column(name, rows.column_names) for name in (self._lead, *names))
        changed, span = 0, ValueRange.of(rows[lead])
        wanted = rows.select(identity)
        for path in self._candidates(wanted, span):
            if not rows.num_rows:
                break
            if self._is_apart(path, span):
                continue
            pairing = _Pairing(self._load(path), rows, identity, lead)
            if update and (differing := pairing.count_differing()):
                self._change(path, pairing.updated(), wanted.schema)
                changed += differing
            if len(pairing.known):
                rows = rows.filter(pc.invert(pc.is_in(pa.arange(0, rows.num_rows), pairing.known)))
                span = ValueRange.of(rows[lead])
        return rows, changed

    def _candidates(self, wanted: pa.Table, span: ValueRange | None) -> list[Path]:
        """The files that may hold these values. Rows in no order are near every file, so hashes tell more."""
        near = [path for path in self._paths if wanted.num_rows and not self._is_apart(path, span)]
        if len(near) <= _FEW_FILES:
            return near
        hashed = self._found.hashed[wanted.schema]
        for path in near:
            if hashed.states.get(path) != (state := self._state(path)):
                hashed.states[path] = state
                if (rows := _just(self._load(path), wanted.schema)) is None:
                    hashed.unlike.add(path)
                else:
                    hashed.index.add(path, rows)
        holders = hashed.index.holders(wanted) | hashed.unlike
        return [path for path in near if path in holders]

    def _is_apart(self, path: Path, span: ValueRange | None) -> bool:
        return bool(span and (stored := self._span(path)) and span.apart_from(stored))

    def _change(self, path: Path, rows: pa.Table, key: pa.Schema) -> None:
        """The file keeps its keys, so their hashes stay true."""
        states = self._found.hashed[key].states
        is_hashed = states.get(path) == self._state(path)
        self._save(path, rows)
        if is_hashed:
            states[path] = self._state(path)

    def _load(self, path: Path) -> pa.Table:
        if (newest := self._found.newest) and newest[0] == self._state(path):
            return newest[1]
        tables = list(self._format.read(path))
        return pa.concat_tables(tables, promote_options="default") if tables else pa.table({})

    def _save(self, path: Path, rows: pa.Table) -> None:
        self._format.check_size(path, rows.num_rows, rows.num_columns)
        self._format.publish(path, rows.schema, [rows])
        self._note_span(path, rows)
        self._found.newest = self._state(path), rows

    def _span(self, path: Path) -> ValueRange | None:
        if self._found.spans.get(path.name, [None])[0] != self._state(path):
            self._note_span(path, self._load(path))
        ends = self._found.spans[path.name][1]
        return ValueRange(*ends) if ends else None

    def _note_span(self, path: Path, rows: pa.Table) -> None:
        lead = match_column(self._lead, rows.column_names)
        self._found.spans[path.name] = [self._state(path), ValueRange.of(rows[lead]) if lead else None]

    def _state(self, path: Path) -> str:
        status = path.stat()
        return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {self._lead}"


def _just(rows: pa.Table, columns: pa.Schema) -> pa.Table | None:
    """These columns, if the rows have them under the same names and types."""
    rows = rows.select([name for name in columns.names if name in rows.schema.names])
    return rows if rows.schema == columns else None


class _Pairing:
    """The offered rows that a file holds, each beside its stored row."""

    def __init__(self, stored: pa.Table, offered: pa.Table, identity: Sequence[str], lead: str) -> None:
        schema = merge_schemas(stored.schema, offered.schema)
        own = {name: match_column(name, schema.names) or name for name in offered.column_names}
        self._names = list(own.values())
        self._stored, self._offered = conform(stored, schema), conform(offered, schema)
        stored_lead, offered_lead = self._stored[own[lead]], self._offered[own[lead]]
        near_stored = positions_near(stored_lead, offered_lead)
        near_offered = positions_near(offered_lead, stored_lead)
        names = [own[name] for name in identity]
        found = pc.index_in(
            fingerprints(self._offered.select(names).take(near_offered), names),
            fingerprints(self._stored.select(names).take(near_stored), names),
        )
        self.known = near_offered.filter(found.is_valid())
        self._counterparts = near_stored.take(found.drop_null())

    def count_differing(self) -> int:
        offered = fingerprints(self._offered.take(self.known), self._names)
        stored = fingerprints(self._stored.take(self._counterparts), self._names)
        return int(pc.sum(pc.not_equal(offered, stored)).as_py() or 0)

    def updated(self) -> pa.Table:
        """The stored rows, in their order. Columns that are not on offer keep their values."""
        count = self._stored.num_rows
        in_place = pa.arange(0, count)
        replacement = pc.add(self.known, count).take(pc.index_in(in_place, self._counterparts))
        merged = pa.concat_tables([self._stored, self._offered]).take(pc.coalesce(replacement, in_place))
        columns = [(merged if name in self._names else self._stored)[name] for name in merged.column_names]
        return pa.table(columns, schema=merged.schema)
