"""Keeps an APScheduler job for each chore, and for each timetable in the store. The latter only queue runs."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, tzinfo

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger
from apscheduler.triggers.interval import IntervalTrigger

from core.engine.reports import Trigger
from core.service.chores import chores
from core.service.error_log import ErrorLog
from core.service.scheduling.slots import Timetable, claim_slot, forget_the_future, timetables
from core.workspace import Workspace
from store import pipelines, slots
from store.errors import StoreError

CLOCK_JUMP_SECONDS = 2
PIPELINES_PER_QUERY = 1000


class _Slots(BaseTrigger):  # type: ignore[misc]
    def __init__(self, timetable: Timetable, first: datetime) -> None:
        self._timetable, self._first = timetable, first

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime | None:
        return self._timetable.schedule.after(now) if previous_fire_time else self._first


class Scheduler:
    def __init__(self, workspace: Workspace, on_queued: Callable[[], None]) -> None:
        self._workspace, self._on_queued = workspace, on_queued
        # Each is wrapped in a log of its own, which tells of a lasting failure once.
        self._chores = [(ErrorLog().log_once()(work), seconds) for work, seconds in chores(workspace)]
        self._jobs = BackgroundScheduler(
            timezone=UTC,
            # Each chore has a thread, so that a slow mail server holds up nothing.
            executors={"default": ThreadPoolExecutor(1), "chores": ThreadPoolExecutor(len(self._chores))},
            # By default a job that is a second late is dropped, and so is one whose last turn still waits.
            job_defaults={"misfire_grace_time": None, "coalesce": True, "max_instances": 2},
        )
        self._jobs.start()
        self._zone: tzinfo = UTC
        self._clock_offset = 0.0
        self._in_step = False
        self._revisions: dict[int, int] = {}
        self._timetables: dict[int, dict[Trigger, Timetable]] = {}

    def follow_store(self) -> None:
        """Take in edits, a new time zone, and a clock that was set or a machine that slept."""
        zone, offset = self._workspace.timezone, time.time() - time.monotonic()
        if not self._in_step or zone != self._zone or abs(offset - self._clock_offset) > CLOCK_JUMP_SECONDS:
            forget_the_future(self._workspace)
            self.clear()
            self._start_chores()
            self._zone, self._clock_offset, self._in_step = zone, offset, True
        with self._workspace.store.read() as db:
            revisions = pipelines.revisions(db)
        for deleted in self._revisions.keys() - revisions.keys():
            self._set_jobs(deleted, {}, {})
        changed = [key for key, revision in revisions.items() if self._revisions.get(key) != revision]
        for start in range(0, len(changed), PIPELINES_PER_QUERY):
            self._reread(changed[start : start + PIPELINES_PER_QUERY])
        self._revisions = revisions

    def clear(self) -> None:
        self._jobs.remove_all_jobs()
        self._revisions, self._timetables, self._in_step = {}, {}, False

    def close(self) -> None:
        """Waits for the chores at work: a notice that is cut off after it was sent would be sent again."""
        self._jobs.shutdown()

    def _start_chores(self) -> None:
        options = {"executor": "chores", "max_instances": 1, "next_run_time": datetime.now(UTC)}
        for number, (work, seconds) in enumerate(self._chores):
            self._jobs.add_job(
                work, IntervalTrigger(seconds=seconds, timezone=UTC), id=f"chore {number}", **options
            )

    def _reread(self, pipeline_ids: list[int]) -> None:
        with self._workspace.store.read() as db:
            wanted = {row.id: timetables(row, self._zone) for row in pipelines.by_ids(db, pipeline_ids)}
            moved = [key for key in wanted if wanted[key] != self._timetables.get(key, {})]
            reached = slots.reached(db, moved) if moved else {}
        for pipeline_id in moved:
            self._set_jobs(pipeline_id, wanted[pipeline_id], reached)

    def _set_jobs(
        self, pipeline_id: int, wanted: dict[Trigger, Timetable], reached: dict[tuple[int, str], datetime]
    ) -> None:
        for trigger in self._timetables.pop(pipeline_id, {}):
            with suppress(JobLookupError):
                self._jobs.remove_job(f"{pipeline_id} {trigger}")
        for trigger, timetable in wanted.items():
            if first := timetable.first_due(reached.get((pipeline_id, trigger))):
                job_id = f"{pipeline_id} {trigger}"
                self._jobs.add_job(self._fire, _Slots(timetable, first), (pipeline_id, trigger), id=job_id)
        if wanted:
            self._timetables[pipeline_id] = wanted

    def _fire(self, pipeline_id: int, trigger: Trigger) -> None:
        try:
            if claim_slot(self._workspace, pipeline_id, trigger, self._zone):
                self._on_queued()
        except StoreError:
            self._in_step = False  # The slot is still due, and is found again when the store is back.
