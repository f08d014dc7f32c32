"""Gives each step its turn. Sinks that are up to date get each round as it is read; the others then catch up."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

from core.engine.assignment import Node, nodes_above
from core.engine.calibrator import Calibrator
from core.engine.context import Horizon, RunContext, StepRun
from core.engine.records.links import save_links
from core.engine.reports import StepStatus
from core.engine.running import places, repeats
from core.engine.running.answers import judge_answers
from core.engine.running.catch_up import CatchUp, kind_of
from core.engine.running.costly_sink import CostlySink, in_rounds
from core.engine.running.feeds import Change, Feed, shelf_of
from core.engine.running.flow import Flow
from core.engine.running.missed.setbacks import Setback, review_setback
from core.engine.running.missed.sifting import Missed
from core.engine.running.offers import Offers
from core.engine.running.passes import Passes
from core.engine.running.reach import own_key_in_feed
from core.engine.running.reading import KeptRound, read_present, read_rounds
from core.engine.running.readings_sink import ReadingsSink
from core.engine.running.rereading import Rereading
from core.engine.running.restored_sink import RestoredSink, was_restored
from core.engine.running.retries import Retries
from core.engine.running.routes import Route, is_feed, routes_of
from core.engine.running.saving import Saver
from core.engine.running.sinks import Sink
from core.engine.running.supplies import Supplies
from core.engine.running.target_sink import TargetSink
from core.engine.running.watching import Watching
from core.engine.state import PIPELINE, Changes, Kind, StepState
from core.engine.step import Source, Step, Target
from core.errors import explain
from core.history.parts import rows_kept
from core.history.removed_rows import RemovedRows
from core.history.shelf import SMALL_FILES


class GraphRun:
    def __init__(self, context: RunContext, cleanup: ExitStack) -> None:
        nodes = context.assignment.nodes
        self._context, self._cleanup, self._saver = context, cleanup, Saver(context)
        self._runs = {node.id: StepRun(node, context) for node in nodes}
        for node in (node for node in nodes if node.copy_of):  # No answer is paid for twice.
            self._runs[node.id].state.share(Kind.CACHE, self._runs[node.copy_of].state)
        routes = routes_of(nodes)
        self._feeds = {
            node.id: Feed(self._runs[node.id], context, self._saver.numbers, routes)
            for node in nodes
            if is_feed(node) or node.traits.has_reference
        }
        for node in (node for route in routes if route.tables for node in route.inner):
            if node.traits.has_reference or len(node.inputs) > 1:
                run = self._runs[node.id]
                run.removed = RemovedRows(shelf_of(run), context.started)
                context.tells_time |= bool(run.removed)
        self._sinks = {route.sink.id: self._sink_of(route) for route in routes}
        self._supplies = Supplies(context, self._runs, self._feeds, self._sinks)
        self._offered = StepState(PIPELINE, context.host, context.assignment.dry)
        kept = {step: rows_kept(feed.entries) for step, feed in self._feeds.items()}
        self._offers = Offers(nodes, self._offered[Kind.OFFER], kept)
        self._repeater = repeats.Repeater(context, self._runs, self._feeds, self._offers)
        self._live: list[Sink] = []
        self._unread = {node.id for node in nodes if not node.inputs and _is_left_out(self._runs[node.id])}
        self._completed: set[str] = set()
        self._ready: set[str] = set()
        """The sinks that have all their rows, and wait only for those that they finish with."""
        self._flow = Flow(context, self._runs, [])

    def run(self) -> None:
        context, nodes = self._context, self._context.assignment.nodes
        save_links(
            context.assignment.folder, {node.id: {i.step: i.link for i in node.inputs} for node in nodes}
        )
        self._open()
        self._retries = Retries(context, self._runs, self._feeds, self._sinks)
        self._keep_output_for_readers()
        self._retries.between_steps()
        self._go_live()
        for node in nodes:
            if not node.inputs:
                self._read(node)
            elif node.traits.is_costly:
                self._complete([self._sinks[node.id]])
            else:
                self._flow.finish(only=node.id)
        self._complete(self._sinks.values())
        self._retries.forget()
        self._watch()
        self._tidy()

    def _sink_of(self, route: Route) -> Sink:
        shared = route, self._runs, self._context, self._saver
        if isinstance(route.sink.step, Target):
            kind = RestoredSink if was_restored(self._runs[route.sink.id]) else TargetSink
            return kind(*shared, self._feeds)
        if route.sink.traits.is_costly:
            return CostlySink(*shared, self._feeds[route.sink.id], self._emit)
        if isinstance(route.sink.step, Calibrator):
            return ReadingsSink(*shared, self._feeds[route.sink.id])
        return Sink(*shared)

    def _open(self) -> None:
        context = self._context
        first_places = places.settle(context, list(self._sinks.values()), self._saver.numbers.last_change)
        outdated = list(self._offers.begin_run())
        for sink in self._sinks.values():
            review_setback(sink, self._feeds, context, self._saver.numbers.last_change)
            self._cleanup.callback(context.clean_up, sink.id, sink.abort)
            with context.sparing_others(sink.id):
                sink.open()
            sink.run.log.report.status = StepStatus.WAITING
            self._repeater.plan(sink)
            if sink.id in outdated:
                repeats.ask_again(sink, None)
        for feed in self._feeds.values():
            if feed.node.traits.has_reference and not feed.node.after:
                self._read_reference(feed)
        handed_out = repeats.hand_out(context, self._sinks.values())
        self._saver.save(
            [sink.run for sink in self._sinks.values()],
            first_places,
            places.forget_copies(context),
            handed_out,
            self._offered.take_changes(),
        )

    def _read_reference(self, feed: Feed) -> None:
        step = feed.node.step
        assert isinstance(step, Step)
        with self._context.sparing_others(feed.node.id), self._context.working(feed.run):
            feed.run.reference = step.read_reference(feed.run)
            feed.keep(feed.run.reference, {}, ())
            feed.complete()
        self._saver.save((), feed.take_changes())

    def _keep_output_for_readers(self) -> None:
        """Rejects are tried again before any sink is live, so what a costly step gives for them must wait."""
        for node in (node for sink in self._sinks.values() for node in sink.route.feeds):
            if node.inputs and (
                not node.whole or (node.feeds_a_log and self._context.rejects.has_stored(node.id))
            ):
                self._feeds[node.id].is_streamed = True

    def _go_live(self) -> None:
        self._live = [sink for sink in self._sinks.values() if self._is_up_to_date(sink)]
        for sink in self._sinks.values():
            is_live, route = sink in self._live, sink.route
            sink.can_wait = not (is_live and (route.replaces or type(sink) is Sink)) or bool(route.histories)
            for node in route.feeds:
                feed = self._feeds[node.id]
                is_passed_over = node in route.tables or (route.replaces and sink.is_halted)
                feed.is_streamed |= sink.can_wait and not is_passed_over
                if is_live and node.has_history:  # In a first run, the history has no columns yet.
                    feed.rival_columns.append(partial(own_key_in_feed, route, feed.history))
        self._flow = self._cleanup.enter_context(closing(Flow(self._context, self._runs, self._live)))
        self._flow.start()
        for sink in self._live:
            sink.begin_pass()

    def _is_up_to_date(self, sink: Sink) -> bool:
        route, place = sink.route, sink.place
        if sink.is_beside_history or sink.awaits_all_rows or self._lacks_a_whole_source(sink):
            return False
        if sink.is_halted or route.waits_for or self._context.assignment.replay or repeats.are_due(sink):
            return False
        feeds = [self._feeds[node.id] for node in route.feeds]
        costly = (self._sinks[node.id] for node in route.feeds if node.inputs and node.gives_all)
        if any(map(self._has_waiting_runs, (sink, *costly))):
            return False
        if not route.histories:
            return True
        is_stale = any(self._feeds[node.id].has_changed_since(place.tables) for node in route.tables)
        return route.is_linear and not is_stale and all(map(place.has, feeds[0].history.rows.parts))

    def _has_waiting_runs(self, sink: Sink) -> bool:
        batches = ((node, self._feeds[node.id].batches) for node in sink.route.feeds)
        waiting = (each.unkept if node.has_history else each.editions for node, each in batches)
        return bool(Setback.of(sink)) or any(editions(sink.place.change) for editions in waiting)

    def _read(self, node: Node) -> None:
        feed, step, context = self._feeds[node.id], node.step, self._context
        if node.id in self._unread:
            if not context.assignment.replay:
                feed.run.log.info("left out: it cannot be asked for a time window")
            return
        if not self._wait_for(node.after):
            context.blocked.add(node.id)
            return
        held = Changes()
        with context.sparing_others(node.id):
            if isinstance(step, Source):
                self._take(feed, self._retries.of_source(step, feed), held)
                with closing(self._rounds_of(step, feed)) as rounds:
                    self._take(feed, rounds, held)
                if not self._saver.too_many_rejects([node.id]):
                    self._take(feed, read_present(step, feed, context), held)
            elif isinstance(step, Step):
                self._run_alone(step, feed)
            feed.complete()
        self._end_reading(feed, held)
        if context.assignment.reread and node.id not in context.failures:
            self._offers.settle(node.id)

    def _rounds_of(self, source: Source, feed: Feed) -> Generator[KeptRound, None, None]:
        if not (self._context.assignment.reread and feed.node.has_history):
            return read_rounds(source, feed, self._context)
        sinks = [sink for sink in self._sinks.values() if feed.node in sink.route.histories]
        return Rereading(source, feed, self._context, self._offers.is_outdated(feed.node.id)).rounds(sinks)

    def _take(self, feed: Feed, rounds: Iterable[KeptRound], held: Changes) -> None:
        """While too many rows are rejected, nothing is saved, and so no sink takes any."""
        for current in rounds:
            held.add(current.state)
            for change in current.changes:
                feed.run.record(change.after)
            if not self._saver.too_many_rejects([feed.node.id]):
                self._saver.save((), held.take(), with_rejects_of=[feed.node.id])
            self._pass_on(feed, current.changes, is_saved=not held)
            self._context.check_stop()

    def _run_alone(self, step: Step, feed: Feed) -> None:
        """A step that is no source, but has no input: a block that finds its own items, or takes none."""
        with self._context.working(feed.run):
            stage = step.start(feed.run)
        with closing(stage):
            for table in in_rounds(self._context.worked(feed.run, lambda: stage.finish({}))):
                feed.run.record(table)
                self._emit(feed, feed.keep(table, {}, ()))
        self._emit(feed, [])

    def _end_reading(self, feed: Feed, held: Changes) -> None:
        step, context = feed.node.id, self._context
        if error := self._saver.too_many_rejects([step]):
            context.failures.setdefault(step, error)
            context.blocked.update(sink.id for sink in self._sinks.values() if feed.node in sink.route.feeds)
        else:
            feed.report_findings()
            held.add(feed.take_changes() if step not in context.failures else Changes())
            self._saver.save((), held.take(), with_rejects_of=[step])
        if step in context.failures:
            feed.load()  # Its thread may have kept more than was saved.
        feed.history.missing.look_in(feed.history.rows, feed.history.shape.time)
        feed.run.log.report.status = StepStatus.SUCCEEDED

    def _emit(self, feed: Feed, changes: list[Change]) -> None:
        """Save and pass on what a costly step has given."""
        self._saver.save([feed.run], feed.take_changes())
        self._pass_on(feed, changes, is_saved=True)

    def _pass_on(self, feed: Feed, changes: list[Change], is_saved: bool) -> None:
        sinks = [sink for sink in self._live if feed.node in sink.route.feeds]
        linear = [sink for sink in sinks if sink.route.is_linear]
        if not is_saved:
            for sink in sinks:
                sink.is_suspended = sink.can_wait
        for change in changes:
            passes = Passes(self._context, self._runs, linear, [sink.route for sink in linear])
            if (before := change.before) is not None and linear:
                passes.expect(lambda _, rows=before: [rows], Horizon())  # type: ignore[misc]
            self._flow.give(feed.node.id, change.after)
            passes.flush()
            if change.number:
                for sink in linear:
                    sink.confirm(replace(sink.place.at(change.number), tables=change.number))

    def _wait_for(self, steps: Sequence[str]) -> bool:
        """Whether all of these steps have succeeded."""
        self._complete(self._sinks[step] for step in steps if step in self._sinks)
        stopped = self._context.failures.keys() | self._context.blocked
        return not any(
            step in stopped or (step in self._sinks and self._sinks[step].is_halted) for step in steps
        )

    def _complete(self, sinks: Iterable[Sink]) -> None:
        """Have these sinks catch up and publish. Those at one place share a pass through the steps."""
        waiting = [sink for sink in sinks if sink.id not in self._completed]
        # One that was behind already may hang again, so it goes last.
        waiting.sort(
            key=lambda sink: (
                sink not in self._live,
                sink.run.problems.has(places.BEHIND),
                sink.is_beside_history,  # Its many old rows would hide the share of new ones that are rejected.
            )
        )
        groups: dict[object, list[Sink]] = {}
        for sink in waiting:
            groups.setdefault(self._kind_of(sink), []).append(sink)
        caught_up: list[Sink] = []
        for group in groups.values():
            if not self._wait_for(group[0].route.waits_for):
                self._context.blocked.update(sink.id for sink in group)
            group = [sink for sink in group if sink.id not in self._completed]
            self._completed.update(sink.id for sink in group)
            for node in (node for sink in group if not sink.is_halted for node in sink.route.inner):
                if node.traits.has_reference and self._runs[node.id].reference is None:
                    self._read_reference(self._feeds[node.id])
            self._catch_up([sink for sink in group if not sink.is_halted])
            if self._context.assignment.replay:
                caught_up += group
            else:
                self._finish(group)
        if request := self._context.assignment.replay:
            self._repeater.replay(caught_up, request)
            self._finish(caught_up)

    def _kind_of(self, sink: Sink) -> object:
        if sink in self._live or Setback.of(sink) or not isinstance(sink, TargetSink | ReadingsSink):
            return sink.id
        return (
            kind_of(sink, sink.route, self._feeds),
            sink.route.waits_for,
            sink.run.problems.has(places.BEHIND),
        )

    def _catch_up(self, sinks: list[Sink]) -> None:
        context, head = self._context, self._saver.numbers.last_change
        if not sinks:
            return
        with context.sparing_others(*(sink.id for sink in sinks)):
            if sinks[0] in self._live:
                sinks[0].end_pass(self._flow.censuses)
                sinks[0].flush()
                sinks[0].confirm(replace(sinks[0].place.at(head), tables=head))
            elif sinks[0].route.histories or not (
                context.assignment.replay or self._lacks_a_whole_source(sinks[0])
            ):
                judge_answers(context, self._runs, self._feeds, sinks[0], self._unread)
                self._retries.before_catching_up(sinks[0])
                self._repeater.give_due(sinks)
                self._give_what_lacks(sinks, head)
                self._repeater.check_restored(sinks)
        for sink in sinks:
            with context.sparing_others(sink.id):
                if not sink.is_halted and (error := sink.too_many_rejects()):
                    raise error
                if sink.is_suspended:  # Later rounds have made up for the rejects of the first.
                    sink.resume()
                    self._give_what_lacks([sink], head)

    def _give_what_lacks(self, sinks: list[Sink], head: int) -> None:
        if all(Missed(self._context, self._runs, self._feeds, sink).give() for sink in sinks):
            CatchUp(self._context, self._runs, self._feeds, sinks, head).run()

    def _finish(self, sinks: list[Sink]) -> None:
        for sink in sinks:
            if isinstance(sink, TargetSink) and sink.contests.are_open and not sink.is_halted:
                with self._context.sparing_others(sink.id):
                    catch_up = CatchUp(self._context, self._runs, self._feeds, [sink], sink.place.change)
                    sink.settle_contests(partial(catch_up.look_through, sink.contests.span))
            if sink.is_incomplete or self._supplies.is_cut_off(sink):
                self._context.blocked.add(sink.id)
            self._ready.add(sink.id)
            partners = self._partners(sink)
            if all(partner.id in self._ready for partner in partners):
                self._finish_together(partners)

    def _partners(self, sink: Sink) -> list[Sink]:
        """With the sink itself, those that write parts of the same file."""
        if not sink.shared_file:
            return [sink]
        return [other for other in self._sinks.values() if other.shared_file == sink.shared_file]

    def _finish_together(self, sinks: list[Sink]) -> None:
        context = self._context
        if any(sink.is_halted for sink in sinks):
            self._publish_partial(sinks)
        elif any(
            (sink.route.replaces or isinstance(sink, CostlySink)) and self._lacks_a_whole_source(sink)
            for sink in sinks
        ):
            for sink in sinks:
                sink.run.log.info("left as it is: this run does not read all that it needs")
                sink.run.log.notes["skipped"] = True
                context.clean_up(sink.id, sink.abort)
            return
        for sink in sinks:
            if any(partner.is_halted for partner in sinks):
                context.blocked.add(sink.id)
            else:
                with context.sparing_others(sink.id):
                    sink.gate.learn()
                    sink.finish()
                    sink.run.log.report.status = StepStatus.SUCCEEDED
            if sink.is_halted:
                context.blocked.add(sink.id)
                context.clean_up(sink.id, sink.abort)
            lag = places.note_lag(sink, self._feeds, context, self._saver.numbers.last_change)
            self._saver.save((), lag, sink.run.problems.take_changes())

    def _lacks_a_whole_source(self, sink: Sink) -> bool:
        above = nodes_above(self._context.assignment.nodes, sink.id) if self._unread else ()
        return not sink.route.histories and any(node.gives_all and node.id in self._unread for node in above)

    def _publish_partial(self, sinks: list[Sink]) -> None:
        """One target does that for all that share its file."""
        context = self._context
        sink = next((sink for sink in sinks if sink.takes_partial), None)
        if sink and isinstance(target := sink.route.sink.step, Target):
            failures = {
                step: context.scrubber(explain(error).message) for step, error in context.failures.items()
            }
            with context.sparing_others(sink.id):
                context.host.confirm_lease()
                target.publish_partial(sink.run, failures)

    def _watch(self) -> None:
        sinks = [sink for sink in self._sinks.values() if isinstance(sink, ReadingsSink)]
        if found := Watching(self._context, self._feeds.values(), sinks).look():
            self._saver.save((), found, *(run.problems.take_changes() for run in self._runs.values()))

    def _tidy(self) -> None:
        """Merge small files, and delete those that no sink needs."""
        shelves = [feed.shelf for feed in self._feeds.values()]
        for feed in self._feeds.values():
            feed.tidy([(sink.route, sink.saved_place) for sink in self._sinks.values()])
        for sink in self._sinks.values():
            if isinstance(sink, TargetSink) and not sink.is_halted:
                sink.written.merge(SMALL_FILES)
                shelves.append(sink.written.shelf)
            elif isinstance(sink, ReadingsSink) and not sink.is_halted:
                sink.tidy(self._feeds)
                shelves.append(sink.log.shelf)
        self._saver.save(
            [
                self._runs[step]
                for sink in self._sinks.values()
                if not sink.is_halted
                for step in sink.route.steps
            ],
            self._offered.take_changes(),
            *(feed.take_changes() for feed in self._feeds.values()),
            *(run.problems.take_changes() for run in self._runs.values()),
        )
        for shelf in shelves:
            shelf.sweep()


def _is_left_out(run: StepRun) -> bool:
    """Whether this run does not ask the source."""
    has_no_window = isinstance(run.node.step, Source) and not run.node.traits.has_window
    return bool(run.assignment.replay or (run.window and has_no_window))
