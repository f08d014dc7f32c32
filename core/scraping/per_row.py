"""Does slow work for each row, several rows at once, and gives the results in the rows' order."""

import time
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from core.connections.http.addresses import Unsendable
from core.connections.http.client import was_not_taken
from core.connections.http.messages import Refused
from core.connections.http.network import Unanswered
from core.engine.context import Mode, StepRun
from core.engine.running.rounds import ROUND_SECONDS
from core.engine.step import Stage
from core.errors import PipedeckError
from core.tables.spool import Spool
from core.tables.table import Table

BATCH_ROWS = 1000
AHEAD = 4
"""Rows begun for each thread, so that one slow answer does not idle the others."""
_MOST_FAULTS_IN_A_ROW = 10
_PASSING = (408, 425, *range(500, 600))


class BadRow(PipedeckError):
    """The fault is this row's alone."""


def is_the_rows_fault(error: PipedeckError) -> bool:
    if isinstance(error, Refused):
        answer = error.answer
        is_forbidden = answer.status == 403 and not (answer.is_throttled or answer.request.secrets)
        return error.cause is None or is_forbidden
    return isinstance(error, BadRow | Unsendable)


def may_pass(error: PipedeckError) -> bool:
    """Whether the server's fault may be over by the next run."""
    return isinstance(error, Unanswered) or (isinstance(error, Refused) and error.answer.status in _PASSING)


class PerRow(Stage):
    may_repeat = True
    """Whether doing a row's work twice is harmless."""

    def __init__(self, run: StepRun, parallel: int) -> None:
        self.run = run
        self._parallel = parallel
        self._threads = ThreadPoolExecutor(parallel)
        self._done = self._succeeded = self._faults_in_a_row = 0
        self._last_fault: PipedeckError | None = None

    def work(self, row: dict[str, Any]) -> Any:
        """Called in a thread."""
        raise NotImplementedError

    def attach(self, table: Table, results: list[Any]) -> Table:
        raise NotImplementedError

    def receive(self, table: Table) -> Iterator[Table]:
        start, results, due = 0, list[Any](), time.monotonic() + ROUND_SECONDS
        for future in self._begun(table):
            results.append(self._result(future))
            self.run.check_stop()
            if len(results) == BATCH_ROWS or time.monotonic() > due:
                yield self._batch(table.slice(start, len(results)), results)
                start, results, due = start + len(results), [], time.monotonic() + ROUND_SECONDS
        if results or not start:
            yield self._batch(table.slice(start), results)

    def _begun(self, table: Table) -> Iterator[Future[Any]]:
        begun: deque[Future[Any]] = deque()
        for start in range(0, len(table), BATCH_ROWS):
            for row in table.slice(start, BATCH_ROWS).records():
                begun.append(self._threads.submit(self.work, row))
                if len(begun) >= self._parallel * AHEAD:
                    yield begun.popleft()
        while begun:
            yield begun.popleft()

    def _result(self, future: Future[Any]) -> Any:
        """The row's result, or the error that makes it a reject. Any other error fails the run."""
        self._done += 1
        total = self.run.log.report.rows_in
        self.run.log.progress(f"{self._done:,} of {total:,}", self._done, total)
        try:
            result = future.result()
        except PipedeckError as error:
            if is_the_rows_fault(error):
                return error
            self._last_fault, self._faults_in_a_row = error, self._faults_in_a_row + 1
            # A table that is to be whole must not lose rows to a server's bad moment.
            may_wait = may_pass(error) and self.run.mode is not Mode.ALL
            if not may_wait or self._faults_in_a_row >= _MOST_FAULTS_IN_A_ROW:
                raise
            return error
        self._succeeded, self._faults_in_a_row = self._succeeded + 1, 0
        return result

    def _is_worth_repeating(self, error: PipedeckError) -> bool:
        """A row whose request may have taken effect waits among the rejects for a person."""
        return may_pass(error) and (self.may_repeat or was_not_taken(error))

    def _batch(self, table: Table, results: list[Any]) -> Table:
        errors = {row: result for row, result in enumerate(results) if isinstance(result, PipedeckError)}
        for passing in (False, True):
            rows = [row for row, error in errors.items() if self._is_worth_repeating(error) == passing]
            self.run.rejects.add(
                table.take(rows), [errors[row].message for row in rows], retry_next_run=passing
            )
        sound = [row for row in range(len(results)) if row not in errors]
        return self.attach(table.take(sound), [results[row] for row in sound])

    def finish(self, held: Mapping[str, Spool]) -> tuple[()]:
        if self._last_fault and not self._succeeded:
            raise self._last_fault
        return ()

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
