"""Decides which old rows a sink is given again: in a replay, a resync, after a rewind, or to fill its table."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import moment
from core.engine.assignment import Replay
from core.engine.context import RunContext, StepRun
from core.engine.running.catch_up import CatchUp, kind_of
from core.engine.running.costly_sink import WITHDRAWN
from core.engine.running.feeds import Feed, histories_of
from core.engine.running.offers import Offers
from core.engine.running.places import LACKS
from core.engine.running.reach import reach_of
from core.engine.running.restored_sink import RestoredSink
from core.engine.running.routes import Route, route_for_replay
from core.engine.running.sinks import Sink
from core.engine.running.target_sink import TargetSink
from core.engine.state import Changes, Kind
from core.engine.step import Holding
from core.engine.traits import Needs
from core.history.columns import CHANGE
from core.history.parts import AGAIN, dump_window, load_window
from core.history.scope import WindowScope
from core.tables.window import Window

_OTHER_ZONE, _ZONE = "other zone", "zone"
_EMPTIED = "emptied"
"""The entry that has the last change that the target had when it was found missing."""


def hand_out(context: RunContext, sinks: Collection[Sink]) -> Changes:
    """Turn what was asked of each source into what each of its sinks is due."""
    asked = {} if context.assignment.dry else context.host.load_kind(Kind.REPEAT)
    for sink in sinks:
        for feed in sink.route.histories:
            for window in asked.get(feed.id, {}).values():
                ask_again(sink, load_window(window["window"]))
    return Changes({(step, Kind.REPEAT, key): None for step, entries in asked.items() for key in entries})


def ask_again(sink: Sink, window: Window | None) -> None:
    sink.entries[AGAIN] = [*sink.entries.get(AGAIN, []), dump_window(window)]


def are_due(sink: Sink) -> bool:
    is_disputed = isinstance(sink, RestoredSink) and sink.disputes.are_open
    return bool(sink.route.histories and (AGAIN in sink.entries or sink.run.assignment.window or is_disputed))


class Repeater:
    """Sinks that are due the same rows share one pass, so a costly step is repeated once for all of them."""

    def __init__(
        self, context: RunContext, runs: Mapping[str, StepRun], feeds: Mapping[str, Feed], offers: Offers
    ) -> None:
        self._context, self._runs, self._feeds, self._offers = context, runs, feeds, offers

    def plan(self, sink: Sink) -> None:
        """A missing table is filled again. A missing file may have been picked up, so that is only offered."""
        _review_zone(sink)
        if self._context.assignment.reread and sink.route.histories:
            self._plan_reread(sink)
        were_whole = [self._feeds[node.id].handover.was_read_whole for node in sink.route.histories]
        if were_whole and all(were_whole):  # Each run gave it all their rows, and so any corrections.
            ask_again(sink, None)
        if not isinstance(sink, TargetSink) or sink.holding in (Holding.AS_WRITTEN, Holding.LOST_ROWS):
            return
        route = sink.route
        histories = histories_of(route, self._feeds)
        is_total = reach_of(route, histories, sink.is_final).has_totals
        if sink.holding is Holding.ELSEWHERE:
            sink.entries[LACKS] = {"change": sink.place.change, "windows": []}
        elif histories and not sink.is_final and (sink.holding is Holding.NO_TABLE or is_total):
            sink.entries[AGAIN] = [None]
            firsts = [time for history in histories.values() if (time := history.first_time) is not None]
            since = f", from {moment(min(firsts)):%Y-%m-%d %H:%M} UTC" if firsts else ""
            sink.run.log.warn(f"what was written is gone, so it is filled again from the history{since}")
        elif _EMPTIED not in sink.entries:
            sink.entries[_EMPTIED] = sink.place.change
            self._offers.note_gone(sink.id)
            sink.run.log.info(
                "what was written is gone, so it gets only new rows; `pipedeck replay` gives the others"
            )

    def _plan_reread(self, sink: Sink) -> None:
        if sink.is_final and any(self._offers.is_outdated(node.id) for node in sink.route.histories):
            sink.run.log.warn(
                "it appends, so its old rows stay as they are; "
                "to mend them, empty it and use `pipedeck replay --resend`"
            )
        else:
            ask_again(sink, None)

    def give_due(self, sinks: Sequence[Sink]) -> None:
        """Before the new rows, so that those have the last word. Only a replay repeats a costly step."""
        due: defaultdict[Window | None, list[Sink]] = defaultdict(list)
        for sink in sinks:
            if isinstance(sink, RestoredSink):
                sink.disputes.review()
            windows = list(map(load_window, sink.entries.get(AGAIN, [])))
            windows += filter(None, [self._context.assignment.window])
            if sink.route.histories and not sink.route.sink.traits.is_costly:
                if None in windows:  # The whole history takes in every window.
                    windows = [None]
                for window in dict.fromkeys(windows):
                    due[window].append(sink)
        for window, waiting in due.items():
            targets = {sink: sink.written.snapshot() for sink in waiting if isinstance(sink, TargetSink)}
            self._repeat({sink: sink.route for sink in waiting}, window)
            for sink, snapshot in targets.items():
                if window is None and not (sink.is_halted or sink.is_suspended):
                    sink.after_replay(snapshot, None, prunes=False)
                    if not (sink.is_final or any(feed.traits.is_costly for feed in sink.route.feeds)):
                        self._offers.settle(sink.id)
        for sink in sinks:
            if not (sink.is_halted or sink.is_suspended):
                sink.entries.pop(AGAIN, None)

    def check_restored(self, sinks: Sequence[Sink]) -> None:
        """Once the sources have been read after a restore, compare all rows with what each target has."""
        assignment = self._context.assignment
        if assignment.replay or assignment.window:
            return
        for sink in sinks:
            if not (isinstance(sink, RestoredSink) and sink.disputes.is_unchecked and sink.route.histories):
                continue
            # After an edit, old rows differ anyway.
            if sink.is_halted or sink.is_suspended or self._offers.is_outdated(sink.id):
                continue
            snapshot, sink.disputes.is_comparing = sink.written.snapshot(), True
            with self._context.sparing_others(sink.id):
                CatchUp(self._context, self._runs, self._feeds, [sink], sink.place.change).repeat(None)
            sink.disputes.is_comparing = False
            if not (sink.is_halted or sink.is_suspended):
                sink.after_comparing(snapshot)

    def replay(self, sinks: Sequence[Sink], request: Replay) -> None:
        nodes = self._context.assignment.nodes
        routes = {
            sink: route_for_replay(sink.route.sink, nodes) for sink in sinks if _is_replayed(sink, request)
        }
        routes = {sink: route for sink, route in routes.items() if route.histories}
        targets = {sink: sink.written.snapshot() for sink in routes if isinstance(sink, TargetSink)}
        for sink in routes:
            if _EMPTIED in sink.entries:
                sink.entries[LACKS] = {"change": sink.entries.pop(_EMPTIED), "windows": []}
        self._repeat(routes, request.window, request.resend)
        for sink, route in routes.items():
            with self._context.sparing_others(sink.id):
                if error := sink.too_many_rejects():
                    raise error
                if sink.has_failure_on(route):
                    self._context.blocked.add(sink.id)
                elif isinstance(sink, TargetSink):
                    sink.after_replay(targets[sink], request.window, request.prune)
                    if request.window is None and not sink.is_final:
                        sink.run.problems.clear(_OTHER_ZONE)
                    if request.window is None or not request.window.series:
                        self._offers.settle(sink.id)
        if request.window is None and request.target is None and not self._context.failures:
            for node in filter(lambda node: node.traits.is_costly, nodes):
                self._runs[node.id].problems.clear(WITHDRAWN)

    def _repeat(self, routes: Mapping[Sink, Route], window: Window | None, resends: bool = False) -> None:
        groups: defaultdict[tuple[str, object], list[Sink]] = defaultdict(list)
        for sink, route in routes.items():
            takes_twice = isinstance(sink, TargetSink) and sink.is_final and not (sink.is_keyed or resends)
            if takes_twice and LACKS not in sink.entries:
                sink.run.log.info("it appends rows that have no key, so it is given none a second time")
            elif not sink.is_halted:
                lacks = json.dumps(sink.entries[LACKS]) if takes_twice else ""
                groups[lacks, kind_of(sink, route, self._feeds)].append(sink)
        for (lacks, _), sinks in groups.items():
            own = [routes[sink] for sink in sinks]
            only = (
                partial(_lacking, json.loads(lacks), [self._feeds[node.id] for node in own[0].histories])
                if lacks
                else None
            )
            with self._context.sparing_others(*(sink.id for sink in sinks)):
                CatchUp(self._context, self._runs, self._feeds, sinks, sinks[0].place.change, own).repeat(
                    window, only
                )
            for sink in sinks:
                _note_given(sink, window)
                if window is None and not (sink.is_halted or sink.is_suspended):
                    sink.after_all_rows()


def _review_zone(sink: Sink) -> None:
    """Days begin at other times in another zone, so new totals would not fit the stored ones."""
    route, zone = sink.route, sink.run.zone.key
    needs = {wire.needs for node in sink.run.assignment.nodes_above(sink.id) for wire in node.inputs}
    if not isinstance(sink, TargetSink) or route.replaces or Needs.PERIODS not in needs:
        return
    former, sink.entries[_ZONE] = sink.entries.get(_ZONE, zone), zone
    if former != zone and sink.place.change:
        can_mend = route.histories and not sink.is_final
        sink.run.problems.report(
            _OTHER_ZONE,
            f"{sink.id} has totals by the days of {former}, which overlap those of {zone}",
            "Make them anew with `pipedeck replay NAME --prune`."
            if can_mend
            else "Mend them there, and dismiss this.",
        )


def _is_replayed(sink: Sink, request: Replay) -> bool:
    """A costly step that feeds others is replayed as part of their routes."""
    is_read = any(sink.id in node.wires for node in sink.run.assignment.nodes)
    is_feed = sink.route.sink.traits.is_costly and is_read
    return not (sink.is_halted or is_feed) and (
        request.target in (None, sink.id) or sink.starts_from_the_first_row
    )


def _note_given(sink: Sink, window: Window | None) -> None:
    if sink.is_halted or LACKS not in sink.entries:
        return
    lacks = sink.entries.pop(LACKS)
    if window:
        sink.entries[LACKS] = lacks | {"windows": [*lacks["windows"], dump_window(window)]}


def _lacking(lacks: dict[str, Any], feeds: list[Feed], rows: pa.Table) -> pa.Table:
    """The rows that a target was never given."""
    rows = rows.filter(pc.less_equal(rows[CHANGE], lacks["change"]))
    shapes = [feed.history.shape for feed in feeds if feed.history.shape.time in rows.column_names]
    if not shapes:
        return rows
    for window in map(load_window, lacks["windows"]):
        assert window
        rows = rows.filter(pc.invert(WindowScope(window, shapes[0]).holds(rows)))
    return rows
