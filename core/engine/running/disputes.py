"""After a restore, keeps a target's rows from being overwritten with what an older history makes of them.

A row is disputed if the target has values that the history cannot account for. It is then left as it is, until the
steps give those very values or a person dismisses the problem. Once, all rows are compared.
"""

from collections.abc import Callable, Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import moment
from core.engine.running.feeds import Feed, histories_of
from core.engine.running.sinks import Sink
from core.history.parts import AGAIN, DISPUTED, RESTORED, Restored, dump_window
from core.history.scope import EARLIEST, Spans
from core.history.written import WrittenKeys
from core.tables.matching import ValueRange, among_rows
from core.tables.table import Table
from core.tables.window import Window
from core.words import counted


class Disputes:
    def __init__(
        self,
        sink: Sink,
        written: WrittenKeys,
        feeds: Mapping[str, Feed],
        differing: Callable[[Table], Table | None],
    ) -> None:
        """`differing` is the writer's."""
        self._sink, self._written, self._feeds, self._differing = sink, written, feeds, differing
        self._settled: list[pa.Table] = []
        """Keys of which this run knows that the target has what the history says."""
        self._can_compare = True
        self.is_comparing = False
        """Whether rows are only compared, and none is written."""

    @property
    def is_unchecked(self) -> bool:
        restored = self._restored
        return bool(restored and not restored.is_checked)

    @property
    def are_open(self) -> bool:
        """Whether the sink must wait for all sources, which may settle something."""
        return self.is_unchecked or self._written.has_disputes

    def review(self) -> None:
        """Have the disputed rows given again if they were dismissed, or the history has all its rows back."""
        restored = self._restored
        if restored and restored.is_checked and not self._is_in_doubt:
            del self._sink.entries[RESTORED]
        if self._is_in_doubt or (keys := self._written.disputed()) is None:
            return
        times = [keys[field.name] for field in keys.schema if pa.types.is_timestamp(field.type)]
        ends = ValueRange.of(times[0]) if len(times) == 1 and not self._sink.route.sums_up else None
        window = Window(moment(ends.low), moment(ends.high)) if ends else None
        self._sink.entries[AGAIN] = [*self._sink.entries.get(AGAIN, []), dump_window(window)]
        self._written.dispute(keys.slice(0, 0))

    def note_checked(self) -> None:
        assert self._restored
        checked = self._restored._replace(is_checked=True, is_known=self._can_compare)
        self._sink.entries[RESTORED] = list(checked)
        self.review()

    def expect(self, former: Iterable[Table], key: list[str]) -> None:
        """These rows are about to change. The target may take that if it has them as they are here."""
        if not (key and (restored := self._restored) and self._is_in_doubt):
            return
        for table in former:
            keys = table.data.select(key)
            if restored.is_known:
                self._settled.append(keys)
            elif (other := self._differing(table)) is not None:
                self._settled.append(keys.filter(pc.invert(among_rows(keys, other.data.select(key)))))

    def sift(self, table: Table, key: list[str]) -> Table:
        """The rows that may be written."""
        held = table.slice(0, 0)
        if key and self._is_in_doubt:
            held = self._held(table, key)
            self._note(table.data.select(key), held.data.select(key))
        if self.is_comparing:
            return table.slice(0, 0)
        return table.filter(pc.invert(among_rows(table.data, held.data.select(key)))) if len(held) else table

    def report(self) -> None:
        problems = self._sink.run.problems
        if (keys := self._written.disputed()) is None:
            problems.clear(DISPUTED)
            return
        first = ", ".join(str(column[0]) for column in keys.columns)
        problems.report(
            DISPUTED,
            f"{self._sink.id} leaves {counted(len(keys), 'row')} unchanged, such as that of {first}, since it may "
            "have newer or fuller values than the restored history",
            "Put back any files that have gone since the backup. If none has, or to count only what is kept, "
            "dismiss this.",
            len(keys),
        )

    @property
    def _restored(self) -> Restored | None:
        stored = self._sink.entries.get(RESTORED)
        return Restored(*stored) if stored and self._sink.route.histories else None

    @property
    def _is_in_doubt(self) -> bool:
        """A history that knows which rows it lacks holds its totals back by itself."""
        restored, route = self._restored, self._sink.route
        if restored is None or not restored.is_traced:
            return restored is not None
        histories = histories_of(route, self._feeds).values()
        return not route.sums_up and any(history.missing.spans for history in histories)

    def _held(self, table: Table, key: list[str]) -> Table:
        restored, sums_up, time = self._restored, self._sink.route.sums_up, table.shape.time
        assert restored
        keys, is_repeat = table.data.select(key), self._sink.is_repeating
        if not (is_repeat or sums_up or time in key):  # A thing has changed, or has a later reading.
            return table.slice(0, 0)
        is_suspect = pa.repeat(not (is_repeat and restored.is_known), len(table))
        if time and time in key:
            is_suspect = pc.and_(is_suspect, Spans(time, [(EARLIEST, restored.at)]).holds(keys))
        if settled := [each for each in self._settled if each.column_names == key]:
            is_settled = among_rows(keys, pa.concat_tables(settled, promote_options="permissive"))
            is_suspect = pc.and_not(is_suspect, is_settled)
        suspects = table.filter(pc.or_(is_suspect, self._written.are_disputed(keys)))
        if not len(suspects):
            return suspects
        if (differing := self._differing(suspects)) is not None:
            return differing
        self._can_compare = False
        return suspects if (sums_up or is_repeat) and not self.is_comparing else suspects.slice(0, 0)

    def _note(self, offered: pa.Table, held: pa.Table) -> None:
        if self.is_comparing and not self._can_compare:
            return
        if self.is_unchecked and not self.is_comparing:
            self._settled.append(offered.filter(pc.invert(among_rows(offered, held))))
        former = self._written.disputed()
        if former is not None and former.column_names == held.column_names:
            others = former.filter(pc.invert(among_rows(former, offered)))
            if len(others) == len(former) and not len(held):
                return
            held = pa.concat_tables([others, held], promote_options="permissive")
        self._written.dispute(held)
