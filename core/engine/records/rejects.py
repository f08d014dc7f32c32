"""Rows that were set aside. Each is stored once, by origin and content, until it is retried or dismissed.

They are Arrow files in a folder for each step, so that they keep their types and the store stays small.
One whose key comes again, with other values or now sound, is outdated: a retry would undo the later row.
So is one whose line an edit has changed or deleted. Both are mended, and no problem any more.
Of one that was loaded with a shift the digest stays, so that reading it again does not bring it back.
"""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.records.moved_rejects import moved
from core.engine.records.recording import REASON, SavedTable, file_name, load_table, save_table
from core.engine.records.reject_keys import DIGEST, KEY, KEY_TIME, StoredKeys, among, key_columns, met_again
from core.engine.records.reject_lines import LINE as LINE
from core.engine.records.reject_lines import PLACE as PLACE
from core.engine.records.reject_lines import READ_AT, EditedFiles, Withdrawn
from core.system.privacy import private_folder
from core.tables.origins import Origins
from core.tables.sealing import SEALED, unsealed
from core.tables.table import Table, fold
from core.workspace import Workspace

BOOKKEEPING = (REASON, PLACE, LINE, READ_AT, DIGEST, KEY, KEY_TIME, SEALED)
KEPT, TO_RETRY, OUTDATED = ".kept", ".retry", ".outdated"
_SHIFTED, SHIFTED_TO = ".shifted", "__shifted_to"
MISSED = "-missed"
_MENDED = "-mended"
_GONE = f"-gone{_MENDED}"
_MOST_SMALL_FILES = 32
_SMALL_BYTES = 100_000

# A poll asks for the same row under another query and at another place in the answer.
_DIGEST_SQL = f"""md5_number_lower(to_json(struct_pack(*COLUMNS(lambda c: c NOT IN {BOOKKEEPING}))) || coalesce(
    if(regexp_matches({PLACE}, '^https?://'), split_part({PLACE}, '?', 1), {PLACE} || ':' || {LINE}), ''))"""


def stored_files(folder: Path, step: str | None = None) -> list[Path]:
    """Oldest first within each step."""
    files = folder.glob(f"{file_name(step) if step else '*'}/*")
    return sorted(path for path in files if path.suffix in (KEPT, TO_RETRY, OUTDATED))


def step_of(path: Path) -> str:
    return unquote(path.parent.name)


def shifted_files(folder: Path, step: str | None = None) -> list[Path]:
    return list(folder.glob(f"{file_name(step) if step else '*'}/*{_SHIFTED}"))


def is_mended(path: Path) -> bool:
    return path.stem.endswith(_MENDED)


def is_missed(path: Path) -> bool:
    """Whether its rows are those of a failed run, and so may fail a step."""
    return path.stem.endswith(MISSED)


def has_lost_its_line(path: Path) -> bool:
    return path.stem.endswith(_GONE)


class RejectKeeper:
    """One run's additions to a pipeline's stored rejects. They wait in `staging` until `commit`."""

    def __init__(
        self, folder: Path, staging: Path, origins: Origins, unsteady: Mapping[str, set[str]], now: int
    ) -> None:
        """`unsteady` has each step's columns that differ from run to run, though the row is the same."""
        self._folder, self._staging, self._origins, self._unsteady = folder, staging, origins, unsteady
        self._now, self._lock = now, threading.Lock()
        self._staged: list[tuple[Path, str]] = []
        self._committed: dict[str, list[Path]] = defaultdict(list)
        self._stored: dict[str, list[pa.Array]] = {}
        self._retried: dict[str, list[pa.Array]] = defaultdict(list)
        self._retried_files: set[Path] = set()
        self._shifted: dict[str, list[pa.Table]] = {}
        self._earlier: dict[str, list[SavedTable]] = {}
        self._keyed: dict[str, list[StoredKeys]] = {}
        self._met_again: dict[str, list[pa.Array]] = defaultdict(list)
        self._returned: dict[str, list[pa.Array]] = defaultdict(list)
        self._edited: dict[str, EditedFiles] = {}
        self._withdrawn: dict[str, list[Withdrawn]] = defaultdict(list)
        self._rejected: dict[str, list[pa.Array]] = defaultdict(list)
        self.first_seen: Counter[str] = Counter()
        """How many of this run's rejects no earlier run had stored, by step."""
        self.first_reasons: dict[str, str] = {}
        """Why each step rejected its first row in this run."""

    def add(
        self, step: str, rejects: Table, keyed: Table, suffix: str, is_judged: bool, may_have_moved: bool
    ) -> pa.ChunkedArray:
        """Give whether each row is new among the step's rejects."""
        table = self._identified(rejects, self._unsteady.get(step, ()))
        digests = table.data[DIGEST]
        read_at = self._origins.read_times(table.origins, self._now).cast(pa.int64())
        table = table.with_columns({READ_AT: read_at, **key_columns(keyed)})
        with self._lock:
            self._rejected[step] += digests.chunks
            is_new = _absent(digests, self._digests(step))
            if may_have_moved and len(unplaced := table.data.filter(is_new)):
                unsteady = self._unsteady.get(step, ())
                content = [
                    name for name in table.columns if name not in BOOKKEEPING and fold(name) not in unsteady
                ]
                met = pa.chunked_array(self._rejected[step], pa.uint64())
                is_moved, former = moved(self._saved_earlier(step), unplaced, content, met)
                self._rejected[step].append(former)
                is_new = pc.and_(is_new, _absent(digests, unplaced[DIGEST].filter(is_moved).chunks))
            if not len(unknown := table.filter(is_new)):
                return is_new
            self._stored[step] += unknown.data[DIGEST].chunks
            if is_judged:
                self.first_seen[step] += pc.sum(_absent(unknown.data[DIGEST], self._retried[step])).as_py()
            self._stage(step, unknown, suffix)
        return is_new

    def confirm(self, step: str, rejects: Table) -> None:
        """These old rejects have come again beside other rows, and are as unsound as they were."""
        digests = self._identified(rejects, self._unsteady.get(step, ())).data[DIGEST]
        with self._lock:
            self._rejected[step] += digests.chunks

    def end_retries(self, step: str) -> None:
        """That a retry has rejected a row again does not show that its source still has it, and a newer may follow."""
        with self._lock:
            for found in (self._rejected, self._earlier, self._keyed):
                found.pop(step, None)

    def _stage(self, step: str, table: Table, suffix: str) -> None:
        path = private_folder(self._staging) / f"{time.time_ns()}{suffix}"
        save_table(path, table)
        self._staged.append((path, step))

    def note_shifted(self, step: str, rows: Table, times: pa.Array) -> None:
        notes = Table(self.as_shifted(rows).append_column(SHIFTED_TO, times), rows.origins)
        with self._lock:
            self.shifted(step).append(notes.data)
            self._stage(step, notes, _SHIFTED)

    def shifted(self, step: str) -> list[pa.Table]:
        if step not in self._shifted:
            self._shifted[step] = [load_table(path).data for path in shifted_files(self._folder, step)]
        return self._shifted[step]

    def as_shifted(self, rows: Table) -> pa.Table:
        """Each row's place and line, and a digest of its content alone."""
        places, lines = self._origins.split(rows.origins)
        nowhere = Table(rows.data, pa.nulls(len(rows), pa.int64()))
        return pa.table({DIGEST: self._identified(nowhere).data[DIGEST], PLACE: places, LINE: lines})

    def _identified(self, rows: Table, ignored: Collection[str] = ()) -> Table:
        from core.tables import sql  # A poll with no expression and no reject never loads DuckDB.

        places, lines = self._origins.split(rows.origins)
        table = rows.with_columns({PLACE: places, LINE: lines})
        steady = [name for name in table.columns if fold(name) not in ignored]
        if set(steady) <= set(BOOKKEEPING):  # Nothing else tells these rows apart.
            steady = table.columns
        with sql.cursor() as connection:
            digests = (
                connection.from_arrow(table.data.select(steady)).project(_DIGEST_SQL).to_arrow_table()[0]
            )
        return table.with_column(DIGEST, digests)

    def not_retried(self, step: str, rows: Table) -> pa.ChunkedArray:
        return _absent(self._identified(rows, self._unsteady.get(step, ())).data[DIGEST], self._retried[step])

    def _digests(self, step: str) -> list[pa.Array]:
        if step not in self._stored:
            files = (path for path in stored_files(self._folder, step) if path not in self._retried_files)
            # A line that comes back is a reject again.
            self._stored[step] = [_digests_in(path) for path in files if not has_lost_its_line(path)]
        return self._stored[step]

    def notice(self, step: str, rows: Table) -> None:
        """Look among a step's rows for the keys of those that it rejected in earlier runs."""
        if not (len(rows) and rows.shape.key):
            return
        if step not in self._keyed:
            self._keyed[step] = list(map(StoredKeys, self._saved_earlier(step)))
        if met := met_again(self._keyed[step], rows):
            self._met_again[step] += met

    def notice_returned(self, step: str, rows: Table) -> None:
        digests = self._identified(rows, self._unsteady.get(step, ())).data[DIGEST]
        self._returned[step] += digests.filter(pc.invert(_absent(digests, self._retried[step]))).chunks

    def keep_unreturned(self, step: str, paths: Iterable[Path]) -> None:
        """Of the files that were due, keep the rows that their source has not given again."""
        for path in filter(Path.exists, paths):
            is_absent = _absent(SavedTable(path).columns(DIGEST)[DIGEST], self._returned[step])
            _set_apart(path, is_absent, MISSED + KEPT if is_missed(path) else KEPT)

    def notice_edits(self, step: str, files: EditedFiles) -> None:
        self._edited[step] = files

    def notice_withdrawn(self, source: str, rows: Withdrawn) -> None:
        """It counts once the source's rejects are committed, since the later step may not run."""
        with self._lock:
            self._withdrawn[source].append(rows)

    def has_stored(self, step: str) -> bool:
        return any(path.suffix != OUTDATED for path in stored_files(self._folder, step))

    def has_missed(self, step: str) -> bool:
        return any(map(is_missed, stored_files(self._folder, step)))

    def _standing(self, step: str) -> list[Path]:
        files = stored_files(self._folder, step)
        return [path for path in files if path.suffix != OUTDATED and path not in self._retried_files]

    def _saved_earlier(self, step: str) -> list[SavedTable]:
        """As they stood when the run first looked."""
        if step not in self._earlier:
            self._earlier[step] = list(map(SavedTable, self._standing(step)))
        return self._earlier[step]

    def due_for_retry(self, spared: Collection[str]) -> dict[str, list[Path]]:
        """The files that this run is to try again, by step. Those of the `spared` steps are only kept."""
        due = defaultdict(list)
        for path in stored_files(self._folder):
            if path.suffix == TO_RETRY and step_of(path) in spared:
                path.replace(path.with_suffix(KEPT))
            elif path.suffix == TO_RETRY:
                due[step_of(path)].append(path)
                self._retried_files.add(path)
        return due

    def rows_to_retry(self, path: Path, workspace: Workspace, is_of_source: bool) -> Table:
        """A run that failed on a retry has stored those rows a second time, and they count once.

        Each keeps the time at which it was read.
        """
        stored = load_table(path)
        stored = stored.filter(_absent(stored.data[DIGEST], self._retried[step_of(path)]))
        if not len(stored):
            path.unlink()
        self._retried[step_of(path)].append(stored.data[DIGEST].combine_chunks())
        times = None
        if READ_AT in stored.columns:
            times = stored.data[READ_AT]
        elif is_of_source:
            times = pa.chunked_array([pa.repeat(0, len(stored))])
        origins = self._origins.joined(stored.data[PLACE], stored.data[LINE], times)
        return Table(unsealed(stored, workspace).data, origins, stored.shape).drop(
            set(BOOKKEEPING) & set(stored.columns)
        )

    def commit(self, steps: Collection[str]) -> None:
        with self._lock:
            staged = [each for each in self._staged if each[1] in steps]
            self._staged = [each for each in self._staged if each[1] not in steps]
        for path, step in staged:
            self._committed[step].append(
                path.replace(private_folder(self._folder / file_name(step)) / path.name)
            )
        for step in {step for _, step in staged}:
            self._merge_small_files(step)
        for step in self._met_again.keys() & steps:
            if len(met := pa.chunked_array(self._met_again.pop(step), pa.uint64())):
                self._mend(step, partial(_have_digests, met), _MENDED + OUTDATED)
        for step in self._edited.keys() & steps:
            files = self._edited.pop(step)
            self._mend(step, files.held, _GONE + OUTDATED)
            self._mend(step, files.named_by, _MENDED + KEPT)
        with self._lock:
            withdrawn = [rows for step in steps for rows in self._withdrawn.pop(step, ())]
        for rows in withdrawn:
            for path in stored_files(self._folder, rows.step):
                if path.suffix != OUTDATED:
                    _set_apart(path, rows.rejected_in(SavedTable(path)), _GONE + OUTDATED)

    def retry_in_next_run(self, step: str) -> None:
        """The rejects that this run has stored, if there were so many that it fails."""
        for path in self._committed.pop(step, ()):
            if path.suffix == KEPT and path.exists() and not is_missed(path):
                path.replace(path.with_suffix(TO_RETRY))

    def _mend(self, step: str, picks: Callable[[SavedTable], pa.ChunkedArray], ending: str) -> None:
        """Set apart the stored rejects that it picks, unless this run has rejected them again."""
        for path in self._standing(step):
            if not path.name.endswith(ending):
                saved = SavedTable(path)
                with self._lock:
                    is_past = _absent(saved.columns(DIGEST)[DIGEST], self._rejected[step])
                _set_apart(path, pc.and_(picks(saved), is_past), ending)

    def _merge_small_files(self, step: str) -> None:
        """A sensor with a wrong clock adds a file on every poll."""
        files = [
            path for path in stored_files(self._folder, step) if not (is_mended(path) or is_missed(path))
        ]
        small = [path for path in files if path.suffix == KEPT and path.stat().st_size < _SMALL_BYTES]
        if len(small) <= _MOST_SMALL_FILES:
            return
        alike: dict[object, dict[Path, Table]] = defaultdict(dict)
        for path in small:
            table = load_table(path)
            alike[table.data.schema, table.shape][path] = table
        for tables in alike.values():
            oldest, *others = tables
            save_table(oldest, Table.concat(list(tables.values())))
            for path in others:
                path.unlink()


def _set_apart(path: Path, mask: pa.Array | pa.ChunkedArray, ending: str) -> None:
    if not pc.any(mask).as_py():
        return
    table = load_table(path)
    save_table(path.with_name(f"{time.time_ns()}{ending}"), table.filter(mask))
    if len(rest := table.filter(pc.invert(mask))):
        save_table(path, rest)
    else:
        path.unlink()


def _have_digests(digests: pa.ChunkedArray, saved: SavedTable) -> pa.ChunkedArray:
    return pc.is_in(saved.columns(DIGEST)[DIGEST], digests)


def _digests_in(path: Path) -> pa.Array:
    return SavedTable(path).columns(DIGEST)[0].combine_chunks()


def _absent(digests: pa.ChunkedArray, known: list[pa.Array]) -> pa.ChunkedArray:
    return pc.invert(among(digests, pa.chunked_array(known, digests.type)))


def stored_rejects(folder: Path, step: str | None = None) -> Iterator[tuple[Path, Table]]:
    return ((path, load_table(path)) for path in stored_files(folder, step))
