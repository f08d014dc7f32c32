"""A frame that shows one of several panes, with their names in its top edge."""

from rich.text import Text
from textual.containers import Vertical
from textual.message import Message
from textual.widget import Widget

from console.tui.text import joined, line
from console.tui.theme import ACCENT, MUTED


class Tabs(Vertical):
    DEFAULT_CLASSES = "pane"

    class Switched(Message):
        """Another pane is showing."""

    def __init__(self, panes: dict[str, Widget], id: str | None = None) -> None:
        super().__init__(*panes.values(), id=id)
        self._panes = panes
        self._counts: dict[str, int] = {}
        self.current = next(iter(panes))
        self._draw()

    def switch(self, name: str, focus: bool = True) -> None:
        self.current = name
        self._draw()
        if focus:
            inside = self._panes[name].walk_children(Widget, with_self=True)
            self.screen.set_focus(next((part for part in inside if part.focusable and part.display), None))
        self.post_message(self.Switched())

    def turn(self, by: int) -> None:
        names = list(self._panes)
        self.switch(names[(names.index(self.current) + by) % len(names)])

    def set_counts(self, counts: dict[str, int]) -> None:
        if counts != self._counts:
            self._counts = counts
            self._draw()

    def _draw(self) -> None:
        for name, pane in self._panes.items():
            pane.display = name == self.current
        self.border_title = joined(map(self._label, self._panes), " ")

    def _label(self, name: str) -> Text:
        label = f"{name} {self._counts[name]:,}" if self._counts.get(name) else name
        if name == self.current:
            return line(f"[{label}]", f"bold {ACCENT}")
        return line(f" {label} ", f"not bold {MUTED}")
