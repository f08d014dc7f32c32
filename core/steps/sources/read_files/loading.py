"""Turns the pieces of many files into tables, and moves their positions with them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from core.connections.files.listing import File
from core.connections.files.storage import escaped
from core.engine.context import StepRun
from core.engine.running.rounds import FIRST_ROUND, ROUND_ROWS, share_of_round
from core.engine.step import Checkpoint
from core.errors import PipedeckError
from core.formats.text.shares import Share, joined
from core.history.provenance import header_of
from core.intake.labels import label_columns
from core.intake.typed_source import Intake
from core.progress.files import FileProgress
from core.progress.positions import Positions
from core.sensors.readings import times_of, within
from core.steps.sources.read_files.additions import Piece
from core.steps.sources.read_files.batching import FileRows, alike_groups, batches, contents_of
from core.steps.sources.read_files.scan import Scan
from core.steps.sources.read_files.settings import ReadFilesSettings
from core.tables.arrays import contiguous, owners_of
from core.tables.origins import LINE_BITS
from core.tables.schemas import conform, merge_schemas
from core.tables.series import extremes_by
from core.tables.table import Table, match_column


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
        window, failures = self._run.window, self._scan.failures
        for number, batch in enumerate(batches(pieces)):
            contents = contents_of([piece for piece in batch if piece.file.path not in failures])
            table = self._joined(contents)
            for content in contents:
                self._describe_provenance(content)
            batch = [piece for piece in batch if piece.file.path not in failures]
            parts = [] if table is None else _rounds(within(table, window) if window else table, not number)
            for part in parts:
                self._positions.advance(part)
                if part is parts[-1]:
                    self._remember([piece for piece in batch if not piece.ends_rereading])
                yield part
            ended = [piece.provenance for piece in batch if piece.ends_rereading]
            if ended or not parts:
                self._remember(batch)
            if ended:
                yield Checkpoint(ended)

    def _describe_provenance(self, content: FileRows) -> None:
        if content.file.path not in self._scan.failures:
            provenance = replace(content.provenance, header=header_of(content.names, content.station))
            self._run.provenance.describe(self._scan.place(content.file.path), provenance)

    def _joined(self, contents: Sequence[FileRows]) -> Table | None:
        """The rows in the order of their files, since a later file corrects an earlier one."""
        numbers = self._run.origins.numbers([self._scan.place(each.file.path) for each in contents])
        tables = []
        for group in alike_groups(contents):
            try:
                tables.append(self._table(group))
            except PipedeckError as error:
                self._scan.failures |= {each.file.path: error for each in group}
        if len(tables) < 2:
            return next(iter(tables), None)
        schema = reduce(merge_schemas, (table.data.schema for table in reversed(tables)))
        whole = Table.concat([replace(table, data=conform(table.data, schema)) for table in tables])
        files = pc.shift_right(pa.array(numbers, pa.int64()), LINE_BITS)
        return whole.take(pc.sort_indices(pc.index_in(pc.shift_right(whole.origins, LINE_BITS), files)))

    def _table(self, group: Sequence[FileRows]) -> Table:
        first = group[0]
        self._describe(first.file, first.rows)
        places = [self._scan.place(each.file.path) for each in group]
        numbers = self._run.origins.numbers(places)
        for number, each in zip(numbers, group, strict=True):
            self._run.provenance.announce(number, each.provenance)
        owners = owners_of([len(each.rows.lines) for each in group])
        lines = pa.concat_arrays([contiguous(each.rows.lines) for each in group])
        origins = pc.add(pa.array(numbers, pa.int64()).take(owners), lines)
        intake = self._intakes[bool(group[0].station)]
        try:
            data = joined([each.rows for each in group])
            for name, values in self._labels(group, places).items():
                data = data.append_column(name, pa.array(values, pa.string()).take(owners))
            table = intake.type(data, origins, first.rows.hints)
        except PipedeckError as error:
            others = f" and {len(set(places)) - 1} more" if len(set(places)) > 1 else ""
            raise PipedeckError(f"{places[0]}{others}: {error.message}", error.hint) from error
        if table.shape.time:
            self._note_spans(table, dict(zip(numbers, group, strict=True)))
        for place, each in zip(places, group, strict=True):
            intake.reject_lines(each.rows.bad_lines, place)
        return table

    def _labels(self, group: Sequence[FileRows], places: list[str]) -> dict[str, list[str]]:
        """By column, what each file's path and header say about all of its rows."""
        first = group[0]
        labels = {name: [escaped(each.file.parts[name]) for each in group] for name in first.file.parts}
        if self._step.file_column:
            labels[self._step.file_column] = places
        if clash := next((name for name in labels if match_column(name, first.names)), None):
            raise PipedeckError(
                f"It has a column {clash} of its own.", "Use another name in `path` or `file_column`."
            )
        settings = self._defaults[bool(first.station)]
        wanted = [*settings.series, *settings.carry]
        for name, label in label_columns(first.rows.alone(), wanted, [*first.names, *labels]).items():
            labels[name] = [each.rows.labels[label] for each in group]
        return labels

    def _note_spans(self, table: Table, by_number: Mapping[int, FileRows]) -> None:
        """Note when each file's rows lie, so that a resync can pass the file over."""
        times = pa.table({"file": pc.shift_right(table.origins, LINE_BITS), "time": times_of(table)})
        for index, first, last in extremes_by(times, "file", "time"):
            content = by_number[index << LINE_BITS]
            known = self._spans.get(content.file.path, (first, last))
            self._spans[content.file.path] = (min(first, known[0]), max(last, known[1]), content.station)

    def _remember(self, batch: Sequence[Piece]) -> None:
        for path, position in {piece.file.path: piece.position for piece in batch if piece.position}.items():
            if path in self._spans:
                first, last, station = self._spans[path]
                first, last = min(first, position.first or first), max(last, position.last or last)
                position = position._replace(first=first, last=last, station=station)
            self._progress.save(path, position)

    def _describe(self, file: File, rows: Share) -> None:
        facts = ", ".join(f"{key.replace('_', ' ')} {value!r}" for key, value in rows.layout.items() if value)
        if facts and facts not in self._described and len(self._described) < 5:
            self._described.add(facts)
            self._run.log.info(f"{self._scan.place(file.path)}: {facts}")


def _rounds(table: Table, is_first: bool) -> list[Table]:
    cuts = list(range(0, len(table), ROUND_ROWS)) or [0]
    if is_first and (share := share_of_round(table)) > 2 * FIRST_ROUND:
        cuts.insert(1, math.ceil(len(table) * FIRST_ROUND / share))
    return [table.slice(start, end - start) for start, end in pairwise([*cuts, len(table)])]
