"""Stores when each long run last got on, which is what tells a slow run from a hung one."""

from collections.abc import Collection
from datetime import timedelta
from typing import Any

from core.workspace import Workspace
from store import pipelines, runs

BETWEEN_LOOKS = timedelta(seconds=5)


class ProgressWatch:
    """A run gets on while anything in its steps' reports changes, other than their time."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._looked_at = workspace.clock.now()
        self._seen: dict[int, list[dict[str, Any]]] = {}

    def look_at(self, run_ids: Collection[int]) -> None:
        now = self._workspace.clock.now()
        if not run_ids or abs(now - self._looked_at) < BETWEEN_LOOKS:
            return
        with self._workspace.store.read() as db:
            running = filter(None, (runs.by_id(db, run_id) for run_id in run_ids))
            seen = {run.id: [step | {"seconds": 0} for step in run.steps] for run in running if not run.dry}
        if moved := [run_id for run_id, steps in seen.items() if steps != self._seen.get(run_id, [])]:
            with self._workspace.store.write() as db:
                for run in filter(None, (runs.by_id(db, run_id) for run_id in moved)):
                    was_idle = now - (run.progressed_at or now) > 2 * BETWEEN_LOOKS
                    run.progressed_at = now
                    if was_idle and run.pipeline_id and (pipeline := pipelines.by_id(db, run.pipeline_id)):
                        pipeline.recheck_at = now  # It may have been announced as hung.
        self._looked_at, self._seen = now, seen
