"""Makes rejects of the rows that a sink has missed and cannot be given. While any are left, they are a problem."""

from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.assignment import Node
from core.engine.context import RunContext, StepRun
from core.engine.running.missed.unshown import Unshown
from core.engine.running.routes import acts
from core.engine.running.sinks import Sink
from core.engine.traits import KeyRule
from core.tables.matching import fingerprints
from core.tables.spool import Spool
from core.tables.table import Shape, Table

MISSED_ROWS = "missed rows"


class MissedRejects:
    def __init__(self, context: RunContext, runs: Mapping[str, StepRun], sink: Sink) -> None:
        self._context, self._runs, self._sink = context, runs, sink

    def add(
        self, node: Node, rows: Spool, later: Spool, key: list[str], fault: str, retries: bool = False
    ) -> None:
        """Those that a `later` run does not show. With `retries`, the next run picks out any that are sound."""
        sink, traits = self._sink, node.traits
        unshown = Unshown(rows, later, key, are_unsound=True)
        reason = f"a failed run read it, and its source no longer shows it: {fault}"
        for table in filter(len, map(unshown, rows.tables())):
            for part in (
                _without_blanks(table) if traits.takes_corrections and traits.writes is None else [table]
            ):
                reject_missed(self._runs[node.id], part, reason, retries)
            sink.run.problems.report(
                MISSED_ROWS,
                f"{sink.id} lacks rows that a failed run read and that their source no longer shows",
                "They are rejects. See them with `pipedeck rejects show NAME`, and retry or dismiss them.",
            )
        self._context.rejects.commit([node.id])
        rows.clear()

    def add_draft(self, node: Node, rows: Spool, later: Spool, fault: str) -> None:
        """A first draft may have misread the very rows that are shown now, as with other columns or the wrong zone."""
        if rows.schema == later.schema:
            untimed = [field.name for field in rows.schema if not pa.types.is_temporal(field.type)]
            self.add(node, rows, later, untimed, fault)

    def review(self) -> None:
        route, problems = self._sink.route, self._sink.run.problems
        steps = (node.id for node in (*route.feeds, *route.inner, route.sink))
        if problems.has(MISSED_ROWS) and not any(map(self._context.rejects.has_missed, steps)):
            problems.clear(MISSED_ROWS)


def reject_missed(run: StepRun, rows: Table, reason: str, retries: bool = False) -> None:
    """Where a step makes rows with keys of their own, as of a page, a later one with the same address outdates none."""
    is_rekeyed = bool(run.node.inputs) and not acts(run.node) and run.node.traits.key is not KeyRule.KEEPS
    keyed = rows.with_shape(Shape()) if is_rekeyed else rows
    run.rejects.add(rows, reason, retry_next_run=retries, typed=keyed, is_old=True)


def _without_blanks(table: Table) -> Iterator[Table]:
    """An upsert leaves a column that it is not given, so a retry of an emptied one blanks nothing that is stored."""
    emptied = [name for name in table.columns if 2 * table.data[name].null_count > len(table)]
    if not emptied:
        yield table
        return
    blanks = fingerprints(pa.table({name: table.data[name].is_null() for name in emptied}), emptied)
    for pattern in pc.unique(blanks):
        rows = table.filter(pc.equal(blanks, pattern))
        yield rows.drop([name for name in emptied if rows.data[name].null_count])
