"""Reads one file as `read_files` would, and gathers what `peek` and `new` need while it goes by."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from core.connections.files.listing import File, find_files, part_names
from core.connections.files.storage import Storage
from core.engine.file_steps import Sampled
from core.errors import NotFound, PipedeckError
from core.formats.grid.layout import STATION_COLUMNS
from core.formats.headings import split_heading
from core.formats.raw import Hints, RawRows
from core.formats.reader import open_document
from core.formats.settings import ReaderSettings
from core.formats.text.lines import QUIET_SECONDS
from core.formats.values.columns import as_text
from core.intake.conversion import Converted, Converter
from core.intake.labels import labelled
from core.intake.memory import ColumnMemory
from core.intake.naming import name_columns
from core.intake.settings import TypeSettings
from core.intake.suggestions import MissingValues
from core.intake.time_choice import TimeChoice, likely_time
from core.intake.timing import Sequencing, time_columns
from core.pipelines.problems import InvalidPipeline, problems_in
from core.steps.catalog import step_with
from core.tables.schemas import stacked
from core.tables.table import Shape, Table
from core.templates import as_json
from core.workspace import Workspace

SHOWN_REJECTS = 10
_KEPT_ROWS = 200_000


@dataclass(frozen=True)
class RejectedLine:
    line: int
    reason: str


@dataclass(frozen=True, order=True)
class Moment:
    micros: int
    written: str


@dataclass
class FileSample:
    format: str
    limit: int | None
    layout: Mapping[str, Any] = field(default_factory=dict)
    labels: list[Mapping[str, str]] = field(default_factory=list)
    """Of each batch. Those of an archive's files may differ."""
    hints: Hints = field(default_factory=Hints)
    kept: list[pa.Table] = field(default_factory=list)
    """The first sound rows."""
    schema: pa.Schema = field(default_factory=lambda: pa.schema([]))
    memory: dict[str, Any] = field(default_factory=dict)
    time: str | None = None
    zone: str | None = None
    zone_source: str = ""
    ends: list[Moment] = field(default_factory=list)
    """The earliest and the latest time of each batch."""
    count: int = 0
    rejected: int = 0
    waits: bool = False
    rows: list[dict[str, Any]] = field(default_factory=list)
    rejects: list[RejectedLine] = field(default_factory=list)
    filled: dict[str, int] = field(default_factory=dict)
    missing: MissingValues = field(default_factory=MissingValues)

    @property
    def first_rows(self) -> pa.Table:
        return (
            stacked([Table.unpack(rows, Shape()) for rows in self.kept]).data if self.kept else pa.table({})
        )

    def add(self, raw: RawRows, converted: Converted, time: list[str]) -> None:
        data, written = converted.data, converted.written
        self.missing.add(converted)
        self.rejected += len(raw.bad_lines)
        self.rejects += [RejectedLine(bad.line, bad.reason) for bad in raw.bad_lines[:SHOWN_REJECTS]]
        if (reasons := converted.reasons) is not None:
            faulty = pc.indices_nonzero(pc.is_valid(reasons))
            self.rejected += len(faulty)
            lines, shown = (each.take(faulty[:SHOWN_REJECTS]).to_pylist() for each in (raw.lines, reasons))
            self.rejects += map(RejectedLine, lines, shown)
            data, written = data.filter(pc.is_null(reasons)), written.filter(pc.is_null(reasons))
        if not self.count:
            self.layout, self.hints = raw.layout, raw.hints
        if self.count < _KEPT_ROWS:
            self.kept.append(data)
        if converted.timed and converted.shape.time and len(data):
            self.zone, self.zone_source = converted.timed.zone, converted.timed.zone_source
            self._add_ends(
                data[converted.shape.time], written.select(time_columns(time, written.column_names))
            )
        self.labels.append(raw.labels)
        self.schema, self.time, self.count = data.schema, converted.shape.time, self.count + len(data)
        for name, column in zip(data.column_names, data.columns, strict=True):
            self.filled[name] = self.filled.get(name, 0) + len(column) - column.null_count
        self.rows += as_json(data[: None if self.limit is None else self.limit - len(self.rows)].to_pylist())

    def _add_ends(self, instants: pa.ChunkedArray, written: pa.Table) -> None:
        micros = instants.cast(pa.int64())
        for end in pc.min_max(micros).as_py().values():
            row = written.slice(pc.index(micros, end).as_py(), 1)
            self.ends.append(Moment(end, " ".join(str(as_text(part)[0]) for part in row.columns)))


class Sampler:
    def __init__(self, workspace: Workspace, path: Path) -> None:
        self._workspace, self._path = workspace, path
        self.files = _files(path)
        """The newest that is not empty comes first, and is the sample."""

    def read(
        self, settings: Mapping[str, Any], limit: int | None = 0, other: File | None = None
    ) -> FileSample:
        """The sample, or the first rows of an `other` file."""
        step, reader = self._settings(settings)
        file, now, zone = other or self.files[0], self._workspace.clock.now(), self._workspace.timezone.key
        latest, sequencing = now + step.max_future, Sequencing({})
        with (
            Path(file.path).open("rb") as stream,
            open_document(stream, file.path, reader, zone=zone) as document,
        ):
            sample = FileSample(document.format.value, limit)
            for raw in document.read(may_grow=now.timestamp() - file.item.modified < QUIET_SECONDS):
                if STATION_COLUMNS[0] in raw.layout and not step.time:
                    step = step.model_copy(update={"time": ["TIMESTAMP"]})
                converter = Converter(step, reader, sample.memory, zone, lambda _: None)
                data = labelled(raw, [*step.series, *reader.carry])
                sample.add(raw, converter.convert(data, raw.hints, latest, sequencing), step.time)
                if other:
                    break
            sample.waits = document.waits
        return sample

    def first_rows(self, settings: Mapping[str, Any], file: File | None = None) -> RawRows | None:
        file, zone = file or self.files[0], self._workspace.timezone.key
        reader = self._settings(settings)[1]
        with (
            Path(file.path).open("rb") as stream,
            open_document(stream, file.path, reader, zone=zone) as document,
        ):
            return next(document.read(may_grow=True), None)

    def column_names(self, settings: Mapping[str, Any]) -> list[str]:
        if not (raw := self.first_rows(settings)):
            return []
        names = raw.data.column_names
        if self._settings(settings)[1].split_units:
            names = [split_heading(name).name for name in names]
        return [*names, *raw.labels]

    def likely_time(self, settings: Mapping[str, Any], raw: RawRows) -> TimeChoice | None:
        """It is chosen before any value is typed, since the time helps to type the others."""
        step = self._settings(settings)[0].model_copy(update={"time": []})
        named = name_columns(raw.data, raw.hints, step, False, ColumnMemory({}))
        return likely_time(named.data, named.units, raw.hints.start)

    def _settings(self, settings: Mapping[str, Any]) -> tuple[TypeSettings, ReaderSettings]:
        model = step_with(Sampled, "sources")
        assert issubclass(model, TypeSettings)
        given = {**model.for_file(self._path.name), **settings}
        try:
            step = model.model_validate(given)
        except ValidationError as error:
            raise InvalidPipeline(problems_in(error, model, given)) from error
        assert isinstance(step, ReaderSettings)
        # One file's rows all have the same parts of its path.
        series = [name for name in step.series if name not in part_names(str(self._path))]
        return step.model_copy(update={"series": series}), step


def _files(path: Path) -> list[File]:
    try:
        files = find_files(Storage(), "/", path.expanduser().absolute().as_posix())
    except PipedeckError as error:
        raise NotFound(error.message, "Name a file, a folder or a pattern on this machine.") from error
    if not files:
        raise NotFound(f"No file matches {path}.", "Check the pattern, or put a sample in the folder.")
    return sorted(files, key=lambda file: (file.item.size > 0, file.item.modified), reverse=True)
