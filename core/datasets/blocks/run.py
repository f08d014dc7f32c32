"""Takes a step's items through its block: reuses what is finished, runs the rest, and keeps their order."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from functools import partial

from core.datasets.blocks.jobs import Bench, ItemJob
from core.datasets.blocks.processes import run_all
from core.datasets.blocks.step_results import StepResults
from core.datasets.catalog import find_dataset
from core.datasets.inputs import FEWEST_TO_GUARD, ItemInput
from core.datasets.item_rows import ItemAt, item_table, save_annotations
from core.datasets.selection import narrow
from core.datasets.tallies import DatasetWatch
from core.engine.context import Mode, StepRun
from core.engine.running.routes import acts_outside
from core.engine.state import Kind
from core.errors import PipedeckError
from core.system.privacy import private_folder
from core.tables.table import Table
from core.words import counted, listed
from store.item_search import Condition

_OUTDATED = "outdated items"


class BlockRun:
    def __init__(
        self, run: StepRun, bench: Bench, parallel: int, given: ItemInput, condition: Condition | None
    ) -> None:
        self._run, self._bench, self._parallel = run, bench, parallel
        self._given, self._condition = given, condition
        self._results = StepResults(run, bench)
        self._delivered = run.state[Kind.ITEM]
        self._counts = run.log.notes["block"]
        given.keep(result.given for result in self._results.standing())
        self._inputs = self._chosen()

    def process(self) -> Iterator[Table]:
        """Bring every result up to date. Later steps get those that they lack, and an answer to each arrival."""
        run, results = self._run, self._results
        watch = self._watch_dataset()
        if filtered := len(self._given.arrived & self._given.rows.keys() - self._inputs.keys()):
            run.log.count("filtered", filtered)
        results.refresh(row for row in self._inputs.values() if results.answers(row.item))
        due = self._runnable(self._lacking_output(self._passed_on()) if self._feeds_others() else ())
        results.log_changes(due)
        self._settle_the_rest(due)
        if run.node.inputs:
            run.log.report.rows_in += len(due.keys() - self._given.arrived)
        total = len(self._inputs)
        self._counts |= {"total": total, "reused": total - len(due), "done": 0, "failed": 0}
        wanted = due.keys() | self._passed_on()
        order = deque(row for name, row in self._inputs.items() if name in wanted)
        for running in self._work(list(due.values())):
            yield self._give(order, running)
        results.require_same_code(due)
        self._require_few_failures()
        save_annotations(run, ((each.given, each.output) for each in results.standing() if each.output))
        if watch and any(result.wrote_metadata for result in results.standing()):
            run.log.notes["dataset"] = watch.note()
        results.tidy(in_use=wanted)
        self._log_summary()

    def renew(self, origins: Collection[int]) -> None:
        """Make output again that has expired, since a later step needs its files."""
        names = {name for name, row in self._inputs.items() if row.origin in origins}
        due = self._runnable(self._lacking_output(names), only=names)
        self._results.refresh(row for row in self._inputs.values() if self._results.answers(row.item))
        if due:
            self._run.log.info(f"a later step needs the expired output of {counted(len(due), 'item')}")
        deque(self._work(list(due.values())), maxlen=0)
        self._reject(list(due.values()))

    def _chosen(self) -> dict[str, ItemAt]:
        rows = self._given.rows
        if self._condition is not None:
            narrowed = narrow(self._given.items, self._condition, self._run.now())
            rows = {item.name: ItemAt(item, rows[item.name].origin) for item in narrowed if item.files}
        return rows | self._results.changed_by_itself(rows)

    def _passed_on(self) -> set[str]:
        if self._run.mode is Mode.ALL:
            return self._given.arrived if self._run.node.inputs else set(self._inputs)
        lacked = (
            each.given.name
            for each in self._results.standing()
            if self._delivered.get(each.given.name) != each.receipt
        )
        return self._given.arrived | set(lacked)

    def _feeds_others(self) -> bool:
        """Blocks, datasets and projects ask for the files that they lack. Any other step needs them at once."""
        assignment, own = self._run.assignment, self._run.node
        return any(own in assignment.nodes_above(node.id) for node in assignment.nodes if acts_outside(node))

    def _lacking_output(self, names: Collection[str]) -> set[str]:
        return {name for name in names if (output := self._results.output_of(name)) and not output.exists()}

    def _runnable(self, again: Collection[str], only: Collection[str] | None = None) -> dict[str, ItemAt]:
        """The items that the block must be run on, so far as their files can be had."""

        def due() -> list[ItemAt]:
            rows = (row for name, row in self._inputs.items() if only is None or name in only)
            return [row for row in rows if row.item.name in again or not self._results.answers(row.item)]

        if self._given.fetch(row.item for row in due() if row.item.name in self._given.rows):
            self._inputs = self._chosen()
        return {row.item.name: row for row in due() if row.item.exists()}

    def _settle_the_rest(self, due: Collection[str]) -> None:
        """An item that cannot be done again keeps its result, if that was made from the same files."""
        results = self._results
        self._inputs = {
            name: row for name, row in self._inputs.items() if name in due or results.covers(row.item)
        }
        results.refresh(
            row for name, row in self._inputs.items() if not (name in due or results.answers(row.item))
        )
        for name in results.withdraw_all_but(self._inputs):
            self._delivered.pop(name, None)
        outdated = [name for name in self._inputs if name not in due and results.is_outdated(name)]
        reported = self._run.state[_OUTDATED]
        if not outdated:
            self._run.problems.clear(_OUTDATED)
            reported.clear()
        elif self._run.problems.has(_OUTDATED) or reported.get(self._bench.fingerprint, 0) < len(outdated):
            reported[self._bench.fingerprint] = len(outdated)  # So that dismissing it lasts.
            self._run.problems.report(
                _OUTDATED,
                f"{self._run.node.id} keeps what an older version made of {counted(len(outdated), 'item')} "
                f"whose files are gone: {listed(outdated, 3)}",
                "Put the files back, remove the items from their dataset or project, or dismiss this.",
                len(outdated),
            )

    def _work(self, rows: Sequence[ItemAt]) -> Iterator[set[str]]:
        """Gives the names of the unfinished items, at the start and whenever some have ended."""
        for folder in (self._bench.folder.logs, self._bench.folder.outputs):
            private_folder(folder)
        origins = {row.item.name: row.origin for row in rows}
        jobs = [ItemJob(self._bench, row.item) for row in rows]
        running = set(origins)
        yield running
        tasks = [(job, partial(job.invoke, part)) for job in jobs for part in range(job.parts)]
        with closing(run_all(tasks, self._parallel, self._bench.processes)) as ticks:
            for ended in ticks:
                results = [job.result(self._run.now()) for job in ended]
                self._results.save(results, [origins[job.item.name] for job in ended])
                for result in results:
                    self._counts["failed" if result.error else "done"] += 1
                running.difference_update(job.item.name for job in ended)
                self._show_progress(len(jobs) - len(running), len(jobs))
                self._run.check_stop()
                if ended:
                    yield running

    def _show_progress(self, done: int, total: int) -> None:
        parts = [f"{done:,} of {total:,} items", f"{min(self._parallel, total - done):,} running"]
        if failed := self._counts["failed"]:
            parts.append(f"{failed:,} failed")
        self._run.log.progress(", ".join(parts), done, total)

    def _give(self, order: deque[ItemAt], running: set[str]) -> Table:
        """The output of the items at the head of the line that have ended. Those that failed are rejected."""
        ended = []
        while order and order[0].item.name not in running:
            ended.append(order.popleft())
        self._reject(ended)
        outputs = []
        for item, origin in ended:
            result = self._results[item.name]
            if result.output and result.output.files:
                outputs.append((result.output, origin))
                self._delivered[item.name] = result.receipt
                continue
            self._delivered.pop(item.name, None)
            if result.output:
                self._run.log.count("without_output")
        return item_table(outputs)

    def _reject(self, rows: Sequence[ItemAt]) -> None:
        failed = [row for row in rows if self._results[row.item.name].error]
        reasons = [f"{item.name}: {self._results[item.name].error}" for item, _ in failed]
        self._run.rejects.add(item_table(failed), reasons, retry_next_run=True)

    def _require_few_failures(self) -> None:
        """On every run, or a broken script would take its items out of the project on the second."""
        failed, total = self._counts["failed"], self._counts["total"]
        if total >= FEWEST_TO_GUARD and failed > total * self._run.assignment.max_rejects:
            raise PipedeckError(
                f"{failed:,} of {total:,} items failed, so later steps keep what they have.",
                f"See why with `pipedeck rows {self._run.assignment.run_id} {self._run.node.id} --rejected`. They "
                "are tried again on the next run; to leave them out and go on, set `max_rejects: 1`.",
            )

    def _watch_dataset(self) -> DatasetWatch | None:
        if not (name := next((item.dataset for item, _ in self._inputs.values() if item.dataset), None)):
            return None
        with self._run.workspace.store.read() as db:
            dataset = find_dataset(db, name)
        return DatasetWatch(self._run.workspace, dataset, self._run.assignment.run_id)

    def _log_summary(self) -> None:
        self._run.log.info(
            "items: {done:,} processed, {reused:,} finished earlier, {failed:,} failed".format(**self._counts)
        )
        if empty := self._run.log.notes.get("without_output"):
            self._run.log.info(
                f"{counted(empty, 'item')} gave no output; set keep_input to pass such items on"
            )
