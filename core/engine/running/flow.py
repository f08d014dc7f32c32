"""Moves tables through the graph. Each step has one turn, in an order in which its inputs come first."""

from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, closing
from typing import TypeVar

from core.engine.assignment import Node
from core.engine.context import RunContext, StepRun
from core.engine.records.links import save_links
from core.engine.records.recording import Recorder, Stream, scrubbed
from core.engine.reports import StepStatus
from core.engine.running.delivery import Delivery
from core.engine.running.rounds import ReadAhead, Round
from core.engine.state import Kind
from core.engine.step import Checkpoint, Source, Stage, Step, Target
from core.tables.spool import Spool, narrowed
from core.tables.table import Table
from core.words import counted

Piece = TypeVar("Piece")


class _Station:
    """A step, with what the flow keeps for it."""

    def __init__(self, node: Node, context: RunContext) -> None:
        assignment = context.assignment
        self.node = node
        self.run = StepRun(node, context)
        self.stage = Stage()
        self.readers: list[_Station] = []
        self.source = node.step if isinstance(node.step, Source) and not node.wires else None
        self.held = {each.step: each for each in node.inputs if each.is_held}
        kept = node.wires if node.after else self.held
        self.spools = {wire: Spool(wire, assignment.scratch / "spools") for wire in kept}
        self.writes = isinstance(node.step, Target) and not assignment.dry
        self.publishes_at_finish = self.finished = self.has_retried = False
        self.recorder = Recorder(
            assignment.folder, node.id, Stream.OUTPUT, context.scrubber, assignment.recorded_rows
        )


class Flow:
    def __init__(self, context: RunContext, delivery: Delivery, cleanup: ExitStack) -> None:
        self._context, self._delivery, self._cleanup = context, delivery, cleanup
        self._stations = {node.id: _Station(node, context) for node in context.assignment.nodes}
        for station in self._stations.values():
            for wire in station.node.wires:
                self._stations[wire].readers.append(station)

    def run(self) -> None:
        links = {
            node.id: {each.step: each.link for each in node.inputs} for node in self._context.assignment.nodes
        }
        save_links(self._context.assignment.folder, links)
        for station in self._stations.values():
            if not station.node.after:
                self._start(station)
        self._retry_rejects()
        for station in self._stations.values():
            self._take_turn(station)
        self._delivery.publish()
        self._save(everything=True)

    def _start(self, station: _Station) -> None:
        step = station.node.step
        if station.source or (isinstance(step, Target) and not station.writes):
            return
        with self._context.working(station.run.node, station.run.log.report):
            if isinstance(step, Target):
                writer = step.open(station.run)
                station.publishes_at_finish = writer.publishes_at_finish
                self._delivery.add_target(station.run, writer)
            elif isinstance(step, Step):
                station.stage = step.start(station.run)
                self._cleanup.callback(station.stage.close)
        station.run.log.report.status = StepStatus.WAITING

    def _retry_rejects(self) -> None:
        """They go first, so that a newer row from the source wins."""
        if self._context.assignment.dry or self._context.assignment.window:
            return
        due = self._context.rejects.due_for_retry()
        for step, station in self._stations.items():
            for path in due.get(step, ()):
                self._retry(
                    station, self._context.rejects.rows_to_retry(path, self._context.assignment.workspace)
                )
                self._delivery.forget_rejects(step, path)

    def _retry(self, station: _Station, rejects: Table) -> None:
        if self._rereads(station) or not len(rejects):
            return
        station.run.log.info(f"trying {counted(len(rejects), 'reject')} again")
        if source := station.source:
            self._send_all(station, lambda: source.retry(rejects, station.run))
            self._delivery.remember(station.node.id, station.run.state.take_changes())
        elif station.node.wires:
            self._receive(station, station.node.wires[0], rejects)
            station.has_retried = True

    def _rereads(self, station: _Station) -> bool:
        """Whether all of the step's rows come again anyway, so that a retry would double them."""
        inputs = [self._stations[wire] for wire in station.node.wires]
        return station.node.whole or (bool(inputs) and all(map(self._rereads, inputs)))

    def _take_turn(self, station: _Station) -> None:
        if station.node.after:
            self._delivery.publish(only=set(station.node.after))
            self._start(station)
        if station.source:
            self._read(station, station.source)
        else:
            self._finish(station)
        station.finished = True
        self._save()
        station.run.log.report.status = StepStatus.SUCCEEDED

    def _read(self, station: _Station, source: Source) -> None:
        if station.run.window and not station.node.traits.has_window:
            station.run.log.info("left out: it cannot be asked for a time window")
            return
        with closing(ReadAhead(_pieces(source, station.run, self._context))) as rounds:
            try:
                for current in rounds:
                    if current.table is not None:
                        self._context.rejects.notice(station.node.id, current.table)
                        self._pass_on(station, current.table)
                    self._delivery.remember(station.node.id, current.changes)
                    self._save()
                    self._context.check_stop()
            except BaseException:
                self._context.ending.set()  # The source may be in a long wait.
                raise

    def _finish(self, station: _Station) -> None:
        for wire in station.spools.keys() - station.held:
            for table in station.spools[wire].tables():
                self._process(station, table)
                self._save()
        held = {wire: station.spools[wire] for wire in station.held}
        for spool in held.values() if len(held) > 1 else ():
            spool.keep_columns(station.run.state[Kind.COLUMNS])
        for table in _worked(station.run, self._context, lambda: station.stage.finish(held)):
            self._send(station, table)
            self._save()
            self._context.check_stop()
        for spool in station.spools.values():
            spool.clear()

    def _send_all(self, station: _Station, produce: Callable[[], Iterable[Table]]) -> None:
        for table in _worked(station.run, self._context, produce):
            self._send(station, table)

    def _send(self, station: _Station, table: Table) -> None:
        station.run.log.report.rows_out += len(table)
        self._pass_on(station, table)

    def _pass_on(self, station: _Station, table: Table) -> None:
        station.recorder.add(table)
        for reader in station.readers:
            self._receive(reader, station.node.id, self._without_retried(reader, table))

    def _without_retried(self, station: _Station, table: Table) -> Table:
        """A source that gives everything on each run also gives the rows that the step has just tried again."""
        if not (station.has_retried and len(table)):
            return table
        return table.filter(
            self._context.rejects.not_retried(station.node.id, scrubbed(table, station.run.secrets.scrubber))
        )

    def _receive(self, station: _Station, wire: str, table: Table) -> None:
        station.run.log.report.rows_in += len(table)
        if wire in station.spools:
            with self._context.working(station.run.node, station.run.log.report):
                uses = station.held[wire].uses if wire in station.held else None
                station.spools[wire].add(narrowed(table, uses or ()))
        else:
            self._process(station, table)

    def _process(self, station: _Station, table: Table) -> None:
        self._context.rejects.notice(station.node.id, table)
        if station.writes:
            self._delivery.queue(station.run, table)
            if station.readers:
                self._delivery.write()
        self._send_all(station, lambda: station.stage.receive(table))

    def _save(self, everything: bool = False) -> None:
        self._delivery.write()
        for step, station in self._stations.items():
            if not station.source:  # A source is ahead, so its changes travel with its rounds.
                self._delivery.remember(step, station.run.state.take_changes())
        self._delivery.save(set() if everything else self._waiting())

    def _waiting(self) -> set[str]:
        """The steps whose rows may still lie in a spool or in an unpublished target."""
        waiting: set[str] = set()
        for step, station in reversed(self._stations.items()):
            later = any(step in reader.spools or reader.node.id in waiting for reader in station.readers)
            if later or station.publishes_at_finish or (station.spools and not station.finished):
                waiting.add(step)
        return waiting


def _worked(
    run: StepRun, context: RunContext, produce: Callable[[], Iterable[Piece]]
) -> Generator[Piece, None, None]:
    """The step's tables, with only the time that it takes to make them counted as its own."""
    with context.working(run.node, run.log.report):
        tables = iter(produce())
    while True:
        with context.working(run.node, run.log.report):
            table = next(tables, None)
        if table is None:
            return
        yield table


def _pieces(source: Source, run: StepRun, context: RunContext) -> Generator[Round, None, None]:
    limit = run.assignment.row_limit
    for table in _worked(run, context, lambda: source.read(run)):
        if isinstance(table, Checkpoint):
            yield Round(None, run.state.take_changes())
            continue
        piece = table if limit is None else table.slice(0, limit - run.log.report.rows_out)
        run.log.report.rows_out += len(piece)
        yield Round(piece, run.state.take_changes())
        if run.log.report.rows_out == limit:
            return
    yield Round(None, run.state.take_changes())
