"""Keeps a source from withdrawing or blanking most of what its history holds of a file or an answer."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.assignment import Node
from core.engine.context import StepRun
from core.engine.expectations.findings import limit_for, refusal
from core.history.columns import ID, own_columns
from core.history.edited_files import Comparison
from core.history.provenance import Provenance, ReadKind
from core.history.row_log import Increment
from core.tables.census import Census, has_collapsed, has_value
from core.tables.table import Table
from core.words import counted

_FEWEST_BLANKED = 20
"""A vendor may well take back the last few values of a sensor that has failed."""


class Losses:
    def __init__(self, run: StepRun, sinks: Sequence[Node]) -> None:
        """`sinks` are those that the source feeds. A replacement's own limit takes the place of these."""
        self._run, self._expect = run, run.node.step.expect
        whole = [sink for sink in sinks if run.node.is_shown and sink.gives_all]
        self._guards_whole = any(not (sink.step.expect.rows or sink.traits.may_be_empty) for sink in whole)
        self._is_on = self._guards_whole or not whole or len(whole) < len(sinks)
        self.refused: dict[Provenance, str] = {}
        """The files whose edits were not taken, with the reason. Their positions must not move."""

    def admits(self, file: Provenance, content: pa.Table, found: Comparison) -> bool:
        """`content` is all that an edited file holds now."""
        loss = self._loss_in(file, content, found) if self._is_on and file.reading is ReadKind.AGAIN else None
        if loss and self._run.assignment.accepts:
            self._run.log.info(f"{file.path} {loss}; taken as asked")
        elif loss:
            self.refused[file] = f"{file.path} {loss}"
        return file not in self.refused

    def require_no_refusal(self) -> None:
        """Call once the other files have been read."""
        if reasons := list(self.refused.values()):
            others = f" ({counted(len(reasons) - 1, 'other file')} too)" if len(reasons) > 1 else ""
            raise refusal(reasons[0] + others, self._run.node.id, self._run.assignment.name)

    def require_rows(self, shown: int, deleted: int) -> None:
        """Of a step that gives all that it has."""
        assignment = self._run.assignment
        if has_collapsed(shown, shown + deleted) and not (self._expect.rows or assignment.accepts):
            step = self._run.node.id
            message = f"{step} gave only {shown:,} of the {shown + deleted:,} rows that it had"
            raise refusal(message, step, assignment.name)

    def require_values(self, read: Table | None, increment: Increment) -> None:
        """A later answer or export corrects earlier rows, but must not empty a column of them."""
        before, after, assignment = increment.before, increment.after, self._run.assignment
        is_spared = assignment.accepts or assignment.reread or not self._is_on
        if read is None or before.num_rows < _FEWEST_BLANKED or is_spared:
            return
        census = Census.of(read.data)
        for name in own_columns(before):
            had, lacks = before[ID].filter(has_value(before[name])), pc.invert(has_value(after[name]))
            blanked = len(had.filter(pc.is_in(had, after[ID].filter(lacks))))
            is_collapse = has_collapsed(census.filled[name], census.filled[name] + blanked)
            if blanked >= _FEWEST_BLANKED and is_collapse and not limit_for(name, self._expect):
                command = assignment.trigger if assignment.window else "run"
                message = f"{counted(blanked, 'row')} came again without the {name} that they had"
                raise refusal(message, self._run.node.id, assignment.name, command)

    def _loss_in(self, file: Provenance, content: pa.Table, found: Comparison) -> str | None:
        # To a history, an emptied file has been rotated. A replacement would lose its rows.
        if self._guards_whole and file.span and not (content.num_rows or self._expect.rows):
            return "has none of the rows that it had"
        if not found.vanished.num_rows:
            return None
        before = content.num_rows - found.arrivals.num_rows + found.vanished.num_rows
        if not self._expect.rows and has_collapsed(before - found.withdrawn, before):
            return f"has only {before - found.withdrawn:,} of the {before:,} rows that it had"
        names = own_columns(content)
        now, came, went = (
            Census.of(rows.select(names)) for rows in (content, found.arrivals, found.vanished)
        )
        for name in names:
            had = now.filled[name] - came.filled[name] + went.filled[name]
            has = now.filled[name]
            usual = had * min(content.num_rows / before, 1)
            if has_collapsed(has, usual) and not limit_for(name, self._expect):
                return f"has only {has:,} of the {had:,} values of {name} that it had"
        return None
