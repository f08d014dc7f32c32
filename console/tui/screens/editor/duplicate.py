"""Copying a pipeline under a new name."""

from asyncio import to_thread
from datetime import timedelta
from typing import Any

from console.tui.dialogs.ask import Ask
from console.tui.screens.editor.settings_tab import RESYNC
from console.tui.screens.view import View
from console.tui.text import facts
from console.tui.widgets.form import Document
from console.tui.widgets.questions import YES_NO, Question
from core.operations.authoring.batch import Saved
from core.operations.authoring.duplicating import LONGEST_BACKTRACK, duplicate_pipeline
from core.operations.monitoring.details import get_pipeline
from core.operations.pipelines import export_pipeline, free_name
from core.operations.running.state import show_state
from core.words import counted

_DAYS = range(LONGEST_BACKTRACK.days + 1)
_QUESTIONS = [
    Question(("name",), "No other pipeline may have it.", required=True),
    Question(("schedule",), "An interval such as 15m or 1d; never; or a cron expression.", required=True),
    RESYNC,
    Question(
        ("backtrack",),
        "Its first run starts this far back, or at the copied position if that is earlier.",
        choices={f"{days}d": days for days in _DAYS},
        default=LONGEST_BACKTRACK.days,
    ),
    Question(("paused",), "So that you can edit it before it first runs.", choices=YES_NO, default=False),
]


async def duplicate(view: View[Any], pipeline_id: int) -> None:
    def copy(answers: Document) -> Saved:
        schedule = answers["schedule"]
        kind = "cron" if schedule.startswith("@") or len(schedule.split()) > 2 else "every"
        backtrack = timedelta(days=answers.get("backtrack", LONGEST_BACKTRACK.days))
        timing = {kind: schedule} | {key: answers[key] for key in RESYNC.place if key in answers}
        return duplicate_pipeline(
            view.workspace, pipeline_id, answers["name"], backtrack, timing, answers.get("paused", False)
        )

    original = await to_thread(get_pipeline, view.workspace, pipeline_id)
    settings = await to_thread(export_pipeline, view.workspace, pipeline_id)
    state = await to_thread(show_state, view.workspace, original.id)
    suggested = {
        "name": await to_thread(free_name, view.workspace, f"{original.name}-copy"),
        "schedule": original.schedule,
        "nightly_resync": settings.get("nightly_resync"),
    }
    destinations = counted(len(state.destinations), "destination")
    intro = facts(
        ("Copied", f"settings, steps and state, with {counted(len(state.positions), 'position')}"),
        ("Shared", f"the same targets, and {destinations}" if state.destinations else "the same targets"),
        ("Left behind", "runs, health history and rejects"),
    )
    if saved := await Ask(f"Duplicate {original.name}", _QUESTIONS, copy, suggested, intro).open():
        view.done(" ".join([f"Made {saved.name}.", *saved.notes]))
        await view.navigator.go_to_pipeline(saved.name)
