"""Rows that were set aside. Each is stored once, by origin and content, until it is retried or dismissed.

They are Arrow files in a folder for each step, so that they keep their types and the store stays small.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.origins import Origins
from core.engine.recording import REASON, file_name, load_table, save_table
from core.engine.table import Table

PLACE, LINE, DIGEST = "__place", "__line", "__digest"
BOOKKEEPING = (REASON, PLACE, LINE, DIGEST)
KEPT, TO_RETRY = ".kept", ".retry"
_MOST_SMALL_FILES = 32
_SMALL_BYTES = 100_000

# A poll asks for the same row under another query and at another place in the answer.
_DIGEST_SQL = f"""md5_number_lower(to_json(struct_pack(*COLUMNS(lambda c: c NOT IN {BOOKKEEPING}))) || coalesce(
    if(regexp_matches({PLACE}, '^https?://'), split_part({PLACE}, '?', 1), {PLACE} || ':' || {LINE}), ''))"""


def stored_files(folder: Path, step: str | None = None) -> list[Path]:
    """Oldest first within each step."""
    files = folder.glob(f"{file_name(step) if step else '*'}/*")
    return sorted(path for path in files if path.suffix in (KEPT, TO_RETRY))


def step_of(path: Path) -> str:
    return unquote(path.parent.name)


class RejectKeeper:
    """One run's additions to a pipeline's stored rejects. They wait in `staging` until `commit`."""

    def __init__(self, folder: Path, staging: Path, origins: Origins) -> None:
        self._folder, self._staging, self._origins = folder, staging, origins
        self._lock = threading.Lock()
        self._staged: list[tuple[Path, str]] = []
        self._stored: dict[str, list[pa.Array]] = {}
        self._retried: dict[str, list[pa.Array]] = defaultdict(list)
        self._retried_files: set[Path] = set()
        self.first_seen = 0
        """How many of this run's rejects no earlier run had stored."""

    def add(self, step: str, rejects: Table, retry_next_run: bool) -> None:
        from core.engine import sql  # A poll with no expression and no reject never loads DuckDB.

        places, lines = self._origins.split(rejects.origins)
        table = rejects.with_column(PLACE, places).with_column(LINE, lines)
        with sql.cursor() as connection:
            digests = connection.from_arrow(table.data).project(_DIGEST_SQL).to_arrow_table()[0]
        with self._lock:
            unknown = table.with_column(DIGEST, digests).filter(_absent(digests, self._digests(step)))
            if not len(unknown):
                return
            self.first_seen += pc.sum(_absent(unknown.data[DIGEST], self._retried[step])).as_py()
            self._staging.mkdir(parents=True, exist_ok=True)
            path = self._staging / f"{time.time_ns()}{TO_RETRY if retry_next_run else KEPT}"
            save_table(path, unknown)
            self._staged.append((path, step))

    def _digests(self, step: str) -> list[pa.Array]:
        if step not in self._stored:
            files = (path for path in stored_files(self._folder, step) if path not in self._retried_files)
            self._stored[step] = [load_table(path).data[DIGEST].combine_chunks() for path in files]
        return self._stored[step]

    def due_for_retry(self) -> dict[str, list[Path]]:
        """The files that this run is to try again, by step."""
        due = defaultdict(list)
        for path in stored_files(self._folder):
            if path.suffix == TO_RETRY:
                due[step_of(path)].append(path)
                self._retried_files.add(path)
        return due

    def rows_to_retry(self, path: Path) -> Table:
        stored = load_table(path)
        self._retried[step_of(path)].append(stored.data[DIGEST].combine_chunks())
        places = zip(stored.data[PLACE].to_pylist(), stored.data[LINE].to_pylist(), strict=True)
        origins = pa.array(
            [place and self._origins.number(place, line) for place, line in places], pa.int64()
        )
        return Table(stored.data, origins, stored.shape).drop(BOOKKEEPING)

    def commit(self) -> None:
        with self._lock:
            staged, self._staged = self._staged, []
        for path, step in staged:
            folder = self._folder / file_name(step)
            folder.mkdir(parents=True, exist_ok=True)
            path.replace(folder / path.name)
        for step in {step for _, step in staged}:
            self._merge_small_files(step)

    def _merge_small_files(self, step: str) -> None:
        """A sensor with a wrong clock adds a file on every poll."""
        files = stored_files(self._folder, step)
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


def _absent(digests: pa.ChunkedArray, known: list[pa.Array]) -> pa.ChunkedArray:
    return pc.invert(pc.is_in(digests, pa.chunked_array(known, digests.type)))


def stored_rejects(folder: Path, step: str | None = None) -> Iterator[tuple[Path, Table]]:
    return ((path, load_table(path)) for path in stored_files(folder, step))
