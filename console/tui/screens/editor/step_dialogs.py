"""The questions of the step editor: which step to add, what it reads, and its settings."""

from asyncio import to_thread
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from console.tui.dialogs.ask import Ask
from console.tui.dialogs.picker import Picker
from console.tui.text import line, muted
from console.tui.widgets.columns import Column
from console.tui.widgets.form import Document, Form
from console.tui.widgets.labels import label_of
from console.tui.widgets.questions import Question, questions
from core.errors import NotFound, RequestError
from core.operations.authoring.drafts import pasted_steps, wiring
from core.operations.authoring.starters import step_schema, step_titles
from core.operations.authoring.steps import step_kind, step_kinds
from core.operations.connections.forms import given_by_connection
from core.operations.data import blocks
from core.workspace import Workspace


class Addition(NamedTuple):
    name: str
    group: str
    summary: str


_OFTEN_WANTED = ("time", "timezone", "series", "missing", "records", "table", "mode", "connection")
_SHORT_FORM = 12
_BLOCKS = "your blocks"
_KINDS: list[Column[Addition]] = [
    Column("", lambda kind: kind.name),
    Column("", lambda kind: muted(kind.group)),
    Column("", lambda kind: muted(kind.summary), fills=True),
]
_TEXT = Question(
    ("text",),
    "One step or a list, in YAML or JSON. Edge Impulse's steps are translated. "
    "Ctrl+V pastes what you copied in the console.",
    required=True,
    verbatim=True,
)


@cache
def step_questions(use: str) -> list[Question]:
    titles = step_titles(use)
    return [
        replace(each, label=titles.get(each.key) or label_of(each.key, in_step=True))
        for each in questions(step_schema(use))
    ]


def form_of(step: Document, in_full: bool) -> tuple[str, Form | None]:
    """What the step does, and its form."""
    try:
        kind = step_kind(str(step["use"]))
    except NotFound:
        return "There is no such step. D removes it.", None
    about = " ".join(kind.description.split()) if in_full else f"{kind.summary}."
    given = given_by_connection(step) if step.get("connection") else []
    asked = [
        replace(each, required=False) if each.key in given else each for each in step_questions(kind.use)
    ]
    return about, Form(_leading_first(asked, step), step)


def _leading_first(asked: list[Question], step: Document) -> list[Question | str]:
    """What is needed, set or often wanted would otherwise be lost among the many other settings."""
    if len(asked) <= _SHORT_FORM:
        return list(asked)
    leading = [each for each in asked if each.required or each.key in step.keys() - {"id"}]
    if "preset" not in step:
        leading += [
            each for key in _OFTEN_WANTED for each in asked if each.key == key and each not in leading
        ]
    others = [each for each in asked if each not in leading]
    return [*leading, "More settings", *others] if leading else list(asked)


async def pick_step(workspace: Workspace) -> Document | None:
    """A kind of step, or a registered block with its parameters."""
    offered = [
        *(Addition(kind.use, kind.group, kind.summary) for kind in await to_thread(step_kinds)),
        *(
            Addition(block.name, _BLOCKS, block.description)
            for block in await to_thread(blocks.list_blocks, workspace)
        ),
    ]
    chosen = await Picker("Add a step", offered, _KINDS, lambda each: each.name).open()
    if chosen and chosen.group == _BLOCKS:
        return await to_thread(blocks.block_step, workspace, chosen.name)
    return {"use": chosen.name} if chosen else None


async def ask_for_pasted() -> list[Document] | None:
    return await Ask("Paste steps", [_TEXT], lambda answers: pasted_steps(answers["text"])).open()


async def ask_for_inputs(steps: Sequence[Document], index: int) -> Document | None:
    """The step's settings with its new wires."""
    step = steps[index]
    if not (sockets := wiring.sockets(step)):
        raise RequestError(f"{step['id']} reads no other step.", "It is a source.")
    others = [other["id"] for other in steps if other is not step]
    choices = {"the step before": None, **{name: name for name in others}}
    asked = [
        Question((socket,), f"With commas between: {', '.join(others)}.", frozenset({"array"}))
        if wiring.takes_several(step, socket)
        else Question((socket,), "The left and right arrows choose.", choices=choices)
        for socket in sockets
    ]
    intro = line("An input takes one wire. To bring two tables together, add a join or a union.")
    return await Ask(f"What {step['id']} reads", asked, dict, step, intro).open()
