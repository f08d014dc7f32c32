"""A frame that shows one of several panes, with their names in its top edge."""

from collections.abc import Collection

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.message import Message
from textual.widget import Widget

from console.tui.text import joined, line
from console.tui.theme import ACCENT, MUTED


class Tabs(Vertical):
    """A pane is mounted when it is first shown. An `optional` one is named only while it has a count."""

    DEFAULT_CLASSES = "pane"

    class Switched(Message):
        """Another pane is showing."""

    def __init__(self, panes: dict[str, Widget], first: str = "", optional: Collection[str] = ()) -> None:
        super().__init__()
        self._panes, self._optional = panes, optional
        self._counts: dict[str, int] = {}
        self.current = first or next(iter(panes))
        self._draw()

    def compose(self) -> ComposeResult:
        yield self._panes[self.current]

    async def switch(self, name: str) -> None:
        self.current = name
        with self.app.batch_update():
            self._draw()
            if not self._panes[name].is_attached:
                await self.mount(self._panes[name])
        self.enter()
        self.post_message(self.Switched())

    def enter(self) -> None:
        inside = self._panes[self.current].walk_children(Widget, with_self=True)
        first = next((part for part in inside if part.focusable and part.display), None)
        self.screen.set_focus(first, scroll_visible=False)

    async def turn(self, by: int) -> None:
        names = self._offered()
        await self.switch(names[(names.index(self.current) + by) % len(names)])

    def set_counts(self, counts: dict[str, int]) -> None:
        if counts != self._counts:
            self._counts = counts
            self._draw()

    def _offered(self) -> list[str]:
        idle = {name for name in self._optional if not self._counts.get(name)} - {self.current}
        return [name for name in self._panes if name not in idle]

    def _draw(self) -> None:
        for name, pane in self._panes.items():
            pane.display = name == self.current
        self.border_title = joined(map(self._label, self._offered()), " ")

    def _label(self, name: str) -> Text:
        label = f"{name} {self._counts[name]:,}" if self._counts.get(name) else name
        if name == self.current:
            return line(f"[{label}]", f"bold {ACCENT}")
        return line(f" {label} ", f"not bold {MUTED}")
