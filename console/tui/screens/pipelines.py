"""Home: every pipeline, problems first, with the selected one beside them."""

from dataclasses import dataclass
from datetime import UTC, datetime

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container
from textual.widgets import Static

from console.tui import actions
from console.tui.screens.pipeline_actions import PipelineActions
from console.tui.screens.pipeline_card import Card
from console.tui.text import badge, fitting, joined, key_hint, line, muted, number, stacked
from console.tui.theme import BAD, BUSY, STRONG, WARN
from console.tui.widgets.columns import Column
from console.tui.widgets.listing import Listing
from console.tui.widgets.panel import Panel
from console.tui.widgets.strips import run_strip
from console.wording import brief
from core.operations.monitoring.incidents import Incident, list_incidents
from core.operations.monitoring.notices import undelivered
from core.operations.monitoring.overview import Overview, PipelineSummary, Watcher
from core.operations.values import RunStatus, Status
from core.words import counted

STRIP = 12
CAUSES_SHOWN = 3
_LONG_AGO, _NEVER = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
WELCOME = stacked(
    line("No pipelines yet", STRONG),
    Text(" "),
    key_hint("a", "makes one, from a sample file or a template"),
    key_hint("?", "lists the keys"),
    Text(" "),
    muted("In a shell, `pipedeck apply FILE` adds a pipeline written in YAML,"),
    muted("and `pipedeck demo` opens a throwaway workspace full of live examples."),
)


@dataclass(frozen=True)
class Situation:
    overview: Overview
    incidents: list[Incident]
    undelivered: int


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
        self._welcome = Static(WELCOME, id="welcome")
        self._split = Container(self.listing, self._card, classes="split")
        yield from (self._summary, self._split, self._welcome)

    async def on_mount(self) -> None:
        await self.read()  # Before the first paint, which would otherwise be of an empty list.

    def fetch(self) -> Situation:
        seen = self._watcher.overview()
        return Situation(seen, list_incidents(self.workspace), len(undelivered(self.workspace)))

    def show(self, facts: Situation) -> None:
        pipelines = facts.overview.pipelines
        self._welcome.display, self._split.display = not pipelines, bool(pipelines)
        if bool(pipelines) != bool(self.focused):
            self.set_focus(self.listing.table if pipelines else None)
        summary = stacked(self._counts(facts.overview), *self._alarms(facts)) if pipelines else Text()
        if summary != self._summary.content:
            self._summary.update(summary)
        self.listing.show(pipelines)
        if self._wanted and (found := [each.id for each in pipelines if each.name == self._wanted]):
            self._wanted = None
            self.listing.reveal(found[0])
        self.on_row_table_moved()

    def reveal(self, name: str) -> None:
        self._wanted = name
        self.catch_up()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if self._welcome.display and action != "new":
            return action not in ("back", *(binding.action for binding in actions.GROUPS["Pipelines"]))
        return super().check_action(action, parameters)

    def on_row_table_moved(self) -> None:
        if pipeline := self.listing.selected:
            self.load(lambda: Card.read(self.workspace, pipeline.id), self._show_card)
        else:
            self._card.show("")

    def on_resize(self) -> None:
        self.on_row_table_moved()

    def on_row_table_chosen(self) -> None:
        from console.tui.screens.runs import RunsScreen

        pipeline = self.listing.chosen()
        self.app.push_screen(RunsScreen(self.workspace, "Pipelines", pipeline.name, pipeline_id=pipeline.id))

    def action_problems_only(self) -> None:
        self.listing.narrow_to(None if self.listing.only else _needs_attention)

    def _show_card(self, card: Card) -> None:
        self._card.show(card.pipeline.name, *(card.in_full(self) if self.is_wide else [card.in_brief(self)]))

    def _counts(self, overview: Overview) -> Text:
        counts = [badge(status, f"{count:,} {status}") for status, count in overview.counts.items() if count]
        active = [pipeline.active.status for pipeline in overview.pipelines if pipeline.active]
        doing = [
            badge(status, f"{active.count(status)} {status}")
            for status in (RunStatus.RUNNING, RunStatus.QUEUED)
            if status in active
        ]
        return fitting([*counts, *doing], self.app.size.width - 2, "   " if self.is_wide else "  ")

    def _alarms(self, facts: Situation) -> list[Text]:
        """What the list alone does not show: shared causes, and alerts that did not get out. Alarms go first."""
        alarms = []
        others = [incident for incident in facts.incidents if not incident.is_alarm]
        for incident in others[:CAUSES_SHOWN]:
            failing = [each.name for each in incident.pipelines if not each.left_at]
            if len(failing) > 1:
                cause = line(f"✗ {len(failing)} share one cause: {incident.summary}", BAD)
                alarms.append(joined([cause, key_hint("4", "opens it")]))
            elif failing and alarms:  # In the list, it may be buried under those that share a cause.
                alarms.append(line(f"✗ {failing[0]}: {incident.summary}", BAD))
        if alarmed := [each for each in facts.overview.pipelines if each.health == "alarm"]:
            worst = line(f"▲ {alarmed[0].name}: {alarmed[0].problems[0].message}", BAD)
            alarms.insert(0, joined([worst, key_hint("3", "has the sensors")]))
        if facts.undelivered:
            waiting = line(f"! {counted(facts.undelivered, 'notice')} not delivered", WARN)
            alarms.append(joined([waiting, key_hint("7", "has the outbox")]))
        return alarms

    def _next(self, pipeline: PipelineSummary) -> Text:
        if pipeline.active:
            return badge(pipeline.active.status, "now" if pipeline.active.started_at else "due")
        return self.ago(pipeline.next_run)

    def _why(self, pipeline: PipelineSummary) -> Text:
        active = pipeline.active
        if pipeline.health == Status.ERRORED:
            # The strip already counts the failures, which leaves the room to their cause.
            return line(pipeline.reason.split(": ", 2)[-1])
        if pipeline.needs_attention or pipeline.consecutive_failures:
            return line(pipeline.reason)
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
