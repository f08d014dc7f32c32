"""Takes one run's items through a block: reuses what is finished, runs the rest, and keeps their order."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from core.datasets.blocks.jobs import Bench, ItemJob
from core.datasets.blocks.later_steps import LaterSteps
from core.datasets.blocks.metadata import apply_metadata
from core.datasets.blocks.processes import run_all
from core.datasets.blocks.results import RESULTS, Result, past_retention
from core.datasets.catalog import find_dataset
from core.datasets.checklist import DatasetWatch
from core.datasets.item_rows import item_table, place_of
from core.datasets.items import Item
from core.datasets.storage import BATCH, stored_rows
from core.engine.context import Mode, StepRun
from core.engine.state import Kind
from core.system.privacy import private_folder
from core.tables.table import Table
from core.words import counted

Inputs = dict[str, tuple[Item, int | None]]
"""Items by name, each with its origin if it came as a row."""


class BlockRun:
    def __init__(self, run: StepRun, bench: Bench, parallel: int, later: LaterSteps) -> None:
        self._run, self._bench, self._parallel, self._later = run, bench, parallel, later
        self._stored = run.state[RESULTS]
        self._results = {name: Result.from_json(value) for name, value in self._stored.items()}
        self._delivered = run.state[Kind.ITEM]
        self._counts = run.log.notes["block"]
        self._watch: DatasetWatch | None = None

    def leftovers(self, arriving: Inputs) -> Inputs:
        """Earlier items that no source will send again, but that are due."""
        if self._run.mode is Mode.ALL:
            return {}
        due = [
            result.given
            for name, result in self._results.items()
            if name not in arriving and result.output and self._is_due(result)
        ]
        at_hand = [item for item in due if self._is_reusable(item) or item.exists()]
        if gone := len(due) - len(at_hand):
            self._run.log.info(
                f"{counted(gone, 'item')} cannot be done again, since the input has changed or gone"
            )
        return {item.name: (item, None) for item in at_hand}

    def process(self, inputs: Inputs, arrived: bool) -> Iterator[Table]:
        """Items that `arrived` as rows are each answered. Of those selected, only what a target lacks is."""
        items = [item for item, _ in inputs.values()]
        self._watch_dataset(items)
        if arrived:
            items = [item for item in self._as_stored(items) if not self._forget_if_gone(item)]
        total = len(items)
        if not (arrived or self._run.mode is Mode.ALL):
            items = [
                item for item in items if not self._is_done(item) or self._is_due(self._results[item.name])
            ]
        jobs = self._prepare([item for item in items if not self._is_reusable(item)])
        self._counts |= {"total": total, "reused": total - len(jobs), "done": 0, "failed": 0}
        try:
            yield from self._work(jobs, deque((item.name, inputs[item.name][1]) for item in items))
        finally:
            if self._watch and any(result.wrote_metadata for result in self._results.values()):
                self._run.log.notes["dataset"] = self._watch.note()
        self._prune(in_use={item.name for item in items})
        self._log_summary()

    def _forget_if_gone(self, item: Item) -> bool:
        """A failed item is retried until its file is deleted, or changed, when its source sends it anew."""
        earlier = self._results.get(item.name)
        if earlier is None or earlier.error is None or item.exists():
            return False
        del self._results[item.name], self._stored[item.name]
        return True

    def _work(self, jobs: Sequence[ItemJob], order: deque[tuple[str, int | None]]) -> Iterator[Table]:
        running = {job.item.name for job in jobs if job.parts}
        self._save([job for job in jobs if not job.parts])
        tasks = [(job, partial(job.invoke, part)) for job in jobs for part in range(job.parts)]
        yield self._give(order, running)
        with closing(run_all(tasks, self._parallel, self._bench.processes)) as ticks:
            for ended in ticks:
                self._save(ended)
                running.difference_update(job.item.name for job in ended)
                done, failed = len(jobs) - len(running), self._counts["failed"]
                text = f"{done:,} of {len(jobs):,} items" + (f", {failed:,} failed" if failed else "")
                self._run.log.progress(text, done, len(jobs))
                self._run.check_stop()
                if len(table := self._give(order, running)):
                    yield table

    def _is_done(self, item: Item) -> bool:
        result = self._results.get(item.name)
        return result is not None and result.answers(item, self._bench.fingerprint)

    def _is_reusable(self, item: Item) -> bool:
        output = self._results[item.name].output if self._is_done(item) else None
        return output is not None and output.exists()

    def _is_due(self, result: Result) -> bool:
        is_open = result.is_open(self._bench.fingerprint, self._delivered)
        return is_open or result.given.name in self._later.lacking

    def _prune(self, in_use: set[str]) -> None:
        """Here and not in the service, so that nothing is removed under a run's hands."""
        settings, results = self._run.workspace.settings(), self._results.values()
        old = past_retention(results, self._run.now() - settings.retention_age, settings.retention_size)
        done_with = {
            result.given.name for result in old if not (result.error or self._is_due(result))
        } - in_use
        expired = done_with - self._later.unfinished if done_with else done_with
        self._bench.folder.keep_only([result for result in results if result.given.name not in expired])

    def _as_stored(self, items: Sequence[Item]) -> list[Item]:
        """A replayed row may carry older metadata than its dataset does."""
        with self._run.workspace.store.read() as db:
            starts = range(0, len(items), BATCH)
            rows = (stored_rows(db, items[start : start + BATCH]) for start in starts)
            current = {name: row.item_metadata for batch in rows for name, row in batch.items()}
        return [
            replace(item, metadata=current[item.name]) if item.name in current else item for item in items
        ]

    def _watch_dataset(self, items: Sequence[Item]) -> None:
        if name := next((item.dataset for item in items if item.dataset), None):
            with self._run.workspace.store.read() as db:
                dataset = find_dataset(db, name)
            self._watch = DatasetWatch(self._run.workspace, dataset, self._run.assignment.run_id)

    def _prepare(self, items: Sequence[Item]) -> list[ItemJob]:
        earlier = [self._results[item.name] for item in items if item.name in self._results]
        if outdated := sum(result.fingerprint != self._bench.fingerprint for result in earlier):
            self._run.log.info(
                f"the block or its settings changed, so it starts again on {counted(outdated, 'item')}"
            )
        for folder in (self._bench.folder.logs, self._bench.folder.outputs):
            private_folder(folder)
        return [ItemJob(self._bench, item) for item in items]

    def _save(self, jobs: Sequence[ItemJob]) -> None:
        """At once, and not when the output is delivered, so that a stop loses no finished work."""
        run, assignment = self._run, self._run.assignment
        results = [job.result(run.now()) for job in jobs]
        if self._watch and any(result.wrote_metadata for result in results):
            with run.state.transaction() as db:
                results = apply_metadata(
                    db,
                    results,
                    assignment.run_id,
                    assignment.pipeline_id,
                    [node.id for node in assignment.nodes_before(run.node.id)],
                )
        for result in results:
            self._results[result.given.name] = result
            self._stored[result.given.name] = result.to_json()
            self._counts["failed" if result.error else "done"] += 1
        run.state.save_now(RESULTS)

    def _give(self, order: deque[tuple[str, int | None]], running: set[str]) -> Table:
        """The output of the items at the head of the line that have ended. Those that failed are rejected."""
        outputs: list[tuple[Item, int]] = []
        failures: list[tuple[Item, int]] = []
        while order and order[0][0] not in running:
            name, known_origin = order.popleft()
            result = self._results[name]
            origin = (
                self._run.origins.number(place_of(result.given)) if known_origin is None else known_origin
            )
            if result.output is None:
                failures.append((result.given, origin))
            elif result.output.files:
                outputs.append((result.output, origin))
                self._delivered[name] = result.receipt
            else:
                self._run.log.count("without_output")
                # An item with no files tells the targets to withdraw what they had of it.
                if self._delivered.pop(name, None):
                    outputs.append((result.output, origin))
        reasons = [f"{item.name}: {self._results[item.name].error}" for item, _ in failures]
        self._run.rejects.add(item_table(failures), reasons, retry_next_run=True)
        return item_table(outputs)

    def _log_summary(self) -> None:
        self._run.log.info(
            "items: {done:,} processed, {reused:,} finished earlier, {failed:,} failed".format(**self._counts)
        )
        if empty := self._run.log.notes.get("without_output"):
            self._run.log.info(
                f"{counted(empty, 'item')} gave no output; set keep_input to pass such items on"
            )
