"""The output of a step that keeps no history: kept while a target waits for it, or as a table to compare with."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import groupby, islice

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import micros
from core.history.columns import LINE, PLACE
from core.history.numbers import Numbers
from core.history.parts import BATCHES, Part
from core.history.shelf import Shelf
from core.tables.matching import fingerprints
from core.tables.origins import Origins
from core.tables.table import Shape, Table

Edition = list[Part]
"""All that the step gave in one run."""


class Batches:
    def __init__(
        self, shelf: Shelf, numbers: Numbers, origins: Origins, run_id: int, started: int, are_kept: bool
    ) -> None:
        """`are_kept` says that a history has these rows too."""
        self._notes = {"is_kept": True} if are_kept else {}
        self.shelf, self._numbers, self._origins = shelf, numbers, origins
        self._run_id, self._started = run_id, started

    def add(self, table: Table, is_table: bool = False, is_missed: bool = False) -> int:
        """Give the number of the change. With `is_missed`, the rows come of an earlier run."""
        change = self._numbers.change()
        places, lines = self._origins.split(table.origins)
        columns = dict(zip(table.columns, table.data.columns, strict=True))
        rows = pa.table(columns | {PLACE: places, LINE: lines})
        # What a costly step makes of rows that have waited keeps the time at which those were read.
        read_at = None if is_table else pc.min(self._origins.read_times(table.origins, self._started)).as_py()
        notes = {
            "run": self._run_id,
            "read_at": micros(read_at) if read_at else self._started,
            "shape": table.shape.to_json(),
            **self._notes,
        }
        self.shelf.add(BATCHES, rows, (), change, **notes, is_table=is_table, is_missed=is_missed)
        return change

    def complete(self, digest: str, is_table: bool) -> None:
        """Note that this run's edition has all of its rows, even if it has none."""
        parts = self.shelf.parts(BATCHES)
        if not present(parts[-1:]) or parts[-1].notes["run"] != self._run_id:
            self.add(Table(pa.table({}), pa.array([], pa.int64())), is_table)
        self.shelf.note(BATCHES, parts[-1], digest=digest)

    def editions(self, after: int = -1) -> list[Edition]:
        """Those batches that came after a change, by run."""
        later = (part for part in self.shelf.parts(BATCHES) if part.changes[1] > after)
        return [list(parts) for _, parts in groupby(later, key=lambda part: part.notes["run"])]

    def unkept(self, after: int) -> list[Edition]:
        """The editions that were read while the step had no history."""
        return [each for each in self.editions(after) if not each[0].notes.get("is_kept")]

    def read_at(self, run: int | None) -> int:
        """When that run began, or else this one."""
        own = (part.notes.get("read_at", 0) for part in self.shelf.parts(BATCHES) if part.notes["run"] == run)
        return int(max(own, default=0)) or self._started

    def differ(self, after: int) -> bool:
        """Whether the editions after a change are not all the same."""
        return len({content_digest(self.read(edition)) for edition in self.editions(after)}) > 1

    def latest(self, until: int | None = None) -> Edition:
        """The last complete edition, or the last as of a change. Empty if there is none."""
        complete = [each for each in self.editions() if digest_of(each) is not None]
        known = [each for each in complete if until is None or each[-1].changes[1] <= until]
        return present(known[-1]) if known else []

    def read(self, parts: Iterable[Part]) -> Iterator[Table]:
        for part in parts:
            rows = self.shelf.read(part)
            read_at = None if part.notes["is_table"] else part.notes.get("read_at")
            origins = self._origins.joined(
                rows[PLACE], rows[LINE], None if read_at == self._started else read_at
            )
            yield Table(rows.drop_columns([PLACE, LINE]), origins, Shape.from_json(part.notes["shape"]))

    def trim(self, delivered: int, taken: int, compared: Sequence[int]) -> None:
        """Drop what every target has had, but for the editions that old rows were last joined with.

        `taken` is the change that all have reached which take editions, and not the history.
        """
        needed = {part.name for until in compared for part in self.latest(until)}
        needed |= {part.name for part in self.latest()} if compared else set()
        parts = (part for part in self.shelf.parts(BATCHES) if part.name not in needed)
        self.shelf.drop(
            BATCHES,
            [
                part
                for part in parts
                if part.changes[1] <= (taken if part.notes.get("is_kept") else delivered)
            ],
        )


def last_changes(feeds: Iterable[Batches], after: int) -> dict[int, int]:
    """The last change of each run that came after a change, oldest first."""
    editions = sorted(
        (each for feed in feeds for each in feed.editions(after)), key=lambda each: each[-1].changes[1]
    )
    return {run_of(edition): edition[-1].changes[1] for edition in editions}


def first_complete(editions: Sequence[Edition], run: int) -> Edition:
    """That of this run or, if it was not read to its end, of the next one that was."""
    later = islice(editions, bisect_left(editions, run, key=run_of), None)
    return next((each for each in later if digest_of(each) is not None), [])


def present(edition: Edition) -> Edition:
    """Without what a costly step has made of the rows of earlier runs."""
    return [part for part in edition if not part.notes.get("is_missed")]


def by_reading(edition: Edition) -> list[Edition]:
    """A costly step that catches up gives the rows of several runs in one."""
    return [list(parts) for _, parts in groupby(edition, key=lambda part: part.notes.get("read_at"))]


def run_of(edition: Edition) -> int:
    return int(edition[0].notes["run"])


def digest_of(edition: Edition) -> str | None:
    """None if the edition is not complete."""
    found: str | None = edition[-1].notes.get("digest") if edition else None
    return found


def content_digest(tables: Iterable[Table]) -> str:
    """The same for the same rows in the same order, however they are split into tables."""
    digest, columns = blake2b(digest_size=16), ""
    for table in tables:
        if len(table):
            rows = fingerprints(table.data, table.columns)
            digest.update(rows.buffers()[2][: rows.total_values_length])
        columns = str(table.data.schema)
    digest.update(columns.encode())
    return digest.hexdigest()
