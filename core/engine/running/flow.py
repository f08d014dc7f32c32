"""Moves tables along some routes, from their feeds to their sinks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Protocol

import pyarrow.compute as pc

from core.engine.assignment import Node
from core.engine.context import RunContext, StepRun
from core.engine.expectations.gate import is_counted
from core.engine.reports import StepStatus
from core.engine.running.routes import Route
from core.engine.state import Kind
from core.engine.step import Stage, Step, Target
from core.engine.traits import Input
from core.history.removed_rows import Eras
from core.sensors.units import ignored_unit_columns
from core.tables.census import Census
from core.tables.spool import Spool, narrowed
from core.tables.table import Table


class Outlet(Protocol):
    @property
    def route(self) -> Route: ...

    @property
    def is_halted(self) -> bool: ...

    def receive(self, table: Table) -> None: ...


class _Station:
    """A step, with what the flow keeps for it."""

    def __init__(self, node: Node, run: StepRun) -> None:
        self.node, self.run = node, run
        self.stage: Stage | None = None
        self.earlier_stages: dict[int, Stage] = {}
        """By era, for the readings that still match rows which have been removed from the step's table."""
        self.eras: Eras | None = None
        self.inputs = {each.step: each for each in node.inputs if each.is_held}
        self.spools = {wire: Spool(wire, run.assignment.scratch / "spools") for wire in self.inputs}
        self.outlets: list[Outlet] = []
        """Those that depend on it."""
        self.is_recounting = False

    def count(self, wire: str, table: Table) -> None:
        sinks = {outlet.route.sink.id for outlet in self.outlets}
        rows = wire, len(table), pc.min(table.origins).as_py(), pc.sum(table.origins).as_py()
        self.is_recounting = self.run.log.has_counted(rows, sinks)
        if not self.is_recounting:
            self.run.log.report.rows_in += len(table)


class Flow:
    """A step that fails is noted in the context, and stops only the outlets that depend on it."""

    def __init__(self, context: RunContext, runs: Mapping[str, StepRun], outlets: Sequence[Outlet]) -> None:
        self._context, self._cleanup = context, ExitStack()
        self._stations: dict[str, _Station] = {}
        self._readers: defaultdict[str, list[_Station]] = defaultdict(list)
        self._outlets: defaultdict[str, list[Outlet]] = defaultdict(list)
        self.saved_tables: dict[tuple[str, str], list[Table]] | None = None
        """If set, it gets the tables that joins are given, by step and wire."""
        self.former_tables: dict[tuple[str, str], list[Table]] = {}
        """Such tables from before an edit. Their rows still match where the edit has removed a key."""
        self._nodes = {node.id: node for each in outlets for node in (*each.route.feeds, *each.route.inner)}
        """As the sinks see them."""
        inner = [(outlet, set(outlet.route.inner)) for outlet in outlets]
        for node in context.assignment.nodes:
            if dependent := [outlet for outlet, steps in inner if node in steps]:
                node, run = self._nodes[node.id], runs[node.id]
                is_beside = node.gives_all and not run.node.gives_all
                self._stations[node.id] = station = _Station(node, run.beside(node) if is_beside else run)
                station.outlets = dependent
                for wire in node.wires:
                    self._readers[wire].append(station)
        self.censuses: dict[str, Census] = {}
        """What each step that is counted has given."""
        for outlet in outlets:
            route = outlet.route
            self._outlets[route.inlet].append(outlet)
            self.censuses |= {node.id: Census() for node in (*route.feeds, *route.inner) if is_counted(node)}
            if is_counted(route.sink):
                self.censuses[route.inlet] = Census()

    def start(self) -> None:
        """Start every step now, so that one which cannot start fails even when no row comes."""
        for station in self._stations.values():
            with self._context.sparing_others(station.node.id):
                self._stage(station)

    def give(self, step: str, table: Table) -> None:
        """Pass on a table that this step has given."""
        if step in self.censuses:
            self.censuses[step].add(table.data)
        for outlet in self._outlets[step]:
            if not outlet.is_halted:
                outlet.receive(table)
        for reader in self._readers[step]:
            self.receive(reader.node.id, step, table)

    def receive(self, step: str, wire: str, table: Table) -> None:
        station = self._stations[step]
        if isinstance(station.node.step, Target):
            self.give(step, table)
        elif self._is_wanted(station):
            with self._context.sparing_others(step):
                self._take(station, wire, station.run.rejects.without_retried(table))

    def finish(self, only: str | None = None) -> None:
        """Have each step, or just one, give the rest of its rows."""
        for step, station in self._stations.items():
            if (
                only in (None, step)
                and self._is_wanted(station)
                and not isinstance(station.node.step, Target)
            ):
                with self._context.sparing_others(step):
                    self._finish(station)

    def close(self) -> None:
        self._cleanup.close()

    def _is_wanted(self, station: _Station) -> bool:
        has_failed = station.node.id in self._context.failures
        return not (has_failed or all(outlet.is_halted for outlet in station.outlets))

    def _stage(self, station: _Station) -> Stage:
        step = station.node.step
        if station.stage is None and isinstance(step, Step) and not isinstance(step, Target):
            with self._context.working(station.run):
                station.stage = step.start(station.run)
            self._cleanup.callback(station.stage.close)
            station.run.log.report.status = StepStatus.WAITING
            if station.run.removed and (reference := station.run.reference) is not None:
                station.eras = station.run.removed.eras(reference, reference.shape.key)
        return station.stage or Stage()

    def _take(self, station: _Station, wire: str, table: Table) -> None:
        station.count(wire, table)
        if wire in station.spools:
            with self._context.working(station.run):
                station.spools[wire].add(narrowed(table, _used(station.inputs[wire], table)))
        else:
            station.run.rejects.notice(table)
            self._stage(station)
            self._send(station, self._context.worked(station.run, partial(self._received, station, table)))

    def _received(self, station: _Station, table: Table) -> Iterator[Table]:
        run, eras = station.run, station.eras
        if eras is None:
            yield from self._stage(station).receive(table)
            return
        for era, rows in eras.split(table, run.read_times(table)):
            if era != eras.last and era not in station.earlier_stages:
                assert isinstance(station.node.step, Step)
                present, run.reference = run.reference, eras.table(era)
                try:
                    station.earlier_stages[era] = station.node.step.start(run)
                finally:
                    run.reference = present
                self._cleanup.callback(station.earlier_stages[era].close)
            yield from station.earlier_stages.get(era, self._stage(station)).receive(rows)

    def _finish(self, station: _Station) -> None:
        if len(station.spools) > 1:
            for wire, spool in station.spools.items():
                spool.keep_columns(station.run.state[Kind.COLUMNS])
                self._keep_removed_rows(station, wire, spool)
        for spools in self._by_era(station):
            self._send(
                station, self._context.worked(station.run, partial(self._stage(station).finish, spools))
            )
            for spool in spools.values():
                spool.clear()
        station.run.log.report.status = StepStatus.SUCCEEDED

    def _keep_removed_rows(self, station: _Station, wire: str, spool: Spool) -> None:
        """A row that is removed from a table applies only to new readings, so old ones keep their match."""
        columns = station.inputs[wire].columns
        if not (columns and spool.columns and self._nodes[wire].gives_all):
            return
        if self.saved_tables is not None:
            self.saved_tables[station.node.id, wire] = list(spool.tables())
        former, removed = self.former_tables.get((station.node.id, wire)), station.run.removed
        if former and removed is not None:
            present = Table.concat(list(spool.tables()))
            spool.add(removed.note(Table.concat(former), present, spool.find(columns)))

    def _by_era(self, station: _Station) -> Iterator[dict[str, Spool]]:
        """The step's inputs: all at once, or the readings of each era with the table that they match."""
        run, spools = station.run, station.spools
        tables = [wire for wire in spools if self._nodes[wire].gives_all]
        readings = [wire for wire in spools if wire not in tables and station.inputs[wire].is_independent]
        if not (run.removed and len(tables) == len(readings) == 1 and spools[readings[0]].rows):
            yield spools
            return
        table, rows = spools[tables[0]], spools[readings[0]]
        if not (table.columns and (key := table.find(station.inputs[table.step].columns))):
            yield spools
            return
        eras = run.removed.eras(Table.concat(list(table.tables())), key)
        folder = run.assignment.scratch / "spools"
        inputs: defaultdict[int, dict[str, Spool]] = defaultdict(
            lambda: {wire: Spool(wire, folder) for wire in spools}
        )
        for each in filter(len, rows.tables()):
            for era, part in eras.split(each, run.read_times(each)):
                inputs[era][rows.step].add(part)
        rows.clear()
        table.clear()
        for era in sorted(inputs):
            inputs[era][table.step].add(eras.table(era))
            yield inputs[era]

    def _send(self, station: _Station, tables: Iterable[Table]) -> None:
        station.run.log.is_recounting = station.is_recounting
        for table in tables:
            if not station.is_recounting:
                station.run.record(table)
            self.give(station.node.id, table)
            self._context.check_stop()
            if not self._is_wanted(station):
                return


def _used(wire: Input, table: Table) -> tuple[str, ...]:
    """Empty if the step may look at any column."""
    if wire.uses is None:
        return ()
    if wire.minds_units and (units := ignored_unit_columns(table.data.schema, table.shape, wire.uses)):
        return (*wire.uses, *units, *table.shape.key, *table.shape.series, str(table.shape.time))
    return (*wire.uses, table.shape.time) if wire.is_by_time and table.shape.time else wire.uses
