"""A form over a document, with each problem beside its field."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from typing import Any

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical, VerticalScroll
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Static

from console.tui.text import line, paragraph
from console.tui.theme import ACCENT, MUTED
from console.tui.widgets.entry import Entry
from console.tui.widgets.inputs import Choice, Lines
from console.tui.widgets.questions import Place, Question
from core.errors import RequestError

Document = dict[str, Any]

_PROSE = ("sql", "query", "text")


class Field(Widget):
    """It draws its own label, beside the control: a widget for each would make long forms slow."""

    def __init__(self, question: Question, value: Any, label_width: int) -> None:
        super().__init__()
        self.question = question
        self.control = _control(question, question.to_text(value))
        self.control.styles.margin = (0, 0, 0, label_width)
        self.problem = ""
        self._opening_text = self.control.value
        self._label_width = label_width
        self._shown_problem: Static | None = None

    @property
    def touched(self) -> bool:
        return self.control.value != self._opening_text

    def compose(self) -> ComposeResult:
        yield self.control

    def render(self) -> Text:
        focused = self.control.has_focus
        return line(
            f"{'❯' if focused else ' '} {self.question.title}", f"bold {ACCENT}" if focused else MUTED
        )

    def on_descendant_focus(self) -> None:
        self.refresh()

    on_descendant_blur = on_descendant_focus

    def complain(self, problem: str) -> None:
        if problem == self.problem or not self.is_attached:
            return
        self.problem = problem
        if self._shown_problem is None:
            self._shown_problem = Static(classes="problem")
            self._shown_problem.styles.margin = self.control.styles.margin
            self.mount(self._shown_problem)
        self._shown_problem.update(paragraph(f"✗ {problem}"))
        self._shown_problem.display = bool(problem)


class Fields(VerticalScroll, can_focus=False):
    """The arrows go from field to field, and the view follows the focus."""

    BINDINGS = [
        Binding("up", "app.focus_previous", show=False),
        Binding("down", "app.focus_next", show=False),
    ]


class Form(Vertical):
    """A string among the questions is a heading. What is not asked about, or not touched, stays as it was."""

    class Changed(Message):
        """A field was typed in."""

    def __init__(
        self, parts: Sequence[Question | str], document: Mapping[str, Any], id: str | None = None
    ) -> None:
        super().__init__(id=id)
        self._document = dict(document)
        width = 4 + max((len(part.title) for part in parts if isinstance(part, Question)), default=0)
        self._parts = [
            Static(line(part), classes="heading")
            if isinstance(part, str)
            else Field(part, _lookup(document, part.place), width)
            for part in parts
        ]
        self.fields = [part for part in self._parts if isinstance(part, Field)]
        self._general = Static(classes="problem")
        self._about = Static(classes="about")

    def compose(self) -> ComposeResult:
        yield Fields(*self._parts)
        yield self._general
        yield self._about

    @property
    def touched(self) -> bool:
        return any(field.touched for field in self.fields)

    def read(self) -> tuple[Document, list[tuple[Place, str]]]:
        """The document as it now stands, and the fields whose text makes no sense."""
        document, unreadable = deepcopy(self._document), []
        for field in filter(lambda field: field.touched, self.fields):
            try:
                value = field.question.to_value(field.control.value)
            except RequestError as error:
                value = field.control.value  # As it was typed, so that leaving the form does not lose it.
                unreadable.append((field.question.place, f"{error.message} {error.hint}"))
            _put(document, field.question.place, value)
        return document, unreadable

    def complain(self, problems: Iterable[tuple[Sequence[str | int], str]]) -> None:
        """Show these problems and no others. One that belongs to no field goes beneath them all."""
        messages: dict[Field | None, list[str]] = {}
        for place, message in problems:
            field = next((field for field in self.fields if _concerns(field.question.place, place)), None)
            rest = ".".join(map(str, place[len(field.question.place) if field else 0 :]))
            messages.setdefault(field, []).append(f"{rest}: {message}" if rest else message)
        for field in self.fields:
            field.complain("; ".join(messages.get(field, [])))
        self._general.update(paragraph("\n".join(f"✗ {message}" for message in messages.get(None, []))))
        self._general.display = None in messages

    def enter(self) -> None:
        """Put the focus on the first field with a problem, or else the first field."""
        faulty = [field for field in self.fields if field.problem]
        self.screen.set_focus((faulty or self.fields)[0].control)

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        about = (field.question.about for field in self.fields if field.control is event.widget)
        self._about.update(paragraph(next(about, "")), layout=False)

    def on_input_changed(self, event: Message) -> None:
        event.stop()
        self.post_message(self.Changed())

    on_text_area_changed = on_choice_changed = on_input_changed


def _control(question: Question, text: str) -> Entry | Lines | Choice:
    if question.choices is not None:
        return Choice(list(question.choices), text)
    default = "" if isinstance(question.default, dict) else question.to_text(question.default)
    placeholder = "required" if question.required else default
    if "object" in question.kinds or "\n" in text or question.place[-1] in _PROSE:
        return Lines(text, placeholder)
    return Entry(text, placeholder, password=question.secret)


def _concerns(field: Place, problem: Sequence[str | int]) -> bool:
    return tuple(problem[: len(field)]) == field


def _lookup(document: Any, place: Place) -> Any:
    for key in place:
        document = document.get(key) if isinstance(document, Mapping) else None
    return document


def _put(document: Document, place: Place, value: Any) -> None:
    """Set a value. None removes it, along with any section that this leaves empty."""
    key, *deeper = place
    if deeper:
        section = document[key] if isinstance(document.get(key), dict) else {}
        _put(section, tuple(deeper), value)
        value = section or None
    if value is None:
        document.pop(key, None)
    else:
        document[key] = value
