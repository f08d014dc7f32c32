"""Reads what the feeds of a route have kept, as the tables of a pass."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.assignment import Node
from core.engine.running.feeds import Feed
from core.engine.running.rounds import ROUND_ROWS
from core.engine.running.routes import Route
from core.history.batches import first_complete, present, run_of
from core.history.columns import CLASHES, ID
from core.history.parts import Place
from core.history.row_log import Increment
from core.history.scope import Scope, Spans
from core.tables.table import Table

Picker = Callable[[pa.Table], pa.Table]


@dataclass(frozen=True)
class ByTime:
    """A scope for each feed's own column of times."""

    spans: list[tuple[int, int]]


class KeptRows:
    def __init__(self, feeds: Mapping[str, Feed], route: Route) -> None:
        self._feeds, self._route = feeds, route

    def within(
        self, scope: Scope | ByTime, at: Place | None, node: Node, only: Picker | None = None
    ) -> Iterator[Table]:
        """A feed's rows in the scope, as they were at a place or are now. One that is read whole gives its latest."""
        feed = self._feeds[node.id]
        if not node.has_history:
            if node in self._route.tables:
                yield from feed.as_of(None)
            return
        nothing = feed.history.rows.nothing()
        yield feed.table(nothing)
        increments = (Increment(nothing, only(rows) if only else rows) for rows in _read(feed, scope, at))
        for rows in _in_rounds(each.after for each in clashes_last(increments)):
            yield feed.table(rows)

    def had_any(self, scope: Scope | ByTime, at: Place, node: Node) -> bool:
        return next(_read(self._feeds[node.id], scope, at), None) is not None

    def changed(self, since: Place, node: Node, is_before: bool) -> Iterator[Table]:
        feed = self._feeds[node.id]
        yield feed.table(feed.history.rows.nothing())
        for increment in clashes_last(feed.history.rows.since(since)):
            if (rows := increment.before if is_before else increment.after).num_rows:
                yield feed.table(rows)

    def pending(self, since: Place, run: int | None, node: Node) -> Iterator[Table]:
        """The batches of one run, or of all. A feed that gives only what is new loses none to a run passed over."""
        batches = self._feeds[node.id].batches
        editions = batches.editions(since.change)
        if run is not None and node.gives_all and node.id in self._route.needed_whole:
            editions = [first_complete(editions, run)]
        elif run is not None:
            editions = [
                each
                for each in editions
                if run_of(each) == run or (run_of(each) < run and not node.gives_all)
            ]
        for edition in editions:
            yield from batches.read(edition if self._route.keeps_old_readings else present(edition))


def _read(feed: Feed, scope: Scope | ByTime, at: Place | None) -> Iterator[pa.Table]:
    if isinstance(scope, ByTime):
        scope = Spans(feed.history.shape.time, scope.spans) if feed.history.shape.time else Scope()
    return feed.history.rows.read(scope, at)


def clashes_last(increments: Iterable[Increment]) -> Iterator[Increment]:
    """Rows that share a key may lie in different files, and a sink that relies on it must see them together."""
    waiting: list[Increment] = []
    for before, after, last_id in increments:
        ids = pa.concat_tables([before, after]).select([ID, CLASHES])
        ids = ids[ID].filter(ids[CLASHES])
        if len(ids):
            flagged = [pc.is_in(rows[ID], ids) for rows in (before, after)]
            waiting.append(Increment(before.filter(flagged[0]), after.filter(flagged[1])))
            before, after = before.filter(pc.invert(flagged[0])), after.filter(pc.invert(flagged[1]))
        yield Increment(before, after, last_id)
        if sum(len(each.after) for each in waiting) > ROUND_ROWS:
            yield _joined(waiting)
            waiting = []
    if waiting:
        yield _joined(waiting)


def _joined(increments: Sequence[Increment]) -> Increment:
    return Increment(*(pa.concat_tables([each[side] for each in increments]) for side in (0, 1)))


def _in_rounds(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The rows of many polls go through the steps together."""
    waiting: list[pa.Table] = []
    for rows in tables:
        waiting.append(rows)
        if sum(map(len, waiting)) > ROUND_ROWS // 2:
            yield pa.concat_tables(waiting)
            waiting = []
    if sum(map(len, waiting)):
        yield pa.concat_tables(waiting).combine_chunks()
