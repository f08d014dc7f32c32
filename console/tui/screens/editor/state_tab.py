"""What a saved pipeline remembers, and the changes to that which were made by hand."""

from asyncio import to_thread
from typing import Any, NamedTuple

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container

from console.tui import actions
from console.tui.dialogs.ask import Ask, confirm_by_name
from console.tui.dialogs.picker import choose
from console.tui.screens.backfill import MOMENT, SERIES
from console.tui.screens.view import View
from console.tui.text import line, muted
from console.tui.widgets.columns import Column
from console.tui.widgets.form import Document
from console.tui.widgets.questions import Question
from console.tui.widgets.table import RowTable
from console.tui.working import background_action
from core.operations.moments import parse_moment
from core.operations.running import destinations, state
from core.operations.running.state import State, StateChange

_CLEARINGS = {
    "Positions only": "The next run reads from the start. Types and finished items stay.",
    "Everything": "Positions, file progress, types and finished items go. Destinations stay.",
}
_DESTINATION = [
    Question(("series",), "Empty for a source with no series."),
    Question(
        ("id",),
        "The sensor's id in the platform. Type none if it has none, so that one is created.",
        required=True,
    ),
    Question(("step",), "Needed only if several steps have destinations."),
]


class StateLine(NamedTuple):
    step: str
    kind: str
    of: str
    value: Text | str


class StateTab(Container):
    """Its changes take effect at once: they are no part of the draft."""

    BINDINGS = actions.STATE

    def __init__(self, view: View[Any], pipeline_id: int, name: str) -> None:
        super().__init__()
        self._view, self._pipeline_id, self._pipeline = view, pipeline_id, name
        self._workspace = view.workspace
        self._memories: RowTable[StateLine] = RowTable(
            [
                Column("STEP", lambda memory: muted(memory.step), most=16),
                Column("STATE", lambda memory: muted(memory.kind)),
                Column("OF", lambda memory: memory.of, most=20),
                Column("VALUE", lambda memory: memory.value, fills=True),
            ],
            empty="Nothing is remembered, so the next run reads from the start.",
        )
        self._changes: RowTable[StateChange] = RowTable(
            [
                Column("WHEN", lambda change: view.ago(change.at)),
                Column(
                    "CHANGED BY HAND",
                    lambda change: muted(f"{change.summary} (undone)") if change.undone else change.summary,
                    fills=True,
                ),
            ],
            empty="No changes by hand. Each is kept here, and u takes it back.",
            id="changes",
        )

    def compose(self) -> ComposeResult:
        yield from (self._memories, self._changes)

    def fetch(self) -> tuple[State, list[StateChange]]:
        asked = self._workspace, self._pipeline_id
        return state.show_state(*asked), state.state_history(*asked)

    def show(self, remembered: State, changes: list[StateChange]) -> None:
        positions = [
            StateLine(
                each.step,
                "retired" if each.retired else "position",
                each.series or "",
                self._view.when(each.last_reading) or "",
            )
            for each in remembered.positions
        ]
        places = [
            StateLine(each.step, "destination", each.series, each.shown_id)
            for each in remembered.destinations
        ]
        others = [
            StateLine(each.step, each.kind, "", f"{each.entries:,} known") for each in remembered.remembered
        ]
        self._memories.show([*positions, *places, *others])
        self._changes.show(changes)

    @background_action
    async def action_rewind(self) -> None:
        def rewind(answers: Document) -> StateChange:
            to = parse_moment(self._workspace, answers["to"])
            return state.rewind_state(self._workspace, self._pipeline_id, to, answers.get("series", ()))

        asked = [Question(("to",), MOMENT, required=True), SERIES]
        intro = line("The next run reads everything since then again.")
        self._report(await Ask("Rewind", asked, rewind, {"to": "1d ago"}, intro).open())

    @background_action
    async def action_clear(self) -> None:
        how = await choose("What to clear", _CLEARINGS)
        if how and await confirm_by_name("Clear the state of", self._pipeline, _CLEARINGS[how]):
            positions_only = how != "Everything"
            self._report(
                await to_thread(state.clear_state, self._workspace, self._pipeline_id, positions_only)
            )

    @background_action
    async def action_destination(self) -> None:
        def settle(answers: Document) -> StateChange:
            asked = self._workspace, self._pipeline_id, answers.get("series", "")
            if answers["id"].strip().lower() != "none":
                return destinations.adopt_destination(*asked, answers["id"], answers.get("step"))
            return destinations.forget_destinations(*asked, answers.get("step"))

        chosen = self._memories.selected
        given = {"series": chosen.of} if chosen else {}
        if chosen and chosen.kind == "destination":
            given["step"] = chosen.step
        intro = line("Say which of the platform's sensors this series is sent to.")
        self._report(await Ask("Destination", _DESTINATION, settle, given, intro).open())

    @background_action
    async def action_undo(self) -> None:
        self._report(await to_thread(state.undo_state, self._workspace, self._pipeline_id))

    def _report(self, change: StateChange | None) -> None:
        if change:
            self._view.done(f"{self._pipeline}: {change.summary}.")
