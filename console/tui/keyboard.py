"""Hands keys to the screen one at a time.

Over a slow link, keys arrive in bunches. Textual would send a whole bunch to whatever has the focus, so the
letters typed after `/` or `:` would run as commands before the text field had opened.
"""

import asyncio
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from math import inf
from typing import Any, TypeVar

from textual import events
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.dom import DOMNode
from textual.message import Message
from textual.screen import Screen

from console.tui.working import ACTIONS, in_background

Answer = TypeVar("Answer")

_ESC, _WHOLE_ESC = "\x1b", "\x1b[27u"
_BARE_ESC = re.compile(r"\x1b(?=[^\[O\x7f])")
"""Before anything but the rest of a special key, or the backspace of Alt+Backspace."""


class KeyParser(XTermParser):
    """Textual takes Esc and a key that follows at once for Alt with that key, and so loses both."""

    _last = ""

    def feed(self, data: str) -> Iterable[Message]:
        is_waiting = self._last == _ESC and self._timeout_time is not None
        waiting, self._last = _ESC if is_waiting else "", data[-1:]
        return super().feed(_BARE_ESC.sub(_WHOLE_ESC, waiting + data).removeprefix(waiting))


class KeyQueueApp(App[None], inherit_bindings=False):
    def __init__(self, ansi_color: bool) -> None:
        super().__init__(ansi_color=ansi_color)
        self.typed: asyncio.Queue[events.Event] = asyncio.Queue()
        self.longest_hold = 2.0
        """Seconds that keys wait for a slow action to open its screen."""
        self.reading_time = 1.5
        """Once a toast is this old, a key removes it, as it may cover what the key is meant for."""
        self._questions: list[Screen[Any] | str] = []
        self._told_at = inf

    @property
    def busy_actions(self) -> int:
        """How many actions are at work, and not waiting for an answer."""
        # An action whose question has just been closed is about to go on, perhaps to the next question.
        waiting = sum(question in self.screen_stack for question in self._questions)
        return sum(worker.group == ACTIONS and not worker.is_finished for worker in self.workers) - waiting

    @property
    def screen_is_ready(self) -> bool:
        raise NotImplementedError

    async def push_screen_wait(self, screen: Screen[Answer] | str, *, mode: str | None = None) -> Any:
        self._questions.append(screen)
        try:
            return await super().push_screen_wait(screen, mode=mode)
        finally:
            self._questions.remove(screen)

    def notify(self, *args: Any, **options: Any) -> None:
        self._told_at = time.monotonic()
        super().notify(*args, **options)

    def on_mount(self) -> None:
        in_background(self, self._hand_out_keys, "keys")

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self.typed.put_nowait(event)
        else:
            await super().on_event(event)

    async def _hand_out_keys(self) -> None:
        while True:
            await self._hand_out(await self.typed.get())
            self.typed.task_done()

    async def _hand_out(self, event: events.Event) -> None:
        if time.monotonic() - self._told_at > self.reading_time:
            self._told_at = inf
            self.clear_notifications()
        await self._hold(lambda: not self.screen_is_ready)
        screen, busy = self.screen, self.busy_actions
        await super().on_event(event)
        await self._catch_up()  # The key reaches its action,
        await self._catch_up()  # and the action's messages reach their handlers.
        await self._hold(lambda: self.busy_actions > busy)
        if self.screen is not screen:
            await self._catch_up()

    async def _catch_up(self) -> None:
        way: list[DOMNode] = (self.focused or self.screen).ancestors_with_self
        for node in way:
            reached = asyncio.Event()
            if node.call_later(reached.set):
                with suppress(TimeoutError):  # A widget that is being removed never gets to it.
                    await asyncio.wait_for(reached.wait(), self.longest_hold / 4)

    async def _hold(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + self.longest_hold
        while condition() and time.monotonic() < deadline:
            await asyncio.sleep(0.005)
