"""Keys that a target holds and the steps no longer give. They are a problem until someone prunes them."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.context import StepRun
from core.engine.running.feeds import Feed
from core.history.parts import Part
from core.history.scope import LATEST, Spans
from core.history.written import WrittenKeys
from core.sensors.readings import within
from core.tables.table import Shape, Table
from core.tables.window import Window
from core.words import counted

ORPHANS = "orphans"


class Orphans:
    def __init__(self, written: WrittenKeys, sources: Sequence[Feed], run: StepRun) -> None:
        self._written, self._sources, self._run = written, sources, run

    def report(self, has_grown: bool = False) -> None:
        """A problem that was dismissed comes back only when there are more."""
        problems, node = self._run.problems, self._run.node
        if not (count := self._written.orphan_count):
            problems.clear(ORPHANS)
        elif has_grown or problems.count(ORPHANS):
            problems.report(
                ORPHANS,
                f"{node.id} has {counted(count, 'row')} that the steps no longer give",
                "Delete them with `pipedeck replay NAME --prune`, or dismiss this."
                if node.traits.can_delete
                else "Delete them there if they are wrong, and dismiss this.",
                count,
            )

    def note_replay(self, snapshot: list[Part], window: Window | None, shape: Shape) -> bool:
        """The keys that were written before the replay and not in it are orphans. Gives whether that is news."""
        written = self._written
        stale, known = written.not_given_since(snapshot), written.orphan_count
        if window is None:
            written.start_over(snapshot, stale)
        stale = stale and self._without_erased(stale, shape.time)
        if window is None:
            written.forget_orphans()
        if stale := _within(stale, window, shape):
            written.abandon(stale)
        # Where pipedeck cannot delete, the user may have deleted the known ones by hand and dismissed the problem.
        return bool(stale) if self._run.node.traits.can_delete else written.orphan_count > known

    def within(self, window: Window | None, shape: Shape) -> pa.Table | None:
        return _within(self._written.orphans(), window, shape)

    def _without_erased(self, stale: pa.Table, time: str | None) -> pa.Table:
        """A key is no orphan just because the history has lost the rows that it was made from."""
        ends = [end for feed in self._sources if (end := feed.history.erased_until) is not None]
        if not ends:
            return stale
        is_orphan = self._written.are_orphans(stale)
        if time and time in stale.column_names and max(ends) < LATEST:
            is_orphan = pc.or_(is_orphan, Spans(time, [(max(ends) + 1, LATEST)]).holds(stale))
        orphans = stale.filter(is_orphan)
        if spared := len(stale) - len(orphans):
            self._run.log.info(
                f"left {counted(spared, 'row')} alone, from a time that the history has erased"
            )
        return orphans


def _within(keys: pa.Table | None, window: Window | None, shape: Shape) -> pa.Table | None:
    if keys is None or window is None:
        return keys
    if not {shape.time, *(shape.series if window.series else ())} <= set(keys.column_names):
        return None
    return within(Table.unpack(keys, shape), window).data
