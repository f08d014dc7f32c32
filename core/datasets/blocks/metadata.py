"""Carries the metadata that a block wrote back to the dataset that holds the item."""

from collections.abc import Sequence
from dataclasses import replace

from sqlmodel import Session

from core.datasets.blocks.results import RESULTS, Result
from core.datasets.storage import stored_rows
from store import datasets, state


def apply_metadata(
    db: Session, results: Sequence[Result], run_id: int, pipeline_id: int, earlier_steps: Sequence[str]
) -> list[Result]:
    """Update the stored items, and give the results as they are to be remembered.

    What a step writes is no reason for it, or for the steps before it, to work on the item again. So they
    remember the item as having had this metadata all along. Later steps do see a change.
    """
    updates = {
        result.given.name: (result.given, result.output.metadata)
        for result in results
        if result.given.dataset and result.output and result.output.metadata != result.given.metadata
    }
    rows = stored_rows(db, [item for item, _ in updates.values()])
    # An item that was replaced while the block worked is left for the next run.
    changed = [row for row in rows.values() if row.item_metadata == updates[row.name][0].metadata]
    for row in changed:
        row.item_metadata, row.run_id = updates[row.name][1], run_id
    datasets.reindex(db, changed)

    def caught_up(result: Result) -> Result:
        before, after = updates.get(result.given.name, (None, {}))
        if not before or (before.dataset, before.metadata) != (result.given.dataset, result.given.metadata):
            return result
        return replace(result, given=replace(result.given, metadata=after))

    earlier = state.of_keys(db, pipeline_id, earlier_steps, RESULTS, updates)
    state.save(
        db, pipeline_id, {key: caught_up(Result.from_json(each)).to_json() for key, each in earlier.items()}
    )
    return [caught_up(result) for result in results]
