"""Run from code: a program that starts a pipeline, in the language of your choice."""

from asyncio import to_thread
from typing import Any

from console.tui.dialogs.picker import choose
from console.tui.dialogs.reader import Reader
from console.tui.screens.view import View
from console.tui.text import line, muted, paragraph, stacked
from console.tui.theme import ACCENT
from console.tui.widgets.panel import spaced
from core.operations.edge_impulse.code_samples import code_samples


async def show_code(view: View[Any], pipeline: str) -> None:
    samples = await to_thread(code_samples, view.workspace, pipeline)
    programs = {
        "curl": (samples.curl, "sh"),
        "Python": (samples.python, "py"),
        "Node.js": (samples.node, "js"),
    }
    if language := await choose(f"Run {pipeline} from code", dict.fromkeys(programs, "")):
        program, suffix = programs[language]
        setup = stacked(muted("First, in a shell:"), *(line(command, ACCENT) for command in samples.setup))
        shown = spaced(setup, paragraph(program.rstrip()))
        await view.app.push_screen(
            Reader(f"Run {pipeline} from {language}", program, f"run-pipeline.{suffix}", shown)
        )
