"""Reads again all that a source still has, with today's settings, and mends the history with it."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from datetime import timedelta
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import moment
from core.engine.context import RunContext
from core.engine.records.rejects import LINE, PLACE, SHIFTED_TO
from core.engine.running.feeds import Change, Feed
from core.engine.running.reading import KeptRound, as_rounds, kept, read_rounds
from core.engine.running.rounds import Round
from core.engine.running.sinks import Sink
from core.engine.state import PROGRESS, Changes
from core.engine.step import Source
from core.errors import PipedeckError
from core.history.columns import ID
from core.history.leftovers import Leftovers
from core.history.parts import INCOMPLETE
from core.history.provenance import Provenance, new_answer
from core.history.row_log import lenient
from core.history.source_history import History
from core.tables.spool import Spool
from core.tables.window import Window
from core.words import counted

_NOT_MENDED = "not mended"
_ZONE_SHIFT = timedelta(days=1)
"""The times that were kept may be off by this much."""


class Rereading:
    def __init__(self, source: Source, feed: Feed, context: RunContext, was_edited: bool) -> None:
        self._source, self._feed, self._run, self._context = source, feed, feed.run, context
        self._history, self._was_edited = feed.history, was_edited
        self._displaced: list[pa.Table] = []
        rejects = feed.run.rejects
        self._leftovers = Leftovers(
            feed.history,
            max((part.ids[1] for part in feed.history.rows.added), default=0),
            rejects.shifted.select([PLACE, LINE, SHIFTED_TO]) if rejects.has_shifted else None,
        )

    def rounds(self, sinks: Iterable[Sink]) -> Generator[KeptRound, None, None]:
        """New rows come by a regular poll. `sinks` are those that the source feeds."""
        history, run = self._history, self._run
        if damaged := history.shelf.drop_damaged():
            run.log.warn(f"{counted(damaged, 'file')} of the history could not be read, and will be replaced")
            history.note(complete_from=self._context.started)
            history.note_loss(self._context.started)
        elif self._finds_delivered_rows:
            _require_caught_up(sinks, history)
        with lenient(history.shelf):
            yield from self._mend()

    def _mend(self) -> Iterator[KeptRound]:
        history, run = self._history, self._run
        if behind := self._source.reread(run):
            yield from self._old(as_rounds(run, self._context.worked(run, lambda: behind)))
            yield from self._poll()
        else:
            aside = self._read_aside()
            yield from self._poll()
            self._feed.expect(new_answer())
            yield from self._old(aside)
        displaced = self._reject_displaced() if self._was_edited else 0
        withdrawn = self._withdraw_misread() if self._was_edited else []
        yield KeptRound(withdrawn + self._reject_misfits(), Changes())
        history.recount()
        history.note(complete_from=None)
        self._report(self._leftovers.count() + displaced)

    @property
    def _finds_delivered_rows(self) -> bool:
        """Whether an old row that the history does not know has still been delivered, perhaps in another form."""
        return self._was_edited or self._history.complete_from is not None

    def _poll(self) -> Iterator[KeptRound]:
        with closing(read_rounds(self._source, self._feed, self._context)) as rounds:
            yield from rounds

    def _old(self, rounds: Iterable[Round]) -> Iterator[KeptRound]:
        history = self._history
        history.takes_delivered = self._finds_delivered_rows
        history.displaced = self._displaced if self._was_edited else None
        history.forgotten.clear()
        for current in rounds:
            yield from kept(self._feed, [current])
            if current.table is not None:
                self._leftovers.note(current.table)
            self._leftovers.note_files(current.provenance.values())
        history.takes_delivered, history.displaced = False, None

    def _read_aside(self) -> Iterator[Round]:
        """As in a first run, and then further back if the history or the user asks. No position moves."""
        run = self._run
        spool, described, changes = (
            Spool(run.node.id, run.assignment.scratch / "spools"),
            dict[int, Provenance](),
            Changes(),
        )
        earliest = run.now()

        def read(window: Window | None) -> None:
            nonlocal earliest
            with run.state.blank(PROGRESS), run.asking(window):
                for current in as_rounds(run, self._context.worked(run, partial(self._source.read, run))):
                    described.update(current.provenance)
                    changes.entries |= current.changes.entries
                    if table := current.table:
                        spool.add(table)
                        first = pc.min(table.data[table.shape.time]).as_py() if table.shape.time else None
                        earliest = min(earliest, first or earliest)
                    self._context.check_stop()

        read(None)
        request, first_kept = (
            run.assignment.reread,
            self._feed.handover.first_read() or self._history.first_time,
        )
        since = request and request.since
        if since is None and first_kept is not None and moment(first_kept) < earliest:
            since = moment(first_kept) - _ZONE_SHIFT
        if since and since < earliest and run.node.traits.has_window:
            read(Window(since, earliest))
        return (Round(table, changes.take(), described) for table in spool.tables())

    def _withdraw_misread(self) -> list[Change]:
        ids = [rows.select([ID]) for rows in self._leftovers.misread() if len(rows)]
        if earlier := self._history.earlier_versions():
            ids.append(earlier)
        return self._withdraw(ids)

    def _reject_misfits(self) -> list[Change]:
        """A row that the source no longer has cannot be typed anew, and must not go on with a blank."""
        history, table, ids = self._history, self._feed.table, []
        for rows, now in self._leftovers.misfits():
            self._run.rejects.add(table(rows), now.faults, typed=table(now.rows))
            ids.append(rows.select([ID]))
        changes = self._withdraw(ids)
        for log in (history.rows, history.copies):
            log.retype()
        history.note(is_lenient=False)
        return changes

    def _withdraw(self, ids: Iterable[pa.Table]) -> list[Change]:
        return [
            Change(taken.change, self._feed.table(taken.increment.after))
            for rows in ids
            for taken in self._history.withdraw(rows)
        ]

    def _reject_displaced(self) -> int:
        displaced = [self._leftovers.displaced(), *self._displaced]
        reason = "it could not be read again, and the new settings give its key to another row"
        for rows in filter(len, displaced):
            self._run.rejects.add(self._feed.table(rows), reason, outdated=True)
        return sum(map(len, displaced))

    def _report(self, count: int) -> None:
        run = self._run
        run.problems.clear(_NOT_MENDED)
        if count and self._was_edited:
            run.problems.report(
                _NOT_MENDED,
                f"{counted(count, 'row')} could not be read again, and may be as the old settings made them",
                "Put their files back and use `pipedeck reread NAME`, erase them with `pipedeck history forget`, "
                "or dismiss this.",
                count,
            )
        elif count:
            run.log.info(f"{counted(count, 'row')} that the source no longer has are kept")


def _require_caught_up(sinks: Iterable[Sink], history: History) -> None:
    """A sink that waits for the history to be complete is given all of it afterwards."""
    for sink in sinks:
        if not (sink.run.problems.has(INCOMPLETE) or all(map(sink.place.has, history.rows.parts))):
            raise PipedeckError(
                f"{sink.id} is behind, and could lose the rows that it lacks.",
                "Run the pipeline until it has caught up, and then use `pipedeck reread NAME` again. "
                "If an edit to `types` makes the run fail, take that back until then.",
            )
