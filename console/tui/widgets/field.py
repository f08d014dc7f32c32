"""One question of a form: its label, its control and its problem."""

from collections.abc import Sequence
from typing import Any

from rich.text import Text
from textual.geometry import Size
from textual.widget import Widget
from textual.widgets import Input, Static

from console.tui.text import joined, line, paragraph, stacked
from console.tui.theme import ACCENT, MUTED, STRONG, WELL
from console.tui.widgets.columns import GAP, fitted
from console.tui.widgets.entry import Completion, Entry, local_paths
from console.tui.widgets.inputs import MOST_LINES, TextBox, WordChoice, drawn_choice
from console.tui.widgets.questions import Question

Control = Entry | TextBox | WordChoice

_PROSE = ("sql", "query", "text")


class Field(Widget, can_focus=True):
    """Until it is first entered, it only draws its text: a control for each would make a long form slow."""

    def __init__(self, question: Question, value: Any, label_width: int, suggested: bool) -> None:
        super().__init__()
        self.question = question
        self.control: Control | None = None
        self.problem = ""
        self.columns: Sequence[str] = ()
        """The names that it may take."""
        self._text = question.to_text(value)
        self._label_width = label_width
        self._suggested = suggested
        self._shown_problem: Static | None = None
        self._has_lines = "object" in question.kinds or "\n" in self._text or question.key in _PROSE
        default = "" if isinstance(question.default, dict) else question.to_text(question.default)
        self._placeholder = "required" if question.required else default

    @property
    def typed(self) -> str | None:
        """None while it holds what it began with."""
        return self.control.value if self.control and self.control.value != self._text else None

    @property
    def about(self) -> Text:
        question = self.question
        name = line(".".join(question.place), STRONG) if question.is_setting else ""
        columns = line(f"Columns: {', '.join(self.columns)}", ACCENT) if self.columns else ""
        return stacked(joined([name, paragraph(question.about)]), columns)

    def wake(self) -> Control:
        """Put the control in the place of its picture."""
        if self.control is None:
            self.control, self.can_focus = self._new_control(), False
            self.control.styles.margin = (0, 0, 0, self._label_width)
            self._text = self.control.value
            self._add(self.control)
        return self.control

    def enter(self) -> None:
        self.screen.set_focus(self.wake(), scroll_visible=False)
        self.scroll_visible(animate=False)

    def complain(self, problem: str) -> None:
        if problem == self.problem:
            return
        self.problem = problem
        if self._shown_problem is None:
            self._shown_problem = Static(classes="problem")
            self._shown_problem.styles.margin = self.wake().styles.margin
            self._add(self._shown_problem)
        self._shown_problem.update(paragraph(f"✗ {problem}"))
        self._shown_problem.display = bool(problem)

    def render(self) -> Text:
        if self.control and self.control.has_focus:
            return line(f"❯ {self.question.title}", f"bold {ACCENT}")
        label = line(f"  {self.question.title}".ljust(self._label_width), MUTED)
        if self.control:
            return label
        return label + Text("\n" + " " * self._label_width).join(self._picture(self.size.width))

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        if self.control:
            return super().get_content_height(container, viewport, width)
        return len(self._picture(width)) if self._has_lines else 1

    def on_focus(self) -> None:
        if self.screen.focused is self:
            self.enter()

    def on_descendant_focus(self) -> None:
        self.refresh()

    on_descendant_blur = on_descendant_focus

    def _add(self, child: Widget) -> None:
        if self.is_attached:
            self.mount(child)
        else:
            self.compose_add_child(child)

    def _new_control(self) -> Control:
        if self.question.choices is not None:
            return WordChoice(list(self.question.choices), self._text)
        if self._has_lines:
            return TextBox(self._text, self._placeholder)
        with self.prevent(Input.Changed):
            entry = Entry(self._text, self._placeholder, password=self.question.secret)
        entry.select_on_focus = self._suggested
        entry.suggester = Completion(local_paths if self.question.is_path else lambda _: self.columns)
        return entry

    def _picture(self, width: int) -> list[Text]:
        room = max(1, width - self._label_width - GAP)
        if self.question.choices is not None:
            lines = [drawn_choice(list(self.question.choices), self._text, room)]
        elif not self._text:
            lines = [line(self._placeholder, f"italic {MUTED}")]
        elif self._has_lines:
            lines = list(paragraph(self._text).wrap(self.app.console, room))[:MOST_LINES]
        else:
            lines = [line(self._text)]
        padded = (Text.assemble(" ", fitted(text, room, right=False)[:-1]) for text in lines)
        return [Text.assemble(text, style=WELL) for text in padded]
