"""Works out how many old rows a route's steps must see beside the changed ones.

The engine runs the steps twice over those rows, as they were and as they are, and delivers the difference.
A result at the edge may lack some of its rows, but then it is the same both times, and is not delivered.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from core.clock import HOUR, SECOND
from core.engine.assignment import Node
from core.engine.running.routes import Route, route_for_replay
from core.engine.traits import Input, Needs
from core.history.source_history import History
from core.tables.table import Shape, fold

Names = dict[str, str]
"""The columns of a feed that are still unchanged at some step: what they are called there, by their own name."""


@dataclass(frozen=True)
class Reach:
    """By default, no old rows at all."""

    is_all: bool = False
    margin: int | None = None
    """The rows whose time is within so many microseconds of a changed row's."""
    keys: tuple[str, ...] = ()
    """The rows that agree with a changed row in these columns of the one feed."""
    wait: int = 0
    """How long a result may be held back from a target that cannot take corrections."""
    has_totals: bool = False
    """Whether a step sums up all rows, so that its result is wrong if any are missing."""
    asks: str = ""
    """The step that says which rows around the changed ones it needs. `margin` is then for the other steps."""


def reach_of(route: Route, histories: Mapping[str, History], is_final: bool) -> Reach:
    carried = _carried_columns(route, histories)
    margins: list[int] = []
    keys: list[tuple[str, ...]] = []
    asked: set[str] = set()
    is_all, has_totals, wait = False, False, 0
    for node in route.inner:
        growing = [each for each in node.inputs if carried[each.step] and node.id in route.steps]
        for each in growing:
            span = int(each.span.total_seconds()) * SECOND
            feeds = carried[each.step]
            if not each.needs_old_rows:
                continue
            if each.needs is Needs.MATCHES and each.is_independent and len(growing) == 1:
                continue
            if is_final:
                wait = max(wait, int(each.wait.total_seconds()) * SECOND)
            if each.needs is Needs.ALL_ROWS:
                is_all = has_totals = True
            elif each.needs is Needs.NEIGHBOURS:
                asked.add(node.id)
                is_all |= not _share_a_time(growing, carried, histories)
            elif _share_a_time(growing, carried, histories):
                # A day in a zone may have 25 hours, and a period closes when the next one has begun.
                periods = span * (2 if is_final else 1) + HOUR
                margins.append(periods if each.needs is Needs.PERIODS else 2 * span)
            elif (
                each.needs is Needs.KEYS
                and len(feeds) == 1
                and each.columns
                and (own := _own_names(each, *feeds.values()))
            ):
                keys.append(own)
            else:
                is_all = True
    # Readings that are read whole come all at once, and so need all that they may meet.
    is_all |= bool(margins) and any(feed.has_readings for feed in route.tables)
    if is_all or len(asked) > 1 or len(keys) > 1 or (keys and (margins or asked or len(route.histories) > 1)):
        return Reach(is_all=True, wait=wait, has_totals=has_totals)
    # What one step changes, the next may spread further, and both ways.
    margin = 2 * sum(margins) - max(margins) if margins else None
    return Reach(margin=margin, keys=keys[0] if keys else (), wait=wait, asks=min(asked, default=""))


def own_key_in_feed(route: Route, history: History) -> tuple[str, ...]:
    """The feed's columns that are the sink's own key, if several of its rows can share them. Else empty."""
    key, feed = route.sink.traits.own_key, route.feeds[0].id
    if not (key and route.sink.traits.takes_corrections and route.is_linear):
        return ()
    names = _carried_columns(route, {feed: history})[route.inlet].get(feed, {})
    own = _own_names(Input(route.inlet, columns=key), names)
    return () if history.shape.key and set(history.shape.key) <= set(own) else own


def holds_latest(route: Route, histories: Mapping[str, History], shape: Shape, key: Sequence[str]) -> bool:
    """Whether the newest of the sink's rows wins under this key, and not the one that was read last.

    So it is if the key is made only from the series and the time. Any other may be the id of a record, whose time
    a later row corrects.
    """
    if shape.is_latest_value(key):
        return True
    if not (shape.time and histories) or shape.time in key or shape.is_sorted:
        return False
    values: dict[str, set[str]] = {feed.id: set() for feed in route.feeds}
    for feed, history in histories.items():
        values[feed] = set(map(fold, {*history.columns.names} - {*history.shape.series, history.shape.time}))
    for node in route.inner:
        values[node.id] = {
            name
            for each in node.inputs
            for name in each.follows({fold(each.carries(name) or name) for name in values[each.step]})
        }
    return values[route.inlet].isdisjoint(map(fold, key))


def keeps_time(route: Route, histories: Mapping[str, History], column: str) -> bool:
    """Whether this column of the sink's rows is the time of each feed that has a history, unchanged."""
    carried = _carried_columns(route, histories)[route.inlet]
    return all(names.get(histories[feed].shape.time or "") == column for feed, names in carried.items())


def carried_to(step: Node, nodes: Sequence[Node], feed: str, history: History) -> list[Names]:
    """For each input of the step that has rows of the feed."""
    carried = _carried_columns(route_for_replay(step, nodes), {feed: history})
    return [carried[wire][feed] for wire in step.wires if feed in carried[wire]]


def _carried_columns(route: Route, histories: Mapping[str, History]) -> dict[str, dict[str, Names]]:
    """For each step's output, and each feed with a history behind it."""
    carried: dict[str, dict[str, Names]] = {feed.id: {} for feed in route.feeds}
    for feed, history in histories.items():
        carried[feed] = {feed: {name: name for name in history.columns.names}}
    for node in route.inner:
        carried[node.id] = _through(node, carried, histories)
    return carried


def _through(
    node: Node, carried: Mapping[str, dict[str, Names]], histories: Mapping[str, History]
) -> dict[str, Names]:
    feeds: dict[str, Names] = {}
    for each in node.inputs:
        for feed, names in carried[each.step].items():
            onward = {own: new for own, name in names.items() if (new := each.carries(name))}
            if each.time_as and (time := histories[feed].shape.time) and time in names:
                onward[time] = each.time_as
            # A column that reaches a step by two ways counts only if both leave it alike.
            feeds[feed] = dict(onward.items() & feeds[feed].items()) if feed in feeds else onward
    return feeds


def _share_a_time(
    inputs: list[Input], carried: Mapping[str, dict[str, Names]], histories: Mapping[str, History]
) -> bool:
    """Whether the step brings together only rows that are near each other in their feeds' time."""
    positions = set()
    for each in inputs:
        columns = [name.casefold() for name in each.columns]
        for feed, names in carried[each.step].items():
            if not histories[feed].columns.names:
                continue  # It has given nothing yet.
            time = names.get(histories[feed].shape.time or "")
            if time is None or not (each.is_by_time or time.casefold() in columns):
                return False
            positions.add(None if each.is_by_time else columns.index(time.casefold()))
    return len(positions) <= 1


def _own_names(each: Input, names: Names) -> tuple[str, ...]:
    """The feed's names for the input's columns. Empty unless all of them come from it unchanged."""
    own = {name.casefold(): own for own, name in names.items()}
    wanted = [name.casefold() for name in each.columns]
    return tuple(own[name] for name in wanted) if own.keys() >= set(wanted) else ()
