"""Spares a screen the work that Textual would repeat whenever it is shown."""

from typing import Any, TypeVar

from textual import events, on
from textual.screen import Screen

Answer = TypeVar("Answer")

WIDE = 130


class BaseScreen(Screen[Answer]):
    """It has the class `-wide` or `-narrow`. Textual's breakpoints would add that only after a first layout."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._styled_as = self.app.theme
        self.add_class("-wide" if self.is_wide else "-narrow", update=False)

    @property
    def is_wide(self) -> bool:
        return self.app.size.width >= WIDE

    def on_screen_suspend(self) -> None:
        self._styled_as = self.app.theme

    @on(events.ScreenResume)
    def _restyle_only_for_a_new_theme(self, event: events.ScreenResume) -> None:
        event.refresh_styles = self._styled_as != self.app.theme

    @on(events.Resize)
    def _follow_the_width(self, event: events.Resize) -> None:
        self.update_classes({"-wide": self.is_wide, "-narrow": not self.is_wide})
        if event.size == self.outer_size:  # A layout reports its own size, which needs no second one.
            event.prevent_default().stop()
