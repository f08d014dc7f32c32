"""Holds a sink's rows back until the pass that gave them has been judged."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from core.engine.assignment import Node
from core.engine.context import RunContext, StepRun
from core.engine.expectations.ancestry import Ancestry
from core.engine.expectations.findings import (
    JudgedOutput,
    Shortfall,
    below_limits,
    collapses,
    how_to_accept,
    refusal,
)
from core.engine.expectations.memory import Memory
from core.engine.expectations.witnesses import DistinctKeys, Witnesses
from core.engine.step import Target
from core.tables.census import Census
from core.tables.spool import Spool
from core.tables.table import Table

EMPTIED_COLUMN = "emptied column"


def is_counted(node: Node) -> bool:
    """Only a step that gives all of its rows has a usual number of them."""
    return node.gives_all or node.step.expect.sets_a_least


class PublishingGate:
    def __init__(
        self, run: StepRun, runs: Mapping[str, StepRun], context: RunContext, spool: Callable[[], Spool]
    ) -> None:
        self._run, self._runs, self._context, self._spool = run, runs, context, spool
        self._sink = sink = run.node
        self._ancestry = Ancestry(sink, run.assignment.nodes)
        self._memory = Memory(run, self._ancestry, context.started)
        self._witnesses = Witnesses(sink.traits.own_key, context.scrubber)
        self._keys = DistinctKeys(sink.traits.own_key)
        self._replaces = self._ancestry.replaces
        self._overwrites = sink.gives_all and sink.traits.takes_corrections and not self._replaces
        self._watched: list[Node] = []
        self._aside: list[Spool] = []
        self.is_shut = False

    def begin(self, is_regular: bool) -> None:
        """A pass that is not regular is about old rows, so only the steps that must give all of theirs are judged."""
        ancestry, assignment = self._ancestry, self._run.assignment
        self._aside, self._watched, self.is_shut = [], [], False
        self._keys = DistinctKeys(self._sink.traits.own_key)
        if assignment.dry and (assignment.row_limit or any(node.traits.is_costly for node in ancestry.nodes)):
            return  # Such a preview has other rows than a run.
        references = list(self._references())
        self._refuse(list(collapses(references, self._sink, self._context.started)))
        self._memory.note(references)
        counted = filter(is_counted, ancestry.nodes)
        self._watched = [node for node in counted if (is_regular and not node.is_shown) or node.whole]
        has_limits = any(node.step.expect.sets_a_least for node in self._watched)
        may_do_harm = bool(self._overwrites or ancestry.tables) and any(
            map(self._memory.knows, self._watched)
        )
        # A replacement is built aside anyway.
        may_fail_late = self._sink.gives_all and any(node.traits.judges_at_end for node in ancestry.nodes)
        self.is_shut = (has_limits or may_do_harm or may_fail_late) and not self._replaces

    def holds_back(self, table: Table) -> bool:
        if self._overwrites:
            self._witnesses.draw_from(table)
        if self._replaces and not self._sink.step.expect.filled:
            self._keys.add(table)
        if self.is_shut:
            # In one spool, a column that a table lacks would become an empty one.
            last = self._aside[-1] if self._aside else None
            if last is None or (last.schema, last.shape) != (table.data.schema, table.shape):
                self._aside.append(self._spool())
            self._aside[-1].add(table)
        return self.is_shut

    def open(self) -> Iterator[Table]:
        """The pass has ended. Give the rows that were held back, or raise if the steps gave too little."""
        subjects = list(self._subjects(self._watched, self._context.censuses))
        findings = self._that_count(subjects)
        self._refuse([each for each in findings if self._does_harm(each, self._aside)])
        if subjects and self._is_complete and not self._report_emptied(findings):
            self._memory.note(subjects)
        self.is_shut = False
        return _tables_in(self._aside)

    def require_limits(self, nodes: Sequence[Node], censuses: Mapping[str, Census]) -> None:
        """For the steps that a pass does not judge, as it has only their changed rows."""
        subjects = list(self._subjects(nodes, censuses))
        self._refuse([finding for subject in subjects for finding in below_limits(subject)])
        self._memory.note(subjects)

    def objection(self, censuses: Mapping[str, Census], rows: Spool) -> Shortfall | None:
        """Why a regular pass with these results would be refused."""
        subjects = list(self._subjects(filter(is_counted, self._ancestry.nodes), censuses))
        harms = (each for each in self._that_count(subjects) if self._does_harm(each, [rows]))
        return None if self._run.assignment.accepts else next(harms, None)

    def is_of_table(self, node: Node) -> bool:
        return node.id in self._ancestry.tables

    def learn(self) -> None:
        """The sink has published what it was given."""
        self._memory.learn(self._witnesses.sample())

    @property
    def _is_complete(self) -> bool:
        """A target passes all of its input on, even if it fails."""
        steps = (node.id for node in self._ancestry.nodes if not isinstance(node.step, Target))
        return self._context.failures.keys().isdisjoint(steps)

    def _that_count(self, subjects: Sequence[JudgedOutput]) -> list[Shortfall]:
        """A source that failed part of the way has given too few rows, and has said so itself."""
        return [each for each in self._findings(subjects) if self._is_complete or each.column]

    def _references(self) -> Iterator[JudgedOutput]:
        for node in self._ancestry.nodes:
            table = self._runs[node.id].reference
            if table is not None and (self._replaces or not node.gives_all):
                yield self._memory.subject(node, Census.of(table.data), is_reference=True)

    def _subjects(self, watched: Iterable[Node], censuses: Mapping[str, Census]) -> Iterator[JudgedOutput]:
        """A target, or a step that acts and that nothing reads, is judged by what it is given."""
        read = {wire for node in self._run.assignment.nodes for wire in node.wires}
        for node in watched:
            is_end = isinstance(node.step, Target) or (node.traits.is_costly and node.id not in read)
            census = censuses.get(node.wires[0] if is_end else node.id)
            if census is not None and (is_end or node is not self._sink or not node.traits.is_costly):
                yield self._memory.subject(
                    node, self._keys.counted_in(census) if node is self._sink else census
                )

    def _findings(self, subjects: Sequence[JudgedOutput]) -> Iterator[Shortfall]:
        for subject in subjects:
            yield from below_limits(subject)
        if subjects and self._sink.traits.may_be_empty and not subjects[-1].census.rows:
            return
        whole = [subject for subject in subjects if subject.node.gives_all]
        for finding in collapses(whole, self._sink, self._context.started):
            if finding.column is None or self._ancestry.may_use(finding.step, finding.column):
                yield finding

    def _does_harm(self, finding: Shortfall, rows: Sequence[Spool]) -> bool:
        if self._replaces or not finding.is_learned or finding.step in self._ancestry.tables:
            return True
        if not self._overwrites:
            return False
        losses = self._witnesses.met_again(self._memory.sample, _tables_in(rows))
        if finding.step not in self._ancestry.summed:
            return bool(finding.column) and any(losses)
        # The total of a period that has just begun rests on few rows, and takes the place of none.
        is_by_period = any(spool.shape.time in spool.shape.key for spool in rows)
        return not is_by_period or next(losses, None) is not None

    def _refuse(self, findings: Sequence[Shortfall]) -> None:
        if findings and self._run.assignment.accepts:
            self._run.log.info(f"{findings[0].message}; published as asked")
        elif findings:
            self._memory.note_refusal()
            raise refusal(findings[0].message, findings[0].step, self._run.assignment.name)

    def _report_emptied(self, findings: Sequence[Shortfall]) -> bool:
        """New rows of a list that lack a value harm nothing stored, and yet are wrong. Readings may have gaps."""
        is_list = not any(node.traits.has_time for node in self._ancestry.nodes)
        emptied = next((each for each in findings if each.column), None)
        if not (emptied and is_list and isinstance(self._sink.step, Target)) or self._run.assignment.accepts:
            self._run.problems.clear(EMPTIED_COLUMN)
            return False
        hint = how_to_accept(emptied.step, self._run.assignment.name)
        self._run.problems.report(EMPTIED_COLUMN, emptied.message, hint)
        return True


def _tables_in(spools: Sequence[Spool]) -> Iterator[Table]:
    return (table for spool in spools for table in spool.tables())
