"""Turns due slots into queued runs. The store decides, so asking twice or from two services is harmless."""

from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo

from sqlmodel import Session

from core.engine.reports import RunStatus, Trigger
from core.pipelines.schedule import DAY, Schedule, last_midnight
from core.service.queue import new_run, window_of
from core.tables.window import Window
from core.workspace import Workspace
from store import pipelines, runs, slots
from store.tables.pipelines import PipelineRow

CLOCK_SLACK = timedelta(minutes=1)


@dataclass(frozen=True)
class Timetable:
    schedule: Schedule
    resumed_at: datetime | None

    def first_due(self, reached: datetime | None) -> datetime | None:
        """The first slot that has not been dealt with. Those of a pause are not missed."""
        return self.schedule.after(max(filter(None, (reached, self.resumed_at, self.schedule.anchor))))


def timetables(pipeline: PipelineRow, zone: tzinfo) -> dict[Trigger, Timetable]:
    schedules = {}
    if pipeline.every_seconds or pipeline.cron:
        every = timedelta(seconds=pipeline.every_seconds or 0)
        schedules[Trigger.SCHEDULE] = Schedule(every, pipeline.cron, pipeline.anchor, zone)
    if pipeline.resync_anchor:
        schedules[Trigger.RESYNC] = Schedule(DAY, None, last_midnight(pipeline.resync_anchor))
    if pipeline.paused:
        return {}
    return {trigger: Timetable(schedule, pipeline.resumed_at) for trigger, schedule in schedules.items()}


def claim_slot(workspace: Workspace, pipeline_id: int, trigger: Trigger, zone: tzinfo) -> int | None:
    """Queue one run for all the slots that are due, and return its id."""
    with workspace.store.write() as db:
        now = workspace.clock.now()
        pipeline = pipelines.by_id(db, pipeline_id)
        if pipeline is None or (timetable := timetables(pipeline, zone).get(trigger)) is None:
            return None
        slot = timetable.first_due(slots.reached(db, [pipeline_id]).get((pipeline_id, trigger)))
        if slot is None or slot > now:
            return None
        slots.save_reached(db, pipeline_id, trigger, now)
        window = None
        if trigger == Trigger.RESYNC:
            window = _resync_window(db, pipeline, slot, last_midnight(now))
        elif _has_one_waiting(db, pipeline_id):
            return None
        run = new_run(workspace, pipeline, trigger, window)
        run.slot = slot
        return runs.add(db, run).id


def forget_the_future(workspace: Workspace) -> None:
    """After the clock was set back, nothing would otherwise run until it reached its old time again."""
    now = workspace.clock.now()
    with workspace.store.write() as db:
        slots.pull_back(db, later_than=now + CLOCK_SLACK, to=now)


def _resync_window(db: Session, pipeline: PipelineRow, slot: datetime, until: datetime) -> Window:
    """It takes in the nights that were missed or did not succeed, as nothing else finds their late readings."""
    since = slot - timedelta(seconds=pipeline.resync_seconds or 0)
    last = slots.last_scheduled(db, pipeline.id, Trigger.RESYNC)
    if last and last.since and last.status != RunStatus.SUCCEEDED:
        since = min(since, last.since)
    return Window(since, until)


def _has_one_waiting(db: Session, pipeline_id: int) -> bool:
    queued = (run for run in runs.active(db, pipeline_id) if run.status == RunStatus.QUEUED)
    return any(run.trigger != Trigger.REPLAY and not window_of(run) for run in queued)
