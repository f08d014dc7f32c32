"""Lets a step that needs all of its one input begin on it while the rest is still being read."""

from collections.abc import Generator, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice

from core.engine.context import StepRun
from core.engine.step import Combining, Gather
from core.tables.spool import Spool
from core.tables.table import Table


class HeadStart(Combining):
    """If the input's columns change on the way, the early work is dropped and the step starts again."""

    def __init__(self, step: Gather, run: StepRun) -> None:
        super().__init__(step, run)
        # A run's memory is planned for one query at a time.
        self._is_allowed = sum(isinstance(node.step, Gather) for node in run.graph) == 1
        self._early: _Attempt | None = None

    def anticipate(self, held: Spool) -> None:
        if self._is_allowed and held.is_large and not self._early:
            self._early = _Attempt(held, (table for table in self._step.combine([held], self._run)))

    def finish(self, held: Mapping[str, Spool]) -> Iterable[Table]:
        if self._early and (tables := self._early.conclude()):
            return tables
        self.close()
        return super().finish(held)

    def close(self) -> None:
        if self._early:
            self._early.abandon()


class _Attempt:
    def __init__(self, rows: Spool, tables: Generator[Table, None, None]) -> None:
        self._rows, self._tables, self._assumed = rows, tables, (rows.schema, rows.shape)
        rows.expect_more(True)
        self._thread = ThreadPoolExecutor(1, "head start")
        self._first = self._thread.submit(lambda: list(islice(tables, 1)))

    def conclude(self) -> Iterable[Table] | None:
        """None if the rows turned out otherwise than they began."""
        self._rows.expect_more(False)
        if self._assumed != (self._rows.schema, self._rows.shape):
            return None
        return chain(self._first.result(), self._tables)

    def abandon(self) -> None:
        self._rows.expect_more(False)
        self._thread.shutdown()
        self._tables.close()
