"""Alarms, and acknowledging them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlmodel import Session

from core.activity import Subject, record, storable
from core.clock import micros, moment
from core.errors import NotFound, RequestError
from core.operations.sensors.listing import Sensor
from core.sensors.alarms.rules import Level
from core.workspace import Workspace
from store import pipelines, sensors
from store.tables.sensors import AlarmRow

_LARGEST_ID = 2**31 - 1
_FOR_EVER = 2**62
LONGEST_NOTE = 1000


@dataclass(frozen=True)
class Alarm:
    id: int
    sensor: str
    level: str
    """warning or critical: the present level or, once it has ended, the worst."""
    since: datetime
    value: float
    """The furthest that it went."""
    limit: float
    active: bool
    acknowledged: bool
    side: str
    """above or below."""
    unit: str | None
    peak_at: datetime
    until: datetime | None
    note: str | None
    acknowledged_at: datetime | None
    awaits_acknowledgement: bool
    """Never true of one that lay in the past when it was found."""
    pipeline: str
    pipeline_id: int
    step: str

    @property
    def state(self) -> str:
        seen = "not acknowledged" if self.awaits_acknowledgement else ""
        if self.acknowledged:
            seen = "acknowledged"
        words = ", ".join(filter(None, ["active" if self.active else "over", seen]))
        return f"{words}: {self.note}" if self.note else words

    def is_of(self, sensor: Sensor) -> bool:
        return (self.pipeline_id, self.step, self.sensor) == (sensor.pipeline_id, sensor.step, sensor.sensor)


def list_alarms(workspace: Workspace, since: datetime | None = None) -> list[Alarm]:
    """Those that are active or wait to be acknowledged, worst first. With `since`, all from then on."""
    with workspace.store.read() as db:
        rows = (
            sensors.open_alarms(db) if since is None else sensors.alarms_between(db, micros(since), _FOR_EVER)
        )
        rows = sorted(rows, key=lambda row: (row.until is not None, -row.level, -row.since, row.sensor))
        return _alarms(db, rows)


def acknowledge_alarms(workspace: Workspace, ids: Sequence[int], note: str | None = None) -> list[Alarm]:
    """An active alarm stays a problem, and must be acknowledged again if it gets worse."""
    note = checked_note(note or "") or None
    with workspace.store.write() as db:
        rows = [_find(db, alarm_id) for alarm_id in ids]
        for row in rows:
            row.awaits_acknowledgement, row.note = False, note or row.note
            row.acknowledged_at = row.acknowledged_at or workspace.clock.now()
            subject = Subject("alarm", str(row.id), row.pipeline_id)
            record(db, workspace, "acknowledge", subject, ": ".join(filter(None, [row.sensor, note])))
        return _alarms(db, rows)


def get_alarm(workspace: Workspace, alarm_id: int) -> Alarm:
    with workspace.store.read() as db:
        return _alarms(db, [_find(db, alarm_id)])[0]


def checked_note(note: str) -> str:
    if len(note) > LONGEST_NOTE:
        raise RequestError(f"The note is longer than {LONGEST_NOTE:,} characters.", "Shorten it.")
    return storable(note).strip()


def _find(db: Session, alarm_id: int) -> AlarmRow:
    if 0 < alarm_id <= _LARGEST_ID and (row := sensors.alarm(db, alarm_id)):
        return row
    raise NotFound(f"There is no alarm {alarm_id}.", "`pipedeck alarms` lists them.")


def _alarms(db: Session, rows: Sequence[AlarmRow]) -> list[Alarm]:
    names = (
        {row.id: row.name for row in pipelines.by_ids(db, {row.pipeline_id for row in rows})} if rows else {}
    )
    return [
        Alarm(
            id=row.id,
            sensor=row.sensor,
            level=str(Level(row.level)),
            since=moment(row.since),
            value=row.peak,
            limit=row.limit,
            active=row.until is None,
            acknowledged=row.acknowledged_at is not None,
            side=row.side.split()[0],
            unit=row.unit,
            peak_at=moment(row.peak_at),
            until=None if row.until is None else moment(row.until),
            note=row.note,
            acknowledged_at=row.acknowledged_at,
            awaits_acknowledgement=row.awaits_acknowledgement,
            pipeline=names[row.pipeline_id],
            pipeline_id=row.pipeline_id,
            step=row.step,
        )
        for row in rows
    ]
