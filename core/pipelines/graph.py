"""Turns a definition's steps into the graph that the engine runs, or says why they make none."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import permutations
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from sqlmodel import Session

from core.connections.binding import Misfit, bind
from core.connections.model import Connected
from core.engine.assignment import Node
from core.engine.presettable import Presettable
from core.engine.step import Follower, Step, Target
from core.engine.traits import Input, KeyRule, Needs
from core.errors import NotFound, suggest
from core.pipelines.definition import Definition
from core.pipelines.library import Library, SavedLibrary
from core.pipelines.presets.filling import fill
from core.pipelines.problems import InvalidPipeline, Mistake, problems_in, refuse
from core.pipelines.reading_plan import with_reading_plan
from core.pipelines.saving import saved_document
from core.roles import Role, settings_with, texts_with
from core.steps.catalog import GROUP_OF, step_class
from store.tables.pipelines import PipelineRow

MOST_NODES = 1000
Named = TypeVar("Named")


def build_steps(written: Sequence[dict[str, Any]], library: Library, folder: str | None) -> list[Step]:
    """`folder` is where their relative paths start."""
    steps: list[Step] = []
    problems: list[Mistake] = []
    for index, settings in enumerate(written):
        try:
            steps.append(_build_step(settings, index, library, Path(folder or ".")))
        except InvalidPipeline as invalid:
            problems += invalid.problems
    if problems:
        raise InvalidPipeline(problems)
    return steps


def _build_step(settings: dict[str, Any], index: int, library: Library, folder: Path) -> Step:
    use = settings.get("use")
    if not isinstance(use, str):
        raise refuse(("steps", index), "say which step this is, such as `use: read_files`")
    if use not in GROUP_OF:
        raise refuse(("steps", index, "use"), f"there is no step {use}. {suggest(use, GROUP_OF)}")
    model = step_class(use)
    for key in ("input", "inputs"):
        if isinstance(settings.get(key), list) and issubclass(model, Follower):
            raise refuse(
                ("steps", index, key),
                "an input takes one wire. Stack tables with a `union` step, or match their rows with `join`",
            )
    try:
        if issubclass(model, Connected):
            settings = _completed(settings, model, library, folder)
    except Misfit as misfit:
        raise refuse(("steps", index, *misfit.location), str(misfit)) from misfit
    try:
        return model.model_validate(settings)
    except ValidationError as error:
        raise InvalidPipeline(problems_in(error, model, settings, ("steps", index))) from error


def _completed(
    settings: dict[str, Any], model: type[Connected], library: Library, folder: Path
) -> dict[str, Any]:
    """With what the step's preset and its connection say."""
    connection = _named(settings, "connection", library.connection)
    if issubclass(model, Presettable) and (preset := _named(settings, "preset", library.preset)):
        settings = fill(preset, settings, connection)
    return bind(connection, settings, model, folder) if connection else settings


def _named(settings: dict[str, Any], setting: str, find: Callable[[str], Named]) -> Named | None:
    try:
        return None if settings.get(setting) is None else find(str(settings[setting]))
    except NotFound as error:
        raise Misfit((setting,), error.with_hint) from error


def build_graph(definition: Definition, library: Library) -> list[Node]:
    """The nodes of a pipeline whose steps have their ids, with its children's, each after its inputs."""
    nodes = _in_order(_nodes(definition, library, (definition.name,)), definition)
    return with_reading_plan(nodes, lambda step: ("steps", _index_of(step, definition)))


def saved_graph(db: Session, pipeline: PipelineRow) -> list[Node]:
    return build_graph(Definition.model_validate(saved_document(db, pipeline)), SavedLibrary(db))


def lacks_input(node: Node) -> bool:
    """True of the first step of a pipeline that is made to be run by another."""
    return isinstance(node.step, Follower) and not node.wires and not node.traits.waits_for_all


def require_keys(nodes: list[Node], definition: Definition) -> None:
    """Refuse an upsert of rows that can have no key. Where that depends on the data, the run finds out."""
    keyless: dict[str, str] = {}
    for node in nodes:
        cause = next((keyless[wire] for wire in node.wires if wire in keyless), None)
        if cause and node.traits.key is KeyRule.NEEDS:
            raise refuse(
                ("steps", _index_of(node.id, definition)),
                f"the rows of {cause} have no key, so an upsert cannot tell a new row from a known one. Set "
                "`key` on this step or `time` on the source, or choose another `mode`, such as append",
            )
        if node.traits.key is KeyRule.DROPS or (cause and node.traits.key is not KeyRule.MAKES):
            keyless[node.id] = cause or node.id


def require_own_places(nodes: list[Node], definition: Definition) -> None:
    """Refuse a replacement of what another target writes, unless that one waits and then adds to it."""
    targets = [node for node in nodes if isinstance(node.step, Target) and node.traits.address]
    for node, other in permutations(reversed(targets), 2):
        if node.traits.part_of and _place_of(node, node.traits.part_of) == _place_of(other):
            raise refuse(
                ("steps", _index_of(other.id, definition)),
                f"{other.id} writes all of {other.traits.address}, and {node.id} one sheet. Give both a `sheet`",
            )
        adds_later = node.id in other.after and not _replaces(other)
        if _replaces(node) and _place_of(node) == _place_of(other) and not adds_later:
            raise refuse(
                ("steps", _index_of(node.id, definition)),
                f"{node.id} would replace what {other.id} writes to {node.traits.address}. Give each a place of "
                "its own, or stack their rows with `union`",
            )


def _replaces(target: Node) -> bool:
    return any(wire.needs is Needs.PRESENT_ROWS for wire in target.inputs)


def _place_of(target: Node, address: str = "") -> tuple[str, ...]:
    """An address leaves out a server's port, so the URLs must agree too."""
    path = os.path.normpath(target.folder / (address or target.traits.address))
    return target.step.use, path, *(text for text in texts_with(target.step, Role.ADDRESS) if "://" in text)


def _nodes(definition: Definition, library: Library, callers: tuple[str, ...]) -> list[Node]:
    steps = build_steps(definition.steps, library, definition.folder)
    ids = [step.id for step in steps]
    nodes: list[Node] = []
    for index, step in enumerate(steps):
        inputs = step.wires(ids[index - 1] if index else None)
        if step.traits.takes_loose_ends:
            inputs = [*(step.wires(end)[0] for end in _loose_ends(steps, index)), *inputs]
        wires = [each.step for each in inputs]
        after = [*step.after, *(ids[:index] if step.traits.waits_for_all else _writers(step, steps[:index]))]
        for name in (*wires, *after):
            if name not in ids:
                raise refuse(("steps", index), f"there is no step with the id {name}. {suggest(name, ids)}")
        if len(set(wires)) < len(wires):
            raise refuse(
                ("steps", index),
                "it reads one step twice; name each input, or put a `select` on one",
            )
        node = Node(step.id, step, tuple(inputs), tuple(after), Path(definition.folder or "."))
        nodes += _with_child(node, index, library, callers) if node.traits.child else [node]
        if len(nodes) > MOST_NODES:
            raise refuse(("steps", index), f"with its children, the pipeline has over {MOST_NODES} steps")
    nodes = [replace(node, after=_with_their_children(node.after, nodes)) for node in nodes]
    return [replace(node, after=_with_their_partners(node, nodes)) for node in nodes]


def _loose_ends(steps: Sequence[Step], index: int) -> list[str]:
    """The steps before this one that no step reads. A target has delivered its rows, so it is no loose end."""
    previous = [None, *(step.id for step in steps)]
    read = {wire.step for step, before in zip(steps, previous, strict=False) for wire in step.wires(before)}
    return [step.id for step in steps[:index] if step.id not in read and not isinstance(step, Target)]


def _writers(step: Step, earlier: Sequence[Step]) -> list[str]:
    """The targets that write what this step reads. Unless it waited for them, it would get the last run's."""
    reads = "" if isinstance(step, Target) else step.traits.address
    return [
        other.id
        for other in earlier
        if reads and isinstance(other, Target) and reads in (other.traits.address, other.traits.part_of)
    ]


def _with_their_children(steps: tuple[str, ...], nodes: list[Node]) -> tuple[str, ...]:
    """To wait for a `pipeline` step is to wait for all of its steps, and for what they publish."""
    return (*steps, *(node.id for node in nodes if "/" in node.id and node.id.partition("/")[0] in steps))


def _with_their_partners(waiting: Node, nodes: list[Node]) -> tuple[str, ...]:
    """A sheet is published with its whole workbook, so to wait for one is to wait for all."""
    files = {node.id: _place_of(node, node.traits.part_of) for node in nodes if node.traits.part_of}
    awaited = {files[step] for step in waiting.after if step in files} - {files.get(waiting.id)}
    return tuple(dict.fromkeys([*waiting.after, *(step for step in files if files[step] in awaited)]))


def _with_child(node: Node, index: int, library: Library, callers: tuple[str, ...]) -> list[Node]:
    """The child's steps join the parent's graph, so rows stream through them and their state is the parent's."""
    name = node.traits.child
    location = ("steps", index, settings_with(type(node.step), Role.CHILD)[0])
    if name in callers:
        raise refuse(location, f"pipelines would run each other in a cycle: {' → '.join((*callers, name))}")
    if (child := library.pipeline(name)) is None:
        raise refuse(location, f"there is no pipeline {name}; apply it first, or in the same command")
    try:
        inner = _nodes(child, library, (*callers, name))
    except InvalidPipeline as invalid:
        raise refuse(location, f"in {name}, {invalid.problems[0].message}") from invalid

    def within(step: str) -> str:
        return f"{node.id}/{step}"

    first, *rest = [
        replace(
            each,
            id=within(each.id),
            inputs=tuple(replace(wire, step=within(wire.step)) for wire in each.inputs),
            after=(*map(within, each.after), *node.after),
        )
        for each in inner
    ]
    if node.wires and first.traits.is_sample:
        first = replace(first, step=node.step)  # The child's sample rows give way to its parent's.
    if node.wires and not first.step.wires(node.wires[0]):
        raise refuse(location, f"{name} starts with {first.step.use}, which takes no input")
    if node.wires:
        first = replace(first, inputs=(replace(first.step.wires(node.wires[0])[0], step=node.wires[0]),))
    children = [first, *rest]
    return [*children, replace(node, inputs=(Input(children[-1].id),), after=())]


def _in_order(nodes: list[Node], definition: Definition) -> list[Node]:
    """As listed, but that a step comes after those that it needs."""
    by_id = {node.id: node for node in nodes}
    sorter = TopologicalSorter({node.id: (*node.wires, *node.after) for node in nodes})
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = error.args[1]
        message = f"the steps form a cycle: {' → '.join(cycle)}"
        raise refuse(("steps", _index_of(cycle[0], definition)), message) from error
    listed = {node.id: place for place, node in enumerate(nodes)}
    ordered: list[Node] = []
    ready: list[str] = []
    while ready := sorted([*ready, *sorter.get_ready()], key=listed.__getitem__):
        ordered.append(by_id[ready.pop(0)])
        sorter.done(ordered[-1].id)
    return ordered


def _index_of(node_id: str, definition: Definition) -> int:
    return [step["id"] for step in definition.steps].index(node_id.partition("/")[0])
