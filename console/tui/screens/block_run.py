"""A block that runs by itself, with its command and its output as it comes."""

import json
import os
from asyncio import to_thread
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from textwrap import wrap
from threading import Thread
from typing import Any

from rich.text import Text
from textual.app import ComposeResult

from console.tui import actions
from console.tui.dialogs.ask import Ask
from console.tui.dialogs.reader import Reader
from console.tui.screens.view import View
from console.tui.text import line
from console.tui.theme import ACCENT, BAD, BUSY, GOOD
from console.tui.widgets.columns import Column
from console.tui.widgets.form import Document
from console.tui.widgets.questions import Question
from console.tui.widgets.table import RowTable
from console.tui.working import background_action
from core.operations.data import blocks
from core.operations.data.block_trials import BlockTrial, check_trial, trial_command
from core.operations.data.blocks import BlockInfo
from core.system.scripts import output_lines, start_script
from core.workspace import Workspace

_MOST_LINES, _LONGEST_LINE, _FRAME = 1000, 2000, 7
_ON_ITEMS = [
    Question(("path",), "A file or a folder, which is one item.", label="File or folder", is_path=True),
    Question(
        ("filter",),
        "Or items of datasets, such as dataset = 'raw' AND name LIKE '001%'.",
        label="Or items where",
    ),
    Question(
        ("sidecar",),
        "The ending of the file beside the path that has its metadata, such as .json.",
        label="Sidecar ending",
    ),
    Question(
        ("output",), "A folder for the output. Empty to keep none.", label="Output folder", is_path=True
    ),
]


async def ask_for_trial(workspace: Workspace, block: BlockInfo) -> BlockTrial | None:
    # A secret's default names the workspace's secret, and nobody should type its value here.
    defaults = {name: value for name, value in block.parameters.items() if "{{" not in value}
    questions = [Question(("parameters", name), label=name) for name in defaults]
    if block.mode != "standalone":
        questions = [*_ON_ITEMS, *questions]

    def checked(answers: Document) -> BlockTrial:
        given = {
            name: Path(answers[name]).expanduser().absolute()
            for name in ("path", "output")
            if name in answers
        }
        paths = [given["path"]] if "path" in given else []
        parameters = answers.get("parameters", {})
        trial = BlockTrial(
            paths, answers.get("filter"), parameters, {}, answers.get("sidecar"), given.get("output")
        )
        check_trial(workspace, block.id, trial)
        return trial

    if not questions:
        return await to_thread(checked, {})
    return await Ask(f"Run {block.name}", questions, checked, {"parameters": defaults}).open()


async def show_as_step(
    view: View[Any], block: str, parameters: Mapping[str, str] = {}, filter: str = ""
) -> None:
    step = await to_thread(blocks.block_step, view.workspace, block, parameters, filter)
    await view.app.push_screen(
        Reader(f"{block} as a step", json.dumps(step, indent=2) + "\n", f"{block}.json")
    )


class BlockRunScreen(View[int | None]):
    """Its facts are the exit status of `pipedeck block run`, once that has ended."""

    BINDINGS = actions.BLOCK_RUN
    pause = 0.2

    def __init__(self, workspace: Workspace, block: str, trial: BlockTrial) -> None:
        super().__init__(workspace, "Data", block)
        self._block, self._trial = block, trial
        self._lines: deque[str] = deque(maxlen=_MOST_LINES)
        self._shown: list[Text] = []
        self._is_over = False

    @property
    def is_watched(self) -> bool:
        return self._reader.is_alive()

    def body(self) -> ComposeResult:
        column: Column[int] = Column("", lambda index: self._shown[index], fills=True)
        self._output = RowTable([column], empty="Starting…").add_class("pane")
        yield self._output

    def on_mount(self) -> None:
        command = trial_command(self.workspace, self._block, self._trial)
        self._process = start_script(command, Path.cwd(), {**os.environ, "NO_COLOR": "1"}, private=False)
        self._reader = Thread(target=self._read_output, daemon=True)
        self._reader.start()

    def on_unmount(self) -> None:
        self._process.terminate()

    def fetch(self) -> int | None:
        return None if self._reader.is_alive() else self._process.returncode

    def show(self, facts: int | None) -> None:
        is_following = self._output.cursor >= len(self._shown) - 1
        width = max(20, self.app.size.width - _FRAME)
        self._shown = [
            line(part, ACCENT if text.startswith("$ ") else "")
            for text in list(self._lines)
            for part in wrap(text[:_LONGEST_LINE], width) or [""]
        ]
        self._output.show(range(len(self._shown)))
        if is_following:
            self._output.action_last()
        ended = line("✗ failed", BAD) if facts else line("✓ succeeded", GOOD)
        self._output.border_title = line("running", BUSY) if facts is None else ended
        self._is_over = facts is not None
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return not self._is_over if action == "stop" else super().check_action(action, parameters)

    def on_row_table_chosen(self) -> None:
        self.app.push_screen(Reader(self._block, "\n".join(list(self._lines)) + "\n", f"{self._block}.log"))

    def action_stop(self) -> None:
        self._process.terminate()

    @background_action
    async def action_copy_step(self) -> None:
        await show_as_step(self, self._block, self._trial.parameters, self._trial.filter or "")

    def _read_output(self) -> None:
        with self._process:
            for text in output_lines(self._process):
                self._lines.append(text.decode(errors="replace"))
