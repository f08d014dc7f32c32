"""One pipeline in full: why it has its status, its steps, and plots of its runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rich.console import RenderableType
from rich.table import Table as Grid
from rich.text import Text

from console.tui.screens.view import View
from console.tui.text import badge, facts, joined, key_hint, line, muted, paragraph, stacked, trouble
from console.tui.theme import ACCENT, BAD, BUSY, WARN
from console.tui.widgets.graph import NODE, SOURCE, draw, painted
from console.tui.widgets.plot import Plot
from console.wording import backlog, look, took
from core.operations.monitoring.details import PipelineDetail, get_pipeline
from core.operations.monitoring.problems import Problem, folded
from core.operations.running.runs import Run, list_runs
from core.operations.values import RunStatus, Status
from core.words import counted
from core.workspace import Workspace

PLOTTED_RUNS = 60


@dataclass(frozen=True)
class Card:
    pipeline: PipelineDetail
    runs: Sequence[Run]
    """Newest first."""

    @classmethod
    def read(cls, workspace: Workspace, pipeline_id: int) -> "Card":
        return cls(get_pipeline(workspace, pipeline_id), list_runs(workspace, pipeline_id, PLOTTED_RUNS))

    def in_brief(self, view: View[Any]) -> Text:
        offers = [
            paragraph(f"{offer.message}. h offers a {offer.action}.", WARN) for offer in self.pipeline.offers
        ]
        return stacked(self._status(view), *offers, muted(self.pipeline.description))

    def in_full(self, view: View[Any]) -> list[RenderableType | None]:
        return [self.in_brief(view), self._times(view), self._steps(), *self._plots(), self._conditions()]

    def changes(self, view: View[Any]) -> Grid | None:
        rows = [
            (view.ago(change.at).plain, joined([badge(change.after), muted(change.reason)]))
            for change in self.pipeline.health_changes
        ]
        return facts(*rows) if rows else None

    def _status(self, view: View[Any]) -> Text:
        pipeline, latest = self.pipeline, next((run for run in self.runs if run.error), None)
        problems = folded(pipeline.problems)
        if not problems or pipeline.held:
            return Text.assemble(badge(pipeline.health), "  ", paragraph(pipeline.reason))
        told = [joined([badge(pipeline.health), muted(f"{counted(len(pipeline.problems), 'problem')}")])]
        if latest and problems[0].status == Status.ERRORED:
            streak = muted(f"{counted(pipeline.consecutive_failures, 'failure')} in a row")
            told = [joined([badge(pipeline.health), streak]), trouble(latest.error or "", latest.hint or "")]
            problems = [
                problem for problem in problems[1:] if problem.alerts and problem.status != Status.STALE
            ]
        return stacked(*told, *(_problem(problem, view) for problem in problems))

    def _times(self, view: View[Any]) -> Grid:
        pipeline, inbox = self.pipeline, self.pipeline.inbox
        reporting = f"{pipeline.series - pipeline.silent_series} of {pipeline.series} reporting"
        return facts(
            ("Schedule", pipeline.schedule),
            ("Last success", view.when(pipeline.last_success)),
            ("Next run", view.when(pipeline.next_run)),
            ("Next resync", view.when(pipeline.next_resync)),
            (
                "Goes stale",
                view.when(pipeline.stale_at) if pipeline.stale_at and pipeline.stale_at > view.now else None,
            ),
            ("Series", reporting if pipeline.series else None),
            ("Inbox", backlog(inbox.bytes, inbox.since, view.now) if inbox else None),
            ("Rejects", f"{pipeline.rejects:,}" if pipeline.rejects else None),
            ("Tags", ", ".join(pipeline.tags)),
        )

    def _steps(self) -> Grid:
        """As this version last ran. Before it has run, its wires are not known here, so it is a list."""
        ran = next((run for run in self.runs if run.steps and run.version == self.pipeline.version), None)
        grid = Grid.grid(padding=(0, 2))
        for justify in ("left", "left", "left", "right"):
            grid.add_column(justify=justify, no_wrap=True)
        if ran is None:
            for outline in self.pipeline.steps:
                grid.add_row(muted("·"), line(outline.id), muted(outline.use))
            return grid
        wires = draw({step.id: step.inputs for step in ran.steps})
        for step in ran.steps:
            node = painted(wires[step.id][:1], NODE if step.inputs else SOURCE, look(step.status).colour)
            outcome = badge(step.status) if step.status == "failed" else muted(counted(step.rows_out, "row"))
            grid.add_row(node, line(step.id), muted("" if step.use == step.id else step.use), outcome)
        return grid

    def _plots(self) -> list[Plot]:
        runs = [run for run in reversed(self.runs) if run.seconds is not None]
        if len(runs) < 2:
            return []

        def bars(values: Sequence[float], tone: str) -> list[tuple[float, str]]:
            return [
                (value, tone if run.status == RunStatus.SUCCEEDED else BAD)
                for value, run in zip(values, runs, strict=True)
            ]

        plots = [
            Plot("New rows", bars([run.new + run.changed for run in runs], ACCENT), "{:,.0f}".format),
            Plot("Duration", bars([run.seconds or 0 for run in runs], BUSY), took),
        ]
        return [plot for plot in plots if any(value for value, _ in plot.bars)]

    def _conditions(self) -> Grid:
        return facts(*((name.title(), muted(words)) for name, words in self.pipeline.conditions.items()))


def _problem(problem: Problem, view: View[Any]) -> Text:
    since = muted(f"began {view.ago(problem.since).plain}")
    dismissal = key_hint("m", "dismisses it") if problem.can_dismiss else ""
    hint = paragraph(f"Try: {problem.hint}") if problem.hint else ""
    return stacked(
        joined([paragraph(problem.message, look(problem.status).colour), since]), joined([hint, dismissal])
    )
