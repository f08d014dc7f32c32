"""Tells two records with one key from two versions of one record, however the answers were split.

A record's id or its cursor value says which it is. Without either, a later answer corrects an earlier one.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from core.history.columns import FILE, ID
from core.history.provenance import Provenance, RecordFacts
from core.tables.keys import latest_by_key
from core.tables.matching import among_rows, fingerprints, has_repeats, ranks, telling_columns
from core.tables.spelling import is_moment
from core.tables.table import Shape, match_column

ID_NAME = re.compile(r"_?(id|uuid|guid)|(record|reading|observation|measurement|event|message)[ _]?id", re.I)
_RISES_WITH_EDITS = re.compile(r"updat|modif|chang|edit|revis|version|sync|mtime|^_?rev$", re.I)
_IS_SET_ONCE = re.compile(r"creat|insert|receiv|arriv|ingest|added", re.I)
MOST_STAGES = 16


@dataclass(frozen=True)
class Marks:
    """The columns by which rows with one key are told apart."""

    ids: tuple[str, ...] = ()
    """Rows that differ in these are different records."""
    version: str | None = None
    """Of one record, the row with the highest value here stands."""
    is_by_cursor: bool = False
    """Whether the id is the cursor, so that it lasts and the answers follow its order."""


class Answered(NamedTuple):
    """What one answer says of the kept rows, by their ids."""

    repeated: Collection[int]
    """An earlier page has given them."""
    covered: Collection[int]
    """It would give them, if the source still had them."""


class Answers:
    """What the answers of one run were asked for, and which kept rows they have given again."""

    def __init__(self) -> None:
        self._asked: dict[int, RecordFacts] = {}
        self._repeated: defaultdict[int, list[pa.Array]] = defaultdict(list)

    def describe(self, described: Iterable[Provenance]) -> None:
        self._asked |= {each.file: each.asked for each in described if each.asked}

    def marks(self, columns: pa.Schema, shape: Shape, key: Sequence[str]) -> Marks:
        if not (self._asked and key):
            return Marks()
        return marks_of(columns, shape, key, next(reversed(self._asked.values())))

    def implied_key(self, columns: pa.Schema) -> list[str]:
        """For rows with no key: their id, if the cursor brings them again whenever they are edited."""
        cursor = next((asked.cursor for asked in self._asked.values()), "")
        return list(filter(ID_NAME.fullmatch, columns.names))[:1] if _RISES_WITH_EDITS.search(cursor) else []

    def note_repeats(self, repeats: pa.Table, originals: pa.Table) -> None:
        for file in self._asked.keys() & pc.unique(repeats[FILE]).to_pylist():
            self._repeated[file] += originals[ID].filter(pc.equal(repeats[FILE], file)).chunks

    def about(self, kept: pa.Table, file: int, page: pa.Table, marks: Marks, time: str | None) -> Answered:
        return Answered(self._repeated_by(file, kept[ID]), self._would_hold(file, kept, page, marks, time))

    def _repeated_by(self, file: int, ids: pa.ChunkedArray) -> set[int]:
        if file not in self._repeated:
            return set()
        repeated = pa.chunked_array(self._repeated[file], pa.int64())
        return set(ids.filter(pc.is_in(ids, repeated)).to_pylist())

    def still_given(self, kept: pa.Table, page: pa.Table) -> pa.Table:
        """The kept rows that this run has read, on an earlier page or on this one."""
        repeated = pa.chunked_array([ids for each in self._repeated.values() for ids in each], pa.int64())
        is_new = pc.is_in(kept[FILE], pa.array(self._asked, pa.int64()))
        return kept.filter(pc.or_(pc.or_(is_new, pc.is_in(kept[ID], repeated)), among_rows(kept, page)))

    def _would_hold(
        self, file: int, kept: pa.Table, answer: pa.Table, marks: Marks, time: str | None
    ) -> set[int]:
        asked = self._asked.get(file)
        if asked is None or not marks.ids:
            return set()
        if asked.since is not None:
            kept = kept.filter(pc.greater_equal(ranks(kept[time]), asked.since)) if time else kept
        elif marks.is_by_cursor:
            ids = kept[marks.ids[0]]
            low, high = pc.min_max(answer[marks.ids[0]].filter(pc.equal(answer[FILE], file))).values()
            kept = kept.filter(pc.and_(pc.greater_equal(ids, low), pc.less_equal(ids, high)))
        else:
            return set()
        return set(kept[ID].to_pylist())


def marks_of(columns: pa.Schema, shape: Shape, key: Sequence[str], asked: RecordFacts) -> Marks:
    primary = filter(None, (match_column(name, columns.names) for name in asked.primary_key))
    named = [name for name in columns.names if ID_NAME.fullmatch(name) and name not in shape.series]
    own = list(primary) or named[:1]
    ids = tuple(name for name in own if name not in key)
    cursor = match_column(asked.cursor, columns.names) if asked.cursor else None
    if cursor is None or cursor in key:
        return Marks(ids)
    if shape.time not in key and not asked.primary_key:  # The user's key names a thing, and not a reading.
        return Marks(version=cursor)
    if own:
        is_version = cursor not in own
    elif is_moment(columns.field(cursor).type):
        is_version = not _IS_SET_ONCE.search(cursor)
    else:
        is_version = bool(_RISES_WITH_EDITS.search(cursor))
    return Marks(ids, cursor) if is_version else Marks((cursor,), is_by_cursor=True)


def are_channels(rows: pa.Table, record: list[str], values: list[str]) -> bool:
    """Whether the rows that look like versions are many, and a column that the key lacks tells them apart."""
    repeats = len(rows) - len(pc.unique(fingerprints(rows, record)))
    if repeats < 2 or 3 * repeats < len(rows):
        return False
    telling = telling_columns(rows.select([*record, *values]), record)
    return telling is not None and len(telling) < len(values)


def in_stages(rows: pa.Table, record: list[str], version: str, keeps_all: bool) -> list[pa.Table]:
    """The rows as polls could have brought them, with one version of a record in each. The last has the latest.

    Unless all versions are to be kept, only that one is given. Beyond `MOST_STAGES`, the first has all the oldest.
    """
    stages: list[pa.Table] = []
    rest = rows
    while rest.num_rows and has_repeats(rest, record) and len(stages) < MOST_STAGES:
        is_old = is_outdated(rest, rest, record, version)
        if not is_old.true_count:
            break
        stages.insert(0, rest.filter(pc.invert(is_old)))
        if not keeps_all:
            return stages
        rest = rest.filter(is_old)
    return [rest, *stages]


def is_outdated(rows: pa.Table, others: pa.Table, record: list[str], version: str) -> pa.Array:
    """Whether the others have a later version of each row. A row that lacks part of its record has none."""
    others = others.select([*record, version]).drop_null()
    if not others.num_rows:
        return pa.repeat(False, len(rows))
    others = others.sort_by(version)
    records = fingerprints(others, record)
    latest = latest_by_key(pa.table({"record": records}), ["record"])
    found = latest.take(pc.index_in(fingerprints(rows, record), records.take(latest)))
    return pc.less(rows[version], others[version].take(found)).fill_null(False).combine_chunks()
