"""Secrets and API keys."""

from asyncio import to_thread
from typing import Any

from textual.app import ComposeResult

from console.tui import actions
from console.tui.dialogs.ask import Ask
from console.tui.dialogs.reader import Reader
from console.tui.screens.view import View
from console.tui.text import line, muted, paragraph, stacked
from console.tui.theme import BAD, STRONG
from console.tui.widgets.columns import Column
from console.tui.widgets.form import Document
from console.tui.widgets.listing import Listing
from console.tui.widgets.questions import Question
from console.tui.widgets.tabs import Tabs
from console.tui.working import background_action
from core.errors import Conflict
from core.operations.admin import keys, secrets
from core.operations.admin.keys import KeyInfo, Scope
from core.operations.admin.secrets import Secret
from core.words import counted

_NAME = Question(("name",), "Pipelines use it as {{ secret.NAME }}.", required=True)
_VALUE = Question(("value",), "Type or paste it. It is never shown again.", required=True, secret=True)
_KEY = [
    Question(("name",), "Who or what will hold the key.", required=True),
    Question(
        ("scope",),
        "read may look; run may also start and stop runs; manage may also change pipelines.",
        choices={scope.value: scope.value for scope in Scope},
        default=Scope.READ.value,
    ),
    Question(("pipeline",), "The only pipeline that the key is for.", default="all"),
]


def secret_columns(view: View[Any]) -> list[Column[Secret]]:
    return [
        Column("SECRET", lambda secret: secret.name),
        Column(
            "SET", lambda secret: view.ago(secret.updated_at) if secret.updated_at else line("✗ never", BAD)
        ),
        Column("USES", lambda secret: str(len(secret.used_by + secret.settings)), right=True),
        Column("USED BY", lambda secret: muted(", ".join(secret.used_by + secret.settings)), fills=True),
    ]


async def replace_secret(view: View[Any], name: str) -> bool:
    """Ask for a secret's new value, and store it."""
    known = await to_thread(secrets.list_secrets, view.workspace)
    users = next((secret.used_by for secret in known if secret.name == name), ())
    dialog = Ask(
        f"New value for {name}",
        [_VALUE],
        lambda answers: secrets.set_secret(view.workspace, name, answers["value"]),
        intro=line(
            f"Used by {counted(len(users), 'pipeline')}. Runs that start from now on get the new value."
        ),
    )
    if stored := await dialog.open():
        view.done(f"Stored the secret {name}.")
    return bool(stored)


class SecretsScreen(View[tuple[list[Secret], list[KeyInfo]]]):
    BINDINGS = [*actions.SECRETS, *actions.TABS]

    def body(self) -> ComposeResult:
        self._known: list[Secret] = []
        self._secrets = Listing(
            "",
            secret_columns(self),
            key=lambda secret: secret.name,
            words=lambda secret: " ".join((secret.name, *secret.used_by)),
            empty="No secrets yet. a adds one.",
        )
        self._keys: Listing[KeyInfo] = Listing(
            "",
            [
                Column("KEY", lambda key: key.name),
                Column("STARTS", lambda key: muted(f"{key.start}…")),
                Column("SCOPE", lambda key: key.scope),
                Column("MADE", lambda key: self.ago(key.created_at)),
                Column("LAST USED", lambda key: self.ago(key.last_used_at)),
                Column("FOR", lambda key: key.pipeline or muted("all pipelines"), fills=True),
            ],
            key=lambda key: key.name,
            words=lambda key: f"{key.name} {key.scope} {key.pipeline or ''}",
            empty="No API keys yet. a makes one.",
        )
        self._tabs = Tabs({"Secrets": self._secrets, "API keys": self._keys})
        yield self._tabs

    @property
    def _on_keys(self) -> bool:
        return self._tabs.current == "API keys"

    def fetch(self) -> tuple[list[Secret], list[KeyInfo]]:
        return secrets.list_secrets(self.workspace), keys.list_keys(self.workspace)

    def show(self, facts: tuple[list[Secret], list[KeyInfo]]) -> None:
        self._known = facts[0]
        self._secrets.show(facts[0])
        self._keys.show(facts[1])

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return not self._on_keys if action == "replace" else super().check_action(action, parameters)

    def on_row_table_chosen(self) -> None:
        if not self._on_keys:
            self.action_replace()

    @background_action
    async def action_add(self) -> None:
        await (self._make_key() if self._on_keys else self._add_secret())

    @background_action
    async def action_replace(self) -> None:
        await replace_secret(self, self._secrets.chosen().name)

    @background_action
    async def action_delete(self) -> None:
        if self._on_keys:
            name = self._keys.chosen().name
            if await self.confirm(f"Revoke the key {name}?", "Whatever holds it is refused from now on."):
                await to_thread(keys.revoke_key, self.workspace, name)
                self.done(f"Revoked the key {name}.")
            return
        name = self._secrets.chosen().name
        if await self.confirm(f"Delete the secret {name}?", "Its value cannot be brought back."):
            await to_thread(secrets.delete_secret, self.workspace, name)
            self.done(f"Deleted the secret {name}.")

    async def _add_secret(self) -> None:
        taken = {secret.name for secret in self._known if secret.updated_at}

        def store(answers: Document) -> Secret:
            if answers["name"] in taken:
                raise Conflict(f"There is already a secret {answers['name']}.", "e replaces its value.")
            return secrets.set_secret(self.workspace, answers["name"], answers["value"])

        if secret := await Ask("New secret", [_NAME, _VALUE], store).open():
            self.done(f"Stored the secret {secret.name}.")

    async def _make_key(self) -> None:
        def create(answers: Document) -> str:
            scope = answers.get("scope", Scope.READ)
            return keys.create_key(self.workspace, answers["name"], scope, answers.get("pipeline"))

        if key := await Ask("New API key", _KEY, create).open():
            shown = stacked(paragraph(key, STRONG), muted("Copy or save it now. It is never shown again."))
            await self.app.push_screen(Reader("Your API key", key + "\n", "pipedeck-key.txt", shown))
