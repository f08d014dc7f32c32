"""The graph of a draft's steps, beside the form of the selected one."""

import asyncio
import time
from collections.abc import Collection, Mapping, Sequence

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container, Vertical
from textual.message import Message
from textual.widgets import Static

from console.tui import actions
from console.tui.dialogs.confirm import Confirm
from console.tui.dialogs.reader import Reader
from console.tui.screens.browsing import browse_for
from console.tui.screens.editor.matches import Matches, pick_offer
from console.tui.screens.editor.step_dialogs import ask_for_inputs, ask_for_pasted, form_of, pick_step
from console.tui.screens.view import SETTLING, WIDE
from console.tui.text import line, muted, paragraph
from console.tui.theme import ACCENT, BAD
from console.tui.widgets.columns import Column
from console.tui.widgets.form import Document, Form
from console.tui.widgets.graph import NODE, draw, painted
from console.tui.widgets.table import RowTable
from console.tui.working import background_action, in_background
from core.errors import RequestError
from core.operations.authoring.documents import write_yaml
from core.operations.authoring.drafts import wiring
from core.operations.connections.forms import kinds_taken_by
from core.operations.running.columns import column_settings
from core.operations.values import Mistake
from core.workspace import Workspace


class StepsTab(Container):
    """`retired` are the saved steps' ids, which no added step may take."""

    BINDINGS = actions.STEPS

    class Changed(Message):
        """The steps were changed."""

    class Opened(Message):
        """Another step's form is showing."""

    def __init__(
        self, workspace: Workspace, steps: list[Document], retired: Collection[str], first: str = ""
    ) -> None:
        super().__init__()
        self._workspace = workspace
        self.steps = steps
        self._retired = retired
        self._first = first
        self._problems: Sequence[Mistake] = ()
        self._wires: dict[str, tuple[str, str]] = {}
        self._columns: Mapping[str, Sequence[str]] = {}
        self._form: Form | None = None
        self._form_index = 0
        self._moved_at = -SETTLING
        self._side = Vertical()
        self.matches = Matches()
        self.graph: RowTable[Document] = RowTable(
            [Column("", self._node), Column("", self._label, fills=True)], row_height=2
        )

    def compose(self) -> ComposeResult:
        yield from (self.graph, Vertical(self._side, self.matches))

    def on_mount(self) -> None:
        self._draw()
        self.graph.move_to(next((n for n, step in enumerate(self.steps) if step["id"] == self._first), 0))

    async def on_show(self) -> None:
        await self._open_form()

    def gather(self) -> list[Mistake]:
        """Take in what is typed in the form, and give the problems of text that makes no sense."""
        if self._form is None:
            return []
        settings, unreadable = self._form.read()
        try:
            self.steps = wiring.replace(self.steps, self._form_index, settings)
        except RequestError as error:
            unreadable.append((("id",), error.message))
        return [Mistake(("steps", self._form_index, *place), message) for place, message in unreadable]

    def complain(self, problems: Sequence[Mistake]) -> None:
        self._problems = [problem for problem in problems if problem.location[:1] == ("steps",)]
        self._draw()
        if self._form:
            self._form.complain(
                (each.location[2:], each.message) for each in self._problems_of(self._form_index)
            )

    def offer(self, columns: Mapping[str, Sequence[str]]) -> None:
        """`columns` are those that reach each step."""
        self._columns = columns
        if self._form:
            step = self.steps[self._form_index]
            self._form.offer(column_settings(step), columns.get(step["id"], ()))

    async def enter(self, index: int) -> None:
        self.graph.move_to(index)
        await self._open_form()
        if self._form:
            self._form.enter()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "choose_offer":
            return bool(self.matches.probe and self.matches.probe.offers)
        if action == "browse":
            return self.graph.has_focus and bool(kinds_taken_by(self.steps[self.graph.cursor]))
        return self.graph.has_focus != (action == "leave_form")

    def on_row_table_moved(self) -> None:
        self.refresh_bindings()
        self._open_form_soon()

    async def on_row_table_chosen(self) -> None:
        await self.enter(self.graph.cursor)

    def action_leave_form(self) -> None:
        self.screen.set_focus(self.graph)

    @background_action
    async def action_add(self) -> None:
        if step := await pick_step(self._workspace):
            self._insert([step])
            await self.enter(self.graph.cursor)

    @background_action
    async def action_paste(self) -> None:
        if pasted := await ask_for_pasted():
            self._insert(pasted)

    @background_action
    async def action_wire(self) -> None:
        self._close_form()
        index = self.graph.cursor
        try:
            settings = await ask_for_inputs(self.steps, index)
        finally:
            self._open_form_soon()
        if settings:
            self._change(wiring.replace(self.steps, index, settings), index)

    @background_action
    async def action_choose_offer(self) -> None:
        index, probe = self.graph.cursor, self.matches.probe
        if probe and (offer := await pick_offer(probe)):
            self.gather()
            settings = self.steps[index] | {probe.offers_for: offer.name}
            self._change(wiring.replace(self.steps, index, settings), index)
            self.screen.set_focus(self.graph)

    @background_action
    async def action_browse(self) -> None:
        self.gather()
        index = self.graph.cursor
        if settings := await browse_for(self._workspace, self.steps[index]):
            self._change(wiring.replace(self.steps, index, settings), index)

    @background_action
    async def action_remove(self) -> None:
        index = self.graph.cursor
        question = Confirm(
            f"Remove {self.steps[index]['id']}?", "Steps that read it will read its input instead."
        )
        if await question.open():
            self.gather()
            self._change(wiring.remove(self.steps, index), index)

    def action_shift(self, by: int) -> None:
        self.gather()
        self._change(wiring.move(self.steps, self.graph.cursor, by), self.graph.cursor + by)

    def action_export(self) -> None:
        step = self.steps[self.graph.cursor]
        self.app.push_screen(Reader(step["id"], write_yaml([step]), f"{step['id']}.yaml"))

    def _insert(self, added: list[Document]) -> None:
        self.gather()
        at = self.graph.cursor + 1
        self._change(wiring.insert(self.steps, at, added, self._retired), at)

    def _change(self, steps: list[Document], cursor: int) -> None:
        self._form, self.steps, self._problems = None, steps, ()
        self._draw()
        self.graph.move_to(cursor)
        self._open_form_soon()
        self.post_message(self.Changed())

    def _close_form(self) -> None:
        self.gather()
        self._form = None

    def _open_form_soon(self) -> None:
        """At once, unless a key is held down: then only for the step where it stops."""
        before, self._moved_at = self._moved_at, time.monotonic()
        wait = SETTLING if self._moved_at - before < SETTLING else 0

        async def once_settled(index: int = self.graph.cursor) -> None:
            await asyncio.sleep(wait)
            if index == self.graph.cursor:
                await self._open_form()

        in_background(self, once_settled, "form")

    async def _open_form(self) -> None:
        async with self._side.batch():
            if self._form is None or self._form_index != self.graph.cursor:
                self._close_form()
                self._form_index = self.graph.cursor
                about, self._form = form_of(self.steps[self._form_index], self.app.size.width >= WIDE)
                parts = [Static(paragraph(about), classes="summary"), *filter(None, [self._form])]
                await self._side.remove_children()
                await self._side.mount_all(parts)
                self.complain(self._problems)
                self.offer(self._columns)
                self.post_message(self.Opened())

    def _draw(self) -> None:
        self._wires = draw(wiring.inputs(self.steps))
        self.graph.show(self.steps)

    def _problems_of(self, index: int) -> list[Mistake]:
        return [problem for problem in self._problems if problem.location[1:2] == (index,)]

    def _node(self, step: Document) -> Text:
        faulty = self._problems_of(list(self._wires).index(step["id"]))
        return painted(self._wires[step["id"]], *(("✗", BAD) if faulty else (NODE, ACCENT)))

    def _label(self, step: Document) -> Text:
        return Text("\n").join([line(step["id"]), muted("" if step["use"] == step["id"] else step["use"])])
