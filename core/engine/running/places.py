"""Where a new sink starts, and what is said of one that is behind."""

from collections.abc import Mapping, Sequence

from core.engine.assignment import COPY
from core.engine.context import RunContext
from core.engine.records.rejects import step_of, stored_files
from core.engine.running.feeds import Feed
from core.engine.running.missed.setbacks import note_setback
from core.engine.running.sinks import Sink
from core.engine.running.target_sink import WRITTEN, TargetSink
from core.engine.state import Changes, Kind
from core.history.parts import PLACE, Place, rows_behind
from core.words import counted

BEHIND = "behind"
LACKS = "lacks"
"""The entry that has the last change that a new target was never given, and the windows replayed to it since."""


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


def forget_copies(context: RunContext) -> Changes:
    """What a step's copy has rejected or reported goes with it, since nobody has removed that step by name."""
    present = {node.id for node in context.assignment.nodes}

    def is_gone(step: str) -> bool:
        return step.endswith(COPY) and step not in present and not context.assignment.dry

    for path in stored_files(context.assignment.workspace.rejects_folder(context.assignment.pipeline_id)):
        if is_gone(step_of(path)):
            path.unlink()
    gone = filter(is_gone, context.problems)
    return Changes({(step, Kind.PROBLEM, name): None for step in gone for name in context.problems[step]})


def note_lag(sink: Sink, feeds: Mapping[str, Feed], context: RunContext, head: int) -> Changes:
    """Report a sink that lacks rows, or that it has caught up."""
    problems, route = sink.run.problems, sink.route
    if not sink.is_halted:
        problems.clear(BEHIND)
        return Changes()
    changes = note_setback(sink, context, head)
    place = sink.saved_place
    changes.entries[sink.id, Kind.PLACE, PLACE] = place.dump()
    if isinstance(sink, TargetSink) and (
        rows := rows_behind(place, [feeds[node.id].entries for node in route.feeds])
    ):
        problems.report(
            BEHIND,
            f"{sink.id} is behind by {counted(rows, 'row')}",
            "Its rows are kept, and it catches up once the last run's error is mended; `pipedeck show NAME` has that.",
            rows,
        )
    return changes
