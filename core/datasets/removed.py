"""The items that a person took out of a dataset or a project, under whatever name they come again."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from sqlmodel import Session

from core.datasets.items import Item
from core.engine.assignment import Node
from store import datasets, removals


def with_source(name: str, source: str) -> str:
    """Tells apart the items that two sources give a project under one name."""
    return f"{name} from {source}"


def removed_among(items: Sequence[Item], removed: Mapping[str, str], held: Collection[str]) -> set[str]:
    """The names of those that must stay out. `removed` has sources by name; `held` has the sources that stand.

    A move or an edit can rename an item, so a source that was taken out whole stays out under any name.
    """
    named = [
        item
        for item in items
        if item.name in removed or with_source(item.name, item.lineage.source) in removed
    ]
    renamed = set(removed.values()) - {"", *held, *(item.lineage.source for item in named)}
    return {item.name for item in named} | {item.name for item in items if item.lineage.source in renamed}


def removed_on_the_way(db: Session, above: Iterable[Node]) -> set[str]:
    """The names and sources of what was taken out of the datasets that these steps write."""
    passed = (datasets.named(db, node.traits.keeps_items_in) for node in above if node.traits.keeps_items_in)
    pairs = (pair for dataset in filter(None, passed) for pair in removals.of(db, dataset).items())
    return {text for pair in pairs for text in pair}
