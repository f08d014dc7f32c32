"""Gives each step its id. State belongs to the id, so a step that is applied again must get the same one."""

from collections.abc import Sequence

from core.engine.step import Step
from core.pipelines.problems import refuse
from core.words import numbered


def assign_ids(steps: Sequence[Step], saved: Sequence[Step]) -> list[str]:
    """A step with no id takes that of the saved step of its kind and address, or else a free one."""
    ids = [step.id for step in steps]
    for index, step_id in enumerate(ids):
        if step_id and step_id in ids[:index]:
            raise refuse(("steps", index, "id"), f"another step has the id {step_id}")
        if "/" in step_id or not step_id.isprintable() or len(step_id) > 64:
            raise refuse(("steps", index, "id"), "an id is up to 64 printable characters, without a /")
    for index, step in enumerate(steps):
        if not ids[index] and step.traits.address:
            ids[index] = _saved_id(index, steps, [old for old in saved if old.id not in ids])
    for index, step in enumerate(steps):
        ids[index] = ids[index] or next(name for name in numbered(step.use) if name not in ids)
    return ids


def replaced(steps: Sequence[Step], ids: Sequence[str], saved: Sequence[Step]) -> list[str]:
    """The ids of saved steps that are gone, or that now name another step, which must not inherit their state."""
    now = dict(zip(ids, steps, strict=True))

    def goes_on(old: Step) -> bool:
        new = now.get(old.id)
        return (
            new is not None
            and new.use == old.use
            and (bool(new.id) or new.traits.address == old.traits.address)
        )

    return [old.id for old in saved if not goes_on(old)]


def _saved_id(index: int, steps: Sequence[Step], unclaimed: Sequence[Step]) -> str:
    step = steps[index]
    candidates = [old for old in unclaimed if _same_place(old, step)]
    if identical := [old for old in candidates if _same_settings(old, step)]:
        return identical[0].id
    later = [other for other in steps[index + 1 :] if not other.id and _same_place(other, step)]
    candidates = [old for old in candidates if not any(_same_settings(old, other) for other in later)]
    rivals = [other for other in later if not any(_same_settings(old, other) for old in unclaimed)]
    if candidates and (len(candidates) > 1 or rivals):
        raise refuse(
            ("steps", index),
            f"several {step.use} steps have this address, so it is unclear whose state is whose. "
            f"Give each its `id`; the saved ones are {', '.join(old.id for old in candidates)}",
        )
    return candidates[0].id if candidates else ""


def _same_place(first: Step, second: Step) -> bool:
    return (first.use, first.traits.address) == (second.use, second.traits.address)


def _same_settings(first: Step, second: Step) -> bool:
    return all(value == getattr(second, name) for name, value in first if name != "id")
