"""One run, live: its steps, its log, each step's rows and rejects, and the way of any row."""

from asyncio import to_thread
from collections.abc import Sequence

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container, Vertical
from textual.widgets import Static

from console.tui import actions
from console.tui.dialogs.picker import Picker
from console.tui.dialogs.reader import Reader
from console.tui.dialogs.record import record_reader, trace_reader, traced
from console.tui.screens import run_story
from console.tui.screens.run_rows import StepRows
from console.tui.screens.runs import accept, pipeline_of, run_again, stop
from console.tui.screens.view import View
from console.tui.text import badge, joined, key_hint, line, muted, number, trouble
from console.tui.theme import WARN
from console.tui.widgets.columns import Column
from console.tui.widgets.graph import draw, painted
from console.tui.widgets.log import LogView
from console.tui.widgets.panel import Panel
from console.tui.widgets.table import RowTable
from console.tui.widgets.tabs import Tabs
from console.tui.working import background_action
from console.wording import exact, look, took
from core.errors import RequestError
from core.operations.running import runs
from core.operations.running.runs import Run
from core.operations.sensors.listing import list_sensors
from core.operations.values import LogLine, StepReport, StepStatus
from core.workspace import Workspace

Progress = tuple[Run, Sequence[LogLine], int]


class RunScreen(View[Progress]):
    BINDINGS = [*actions.RUN, *actions.TABS]
    AUTO_FOCUS = "#steps"

    def __init__(self, workspace: Workspace, run: Run, step: str | None = None) -> None:
        super().__init__(workspace, run.pipeline or "New pipeline", "dry run" if run.dry else f"run {run.id}")
        self.run = run
        self._wanted_step = step
        self._log_offset = 0
        self._has_readings = False
        self._wires: dict[str, tuple[str, str]] = {}

    def body(self) -> ComposeResult:
        self._headline = Static(classes="summary")
        self._trouble = Panel(id="trouble")
        self.steps = RowTable(self._columns(), key=lambda step: step.id, empty="Not started.", id="steps")
        self.steps.add_class("pane").border_title = line("Steps")
        self._log = LogView(lambda: self.zone)
        self._records = {tab: StepRows(self, self.run.id, tab) for tab in ("Rows", "Rejects", "Unmatched")}
        self._details, self._trace = Panel(), Panel(id="trace", can_focus=False)
        self._tabs = Tabs(
            {"Log": self._log, **self._records, "Details": self._details},
            "Rows" if self.run.dry else "Log",
            ["Unmatched"],
        )
        yield from (self._headline, self._trouble)
        yield Container(self.steps, Vertical(self._tabs, self._trace), id="run")

    def on_resize(self) -> None:
        self.steps.row_height = 2 if self.is_wide else 1
        self.steps.show(self.steps.rows)

    def fetch(self) -> Progress:
        run = runs.get_run(self.workspace, self.run.id)
        if run.pipeline_id and run.is_over and not (run.dry or self._has_readings):
            self._has_readings = bool(list_sensors(self.workspace, pipeline=run.pipeline_id))
        return run, *runs.run_log(self.workspace, run.id, self._log_offset)

    @property
    def is_watched(self) -> bool:
        return not self.run.is_over

    def show(self, facts: Progress) -> None:
        before, (self.run, lines, self._log_offset) = self.run, facts
        chart = key_hint("c", "draws the readings") if self._has_readings and not self.run.error else ""
        self._headline.update(joined([run_story.headline(self, self.run), chart], "   "))
        self._trouble.display = bool(self.run.error)
        self._trouble.show("What went wrong", trouble(self.run.error or "", self.run.hint or ""))
        self._log.extend(lines)
        self._wires = draw({step.id: step.inputs for step in self.run.steps})
        first_sight = not self.steps.rows
        self.steps.show(self.run.steps)
        failed = [step.id for step in self.run.steps if step.status == StepStatus.FAILED]
        if first_sight or (failed and not before.is_over):
            self.steps.select(next(iter(failed), self._wanted_step))
        if first_sight or before != self.run:
            self._show_step()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        step = self.steps.selected
        offered = {
            "chart": self._has_readings,
            "trace": self._tabs.current in self._records,
            "fresh": self.run.dry and self.run.is_over,
            "export": self._tabs.current not in self._records,
            "stop": not self.run.is_over,
            "run": self.run.is_over and not self.run.dry,
            "accept": self.run.can_be_accepted,
            "edit_step": not self.run.dry,
            "items": bool(step and step.has_item_logs and not self.run.dry),
        }
        return offered[action] if action in offered else super().check_action(action, parameters)

    def on_row_table_moved(self, event: RowTable.Moved) -> None:
        if event.table is self.steps:
            self._show_step()
        else:
            self._show_trace()

    def on_records_read(self) -> None:
        self._show_trace()

    def on_tabs_switched(self) -> None:
        self._show_step()

    async def on_row_table_chosen(self, event: RowTable.Chosen) -> None:
        if event.table is self.steps:
            step = self.steps.chosen()
            await self._tabs.switch("Rejects" if step.rejected and not step.rows_out else "Rows")
        elif rows := self._records.get(self._tabs.current):
            self.app.push_screen(record_reader(f"Row {rows.number:,}", rows.table.selected_record, self.zone))
        else:
            entry = self._log.table.chosen()
            self.app.push_screen(Reader(exact(entry.at, self.zone), entry.message, "log-line.txt"))

    async def action_search(self) -> None:
        if rows := self._records.get(self._tabs.current):
            rows.search.open()
        else:
            await self._tabs.switch("Log")
            self._log.action_search()

    @background_action
    async def action_chart(self) -> None:
        from console.tui.screens.sensors.chart import choose_chart

        await choose_chart(self, pipeline_of(self.run))

    @background_action
    async def action_fresh(self) -> None:
        queued = await to_thread(runs.start_afresh, self.workspace, self.run)
        if self.is_active:
            await self.app.switch_screen(RunScreen(self.workspace, queued, self.steps.chosen().id))

    @background_action
    async def action_trace(self) -> None:
        step, rows = self.steps.chosen().id, self._records[self._tabs.current]
        number = rows.table.number(rows.table.chosen())
        way = await to_thread(rows.way, number)
        await self.app.push_screen(trace_reader(f"The way of row {number:,} of {step}", way, self.zone))

    @background_action
    async def action_run(self) -> None:
        queued = await run_again(self, self.run)
        if self.is_active:
            await self.app.switch_screen(RunScreen(self.workspace, queued))

    @background_action
    async def action_accept(self) -> None:
        queued = await accept(self, pipeline_of(self.run), self.run.error or "", self.run)
        if queued and self.is_active:
            await self.app.switch_screen(RunScreen(self.workspace, queued))

    @background_action
    async def action_stop(self) -> None:
        await stop(self, self.run)

    @background_action
    async def action_edit_step(self) -> None:
        step = self.steps.selected
        await self.navigator.open_editor(
            pipeline_of(self.run), "Steps", step.id.partition("/")[0] if step else ""
        )

    @background_action
    async def action_items(self) -> None:
        from core.operations.data.blocks import ItemOutcome, item_log, item_logs

        columns: list[Column[ItemOutcome]] = [
            Column("", lambda each: badge("failed" if each.failed else "succeeded", each.item)),
            Column("", lambda each: muted(each.error or ""), fills=True),
        ]
        pipeline_id, step = pipeline_of(self.run), self.steps.chosen().id
        outcomes = await to_thread(item_logs, self.workspace, pipeline_id, step)
        picker = Picker(f"The items of {step}, failures first", outcomes, columns, lambda each: each.item)
        if chosen := await picker.open():
            text = await to_thread(item_log, self.workspace, pipeline_id, step, chosen.item)
            await self.app.push_screen(Reader(chosen.item, text, f"{chosen.item}.log"))

    def action_export(self) -> None:
        self.app.push_screen(
            Reader(f"The log of run {self.run.id}", self._log.as_text(), f"run-{self.run.id}.log")
        )

    def _show_step(self) -> None:
        step, tab = self.steps.selected, self._tabs.current
        counts = (
            {"Rows": step.rows_out, "Rejects": step.rejected, "Unmatched": step.unmatched} if step else {}
        )
        self._tabs.set_counts(counts)
        self._trace.set_class(tab in self._records, "-wanted")
        if tab == "Details":
            self._details.show("", *run_story.details(self, self.run, step))
        elif step and tab in self._records:
            self._records[tab].show(step)
            self._show_trace()
        self.refresh_bindings()

    def _show_trace(self) -> None:
        rows = self._records.get(self._tabs.current)
        if rows and self.is_wide:
            number = rows.number if rows.table.rows else 0

            def read() -> RenderableType:
                try:
                    return traced(rows.way(number), self.zone)
                except RequestError:
                    return muted("There is no row to trace.")

            self.load(read, lambda way: self._trace.show(f"The way of row {max(1, number):,}", way))

    def _node(self, step: StepReport) -> Text:
        return painted(self._wires[step.id], *look(step.status))

    def _columns(self) -> list[Column[StepReport]]:
        return [
            Column("", self._node),
            Column("STEP", lambda step: step.id, most=16),
            Column("IN", lambda step: number(step.rows_in if step.inputs else None), right=True, needs=60),
            Column("OUT", lambda step: number(step.rows_out), right=True),
            Column("REJ", lambda step: number(step.rejected, WARN), right=True),
            Column("TIME", lambda step: muted(took(step.seconds)), right=True),
            Column("", run_story.progress, fills=True),
        ]
