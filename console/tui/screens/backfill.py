"""Fetching a past window again."""

from asyncio import to_thread
from typing import Any

from console.tui.dialogs.ask import Ask
from console.tui.screens.view import View
from console.tui.text import line
from console.tui.widgets.form import Document
from console.tui.widgets.questions import Question
from core.operations.moments import parse_moment
from core.operations.running import runs
from core.operations.values import Trigger, Window

MOMENT = "Such as 2026-03-01, 2026-03-01 14:30, 7d ago or now, in the workspace's time zone."
SERIES = Question(("series",), "Names, with commas between.", frozenset({"array"}), default="all")
_QUESTIONS = [Question(("from",), MOMENT, required=True), Question(("to",), MOMENT, required=True), SERIES]


async def backfill(view: View[Any], pipeline_id: int, suggested: Document) -> None:
    def window(answers: Document) -> Window:
        since, until = (parse_moment(view.workspace, answers[end]) for end in ("from", "to"))
        return runs.backfill_window(view.workspace, pipeline_id, since, until, answers.get("series", ()))

    intro = line("These readings are fetched and delivered again. Positions stay where they are.")
    if chosen := await Ask("Backfill", _QUESTIONS, window, suggested, intro).open():
        await start_backfill(view, pipeline_id, chosen)


async def start_backfill(view: View[Any], pipeline_id: int, window: Window) -> None:
    view.navigator.open_run(
        await to_thread(runs.start_run, view.workspace, pipeline_id, Trigger.BACKFILL, window)
    )
