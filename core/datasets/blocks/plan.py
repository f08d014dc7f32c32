"""Which items a block step will work on in its next run, and why."""

from collections import Counter
from collections.abc import Iterator, Sequence

from core.datasets.blocks.invocation import Invocation
from core.datasets.blocks.results import RESULTS, results_in
from core.datasets.blocks.version import VERSIONS
from core.datasets.items import Item
from core.datasets.removed import removed_on_the_way
from core.engine.planning import Pending, Planning


def plan_block(
    planning: Planning, invocation: Invocation, selected: Sequence[Item] | None
) -> Iterator[Pending]:
    """`selected` has the items of a step that takes them from datasets. Any other gets its own only in the run."""
    results = results_in(planning.state(RESULTS), invocation)
    standing = [result.given for result in results.values() if not result.is_withdrawn]
    if selected is None:
        with planning.workspace.store.read() as db:
            removed = removed_on_the_way(db, planning.above)
        items = [item for item in standing if (item.lineage.source or item.name) not in removed]
        yield Pending(len(standing) - len(items), "removed by hand, so their output is withdrawn")
    else:
        gone = {item.name for item in standing} - {item.name for item in selected}
        yield Pending(len(gone), "no longer selected, so their output is withdrawn")
        items = [item for item in selected if item.name in results]
        yield Pending(len(selected) - len(items), "new items")
    version, versions = invocation.version, planning.state(VERSIONS)
    reasons: Counter[str] = Counter()
    failed = 0
    for item in items:
        result = results[item.name]
        if result.fingerprint != version.fingerprint:
            reasons[version.changes_since(versions.get(result.fingerprint))] += 1
        elif result.error:
            failed += 1
        elif not result.answers(item, invocation):
            reasons["changed in their dataset"] += 1
    yield from (Pending(count, reason, is_again=True) for reason, count in reasons.items())
    yield Pending(failed, "failed last time")
