"""Looking into a file before there is a pipeline for it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import moment
from core.connections.files.listing import part_names
from core.durations import format_duration
from core.errors import PipedeckError, RequestError
from core.formats.grid.layout import STATION_COLUMNS
from core.formats.headings import split_heading
from core.formats.notes import SERIAL, STATION
from core.formats.reader import MEMBER
from core.formats.values.columns import type_of
from core.formats.values.times import read_times
from core.formats.values.zone_names import WORKSPACE, UnclearTimes
from core.intake.suggestions import are_rivals, distinct_rows, identity_columns, likely_series
from core.intake.time_choice import TimeChoice, timelike_columns
from core.lists import as_list
from core.operations.authoring.sampling import SHOWN_REJECTS, FileSample, RejectedLine, Sampler
from core.words import listed
from core.workspace import Workspace

_COMPARED_FILES = 10
_TRACES = ("t", "tr", "trace")


@dataclass(frozen=True)
class ColumnSummary:
    name: str
    type: str
    unit: str | None
    missing: int
    """How many rows have no value."""


@dataclass(frozen=True)
class TimeSummary:
    first_written: str
    last_written: str
    first: datetime
    last: datetime
    zone: str | None
    """None if the rows state their own."""
    zone_source: str
    interval: str | None
    """The commonest gap between two times."""


@dataclass(frozen=True)
class Peek:
    format: str
    layout: dict[str, Any]
    labels: dict[str, str]
    times: TimeSummary | None
    row_count: int
    columns: list[ColumnSummary]
    rows: list[dict[str, Any]]
    rejected: int
    rejects: list[RejectedLine]
    """The first few."""
    notes: list[str]


@dataclass(frozen=True)
class Proposal:
    pipeline: dict[str, Any]
    notes: list[str]
    """What its user should check."""


def peek(workspace: Workspace, path: Path, settings: Mapping[str, Any], limit: int | None = 20) -> Peek:
    """What `read_files` would make of the whole file, with these of its settings. A pattern means its newest."""
    sampler = Sampler(workspace, path)
    sample = timed = sampler.read(settings, limit)
    notes = []
    if (
        not sample.time
        and (raw := sampler.first_rows(settings))
        and (time := sampler.likely_time(settings, raw))
    ):
        notes.append(f"The time seems to be in {' and '.join(time.columns)}; name it with `time`.")
        try:
            timed = sampler.read({**_time_settings(time), **settings})
        except PipedeckError as error:
            notes.append(f"{error.message} {error.hint}")
    layout = {} if path.is_file() else {"file": sampler.files[0].path}
    layout |= {key: value for key, value in sample.layout.items() if value or key == "header_line"}
    if timed.zone:
        layout["time_zone"] = timed.zone
    columns = [
        ColumnSummary(
            each.name,
            _type_name(each.type),
            sample.memory.get(each.name, {}).get("unit"),
            sample.count - sample.filled[each.name],
        )
        for each in sample.schema
    ]
    return Peek(
        sample.format,
        layout,
        dict(sample.labels[0]) if sample.labels else {},
        _time_summary(timed),
        sample.count,
        columns,
        sample.rows,
        sample.rejected,
        sorted(sample.rejects, key=lambda reject: reject.line)[:SHOWN_REJECTS],
        [*_reading_notes(sample), *notes, *_doubts(timed, settings)],
    )


def propose_pipeline(workspace: Workspace, path: Path, settings: Mapping[str, Any]) -> Proposal:
    """A pipeline that loads the file into SQLite, with the settings that its content suggests."""
    sampler, source = Sampler(workspace, path), dict(settings)
    raw = sampler.first_rows(source)
    if raw is None or not raw.data.num_columns:
        raise RequestError(f"{path} holds no table.", "Try a file that has some rows.")
    names_station = STATION_COLUMNS[0] in raw.layout
    if "time" not in source and not names_station and (time := sampler.likely_time(source, raw)):
        if not time.is_sure:
            raise RequestError(
                f"The time in {path} seems to be spread over columns that have no names.",
                f"Check it with `pipedeck peek`, and name it, as in --set 'time=[{', '.join(time.columns)}]' "
                f"--set 'time_format={time.time_format}'.",
            )
        source = _time_settings(time) | source
    if any(split_heading(name).name != name for name in raw.data.column_names):
        source.setdefault("split_units", True)
    sample = sampler.read(source)
    if "missing" not in source and (missing := sample.missing.settings):
        source = source | missing | source
        sample = sampler.read(source)
    if sample.rejected > sample.count:
        raise RequestError(
            f"Most rows of {path} would be rejected; on line {sample.rejects[-1].line}, {sample.rejects[-1].reason}.",
            "Look at it with `pipedeck peek`, and give what is missing with --set. 'time=[]' loads it with no time.",
        )
    if sample.time and "series" not in source and not names_station:
        source |= _series_settings(sampler, path, source, sample)
        if "series" in source:
            sample = sampler.read(source)
        elif not part_names(str(path)):
            _refuse_several_loggers(sampler, source, sample)
    table = (
        re.sub(r"(\{\w+\}|[\W_])+", "_", path.name.partition(".")[0]).strip("_").lower()[:50] or "readings"
    )
    target = {"use": "write_sql", "url": f"sqlite:///{table}.db", "table": table}
    notes = list(_doubts(sample, source))
    if not sample.time and "time" not in source and (timelike := timelike_columns(raw.data)):
        notes.append(
            f"The rows get no time, as most have no whole date in {listed(timelike)}. If they do, set `time` and "
            "`time_format`."
        )
    if sample.zone_source == WORKSPACE:
        notes.append(f"Times are taken as {sample.zone}, the workspace's zone; `timezone` gives another.")
    if not _is_keyed(sample, source.get("series", [])):
        target["mode"] = "replace" if path.is_file() and _is_list(sample) else "append"
        if target["mode"] == "append":
            notes.append("No `time` and `series` tell all the rows apart, so they are appended.")
    steps = [{"use": "read_files", "path": str(path.expanduser().resolve()), **source}, target]
    return Proposal({"name": table.replace("_", "-"), "every": "1h", "steps": steps}, notes)


def _time_settings(time: TimeChoice) -> dict[str, Any]:
    settings = {"time": _one_or_list(time.columns), "time_format": time.time_format}
    return {key: value for key, value in settings.items() if value}


def _series_settings(
    sampler: Sampler, path: Path, source: Mapping[str, Any], sample: FileSample
) -> dict[str, Any]:
    """The columns that tell a file's rows apart, and what tells the files apart."""
    assert sample.time
    rows, parts = _distinct(sample.first_rows), part_names(str(path))
    is_one_file = path.is_file() and len({labels.get(MEMBER) for labels in sample.labels}) == 1
    named = [
        name for name in identity_columns(rows) if not (is_one_file or parts) or len(rows[name].unique()) > 1
    ]
    needed = likely_series(rows, sample.time)
    series, carried = list(dict.fromkeys([*named, *(needed or ())])), []
    if not (is_one_file or parts or named):
        labels = list(sample.labels)
        for file in sampler.files[1:_COMPARED_FILES]:
            with suppress(PipedeckError):
                labels += [raw.labels] if (raw := sampler.first_rows(source, file)) else []
        shared = [name for name in (SERIAL, STATION) if all(name in each for each in labels)]
        if not shared and needed is None and MEMBER in labels[0]:
            shared = [MEMBER]
        series, carried = [*shared[:1], *series], shared[1:]
    settings = {"series": _one_or_list([*parts, *series])} if series else {}
    return settings | ({"carry": _one_or_list(carried)} if carried and "carry" not in source else {})


def _refuse_several_loggers(sampler: Sampler, source: Mapping[str, Any], sample: FileSample) -> None:
    assert sample.time
    for file in sampler.files[1:_COMPARED_FILES]:
        try:
            other = sampler.read(source, other=file)
        except PipedeckError:
            continue  # The first run names a file that cannot be read.
        if other.time == sample.time and are_rivals(sample.first_rows, other.first_rows, sample.time):
            first, second = Path(sampler.files[0].path), Path(file.path)
            raise RequestError(
                f"{first.name} and {second.name} have different readings for one period, and name no logger.",
                f"Mark the part of the path that names it, as in '{first.with_stem('{logger}')}'. If they are "
                "from one logger, add --set 'series=[]'.",
            )


def _distinct(rows: pa.Table) -> pa.Table:
    """A line that is repeated is no sign of a second series."""
    plain = [f.name for f in rows.schema if not (pa.types.is_nested(f.type) or pa.types.is_null(f.type))]
    return distinct_rows(rows.select(plain))


def _is_keyed(sample: FileSample, series: str | list[str]) -> bool:
    if not sample.time:
        return False
    rows = _distinct(sample.first_rows)
    wanted = {name.casefold() for name in as_list(series)}
    key = [name for name in rows.column_names if name.casefold() in wanted or name == sample.time]
    return STATION_COLUMNS[0] in sample.layout or distinct_rows(rows.select(key)).num_rows == rows.num_rows


def _is_list(sample: FileSample) -> bool:
    """Whether it lists things by name, as a price list does. Only then may a new file replace the old rows."""
    rows = sample.first_rows
    names = (column for column in rows.columns[:2] if column.type == pa.string())
    not_a_name = r"^[^\pL]*$|\d:\d\d"
    unique = (column for column in names if len(column.unique()) == len(column))
    return not sample.time and any(
        not pc.any(pc.match_substring_regex(c, not_a_name)).as_py() for c in unique
    )


def _one_or_list(names: list[str]) -> str | list[str]:
    return names if len(names) > 1 else names[0]


def _time_summary(sample: FileSample) -> TimeSummary | None:
    if not (sample.time and sample.ends):
        return None
    first, last = min(sample.ends), max(sample.ends)
    times = sample.first_rows[sample.time].cast(pa.int64()).unique().sort()
    gaps = pc.mode(pc.subtract(times[1:], times[:-1]))
    gap = timedelta(microseconds=gaps[0]["mode"].as_py()) if len(gaps) else None
    interval = gap and (f"{gap.total_seconds():g}s" if gap.microseconds else format_duration(gap))
    start, end = moment(first.micros), moment(last.micros)
    return TimeSummary(
        first.written, last.written, start, end, sample.zone, sample.zone_source, interval or None
    )


def _type_name(kind: pa.DataType) -> str:
    if pa.types.is_nested(kind):
        return "object" if pa.types.is_struct(kind) else "list"
    return "empty" if pa.types.is_null(kind) else str(type_of(kind) or kind)


def _reading_notes(sample: FileSample) -> Iterator[str]:
    if not sample.schema.names:
        yield "The file holds no table."
    if sample.waits:
        yield "The last line looks unfinished, so a run would wait for its end."
    for name in (each.name for each in sample.schema if each.type == pa.string()):
        try:
            read_times(sample.kept[-1][name][:1000], None, None)
        except UnclearTimes as error:
            yield f"{name} is left as text: {error.message} As the `time` column, it needs `time_format`."


def _doubts(sample: FileSample, settings: Mapping[str, Any]) -> Iterator[str]:
    """What was decided on the user's behalf, or left for the user to decide."""
    if others := sample.layout.get("other_sheets"):
        yield f"The sheet {sample.layout['sheet']} is read, and not {listed(others)}; `sheet` chooses another."
    numbers = {f"{number:.10g}": columns for number, columns in sample.missing.suspects.items()}
    missing = settings.get("missing")
    for value, columns in (numbers | sample.missing.markers).items():
        found = f"{value} in {listed(sorted(columns))}"
        if value.lower() in _TRACES:
            yield f"{found} may mean a trace, which is no number. `missing` blanks it, and the type text keeps it."
        elif value not in as_list(missing):
            yield f"{found} may mean no reading; if so, add it to `missing`."
    if empty := list(sample.hints.uncalculated):
        yield f"Formulas have no stored results in {listed(empty)}, so a run fails. Open the workbook and save it."
    if sample.zone_source == WORKSPACE and (stated := sample.hints.zone):
        yield f"The file's start time names the zone {stated.text}, which has several meanings."
    if sample.layout.get("encoding", "ascii").replace("_", "-") not in ("ascii", "utf-8"):
        yield f"The text was read as {sample.layout['encoding']}. If letters look wrong, set `encoding`."
