"""Entering, testing and holding a connection."""

from asyncio import to_thread
from typing import Any

from console.tui.dialogs.ask import Ask
from console.tui.screens.secrets import TEST_FIRST
from console.tui.screens.view import View
from console.tui.text import line
from console.tui.widgets.form import Document
from console.tui.widgets.labels import label_of
from console.tui.widgets.questions import Question, questions
from core.errors import PipedeckError
from core.operations.connections import editing, forms, reaching
from core.operations.connections.holds import hold_connection
from core.operations.connections.listing import ConnectionSummary
from core.operations.connections.reaching import Verdict
from core.operations.moments import parse_end
from core.words import counted

_NEW = [
    Question(("name",), "Steps use it as `connection: NAME`.", required=True),
    Question(("url",), "Such as https://…, postgresql://user@host/name, sftp://… or s3://…", required=True),
]
_HOLDING = [
    Question(("until",), "Such as 09:00, 2h or 2026-03-01T09:00.", default="it is released"),
    Question(("note",), "For whoever looks next."),
]


async def add_connection(view: View[Any]) -> str | None:
    """Gives its name, if it was saved."""

    def begin(answers: Document) -> Document:
        forms.connection_form(answers["url"])
        return editing.new_connection(view.workspace, answers["name"], answers["url"])

    document = await Ask("New connection", _NEW, begin).open()
    return document["connection"] if document and await edit_connection(view, document) else None


async def edit_connection(view: View[Any], document: Document) -> bool:
    """A server's unknown key is the one failure that lets it be saved, as the test then offers to approve it."""
    name = document["connection"]

    def save(answers: Document) -> Verdict:
        verdict = Verdict(True, None, "")
        if answers.pop(TEST_FIRST.key, True):
            verdict = reaching.try_settings(view.workspace, answers)
        if not (verdict.ok or verdict.fingerprint):
            raise PipedeckError(_in_words(verdict), f"{verdict.hint} Nothing was saved.")
        editing.save_connection(view.workspace, answers)
        return verdict

    form = await to_thread(forms.connection_form, document["url"])
    if verdict := await Ask(f"The connection {name}", _questions(form), save, document).open():
        view.done(f"Saved {name}. {verdict.message}")
        if verdict.fingerprint:
            await _offer_approval(view, name, verdict)
    return verdict is not None


async def test_connection(view: View[Any], name: str) -> None:
    verdict = await to_thread(reaching.try_connection, view.workspace, name)
    view.catch_up()
    if verdict.fingerprint:
        await _offer_approval(view, name, verdict)
    elif verdict.ok:
        view.done(f"{name} works. {verdict.message}")
    else:
        raise PipedeckError(_in_words(verdict), verdict.hint)


async def ask_to_hold(view: View[Any], connection: ConnectionSummary) -> None:
    def hold(answers: Document) -> ConnectionSummary:
        until = parse_end(view.workspace, answers["until"]) if "until" in answers else None
        return hold_connection(view.workspace, connection.name, until, answers.get("note"))

    intro = line(f"{counted(len(connection.used_by), 'pipeline')} will wait, and catch up afterwards.")
    if held := await Ask(f"Hold {connection.name}", _HOLDING, hold, intro=intro).open():
        view.done(f"{held.name} is {held.reason}.")


async def _offer_approval(view: View[Any], name: str, verdict: Verdict) -> None:
    if await view.confirm("Trust this server?", f"{verdict.message} Go on only if its owner confirms that."):
        document = await to_thread(editing.export_connection, view.workspace, name)
        trusting = reaching.with_host_key(document, str(verdict.fingerprint))
        await to_thread(editing.save_connection, view.workspace, trusting)
        await test_connection(view, name)


def _in_words(verdict: Verdict) -> str:
    return f"{(verdict.problem or 'failed').replace('_', ' ').capitalize()}. {verdict.message}"


def _questions(form: forms.ConnectionForm) -> list[Question]:
    """A key that is typed goes into its section after the section's own text, so it stands after that."""
    url, *others = questions(form.schema)
    about = "Type or paste it. It is kept as a secret, and never shown again."
    keys = [
        Question(place, about, secret=True, label=label_of(".".join(place))) for place in form.credentials
    ]
    sections = {place[0] for place in form.credentials}
    logins = [each for each in others if each.key in sections and each.place not in form.credentials]
    rest = [each for each in others if each.key not in sections]
    return [url, *logins, *keys, TEST_FIRST, *rest]
