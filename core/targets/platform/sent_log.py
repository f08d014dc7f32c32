"""What a platform was sent, kept for ever. A pipeline shares it with its duplicates.

An entry has a row's key, as `at` and `key`, and a `digest` of its values. `at` is the reading's time, or more of
the key's hash if the key has no time. A confirmed request's entries go into a journal in the store, and from there
in bulk into immutable Parquet files, sorted by `at`. Requests are numbered, and the latest entry for a key counts.
A file that the store no longer lists is removed later, by the service's retention.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
from sqlmodel import Session

from core.engine.context import StepRun
from core.errors import PipedeckError
from core.system.disk import sync
from core.system.privacy import private_file, private_folder
from core.targets.platform.batches import Batch
from core.targets.platform.cells import unpacked
from store import deliveries
from store.tables.deliveries import SentFileRow

ENTRY = ("at", "key", "digest")
ENTRY_BYTES = 8 * len(ENTRY)
_TURN_SECONDS = 0.5
_JOURNAL_REQUESTS, _JOURNAL_BYTES = 64, 5000 * ENTRY_BYTES
"""A journal of this size moves into a file at the end of a turn."""
_REQUESTS_IN_A_LONG_TURN = 1000
_FILES_TO_MERGE = 8
_LARGE_FILE_ROWS = 100_000
"""A file of this size is not merged, so what a large load has sent is written once."""
_GROUP_ROWS = 8192


class SentLog:
    def __init__(self, run: StepRun, platform_id: int, channel: str) -> None:
        self._run, self._platform_id, self._channel = run, platform_id, channel
        self._store, self._folder = run.workspace.store, run.workspace.sent_folder
        self._confirmed: Batch | None = None
        self._number = 0

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Duplicates take turns, so that only one of them finds a reading unsent. Use the log only in a turn."""
        announced = False
        while other := self._take_turn():
            why = "" if announced else f"waiting for run {other}, which feeds the same platform"
            self._run.wait(_TURN_SECONDS, why)
            announced = True
        try:
            yield
            self._file_journal()
        finally:
            # A confirmation is true even of a run that is being stopped, so this asks for no lease.
            with self._store.write() as db:
                self._save_confirmed(db)
                deliveries.end_turn(db, self._platform_id, self._run.assignment.run_id)

    def recall(self, scheme: str, ats: pa.Array) -> pa.Table:
        """The entries of this scheme with one of these `at`, each with its request's `number`."""
        self._catch_up()
        ends = pc.min_max(ats).as_py()
        with self._store.read() as db:
            journal = deliveries.journal(db, self._platform_id, scheme)
            files = deliveries.sent_files(db, self._platform_id, scheme, (ends["min"], ends["max"]))
        wanted = pc.unique(ats).sort().to_pylist() if files else []
        entries = pa.concat_tables([_entries_of(journal), *(self._read(file, wanted) for file in files)])
        return entries.filter(pc.is_in(entries["at"], ats)) if entries.num_rows else entries

    def in_flight(self) -> dict[str, Any] | None:
        with self._store.read() as db:
            return deliveries.saved_batch(db, self._platform_id, self._channel)

    def begin(self, batch: Batch | None) -> None:
        """Store the request that is about to go, or that none is in flight. The last confirmation goes with it."""
        stored = batch.dump() if batch else None
        with self._run.state.transaction() as db:
            self._save_confirmed(db, is_replaced=True)
            deliveries.save_batch(db, self._platform_id, self._channel, stored)
        self._confirmed = None

    def confirm(self, batch: Batch) -> None:
        """Saved with the next write to the store, so that a request costs one commit."""
        self._confirmed, self._number = batch, self._number + 1
        if self._number % _REQUESTS_IN_A_LONG_TURN == 0:
            self._file_journal()

    def schemes(self) -> set[str]:
        self._catch_up()
        with self._store.read() as db:
            return deliveries.schemes_in_use(db, self._platform_id)

    def forget(self, scheme: str) -> None:
        with self._run.state.transaction() as db:
            deliveries.forget_scheme(db, self._platform_id, scheme)

    def _catch_up(self) -> None:
        if self._confirmed:
            self.begin(None)

    def _take_turn(self) -> int | None:
        with self._run.state.transaction() as db:
            self._confirmed, self._number = None, deliveries.last_number(db, self._platform_id)
            return deliveries.take_turn(db, self._platform_id, self._run.assignment.run_id)

    def _save_confirmed(self, db: Session, is_replaced: bool = False) -> None:
        if batch := self._confirmed:
            if batch.entries:
                deliveries.add_to_journal(db, self._platform_id, self._number, batch.scheme, batch.entries)
            if not is_replaced:
                deliveries.save_batch(db, self._platform_id, self._channel, None)

    def _file_journal(self) -> None:
        with self._store.read() as db:
            sizes = deliveries.journal_sizes(db, self._platform_id)
        for scheme, requests, size in sizes:
            if requests >= _JOURNAL_REQUESTS or size >= _JOURNAL_BYTES:
                with self._store.read() as db:
                    journal = deliveries.journal(db, self._platform_id, scheme)
                file = self._write(scheme, _entries_of(journal))
                with self._run.state.transaction() as db:
                    db.add(file)
                    deliveries.clear_journal(db, self._platform_id, scheme, file.last_number)
                self._merge(scheme)

    def _merge(self, scheme: str) -> None:
        """Files of a like size are merged, so an entry is rewritten only a few times."""
        with self._store.read() as db:
            files = deliveries.sent_files(db, self._platform_id, scheme)
        by_size = defaultdict(list)
        for file in files:
            if file.entries < _LARGE_FILE_ROWS:
                by_size[int(math.log(file.entries, _FILES_TO_MERGE))].append(file)
        for alike in by_size.values():
            if len(alike) >= _FILES_TO_MERGE:
                merged = self._write(scheme, pa.concat_tables([self._read(file) for file in alike]))
                with self._run.state.transaction() as db:
                    db.add(merged)
                    deliveries.unlist_files(db, [file.name for file in alike])

    def _write(self, scheme: str, entries: pa.Table) -> SentFileRow:
        import pyarrow.parquet as pq  # Most polls touch no file.

        entries = entries.sort_by("at")
        path = private_file(private_folder(self._folder) / f"{uuid4().hex}.parquet")
        pq.write_table(
            entries,
            path,
            row_group_size=_GROUP_ROWS,
            compression="zstd",
            use_dictionary=False,
            column_encoding=dict.fromkeys(["at", "number"], "DELTA_BINARY_PACKED"),
            write_statistics=["at"],
        )
        sync(path)
        sync(self._folder)
        return SentFileRow(
            name=path.name,
            platform_id=self._platform_id,
            scheme=scheme,
            entries=entries.num_rows,
            first_at=entries["at"][0].as_py(),
            last_at=entries["at"][-1].as_py(),
            last_number=pc.max(entries["number"]).as_py(),
        )

    def _read(self, listed: SentFileRow, wanted: list[int] | None = None) -> pa.Table:
        """The row groups that may hold one of the sorted `wanted`, or all."""
        import pyarrow.parquet as pq

        try:
            with pq.ParquetFile(self._folder / listed.name) as file:
                groups = list(range(file.num_row_groups))
                if wanted is not None:
                    groups = [at for at in groups if _may_hold(file.metadata.row_group(at), wanted)]
                return file.read_row_groups(groups, use_threads=False)
        except (OSError, pa.ArrowInvalid) as error:
            if not self._run.assignment.options.get("resend"):
                raise PipedeckError(
                    f"A file that says what the platform was sent is missing or damaged: {self._folder / listed.name}",
                    "Put it back from a backup. Without one, `pipedeck replay NAME --resend` sends everything again.",
                ) from error
        with self._run.state.transaction() as db:
            deliveries.unlist_files(db, [listed.name])
        return _entries_of([])


def _entries_of(journal: Sequence[tuple[int, bytes]]) -> pa.Table:
    columns = unpacked(b"".join(entries for _, entries in journal), len(ENTRY))
    numbers = [
        pa.repeat(pa.scalar(number, pa.int64()), len(entries) // ENTRY_BYTES) for number, entries in journal
    ]
    return pa.table([*columns, pa.chunked_array(numbers, pa.int64())], names=[*ENTRY, "number"])


def _may_hold(group: "pa.parquet.RowGroupMetaData", wanted: list[int]) -> bool:
    ends = group.column(0).statistics
    place = bisect_left(wanted, ends.min)
    return place < len(wanted) and wanted[place] <= ends.max
