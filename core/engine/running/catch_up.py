"""Gives sinks what they lack, or old rows again, from what the feeds have kept."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import micros, moment
from core.engine.assignment import Node
from core.engine.context import Focus, Horizon, RunContext, StepRun
from core.engine.looking_around import LooksAround
from core.engine.running.editions import Editions
from core.engine.running.feeds import Feed, histories_of
from core.engine.running.flow import Flow
from core.engine.running.kept_rows import ByTime, KeptRows, Picker, clashes_last
from core.engine.running.passes import Passes, Rows
from core.engine.running.reach import Reach, own_key_in_feed, reach_of
from core.engine.running.routes import Route
from core.engine.running.sinks import Sink
from core.engine.running.surroundings import Surroundings
from core.errors import PipedeckError
from core.history.columns import CHANGE, ID, READ_AT
from core.history.parts import GAPS, INCOMPLETE, Place, time_span
from core.history.rivals import with_rivals
from core.history.row_log import Increment
from core.history.scope import Keys, Scope, Spans, WindowScope, spans_of
from core.tables.matching import distinct_rows
from core.tables.table import Table
from core.tables.window import Window


def kind_of(sink: Sink, route: Route, feeds: Mapping[str, Feed]) -> object:
    """Equal for the sinks that can share one pass through the steps."""
    histories = histories_of(route, feeds)
    reach = reach_of(route, histories, sink.is_final)
    holds_back = sink.is_final and reach != Reach()
    if sink.awaits_all_rows:
        return sink.id
    return (
        route.is_linear,
        route.replaces,
        route.feeds,
        tuple(histories),
        tuple(route.tables),
        reach,
        holds_back,
        sink.place,
    )


class CatchUp:
    def __init__(
        self,
        context: RunContext,
        runs: Mapping[str, StepRun],
        feeds: Mapping[str, Feed],
        sinks: Sequence[Sink],
        head: int,
        routes: Sequence[Route] = (),
    ) -> None:
        """`head` is the last change. A replay gives `routes` of its own."""
        routes = routes or [sink.route for sink in sinks]
        self._context, self._runs, self._feeds, self._sinks, self._head = context, runs, feeds, sinks, head
        self._route = routes[0]
        self._kept = KeptRows(feeds, self._route)
        self._passes = Passes(context, runs, sinks, routes)
        self._histories = histories_of(self._route, feeds)
        self._reach = reach_of(self._route, self._histories, sinks[0].is_final)
        self._is_final = sinks[0].is_final and self._reach != Reach()
        context.tells_time |= self._is_final and bool(self._reach.wait)
        self._now = micros(sinks[0].run.now())
        known = (history.complete_from for history in self._histories.values())
        self._complete_from = max((time for time in known if time is not None), default=None)
        self._gaps = tuple(span for history in self._histories.values() for span in history.missing.spans)
        self._horizon = Horizon(
            self._now if self._is_final and self._histories else None, self._complete_from, self._gaps
        )

    @property
    def _place(self) -> Place:
        return self._passes.place

    def run(self) -> None:
        if not self._histories:
            editions = Editions(self._passes, self._feeds, self._sinks[0])
            editions.give(self._context.assignment.run_id)
            self._passes.confirm(self._place.at(self._head))
        elif self._route.is_linear:
            self._spread_tables()
            self._give_increments()
        elif self._is_complete():
            self._spread_tables()
            self._give_changes()
            self._note_gaps()

    def repeat(self, window: Window | None, only: Picker | None = None) -> None:
        """Give rows that the sinks' place covers, all or those of a window. `only` picks among them."""
        if not self._is_complete():
            return
        for sink in self._sinks:
            sink.is_repeating = True
        if self._route.is_linear:
            self._repeat_linear(window, only)
        else:
            self._repeat_at_once(window, only)
        for sink in self._sinks:
            sink.is_repeating = False

    def look_through(self, span: tuple[int, int] | None, take: Callable[[Table], None]) -> None:
        """Pass at least the results of a span of time to `take`, and leave no trace."""
        scope, horizon = self._around(span)
        self._passes.expect(partial(self._kept.within, scope, self._place), horizon, take=take)
        self._passes.flush()

    def _former_horizon(self) -> Horizon:
        """As when the sinks were last given what was final. If they never were, they count as having it."""
        former = [(first, last) for sink in self._sinks for first, last in sink.entries.get(GAPS, ())]
        return replace(
            self._horizon,
            final_at=self._horizon.final_at and (self._place.clock or self._now),
            gaps=tuple({*self._gaps, *former}),
        )

    def _note_gaps(self) -> None:
        """A total that was held back is due once its rows are back, even if they leave it as it is."""
        for sink in self._sinks:
            if sink.is_halted or sink.is_suspended:
                continue
            if self._gaps:
                sink.entries[GAPS] = list(map(list, self._gaps))
            else:
                sink.entries.pop(GAPS, None)

    def _give_increments(self) -> None:
        feed = self._feeds[self._route.feeds[0].id]
        increments = feed.history.rows.since(self._place)
        with self._passes.judged(self._horizon) as flow:
            for increment in clashes_last(increments):
                if self._passes.are_halted:
                    return
                place = (
                    self._place.stepped(increment.last_id, self._head) if increment.last_id else self._place
                )
                self._give_increment(flow, feed, increment, place)
            flow.finish()
        self._passes.confirm(self._place.at(self._head))

    def _give_increment(self, flow: Flow, feed: Feed, increment: Increment, place: Place) -> None:
        for columns in filter(None, {own_key_in_feed(sink.route, feed.history) for sink in self._sinks}):
            increment = with_rivals(
                feed.history, increment, columns, is_late=True, is_repeat=self._sinks[0].is_repeating
            )
        if increment.before.num_rows:
            self._passes.expect(lambda _: [feed.table(increment.before)], self._horizon)
        self._passes.give(flow, feed, [feed.table(increment.after)], place)

    def _spread_tables(self) -> None:
        """Old rows meet the new version of each table that has changed."""
        route, place = self._route, self._place
        changed = [node for node in route.tables if self._feeds[node.id].has_changed_since(place.tables)]
        if changed and (place.change or place.steps):
            self._context.tells_time = True  # The edit may have removed rows, which only old readings match.
            old = {node.id: self._feeds[node.id].former_table(place.tables) for node in changed}
            references = {
                step: Table.concat(tables)
                for step, tables in old.items()
                if self._runs[step].node.traits.has_reference
            }
            current = partial(self._kept.within, Scope(), place)
            horizon = replace(self._former_horizon(), focus=self._focus_of_edit(old))
            self._passes.expect(
                lambda node: old.get(node.id) or current(node), horizon, references, keeps_removed=True
            )
            if self._reach.is_all and any(node.has_readings for node in changed):
                # New readings must meet the new ones of the other side, or an append would get them unmatched.
                current, horizon = partial(self._kept.within, Scope(), None), self._horizon
                place = replace(place.at(self._head), clock=self._now if self._is_final else place.clock)
            with self._keeping_removed(references), self._recalculating():
                self._passes.deliver(current, horizon)
        self._passes.confirm(replace(place, tables=self._head))

    def _focus_of_edit(self, old: Mapping[str, list[Table]]) -> Focus | None:
        """If only its own table has changed, a step that looks around knows which of its results that touches."""
        if list(old) != [self._reach.asks] or self._reach.margin is not None:
            return None
        run = self._runs[self._reach.asks]
        assert isinstance(run.node.step, LooksAround)
        with self._context.working(run):
            return run.node.step.focus_of_edit(Table.concat(old[run.node.id]), run)

    @contextmanager
    def _recalculating(self, is_so: bool = True) -> Iterator[None]:
        for sink in self._sinks:
            sink.is_recalculating = is_so
        yield
        for sink in self._sinks:
            sink.is_recalculating = False

    @contextmanager
    def _keeping_removed(self, former: Mapping[str, Table]) -> Iterator[None]:
        """A row that is removed from a table applies only to new readings, so old ones keep their match."""
        current = {step: self._runs[step].reference for step in former}
        for step, table in current.items():
            kept = self._runs[step].removed
            assert table is not None
            if kept is None or not table.shape.key:
                continue
            removed = kept.note(former[step], table, table.shape.key)
            if len(removed) and removed.data.schema == table.data.schema:
                self._runs[step].reference = Table.concat([table, removed])
        yield
        for step, table in current.items():
            self._runs[step].reference = table

    def _give_changes(self) -> None:
        place, reach = self._place, self._reach
        streams = [
            feed for feed in self._route.feeds if not feed.has_history and feed not in self._route.tables
        ]
        logs = [history.rows for history in self._histories.values()]
        is_changed = not all(place.has(part) for log in logs for part in log.parts)
        is_streamed = any(self._feeds[feed.id].batches.editions(place.change) for feed in streams)
        is_waiting = self._is_final and (reach.wait or reach.margin is not None) and place.clock != self._now
        if is_changed or is_streamed or (is_waiting and place.change):
            has_had_rows = any(part.changes[0] <= place.change for log in logs for part in log.parts)
            scope, changed_from = self._scope_of_changes() if has_had_rows else (Scope(), None)
            focus = None
            if reach.asks and isinstance(scope, ByTime):
                scope, focus = self._surroundings(self._changed_or_waited, scope)
            horizon = replace(self._horizon, changed_from=changed_from, focus=focus)

            def rows(at: Place | None, node: Node) -> Iterator[Table]:
                if node in streams:
                    return self._kept.pending(place, None, node) if at is None else iter(())
                if node.has_history and (scope is None or not self._is_scoped(node)):
                    return self._kept.changed(place, node, is_before=at is not None)
                return self._kept.within(scope or Scope(), at, node)

            if has_had_rows and any(self._had_rows(scope, node) for node in self._route.histories):
                former = replace(self._former_horizon(), changed_from=changed_from, focus=focus)
                self._passes.expect(partial(rows, place), former)
            with self._recalculating(reach != Reach()):
                self._passes.deliver(partial(rows, None), horizon)
        self._passes.confirm(replace(place.at(self._head), clock=self._now if is_waiting else place.clock))

    def _surroundings(self, changed: Rows, scope: ByTime) -> tuple[ByTime, Focus | None]:
        """Widen the scope of some rows to what the step that looks around must see."""
        ends = [
            end for node in self._route.histories for end in time_span(self._feeds[node.id].entries) or ()
        ]
        surroundings = Surroundings(
            self._context,
            self._runs,
            self._route,
            self._reach,
            lambda spans: partial(self._kept.within, ByTime(spans), None),
            (min(ends, default=0), max(ends, default=0)),
        )
        spans, focus = surroundings.of(changed, scope.spans)
        return ByTime(spans), focus

    def _changed_or_waited(self, node: Node) -> Iterator[Table]:
        """The changed rows as they were and as they are, and those whose wait has ended since the last run."""
        if not node.has_history:
            yield from self._kept.within(Scope(), None, node)
            return
        feed = self._feeds[node.id]
        for increment in feed.history.rows.since(self._place):
            yield from (feed.table(rows) for rows in increment[:2] if rows.num_rows)
        if self._is_final:
            yield from self._kept.within(self._waited(), None, node)

    def _waited(self) -> Spans:
        return Spans(READ_AT, [(self._place.clock - self._reach.wait, self._now - self._reach.wait)])

    def _had_rows(self, scope: Scope | ByTime | None, node: Node) -> bool:
        if scope is None or not self._is_scoped(node):
            return any(map(len, self._kept.changed(self._place, node, is_before=True)))
        return self._kept.had_any(scope, self._place, node)

    def _is_scoped(self, node: Node) -> bool:
        """A feed with no time can only be stacked on those that a step needs around some time."""
        return self._reach.is_all or bool(self._reach.keys or self._histories[node.id].shape.time)

    def _scope_of_changes(self) -> tuple[Scope | ByTime | None, int | None]:
        """None if the changed rows are all that the steps need. Then the earliest time that has changed."""
        reach, place = self._reach, self._place
        if reach.is_all:
            return Scope(), None
        if reach.keys:
            [history] = self._histories.values()
            changed = [rows.select(reach.keys) for each in history.rows.since(place) for rows in each[:2]]
            return Keys(
                distinct_rows(pa.concat_tables([history.rows.nothing().select(reach.keys), *changed]))
            ), None
        if reach.margin is None:
            return ByTime([]) if reach.asks else None, None
        spans: list[tuple[int, int]] = []
        timed = [history for history in self._histories.values() if history.shape.time]
        for history in timed:
            for increment in history.rows.since(place):
                spans += [span for rows in increment[:2] for span in spans_of(rows[history.shape.time])]
        changed_from = min((first for first, _ in spans), default=self._now)
        if self._is_final:  # Periods have closed since the last run, and waits have ended.
            spans.append((min(place.clock, self._now) - reach.wait, self._now))
            for history in timed:
                for rows in history.rows.read(self._waited()):
                    spans += spans_of(rows[history.shape.time])
        return ByTime([(first - reach.margin, last + reach.margin) for first, last in spans]), changed_from

    def _repeat_linear(self, window: Window | None, only: Picker | None) -> None:
        feed = self._feeds[self._route.feeds[0].id]
        history = feed.history
        if window and not history.shape.time:
            return
        found = history.rows.read(WindowScope(window, history.shape) if window else Scope())
        # A row that has changed since is about to be delivered anyway.
        found = (rows.filter(pc.less_equal(rows[CHANGE], self._place.change)) for rows in found)
        increments = (Increment(history.rows.nothing(), only(rows) if only else rows) for rows in found)
        with self._passes.judged(self._horizon) as flow:
            for increment in clashes_last(increments):
                if self._passes.are_halted:
                    return
                feed.record_repeat(increment.after)
                if window:
                    self._give_increment(flow, feed, increment, self._place)
                else:
                    self._passes.give(flow, feed, [feed.table(increment.after)], self._place)
            flow.finish()
        feed.has_repeated = True

    def _repeat_at_once(self, window: Window | None, only: Picker | None) -> None:
        """The results that a window's rows affect are those that differ when these rows are left out."""
        reach, place = self._reach, self._place
        windows = {
            step: WindowScope(window, each.shape)
            for step, each in self._histories.items()
            if window and each.shape.time
        }

        def repeated(node: Node, rows: pa.Table) -> pa.Table:
            if window:
                rows = rows.filter(windows[node.id].holds(rows)) if node.id in windows else rows.slice(0, 0)
            return only(rows) if only else rows

        def without(node: Node, rows: pa.Table) -> pa.Table:
            return rows.filter(pc.invert(pc.is_in(rows[ID], repeated(node, rows)[ID])))

        scope, horizon = self._around((micros(window.since), micros(window.until)) if window else None)
        if only or (window and not reach.is_all):
            if any(node.traits.is_costly for node in self._route.inner):
                if reach != Reach():
                    raise PipedeckError(
                        "Only all of the history can be replayed through a join or a total and then a costly step.",
                        "Leave out --from, --to and --series, and add --resend for a target that appends.",
                    )
                self._passes.deliver(
                    lambda node: self._kept.within(scope, place, node, partial(repeated, node)),
                    horizon,
                )
                return
            self._passes.expect(
                lambda node: self._kept.within(scope, place, node, partial(without, node)), horizon
            )
        self._passes.deliver(partial(self._kept.within, scope, place), horizon)

    def _around(self, span: tuple[int, int] | None) -> tuple[Scope | ByTime, Horizon]:
        """The rows that the steps need for their results in a span of time, or for all."""
        reach, horizon = self._reach, self._former_horizon()
        if span is None or reach.is_all or reach.keys:
            return Scope(), horizon
        scope = ByTime([(span[0] - (reach.margin or 0), span[1] + (reach.margin or 0))])
        if reach.asks:
            scope, focus = self._surroundings(partial(self._kept.within, scope, self._place), scope)
            horizon = replace(horizon, focus=focus)
        return scope, horizon

    def _is_complete(self) -> bool:
        """A total over all rows would be wrong if the history lacked some, so it is not written."""
        is_short = self._reach.has_totals and (self._complete_from is not None or bool(self._gaps))
        for sink in self._sinks:
            if self._complete_from is not None and is_short:
                sink.run.problems.report(
                    INCOMPLETE,
                    f"{sink.id} is not given its totals, since the history is complete only from "
                    f"{moment(self._complete_from):%Y-%m-%d %H:%M} UTC",
                    "Have `pipedeck reread NAME` fetch the rest, or dismiss this to count only what is kept.",
                )
            elif is_short:
                sink.run.problems.report(
                    INCOMPLETE,
                    f"{sink.id} is not given its totals, since a restore, `state clear` or `history forget` "
                    "took away what they counted",
                    "Put their files back or use `pipedeck reread NAME`, or dismiss this to count only what is kept.",
                )
            else:
                sink.run.problems.clear(INCOMPLETE)
        return not is_short
