"""Drafting a pipeline's register, and trying it on the latest readings before any run does."""

import csv
import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from core.clock import micros
from core.engine.calibrator import Calibrator
from core.engine.station_tables import station_tables
from core.errors import Conflict, NotFound, PipedeckError, RequestError, suggest
from core.formats.content import decode, encoding_of
from core.operations.lookup import PipelineRef, find_pipeline
from core.operations.sensors.listing import Sensor, in_words, list_sensors
from core.operations.sensors.samples import ChannelSamples
from core.pipelines.definition import Definition
from core.pipelines.graph import build_graph
from core.pipelines.library import SavedLibrary
from core.pipelines.saving import saved_document
from core.sensors.calibration.parsing import FIXED_COLUMNS
from core.sensors.calibration.register import Register, read_snapshot, register_of, with_tables
from core.sensors.calibration.settings import SensorSettings
from core.sensors.calibration.sheet import as_text, cells_in, delimiter_of, is_workbook, read_content
from core.sensors.calibration.trial import RegisterTrial
from core.sensors.names import matcher
from core.service.report_files import as_plain_text, write_workbook
from core.tables.table import fold
from core.words import counted
from core.workspace import Workspace


@dataclass(frozen=True)
class TrialRow:
    row: int
    sensor: str
    place: str
    """Its series and channel."""
    since: datetime | None
    time: datetime | None
    """Of the channel's latest reading. None if no channel matches."""
    raw: float | None
    value: float | None
    unit: str
    inputs: dict[str, float | None]

    @property
    def in_words(self) -> tuple[str, str, str]:
        """The raw reading, the value and the inputs."""
        inputs = ", ".join(f"{name} {_or_dash(value)}" for name, value in self.inputs.items())
        return _or_dash(self.raw), _or_dash(self.value, self.unit), inputs


@dataclass(frozen=True)
class RegisterCheck:
    path: Path
    mistakes: list[str]
    rows: list[TrialRow]
    unmatched: list[str]
    """The sensors with a row that matches no channel."""
    unlisted: list[str]
    """The channels that the register lacks."""
    passes: bool
    """Whether it has no mistake and, once channels were read, each row that holds now matches one."""


@dataclass(frozen=True)
class Drafted:
    path: Path
    added: int
    is_in_use: bool
    """Whether a step of the pipeline reads this file."""

    @property
    def in_words(self) -> str:
        if not self.added:
            return f"{self.path} lacks no channel."
        advice = "Name the sensors, fill in their formulas and delete the rows that you do not want."
        wiring = "" if self.is_in_use else " A step reads it with {use: sensors, register: FILE}."
        return f"Wrote {counted(self.added, 'row')} to {self.path}. {advice}{wiring}"


@dataclass(frozen=True)
class _SensorsStep:
    name: str
    definition: Definition
    settings: SensorSettings | None
    folder: Path
    channels: list[Sensor]
    workspace: Workspace
    pipeline_id: int

    def locate(self, written: str) -> Path:
        return self.folder / Path(written).expanduser()

    @property
    def path(self) -> Path:
        return self.locate(self.settings.register_path if self.settings else "sensors.csv")

    def register(self) -> Register:
        if self.settings is None:
            raise RequestError(
                f"{self.name} has no `sensors` step.",
                "Add `{use: sensors, register: sensors.csv}` after its sources.",
            )
        try:
            snapshot = read_snapshot(self.settings, self.locate, self.workspace.timezone.key, ())
        except PipedeckError as error:
            raise RequestError(error.message, error.hint.replace("NAME", self.name)) from error
        with self.workspace.store.read() as db:
            tables = station_tables(db, self.pipeline_id, register_of(snapshot, self.settings))
        return register_of(with_tables(snapshot, tables), self.settings)


def check_register(workspace: Workspace, pipeline: PipelineRef, step: str | None = None) -> RegisterCheck:
    """Each row is tried on its channel's latest reading, with its inputs as they were at that time."""
    site = _site(workspace, pipeline, step)
    register, samples = site.register(), ChannelSamples(workspace, site.channels)
    trials = RegisterTrial(register, samples).all()
    rows = []
    for period, trial in zip(register.periods, trials, strict=True):
        if period.row is not None:
            channel = samples.channel_of(period)
            since = period.since_moment
            rows.append(
                TrialRow(
                    period.row + 1,
                    period.sensor,
                    period.place,
                    since,
                    channel.time if channel else None,
                    *trial[:2],
                    period.unit,
                    trial[2],
                )
            )
    columns = {
        column
        for rule in site.definition.alarms
        for column in rule.columns
        if any(map(matcher(*rule.sensors), register.by_logger))
    }
    mistakes = [*register.mistakes, *(m for column in sorted(columns) for m in register.mistakes_in(column))]
    now = micros(workspace.clock.now())
    in_force = (each for each in register.periods if each.row is not None and each.since <= now < each.until)
    is_matched = not site.channels or all(map(samples.channel_of, in_force))
    return RegisterCheck(
        site.path,
        [each.strip() for each in mistakes],
        sorted(rows, key=lambda each: each.row),
        list(dict.fromkeys(each.sensor for each in rows if each.time is None)),
        [each.sensor for each in _unlisted(site.channels, register)],
        is_matched and not mistakes,
    )


def try_sensor(
    workspace: Workspace,
    pipeline: PipelineRef,
    row: int | str,
    values: Mapping[str, float],
    step: str | None = None,
) -> TrialRow:
    """One row, or a sensor's last, with `values` in place of raw, of inputs or of constants."""
    site = _site(workspace, pipeline, step)
    register, samples = site.register(), ChannelSamples(workspace, site.channels)
    register.require_sound()
    chosen = [
        each for each in register.periods if each.row is not None and row in (each.row + 1, each.sensor)
    ]
    if not chosen:
        raise NotFound(f"The register has no sensor {row}.", suggest(str(row), register.by_logger))
    period, given = chosen[-1], {fold(name): value for name, value in values.items()}
    if unknown := sorted(given.keys() - {"raw", *period.uses}):
        known = ["raw", *(name for name in period.uses if not name.startswith("#"))]
        raise RequestError(f"The formula of {period.sensor} has no {unknown[0]}.", suggest(unknown[0], known))
    raw, value, inputs = RegisterTrial(register, samples).one(period, given)
    return TrialRow(
        (period.row or 0) + 1,
        period.sensor,
        period.place,
        period.since_moment,
        None,
        raw,
        value,
        period.unit,
        inputs,
    )


def draft_register(
    workspace: Workspace, pipeline: PipelineRef, step: str | None = None, output: Path | None = None
) -> Drafted:
    """Write a row for each channel that the register lacks. Rows that are there stay as they are."""
    site = _site(workspace, pipeline, step)
    path = output or site.path
    if not site.channels:
        raise RequestError(
            f"{site.name} has read no channels yet.", "Run it once; its source needs a `time`."
        )
    register = site.register() if site.settings and site.path.is_file() else None
    lacking = sorted(_unlisted(site.channels, register), key=lambda each: each.series)
    rows = [
        {
            "sensor": each.sensor.replace("/", "-"),
            "series": each.series,
            "channel": each.channel,
            "unit": each.unit or "",
        }
        for each in lacking
    ]
    if not path.exists():
        headings = [*FIXED_COLUMNS, *_constants(site)]
        _write_new(path, [headings, *([row.get(name, "") for name in headings] for row in rows)])
    elif path != site.path or site.settings is None:
        raise Conflict(f"{path} is there already, and was left as it is.", "Name a new file with --output.")
    elif rows:
        _append(path, rows)
    return Drafted(path, len(rows), site.settings is not None and path == site.path)


def _or_dash(value: float | None, unit: str = "") -> str:
    return "–" if value is None else in_words(value, unit)


def _site(workspace: Workspace, pipeline: PipelineRef, step: str | None) -> _SensorsStep:
    with workspace.store.read() as db:
        row = find_pipeline(db, pipeline)
        definition = Definition.model_validate(saved_document(db, row))
        nodes = build_graph(definition, SavedLibrary(db))
    nodes = [node for node in nodes if isinstance(node.step, Calibrator) and not node.copy_of]
    found = [node for node in nodes if step in (None, node.id)]
    if len(found) > 1 or (step and not found):
        ids = [node.id for node in nodes]
        raise RequestError(
            f"Say which `sensors` step of {row.name} is meant, with --step.", suggest(step or "", ids)
        )
    settings = found[0].step if found and isinstance(found[0].step, SensorSettings) else None
    channels = [each for each in list_sensors(workspace, pipeline=row.id) if not each.is_calibrated]
    return _SensorsStep(
        row.name, definition, settings, (found or nodes)[0].folder, channels, workspace, row.id
    )


def _unlisted(channels: list[Sensor], register: Register | None) -> Iterator[Sensor]:
    for each in sorted(channels, key=lambda each: each.sensor.casefold()):
        if not (register and register.reads(each.series, each.channel)):
            yield each


def _constants(site: _SensorsStep) -> list[str]:
    """The columns that the step's formulas and tests, and the alarms, will ask for."""
    names = [*site.settings.named_columns] if site.settings else []
    names += [column for rule in site.definition.alarms for column in rule.columns]
    return list({fold(name): name for name in names}.values())


def _write_new(path: Path, rows: list[list[str]]) -> None:
    if path.suffix.lower() == ".xlsx":
        write_workbook(path, {"Register": rows})
    else:
        with path.open("x", newline="", encoding="utf-8-sig") as file:  # Excel needs the mark to show °C.
            csv.writer(file).writerows(map(as_plain_text, row) for row in rows)


def _append(path: Path, rows: list[dict[str, str]]) -> None:
    content = read_content(path)
    if is_workbook(content) or b"\0" in content:
        raise Conflict(
            f"{path.name} was left as it is, since rows can be added only to a plain CSV file.",
            "Draft them into a new file with --output, and paste them in.",
        )
    headings = next(
        [fold(as_text(cell)) for cell in row]
        for row in cells_in(content)
        if "sensor" in map(fold, map(as_text, row))
    )
    text, added = decode(content, None), io.StringIO()
    writer = csv.writer(
        added, delimiter=delimiter_of(text), lineterminator="\r\n" if "\r\n" in text else "\n"
    )
    if not text.endswith("\n"):
        writer.writerow([])
    writer.writerows([as_plain_text(row.get(name, "")) for name in headings] for row in rows)
    with path.open("ab") as file:
        file.write(added.getvalue().encode(encoding_of(content, None), errors="replace"))
