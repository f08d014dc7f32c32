"""Where a new sink starts, and what is said of one that is behind."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from core.engine.context import RunContext
from core.engine.running.feeds import Feed
from core.engine.running.missed import first_missed
from core.engine.running.offers import versions_of
from core.engine.running.sinks import Sink
from core.engine.running.target_sink import WRITTEN, TargetSink
from core.engine.state import Changes, Kind
from core.errors import explain
from core.history.parts import PLACE, Place, rows_behind
from core.words import counted

BEHIND = "behind"
LACKS = "lacks"
"""The entry that has the last change that a new target was never given, and the windows replayed to it since."""
_READ_WITH = "read with"
"""The entry that has the versions of its sources, while a sink has missed all that they ever gave."""


def settle(context: RunContext, sinks: Sequence[Sink], head: int) -> Changes:
    """A new sink gets only new rows, but takes over the debt of one that an edit has removed."""
    changes = Changes()
    if context.assignment.dry or not (new := [sink for sink in sinks if PLACE not in sink.entries]):
        return changes
    present = {sink.id for sink in sinks}
    start = Place(head, tables=head)
    by_address = {}
    for step, entries in context.host.load_kind(Kind.PLACE).items():
        if step not in present:
            changes.entries |= {(step, Kind.PLACE, key): None for key in entries}
            by_address[entries.get(WRITTEN, {}).get("address")] = entries
            if PLACE in entries and Place.load(entries[PLACE]).change < start.change:
                start = Place.load(entries[PLACE])
    for sink in new:
        if sink.starts_from_the_first_row:
            sink.entries[PLACE] = Place().dump()
        elif renamed := by_address.get(sink.route.sink.traits.address):
            sink.entries.update(renamed | dict(sink.entries))
        else:
            sink.entries[PLACE] = start.dump()
            if start.change:
                sink.entries[LACKS] = {"change": start.change, "windows": []}
        sink.place = sink.saved_place = Place.load(sink.entries[PLACE])
    return changes


def note_lag(sink: Sink, feeds: Mapping[str, Feed], context: RunContext, head: int) -> Changes:
    """Report a sink that lacks rows, or that it has caught up."""
    problems, route, place = sink.run.problems, sink.route, sink.saved_place
    if not sink.is_halted:
        problems.clear(BEHIND)
        return Changes()
    has_begun = bool(place.change)
    if all(feed.gives_all for feed in route.feeds) and not _is_outage(sink, context):
        # The rows may be at fault, and the next run reads all of them anew. Kept, they would block it for good.
        sink.saved_place = place = replace(place.at(head), missed_from=first_missed(route, feeds, place))
    changes = Changes({(sink.id, Kind.PLACE, PLACE): place.dump()})
    if place.missed_from and not has_begun:
        changes.entries[sink.id, Kind.PLACE, _READ_WITH] = _versions_of_sources(sink, context)
    if isinstance(sink, TargetSink) and (
        rows := rows_behind(place, [feeds[node.id].entries for node in route.feeds])
    ):
        problems.report(
            BEHIND,
            f"{sink.id} is behind by {counted(rows, 'row')}",
            "The target's rows are kept, and it catches up once it can be written to.",
            rows,
        )
    return changes


def review_missed(sink: Sink, feeds: Mapping[str, Feed], context: RunContext) -> None:
    """An edit may have ended a history that the sink was behind in, or changed how its readings are read."""
    route, place, read_with = sink.route, sink.place, sink.entries.get(_READ_WITH)
    if read_with and read_with != _versions_of_sources(sink, context):
        first = 0  # The pipeline has never worked, so those rows are a draft's, perhaps in the wrong zone.
    elif route.histories or any(feeds[node.id].batches.editions(place.change) for node in route.feeds):
        first = place.missed_from
    else:
        first = first_missed(route, feeds, place)
    sink.place = sink.saved_place = replace(place, missed_from=first)
    if read_with and not first:
        del sink.entries[_READ_WITH]


def _versions_of_sources(sink: Sink, context: RunContext) -> list[str]:
    versions = versions_of(context.assignment.nodes)
    return [versions[node.id] for node in sink.route.feeds]


def _is_outage(sink: Sink, context: RunContext) -> bool:
    error = context.failures.get(sink.id)
    if error is None:
        return False
    is_closed = isinstance(sink, TargetSink) and not sink.is_open
    return is_closed or isinstance(error, OSError) or bool(explain(error).cause)
