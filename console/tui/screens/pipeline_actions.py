"""What can be done to the pipelines on the home screen. Other screens and heavy operations load on use."""

from asyncio import to_thread
from collections.abc import Callable, Sequence
from functools import partial

from console.tui import actions
from console.tui.screens.pipeline_card import Card
from console.tui.screens.view import Facts, View
from console.tui.widgets.listing import Listing
from console.tui.widgets.panel import spaced
from console.tui.working import background_action, complain, load_engine
from core.errors import PipedeckError, RequestError
from core.operations import pipelines
from core.operations.moments import parse_end
from core.operations.monitoring import problems
from core.operations.monitoring.overview import PipelineSummary
from core.operations.running import runs
from core.operations.values import Status, Trigger
from core.words import counted, listed
from core.workspace import Workspace


class PipelineActions(View[Facts]):
    """An action takes its pipelines at the key press, so no refresh can change what it acts on."""

    BINDINGS = actions.PIPELINES

    listing: Listing[PipelineSummary]

    @background_action
    async def action_run(self) -> None:
        await self._for_each("Run", "Queued", runs.start_run, self._targets())

    @background_action
    async def action_accept(self) -> None:
        from console.tui.screens.runs import accept

        pipeline = self.listing.chosen()
        latest = await to_thread(runs.list_runs, self.workspace, pipeline.id, 1)
        refused = next((run for run in latest if run.can_be_accepted), None)
        reason = refused.error if refused else None
        if queued := await accept(
            self, pipeline.id, reason or f"{pipeline.name}: {pipeline.reason}", refused
        ):
            self.navigator.open_run(queued)

    @background_action
    async def action_pause(self) -> None:
        targets = self._targets()
        if all(pipeline.health == Status.PAUSED for pipeline in targets):
            holds = [f"{pipeline.name} is {pipeline.reason}." for pipeline in targets if pipeline.held]
            await self._for_each("Resume", "Resumed", pipelines.resume_pipeline, targets, bool(holds), holds)
        else:
            await self._for_each("Pause", "Paused", pipelines.pause_pipeline, targets)

    @background_action
    async def action_pause_until(self) -> None:
        from console.tui.dialogs.ask import Ask
        from console.tui.widgets.questions import Question

        targets = self._targets()
        question = Question(("until",), "Such as 09:00, 2h or 2026-03-01T09:00.", required=True)
        asking = Ask(
            "Pause for a time", [question], lambda answers: parse_end(self.workspace, answers["until"])
        )
        if until := await asking.open():
            await self._for_each("Pause", "Paused", partial(pipelines.pause_pipeline, until=until), targets)

    @background_action
    async def action_stop(self) -> None:
        busy = [pipeline for pipeline in self._targets() if pipeline.active]
        if not busy:
            raise RequestError("Nothing is queued or running there.")
        await self._for_each("Stop", "Stopping", runs.stop_runs, busy, always_ask=True)

    @background_action
    async def action_latest_run(self) -> None:
        pipeline = self.listing.chosen()
        # A run that hangs soon has a newer one queued behind it.
        if pipeline.active:
            self.navigator.open_run(await to_thread(runs.get_run, self.workspace, pipeline.active.id))
            return
        if not (latest := await to_thread(runs.list_runs, self.workspace, pipeline.id, 1)):
            raise RequestError(f"{pipeline.name} has not run yet.", "r runs it now.")
        self.navigator.open_run(latest[0])

    @background_action
    async def action_dry_run(self) -> None:
        self.navigator.open_run(await to_thread(runs.start_dry_run, self.workspace, self.listing.chosen().id))

    @background_action
    async def action_resync(self) -> None:
        pipeline = self.listing.chosen()
        window = await to_thread(runs.resync_window, self.workspace, pipeline.id)
        self.navigator.open_run(
            await to_thread(runs.start_run, self.workspace, pipeline.id, Trigger.RESYNC, window)
        )

    @background_action
    async def action_backfill(self) -> None:
        from console.tui.screens.backfill import backfill

        await backfill(self, self.listing.chosen().id, {"from": "7d ago", "to": "now"})

    @background_action
    async def action_why(self) -> None:
        from console.tui.dialogs.reader import Reader

        card = await to_thread(Card.read, self.workspace, self.listing.chosen().id)
        name, shown = card.pipeline.name, spaced(*card.in_full(self), card.changes(self))
        await self.app.push_screen(
            Reader(name, f"{name}: {card.in_brief(self).plain}\n", f"{name}.txt", shown)
        )

    @background_action
    async def action_plan(self) -> None:
        await load_engine()
        from console.tui.dialogs.reader import Reader
        from core.operations.running.plan import plan_run

        pipeline = self.listing.chosen()
        lines = await to_thread(plan_run, self.workspace, pipeline.id)
        counts = ["" if each.items is None else f"{counted(each.items, 'item')}: " for each in lines]
        text = "".join(
            f"{each.step}: {count}{each.reason}\n" for each, count in zip(lines, counts, strict=True)
        )
        title = f"The next run of {pipeline.name}"
        await self.app.push_screen(
            Reader(title, text or "It has no item to process.", f"{pipeline.name}.txt")
        )

    @background_action
    async def action_dismiss_problem(self) -> None:
        from console.tui.dialogs.picker import choose

        pipeline = self.listing.chosen()
        labels = {f"{each.name} in {each.step}": each for each in problems.dismissible(pipeline)}
        label: str | None = next(iter(labels))
        if len(labels) > 1:
            label = await choose(
                "Dismiss which problem?", {name: each.message for name, each in labels.items()}
            )
        if label and await self.confirm(f"Dismiss {label}?", labels[label].message):
            problem = labels[label]
            await to_thread(
                problems.dismiss_problems, self.workspace, pipeline.id, problem.name, problem.step
            )
            self.done(f"Dismissed {label}.")

    @background_action
    async def action_history(self) -> None:
        pipeline = self.listing.chosen()
        await load_engine()
        from console.tui.screens.history import HistoryScreen

        await self.app.push_screen(HistoryScreen(self.workspace, pipeline.id, pipeline.name))

    @background_action
    async def action_rejects(self) -> None:
        pipeline = self.listing.chosen()
        await load_engine()
        from console.tui.screens.rejects import RejectsScreen

        await self.app.push_screen(RejectsScreen(self.workspace, pipeline))

    @background_action
    async def action_edit(self, tab: str = "Settings") -> None:
        await self.navigator.open_editor(self.listing.chosen().id, tab)

    def action_state(self) -> None:
        self.action_edit("Advanced")

    @background_action
    async def action_edit_as_text(self) -> None:
        await self.navigator.open_editor(self.listing.chosen().id, as_text=True)

    @background_action
    async def action_new(self, is_guided: bool = False) -> None:
        await load_engine()
        from console.tui.screens.editor.new_pipeline import start_pipeline

        await start_pipeline(self, is_guided)

    def action_get_started(self) -> None:
        self.action_new(is_guided=True)

    @background_action
    async def action_duplicate(self) -> None:
        await self.navigator.duplicate(self, self.listing.chosen().id)

    @background_action
    async def action_versions(self) -> None:
        pipeline = self.listing.chosen()
        await load_engine()
        from console.tui.screens.editor.versions import show_versions

        await show_versions(self, pipeline)

    @background_action
    async def action_delete(self) -> None:
        from console.tui.dialogs.ask import confirm_by_name

        pipeline = self.listing.chosen()
        loss = "Its runs, state and rejects go for good. What it wrote to its targets stays."
        if await confirm_by_name("Delete", pipeline.name, loss):
            await to_thread(pipelines.delete_pipeline, self.workspace, pipeline.id)
            self.done(f"Deleted {pipeline.name}.")

    @background_action
    async def action_export(self) -> None:
        from console.tui.dialogs.reader import Reader
        from core.operations.authoring.documents import write_yaml

        pipeline = self.listing.chosen()
        document = await to_thread(pipelines.export_pipeline, self.workspace, pipeline.id)
        await self.app.push_screen(Reader(pipeline.name, write_yaml(document), f"{pipeline.name}.yaml"))

    @background_action
    async def action_code(self) -> None:
        from console.tui.screens.run_from_code import show_code

        await show_code(self, self.listing.chosen().name)

    def _targets(self) -> list[PipelineSummary]:
        return self.listing.marked or [self.listing.chosen()]

    async def _for_each(
        self,
        verb: str,
        done: str,
        operation: Callable[[Workspace, int], object],
        targets: Sequence[PipelineSummary],
        always_ask: bool = False,
        warnings: Sequence[str] = (),
    ) -> None:
        """Marks may be out of sight, so they are always listed first."""
        names = [pipeline.name for pipeline in targets]
        question = f"{verb} {names[0] if len(names) == 1 else counted(len(names), 'pipeline')}?"
        detail = "\n".join([", ".join(names), *warnings])
        if (always_ask or self.listing.marked) and not await self.confirm(question, detail):
            return
        reached, refusals = await to_thread(self._apply, operation, targets)
        if reached:
            self.done(f"{done} {listed(reached, 3)}.")
        if refusals:
            complain(self, RequestError(listed([error.message for error in refusals], 3), refusals[0].hint))

    def _apply(
        self, operation: Callable[[Workspace, int], object], targets: Sequence[PipelineSummary]
    ) -> tuple[list[str], list[PipedeckError]]:
        reached, refusals = [], []
        for pipeline in targets:
            try:
                operation(self.workspace, pipeline.id)
                reached.append(pipeline.name)
            except PipedeckError as error:
                refusals.append(error)
        return reached, refusals
