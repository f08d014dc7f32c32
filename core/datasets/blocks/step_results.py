"""The results of one block step, as a run keeps them in step with its items."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from core.datasets.blocks.jobs import Bench
from core.datasets.blocks.results import RESULTS, Result, past_retention, results_in
from core.datasets.blocks.version import VERSIONS
from core.datasets.item_rows import ItemAt, item_table, place_of, with_origins
from core.datasets.items import Item, files_from_json
from core.engine.context import StepRun
from core.engine.records.recording import SavedTable
from core.engine.records.rejects import stored_files
from core.engine.reports import RunStatus
from core.engine.supply import Stock
from core.errors import PipedeckError
from core.words import counted, listed
from store import datasets, runs


class StepResults:
    def __init__(self, run: StepRun, bench: Bench) -> None:
        self._run, self._bench = run, bench
        self._stored = run.state[RESULTS]
        self._results = results_in(self._stored, bench.invocation)
        run.state[VERSIONS][bench.fingerprint] = bench.invocation.version.to_json()
        run.state.save_now(VERSIONS)

    def __getitem__(self, name: str) -> Result:
        return self._results[name]

    def standing(self) -> Iterator[Result]:
        return (result for result in self._results.values() if not result.is_withdrawn)

    def output_of(self, name: str) -> Item | None:
        return self._results[name].output if name in self._results else None

    def covers(self, item: Item) -> bool:
        """Whether some version of the block has made something of these very files."""
        return self.output_of(item.name) is not None and self._results[item.name].given.files == item.files

    def answers(self, item: Item) -> bool:
        return item.name in self._results and self._results[item.name].answers(item, self._bench.invocation)

    def is_outdated(self, name: str) -> bool:
        return self._results[name].fingerprint != self._bench.fingerprint

    def changed_by_itself(self, selected: Mapping[str, ItemAt]) -> dict[str, ItemAt]:
        """The items of datasets as they were before this step's own work changed them there.

        Its output may have replaced an item, and 0.1 wrote a block's metadata straight into it.
        """
        found = []
        with self._run.workspace.store.read() as db:
            for result in self.standing():
                given, output, now = result.given, result.output, selected.get(result.given.name)
                if not (given.dataset and output):
                    continue
                if now:
                    if now.item.files == output.files != given.files and not self.is_outdated(given.name):
                        found.append(given)
                    continue
                dataset = datasets.named(db, given.dataset)
                if row := dataset and datasets.items_named(db, dataset.id, [given.name]).get(given.name):
                    is_replaced = files_from_json(row.files) == output.files != given.files
                    if is_replaced or (result.is_written_through and row.item_metadata == given.metadata):
                        found.append(given)
        return {row.item.name: row for row in with_origins(found, self._run)}

    def refresh(self, rows: Iterable[ItemAt]) -> None:
        """Have results stand for these items, which have the same files but may differ in place or metadata."""
        covered = list(rows)
        for (item, _), place in zip(covered, self._places([row.origin for row in covered]), strict=True):
            result = self._results[item.name]
            if item is result.given:
                self._put(result)
            else:
                self._put(replace(result.for_item(item), place=place))

    def save(self, results: Sequence[Result], origins: Sequence[int | None]) -> None:
        """At once, and not when the output is delivered, so that a stop loses no finished work."""
        for result, place in zip(results, self._places(origins), strict=True):
            self._put(replace(result, place=place))
        self._run.state.save_now(RESULTS)

    def withdraw_all_but(self, names: Collection[str]) -> list[str]:
        """Their output stays until it expires, so that undoing an edit costs nothing."""
        gone = [result for result in self.standing() if result.given.name not in names]
        for result in gone:
            if result.error:
                self._forget(result.given.name)
            else:
                self._put(replace(result, is_withdrawn=True))
        return [result.given.name for result in gone]

    def log_changes(self, due: Collection[str]) -> None:
        older = Counter(self._results[name].fingerprint for name in due if name in self._results)
        for fingerprint, count in older.items():
            if fingerprint != self._bench.fingerprint:
                changes = self._bench.invocation.version.changes_since(
                    self._run.state[VERSIONS].get(fingerprint)
                )
                self._run.log.info(f"{changes}, so the block starts again on {counted(count, 'item')}")

    def require_same_code(self, done: Collection[str]) -> None:
        """Nobody can say which items the old script did, and which the new."""
        if done and (edited := self._bench.invocation.edited_scripts()):
            for name in done:
                self._put(replace(self._results[name], fingerprint=""))
            self._run.state.save_now(RESULTS)
            raise PipedeckError(f"{listed(edited)} changed while the block ran.", "Run the pipeline again.")

    def tidy(self, in_use: Collection[str]) -> None:
        """Here and not in the service, so that nothing is removed under a run's hands."""
        expired = self._expired(in_use)
        for name in expired:
            if self._results[name].is_withdrawn:
                self._forget(name)
        self._bench.folder.keep_only(
            [result for name, result in self._results.items() if name not in expired]
        )
        versions = self._run.state[VERSIONS]
        for fingerprint in versions.keys() - {result.fingerprint for result in self._results.values()}:
            del versions[fingerprint]

    def _expired(self, in_use: Collection[str]) -> set[str]:
        """None of what a later step has rejected, or may have yet to finish."""
        workspace, assignment = self._run.workspace, self._run.assignment
        settings = workspace.settings()
        old = past_retention(
            self._results.values(), self._run.now() - settings.retention_age, settings.retention_size
        )
        if not (expired := {result.given.name for result in old if not result.error} - set(in_use)):
            return expired
        with workspace.store.read() as db:
            last_run = runs.last_finished(db, [assignment.pipeline_id]).get(assignment.pipeline_id)
        if last_run and last_run.status != RunStatus.SUCCEEDED:
            return set()
        tables = (
            SavedTable(path).columns("name")
            for path in stored_files(workspace.rejects_folder(assignment.pipeline_id))
        )
        return expired - {name for table in tables for column in table.columns for name in column.to_pylist()}

    def _places(self, origins: Sequence[int | None]) -> list[tuple[str, int] | None]:
        places, lines = self._run.origins.split(pa.array(origins, pa.int64()))
        return [
            (place, line) if place else None
            for place, line in zip(places.to_pylist(), lines.to_pylist(), strict=True)
        ]

    def _put(self, result: Result) -> None:
        self._results[result.given.name] = result
        self._stored[result.given.name] = result.to_json()

    def _forget(self, name: str) -> None:
        del self._results[name], self._stored[name]


def stock_of(run: StepRun, block: str) -> Stock:
    """All that the step has made of the items that it now has."""
    results = [Result.from_json(value) for _, value in sorted(run.state[RESULTS].items())]
    places = [result.place or (place_of(result.given), 0) for result in results]
    numbers = run.origins.numbers([place for place, _ in places])
    rows, left_out = [], []
    for result, number, (_, line) in zip(results, numbers, places, strict=True):
        if result.output and result.output.files and not result.is_withdrawn:
            lineage = result.given.lineage.after(block, result.version)
            rows.append(ItemAt(replace(result.output, lineage=lineage), number | line))
        else:
            left_out.append((result.given, None))
    return Stock(
        [item_table(rows)],
        [*rows, *left_out],
        may_have_forgotten=bool(run.node.inputs) and not _is_fed_whole(run),
    )


def _is_fed_whole(run: StepRun) -> bool:
    return bool(run.supply and run.supply.is_complete())
