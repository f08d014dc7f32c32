"""Notes that a sink has failed on sources that are read whole, so that the rows that wait for it are sifted."""

from collections.abc import Mapping
from typing import NamedTuple

from core.engine.context import RunContext
from core.engine.running.feeds import Feed
from core.engine.running.offers import versions_of
from core.engine.running.routes import Route
from core.engine.running.sinks import Sink
from core.engine.running.target_sink import TargetSink
from core.engine.state import Changes, Kind
from core.errors import is_outage
from core.history.parts import Place

_SETBACK = "setback"


class Setback(NamedTuple):
    until: int
    """The last change when it failed."""
    draft: list[str] | None = None
    """The versions of the sources, if the sink has never had a row."""
    drafts_until: int = 0
    """The last change that was read before such a draft was edited."""
    has_one_draft: bool = False
    """Whether all of those runs read the same rows."""
    history_until: int = 0
    """The last change of a history that an edit has ended, while the sink was behind in it."""
    is_stuck: bool = False
    """Whether the sink has itself failed on the rows of an earlier run."""

    @classmethod
    def of(cls, sink: Sink) -> "Setback | None":
        return cls(**sink.entries[_SETBACK]) if _SETBACK in sink.entries else None

    def note(self, sink: Sink) -> None:
        sink.entries[_SETBACK] = self._asdict()


def note_setback(sink: Sink, context: RunContext, head: int) -> Changes:
    """After an outage the rows are beyond suspicion, and each run's are given as they are."""
    route, setback, is_down = sink.route, Setback.of(sink), _is_down(sink, context)
    if not _can_miss_rows(route):
        if all(feed.gives_all for feed in route.feeds) and not is_down:
            sink.saved_place = sink.saved_place.at(head)
        return Changes()
    if is_down and not (setback or route.gives_one_table):
        return Changes()
    draft = None if sink.saved_place.change else _versions_of_sources(sink, context)
    setback = (setback or Setback(head))._replace(until=head, draft=draft)
    return Changes({(sink.id, Kind.PLACE, _SETBACK): setback._asdict()})


def review_setback(sink: Sink, feeds: Mapping[str, Feed], context: RunContext, head: int) -> None:
    """An edit may have ended a history that the sink was behind in, or changed how its rows are read."""
    route, place, setback = sink.route, sink.place, Setback.of(sink)
    own = [feeds[node.id] for node in route.feeds]
    if not _can_miss_rows(route) or (setback and place.change >= setback.until):
        sink.entries.pop(_SETBACK, None)
    elif setback and setback.draft not in (None, _versions_of_sources(sink, context)):
        is_one = not any(feed.batches.differ(place.change) for feed in own)
        setback._replace(draft=None, drafts_until=head, has_one_draft=is_one).note(sink)
    elif not (setback or route.sums_up) and any(_has_ended_history(feed, place) for feed in own):
        Setback(head, history_until=head).note(sink)


def _has_ended_history(feed: Feed, place: Place) -> bool:
    """Rows that are kept only for charts also wait as an edition."""
    return not (all(map(place.has, feed.history.rows.parts)) or feed.batches.editions(place.change))


def _can_miss_rows(route: Route) -> bool:
    """Typed rows and listed files stay until the user takes them away, so the next run has all that count."""
    are_whole = all(feed.gives_all for feed in route.feeds)
    may_go = any(feed.traits.history and not feed.traits.is_sample for feed in route.feeds)
    return are_whole and may_go and not route.needs_only_the_last


def _versions_of_sources(sink: Sink, context: RunContext) -> list[str]:
    versions = versions_of(context.assignment.nodes)
    return [versions[node.id] for node in sink.route.feeds]


def _is_down(sink: Sink, context: RunContext) -> bool:
    error = context.failures.get(sink.id)
    if error is None:
        return False
    is_closed = isinstance(sink, TargetSink) and not sink.is_open
    return is_closed or is_outage(error)
