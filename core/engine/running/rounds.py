"""Reads a source ahead in a thread, and hands its tables over in rounds bounded in size and in seconds."""

import math
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field

from core.engine.state import Changes
from core.history.provenance import Provenance
from core.tables.table import Table

ROUND_ROWS = 250_000
ROUND_BYTES = 48 * 2**20
ROUND_SECONDS = 1.0
FIRST_ROUND = 1 / 8
"""The first round is this share of a full one, as the targets are idle until it has been kept."""


@dataclass(frozen=True)
class Round:
    table: Table | None
    changes: Changes
    """The state that becomes true once the table is kept."""
    provenance: dict[int, Provenance] = field(default_factory=dict)
    """Of the places that the source has described since its last table, by their index."""
    ended: Sequence[Provenance] = ()


class ReadAhead:
    def __init__(self, pieces: Generator[Round, None, None]) -> None:
        self._waiting: deque[tuple[Round, float]] = deque()
        self._fill = 0.0
        """The share of a round that is waiting."""
        self._most = FIRST_ROUND / 2
        self._changed = threading.Condition()
        self._ended = self._closed = False
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._read, args=(pieces,), name="source", daemon=True)
        self._thread.start()

    def _read(self, pieces: Generator[Round, None, None]) -> None:
        try:
            for piece in pieces:
                share = share_of_round(piece.table)
                with self._changed:
                    self._waiting.append((piece, share))
                    self._fill += share
                    if len(self._waiting) == 1 or self._full():  # Waking the taker in vain takes the GIL.
                        self._changed.notify()
                    self._changed.wait_for(lambda: not self._full() or self._closed)
                if self._closed:
                    pieces.close()
        except BaseException as error:
            self._error = error
        with self._changed:
            self._ended = True
            self._changed.notify()

    def _full(self) -> bool:
        return self._fill > 0.5

    def __iter__(self) -> Iterator[Round]:
        """What was read before a failure is handed over before the failure is raised."""
        while True:
            due = time.monotonic() + ROUND_SECONDS
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._ended)
                self._changed.wait_for(lambda: self._full() or self._ended, due - time.monotonic())
                pieces = self._take_alike()
                self._changed.notify()
            if not pieces:
                break
            tables = [piece.table for piece in pieces if piece.table is not None]
            changes = Changes.joined(piece.changes for piece in pieces)
            provenance = {place: each for piece in pieces for place, each in piece.provenance.items()}
            ended = [file for piece in pieces for file in piece.ended]
            yield Round(Table.concat(tables) if tables else None, changes, provenance, ended)
        if self._error:
            raise self._error

    def _take_alike(self) -> list[Round]:
        """Only tables with the same columns are joined, so that timing never decides what a row holds."""
        pieces: list[Round] = []
        described: dict[int, Provenance] = {}
        room, self._most = self._most, math.inf
        while (
            self._waiting
            and room > 0
            and (not pieces or are_alike(pieces[0].table, self._waiting[0][0].table))
        ):
            piece, share = self._waiting[0]
            if pieces and not _may_join(piece, pieces[0], described):
                break
            self._waiting.popleft()
            self._fill, room = self._fill - share, room - share
            pieces.append(piece)
            described |= piece.provenance
        return pieces

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()


def share_of_round(table: Table | None) -> float:
    return (
        0.0
        if table is None or not len(table)
        else max(len(table) / ROUND_ROWS, table.data.nbytes / ROUND_BYTES)
    )


def are_alike(first: Table | None, second: Table | None) -> bool:
    if first is None or second is None:
        return second is None
    return first.shape == second.shape and bool(first.data.schema == second.data.schema)


def _may_join(piece: Round, first: Round, described: dict[int, Provenance]) -> bool:
    """A round has one provenance for each place. Rows that the targets have had go in rounds of their own."""
    if any(each.is_delivered for each in (*first.provenance.values(), *piece.provenance.values())):
        return False
    return not piece.provenance or (
        bool(first.provenance)
        and all(described.get(at, each) == each for at, each in piece.provenance.items())
    )
