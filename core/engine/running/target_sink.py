"""A target's sink: it writes, notes which keys it wrote, and reports what the target cannot be given."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.connecting import try_connection
from core.engine.context import RunContext, StepRun
from core.engine.leaks import require_no_secret
from core.engine.reports import REPEATED_KEYS
from core.engine.running.clashes import (
    ClashTally,
    Resolved,
    last_of_each,
    require_fitting_key,
    resolve,
    winners_under,
)
from core.engine.running.contests import Contests
from core.engine.running.dates_ahead import DatesAhead
from core.engine.running.displacements import Displacements
from core.engine.running.feeds import Feed, histories_of, shelf_of
from core.engine.running.known_readings import KnownReadings
from core.engine.running.orphans import Orphans
from core.engine.running.routes import Route, route_for_replay
from core.engine.running.saving import Saver
from core.engine.running.sinks import Sink, identities
from core.engine.running.vanished_groups import VanishedGroups
from core.engine.step import Holding, Target, Writer
from core.engine.traits import Repeat
from core.history.columns import PREFIX
from core.history.parts import FED_BY, Part
from core.history.written import WrittenKeys
from core.tables.census import Census
from core.tables.counts import Counts
from core.tables.matching import among_rows
from core.tables.spool import Spool
from core.tables.table import Shape, Table
from core.tables.window import Window
from core.words import counted

LATE_CHANGES, LOST_ROWS = "late changes", "lost rows"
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
        self._tracks_keys = bool(replayed.histories)
        self._tally = ClashTally(*self.entries.get("clashes", ()))
        self.written = WrittenKeys(shelf_of(self.run))
        self._orphans = Orphans(self.written, [feeds[node.id] for node in replayed.histories], self.run)
        whole = [feeds[node.id] for node in route.feeds if not node.has_history]
        charted = [feed.history for feed in whole if feed.present.has_dates_ahead and self._traits.own_key]
        self.contests = Contests(
            route, histories_of(route, feeds), self.written.shelf, DatesAhead(self.run, charted)
        )
        self._began_in_doubt, self._has_unsaved_doubts = self.written.has_doubts, False
        self.holding = Holding.AS_WRITTEN
        self.is_open = False
        self._displacements = Displacements(route, self.run, self.contests, self._spool)
        self._groups = VanishedGroups(route, self.run)
        self.appends_whole_readings = self.is_final and route.has_whole_readings and not route.replaces
        may_go_back = any(
            node.may_roll and route.holds_latest_of(feeds[node.id].history.shape) for node in route.feeds
        )
        self.awaits_all_rows |= self.appends_whole_readings or may_go_back or bool(charted)
        # A stamp of `now()` makes each answer an entry of its own.
        is_by_reading = not (self._traits.own_key or context.clock_columns.get(self.id))
        self._known = (
            KnownReadings(route, [feed for feed in self._feeds if feed.node.has_readings], self.place)
            if self.appends_whole_readings and is_by_reading
            else None
        )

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
            self._orphans.report()

    def end_pass(self, censuses: Mapping[str, Census]) -> None:
        super().end_pass(censuses)
        if not self.route.replaces:
            with self._context.sparing_others(self.id):
                self._displacements.end_edition(self._displacements.has_met_rows and not self.is_halted)

    def finish(self) -> None:
        if self._writer:
            self._context.host.confirm_lease()
            with self._context.working(self.run):
                self._count(self._writer.finish())
            self._writer = None
        # A replacement has counted its repeated keys by now.
        self._displacements.end_edition(bool(self.run.log.notes.get(REPEATED_KEYS)))
        overcount = self._displacements.overcount()
        self._count(Counts(changed=-overcount.changed, unchanged=-overcount.unchanged))
        self.written.forget_doubts()
        self._groups.report()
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
        return self.written.are_in_doubt(identities(table, self.route.key_in(table)))

    def one_for_each_key(self, table: Table, is_compared: bool, is_trial: bool = False) -> Table:
        if self._traits.own_key:
            key = [table.find(name) for name in self._traits.own_key]
            if (order := self.contests.order_of([table], key)) is not None:
                table = table.take(order)
            if not is_compared or self.is_final:
                return table
            latest = last_of_each(table, key)
            if len(latest) < len(table) and (displaced := self._displacements.among([table])) is not None:
                (self.run.rejects.know if is_trial else self._displacements.reject)(displaced)
            return latest
        if not self._traits.relies_on_key or self.run.assignment.dry:
            return table
        # The history has looked for clashes already, and a step that keeps a key keeps it unique.
        may_clash = not self.route.histories or any(feed.history.has_clashes for feed in self._feeds)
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
        has_grown = self._orphans.note_replay(snapshot, window, self._shape)
        if window is None:
            self.run.problems.clear(LOST_ROWS)
        doomed = self._orphans.within(window, self._shape) if prunes and self._traits.can_delete else None
        if doomed and self._writer:
            with self._context.working(self.run):
                deleted = self._writer.delete(doomed)
            self.run.log.count("pruned", deleted)
            self.run.log.info(f"deleted {counted(deleted, 'row')} that the steps no longer give")
            self.written.forget(doomed)
            self.entries[WRITTEN] = self.entries[WRITTEN] | {"last": None}
        self._orphans.report(has_grown)

    def settle_contests(self, look_through: Callable[[Callable[[Table], None]], None]) -> None:
        """`look_through` passes the steps' rows in the contests' span to a function."""
        rivals = self._spool()
        look_through(lambda table: rivals.add(self.contests.rivals_in(table)))
        if self.is_halted:
            return
        if rivals.rows:
            tables, key = list(rivals.tables()), self.route.key_in(rivals)
            self.run.rejects.expects_repeats = True
            self._displacements.reject(self._displacements.among(tables))
            winners, has_rivals = winners_under(key, tables, self.contests.order_of(tables, key))
            due = winners.filter(pc.or_(has_rivals, self.written.are_orphans(winners.data.select(key))))
            self._deliver(filter(len, [due]))
        rivals.clear()
        has_grown = bool(self.written.are_orphans(self.contests.keys).true_count)
        self.contests.close()
        self._orphans.report(has_grown)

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

    def _look_for_rivals(self, table: Table, counts: Counts, writer: Writer) -> None:
        displacements = self._displacements
        if not self.route.histories:
            displacements.add_to_edition(table, counts.new)
        elif counts.new < len(table):
            displacements.reject_written(displacements.among([table]))
            key = self.route.key_in(table)
            # A repeat goes in the order of reading.
            is_early = self.is_repeating and self.contests.go_by_time(table.shape, key)
            self.contests.note(table, key, is_out_of_turn=is_early or self.is_retrying)
            if self.is_final and counts.unchanged and not self.is_repeating:
                # An append keeps the row that it has for a key, so a later one with other values gives way.
                with self._context.working(self.run):
                    passed_over = writer.differing(last_of_each(table, key))
                displacements.reject_written(passed_over)

    def _reconcile(self, new: Spool, gone: Spool) -> Iterator[Table]:
        if not gone.rows or (self._writer and self._writer.withdraws):
            yield from new.tables()
            return
        key = self.route.key_in(gone)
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
            self._report_late(late)
        elif key and len(orphans):
            self.written.abandon(orphans)
            if not all(are_contested):  # Another row may still give a contested key.
                self._orphans.report(has_grown=True)

    def _report_late(self, late: int) -> None:
        total = late + self.run.problems.count(LATE_CHANGES)
        hint = "They were not appended again. `mode: upsert` takes corrections; a longer `wait` avoids some."
        if self._traits.on_repeat is Repeat.SKIPPED:
            hint += (
                " A row that you delete there is not sent again, even if its line returns, until you use "
                f"`pipedeck replay NAME --target {self.id} --resend` with --from and --to at its time."
            )
        message = f"{counted(total, 'row')} changed or went after {self.id} had appended them"
        self.run.problems.report(LATE_CHANGES, message, hint, total)

    def _write(self, table: Table) -> None:
        self.run.log.report.rows_in += len(table)
        self.run.record(table)
        require_no_secret(table, self.run)
        if self._writer is None:
            return
        if self.may_be_outdated and not len(table := self._without_rivals(self._writer, table)):
            return
        if self._has_unsaved_doubts:
            self._saver.save([self.run])
            self._has_unsaved_doubts = False
        repeat = self.run.assignment.run_id if self.is_repeating else None
        self._writer.attempt = str((self.place.change, self.place.steps, repeat))
        self._writer.orphans = self.written.orphans()
        with self._context.working(self.run):
            counts = self._given_to(self._writer, table)
        self._count(counts)
        self._groups.note(table)
        if self._traits.own_key and not self._writer.withdraws:
            self._look_for_rivals(table, counts, self._writer)
        if self._tracks_keys and not self.run.assignment.dry:
            self._note_written(table)

    def _without_rivals(self, writer: Writer, table: Table) -> Table:
        """An old row must not take the place of a stored one, which may be the newer."""
        with self._context.working(self.run):
            rivals = None if self.is_final else writer.differing(table)
        if not rivals:
            return table
        self.run.rejects.add(rivals, "its key is stored with other values, which may be newer", outdated=True)
        return table.filter(pc.invert(among_rows(table.data, rivals.data.select(self.route.key_in(table)))))

    def _given_to(self, writer: Writer, table: Table) -> Counts:
        if self.is_repeating:
            return writer.write_again(table)
        if self._known is None or self.is_retrying:
            return writer.write(table)
        is_known = self._known.among(table)
        known, changed = table.filter(is_known), table.filter(pc.invert(is_known))
        counts = writer.write_again(known) if len(known) else Counts()
        if not len(changed):
            return counts
        if not self.route.has_periods:
            return counts + writer.write(changed)
        differing, written = writer.differing(changed), writer.write_again(changed)
        if late := written.unchanged if differing is None else len(differing):
            self._report_late(late)
        return counts + written

    def _note_written(self, table: Table) -> None:
        self._shape, key = table.shape, self.route.key_in(table)
        keys, last = table.data.select(key), None
        if key and not self.is_final:
            keys = keys.filter(_is_whole(keys)) if any(keys[name].null_count for name in key) else keys
            if len(keys):
                self.written.add(keys)
                last = None if self.run.log.report.rejected else _packed(keys.take([len(keys) - 1]))
            if not self.contests.are_open:
                self._orphans.report()
        self.entries[WRITTEN] = {"address": self._traits.address, "has_key": bool(key), "last": last}
        if self._traits.relies_on_key:
            self.entries["clashes"] = list(self._tally)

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
