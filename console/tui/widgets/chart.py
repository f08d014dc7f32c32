"""A framed chart of one sensor."""

from collections.abc import Sequence
from datetime import UTC, tzinfo

from rich.text import Text
from textual.message import Message
from textual.widget import Widget

from console import chart
from core.operations.sensors.curves import Curve


class Chart(Widget):
    DEFAULT_CLASSES = "pane"

    class Resized(Message):
        """Its curves must be read again, for another number of columns."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.curves: Sequence[Curve] = ()
        self.cursors: Sequence[int] = ()
        self._zone: tzinfo = UTC
        self._known_width = 0

    def columns(self, has_overlay: bool = False) -> int:
        return chart.dots_across(self.size.width, has_overlay)

    def show(self, curves: Sequence[Curve], zone: tzinfo, cursors: Sequence[int] = ()) -> None:
        self.curves, self._zone, self.cursors = curves, zone, cursors
        self.refresh()

    def on_resize(self) -> None:
        if self.size.width != self._known_width:
            self._known_width = self.size.width
            self.post_message(self.Resized())

    def render(self) -> Text:
        if not self.curves:
            return Text()
        curve, *overlay = self.curves
        lines = chart.draw(curve, self.size.height, self._zone, overlay[0] if overlay else None, self.cursors)
        return Text("\n", no_wrap=True, overflow="crop").join(Text.assemble(*line) for line in lines)
