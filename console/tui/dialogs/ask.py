"""A small form that does something with its answers, and stays open if that is refused."""

from asyncio import to_thread
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rich.console import RenderableType
from textual.app import ComposeResult
from textual.widgets import Static

from console.tui import actions
from console.tui.dialogs.base import Answer, Dialog
from console.tui.text import paragraph
from console.tui.widgets.form import Document, Form
from console.tui.widgets.questions import Question
from console.tui.working import background_action
from console.wording import one_line
from core.errors import RequestError, explain


class Ask(Dialog[Answer]):
    """`act` runs off the screen's thread. What it returns is the dialog's answer, so it is never None."""

    BINDINGS = actions.ASKING

    def __init__(
        self,
        title: str,
        questions: Sequence[Question],
        act: Callable[[Document], Answer],
        values: Mapping[str, Any] | None = None,
        intro: RenderableType | None = None,
    ) -> None:
        super().__init__(title)
        given = {key: value for key, value in (values or {}).items() if value is not None}
        self._form = Form(questions, given, suggested=True)
        self._form.fields[0].wake()
        self._act = act
        self._intro = intro
        self._acting = False

    def body(self) -> ComposeResult:
        if self._intro:
            yield Static(self._intro, classes="intro")
        yield self._form

    def action_close(self) -> None:
        # What has begun will finish, so closing now would hide that it was done.
        if not self._acting:
            super().action_close()

    @background_action
    async def action_submit(self) -> None:
        """If another field must still be filled in, this goes there instead."""
        answers, problems = self._form.read()
        lacking = [
            field
            for field in self._form.fields
            if field.question.required and field.question.place[0] not in answers
        ]
        if lacking and not any(field.has_focus_within for field in lacking):
            lacking[0].enter()
            return
        problems += [(field.question.place, "this is needed") for field in lacking]
        self._form.complain(problems)
        if problems:
            self._form.enter()
        elif not self._acting:
            await self._carry_out(answers)

    async def _carry_out(self, answers: Document) -> None:
        self._acting = True
        try:
            self.answer(await to_thread(self._act, answers))
        except Exception as error:
            self._form.complain([((), explain(error).with_hint)])
        finally:
            self._acting = False


async def confirm_by_name(verb: str, name: str, consequence: str) -> bool:
    """For what is costly to get wrong: the name must be typed."""

    def compare(answers: Document) -> bool:
        if answers["name"] not in (name, one_line(name)):
            raise RequestError("That is not its name.")
        return True

    question = Question(("name",), f"Type {name} to go ahead.", required=True)
    return bool(await Ask(f"{verb} {name}?", [question], compare, intro=paragraph(consequence)).open())
