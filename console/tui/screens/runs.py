"""Runs, newest first: of one pipeline, or of all."""

from asyncio import to_thread
from typing import Any

from rich.text import Text
from textual.app import ComposeResult

from console.tui import actions
from console.tui.screens.view import View
from console.tui.text import badge, line, muted, number, without_folders
from console.tui.theme import BUSY, WARN
from console.tui.widgets.columns import Column
from console.tui.widgets.listing import Listing
from console.tui.working import background_action
from console.wording import exact, took
from core.errors import RequestError
from core.operations.running import runs
from core.operations.running.runs import Run
from core.operations.values import RunStatus, StepStatus
from core.words import counted
from core.workspace import Workspace

PAGE = 100


async def run_again(view: View[Any], run: Run) -> Run:
    """A resync or a backfill asks for the same window again."""
    if run.pipeline_id is None or run.dry:
        raise RequestError("A dry run is not repeated from here.", "Esc goes back to where it was started.")
    if run.window:
        return await to_thread(runs.start_run, view.workspace, run.pipeline_id, run.trigger, run.window)
    return await to_thread(runs.start_run, view.workspace, run.pipeline_id)


async def accept(view: View[Any], pipeline_id: int, reason: str, refused: Run | None) -> Run | None:
    consequence = "It runs again, and what it then gives is published and counts as usual."
    if await view.confirm("Publish it all the same?", f"{reason}\n\n{consequence}"):
        return await to_thread(runs.start_accepting, view.workspace, pipeline_id, refused)
    return None


def pipeline_of(run: Run) -> int:
    if run.pipeline_id is None:
        raise RequestError("This pipeline is not saved yet.")
    return run.pipeline_id


async def stop(view: View[Any], run: Run) -> None:
    if run.is_over:
        raise RequestError(f"Run {run.id} is already over.")
    if await view.confirm(
        f"Stop run {run.id} of {run.pipeline or 'the draft'}?", "What it has delivered stays."
    ):
        await to_thread(runs.stop_run, view.workspace, run.id)
        view.done(f"Stopping run {run.id}.")


def status_of(run: Run) -> Text:
    return badge(run.status, "stopping" if run.stop_requested and not run.is_over else None)


def _note(run: Run) -> Text:
    if working := [step for step in run.steps if step.status == StepStatus.RUNNING and not run.is_over]:
        return line(f"{working[0].id} {working[0].progress}", BUSY)
    if run.late_readings:
        return muted(f"recovered {counted(run.late_readings, 'late reading')}")
    return line(without_folders((run.error or "").split(": ", 1)[-1]))


class RunsScreen(View[list[Run]]):
    """More are read as the cursor nears the end."""

    BINDINGS = actions.RUNS

    def __init__(self, workspace: Workspace, *trail: str, pipeline_id: int | None = None) -> None:
        super().__init__(workspace, *trail)
        self._pipeline_id = pipeline_id
        self._only: tuple[RunStatus, ...] = ()
        self._limit = PAGE

    def body(self) -> ComposeResult:
        pipeline: list[Column[Run]] = (
            [] if self._pipeline_id else [Column("PIPELINE", lambda run: run.pipeline or "", most=22)]
        )
        self._list: Listing[Run] = Listing(
            "Runs",
            [
                Column("RUN", lambda run: muted(run.id), right=True),
                Column("STATUS", status_of),
                *pipeline,
                Column("BY", lambda run: muted(run.trigger), needs=100 if pipeline else 0),
                Column("BEGAN", lambda run: self.ago(run.started_at), right=True),
                Column("AT", lambda run: muted(exact(run.started_at, self.zone)), needs=130),
                Column(
                    "TOOK", lambda run: took(run.seconds), right=True, order=lambda run: -(run.seconds or 0)
                ),
                Column("NEW", lambda run: number(run.new), right=True, order=lambda run: -run.new),
                Column("CHANGED", lambda run: number(run.changed), right=True, needs=100),
                Column("REJECTED", lambda run: number(run.rejected, WARN), right=True, needs=100),
                Column("NOTE", _note, fills=True),
            ],
            key=lambda run: run.id,
            words=lambda run: f"{run.id} {run.pipeline} status:{run.status} {run.trigger} {run.error or ''}",
            empty="No runs to show.",
        )
        yield self._list

    def fetch(self) -> list[Run]:
        return runs.list_runs(self.workspace, self._pipeline_id, self._limit, statuses=self._only)

    def show(self, facts: list[Run]) -> None:
        kind = "failed runs" if self._only else "runs"
        # The filter looks only in what has been read, so the title says when there is more.
        title = f"The latest {len(facts):,} {kind}" if len(facts) >= self._limit else kind.capitalize()
        self._list.border_title = line(title)
        self._list.show(facts)

    def on_row_table_moved(self) -> None:
        if self._list.table.cursor > self._limit - PAGE // 4:
            self._limit += PAGE
            self.reload()

    def on_row_table_chosen(self) -> None:
        self.navigator.open_run(self._list.chosen())

    def action_failures_only(self) -> None:
        self._only = () if self._only else (RunStatus.FAILED, RunStatus.INTERRUPTED)
        self.catch_up()

    @background_action
    async def action_run(self) -> None:
        if self._pipeline_id and self._list.selected is None:
            queued = await to_thread(runs.start_run, self.workspace, self._pipeline_id)
        else:
            queued = await run_again(self, self._list.chosen())
        self.done(f"Queued run {queued.id} of {queued.pipeline}.")

    @background_action
    async def action_stop(self) -> None:
        await stop(self, self._list.chosen())

    @background_action
    async def action_edit(self) -> None:
        await self.navigator.open_editor(self._pipeline())

    @background_action
    async def action_duplicate(self) -> None:
        await self.navigator.duplicate(self, self._pipeline())

    def _pipeline(self) -> int:
        return self._pipeline_id or pipeline_of(self._list.chosen())
