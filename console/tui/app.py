"""The console: its themes, its views, and the way from one to another."""

import os
from asyncio import to_thread
from importlib import import_module
from typing import Any

from textual.app import App

from console.tui import actions, theme
from console.tui.dialogs.help import Command, help_dialog, palette
from console.tui.keyboard import KeyParser, KeyQueueApp
from console.tui.screens.pipelines import PipelinesScreen
from console.tui.screens.view import WIDE, View
from console.tui.working import background_action, load_engine
from core.operations.pipelines import pipeline_names
from core.operations.running.runs import Run
from core.system.garbage import collect_in_batches
from core.workspace import Workspace


class Console(KeyQueueApp):
    TITLE = "pipedeck"
    CSS_PATH = "console.tcss"
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (WIDE, "-wide")]

    def __init__(self, workspace: Workspace, start_service: bool = False) -> None:
        # Without this, Textual would answer NO_COLOR with shades of grey.
        super().__init__(ansi_color="NO_COLOR" in os.environ)
        self.workspace = workspace
        self._start_service = start_service
        self.animation_level = "none"
        # Set without their watchers, which parse the stylesheet again and add a tenth to the first screen.
        self.set_reactive(App.ansi_theme_dark, theme.shades(theme.DARK))
        self.set_reactive(App.ansi_theme_light, theme.shades(theme.LIGHT))
        self.register_theme(theme.DARK)
        self.register_theme(theme.LIGHT)
        chosen = theme.LIGHT if os.environ.get("PIPEDECK_THEME") == "light" else theme.DARK
        self.theme = theme.COLOURLESS if self.no_color else chosen.name

    @property
    def screen_is_ready(self) -> bool:
        return not isinstance(self.screen, View) or self.screen.has_read

    def get_theme_variable_defaults(self) -> dict[str, str]:
        return theme.COLOURLESS_VARIABLES

    def on_mount(self) -> None:
        home = self._view("pipelines")
        self.push_screen(home)
        if self._start_service:
            home.call_after_refresh(home.action_start_service)

    async def go(self, name: str) -> View[Any] | None:
        """Close what is open and show a view, unless a screen holds unsaved work."""
        if not await self._may_leave():
            return None
        while len(self.screen_stack) > 2:
            await self.pop_screen()
        view = self._view(name)
        if view is not self.screen:
            await self.switch_screen(view)
        return view

    async def go_to_pipeline(self, name: str) -> None:
        if isinstance(home := await self.go("pipelines"), PipelinesScreen):
            home.reveal(name)

    async def go_to_connection(self, name: str) -> None:
        from console.tui.screens.connections import ConnectionsScreen

        if isinstance(view := await self.go("connections"), ConnectionsScreen):
            await view.reveal(name)

    def open_run(self, run: Run, step: str | None = None) -> None:
        from console.tui.screens.run import RunScreen

        self.push_screen(RunScreen(self.workspace, run, step))

    async def open_editor(
        self, pipeline_id: int, tab: str = "Settings", step: str = "", as_text: bool = False
    ) -> None:
        await load_engine()
        from console.tui.screens.editor.opening import open_editor

        await open_editor(self, self.workspace, pipeline_id, tab, step, as_text)

    async def duplicate(self, view: View[Any], pipeline_id: int) -> None:
        await load_engine()
        from console.tui.screens.editor.duplicate import duplicate

        await duplicate(view, pipeline_id)

    def action_turn_theme(self) -> None:
        if not self.no_color:
            self.theme = (theme.LIGHT if self.current_theme.dark else theme.DARK).name

    @background_action
    async def action_leave(self) -> None:
        if await self._may_leave():
            self.exit()

    @background_action
    async def action_help(self) -> None:
        await self._carry_out(await help_dialog(actions.available(self.screen)).open())

    @background_action
    async def action_palette(self) -> None:
        dialog = palette(actions.available(self.screen), await to_thread(pipeline_names, self.workspace))
        await self._carry_out(await dialog.open())

    def _fatal_error(self) -> None:
        """Textual would print a traceback with every local variable, which may hold a secret being typed."""
        self.exit(return_code=1)

    async def _carry_out(self, command: Command | None) -> None:
        if command and command.offer:
            await self.run_action(command.offer.binding.action, command.offer.node)
        elif command:
            await self.go_to_pipeline(command.label)

    async def _may_leave(self) -> bool:
        for screen in reversed(self.screen_stack):
            if isinstance(screen, View) and not await screen.may_leave():
                return False
        return True

    def _view(self, name: str) -> View[Any]:
        """Each view is imported when it is first shown, and then keeps its selection."""
        if not self.is_screen_installed(name):
            kind = getattr(import_module(f"console.tui.screens.{name}"), f"{name.title()}Screen")
            self.install_screen(kind(self.workspace, name.title()), name)
        return self.get_screen(name, View)


def open_console(workspace: Workspace) -> None:
    """Run the console until it is closed. It starts a service if none is alive."""
    from textual.drivers import linux_driver

    vars(linux_driver)["XTermParser"] = KeyParser  # The driver has no setting for its parser.
    collect_in_batches()
    app = Console(workspace, start_service=True)
    app.run()
    if app._exception:
        raise app._exception
