"""Hands keys to the screen one at a time.

Over a slow link, keys arrive in bunches. Textual would send a whole bunch to whatever has the focus, so the
letters typed after `/` or `:` would run as commands before the text field had opened.
"""

import asyncio
import time
from contextlib import suppress
from typing import Any, TypeVar

from textual import events
from textual.app import App
from textual.dom import DOMNode
from textual.screen import Screen

from console.tui.working import ERRANDS, in_background

Answer = TypeVar("Answer")

LONGEST_HOLD = 2.0
"""Keys wait this long for a slow action to open its screen."""


class OrderlyApp(App[None], inherit_bindings=False):
    def __init__(self) -> None:
        super().__init__()
        self.typed: asyncio.Queue[events.Event] = asyncio.Queue()
        self._questions = 0

    @property
    def busy_errands(self) -> int:
        """Those at work, and not waiting for an answer."""
        return (
            sum(worker.group == ERRANDS and not worker.is_finished for worker in self.workers)
            - self._questions
        )

    async def push_screen_wait(self, screen: Screen[Answer] | str, *, mode: str | None = None) -> Any:
        self._questions += 1
        try:
            return await super().push_screen_wait(screen, mode=mode)
        finally:
            self._questions -= 1

    def on_mount(self) -> None:
        in_background(self, self._hand_out_keys, "keys")

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self.typed.put_nowait(event)
        else:
            await super().on_event(event)

    async def _hand_out_keys(self) -> None:
        while True:
            event, screen = await self.typed.get(), self.screen
            busy, deadline = self.busy_errands, time.monotonic() + LONGEST_HOLD
            await super().on_event(event)
            await self._catch_up()  # The key reaches its action,
            await self._catch_up()  # and the action's messages reach their handlers.
            while self.busy_errands > busy and time.monotonic() < deadline:
                await asyncio.sleep(0.005)
            if self.screen is not screen:
                await self._catch_up()
            self.typed.task_done()

    async def _catch_up(self) -> None:
        way: list[DOMNode] = (self.focused or self.screen).ancestors_with_self
        for node in way:
            reached = asyncio.Event()
            if node.call_later(reached.set):
                with suppress(TimeoutError):  # A widget that is being removed never gets to it.
                    await asyncio.wait_for(reached.wait(), LONGEST_HOLD / 4)
