"""What a pipeline has kept, how far each target is, and the replays that mend old rows."""

from asyncio import to_thread
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from textual.app import ComposeResult
from textual.screen import Screen
from textual.widgets import Static

from console.tui import actions
from console.tui.dialogs.ask import Ask
from console.tui.dialogs.picker import choose
from console.tui.screens.backfill import MOMENT, SERIES
from console.tui.screens.view import View
from console.tui.text import joined, line, muted, paragraph, stacked
from console.tui.theme import WARN
from console.tui.widgets.columns import Column
from console.tui.widgets.form import Document
from console.tui.widgets.listing import Listing
from console.tui.widgets.questions import Question
from console.tui.working import background_action
from console.wording import size
from core.errors import RequestError
from core.operations.authoring.batch import Saved
from core.operations.moments import optional_moment
from core.operations.offers import REREAD, Offer, decline_offers
from core.operations.running import forgetting, history, replays
from core.operations.running.history import HistoryInfo, KeptSource, TargetPlace
from core.words import counted, listed
from core.workspace import Workspace

_NO_OR_YES = {"no": False, "yes": True}
_FROM = Question(("from",), MOMENT, default="the start")
_REPLAY = [
    _FROM,
    Question(("to",), MOMENT, default="the end"),
    SERIES,
    Question(("target",), "The name of one target's step, as History lists it.", default="all"),
    Question(
        ("prune",),
        "Delete the rows that a target wrote and the steps no longer give.",
        label="Delete outdated",
        choices=_NO_OR_YES,
        default=False,
    ),
    Question(
        ("resend",),
        "Platforms and targets that append also get the rows they have had, and may hold them twice.",
        label="Send again",
        choices=_NO_OR_YES,
        default=False,
    ),
]


class HistoryScreen(View[HistoryInfo]):
    BINDINGS = actions.HISTORY
    pause = 2.0

    def __init__(self, workspace: Workspace, pipeline_id: int, name: str) -> None:
        super().__init__(workspace, "Pipelines", name, "history")
        self._pipeline_id = pipeline_id
        self._offers: Sequence[Offer] = ()

    def body(self) -> ComposeResult:
        columns: list[Column[KeptSource | TargetPlace]] = [
            Column("STEP", lambda each: each.step, most=24),
            Column("IS A", lambda each: muted("source" if isinstance(each, KeptSource) else "target")),
            Column("HAS", self._holdings, fills=True),
        ]
        self._list = Listing(
            "History",
            columns,
            key=lambda each: each.step,
            words=lambda each: each.step,
            empty="No rows are kept yet.",
        )
        self._notes = Static()
        yield self._list
        yield self._notes

    def fetch(self) -> HistoryInfo:
        return history.show_history(self.workspace, self._pipeline_id)

    def show(self, facts: HistoryInfo) -> None:
        self._offers = facts.offers
        self._list.show([*facts.sources, *facts.targets])
        notes = [f"{each.message}. Press a to choose what to do." for each in facts.offers]
        notes += [
            f"{each.step} may lack rows before {self._day(each.complete_from)}."
            for each in facts.sources
            if each.complete_from
        ]
        self._notes.display = bool(notes)
        self._notes.update(stacked(*(paragraph(note, WARN) for note in notes)))

    @background_action
    async def action_replay(self) -> None:
        await replay(self, self._pipeline_id)

    @background_action
    async def action_reread(self) -> None:
        def plan(answers: Document) -> replays.ReplayPlan:
            return replays.plan_reread(
                self.workspace, self._pipeline_id, optional_moment(self.workspace, answers.get("from"))
            )

        intro = paragraph("The sources give again all that they still have, and the targets are mended.")
        if planned := await Ask("Reread", [_FROM], plan, intro=intro).open():
            await _start(self, planned)

    @background_action
    async def action_offers(self) -> None:
        if not self._offers:
            raise RequestError("Nothing is on offer.", "r replays the history all the same.")
        await take_up(self, self._pipeline_id, self._offers)

    @background_action
    async def action_forget(self) -> None:
        def read(answers: Document) -> tuple[Sequence[str], datetime | None]:
            return answers.get("series", ()), optional_moment(self.workspace, answers.get("before"))

        questions = [Question(("before",), MOMENT, default="any time"), SERIES]
        if not (chosen := await Ask("Erase from the history", questions, read).open()):
            return
        series, before = chosen
        rows = f"All kept rows of {listed(series) or 'every series'}"
        if before:
            rows += f" before {before.astimezone(self.workspace.timezone):%Y-%m-%d %H:%M}"
        if await self.confirm("Erase for good?", f"{rows} will go. Targets and backups keep theirs."):
            erased = await to_thread(forgetting.forget_history, self.workspace, self._pipeline_id, *chosen)
            self.done(f"Erased {counted(erased, 'row')}.")

    def _holdings(self, each: KeptSource | TargetPlace) -> Any:
        if isinstance(each, KeptSource):
            span = f"{self._day(each.first)} to {self._day(each.last)}" if each.first else ""
            return joined([line(counted(each.rows, "row")), muted(span), muted(size(each.bytes))])
        if not each.behind:
            return muted("all of them")
        since = self.ago(each.since) if each.since else ""
        return joined([line(f"behind by {counted(each.behind, 'row')}", WARN), since])

    def _day(self, time: datetime | None) -> str:
        return f"{time.astimezone(self.workspace.timezone):%Y-%m-%d}" if time else ""


def offer_after_saving(screen: Screen[Any], saved: Saved) -> None:
    if saved.offers and isinstance(screen, View):
        background_action(take_up)(screen, saved.id, saved.offers)


async def take_up(view: View[Any], pipeline_id: int, offers: Sequence[Offer]) -> None:
    """Ask what is to become of the old rows. A reread comes first, as it gives the targets its rows too."""
    offer = min(offers, key=lambda each: each.action != REREAD)
    is_reread = offer.action == REREAD
    meanings = {"all": f"{offer.action.title()} all old rows now"}
    if not is_reread:
        meanings["part"] = "Choose a time, series or target"
    meanings |= {
        "none": "Leave the old rows as they are",
        "later": "Keep the offer on the pipeline's History screen",
    }
    match await choose("What about the old rows?", meanings, paragraph(f"{offer.message}.")):
        case "all":
            plan = replays.plan_reread if is_reread else replays.plan_replay
            await _start(view, await to_thread(plan, view.workspace, pipeline_id))
        case "part":
            await replay(view, pipeline_id)
        case "none":
            await to_thread(decline_offers, view.workspace, pipeline_id, offer.action)


async def replay(view: View[Any], pipeline_id: int) -> None:
    def plan(answers: Document) -> replays.ReplayPlan:
        since, until = (optional_moment(view.workspace, answers.get(end)) for end in ("from", "to"))
        chosen = {name: answers[name] for name in ("series", "target", "prune", "resend") if name in answers}
        return replays.plan_replay(view.workspace, pipeline_id, since, until, **chosen)

    intro = paragraph("The history goes to the targets again, through today's steps.")
    if planned := await Ask("Replay", _REPLAY, plan, intro=intro).open():
        await _start(view, planned)


async def _start(view: View[Any], planned: replays.ReplayPlan) -> None:
    if not planned.warning or await view.confirm("Go on?", planned.warning):
        view.navigator.open_run(await to_thread(replays.start, view.workspace, planned))
