"""Looking into a file before there is a pipeline for it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from core.connections.files.listing import File, find_files, part_names
from core.connections.files.storage import Storage
from core.errors import NotFound, PipedeckError, RequestError
from core.formats.raw import RawRows
from core.formats.reader import open_document
from core.formats.settings import ReaderSettings
from core.formats.text.lines import QUIET_SECONDS
from core.formats.values.columns import type_of
from core.formats.values.date_order import UnclearTimes
from core.formats.values.times import read_times
from core.intake.conversion import Converted, Converter
from core.intake.settings import TypeSettings
from core.intake.suggestions import likely_missing, likely_series, likely_time
from core.intake.timing import Sequencing
from core.pipelines.problems import InvalidPipeline, problems_in
from core.steps.catalog import step_class
from core.templates import as_json
from core.words import listed
from core.workspace import Workspace

_SHOWN_REJECTS = 10


@dataclass(frozen=True)
class ColumnSummary:
    name: str
    type: str


@dataclass(frozen=True)
class RejectedLine:
    line: int
    reason: str


@dataclass(frozen=True)
class Peek:
    format: str
    layout: dict[str, Any]
    row_count: int
    columns: list[ColumnSummary]
    rows: list[dict[str, Any]]
    rejected: int
    rejects: list[RejectedLine]
    """The first few."""
    notes: list[str]


def peek(workspace: Workspace, path: Path, settings: Mapping[str, Any], limit: int | None = 20) -> Peek:
    """What `read_files` would make of the whole file, with these of its settings. A pattern means its newest."""
    reading = _read(workspace, path, _step(path, settings), limit)
    columns = [ColumnSummary(each.name, _type_name(each.type)) for each in reading.schema]
    rejects = sorted(reading.rejects, key=lambda reject: reject.line)[:_SHOWN_REJECTS]
    layout = {key: value for key, value in reading.layout.items() if value or key == "header_line"}
    return Peek(
        reading.format,
        layout,
        reading.count,
        columns,
        reading.rows,
        reading.rejected,
        rejects,
        list(_notes(reading)),
    )


def draft_pipeline(workspace: Workspace, path: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
    """A pipeline that loads the file into SQLite: by its time if that identifies the rows, and else whole."""
    source = {"use": "read_files", "path": str(path.expanduser().resolve()), **settings}
    reading = _read(workspace, path, _step(path, settings), 0)
    if not reading.schema.names:
        raise RequestError(f"{path} holds no table.", "Try a file that has some rows.")
    if "time" not in settings and (time := likely_time(reading.raw)):
        source["time"] = _one_or_list(time)
        reading = _read(workspace, path, _step(path, source), 0)
    series = likely_series(reading.first, reading.time) if reading.time else None
    if series and "series" not in settings:
        source["series"] = _one_or_list([*part_names(str(path)), *series])
    table = (
        re.sub(r"(\{\w+\}|[\W_])+", "_", path.name.partition(".")[0]).strip("_").lower()[:50] or "readings"
    )
    target = {"use": "write_sql", "url": f"sqlite:///{table}.db", "table": table}
    if not reading.time or (series is None and "series" not in settings):
        target["mode"] = "replace"
    return {"name": table.replace("_", "-"), "every": "1h", "steps": [source, target]}


def _one_or_list(names: list[str]) -> str | list[str]:
    return names if len(names) > 1 else names[0]


def _step(path: Path, settings: Mapping[str, Any]) -> TypeSettings:
    given, model = {"use": "read_files", "path": path.name, **settings}, step_class("read_files")
    try:
        step = model.model_validate(given)
    except ValidationError as error:
        raise InvalidPipeline(problems_in(error, model, given)) from error
    assert isinstance(step, TypeSettings)
    return step


@dataclass
class _Sample:
    """What is gathered while a file of any size goes by."""

    format: str
    limit: int | None
    layout: Mapping[str, Any] = field(default_factory=dict)
    raw: pa.Table = field(default_factory=lambda: pa.table({}))
    """With `first`, the first batch, before and after typing."""
    first: pa.Table = field(default_factory=lambda: pa.table({}))
    schema: pa.Schema = field(default_factory=lambda: pa.schema([]))
    time: str | None = None
    count: int = 0
    rejected: int = 0
    waits: bool = False
    rows: list[dict[str, Any]] = field(default_factory=list)
    rejects: list[RejectedLine] = field(default_factory=list)
    missing: dict[float, list[str]] = field(default_factory=dict)

    def add(self, raw: RawRows, converted: Converted) -> None:
        data, reasons = converted.data, converted.reasons
        self.rejected += len(raw.bad_lines)
        self.rejects += [RejectedLine(bad.line, bad.reason) for bad in raw.bad_lines[:_SHOWN_REJECTS]]
        if reasons is not None:
            faulty = pc.indices_nonzero(pc.is_valid(reasons))
            self.rejected += len(faulty)
            shown = faulty[:_SHOWN_REJECTS]
            self.rejects += map(
                RejectedLine, raw.lines.take(shown).to_pylist(), reasons.take(shown).to_pylist()
            )
            data = data.filter(pc.is_null(reasons))
        if not self.count:
            self.raw, self.first = raw.data, data
            self.layout = {**self.layout, **raw.layout, "time_zone": converted.zone or raw.hints.offset}
        self.schema, self.time, self.count = data.schema, converted.shape.time, self.count + len(data)
        self.rows += as_json(data[: None if self.limit is None else self.limit - len(self.rows)].to_pylist())
        self.missing |= likely_missing(data)


def _read(workspace: Workspace, path: Path, step: TypeSettings, limit: int | None) -> _Sample:
    assert isinstance(step, ReaderSettings)
    file, now, converter = _newest(path), workspace.clock.now(), None
    latest, sequencing = now + step.max_future, Sequencing({})
    with Path(file.path).open("rb") as stream, open_document(stream, file.path, step) as document:
        reading = _Sample(document.format.value, limit, {} if path.is_file() else {"file": file.path})
        for raw in document.read(may_grow=now.timestamp() - file.item.modified < QUIET_SECONDS):
            if "station" in raw.layout and not step.time:
                step = step.model_copy(update={"time": ["TIMESTAMP"]})
            converter = converter or Converter(step, step, {}, workspace.timezone.key, lambda _: None)
            reading.add(raw, converter.convert(raw.data, raw.hints, latest, sequencing))
        reading.waits = document.waits
    return reading


def _newest(path: Path) -> File:
    """The newest that is not empty, of the files that a path names."""
    try:
        files = find_files(Storage(), "/", path.expanduser().absolute().as_posix())
    except PipedeckError as error:
        raise NotFound(error.message, "Name a file, a folder or a pattern on this machine.") from error
    if not files:
        raise NotFound(f"No file matches {path}.", "Check the pattern, or put a sample in the folder.")
    return max(files, key=lambda file: (file.item.size > 0, file.item.modified))


def _type_name(kind: pa.DataType) -> str:
    if pa.types.is_nested(kind):
        return "object" if pa.types.is_struct(kind) else "list"
    return "empty" if pa.types.is_null(kind) else str(type_of(kind) or kind)


def _notes(reading: _Sample) -> Iterator[str]:
    if not reading.schema.names:
        yield "The file holds no table."
    if reading.waits:
        yield "The last line looks unfinished, so a run would wait for its end."
    if not reading.time and (time := likely_time(reading.raw)):
        yield f"The time seems to be in {' and '.join(time)}; name it with `time`."
    for name in (each.name for each in reading.schema if each.type == pa.string()):
        try:
            read_times(reading.first[name][:1000], None, None)
        except UnclearTimes as error:
            yield f"{name} is left as text: {error.message} As the `time` column, it needs `time_format`."
    for number, columns in reading.missing.items():
        yield f"{number:.10g} in {listed(columns)} may mean no reading; if so, add it to `missing`."
    if reading.layout.get("encoding") == "cp1252":
        yield "The text is not UTF-8, so it was read as cp1252. If letters look wrong, set `encoding`."
