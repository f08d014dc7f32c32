"""The alerts that a workspace sends, and the problems that raise them."""

import pytest

from core.engine.reports import Outcome, RunStatus, Trigger
from core.notify.delivery import deliver_due
from core.operations.admin.config import set_setting
from core.operations.lookup import find_pipeline
from core.operations.running import runs
from core.service.chores import announce_overdue_health
from core.service.outcome import end_run
from store import state


class Alerts:
    def __init__(self, workspace, hooks):
        self._workspace, self._hooks = workspace, hooks
        self.latest = []
        set_setting(workspace, "alerts.webhook", hooks.url)

    def __call__(self):
        """Lets a minute pass, and gives the alerts and recoveries that were posted since the last call."""
        self._workspace.clock.advance("1m")
        announce_overdue_health(self._workspace)
        self._workspace.clock.advance("10s")
        deliver_due(self._workspace)
        self.latest = [call.json for call in self._hooks.calls]
        self._hooks.calls.clear()
        return [(notice["event"], [each["name"] for each in notice["pipelines"]]) for notice in self.latest]


@pytest.fixture
def alerts(workspace, hooks):
    return Alerts(workspace, hooks)


def end_a_run(workspace, name="test", status="succeeded", trigger="manual", cause=None):
    error = "It broke." if status == "failed" else None
    run = runs.start_run(workspace, name, Trigger(trigger))
    end_run(workspace, run.id, Outcome(RunStatus(status), [], error=error, cause=cause))


def report(workspace, problem, message, hint="", step="rows", name="test"):
    """Save a problem as a step does, or with no message, clear it."""
    entry = message and {"message": message, "hint": hint, "count": 412, "since": "2026-06-15T03:10:00+00:00"}
    with workspace.store.write() as db:
        state.save(db, find_pipeline(db, name).id, {(step, "problem", problem): entry})
