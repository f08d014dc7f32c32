"""Opens the log of a step's sensors from outside a run."""

from collections.abc import Callable
from typing import TypeVar

from sqlmodel import Session

from core.engine.records.recording import file_name
from core.engine.state import Kind
from core.history.parts import COLUMNS
from core.history.shelf import DamagedFile, Shelf
from core.secrets.scrubber import Scrubber
from core.sensors.latest import ROW_UNITS
from core.sensors.logs.calibrated import CalibratedLog, ReadingShelf
from core.sensors.logs.channels import ChannelLog
from core.sensors.logs.log import Log
from core.sensors.quality.rules import FlaggedPeriod
from core.workspace import Workspace
from store import sensors, state

Result = TypeVar("Result")


def flagged_periods(db: Session, pipeline_id: int) -> list[FlaggedPeriod]:
    rows = sensors.flagged_periods(db, pipeline_id)
    return [FlaggedPeriod(row.sensor, row.first, row.last, row.flag, row.note) for row in rows]


def with_log(workspace: Workspace, pipeline_id: int, step: str, use: Callable[[Log], Result]) -> Result:
    """A run may merge away a file that is about to be read, so that gets a second try."""
    try:
        return use(_open(workspace, pipeline_id, step))
    except DamagedFile:
        return use(_open(workspace, pipeline_id, step))


def _open(workspace: Workspace, pipeline_id: int, step: str) -> Log:
    with workspace.store.read() as db:
        entries, flagged = state.load(db, pipeline_id, step, Kind.HISTORY), flagged_periods(db, pipeline_id)
        units = state.load(db, pipeline_id, step, Kind.SENSORS).get(ROW_UNITS, {})
    folder = workspace.history_folder(pipeline_id) / file_name(step)
    if COLUMNS in entries:
        return ChannelLog(Shelf(folder, entries, workspace, Scrubber()), flagged, units)
    return CalibratedLog(ReadingShelf(folder, entries, workspace, Scrubber()))
