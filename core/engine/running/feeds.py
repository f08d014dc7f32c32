"""Keeps what a source or a costly step gives: in its history, or in batches while a target waits."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.context import RunContext, StepRun
from core.engine.expectations.losses import Losses
from core.engine.records.recording import file_name
from core.engine.running.dates_ahead import are_ahead
from core.engine.running.handover import Handover
from core.engine.running.present import PresentReadings
from core.engine.running.routes import Route, acts
from core.engine.running.withdrawals import withdrawn_from
from core.engine.state import Changes, Entries, Kind
from core.history.batches import Batches, content_digest, digest_of
from core.history.columns import LINE, PLACE, READ_AT, own_columns
from core.history.expiry import evict, expire
from core.history.numbers import Numbers
from core.history.parts import BATCHES, IS_SUMMED, SUMMARY, Place
from core.history.provenance import Provenance, RecordFacts, new_answer
from core.history.records import ID_NAME
from core.history.rivals import with_rivals
from core.history.row_log import Increment
from core.history.shelf import SMALL_FILES, Shelf
from core.history.shown import is_followed
from core.history.source_history import History, Identity, Taken
from core.tables.matching import ranks
from core.tables.retyping import in_types_that_fit
from core.tables.schemas import agree
from core.tables.spool import Spool
from core.tables.table import Table
from core.words import counted

ALREADY_KNOWN = "already_known"
HISTORY_FULL = "history full"
REPEATED_IDS = "repeated ids"


@dataclass(frozen=True)
class Change:
    """What one round has changed, ready for the routes that are up to date."""

    number: int
    after: Table
    before: Table | None = None


def shelf_of(run: StepRun, entries: Entries | None = None) -> Shelf:
    """A preview keeps its files in its scratch folder, and starts with none."""
    assignment = run.assignment
    folder = (
        assignment.scratch / "history"
        if assignment.dry
        else run.workspace.history_folder(assignment.pipeline_id)
    )
    entries = run.state[Kind.HISTORY] if entries is None else entries
    return Shelf(folder / file_name(run.node.id), entries, run.workspace, run.secrets.scrubber)


class Feed:
    def __init__(self, run: StepRun, context: RunContext, numbers: Numbers, routes: Sequence[Route]) -> None:
        self.run, self.node, self._context, self._numbers = run, run.node, context, numbers
        self._identity = _identity_for(run, routes)
        self._started = context.started
        self._answer = self._plain_answer = new_answer(RecordFacts() if run.node.has_history else None)
        self._provenance: dict[int, Provenance] = {}
        self.is_streamed = False
        """Whether a sink may have to be given this run's rows later."""
        self.is_compared = any(run.node in route.tables for route in routes)
        self._meets_own_key = any(run.node in route.feeds and route.sink.traits.own_key for route in routes)
        self.rival_columns: list[Callable[[], Sequence[str]]] = []
        """The targets' own keys. A changed row brings the old rows that share one with it."""
        self._edition = Spool(run.node.id, run.assignment.scratch / "spools")
        """This run's rows, if it is a table that is compared with an earlier one."""
        self.has_repeated = False
        self.gives_missed = False
        """Whether a costly step that must give its present rows is working on those of an earlier run."""
        self.losses = Losses(run, [route.sink for route in routes if run.node in route.feeds])
        self._routes = routes
        whole = [route for route in routes if run.node in route.feeds and route.feed(run.node).gives_all]
        traits, is_summed = run.node.traits, any(route.sums_up for route in whole)
        self.may_count_twice = bool(whole) and (traits.may_overlap or (is_summed and not traits.is_purged))
        """Whether all its present rows may hold a reading twice. A database's rows are as they are."""
        self.load()

    def load(self) -> None:
        """Take up the history as the store has it."""
        run = self.run
        # The history is written in a thread of its own, so its changes are taken apart from the step's.
        self.entries = Entries(
            {} if run.assignment.dry else self._context.host.load_state(run.node.id, Kind.HISTORY)
        )
        self.shelf = shelf_of(run, self.entries)
        gains_history = self.node.has_history and bool(self.entries.get(SUMMARY, {}).get("is_for_charts"))
        if gains_history and (
            self.node.inputs
            or self.node.is_shown
            or self.node.traits.drops_old_rows
            or is_followed(self.entries)
        ):
            # The source may not give these rows again.
            self.entries[SUMMARY] = self.entries[SUMMARY] | {"is_for_charts": False}
        elif gains_history:
            self.shelf.clear(but=BATCHES)  # These rows never had a place, so the source starts afresh.
        self.history = History(self.shelf, self._numbers, self._identity)
        self.present = PresentReadings(run, self._routes, self.history, self.table, gains_history)
        self.handover = Handover(run, self._context, self.history)
        self.batches = Batches(
            self.shelf,
            self._numbers,
            run.origins,
            run.assignment.run_id,
            self._started,
            self.node.has_history,
        )

    def keep(
        self, table: Table | None, provenance: Mapping[int, Provenance], ended: Sequence[Provenance]
    ) -> list[Change]:
        self._provenance |= provenance
        if self.node.has_history:
            return list(self._into_history(table, ended))
        if table is None:
            return []
        if self.node.traits.history and table.shape.time and not self.run.assignment.dry:
            self.present.chart(table, self._plain_answer if self.node.inputs else self._answer)
            if not self.gives_missed:
                self.present.note(table)
        return [Change(self._add_to_edition(table, self.gives_missed), table)]

    def show(self, table: Table, is_missed: bool = False) -> None:
        """Take some of the present rows, or else of an earlier run's, which the history has had."""
        if self.node.has_history and not is_missed:
            self.present.note(table)
        if self.node.is_shown:
            self._add_to_edition(table, is_missed)

    def _add_to_edition(self, table: Table, is_missed: bool) -> int:
        if self.is_compared and not is_missed:
            self._edition.add(table)
        is_kept = self.is_streamed and (len(table) or self._gives_all)
        return self.batches.add(table, is_missed=is_missed) if is_kept else 0

    @property
    def _gives_all(self) -> bool:
        return self.node.gives_all or self.node.is_shown

    def withdraw_deleted(self) -> list[Change]:
        """Call once all of the present rows have come."""
        changes = list(self._as_changes(self.present.withdraw_deleted(self.losses), None))
        return changes if self.node.has_history else []

    def withdraw(self, keys: pa.Table) -> list[Change]:
        return list(self._as_changes(self.history.withdraw(keys), None))

    def complete(self) -> None:
        """The step has given all that it has in this run."""
        self.losses.require_no_refusal()
        self.handover.end_reading()
        if (self.node.has_history and not self.node.is_shown) or not (self.is_streamed or self.is_compared):
            return
        digest = content_digest(self._edition.tables()) if self.is_compared else ""
        if not self.is_streamed:
            if digest == digest_of(self.batches.latest()):
                return
            for table in self._edition.tables():
                self.batches.add(table, is_table=True)
        if self._gives_all or self.is_compared:
            self.batches.complete(digest, is_table=not self.is_streamed)

    def record_repeat(self, rows: pa.Table) -> None:
        """Old rows that are given again count as the step's output, once in a run."""
        if not self.has_repeated:
            self.run.record(self.table(rows))

    def has_changed_since(self, change: int) -> bool:
        """Whether a table that old rows have met has been another one since, even if it was then put back."""
        former = self.batches.latest(change)
        later = set(map(digest_of, self.batches.editions(change)))
        return bool(former and later - {None, digest_of(former)})

    def as_of(self, change: int | None) -> Iterator[Table]:
        """The last complete edition."""
        return self.batches.read(self.batches.latest(change))

    def former_table(self, change: int) -> list[Table]:
        """In today's types where it fits them, since the readings that it meets may have been reread."""
        former, present = list(self.as_of(change)), next(self.as_of(None), None)
        if present is None or all(agree(table.data.schema, present.data.schema) for table in former):
            return former
        return [replace(table, data=in_types_that_fit(table.data, present.data.schema)) for table in former]

    def take_changes(self) -> Changes:
        changes = self.entries.take_changes()
        return Changes({(self.node.id, Kind.HISTORY, key): value for key, value in changes.items()})

    def report_findings(self) -> None:
        """Call once the source has been read."""
        history = self.history
        self.run.rejects.notice_edits(history.edited)
        for rows in history.outdated:
            self.run.rejects.add(
                self.table(rows), "a row that was read after it has the same key", outdated=True
            )
        if self._identity.names_key:
            self.run.problems.clear(REPEATED_IDS)
        elif history.moves.doubtful:
            self.run.problems.report(
                REPEATED_IDS,
                f"the id {history.moves.doubtful[0]} came again as another row, and both rows count",
                "If that is a correction, delete the earlier row from any upserted table, set the source's `key` "
                "to its id, and use `pipedeck reread NAME`. If they are two readings, dismiss this.",
            )
        if self._identity.names_series:
            self.run.problems.clear("files disagree")
        if history.disputes:
            ours, theirs = history.disputes[0]
            self.run.problems.report(
                "files disagree",
                f"{ours} and {theirs} disagree about most of the times that they share, and both are kept",
                "If they are from two loggers, tell them apart with `series`, or with a named part of `path` such "
                "as {station}.csv. If one corrects the other, set the source's `key` and use `pipedeck reread`.",
            )

    def tidy(self, places: Sequence[tuple[Route, Place]]) -> None:
        """With the saved place of each sink."""
        history, node, head = self.history, self.node, self._numbers.last_change
        rule = node.traits.history
        fed = [
            (route, place.change)
            for route, place in places
            if node in route.feeds and node not in route.tables
        ]
        delivered = min((change for _, change in fed), default=head)
        taken = min((change for route, change in fed if node not in route.histories), default=head)
        self.batches.trim(delivered, taken, [place.tables for route, place in places if node in route.tables])
        if not history.columns.names:
            return
        history.merge(SMALL_FILES, [change for _, change in fed])
        routes = [route for route, _ in places if node in route.histories]
        has_totals = any(route.has_totals for route in routes)
        history.note(is_needed=has_totals, **{IS_SUMMED: any(route.sums_up for route in routes)})
        history.note(mixes_series=any(route.sums_across(history.shape.series) for route in routes))
        delivered = min((change for route, change in fed if route in routes), default=head)
        expire(history, rule.keep if rule else None, delivered, self._started)
        if not has_totals and (rows := evict(history, delivered, self._started)):
            self.run.problems.report(
                HISTORY_FULL,
                f"the history is full, so the oldest {counted(rows, 'row')} of {self.node.id} were erased from it",
                "The targets have them. Give a source `keep`, or raise the setting history.size; then dismiss this.",
                rows,
            )

    def table(self, rows: pa.Table, like: Table | None = None) -> Table:
        """Rows of the history as steps take them. `like` has the columns that the source gives now."""
        rule = self.node.traits.history
        dropped = {name.casefold() for name in rule.drop} if rule else set()
        names = [name for name in own_columns(rows) if name.casefold() not in dropped]
        if like is not None:
            names = [name for name in names if name in like.columns or rows[name].null_count < len(rows)]
        times = rows[READ_AT] if self._context.tells_time or self._has_dates_ahead(rows) else None
        origins = self.run.origins.joined(rows[PLACE], rows[LINE], times)
        return Table(rows.select(names), origins, self.history.shape)

    def _has_dates_ahead(self, rows: pa.Table) -> bool:
        """A table of latest values then needs the times at which they were read."""
        time = self.history.shape.time
        if not self._meets_own_key or time not in rows.column_names:
            return False
        return bool(pc.any(are_ahead(ranks(rows[time]), ranks(rows[READ_AT]))).as_py())

    def _into_history(self, table: Table | None, ended: Sequence[Provenance]) -> Iterator[Change]:
        history = self.history
        if table is not None:
            table = self._without_delivered(table)
        taken = (
            []
            if table is None
            else list(history.take(table, self.run.origins, self._provenance_of, self._started))
        )
        for each in taken:
            self.losses.require_values(table, each.increment)
        taken += history.end(ended, self.losses.admits) if ended else ()
        yield from self._as_changes(taken, table)
        if table is not None and table.columns and not taken:
            yield Change(0, self.table(history.rows.nothing(), table))

    def _as_changes(self, taken: Iterable[Taken], table: Table | None) -> Iterator[Change]:
        history = self.history
        for each in taken:
            increment = each.increment
            if increment.before.num_rows:
                self._outdate_rejects(increment)
            for columns in filter(None, {tuple(find()) for find in self.rival_columns}):
                increment = with_rivals(history, increment, columns, each.is_late)
            before = self.table(increment.before, table) if increment.before.num_rows else None
            yield Change(each.change, self.table(increment.after, table), before)

    def _outdate_rejects(self, increment: Increment) -> None:
        keeper, nodes = self._context.rejects, self._context.assignment.nodes
        steps = [node for node in nodes if node.inputs and keeper.has_stored(node.id)]
        for withdrawn in withdrawn_from(steps, nodes, self.node.id, self.history, increment):
            keeper.notice_withdrawn(self.node.id, withdrawn)

    def _without_delivered(self, table: Table) -> Table:
        """Rows that the targets got before there was a history are kept, and go no further."""

        def provenance_of(place: int) -> Provenance:
            return replace(self._provenance_of(place), is_delivered=True)

        delivered, others = self.handover.split(table)
        if len(delivered):
            list(self.history.take(delivered, self.run.origins, provenance_of, self._started))
        return others

    def _provenance_of(self, place: int) -> Provenance:
        return self._provenance.get(place, self._answer)

    def expect(self, provenance: Provenance | None) -> None:
        """For the rows of every place that the step does not describe. None stands for the run's own answer."""
        self._answer = provenance or self._plain_answer


def histories_of(route: Route, feeds: Mapping[str, Feed]) -> dict[str, History]:
    return {node.id: feeds[node.id].history for node in route.histories}


def _is_kept_by_id(route: Route) -> bool:
    key = route.sink.traits.own_key
    return route.sink.traits.takes_corrections and bool(key) and all(map(ID_NAME.fullmatch, key))


def _identity_for(run: StepRun, routes: Sequence[Route]) -> Identity:
    fed = [
        route for route in routes if run.node in (route.histories if run.node.has_history else route.feeds)
    ]
    sinks = [route.sink.traits for route in fed]
    rule = run.node.traits.history
    fed_directly = (route.sink for route in fed if route.is_linear)
    identity = Identity(
        bool(rule and rule.names_series),
        ignored=rule.incidental if rule else (),
        keeps_versions=any(acts(sink) and not sink.traits.takes_corrections for sink in fed_directly),
        infers_key=all(route.sums_up or _is_kept_by_id(route) for route in fed),
        is_summed=any(route.sums_up for route in fed),
        names_key=bool(rule and rule.key),
    )
    if (rule and rule.key) or any(sink.relies_on_key for sink in sinks):
        return identity
    return replace(identity, also=tuple(name for sink in sinks for name in sink.own_key))
