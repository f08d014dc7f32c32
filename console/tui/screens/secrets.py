"""Listing and entering secrets, and making API keys."""

from asyncio import to_thread
from typing import Any

from console.tui.dialogs.ask import Ask
from console.tui.dialogs.reader import Reader
from console.tui.screens.view import View
from console.tui.text import line, muted, paragraph, stacked
from console.tui.theme import BAD, STRONG
from console.tui.widgets.columns import Column
from console.tui.widgets.form import Document
from console.tui.widgets.questions import YES_NO, Question
from core.errors import Conflict
from core.operations.admin import keys, secrets
from core.operations.admin.keys import KeyScope
from core.operations.admin.secrets import Secret
from core.words import counted

_NAME = Question(("name",), "Pipelines use it as {{ secret.NAME }}.", required=True)
_VALUE = Question(("value",), "Type or paste it. It is never shown again.", required=True, secret=True)
_KEY = [
    Question(("name",), "Who or what will hold the key.", required=True),
    Question(
        ("scope",),
        "read may look; run may also start and stop runs; manage may also change pipelines.",
        choices={scope.value: scope.value for scope in KeyScope},
        default=KeyScope.READ.value,
    ),
    Question(("pipeline",), "The only pipeline that the key is for.", default="all"),
]


TEST_FIRST = Question(("test first",), "Save it only if the server takes it.", choices=YES_NO, default=True)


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
    secret = next((secret for secret in known if secret.name == name), Secret(name, None, (), ()))

    def store(answers: Document) -> Secret:
        if secret.connections and answers.get(TEST_FIRST.key, True):
            from core.operations.connections.new_keys import require_working  # It imports the steps.

            require_working(view.workspace, name, answers["value"], "Nothing was saved.")
        return secrets.set_secret(view.workspace, name, answers["value"])

    intro = (
        f"Used by {counted(len(secret.used_by), 'pipeline')}. Runs that start from now on get the new value."
    )
    asked = [_VALUE, TEST_FIRST] if secret.connections else [_VALUE]
    dialog = Ask(f"New value for {name}", asked, store, intro=line(intro))
    if stored := await dialog.open():
        view.done(f"Stored the secret {name}.")
    return bool(stored)


async def add_secret(view: View[Any]) -> None:
    def store(answers: Document) -> Secret:
        if any(
            each.name == answers["name"] and each.updated_at for each in secrets.list_secrets(view.workspace)
        ):
            raise Conflict(f"There is already a secret {answers['name']}.", "e replaces its value.")
        return secrets.set_secret(view.workspace, answers["name"], answers["value"])

    if secret := await Ask("New secret", [_NAME, _VALUE], store).open():
        view.done(f"Stored the secret {secret.name}.")


async def make_key(view: View[Any]) -> None:
    def create(answers: Document) -> str:
        scope = answers.get("scope", KeyScope.READ)
        return keys.create_key(view.workspace, answers["name"], scope, answers.get("pipeline"))

    if key := await Ask("New API key", _KEY, create).open():
        shown = stacked(paragraph(key, STRONG), muted("Copy or save it now. It is never shown again."))
        await view.app.push_screen(Reader("Your API key", key + "\n", "pipedeck-key.txt", shown))
