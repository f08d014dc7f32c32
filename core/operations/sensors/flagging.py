"""Periods that a person flags by hand. They reach the targets in the pipeline's next run."""

from dataclasses import dataclass
from datetime import datetime

from core.activity import Subject, record
from core.clock import micros, moment
from core.errors import NotFound, RequestError
from core.operations.sensors.alarms import checked_note
from core.operations.sensors.listing import Sensor
from core.sensors.quality.rules import CAUSES, FAIL, GOOD, SUSPECT
from core.workspace import Workspace
from store import pipelines, sensors
from store.tables.sensors import FlaggedPeriodRow

FLAGS = {"bad": FAIL, "suspect": SUSPECT, "good": GOOD}


@dataclass(frozen=True)
class Flagged:
    id: int
    sensor: str
    since: datetime
    until: datetime
    """Readings at both times are part of it."""
    flag: int
    note: str
    flagged_at: datetime
    pipeline: str
    pipeline_id: int

    @property
    def word(self) -> str:
        return next(word for word, flag in FLAGS.items() if flag == self.flag)


def flag_period(
    workspace: Workspace, sensor: Sensor, since: datetime, until: datetime, note: str, word: str = "bad"
) -> Flagged:
    if since > until:
        raise RequestError("The start must not be after the end.", "Check --from and --to.")
    if word not in FLAGS:
        raise RequestError(f"A period cannot be flagged as {word}.", f"Choose from: {', '.join(FLAGS)}.")
    if not (note := checked_note(note)):
        raise RequestError("The note is empty.", "Say why these readings are flagged.")
    row = FlaggedPeriodRow(
        pipeline_id=sensor.pipeline_id,
        sensor=sensor.sensor,
        first=micros(since),
        last=micros(until),
        flag=FLAGS[word],
        note=f"{note}, by hand" if note in CAUSES else note,
        flagged_at=workspace.clock.now(),
    )
    with workspace.store.write() as db:
        db.add(row)
        db.flush()
        record(db, workspace, "flag", Subject("sensor", row.sensor, row.pipeline_id), note)
        return _flagged(row, sensor.pipeline)


def what_follows(sensor: Sensor) -> str:
    if sensor.is_calibrated:
        return f"The next run of {sensor.pipeline} takes it to the targets."
    return "It counts in charts, alarms and reports. Only a `sensors` step gives flags to targets."


def list_flagged(workspace: Workspace, sensor: Sensor | None = None) -> list[Flagged]:
    """Oldest first. Where two overlap, the later counts."""
    with workspace.store.read() as db:
        names = {row.id: row.name for row in pipelines.every(db)}
        rows = sensors.flagged_periods(db, sensor.pipeline_id if sensor else None)
        return [
            _flagged(row, names[row.pipeline_id]) for row in rows if not sensor or row.sensor == sensor.sensor
        ]


def remove_flag(workspace: Workspace, flag_id: int) -> Flagged:
    found = next((each for each in list_flagged(workspace) if each.id == flag_id), None)
    if found is None:
        raise NotFound(f"There is no flagged period {flag_id}.", "`pipedeck flag list` lists them.")
    with workspace.store.write() as db:
        sensors.delete_flagged_period(db, flag_id)
        record(db, workspace, "unflag", Subject("sensor", found.sensor, found.pipeline_id), found.note)
    return found


def _flagged(row: FlaggedPeriodRow, pipeline: str) -> Flagged:
    ends = moment(row.first), moment(row.last)
    return Flagged(row.id, row.sensor, *ends, row.flag, row.note, row.flagged_at, pipeline, row.pipeline_id)
