"""Home: every pipeline, problems first, with the selected one beside them."""

from datetime import UTC, datetime, tzinfo

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container, Vertical
from textual.widgets import Static

from console.tui import actions
from console.tui.screens import attention
from console.tui.screens.attention import Concern, Situation
from console.tui.screens.pipeline_actions import PipelineActions
from console.tui.screens.pipeline_card import Card
from console.tui.text import badge, fitting, joined, key_hint, line, muted, number, stacked, without_folders
from console.tui.theme import BUSY, STRONG, WARN
from console.tui.widgets.columns import Column
from console.tui.widgets.listing import Listing
from console.tui.widgets.panel import Panel
from console.tui.widgets.strips import run_strip
from console.wording import backlog, brief
from core.operations.connections.listing import list_connections
from core.operations.monitoring.incidents import list_incidents
from core.operations.monitoring.notices import undelivered
from core.operations.monitoring.overview import Overview, PipelineSummary, Watcher
from core.operations.monitoring.status import low_disk
from core.operations.values import RunStatus, Status
from core.words import counted

STRIP = 12
_LONG_AGO, _NEVER = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


def _welcome(zone: tzinfo) -> Text:
    return stacked(
        line("No pipelines yet", STRONG),
        Text(" "),
        key_hint("Enter", f"asks for your time zone (now {zone}), and leads from a folder,"),
        muted("      a vendor or a connection to a scheduled pipeline and its chart"),
        key_hint("a    ", "only makes a pipeline"),
        key_hint("?    ", "lists the keys"),
        Text(" "),
        muted("In a shell, `pipedeck apply FILE` adds a pipeline written in YAML,"),
        muted("and `pipedeck demo` opens a throwaway workspace full of live examples."),
    )


def _words(pipeline: PipelineSummary) -> str:
    tags = (f"tag:{tag}" for tag in pipeline.tags)
    doing = f"status:{pipeline.active.status}" if pipeline.active else ""
    return " ".join([pipeline.name, f"status:{pipeline.health}", doing, pipeline.reason, *tags])


def _series(pipeline: PipelineSummary) -> Text:
    reporting = f"{pipeline.series - pipeline.silent_series}/{pipeline.series}"
    return line(reporting, WARN if pipeline.silent_series else "") if pipeline.series else muted("–")


def _needs_attention(pipeline: PipelineSummary) -> bool:
    return pipeline.needs_attention


class PipelinesScreen(PipelineActions[Situation]):
    AUTO_FOCUS = "RowTable"

    def body(self) -> ComposeResult:
        self._watcher = Watcher(self.workspace)
        self._wanted: str | None = None
        self._was_wide = self.is_wide
        self._summary = Static(classes="summary")
        self.listing = Listing(
            "Pipelines, problems first",
            self._columns(),
            key=lambda pipeline: pipeline.id,
            words=_words,
            empty="Nothing needs attention. ! shows every pipeline again.",
            markable=True,
        )
        self._card = Panel(id="card", can_focus=False).add_class("detail")
        self._welcome = Static(id="welcome")
        self._attention = Panel(id="attention", can_focus=False)
        self._concerns: list[Concern] | Text = []
        self._split = Container(Vertical(self.listing, self._attention), self._card, classes="split")
        yield from (self._summary, self._split, self._welcome)

    async def on_mount(self) -> None:
        await self.read()  # Before the first paint, which would otherwise be of an empty list.

    def fetch(self) -> Situation:
        workspace = self.workspace
        return Situation(
            self._watcher.overview(),
            list_incidents(workspace),
            list_connections(workspace),
            len(undelivered(workspace)),
            low_disk(workspace),
        )

    def show(self, facts: Situation) -> None:
        pipelines = facts.overview.pipelines
        self._welcome.display, self._split.display = not pipelines, bool(pipelines)
        if bool(pipelines) != bool(self.focused):
            self.set_focus(self.listing.table if pipelines else None)
        if not pipelines:
            self._welcome.update(_welcome(self.zone))
        self._show_concerns(facts)
        self.listing.show(pipelines)
        if self._wanted and (found := [each.id for each in pipelines if each.name == self._wanted]):
            self._wanted = None
            self.listing.reveal(found[0])
        self.on_row_table_moved()

    def reveal(self, name: str) -> None:
        self._wanted = name
        self.catch_up()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "get_started":
            return self._welcome.display
        if self._welcome.display and action != "new":
            return action not in ("back", *(binding.action for binding in actions.GROUPS["Pipelines"]))
        return super().check_action(action, parameters)

    def on_row_table_moved(self) -> None:
        if pipeline := self.listing.selected:
            self.load(lambda: Card.read(self.workspace, pipeline.id), self._show_card)
        else:
            self._card.show("")

    def on_resize(self) -> None:
        if self._was_wide != self.is_wide:
            self._was_wide = self.is_wide
            self.reload()

    def on_row_table_chosen(self) -> None:
        from console.tui.screens.runs import RunsScreen

        pipeline = self.listing.chosen()
        self.app.push_screen(RunsScreen(self.workspace, "Pipelines", pipeline.name, pipeline_id=pipeline.id))

    def action_problems_only(self) -> None:
        self.listing.narrow_to(None if self.listing.only else _needs_attention)

    def _show_card(self, card: Card) -> None:
        title, inbox = card.pipeline.name, card.pipeline.inbox
        if inbox and not self.is_wide:  # A problem can fill the few lines of the card.
            title += f" · inbox: {backlog(inbox.bytes, inbox.since, self.now)}"
        self._card.show(title, *(card.in_full(self) if self.is_wide else [card.in_brief(self)]))

    def _counts(self, overview: Overview) -> Text:
        counts = [badge(status, f"{count:,} {status}") for status, count in overview.counts.items() if count]
        active = [pipeline.active.status for pipeline in overview.pipelines if pipeline.active]
        doing = [
            badge(status, f"{active.count(status)} {status}")
            for status in (RunStatus.RUNNING, RunStatus.QUEUED)
            if status in active
        ]
        return fitting([*counts, *doing], self.app.size.width - 2, "   " if self.is_wide else "  ")

    def _show_concerns(self, facts: Situation) -> None:
        found, lines = attention.concerns(facts), [self._counts(facts.overview)]
        if not self.is_wide:
            lines += (
                attention.in_brief(found, self.app.size.width - 2) if found else [attention.all_clear(facts)]
            )
        summary = stacked(*lines) if facts.overview.pipelines else Text()
        if summary != self._summary.content:
            self._summary.update(summary)
        shown = found or attention.all_clear(facts)
        if self.is_wide and shown != self._concerns:
            self._concerns = shown
            title = f"What needs attention ({len(found):,})" if found else "What needs attention"
            self._attention.show(title, shown if isinstance(shown, Text) else attention.in_full(shown))

    def _next(self, pipeline: PipelineSummary) -> Text:
        if pipeline.active:
            return badge(pipeline.active.status, "now" if pipeline.active.started_at else "due")
        return self.ago(pipeline.next_run)

    def _why(self, pipeline: PipelineSummary) -> Text:
        active = pipeline.active
        if pipeline.needs_attention or pipeline.consecutive_failures:
            return line(without_folders(attention.cause_of(pipeline)))
        if active and active.started_at:
            return line(f"running for {brief(self.now - active.started_at)}", BUSY)
        rejects = line(counted(pipeline.rejects, "reject"), WARN) if pipeline.rejects else ""
        return joined(
            [rejects, muted(pipeline.description if pipeline.health == Status.HEALTHY else pipeline.reason)]
        )

    def _columns(self) -> list[Column[PipelineSummary]]:
        return [
            Column("STATUS", lambda each: badge(each.health)),
            Column("PIPELINE", lambda each: each.name, most=22, order=lambda each: each.name.casefold()),
            Column("EVERY", lambda each: muted(each.schedule), right=True, most=12, needs=112),
            Column("RECENT RUNS", lambda each: run_strip(each.recent, STRIP), right=True, needs=92),
            Column("RUNS", lambda each: run_strip(each.recent, 5), right=True, under=92),
            Column(
                "LAST OK",
                lambda each: self.ago(each.last_success),
                right=True,
                order=lambda each: each.last_success or _LONG_AGO,
            ),
            Column("NEXT", self._next, right=True, order=lambda each: each.next_run or _NEVER),
            Column(
                "ROWS",
                lambda each: number(each.last_rows),
                right=True,
                needs=100,
                order=lambda each: -(each.last_rows or 0),
            ),
            Column("SERIES", _series, right=True, needs=112),
            Column("WHY", self._why, fills=True),
        ]
