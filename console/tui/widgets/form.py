"""A form over a document, with each problem beside its field."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import deepcopy
from typing import Any

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical, VerticalScroll
from textual.message import Message
from textual.widgets import Static

from console.tui.text import line, paragraph
from console.tui.widgets.field import Field
from console.tui.widgets.questions import Place, Question
from core.errors import RequestError

Document = dict[str, Any]


class Fields(VerticalScroll, can_focus=False):
    """The arrows go from field to field, and the view follows the focus."""

    BINDINGS = [
        Binding("up", "app.focus_previous", show=False),
        Binding("down", "app.focus_next", show=False),
    ]


class Form(Vertical):
    """A string among the questions is a heading. What is not asked about, or not touched, stays as it was.

    Typing replaces values that are only `suggested`.
    """

    class Changed(Message):
        """A field was typed in."""

    def __init__(
        self, parts: Sequence[Question | str], document: Mapping[str, Any], suggested: bool = False
    ) -> None:
        super().__init__()
        self._document = dict(document)
        width = 4 + max((len(part.title) for part in parts if isinstance(part, Question)), default=0)
        self._parts = [
            Static(line(part), classes="heading")
            if isinstance(part, str)
            else Field(part, _lookup(document, part.place), width, suggested)
            for part in parts
        ]
        self.fields = [part for part in self._parts if isinstance(part, Field)]
        self._general = Static(classes="problem")
        self._about = Static(classes="about")

    def compose(self) -> ComposeResult:
        yield Fields(*self._parts)
        yield self._general
        yield self._about

    def read(self) -> tuple[Document, list[tuple[Place, str]]]:
        """The document as it now stands, and the fields whose text makes no sense."""
        document, unreadable = deepcopy(self._document), []
        for field in self.fields:
            if field.typed is None:
                continue
            try:
                value = field.question.to_value(field.typed)
            except RequestError as error:
                value = field.typed  # As it was typed, so that leaving the form does not lose it.
                unreadable.append((field.question.place, error.with_hint))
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
        (faulty or self.fields)[0].enter()

    def offer(self, keys: Collection[str], columns: Sequence[str]) -> None:
        """Have the fields with these keys list the columns, and complete their names."""
        for field in self.fields:
            if field.question.key in keys:
                field.columns = columns
        self._describe()

    def on_descendant_focus(self) -> None:
        self._describe()

    def _describe(self) -> None:
        about = (field.about for field in self.fields if field.control and field.control.has_focus)
        self._about.update(next(about, ""), layout=self._about.styles.is_auto_height)

    def on_input_changed(self, event: Message) -> None:
        event.stop()
        self.post_message(self.Changed())

    on_text_area_changed = on_word_choice_changed = on_input_changed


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
