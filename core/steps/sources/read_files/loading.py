"""Turns the pieces of many files into tables, and moves their positions with them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from core.connections.files.listing import File
from core.connections.files.storage import escaped
from core.engine.context import StepRun
from core.engine.running.rounds import ROUND_BYTES, ROUND_ROWS
from core.engine.step import Checkpoint
from core.errors import PipedeckError
from core.formats.grid.layout import STATION_COLUMNS
from core.formats.raw import RawRows, contiguous
from core.history.provenance import header_of
from core.intake.typed_source import Intake
from core.progress.files import FileProgress
from core.progress.positions import Positions
from core.sensors.readings import times_of, within
from core.steps.sources.read_files.additions import Piece
from core.steps.sources.read_files.scan import Scan
from core.steps.sources.read_files.settings import ReadFilesSettings
from core.tables.origins import LINE_BITS
from core.tables.table import Table, match_column

_MOST_PIECES = 1000


class Loading:
    def __init__(self, step: ReadFilesSettings, scan: Scan, progress: FileProgress, run: StepRun) -> None:
        self._step, self._scan, self._progress, self._run = step, scan, progress, run
        self._positions = Positions(run)
        self._defaults = {names_station: step.with_defaults(names_station) for names_station in (False, True)}
        self._intakes = {key: Intake(settings, run) for key, settings in self._defaults.items()}
        self._spans: dict[str, tuple[int, int, str]] = {}
        """By path: the first and last time read in this run, and the station."""
        self._described: set[str] = set()

    def tables(self, pieces: Iterable[Piece]) -> Iterator[Table | Checkpoint]:
        window = self._run.window
        for batch in _batches(pieces):
            batch = [piece for piece in batch if piece.file.path not in self._scan.failures]
            try:
                table = self._table([(piece.file, piece.rows) for piece in batch if piece.rows])
            except PipedeckError as error:
                self._scan.failures |= {piece.file.path: error for piece in batch}
                continue
            for piece in batch:
                self._describe_provenance(piece)
            parts = [] if table is None else _rounds(within(table, window) if window else table)
            for part in parts:
                self._positions.advance(part)
                if part is parts[-1]:
                    self._remember([piece for piece in batch if not piece.ends_rereading])
                yield part
            self._remember(batch)
            if ended := [piece.provenance for piece in batch if piece.ends_rereading]:
                yield Checkpoint(ended)

    def _describe_provenance(self, piece: Piece) -> None:
        if piece.rows:
            header = header_of(piece.rows.data.column_names, _station(piece.rows))
            self._run.provenance.describe(
                self._scan.place(piece.file.path), replace(piece.provenance, header=header)
            )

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
        """Note when each file's rows lie, so that a resync can pass the file over."""
        files = {
            self._run.origins.number(self._scan.place(file.path)) >> LINE_BITS: (file, rows)
            for file, rows in batch
        }
        runs = pc.run_end_encode(contiguous(pc.shift_right(table.origins, LINE_BITS)))
        times, start = times_of(table), 0
        for index, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
            file, rows = files[index]
            first, last = pc.min_max(times[start:end]).as_py().values()
            known = self._spans.get(file.path, (first, last))
            self._spans[file.path], start = (min(first, known[0]), max(last, known[1]), _station(rows)), end

    def _remember(self, batch: Sequence[Piece]) -> None:
        for path, position in {piece.file.path: piece.position for piece in batch if piece.position}.items():
            if path in self._spans:
                first, last, station = self._spans[path]
                first, last = min(first, position.first or first), max(last, position.last or last)
                position = replace(position, first=first, last=last, station=station)
            self._progress.save(path, position)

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
