"""Decides for each source whether it is read whole on each run, or reads on and keeps a history."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from core.engine.assignment import Node
from core.engine.step import Target
from core.engine.traits import Input, Needs, Reads
from core.pipelines.problems import InvalidPipeline, Mistake

Locate = Callable[[str], tuple[str | int, ...]]


def with_reading_plan(nodes: list[Node], locate: Locate) -> list[Node]:
    """`locate` gives the place of a step in its document."""
    above: dict[str, list[Node]] = {}
    """Each step, with all the steps whose rows reach it."""
    for node in nodes:
        above[node.id] = list(
            dict.fromkeys([*(each for wire in node.inputs for each in above[wire.step]), node])
        )
    if problems := list(_problems(nodes, above, locate)):
        raise InvalidPipeline(problems)
    wires = [(node, wire) for node in nodes for wire in node.inputs]
    keepers = {*filter(_can_keep, _sources(nodes)), *_recent_readings(nodes, above)}
    whole_sources = {source for node, wire in wires for source in _read_whole(node, wire, above, keepers)}
    needed = {each for _, wire in wires if wire.needs_old_rows for each in above[wire.step]}
    contested = {each for node in nodes if _may_hold_latest(node, above) for each in above[node.id]}
    # An old reading must not lose its neighbours or its inputs when its source no longer shows them.
    looked_at = {each for _, wire in wires if wire.needs is Needs.NEIGHBOURS for each in above[wire.step]}
    kept = {
        source
        for source in _sources(nodes)
        if source not in whole_sources and (source in keepers or source in looked_at)
    }

    logs = (node for node in nodes if isinstance(node.step, Target) and _keeps_earlier_rows(above[node.id]))
    logged = {each for node in logs for each in above[node.id]}

    planned = []
    for node in nodes:
        sources = _sources(above[node.id])
        gives_all = all(
            source in whole_sources or (source.traits.reads is Reads.ALL and source not in kept)
            for source in sources
        )
        is_kept = not kept.isdisjoint(sources)
        is_asked_again = node in needed or node in contested
        has_history = is_kept and (not node.inputs or (node.traits.is_costly and is_asked_again))
        whole = node in whole_sources or (gives_all and node in needed)
        may_roll = gives_all and any(map(_may_roll, sources))
        planned.append(
            replace(
                node,
                whole=whole,
                gives_all=gives_all,
                has_history=has_history,
                feeds_a_log=node in logged,
                may_roll=may_roll,
            )
        )
    return planned


def _recent_readings(nodes: list[Node], above: dict[str, list[Node]]) -> set[Node]:
    """The sources that cannot be asked for what is new, and yet need a history, as they drop old rows."""
    # A least number of rows, a stamp of `now()` or a forecast is meant for each whole answer.
    judges = (
        node
        for node in nodes
        if node.step.expect.sets_a_least or node.traits.tells_time or node.traits.gives_future
    )
    as_a_whole = {each for node in judges for each in above[node.id]}
    for node in nodes:
        is_timed_join = len(node.inputs) > 1 and all(_are_timed(node, above))
        if is_timed_join or any(wire.needs is Needs.PERIODS for wire in node.inputs):
            as_a_whole -= set(above[node.id])
    timed = (source for source in _sources(nodes) if source.traits.has_time)
    return {source for source in timed if source.traits.drops_old_rows} - as_a_whole


def _read_whole(node: Node, wire: Input, above: dict[str, list[Node]], keepers: set[Node]) -> list[Node]:
    """The sources that must give all their present rows for this input's sake."""
    if not wire.needs_old_rows:
        return []
    sources = [source for source in _sources(above[wire.step]) if source.traits.reads is not Reads.NEW]
    # A total over the last hours changes as time passes, though no row does.
    is_rolling = wire.needs is Needs.ALL_ROWS and any(each.traits.tells_time for each in above[node.id])
    if wire.needs is Needs.PRESENT_ROWS or is_rolling or _is_table(node, wire, above):
        return sources
    if wire.needs is Needs.NEIGHBOURS:
        return [source for source in sources if source.traits.history is None]
    if wire.needs is Needs.ALL_ROWS:
        return [source for source in sources if not _can_keep(source)]
    return [source for source in sources if source not in keepers]


def _are_timed(node: Node, above: dict[str, list[Node]]) -> list[bool]:
    """For each input."""
    return [any(source.traits.has_time for source in _sources(above[each.step])) for each in node.inputs]


def _may_hold_latest(node: Node, above: dict[str, list[Node]]) -> bool:
    """Under a target's own key, a late reading must meet the newer ones."""
    has_readings = any(source.traits.has_time for source in _sources(above[node.id]))
    return has_readings and bool(node.traits.own_key) and node.traits.takes_corrections


def _is_table(node: Node, wire: Input, above: dict[str, list[Node]]) -> bool:
    """Whether a join's input has no time. If neither has one, the first is read on, and the second is the table."""
    is_timed, side = _are_timed(node, above), node.inputs.index(wire)
    if wire.needs is not Needs.MATCHES or is_timed[side]:
        return False
    return side > 0 or is_timed[1] or not wire.is_independent


def _problems(nodes: list[Node], above: dict[str, list[Node]], locate: Locate) -> Iterator[Mistake]:
    for node in nodes:
        for wire in node.inputs:
            for source in _sources(above[wire.step]):
                rule = source.traits.history
                if wire.needs is Needs.PRESENT_ROWS and source.traits.reads is Reads.NEW:
                    yield Mistake(
                        locate(source.id),
                        f"{node.id} needs the whole table, but {source.id} gives only what is new. Let it read "
                        "everything, or choose another `mode`, such as upsert",
                    )
                elif wire.needs is Needs.ALL_ROWS and rule and rule.keep:
                    yield Mistake(
                        (*locate(source.id), "keep"),
                        f"{node.id} needs all rows, so none may be forgotten. Take `keep` out, or sum up by "
                        "period with `aggregate` and `every`",
                    )


def _sources(nodes: list[Node]) -> list[Node]:
    return [node for node in nodes if not node.inputs]


def _keeps_earlier_rows(steps: list[Node]) -> bool:
    """`steps` are a target and all above it."""
    *inner, target = steps
    needs = {wire.needs for node in inner for wire in node.inputs if not isinstance(node.step, Target)}
    return Needs.ALL_ROWS not in needs and all(wire.needs is not Needs.PRESENT_ROWS for wire in target.inputs)


def _may_roll(source: Node) -> bool:
    """Not so where the user has asked for just the present files."""
    traits = source.traits
    return traits.has_time and (traits.drops_old_rows or traits.is_purged or traits.reads is Reads.EITHER)


def _can_keep(source: Node) -> bool:
    return source.traits.history is not None and source.traits.reads is not Reads.ALL
