"""What datasets and projects share when a person takes items out, or lets them back in."""

from collections.abc import Collection, Sequence

from sqlmodel import Session

from core.datasets.removed import with_source
from core.errors import NotFound, suggest
from store import removals
from store.removals import Holder


def require_items(holder: str, names: Sequence[str], known: Collection[str], kind: str = "item") -> None:
    for name in names:
        if name not in known:
            raise NotFound(f"{holder} has no {kind} {name}.", suggest(name, sorted(known)))


def require_some(chosen: Collection[str]) -> list[str]:
    if not chosen:
        raise NotFound("No item meets the filter.", "Nothing was removed.")
    return sorted(chosen)


def restore(db: Session, holder: Holder, names: Sequence[str]) -> list[str]:
    removed = removals.of(db, holder)
    plain = {name: name.removesuffix(with_source("", source)) for name, source in removed.items()}
    require_items(holder.name, names, {*plain, *plain.values()}, "removed item")
    asked = set(names or removed)
    chosen = sorted(name for name in removed if name in asked or plain[name] in asked)
    removals.lift(db, holder, chosen)
    return chosen
