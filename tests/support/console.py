"""Works the console as a person would: by pressing keys and reading the screen."""

import asyncio
import time
from contextlib import asynccontextmanager

from textual import events
from textual.keys import _character_to_key, key_to_character

from console.tui.app import Console
from console.tui.widgets.field import Field
from console.tui.working import ACTIONS

SMALL, LARGE = (80, 24), (160, 50)
PATIENCE = 30


@asynccontextmanager
async def console(workspace, size=SMALL, toasts=False):
    app = Console(workspace)
    app.longest_hold = app.reading_time = PATIENCE  # However busy the machine is.
    async with app.run_test(size=size, notifications=toasts):
        operator = Operator(app)
        await operator.settle()
        yield operator


def names(question):
    return question.key, ".".join(question.place), question.title


class Operator:
    def __init__(self, app):
        self.app = app

    @property
    def strips(self):
        with self.app._context():
            return self.app.screen._compositor.render_strips()

    @property
    def lines(self):
        return [strip.text.rstrip() for strip in self.strips]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def words(self):
        """The screen's text without its frames and line breaks."""
        return " ".join(self.text.replace("│", " ").split())

    @property
    def news(self):
        """The latest toast."""
        return [toast.message for toast in self.app._notifications][-1]

    def line_with(self, text):
        found = [line for line in self.lines if text in line]
        assert found, f"{text!r} is not on the screen:\n{self.text}"
        return found[0]

    async def press(self, *keys):
        """All at once, as they arrive over a slow link. A key is a character, or a name such as `enter`."""
        for key in keys:
            named = _character_to_key(key) if len(key) == 1 else key
            self.app.post_message(events.Key(named, key if len(key) == 1 else key_to_character(key)))
        await self.settle()

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self.settle()

    async def fill(self, label, text):
        """Replace what a field of the form holds."""
        fields = [field for field in self.app.screen.query(Field) if label in names(field.question)]
        field = next(field for field in fields if field.region)
        with self.app._context():
            field.enter()
        await self.settle()
        field.control.select_all()
        await (self.paste(text) if text else self.press("backspace"))

    async def refresh(self):
        self.app.screen.reload()
        await self.settle()

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, self.text
            await asyncio.sleep(0.02)

    async def settle(self):
        """Wait until the console waits for us."""
        calm, deadline = 0, time.monotonic() + PATIENCE
        while calm < 2 and self.app.is_running and not self.app._exit:
            assert time.monotonic() < deadline, f"still at work: {self._unfinished()}"
            calm = 0 if self._unfinished() else calm + 1
            await asyncio.sleep(0.005 if calm else 0.02)

    def _unfinished(self):
        app, screen = self.app, self.app.screen
        return [
            *(work for work in app.workers if not work.is_finished and work.group not in (ACTIONS, "keys")),
            *(part for part in [app, *screen.walk_children(with_self=True)] if part.message_queue_size),
            *([screen] if screen._layout_required or screen._dirty_widgets else []),
            *(["actions"] if app.busy_actions > 0 else []),
            *(["keys"] if app.typed._unfinished_tasks else []),
        ]
