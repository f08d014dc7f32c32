"""What blocks have written into the metadata of a dataset's items, kept apart by the step that wrote it.

A step sees an item without its own annotations and those of later steps. So they never set it off again, a filter such
as `metadata->done IS NULL` keeps selecting the item, and an edited check starts from a clean slate.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import reduce
from typing import Any

from sqlmodel import Session

from core.datasets.checklist import Update, difference, marked, updated
from core.datasets.items import Item, files_from_json, in_batches
from core.workspace import Workspace
from store import datasets

Updates = dict[str, Update]
"""By author, which is a pipeline's id and a step's, as in `7/check`."""


@dataclass(frozen=True)
class ItemReader:
    """A step that takes items from datasets."""

    pipeline_id: int
    steps: Sequence[str]
    """All of its pipeline's, in order."""
    step: str

    def author(self, step: str = "") -> str:
        return f"{self.pipeline_id}/{step}"

    def metadata_of(self, row: Any) -> dict[str, str]:
        base, updates = _parts(row)
        earlier = {self.author(step) for step in self.steps[: self.steps.index(self.step)]}
        seen = [update for author, update in updates.items() if author in earlier or not self._is_own(author)]
        return reduce(updated, seen, base)

    def in_order(self, updates: Updates) -> Updates:
        """Those of its pipeline come last, in the order of their steps. Those of removed steps go."""
        own = (author for author in map(self.author, self.steps) if updates.get(author))
        others = (author for author in updates if not self._is_own(author))
        return {author: updates[author] for author in (*others, *own)}

    def _is_own(self, author: str) -> bool:
        return author.startswith(self.author())


def annotate(
    workspace: Workspace,
    reader: ItemReader,
    results: Iterable[tuple[Item, Item]],
    run_id: int,
    transaction: Callable[[], AbstractContextManager[Session]],
) -> None:
    """Make the step's annotations those of `results`, which has each item as it was given and as it came out."""
    author = reader.author(reader.step)
    changes = {
        (given.dataset, given.name): (given.files, update)
        for given, output in results
        if given.dataset and (update := difference(given.metadata, output.metadata))
    }
    with workspace.store.read() as db:
        names = {dataset.id: dataset.name for dataset in datasets.every(db)}
        rows = {row.id: row for row in datasets.annotated_by(db, reader.author())}
        for dataset_id in {id for id, name in names.items() if name in {dataset for dataset, _ in changes}}:
            rows |= {row.id: row for row in datasets.items_of(db, dataset_id)}

    def wanted(row: Any) -> Updates:
        files, update = changes.get((names[row.dataset_id], row.name), ((), {}))
        # An item that was replaced while the block worked is left for the next run.
        is_same_item = set(files) <= set(files_from_json(row.files))
        return reader.in_order(_parts(row)[1] | {author: update if is_same_item else {}})

    for ids in in_batches([row.id for row in rows.values() if wanted(row) != _parts(row)[1]]):
        with transaction() as db:
            changed = datasets.items_by_id(db, ids)
            for row in changed:
                base, updates = _parts(row)[0], wanted(row)
                row.annotations = {"base": base, "updates": updates} if updates else None
                if (metadata := reduce(updated, updates.values(), base)) != row.item_metadata:
                    row.item_metadata, row.run_id = metadata, run_id
            datasets.reindex(db, changed)


def _parts(row: Any) -> tuple[dict[str, str], Updates]:
    if row.annotations:
        return marked(row.annotations["base"]), row.annotations["updates"]
    return marked(row.item_metadata), {}
