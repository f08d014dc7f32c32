"""The first and the last line of a screen."""

from collections.abc import Sequence

from rich.text import Text
from textual.widget import Widget

from console.tui.actions import VIEWS, available
from console.tui.text import fitting, joined, key_hint, line, muted
from console.tui.theme import ACCENT, MUTED, STRONG

GAP = "  "
SIGN_OF_LIFE = len(" ● live")


class TopBar(Widget):
    """Where you are, whether the service is alive, and the time. `trail` is the way here from a view."""

    def __init__(self, trail: Sequence[str]) -> None:
        super().__init__()
        self._trail = trail
        self._status: Sequence[Text] = ()

    def show(self, status: Sequence[Text]) -> None:
        """The parts of the status are dropped from the end when there is no room."""
        if status != self._status:
            self._status = status
            self.refresh()

    def render(self) -> Text:
        left = self._views() if len(self._trail) == 1 else self._crumbs()
        room = self.size.width - left.cell_len
        right = fitting(self._status, room - 1)
        return Text.assemble(left, " " * (room - right.cell_len), right, no_wrap=True, overflow="ellipsis")

    def _views(self) -> Text:
        """Where room is short, the last views go by their numbers alone."""
        labels = [
            Text(f"[{number} {view.title()}]", f"bold {ACCENT}")
            if view.title() == self._trail[0]
            else Text.assemble((str(number), MUTED), f" {view.title()}")
            for number, view in enumerate(VIEWS, 1)
        ]
        gap = "   " if self.size.width > 125 else " "
        for index in reversed(range(len(VIEWS))):
            is_short = joined(labels, gap).cell_len > self.size.width - SIGN_OF_LIFE
            if is_short and VIEWS[index].title() != self._trail[0]:
                labels[index] = muted(index + 1)
        return joined(labels, gap)

    def _crumbs(self) -> Text:
        *before, here = self._trail
        return joined([*map(muted, before), line(here, STRONG)], " › ")


class Footer(Widget):
    """The keys that work just now, as many as fit. Help is always among them."""

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def render(self) -> Text:
        offers = [offer for offer in available(self.screen) if offer.binding.show]
        hints: dict[str, Text] = {}
        for offer in offers:
            hints.setdefault(offer.binding.action, key_hint(offer.key, offer.binding.description))
        help_hint = hints.pop("app.help", Text())
        room = self.size.width - help_hint.cell_len - len(GAP)
        return joined([fitting(list(hints.values()), room, GAP), help_hint], GAP)
