"""What a service does besides runs, and how often."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial

from core.activity import PIPEDECK, Subject, acting_as, record
from core.engine.reports import Trigger
from core.notify import events
from core.notify.delivery import beat, deliver_due
from core.notify.outbox import Channel
from core.notify.reminders import press_unacknowledged, remind_of_expiries
from core.service.history_space import tidy_histories
from core.service.nodes.presence import presence, wake_supervisors
from core.service.queue import new_run
from core.service.retention import prune
from core.workspace import Workspace
from store import pipelines, runs


def announce_overdue_health(workspace: Workspace) -> None:
    """A pipeline goes stale, silent or hung by the clock, with no run to notice it."""
    now = workspace.clock.now()
    with workspace.store.read() as db:
        if not pipelines.due_for_recheck(db, now):
            return
    with workspace.store.write() as db:
        for pipeline in pipelines.due_for_recheck(db, now):
            events.announce_health(db, workspace, pipeline)


def end_pauses(workspace: Workspace) -> None:
    """A pipeline that was paused until a time catches up at once, and does not wait for its next slot."""
    now = workspace.clock.now()
    with workspace.store.read() as db:
        if not pipelines.with_pause_over(db, now):
            return
    with workspace.store.write() as db, acting_as(PIPEDECK):
        for pipeline in pipelines.with_pause_over(db, now):
            pipeline.paused, pipeline.paused_until, pipeline.resumed_at = False, None, now
            if (pipeline.every_seconds or pipeline.cron) and not runs.active(db, pipeline.id):
                runs.add(db, new_run(workspace, pipeline, Trigger.SCHEDULE))
            events.announce_health(db, workspace, pipeline)
            record(db, workspace, "resume", Subject.of(pipeline), "its pause was over")
    wake_supervisors(workspace)


def vouch_for_service(workspace: Workspace) -> None:
    """A service that hangs, or cannot write to its store, runs nothing. Its lease lapses, and the beat stops."""
    if presence(workspace).alive:
        beat(workspace)


def chores(workspace: Workspace) -> list[tuple[Callable[[], object], int]]:
    """Each chore, with the seconds between its turns."""

    def deliver(channel: Channel, turns: Iterator[int]) -> None:
        deliver_due(workspace, next(turns) == 0, [channel])  # What an earlier service left waits no longer.

    return [
        # A mail server may take minutes, which a webhook must not wait for.
        *((partial(deliver, channel, itertools.count()), 2) for channel in Channel),
        (partial(end_pauses, workspace), 2),
        (partial(announce_overdue_health, workspace), 5),
        (partial(press_unacknowledged, workspace), 10),
        (partial(remind_of_expiries, workspace), 10),
        (partial(vouch_for_service, workspace), 60),
        (partial(prune, workspace), 300),
        (partial(tidy_histories, workspace), 3600),
    ]
