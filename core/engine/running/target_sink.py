"""A target's sink: it writes, notes which keys it wrote, and reports what the target cannot be given."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.connecting import try_connection
from core.engine.context import RunContext, StepRun
from core.engine.reports import REPEATED_KEYS
from core.engine.running.clashes import (
    ClashTally,
    Resolved,
    displaced_under,
    in_order_of_time,
    last_of_each,
    require_fitting_key,
    resolve,
    rival_reason,
    winners_under,
)
from core.engine.running.contests import Contests
from core.engine.running.feeds import Feed, histories_of, shelf_of
from core.engine.running.leaks import require_no_secret
from core.engine.running.routes import Route, route_for_replay
from core.engine.running.saving import Saver
from core.engine.running.sinks import Sink, identities
from core.engine.step import Holding, Target, Writer
from core.engine.traits import Repeat
from core.history.columns import PREFIX
from core.history.parts import FED_BY, Part
from core.history.scope import LATEST, Spans
from core.history.written import WrittenKeys
from core.sensors.readings import within
from core.tables.census import Census
from core.tables.counts import Counts
from core.tables.matching import among_rows
from core.tables.spool import Spool
from core.tables.table import Shape, Table, match_column
from core.tables.window import Window
from core.words import counted

ORPHANS, LATE_CHANGES, LOST_ROWS = "orphans", "late changes", "lost rows"
WRITTEN = "written"
"""The entry that says where the target last wrote, and the last key."""
_IN_DOUBT = f"{PREFIX}in_doubt"


class TargetSink(Sink):
    def __init__(
        self,
        route: Route,
        runs: Mapping[str, StepRun],
        context: RunContext,
        saver: Saver,
        feeds: Mapping[str, Feed],
    ) -> None:
        super().__init__(route, runs, context, saver)
        self._feeds = [feeds[node.id] for node in route.feeds]
        self._traits = route.sink.traits
        self._writer: Writer | None = None
        self._shape = Shape()
        self.entries[FED_BY] = [node.id for node in route.feeds]
        replayed = route_for_replay(route.sink, context.assignment.nodes)
        self._sources = [feeds[node.id] for node in replayed.histories]
        self._tracks_keys = bool(self._sources)
        self._tally = ClashTally(*self.entries.get("clashes", ()))
        self.written = WrittenKeys(shelf_of(self.run))
        self.contests = Contests(route, histories_of(route, feeds), self.written.shelf)
        self._began_in_doubt, self._has_unsaved_doubts = self.written.has_doubts, False
        self.holding = Holding.AS_WRITTEN
        self.is_open = False
        self._edition = self._spool()
        """Under its own key: the rows of this pass, if they are all of a list. Any two of them may clash."""
        self._new_in_edition = self._displaced = 0

    @property
    def is_final(self) -> bool:
        return not self._traits.takes_corrections

    @property
    def is_keyed(self) -> bool:
        """Whether the target could tell, when it was last written to, a row that it has from one that it lacks."""
        return bool(self.entries.get(WRITTEN, {}).get("has_key"))

    def open(self) -> None:
        step = self.route.sink.step
        assert isinstance(step, Target)
        if self.run.assignment.dry:
            self._writer = step.rehearse(self.run)
            if self._writer is None:
                with self._context.working(self.run):
                    try_connection(self.run)
            return
        with self._context.working(self.run):
            self._writer = writer = step.open(self.run)
            self.waits_for_finish = writer.publishes_at_finish
            self._tracks_keys &= not writer.withdraws
            written = self.entries.get(WRITTEN)
            if written and written["address"] != self._traits.address:
                self.holding = Holding.ELSEWHERE
            elif written:
                self.holding = writer.holds(_unpacked(written["last"]))
        self.is_open = True
        if self.holding is Holding.LOST_ROWS:
            self.run.problems.report(
                LOST_ROWS,
                f"{self.id} no longer has the last rows that were written to it, as after a restore",
                f"Write them again with `pipedeck replay NAME --target {self.id}`, or dismiss this.",
            )
            self.entries[WRITTEN] = self.entries[WRITTEN] | {"last": None}
        elif self.holding is not Holding.AS_WRITTEN:
            del self.entries[WRITTEN]
            self.written.forget()
            self._count_orphans()

    def end_pass(self, censuses: Mapping[str, Census]) -> None:
        super().end_pass(censuses)
        if not self.route.replaces:
            with self._context.sparing_others(self.id):
                self._end_edition(self._edition.rows > self._new_in_edition and not self.is_halted)

    def finish(self) -> None:
        if self._writer:
            self._context.host.confirm_lease()
            with self._context.working(self.run):
                self._count(self._writer.finish())
            self._writer = None
        # A replacement has counted its repeated keys by now.
        self._end_edition(bool(self.run.log.notes.get(REPEATED_KEYS)))
        self._discount_displaced()
        self.written.forget_doubts()
        self.save()

    def abort(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.abort()

    def expect(self, table: Table) -> None:
        """A row that a failed run was correcting is marked, so that it differs even if its old values are back."""
        if not len(table):
            return
        table = self.one_for_each_key(table, is_compared=True, is_trial=True)
        if (is_in_doubt := self._in_doubt(table)) is not None:
            table = table.with_column(_IN_DOUBT, pc.if_else(is_in_doubt, True, None))
        self._before.add(table)

    def _in_doubt(self, table: Table) -> pa.Array | None:
        """Whether the target may have other values for each row. None if it has them all as they are."""
        if not self._began_in_doubt:
            return None
        return self.written.are_in_doubt(identities(table, self._key_of(table.shape, table.columns)))

    def one_for_each_key(self, table: Table, is_compared: bool, is_trial: bool = False) -> Table:
        if self._traits.own_key:
            key = [table.find(name) for name in self._traits.own_key]
            if self.contests.go_by_time(table.shape, key):
                table = in_order_of_time(table)
            if not is_compared or self.is_final:
                return table
            if len(latest := last_of_each(table, key)) < len(table):
                self._reject_rivals([table], is_trial)
            return latest
        if not self._traits.relies_on_key or self.run.assignment.dry:
            return table
        # The history has looked for clashes already, and a step that keeps a key keeps it unique.
        may_clash = any(feed.history.has_clashes or not feed.node.has_history for feed in self._feeds)
        resolved = (
            resolve(table) if may_clash or not self.route.is_linear else Resolved(table, table.slice(0, 0))
        )
        if is_trial:
            self.run.rejects.know(resolved.displaced)
        elif table.shape.key:
            self._reject_displaced(table, resolved.displaced)
        return resolved.rows

    def after_replay(self, snapshot: list[Part], window: Window | None, prunes: bool) -> None:
        """Count the keys that were written before the replay and not in it, and delete them if asked to."""
        stale, known = self.written.not_given_since(snapshot), self.written.orphan_count
        if window is None:
            self.written.start_over(snapshot, stale)
        stale = stale and self._without_erased(stale)
        if window is None:
            self.written.forget_orphans()
            self.run.problems.clear(LOST_ROWS)
        if stale := self._within(stale, window):
            self.written.abandon(stale)
        if not self._traits.can_delete:
            # The user may have deleted the known ones by hand, and dismissed the problem.
            self._count_orphans(has_grown=self.written.orphan_count > known)
            return
        if prunes and self._writer and (doomed := self._within(self.written.orphans(), window)):
            with self._context.working(self.run):
                deleted = self._writer.delete(doomed)
            self.run.log.count("pruned", deleted)
            self.run.log.info(f"deleted {counted(deleted, 'row')} that the steps no longer give")
            self.written.forget(doomed)
            self.entries[WRITTEN] = self.entries[WRITTEN] | {"last": None}
        self._count_orphans(has_grown=bool(stale))

    def settle_contests(self, look_through: Callable[[Callable[[Table], None]], None]) -> None:
        """`look_through` passes the steps' rows in the contests' span to a function."""
        rivals = self._spool()
        look_through(lambda table: rivals.add(self.contests.rivals_in(table)))
        if self.is_halted:
            return
        if rivals.rows:
            tables, key = list(rivals.tables()), self._key_of(rivals.shape, rivals.columns)
            self.run.rejects.expects_repeats = True
            self._reject_rivals(tables)
            winners, has_rivals = winners_under(key, tables, self.contests.go_by_time(rivals.shape, key))
            due = winners.filter(pc.or_(has_rivals, self.written.are_orphans(winners.data.select(key))))
            self._deliver(filter(len, [due]))
        rivals.clear()
        has_grown = bool(self.written.are_orphans(self.contests.keys).true_count)
        self.contests.close()
        self._count_orphans(has_grown)

    def _without_erased(self, stale: pa.Table) -> pa.Table:
        """A key is no orphan just because the history has lost the rows that it was made from."""
        ends = [end for feed in self._sources if (end := feed.history.erased_until) is not None]
        if not ends:
            return stale
        is_orphan, time = self.written.are_orphans(stale), self._shape.time
        if time and time in stale.column_names and max(ends) < LATEST:
            is_orphan = pc.or_(is_orphan, Spans(time, [(max(ends) + 1, LATEST)]).holds(stale))
        orphans = stale.filter(is_orphan)
        if spared := len(stale) - len(orphans):
            self.run.log.info(f"left {counted(spared, 'row')} alone, from a time that the history has erased")
        return orphans

    def _within(self, keys: pa.Table | None, window: Window | None) -> pa.Table | None:
        if keys is None or window is None:
            return keys
        if not {self._shape.time, *(self._shape.series if window.series else ())} <= set(keys.column_names):
            return None
        return within(Table.unpack(keys, self._shape), window).data

    def _reject_displaced(self, table: Table, displaced: Table) -> None:
        displaced = self.run.rejects.unknown(displaced)
        self._tally = self._tally.after(len(table), len(displaced), self.run.assignment.run_id)
        if not len(displaced):
            return
        names_series = all(
            feed.traits.history and feed.traits.history.names_series for feed in self.route.feeds
        )
        require_fitting_key(table, displaced, self._tally, self.run.origins, names_series)
        key = ", ".join(table.shape.key)
        self.run.rejects.add(
            displaced,
            f"another row has the same {key} and other values; set the source's `series` to keep both",
            outdated=True,
        )

    def _look_for_rivals(self, table: Table, counts: Counts) -> None:
        """Rows that were all new to the target cannot have clashed, which spares a large load the search."""
        if not self.route.histories:
            self._edition.add(table)
            self._new_in_edition += counts.new
        elif counts.new < len(table):
            self._displaced += self._reject_rivals([table])
            key = self._key_of(table.shape, table.columns)
            # A repeat goes in the order of reading.
            is_early = self.is_repeating and self.contests.go_by_time(table.shape, key)
            self.contests.note(table, key, is_out_of_turn=is_early or self.is_retrying)
            if self.is_final and counts.unchanged and not self.is_repeating:
                self._displaced += self._reject_passed_over(table)

    def _reject_passed_over(self, table: Table) -> int:
        """An append keeps the row that it has for a key, so a later one with other values gives way."""
        assert self._writer
        key = self._key_of(table.shape, table.columns)
        with self._context.working(self.run):
            displaced = self._writer.differing(last_of_each(table, key))
        if displaced is not None:
            self.run.rejects.add(displaced, rival_reason(key), outdated=True)
        return len(displaced or ())

    def _end_edition(self, may_clash: bool) -> None:
        edition, self._edition, self._new_in_edition = self._edition, self._spool(), 0
        if may_clash and (tables := list(edition.tables())):
            # A target that takes no corrections keeps what the earliest round gave it.
            self._displaced += self._reject_rivals(tables[::-1] if self.is_final else tables)
        edition.clear()

    def _reject_rivals(self, tables: Sequence[Table], is_trial: bool = False) -> int:
        """Those that give way under the target's own key. Gives how many they are."""
        key = self._key_of(tables[0].shape, tables[0].columns)
        # An append keeps the row that came first.
        by_time = not self.is_final and self.contests.go_by_time(tables[0].shape, key)
        displaced = displaced_under(key, tables, by_time, self.run.origins if self.route.histories else None)
        if displaced is None:
            return 0
        if is_trial:
            self.run.rejects.know(displaced)
            return 0
        self.run.rejects.add(displaced, rival_reason(key), outdated=True)
        return len(displaced)

    def _discount_displaced(self) -> None:
        """The writer has counted them as unchanged or, if a later round displaced them, as changed."""
        report = self.run.log.report
        unchanged = min(self._displaced, report.unchanged)
        changed = min(self._displaced - unchanged, report.changed)
        self._count(Counts(changed=-changed, unchanged=-unchanged))

    def _reconcile(self, new: Spool, gone: Spool) -> Iterator[Table]:
        if not gone.rows or (self._writer and self._writer.withdraws):
            yield from new.tables()
            return
        key = self._key_of(gone.shape, gone.columns)
        old = pa.concat_tables(identities(table, key) for table in gone.tables())
        # An event with an id and no time of its own may come again and again, and each version is appended.
        is_reading = gone.shape.time in key or bool(self._traits.own_key)
        withholds = self.is_final and (is_reading or self.is_recalculating)
        if key and new.rows and self._tracks_keys and not self.is_final:
            self.written.doubt(old)
            self._has_unsaved_doubts = True
        orphans, corrections = old, 0
        for table in new.tables():
            given = identities(table, key)
            orphans = orphans.filter(pc.invert(among_rows(orphans, given)))
            if withholds:
                is_correction = pc.and_(among_rows(given, old), _is_whole(given))
                corrections += pc.sum(is_correction).as_py()
                table = table.filter(pc.invert(is_correction))
            yield table
        orphans = orphans.filter(_is_whole(orphans))
        are_contested = [self.contests.note(each, key, is_withdrawal=bool(orphans)) for each in gone.tables()]
        if self.is_final and (late := corrections + len(orphans)):
            total = late + self.run.problems.count(LATE_CHANGES)
            hint = (
                "They were not appended again. `mode: upsert` takes corrections; a longer `wait` avoids some."
            )
            if self._traits.on_repeat is Repeat.SKIPPED:
                hint += (
                    " A row that you delete there is not sent again, even if its line returns, until you use "
                    f"`pipedeck replay NAME --target {self.id} --resend` with --from and --to at its time."
                )
            message = f"{counted(total, 'row')} changed or went after {self.id} had appended them"
            self.run.problems.report(LATE_CHANGES, message, hint, total)
        elif key and len(orphans):
            self.written.abandon(orphans)
            if not all(are_contested):  # Another row may still give a contested key.
                self._count_orphans(has_grown=True)

    def _count_orphans(self, has_grown: bool = False) -> None:
        """A problem that was dismissed comes back only when there are more."""
        if not (count := self.written.orphan_count):
            self.run.problems.clear(ORPHANS)
        elif has_grown or self.run.problems.count(ORPHANS):
            self.run.problems.report(
                ORPHANS,
                f"{self.id} has {counted(count, 'row')} that the steps no longer give",
                "Delete them with `pipedeck replay NAME --prune`, or dismiss this."
                if self._traits.can_delete
                else "Delete them there if they are wrong, and dismiss this.",
                count,
            )

    def _write(self, table: Table) -> None:
        self.run.log.report.rows_in += len(table)
        self.run.record(table)
        require_no_secret(table, self.run)
        if self._writer is None:
            return
        if self._has_unsaved_doubts:
            self._saver.save([self.run])
            self._has_unsaved_doubts = False
        repeat = self.run.assignment.run_id if self.is_repeating else None
        self._writer.attempt = str((self.place.change, self.place.steps, repeat))
        self._writer.orphans = self.written.orphans()
        with self._context.working(self.run):
            counts = self._writer.write_again(table) if self.is_repeating else self._writer.write(table)
        self._count(counts)
        if self._traits.own_key and not self._writer.withdraws:
            self._look_for_rivals(table, counts)
        if self._tracks_keys and not self.run.assignment.dry:
            self._note_written(table)

    def _note_written(self, table: Table) -> None:
        self._shape, key = table.shape, self._key_of(table.shape, table.columns)
        keys, last = table.data.select(key), None
        if key and not self.is_final:
            keys = keys.filter(_is_whole(keys)) if any(keys[name].null_count for name in key) else keys
            if len(keys):
                self.written.add(keys)
                last = None if self.run.log.report.rejected else _packed(keys.take([len(keys) - 1]))
            if not self.contests.are_open:
                self._count_orphans()
        self.entries[WRITTEN] = {"address": self._traits.address, "has_key": bool(key), "last": last}
        if self._traits.relies_on_key:
            self.entries["clashes"] = list(self._tally)

    def _key_of(self, shape: Shape, columns: list[str]) -> list[str]:
        named = filter(None, (match_column(name, columns) for name in self._traits.own_key))
        return list(dict.fromkeys(named)) or list(shape.key)

    def _count(self, counts: Counts) -> None:
        report = self.run.log.report
        report.new += counts.new
        report.changed += counts.changed
        report.unchanged += counts.unchanged


def _is_whole(keys: pa.Table) -> pa.ChunkedArray:
    is_whole = keys[0].is_valid()
    for column in keys.columns[1:]:
        is_whole = pc.and_(is_whole, column.is_valid())
    return is_whole


def _packed(rows: pa.Table) -> str:
    stream = pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, rows.schema) as writer:
        writer.write_table(rows)
    return b64encode(stream.getvalue()).decode()


def _unpacked(text: str | None) -> pa.Table | None:
    return pa.ipc.open_stream(b64decode(text)).read_all() if text else None
