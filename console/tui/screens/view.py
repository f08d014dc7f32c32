"""What every screen shares: the top bar, the banner, the footer, and keeping itself up to date."""

import asyncio
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, tzinfo
from typing import Any, ClassVar, Generic, Protocol, TypeVar, cast

from rich.text import Text
from textual.app import ComposeResult
from textual.screen import Screen
from textual.timer import Timer
from textual.widgets import Static

from console.tui import actions
from console.tui.dialogs.confirm import Confirm
from console.tui.text import line, muted
from console.tui.theme import BAD, GOOD
from console.tui.widgets.bars import Footer, TopBar
from console.tui.widgets.tabs import Tabs
from console.tui.working import background_action, in_background, tell
from console.wording import exact, relative
from core.errors import explain
from core.operations.monitoring.overview import presence
from core.operations.running.runs import Run
from core.operations.values import Presence
from core.workspace import Workspace

Facts = TypeVar("Facts")
Loaded = TypeVar("Loaded")

WIDE = 130
"""From this many columns on, panes stand side by side."""
IDLE_SHARE = 0.01
"""Of one core. A screen that is costly to read is read less often."""
LONGEST_PAUSE = 10.0
EAGER_PAUSE, EAGER_FOR = 0.5, 15.0
SETTLING = 0.08
"""A key that is held down passes many rows. Details are read only for the one where it stops."""


class Navigator(Protocol):
    """The ways from one screen to another. The app knows every screen, so that no screen imports the app."""

    async def go(self, name: str) -> object: ...

    async def go_to_pipeline(self, name: str) -> None: ...

    async def go_to_connection(self, name: str) -> None: ...

    def open_run(self, run: Run, step: str | None = None) -> None: ...

    async def open_editor(
        self, pipeline_id: int, tab: str = "Settings", step: str = "", as_text: bool = False
    ) -> None: ...

    async def duplicate(self, view: "View[Any]", pipeline_id: int) -> None: ...


class View(Screen[None], Generic[Facts]):
    """`fetch` reads what the screen shows, off its thread, and `show` draws it."""

    BINDINGS = actions.EVERYWHERE
    ALLOW_IN_MAXIMIZED_VIEW = "TopBar, Footer, #banner"
    ALLOW_SELECT = False

    pause = 1.0
    """The seconds between readings."""
    tabs_of: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """The actions that work only on some of the screen's tabs, and those tabs."""
    _tabs: Tabs

    def __init__(self, workspace: Workspace, *trail: str) -> None:
        super().__init__()
        self.workspace = workspace
        self.trail = list(trail)
        self.zone: tzinfo = UTC
        self.has_read = False
        self._acted_at = -EAGER_FOR
        self._bar = TopBar(self.trail)
        self._banner = Static(id="banner")
        self._next_reading: Timer | None = None

    @property
    def navigator(self) -> Navigator:
        return cast(Navigator, self.app)

    @property
    def is_wide(self) -> bool:
        return self.app.size.width >= WIDE

    @property
    def now(self) -> datetime:
        return self.workspace.clock.now()

    @property
    def is_watched(self) -> bool:
        """Whether someone is waiting to see what comes of an action."""
        return time.monotonic() - self._acted_at < EAGER_FOR

    def compose(self) -> ComposeResult:
        yield self._bar
        yield self._banner
        yield from self.body()
        yield Footer()

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def fetch(self) -> Facts:
        raise NotImplementedError

    def show(self, facts: Facts) -> None:
        raise NotImplementedError

    async def may_leave(self) -> bool:
        return True

    def rename(self, old: str, new: str) -> None:
        """Follow a pipeline's new name."""
        if len(self.trail) > 1:
            self.trail[:] = [new if crumb == old else crumb for crumb in self.trail]
            self._bar.refresh()

    def reload(self) -> None:
        if self.is_attached and self.is_current:
            in_background(self, self.read, "reading", latest=True)

    def load(
        self, fetch: Callable[[], Loaded], show: Callable[[Loaded], None], group: str = "detail"
    ) -> None:
        """Read something about the selection. A later request in the same group takes its place."""

        async def read() -> None:
            await asyncio.sleep(SETTLING)
            try:
                loaded = await asyncio.to_thread(fetch)
            except Exception as error:
                self._announce(explain(error).message)
            else:
                show(loaded)

        in_background(self, read, group, latest=True)

    def catch_up(self) -> None:
        """Read again, and have keys wait for that, as what they would act on has changed."""
        self.has_read = False
        self.reload()

    def done(self, news: str) -> None:
        self._acted_at = time.monotonic()
        tell(self, news)
        self.catch_up()

    async def confirm(self, question: str, consequence: Text | str) -> bool:
        return bool(await Confirm(question, consequence).open())

    def ago(self, moment: datetime | None) -> Text:
        return line(relative(moment, self.now)) if moment else muted("–")

    def when(self, moment: datetime | None) -> Text | None:
        """In words, and exactly."""
        return Text.assemble(self.ago(moment), "  ", muted(exact(moment, self.zone))) if moment else None

    def on_screen_resume(self) -> None:
        self.reload()

    def on_descendant_focus(self) -> None:
        around = self.focused.ancestors_with_self if self.focused else []
        for pane in self.query(".pane"):
            pane.set_class(pane in around, "-current")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in self.tabs_of:
            return self._tabs.current in self.tabs_of[action]
        return len(self.trail) > 1 if action == "back" else True

    @background_action
    async def action_back(self) -> None:
        if await self.may_leave() and self.is_active:
            await self.dismiss()

    @background_action
    async def action_go(self, view: str) -> None:
        await self.navigator.go(view)

    async def action_turn_tab(self, by: int) -> None:
        await self._tabs.turn(by)

    def action_zoom(self) -> None:
        panes = self.query(".-current")
        if self.maximized:
            self.minimize()
        elif panes:
            self.maximized = panes[0]

    @background_action
    async def action_start_service(self) -> None:
        from core.operations.admin.service import start_service

        if await asyncio.to_thread(start_service, self.workspace):
            self.done("Started the service in the background. It keeps running when the console closes.")

    async def read(self) -> None:
        if self._next_reading:
            self._next_reading.stop()
        started = time.process_time()
        try:
            present, self.zone, facts = await asyncio.to_thread(self._fetch_all)
        except Exception as error:
            self._announce(explain(error).with_hint)
        else:
            self.show(facts)
            self._show_presence(present)
        self.has_read = True
        self.call_after_refresh(self._plan_next_reading, started)

    def _plan_next_reading(self, started: float) -> None:
        affordable = min(LONGEST_PAUSE, (time.process_time() - started) / IDLE_SHARE)
        if self._next_reading:
            self._next_reading.stop()
        self._next_reading = self.set_timer(
            EAGER_PAUSE if self.is_watched else max(self.pause, affordable), self.reload
        )

    def _fetch_all(self) -> tuple[Presence, tzinfo, Facts]:
        return presence(self.workspace), self.workspace.timezone, self.fetch()

    def _show_presence(self, present: Presence) -> None:
        sign = line("● live", GOOD) if present.alive else line("✗ down", BAD)
        self._bar.show([sign, muted(f"{self.now.astimezone(self.zone):%a %H:%M %Z}")])
        if present.alive:
            self._announce("")
        elif present.service:
            last_seen = relative(present.service.last_seen, self.now)
            self._announce(f"The service was last seen {last_seen}, so nothing runs. Ctrl+R starts one.")
        else:
            self._announce("The service is not running, so nothing runs. Ctrl+R starts it.")

    def _announce(self, trouble: str) -> None:
        if trouble or self._banner.display:
            self._banner.update(line(f"✗ {trouble}"))
            self._banner.display = bool(trouble)
