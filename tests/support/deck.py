"""Applies and runs pipelines in the test's own process, through the real operations and store."""

import sqlite3
from contextlib import closing

from core.engine.reports import Trigger
from core.operations.authoring import editing
from core.operations.running import rows, runs
from tests.support.runs import execute_queued

NAME = "test"


class Deck:
    def __init__(self, workspace, folder):
        self.workspace, self.folder = workspace, folder

    def apply(self, *steps, name=NAME, **settings):
        document = {"name": name, "folder": str(self.folder), "steps": list(steps), **settings}
        return editing.apply_documents(self.workspace, [document])[0]

    def run(
        self,
        *steps,
        name=NAME,
        status="succeeded",
        trigger=Trigger.MANUAL,
        window=None,
        dry=False,
        **settings,
    ):
        """Apply the steps if any are given, run the pipeline, and check its status unless that is None."""
        if steps:
            self.apply(*steps, name=name, **settings)
        if dry:
            queued = runs.start_dry_run(self.workspace, name)
        else:
            queued = runs.start_run(self.workspace, name, trigger, window)
        execute_queued(self.workspace)
        run = runs.get_run(self.workspace, queued.id)
        assert status in (None, run.status), "\n".join([str(run.error), *self.log(run)])
        return run

    def rows(self, run, step=None):
        """What a step gave; by default the last."""
        return rows.recorded_rows(self.workspace, run.id, step or run.steps[-1].id).rows

    def rejected(self, run, step):
        """A step's rejects, each with its `reason` and `origin`."""
        return rows.recorded_rows(self.workspace, run.id, step, rows.Stream.REJECTS).rows

    def output(self, *steps, **settings):
        return self.rows(self.run(*steps, **settings))

    def log(self, run):
        return [line.message for line in runs.run_log(self.workspace, run.id)[0]]

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def sql(self, query, database="out.db"):
        with closing(sqlite3.connect(self.folder / database)) as connection, connection:
            return connection.execute(query).fetchall()


def step_of(run, step):
    return next(report for report in run.steps if report.id == step)
