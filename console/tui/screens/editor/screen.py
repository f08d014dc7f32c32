"""Edits one pipeline, saved or new. It is checked as you type, and stored only when you save."""

import asyncio
from dataclasses import replace

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widget import Widget
from textual.widgets import Static

from console.tui import actions
from console.tui.screens.editor.as_text import edit_as_text
from console.tui.screens.editor.messages import changes, faults, outlook, saved_in_words, standing
from console.tui.screens.editor.secrets_tab import SecretsTab
from console.tui.screens.editor.settings_tab import settings_questions
from console.tui.screens.editor.state_tab import StateTab
from console.tui.screens.editor.steps_tab import StepsTab
from console.tui.screens.history import offer_after_saving
from console.tui.screens.view import View
from console.tui.text import line, paragraph, stacked
from console.tui.theme import MUTED, WARN
from console.tui.widgets.form import Form
from console.tui.widgets.panel import Panel
from console.tui.widgets.tabs import Tabs
from console.tui.working import background_action, in_background, tell
from core.errors import Conflict
from core.operations.admin.secrets import Secret, list_secrets
from core.operations.authoring import drafts
from core.operations.authoring.documents import write_yaml
from core.operations.authoring.drafts import Draft
from core.operations.running import runs
from core.operations.running.columns import ColumnFinder, unseen_columns
from core.operations.running.probing import Probe, probe_step
from core.operations.running.state import State, StateChange
from core.operations.values import Mistake
from core.workspace import Workspace

Surroundings = tuple[list[Secret], tuple[State, list[StateChange]] | None]

PREVIEW_ROWS = 1000
TYPING_PAUSE = 0.3


class Editor(View[Surroundings]):
    BINDINGS = [*actions.EDITOR, *actions.TABS]
    AUTO_FOCUS = ""
    pause = 2.0

    def __init__(
        self,
        workspace: Workspace,
        draft: Draft,
        tab: str = "Settings",
        step: str = "",
        runs_when_saved: bool = False,
    ) -> None:
        super().__init__(
            workspace, "Pipelines", *((draft.saved["name"], "edit") if draft.saved else ("new",))
        )
        self.draft = draft
        self._opening = tab, step
        self._known_secrets: list[Secret] = []
        self._previews: list[int] = []
        self._columns = ColumnFinder(workspace)
        self._runs_when_saved = runs_when_saved

    def body(self) -> ComposeResult:
        draft = self.draft
        self._form = Form(settings_questions(), draft.document)
        self._form.fields[0].wake()
        self._steps = StepsTab(self.workspace, draft.document["steps"], draft.saved_ids, self._opening[1])
        self._secrets = SecretsTab(self)
        self._state = StateTab(self, draft.pipeline_id, self.trail[1]) if draft.pipeline_id else None
        advanced: dict[str, Widget] = {"Advanced": self._state} if self._state else {}
        self._tabs = Tabs(
            {"Settings": self._form, "Steps": self._steps, "Secrets": self._secrets, **advanced},
            self._opening[0],
        )
        self._standing, self._checks = Static(classes="summary"), Static(id="checks", classes="summary")
        self._as_text = Panel(id="as-text", can_focus=False)
        yield from (self._standing, Horizontal(self._tabs, self._as_text), self._checks)

    def on_mount(self) -> None:
        self._tabs.enter()

    def fetch(self) -> Surroundings:
        return list_secrets(self.workspace), self._state.fetch() if self._state else None

    def show(self, facts: Surroundings) -> None:
        if not self._checks.content:  # Only now is the time zone known.
            in_background(self, self._review, "review", latest=True)
        self._known_secrets, remembered = facts
        self._secrets.show_used(self.draft.secrets, self._known_secrets)
        if self._state and remembered:
            self._state.show(*remembered)

    def on_resize(self) -> None:
        if self._checks.content:
            self._show_as_text()

    def on_form_changed(self) -> None:
        async def after_a_pause() -> None:
            await asyncio.sleep(TYPING_PAUSE)
            self._try_step()
            await self._review()

        in_background(self, after_a_pause, "review", latest=True)

    on_steps_tab_changed = on_form_changed

    def _try_step(self) -> None:
        if self._tabs.current != "Steps":
            return
        self._gather()
        draft, index = self.draft, self._steps.graph.cursor

        def show(probe: Probe | None) -> None:
            self._steps.matches.show(probe)
            self.refresh_bindings()

        self.load(lambda: probe_step(self.workspace, draft, index, self._previews), show, "matches")

    on_steps_tab_opened = _try_step

    def on_screen_resume(self) -> None:
        self._try_step()
        if self._previews:  # It may have shown more columns.
            in_background(self, self._review, "review", latest=True)

    async def may_leave(self) -> bool:
        self._gather()
        if not self.draft.changed:
            return True
        if leaving := await self.confirm(
            "Leave without saving?", "The draft is kept, and offered when you come back."
        ):
            await asyncio.to_thread(drafts.keep, self.workspace, self.draft)
        return leaving

    @background_action
    async def action_save(self) -> None:
        if await self._is_sound():
            await self._save(self.draft)

    @background_action
    async def action_preview(self) -> None:
        if await self._is_sound():
            draft = self.draft
            run = await asyncio.to_thread(
                runs.start_dry_run, self.workspace, draft.pipeline_id, draft.document, PREVIEW_ROWS
            )
            self._previews.append(run.id)
            index = self._steps.graph.cursor if self._tabs.current == "Steps" else -1
            self.navigator.open_run(run, draft.document["steps"][index]["id"])

    @background_action
    async def action_edit_as_text(self) -> None:
        self._gather()
        path = await asyncio.to_thread(drafts.keep, self.workspace, self.draft)
        if edited := await edit_as_text(self.app, self.draft, path):
            successor = Editor(self.workspace, edited, self._tabs.current)
            await self.app.switch_screen(successor)
            await successor.offer_saving()

    async def offer_saving(self) -> None:
        if not self.draft.changed:
            await asyncio.to_thread(drafts.discard_kept, self.workspace, self.draft.pipeline_id)
        elif await self._is_sound() and await self.confirm("Save these changes?", changes(self.draft)):
            await self._save(self.draft)

    async def _save(self, draft: Draft) -> None:
        try:
            saved = await asyncio.to_thread(drafts.save_draft, self.workspace, draft)
        except Conflict:
            latest = await asyncio.to_thread(drafts.on_latest_version, self.workspace, draft)
            if latest.version == draft.version:
                raise
            told = line(
                f"Someone saved version {latest.version} while you were editing. Yours would change it so:"
            )
            if await self.confirm("Save over a newer version?", stacked(told, changes(latest))):
                await self._save(latest)
            return
        tell(self, saved_in_words(saved))
        app = self.app
        for screen in app.screen_stack:
            if draft.saved and isinstance(screen, View):
                screen.rename(draft.saved["name"], saved.name)
        if self.is_active:
            await app.pop_screen()
        if draft.pipeline_id is None:
            await self.navigator.go_to_pipeline(saved.name)
        if self._runs_when_saved:
            self.navigator.open_run(await asyncio.to_thread(runs.start_or_join, self.workspace, saved.id))
        offer_after_saving(app.screen, saved)

    def _gather(self) -> list[Mistake]:
        settings, unreadable = self._form.read()
        in_steps = self._steps.gather()
        self.draft = replace(self.draft, document=settings | {"steps": self._steps.steps})
        return [*(Mistake(place, message) for place, message in unreadable), *in_steps]

    async def _is_sound(self) -> bool:
        """If it is not, go to the first problem."""
        match [problem.location for problem in await self._review()]:
            case []:
                return True
            case [("steps", int(index), *_), *_]:
                await self._tabs.switch("Steps")
                await self._steps.enter(index)
            case _:
                await self._tabs.switch("Settings")
                self._form.enter()
        return False

    async def _review(self) -> list[Mistake]:
        unreadable = self._gather()
        review = await asyncio.to_thread(drafts.review, self.workspace, self.draft)
        draft = self.draft
        columns = await asyncio.to_thread(self._columns.find, draft, self._previews)
        unseen = [] if review.problems else list(unseen_columns(draft, columns))
        places = {problem.location for problem in unreadable}
        problems = [*unreadable, *(problem for problem in review.problems if problem.location not in places)]
        self._form.complain(
            (each.location, each.message) for each in problems if each.location[:1] != ("steps",)
        )
        self._steps.complain([*problems, *unseen])
        self._steps.offer(columns)
        self._secrets.show_used(self.draft.secrets, self._known_secrets)
        self._standing.update(standing(self.draft, self._runs_when_saved))
        self._checks.update(
            faults(self.draft, problems) or faults(draft, unseen, "!", WARN) or outlook(review, self.zone)
        )
        self._show_as_text()
        return problems

    def _show_as_text(self) -> None:
        if self.is_wide:
            self._as_text.show("As text", paragraph(write_yaml(self.draft.document)[:20_000], MUTED))
