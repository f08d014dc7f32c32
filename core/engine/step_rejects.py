"""How a step sets rows aside."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.assignment import Assignment
from core.engine.records.recording import REASON, Recorder, Stream
from core.engine.records.reject_lines import EditedFiles
from core.engine.records.rejects import KEPT, MISSED, OUTDATED, TO_RETRY, RejectKeeper
from core.engine.step_log import StepLog
from core.secrets.scrubber import Scrubber
from core.tables.matching import among_rows
from core.tables.origins import Origins
from core.tables.sealing import scrubbed, sealed
from core.tables.table import Table, match_column


class StepRejects:
    """Sets rows aside. Give them as the step got them, so that they can be retried."""

    def __init__(
        self, assignment: Assignment, keeper: RejectKeeper, origins: Origins, scrubber: Scrubber, log: StepLog
    ) -> None:
        self._workspace, self._keeper, self._origins, self._scrubber = (
            assignment.workspace,
            keeper,
            origins,
            scrubber,
        )
        self._log, self._step = log, log.report.id
        self._recorder = Recorder(assignment.folder, self._step, Stream.REJECTS, Scrubber())
        self._known: list[pa.Table] = []
        self.trial_of: StepRejects | None = None
        """In a trial, rejects only become known to the real step."""
        self.has_retried = False
        self.awaits_return = False
        """Whether its rejects are tried again only by coming again from their source."""
        self.come_again = False
        """Whether the step gets all its rows in every run, perhaps at other lines."""
        self.later_key: tuple[str, ...] = ()
        """Tells rows with no key apart, if every target that gets them keeps the latest for this one."""
        self.expects_repeats = False
        """Set by a source that asks again for rows that it has had. It then reports a reject only once."""
        self._notices = True

    def meet_again(self) -> None:
        """The rows are old ones. That one passes now says nothing of the targets which lack it."""
        self.expects_repeats, self.come_again, self._notices = True, True, False

    def add(
        self,
        table: Table,
        reason: str | Sequence[str] | pa.Array | pa.ChunkedArray,
        retry_next_run: bool = False,
        typed: Table | None = None,
        outdated: bool = False,
        is_old: bool = False,
        may_have_moved: bool = False,
    ) -> None:
        """With one reason for all rows, or one each. `outdated` rows are never retried.

        Neither those nor old ones are a sign that this run has gone wrong, so `max_rejects` passes over them.

        A source also gives the rows `typed`, for only then do they have a key, and says if their file was read anew.
        """
        if not len(table):
            return
        if isinstance(reason, str):
            reason = pa.repeat(reason, len(table))
        if self.trial_of:
            self.trial_of.know(table)
            self._log.report.rejected += len(table)
            return
        report = self._log.report
        reasons = pa.array(reason, pa.string()) if isinstance(reason, Sequence) else reason
        if (is_new := self._is_unknown(table)).false_count:
            if not outdated:
                self._keeper.confirm(self._step, scrubbed(table.filter(pc.invert(is_new)), self._scrubber))
            table, reasons = table.filter(is_new), reasons.filter(is_new)
            typed = typed and typed.filter(is_new)
        if not len(table):
            return
        rejects = scrubbed(table.with_column(REASON, reasons), self._scrubber)
        suffix = TO_RETRY if retry_next_run else KEPT
        if outdated or is_old:
            suffix = OUTDATED if outdated else MISSED + suffix
        stored = sealed(rejects, table, self._workspace)
        is_new = self._keeper.add(
            report.id,
            stored,
            self._keyed(typed or table),
            suffix,
            not (outdated or is_old),
            may_have_moved or self.come_again,
        )
        if self.expects_repeats or self._log.is_recounting:
            rejects, reasons = rejects.filter(is_new), reasons.filter(is_new)
        if len(rejects):
            place = self._origins.describe(rejects.origins[0].as_py())
            self._log.warn(
                f"rejected {len(rejects):,}; the first: {reasons[0]}{f' ({place})' if place else ''}"
            )
            self._keeper.first_reasons.setdefault(self._step, str(rejects.column(REASON)[0]))
            report.rejected += len(rejects)
            self._recorder.add(rejects)

    def sift(self, table: Table, reasons: pa.Array | pa.ChunkedArray, purpose: str = "") -> Table:
        """Reject the rows that have a reason, with the `purpose` in front of it, and give the others."""
        if reasons.null_count == len(reasons):
            return table
        given = reasons.drop_null()
        self.add(
            table.filter(reasons.is_valid()),
            pc.binary_join_element_wise(purpose, given, ": ") if purpose else given,
        )
        return table.filter(reasons.is_null())

    def know(self, table: Table) -> None:
        """These old rows were rejected when they first came, and are not rejected again beside the new ones."""
        if len(table):
            self._known.append(table.packed())

    def unknown(self, table: Table) -> Table:
        return table.filter(self._is_unknown(table))

    def forget_known(self) -> None:
        self._known.clear()

    def notice(self, table: Table) -> None:
        """A stored reject whose key comes again is outdated."""
        if self._notices and not self.trial_of:
            self._keeper.notice(self._step, self._keyed(table))
        if self.awaits_return and len(table):
            self._keeper.notice_returned(self._step, scrubbed(table, self._scrubber))

    def notice_edits(self, starts: dict[str, tuple[int, int]]) -> None:
        """A stored reject from one of these files is mended, unless this run has rejected it again."""
        if starts:
            self._keeper.notice_edits(self._step, EditedFiles(starts))

    def note_shifted(self, table: Table, times: pa.Array) -> None:
        """These rejects were retried with a shift. Their source still has the wrong times, which is no news."""
        if len(table):
            self._keeper.note_shifted(self._step, scrubbed(table, self._scrubber), times)

    def without_retried(self, table: Table) -> Table:
        """A source that gives everything on each run also gives the rows that the step has just tried again."""
        if not (self.has_retried and len(table)):
            return table
        return table.filter(self._keeper.not_retried(self._step, scrubbed(table, self._scrubber)))

    @property
    def has_shifted(self) -> bool:
        return bool(self._keeper.shifted(self._step))

    @property
    def shifted(self) -> pa.Table:
        return pa.concat_tables(self._keeper.shifted(self._step))

    def as_shifted(self, table: Table) -> pa.Table:
        return self._keeper.as_shifted(scrubbed(table, self._scrubber))

    def _keyed(self, table: Table) -> Table:
        key = tuple(filter(None, (match_column(name, table.columns) for name in self.later_key)))
        is_taken = key and len(key) == len(self.later_key) and not table.shape.key
        return table.with_shape(replace(table.shape, key=key)) if is_taken else table

    def _is_unknown(self, table: Table) -> pa.Array:
        rows = table.packed()
        alike = (known for known in self._known if known.column_names == rows.column_names)
        return reduce(pc.and_not, (among_rows(rows, known) for known in alike), pa.repeat(True, len(table)))
