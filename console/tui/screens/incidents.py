"""Incidents: one line for each cause, and the two keys that mend most of them."""

from asyncio import to_thread
from typing import Any

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container

from console.tui import actions
from console.tui.dialogs.ask import Ask
from console.tui.dialogs.reader import Reader
from console.tui.screens.secrets import replace_secret
from console.tui.screens.view import View
from console.tui.text import badge, facts, joined, key_hint, line, muted, stacked, trouble
from console.tui.theme import BAD, GOOD, MUTED, WARN
from console.tui.widgets.columns import Column
from console.tui.widgets.form import Document
from console.tui.widgets.listing import Listing
from console.tui.widgets.panel import Panel
from console.tui.widgets.questions import Question
from console.tui.working import background_action
from console.wording import exact
from core.errors import RequestError
from core.operations.monitoring import incidents
from core.operations.monitoring.incidents import Affected, Incident
from core.words import counted, listed

RECENTLY_CLOSED = 20
_STATES = {"open": ("✗ open", BAD), "muted": ("= muted", WARN), "closed": ("✓ over", MUTED)}
_MUTING = [
    Question(("for",), "How long to hold its alerts, such as 2h; or off.", required=True),
    Question(("note",), "For whoever looks next."),
]


def _spread(incident: Incident) -> str:
    failing, every = len(incident.failing), len(incident.pipelines)
    return f"{failing} of {every}" if 0 < failing < every else str(every)


def _cause(incident: Incident) -> Text:
    return joined([incident.summary, muted(listed([pipeline.name for pipeline in incident.pipelines], 3))])


def _member(pipeline: Affected) -> Text:
    reason = "" if pipeline.health == "errored" else pipeline.reason
    return joined([badge(pipeline.health, pipeline.name), muted(reason)])


async def offer_rerun(view: View[Any], incident: Incident) -> None:
    names = [pipeline.name for pipeline in incident.failing]
    if not names:
        raise RequestError("This incident is over, so there is nothing to run again.")
    if await view.confirm(f"Run {counted(len(names), 'pipeline')} now?", ", ".join(names)):
        queued = await to_thread(incidents.rerun_incident, view.workspace, incident.id)
        busy = f" {len(names) - len(queued)} were already under way." if len(queued) < len(names) else ""
        view.done(f"Queued {counted(len(queued), 'run')}.{busy}")


def _progress(incident: Incident) -> Text | None:
    failing = len(incident.failing)
    counts = {
        "recovered or left": len(incident.pipelines) - failing,
        "running": incident.running,
        "queued": incident.queued,
    }
    if not any(counts.values()):
        return None
    counts["to go"] = failing - incident.running - incident.queued
    return line(", ".join(f"{count} {words}" for words, count in counts.items() if count), GOOD)


class IncidentsScreen(View[list[Incident]]):
    BINDINGS = actions.INCIDENTS

    def body(self) -> ComposeResult:
        self._list: Listing[Incident] = Listing(
            "Incidents, by cause",
            [
                Column("STATE", lambda incident: line(*_STATES[incident.state])),
                Column("PIPELINES", _spread, right=True),
                Column("BEGAN", lambda incident: self.ago(incident.opened_at), right=True),
                Column("CAUSE", _cause, fills=True),
            ],
            key=lambda incident: incident.id,
            words=lambda incident: " ".join([incident.summary, *(each.name for each in incident.pipelines)]),
            empty="No incidents. A pipeline's problem opens one.",
        )
        self._detail = Panel().add_class("detail")
        yield Container(self._list, self._detail, classes="split even")

    def fetch(self) -> list[Incident]:
        return incidents.list_incidents(self.workspace, closed=RECENTLY_CLOSED)

    def show(self, facts: list[Incident]) -> None:
        self._list.show(facts)
        self.on_row_table_moved()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        incident = self._list.selected
        if incident and action in ("replace_secret", "connection"):
            return bool(incident.secret if action == "replace_secret" else incident.connection)
        return super().check_action(action, parameters)

    def on_row_table_moved(self) -> None:
        self.refresh_bindings()
        incident = self._list.selected
        self._detail.display = incident is not None
        if incident:
            self._describe(incident)

    @background_action
    async def on_row_table_chosen(self) -> None:
        incident = self._list.chosen()
        await self.navigator.go_to_pipeline((incident.failing or incident.pipelines)[0].name)

    @background_action
    async def action_replace_secret(self) -> None:
        incident = self._list.chosen()
        if incident.secret and await replace_secret(self, incident.secret):
            # More may have failed, or all recovered, while the new value was being fetched.
            incident = await to_thread(incidents.get_incident, self.workspace, incident.id)
            if incident.failing:
                await offer_rerun(self, incident)

    @background_action
    async def action_connection(self) -> None:
        if name := self._list.chosen().connection:
            await self.navigator.go_to_connection(name)

    @background_action
    async def action_rerun(self) -> None:
        await offer_rerun(self, self._list.chosen())

    @background_action
    async def action_mute(self) -> None:
        incident = self._list.chosen()

        def mute(answers: Document) -> str:
            until = incidents.mute_incident(self.workspace, incident.id, answers["for"], answers.get("note"))
            return f"Muted until {exact(until, self.zone)}." if until else "No longer muted."

        if news := await Ask("Acknowledge and mute this incident", _MUTING, mute, {"for": "2h"}).open():
            self.done(news)

    @background_action
    async def action_timeline(self) -> None:
        incident = await to_thread(incidents.get_incident, self.workspace, self._list.chosen().id)
        events = [f"{exact(event.at, self.zone)}  {event.text}" for event in incident.timeline]
        text = "\n".join(filter(None, [incident.summary, incident.error, incident.note, *events])) + "\n"
        await self.app.push_screen(Reader(f"Incident {incident.id}", text, f"incident-{incident.id}.txt"))

    def _describe(self, incident: Incident) -> None:
        failing = incident.failing
        keys = [
            key_hint("e", "replaces the secret") if incident.secret else "",
            key_hint("c", "opens the connection") if incident.connection else "",
            key_hint("r", f"runs {counted(len(failing), 'pipeline')} again") if failing else "",
        ]
        muting = f"by {incident.muted_by}, until {exact(incident.muted_until, self.zone)}"
        advice = stacked("" if incident.secret else incident.hint or "", joined(keys))
        if incident.is_alarm and not incident.error:
            advice = key_hint("3", "has the chart, and there A lists the alarms")
        self._detail.show(
            incident.summary,
            trouble(incident.error, advice) if incident.error else advice,
            facts(
                ("Progress", _progress(incident)),
                ("Muted", muting if incident.muted_until else None),
                ("Note", incident.note),
                ("Began", self.when(incident.opened_at)),
                ("Ended", self.when(incident.closed_at)),
                ("Last success", self.when(incident.last_success)),
                ("Last edit", self.when(incident.edited_at)),
                ("Positions", "held, so nothing is skipped" if incident.error and failing else None),
            ),
            stacked(*map(_member, incident.pipelines)),
        )
