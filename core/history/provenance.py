"""What a source says of the file or answer that some rows came from."""

import secrets
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import lru_cache

from core.tables.origins import LINE_BITS, Origins


class ReadKind(Enum):
    ANSWER = auto()
    """It may correct earlier answers, and withdraws nothing."""
    MESSAGES = auto()
    """Each line is a pushed message, and so an answer of its own."""
    NEW_FILE = auto()
    """From its start. It may be a later export, which corrects an earlier one."""
    APPENDED = auto()
    AGAIN = auto()
    """A known file from its start. What it no longer holds is withdrawn when it has been read to its end."""
    COMPLETED = auto()
    """As AGAIN, but certainly the same file: its cut last line has grown, or a reread was asked for."""
    EXCERPT = auto()
    """Some rows of a known file, in a resync or a backfill."""
    RETRY = auto()
    """Rejects, which never take the place of a row that was read after them."""


@dataclass(frozen=True)
class RecordFacts:
    """What a source knows of the records in an answer."""

    cursor: str = ""
    primary_key: tuple[str, ...] = ()
    since: int | None = None
    """From this time on, a record that the answer lacks is no longer in the source."""


@dataclass(frozen=True)
class Provenance:
    file: int
    """Stays with a file when it is renamed. An answer's is below zero."""
    reading: ReadKind = ReadKind.ANSWER
    header: int = 0
    is_delivered: bool = False
    """Whether the targets got these rows before there was a history."""
    span: tuple[int, int] | None = None
    """The first and the last time that the file held before, if they are known."""
    path: str = ""
    """Of a file that is read again, as its position is stored."""
    asked: RecordFacts | None = None
    headers: Sequence[int] = field(default=(), compare=False)
    """By line, where each has a header of its own."""


class Provenances:
    """A source describes each file or answer before it yields a table with rows of it."""

    def __init__(self, origins: Origins) -> None:
        self._origins = origins
        self._described: dict[int, Provenance] = {}
        self._latest: dict[int, Provenance] = {}

    def describe(self, place: str, provenance: Provenance) -> None:
        index = self._origins.number(place) >> LINE_BITS
        self._described[index] = provenance
        if provenance.reading is not ReadKind.MESSAGES:  # `of` serves to recognise what is read again.
            self._latest[index] = provenance

    def announce(self, origin: int, provenance: Provenance) -> None:
        """For a file whose rows are about to be typed. It is described only if that succeeds."""
        self._latest[origin >> LINE_BITS] = provenance

    def of(self, origin: int) -> Provenance | None:
        return self._latest.get(origin >> LINE_BITS)

    def take(self) -> dict[int, Provenance]:
        described, self._described = self._described, {}
        return described


def new_file() -> int:
    return secrets.randbits(52) + 1


def new_answer(asked: RecordFacts | None = None) -> Provenance:
    return Provenance(-new_file(), asked=asked)


def header_of(columns: Iterable[str], table: str = "") -> int:
    """One number for a set of columns, in the low half, and for the name of the logger's table, in the high."""
    return (zlib.crc32(table.encode()) >> 1) << 32 | _digest_of_names(tuple(columns))


@lru_cache(256)
def _digest_of_names(columns: tuple[str, ...]) -> int:
    return zlib.crc32("\n".join(sorted(name.strip().casefold() for name in columns)).encode())


def columns_in(header: int) -> int:
    return header & 0xFFFF_FFFF


def table_in(header: int) -> int:
    return header >> 32
