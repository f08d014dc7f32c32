"""Finds the kept rows that a source did not give when it was read again."""

from collections import Counter
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from core.history.columns import CHANGE, COPY_OF, FILE, ID, LINE, PLACE
from core.history.provenance import Provenance
from core.history.scope import Scope
from core.history.source_history import History
from core.tables.matching import among_rows, lasting_digests
from core.tables.retyping import Retyped
from core.tables.series import series_names, times_of
from core.tables.table import Table


class Leftovers:
    def __init__(self, history: History, last_id: int, shifted: pa.Table | None) -> None:
        """No row that was kept before has a higher id than `last_id`.

        `shifted` has the place, line and time of the rows that were loaded with a shift. They look like
        answers, but may be of a file that is gone, so they never count as misread.
        """
        self._history, self._last_id, self._shifted = history, last_id, shifted
        self._seen = [pa.array([], pa.uint64())]
        self._given: Counter[str] = Counter()
        self._spans: dict[str, tuple[int, int]] = {}
        self._files: set[int] = set()
        self._shared_before = self._copies()[COPY_OF]

    def note(self, table: Table) -> None:
        """Call with each table once the history has taken it."""
        if not len(table):
            return
        rows = self._history.conformed(table.data)
        self._seen.append(lasting_digests(rows, self._history.identifying_columns))
        totals = self._readings(rows).group_by("series", use_threads=False)
        totals = totals.aggregate([([], "count_all"), ("time", "min"), ("time", "max")])
        for each in totals.to_pylist():
            name, first, last = each["series"], each["time_min"], each["time_max"]
            self._given[name] += each["count_all"]
            known = self._spans.get(name, (first, last))
            self._spans[name] = min(first, known[0]), max(last, known[1])

    def note_files(self, read: Iterable[Provenance]) -> None:
        self._files.update(each.file for each in read)

    def displaced(self) -> pa.Table:
        """The lines of files that are gone, whose rows now have the values of another file that never held them.

        Another zone does that, where it moves a file's first readings onto the last of the file before.
        """
        history, copies = self._history, self._copies()
        is_read = pc.is_in(copies[FILE], pa.array(self._files, pa.int64()))
        is_gone = pc.and_not(pc.greater(copies[FILE], 0), is_read)
        lines = copies.filter(pc.and_not(is_gone, pc.is_in(copies[COPY_OF], self._shared_before)))
        if not len(lines):
            return lines
        kept = history.rows.find(lines.select(history.identifying_columns))
        content = history.columns.names
        return lines.filter(pc.invert(among_rows(lines.select(content), kept.select(content))))

    def count(self) -> int:
        return sum(len(rows) for rows in self._unseen())

    def misread(self) -> Iterator[pa.Table]:
        """Those rows of answers that the source has now given in another form, as with another time.

        A series that came with fewer rows than before has lost its oldest. Those are kept.
        """
        had: Counter[str] = Counter()
        for rows in self._old_rows():
            counts = pc.value_counts(self._readings(rows)["series"]).to_pylist()
            had.update({each["values"]: each["counts"] for each in counts})
        names = pa.array(list(self._given), pa.string())
        is_whole = pa.array([count >= had[name] for name, count in self._given.items()], pa.bool_())
        firsts, lasts = (
            pa.array([self._spans[name][end] for name in self._given], pa.int64()) for end in (0, 1)
        )
        for rows in self._unseen():
            readings = self._readings(rows)
            at, times = pc.index_in(readings["series"], names), readings["time"]
            is_inside = pc.and_(pc.greater(times, firsts.take(at)), pc.less(times, lasts.take(at)))
            is_answer = pc.less(rows[FILE], 0)
            if self._shifted:
                lines = pa.table([rows[PLACE], rows[LINE], times], self._shifted.column_names)
                is_answer = pc.and_not(is_answer, among_rows(lines, self._shifted))
            yield rows.filter(pc.and_(is_answer, pc.or_(is_whole.take(at), is_inside)))

    def misfits(self) -> Iterator[tuple[pa.Table, Retyped]]:
        """Those with a value that does not fit its new type: as they were kept, and as they read now."""
        if not (found := list(self._history.rows.misfits())):
            return
        unseen = [rows.select([ID, CHANGE]) for rows in (self._history.rows.nothing(), *self._unseen())]
        for kept, now in found:
            if (is_left := among_rows(kept, pa.concat_tables(unseen))).true_count:
                yield kept.filter(is_left), Retyped(now.rows.filter(is_left), now.faults.filter(is_left))

    def _copies(self) -> pa.Table:
        copies = self._history.copies
        return pa.concat_tables([copies.nothing(), *copies.read(Scope())])

    def _old_rows(self) -> Iterator[pa.Table]:
        for rows in self._history.rows.read(Scope()):
            yield rows.filter(pc.less_equal(rows[ID], self._last_id))

    def _unseen(self) -> Iterator[pa.Table]:
        seen = pa.concat_arrays(self._seen).sort()
        for rows in filter(len, self._old_rows()):
            digests = lasting_digests(rows, self._history.identifying_columns)
            ends = (pc.search_sorted(seen, digests, side=side) for side in ("left", "right"))
            yield rows.filter(pc.equal(*ends))

    def _readings(self, rows: pa.Table) -> pa.Table:
        table = Table.unpack(rows, self._history.shape)
        times = times_of(table).fill_null(0) if table.shape.time else pa.repeat(0, len(rows))
        return pa.table({"series": series_names(table), "time": times})
