"""Turns the pieces of many files into tables, and moves the ledger with them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from core.connections.files.listing import File, part_names
from core.connections.files.storage import escaped
from core.engine.context import StepRun
from core.engine.records.origins import LINE_BITS
from core.engine.running.rounds import ROUND_BYTES, ROUND_ROWS
from core.errors import PipedeckError
from core.formats.grid.layout import STATION_COLUMNS
from core.formats.raw import RawRows, contiguous
from core.intake.typed_source import Intake
from core.progress.files import FileProgress
from core.progress.positions import Positions
from core.sensors.readings import times_of, within
from core.steps.sources.read_files.additions import Piece
from core.steps.sources.read_files.clashes import Clashes, Span
from core.steps.sources.read_files.scan import Scan
from core.steps.sources.read_files.settings import ReadFilesSettings
from core.tables.table import Table, match_column

_MOST_PIECES = 1000


class Loading:
    def __init__(self, step: ReadFilesSettings, scan: Scan, ledger: FileProgress, run: StepRun) -> None:
        self._step, self._scan, self._ledger, self._run = step, scan, ledger, run
        self._positions = Positions(run)
        self._defaults = {names_station: step.with_defaults(names_station) for names_station in (False, True)}
        self._intakes = {key: Intake(settings, run) for key, settings in self._defaults.items()}
        self._lacks_series = not (step.series or part_names(step.path))
        self._spans: dict[str, Span] = {}
        self._described: set[str] = set()

    def tables(self, pieces: Iterable[Piece]) -> Iterator[Table]:
        for batch in _batches(pieces):
            batch = [piece for piece in batch if piece.file.path not in self._scan.failures]
            try:
                table = self._table([(piece.file, piece.rows) for piece in batch if piece.rows])
            except PipedeckError as error:
                self._scan.failures |= {piece.file.path: error for piece in batch}
                continue
            parts = (
                []
                if table is None
                else _rounds(within(table, self._run.window) if self._run.window else table)
            )
            for part in parts:
                self._positions.advance(part)
                if part is parts[-1]:
                    self._remember(batch)
                yield part
            if not parts:
                self._remember(batch)

    def _table(self, batch: Sequence[tuple[File, RawRows]]) -> Table | None:
        if not batch:
            return None
        file, first = batch[0]
        self._describe(file, first)
        places = [self._scan.place(file.path) for file, _ in batch]
        origins = [
            self._run.origins.of_lines(place, rows.lines)
            for place, (_, rows) in zip(places, batch, strict=True)
        ]
        intake = self._intake(first)
        try:
            data = pa.concat_tables([self._labelled(*each) for each in batch])
            table = intake.type(
                data.combine_chunks(), pa.concat_arrays(list(map(contiguous, origins))), first.hints
            )
        except PipedeckError as error:
            others = f" and {len(set(places)) - 1} more" * (len(set(places)) > 1)
            raise PipedeckError(f"{places[0]}{others}: {error.message}", error.hint) from error
        if table.shape.time:
            self._note_spans(table, batch)
        for place, (_, rows) in zip(places, batch, strict=True):
            intake.reject_lines(rows.bad_lines, place)
        return table

    def _intake(self, rows: RawRows) -> Intake:
        return self._intakes[bool(_station(rows))]

    def _labelled(self, file: File, rows: RawRows) -> pa.Table:
        """The rows, with what their file's path and header say about all of them."""
        labels, data = {name: escaped(part) for name, part in file.parts.items()}, rows.data
        if self._step.file_column:
            labels[self._step.file_column] = self._scan.place(file.path)
        if clash := next((name for name in labels if match_column(name, data.column_names)), None):
            raise PipedeckError(
                f"It has a column {clash} of its own.", "Use another name in `path` or `file_column`."
            )
        for name, value in labels.items():
            data = data.append_column(name, pa.repeat(pa.scalar(value, pa.string()), data.num_rows))
        return self._intake(rows).labelled(replace(rows, data=data))

    def _note_spans(self, table: Table, batch: Sequence[tuple[File, RawRows]]) -> None:
        """Note when each file's rows lie, and check them against other files unless a series is named."""
        files = {
            self._run.origins.number(self._scan.place(file.path)) >> LINE_BITS: (file, rows)
            for file, rows in batch
        }
        runs = pc.run_end_encode(contiguous(pc.shift_right(table.origins, LINE_BITS)))
        times, start = times_of(table), 0
        for index, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
            file, rows = files[index]
            span = Span.of(times[start:end], _station(rows))
            if self._lacks_series:
                self._clashes.check(file.path, table.slice(start, end - start), span, self._step.file_column)
            self._spans[file.path], start = span.joined(self._spans.get(file.path)), end

    @cached_property
    def _clashes(self) -> Clashes:
        entries = {path: self._ledger.get(path) for path in self._scan.files}
        spans = {
            path: Span(e.first, e.last, e.station) for path, e in entries.items() if e and e.first and e.last
        }
        return Clashes(spans, self._reread, self._run)

    def _reread(self, path: str) -> Iterator[Table]:
        if file := self._scan.files.get(path):
            with self._scan.open(file) as document:
                for rows in document.read():
                    yield self._intake(rows).look(replace(rows, data=self._labelled(file, rows)))

    def _remember(self, batch: Sequence[Piece]) -> None:
        for path, entry in {piece.file.path: piece.entry for piece in batch if piece.entry}.items():
            if span := self._spans.get(path):
                span = span.joined(Span(entry.first, entry.last, "") if entry.first and entry.last else None)
                entry = replace(entry, first=span.first, last=span.last, station=span.station)
            self._ledger.save(path, entry)

    def _describe(self, file: File, rows: RawRows) -> None:
        facts = ", ".join(f"{key.replace('_', ' ')} {value!r}" for key, value in rows.layout.items() if value)
        if facts and facts not in self._described and len(self._described) < 5:
            self._described.add(facts)
            self._run.log.info(f"{self._scan.place(file.path)}: {facts}")


def _station(rows: RawRows) -> str:
    return "/".join(rows.layout[name] for name in STATION_COLUMNS if name in rows.layout)


def _batches(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    """Small files with the same columns are typed together: it is faster, and gives more to decide dates by."""
    batch: list[Piece] = []
    kind, fill = None, 0.0
    for piece in pieces:
        if rows := piece.rows:
            own_kind = (rows.data.schema, rows.hints, bool(_station(rows)))
            if kind is not None and own_kind != kind:
                yield batch
                batch, fill = [], 0.0
            kind = own_kind
            fill += max(rows.data.num_rows / ROUND_ROWS, rows.data.get_total_buffer_size() / ROUND_BYTES)
        batch.append(piece)
        if fill > 0.5 or len(batch) >= _MOST_PIECES:
            yield batch
            batch, kind, fill = [], None, 0.0
    yield batch


def _rounds(table: Table) -> list[Table]:
    if len(table) <= ROUND_ROWS:
        return [table]
    return [table.slice(start, ROUND_ROWS) for start in range(0, len(table), ROUND_ROWS)]
