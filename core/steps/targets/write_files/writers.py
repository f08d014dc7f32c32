"""The two ways to write files: one that is swapped in at the finish, or a folder that grows by rounds."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.context import StepRun
from core.engine.step import Holding, Writer
from core.steps.targets.write_files.file_format import FileFormat, Unreadable
from core.steps.targets.write_files.parts import Findings, Parts, list_parts
from core.steps.targets.write_files.scratch_file import ScratchFile
from core.system.disk import locked
from core.system.privacy import private_file, private_folder
from core.tables.counts import Counts
from core.tables.keys import Key, latest_by_key, missing_key_faults
from core.tables.matching import among_rows
from core.tables.schemas import agree, conform, merge_schemas
from core.tables.spelling import plain
from core.tables.table import Table, match_column
from core.targets.table_target import TableTarget, counts_of, empty_replacement, note_repeats


@dataclass(frozen=True)
class _Round:
    rows: pa.Table
    """In their stored form, one for each unique key."""
    key: Key
    lead: str
    is_timed: bool
    """Whether the lead is a time, and part of the key."""
    accepted: int


class _FileWriter(Writer):
    def __init__(self, step: TableTarget, run: StepRun, path: Path, stored_as: FileFormat) -> None:
        self._step, self._run, self._path, self._format = step, run, path, stored_as
        self._name = path.name

    def holds(self, last_key: pa.Table | None) -> Holding:
        return Holding.AS_WRITTEN if self._path.exists() else Holding.NO_FILE

    def differing(self, table: Table) -> Table:
        rows = self._format.encode(table.data)
        key = [rows.column_names[table.columns.index(name)] for name in self._step.key_of(table).columns]
        differs = pa.repeat(False, len(table))
        for stored in (each for path in self._stored_files() for each in self._format.read(path)):
            own = {
                name: found
                for name in rows.column_names
                if (found := match_column(name, stored.column_names))
            }
            if own.keys() >= set(key):
                has_key = among_rows(rows, stored.select([own[name] for name in key]))
                differs = pc.or_(
                    differs, pc.and_not(has_key, among_rows(rows, stored.select(list(own.values()))))
                )
        return table.filter(differs)

    def _stored_files(self) -> list[Path]:
        return list_parts(self._path, self._format.suffix) if self._path.exists() else []

    def write_again(self, table: Table) -> Counts:
        return self.write(table, skip_known_keys=self._step.mode == "append")

    def write(self, table: Table, skip_known_keys: bool = False) -> Counts:
        raise NotImplementedError

    def _prepare(self, table: Table) -> _Round:
        key, rows = self._step.key_of(table), table.data
        if faults := missing_key_faults(rows, key):
            fault = pc.coalesce(*faults)
            self._run.rejects.sift(table, fault, f"cannot be stored in {self._name}")
            rows = rows.filter(fault.is_null())
        accepted = rows.num_rows
        if key.unique and accepted:
            rows = _one_for_each_key(rows, key)
            note_repeats(self._run, accepted - rows.num_rows, key)
        stored = self._format.encode(rows)
        names = dict(zip(rows.column_names, stored.column_names, strict=True))
        lead = table.shape.time if table.shape.time in key.columns else (key.columns or table.columns[:1])[-1]
        stored_key = replace(key, columns=tuple(names[name] for name in key.columns))
        is_timed = lead in key.columns and pa.types.is_timestamp(rows[lead].type)
        return _Round(stored, stored_key, names[lead], is_timed, accepted)


class FolderWriter(_FileWriter):
    """Each round's new rows become a file. A changed row is changed in the file that holds it."""

    def __init__(self, step: TableTarget, run: StepRun, path: Path, stored_as: FileFormat) -> None:
        super().__init__(step, run, path, stored_as)
        # The spans only save reading every file again, so they are kept out of the user's folder.
        self._cache = (
            run.workspace.cache_folder(run.assignment.pipeline_id)
            / f"spans-{hashlib.sha256(bytes(path)).hexdigest()[:16]}.json"
        )
        self._found = Findings()

    def write(self, table: Table, skip_known_keys: bool = False) -> Counts:
        given = self._prepare(table)
        if not self._found.spans:
            with suppress(FileNotFoundError, ValueError):
                self._found.spans = json.loads(self._cache.read_bytes())
        self._path.mkdir(parents=True, exist_ok=True)
        with locked(self._path):
            parts = Parts(self._path, self._format, given.lead, self._found)
            counts = parts.take_in(given.rows, given.key, self._step.mode, skip_known_keys)
        return counts_of(counts, given.accepted)

    def delete(self, keys: pa.Table) -> int:
        keys = self._format.encode(keys)
        if not self._path.exists():
            return 0
        with locked(self._path):
            return Parts(self._path, self._format, keys.column_names[-1], Findings()).remove(keys)

    def finish(self) -> Counts:
        if self._found.spans:
            private_folder(self._cache.parent)
            private_file(self._cache).write_text(json.dumps(self._found.spans))
        return Counts()


class SingleFileWriter(_FileWriter):
    """With `whole_folder`, the file is a part that takes the place of all the parts beside it."""

    publishes_at_finish = True

    def __init__(
        self, step: TableTarget, run: StepRun, path: Path, stored_as: FileFormat, whole_folder: bool = False
    ) -> None:
        super().__init__(step, run, path, stored_as)
        self._whole_folder = whole_folder
        self._fresh: dict[bool, Parts] = {}
        """By whether they are passed over if their key is stored."""
        self._doomed: pa.Table | None = None
        self._schema, self._count, self._accepted = pa.schema([]), 0, 0
        self._key, self._lead, self._is_timed = Key(), "", False

    def write(self, table: Table, skip_known_keys: bool = False) -> Counts:
        given = self._prepare(table)
        self._key, self._lead, self._is_timed = given.key, given.lead, given.is_timed
        self._schema = merge_schemas(self._schema, given.rows.schema)
        is_repeat = skip_known_keys and not given.key.unique
        if is_repeat not in self._fresh:
            self._fresh[is_repeat] = self._scratch_parts("repeated" if is_repeat else "fresh")
        new = self._fresh[is_repeat].take_in(given.rows, given.key, self._step.mode).new
        if given.key.unique and self._step.mode != "append":
            note_repeats(self._run, given.rows.num_rows - new, given.key)
        self._count += new
        self._accepted += given.accepted
        self._format.check_size(self._path, self._count, len(self._schema))
        return Counts()

    def delete(self, keys: pa.Table) -> int:
        """They go when the file is swapped in."""
        self._doomed = self._format.encode(keys)
        return len(keys)

    @property
    def has_work(self) -> bool:
        return bool(self._accepted or (self._doomed and self._path.exists()) or self._step.mode == "replace")

    @property
    def is_idle(self) -> bool:
        """Whether it has no work, whatever is stored."""
        return not (self._accepted or self._doomed or self._step.mode == "replace")

    def finish(self) -> Counts:
        if not self.has_work:
            return Counts()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with locked(self._path.parent):
            return self.put_in_place()

    def put_in_place(self) -> Counts:
        """Hold the folder's lock."""
        tally = self._replace() if self._step.mode == "replace" else self._merge()
        return counts_of(tally, self._accepted)

    def _merge(self) -> Counts:
        parts = self._scratch_parts("stored")
        schema, count = self._unpack(parts)
        if not schema.names:
            self._publish(self._fresh_rows(), self._schema, self._count)
            return Counts(self._count)
        if self._accepted:
            self._require_same_table(schema, next(parts.tables(), None))
        removed = parts.remove(self._doomed) if self._doomed else 0
        tally = sum(
            (
                parts.take_in(rows, self._key, self._step.mode, is_repeat)
                for is_repeat, fresh in self._fresh.items()
                for rows in self._rows_in(fresh)
            ),
            Counts(),
        )
        wider = merge_schemas(schema, self._schema)
        if added := wider.names[len(schema) :]:
            self._run.log.info(f"added the column {', '.join(added)} to {self._name}")
        if removed or tally != Counts() or wider != schema:
            self._publish(parts.tables(), wider, count + tally.new - removed)
        return tally

    def _require_same_table(self, schema: pa.Schema, first_rows: pa.Table | None) -> None:
        needed = self._key.columns or self._schema.names
        if sum(bool(match_column(name, schema.names)) for name in needed) < max(len(self._key.columns), 1):
            raise Unreadable(
                self._path, f"its columns are {', '.join(schema.names)}, not {', '.join(needed)}"
            )
        if first_rows and self._is_timed and (lead := match_column(self._lead, first_rows.column_names)):
            self._format.check_time(self._path, lead, first_rows[lead][0].as_py())

    def _replace(self) -> Counts:
        old = self._scratch_parts("stored")
        schema, old_count = pa.schema([]), 0
        with suppress(Unreadable):  # It is read only to count what changes.
            schema, old_count = self._unpack(old)
        if not self._accepted:
            if old_count and not self._step.may_empty(self._run):
                raise empty_replacement(self._name)
            if old_count:
                self._publish([], schema, 0)
            return Counts()
        self._publish(self._fresh_rows(), self._schema, self._count)
        if not old_count or not agree(schema, self._schema):
            return Counts(self._count)
        return sum(
            (old.compare(conform(rows, self._schema), self._key) for rows in self._fresh_rows()), Counts()
        )

    def _scratch_parts(self, name: str) -> Parts:
        folder = private_folder(self._run.scratch / hashlib.sha256(bytes(self._path)).hexdigest()[:16] / name)
        return Parts(folder, ScratchFile(), self._lead, Findings())

    def _stored_files(self) -> list[Path]:
        if self._whole_folder:
            return list_parts(self._path.parent, self._format.suffix)
        return [self._path] if self._path.exists() else []

    def _unpack(self, parts: Parts) -> tuple[pa.Schema, int]:
        """Copy what is stored into parts, and return its columns and its number of rows."""
        schema, count = pa.schema([]), 0
        for path in self._stored_files():
            for rows in self._format.read(path):
                self._run.check_stop()
                parts.add(rows)
                schema, count = merge_schemas(schema, rows.schema), count + rows.num_rows
        return schema, count

    def _fresh_rows(self) -> Iterator[pa.Table]:
        return (rows for fresh in self._fresh.values() for rows in self._rows_in(fresh))

    def _rows_in(self, fresh: Parts) -> Iterator[pa.Table]:
        for rows in fresh.tables():
            self._run.check_stop()
            yield rows

    def _publish(self, tables: Iterable[pa.Table], schema: pa.Schema, count: int) -> None:
        self._format.check_size(self._path, count, len(schema))
        self._format.publish(self._path, schema, (conform(rows, schema) for rows in tables))
        for path in self._stored_files():
            if path != self._path:
                path.unlink()


def _one_for_each_key(rows: pa.Table, key: Key) -> pa.Table:
    """The latest row takes the place of the first, just as it would if it came in a later round."""
    keys = pa.table({name: plain(rows[name]) for name in key.columns})
    latest = latest_by_key(keys, key.columns)
    if len(latest) == rows.num_rows:
        return rows
    first_from_the_end = latest_by_key(keys[::-1], key.columns)
    return rows.take(latest.take(pc.array_sort_indices(first_from_the_end, order="descending")))
