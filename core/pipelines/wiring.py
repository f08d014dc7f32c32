"""Changes to the steps of a draft. Each gives a new list, and works on steps that are not yet valid."""

from collections.abc import Collection, Sequence
from typing import Any

from pydantic import ValidationError

from core.errors import RequestError
from core.lists import as_list
from core.roles import Role, settings_with
from core.steps.catalog import GROUP_OF, step_class
from core.words import numbered

Written = dict[str, Any]


def sockets(step: Written) -> tuple[str, ...]:
    """The settings that name the steps which this one reads."""
    return settings_of(step, Role.INPUT)


def takes_several(step: Written, socket: str) -> bool:
    return bool(step_class(step["use"]).model_fields[socket].annotation == list[str])


def settings_of(step: Written, role: Role) -> tuple[str, ...]:
    use = step.get("use")
    return settings_with(step_class(use), role) if isinstance(use, str) and use in GROUP_OF else ()


def inputs(steps: Sequence[Written]) -> dict[str, list[str]]:
    """The steps that each one reads, with the defaults filled in."""
    previous = [None, *(step["id"] for step in steps)]
    return {step["id"]: _inputs_of(step, before) for step, before in zip(steps, previous, strict=False)}


def with_ids(steps: Sequence[Written], taken: Collection[str] = ()) -> list[Written]:
    """Each step with an id of its own that is not `taken`. Wires follow a step whose id had to change."""
    used, wanted = set(taken), {str(step.get("id")) for step in steps}
    named, renamed = [], {}
    for step in steps:
        own = str(step.get("id") or "")
        names = numbered(own or str(step.get("use", "step")))
        chosen = next(name for name in names if name not in used and (name == own or name not in wanted))
        if own in taken:
            renamed[own] = chosen
        used.add(chosen)
        named.append({"use": step.get("use"), "id": ""} | step | {"id": chosen})
    return [_redirected(step, renamed) for step in named]


def insert(
    steps: Sequence[Written], at: int, added: Sequence[Written], retired: Collection[str]
) -> list[Written]:
    """Put steps into the chain. They never take a `retired` id, whose state belongs to another step."""
    added = with_ids(added, {*retired, *(step["id"] for step in steps)})
    before, after = list(steps[:at]), list(steps[at:])
    if before and after and not sockets(added[0]):
        # A new source starts a branch of its own, and must not cut the chain that it stands in.
        after[0] = _pinned(after[0], before[-1]["id"])
    return [*before, *added, *after]


def remove(steps: Sequence[Written], index: int) -> list[Written]:
    """Whatever read the step now reads that step's own input."""
    if len(steps) == 1:
        raise RequestError("A pipeline needs at least one step.", "Add another before you remove this one.")
    gone = steps[index]["id"]
    heir = next(iter(inputs(steps)[gone]), None)
    before, after = list(steps[:index]), list(steps[index + 1 :])
    if heir and after and heir != (before[-1]["id"] if before else None):
        after[0] = _pinned(after[0], gone)
    return [_redirected(step, {gone: heir}) for step in [*before, *after]]


def move(steps: Sequence[Written], index: int, by: int) -> list[Written]:
    """Steps that name their inputs keep them. The others read whichever step is now before them."""
    moved = list(steps)
    moved.insert(max(0, index + by), moved.pop(index))
    return moved


def replace(steps: Sequence[Written], index: int, settings: Written) -> list[Written]:
    """Give a step new settings. If they hold a new id, the wires from it follow."""
    old, new = steps[index]["id"], settings.get("id") or steps[index]["id"]
    if new != old and any(step["id"] == new for step in steps):
        raise RequestError(f"Another step has the id {new}.")
    changed = [*steps[:index], settings | {"id": new}, *steps[index + 1 :]]
    return [_redirected(step, {old: new}) for step in changed]


def _inputs_of(step: Written, previous: str | None) -> list[str]:
    if not (own := sockets(step)):
        return []
    try:
        return [each.step for each in step_class(step["use"]).model_validate(step).wires(previous)]
    except ValidationError:
        named = [name for socket in own for name in _names(step.get(socket))]
        return named if step.get(own[0]) or previous is None else [previous, *named]


def _pinned(step: Written, previous: str) -> Written:
    """The step with its first input named, if that was left to default to the step before."""
    socket = next(iter(sockets(step)), None)
    if socket is None or step.get(socket) or previous not in _inputs_of(step, previous):
        return step
    return step | {socket: [previous] if takes_several(step, socket) else previous}


def _redirected(step: Written, new_names: dict[str, Any]) -> Written:
    changed = dict(step)
    for key in (*sockets(step), "after"):
        if any(name in new_names for name in _names(step.get(key))):
            names = [new for name in _names(step[key]) if (new := new_names.get(name, name))]
            if names:
                changed[key] = names if isinstance(step[key], list) else names[0]
            else:
                del changed[key]
    return changed


def _names(value: object) -> list[str]:
    return [str(name) for name in as_list(value) if name]
