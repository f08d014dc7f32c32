"""The workspace itself: its settings, its outbox, its recipients, its workers and its backups."""

from asyncio import to_thread
from dataclasses import dataclass
from pathlib import Path

from rich.text import Text
from textual.app import ComposeResult

from console.tui import actions
from console.tui.dialogs.ask import Ask
from console.tui.dialogs.reader import Reader
from console.tui.screens.view import View
from console.tui.text import facts, line, muted, paragraph
from console.tui.theme import BAD, GOOD, MUTED
from console.tui.widgets.columns import Column
from console.tui.widgets.form import Document
from console.tui.widgets.listing import Listing
from console.tui.widgets.questions import Question
from console.tui.widgets.tabs import Tabs
from console.tui.working import background_action
from console.wording import size
from core.errors import PipedeckError
from core.operations.admin import config, recipients
from core.operations.admin.config import Setting
from core.operations.admin.recipients import Recipient
from core.operations.monitoring import notices
from core.operations.monitoring.notices import Notice
from core.operations.monitoring.overview import presence
from core.operations.values import NodeInfo
from core.words import counted

_ADDRESS = Question(("address",), "Its id stands for it in the API's emailRecipientUids.", required=True)
_BACKUP = Question(("file",), "A new file, or a folder for one with a dated name.", required=True)


@dataclass(frozen=True)
class Arrangements:
    settings: list[Setting]
    outbox: list[Notice]
    recipients: list[Recipient]
    workers: tuple[NodeInfo, ...]


def _state(notice: Notice) -> Text:
    return line("✗ undelivered", BAD) if notice.state == "undelivered" else line(notice.state, MUTED)


def _value(setting: Setting) -> Text:
    if setting.value is None:
        return muted("–")
    return muted(setting.value) if setting.is_default else line(setting.value)


class SettingsScreen(View[Arrangements]):
    BINDINGS = [*actions.SETTINGS, *actions.TABS]
    tabs_of = {
        "change": ("Settings",),
        "retry": ("Outbox",),
        "add": ("Recipients",),
        "remove": ("Outbox", "Recipients"),
    }

    def body(self) -> ComposeResult:
        self._settings: Listing[Setting] = Listing(
            "",
            [
                Column("SETTING", lambda setting: setting.key),
                Column("VALUE", _value, most=32),
                Column("MEANING", lambda setting: muted(setting.description), fills=True),
            ],
            key=lambda setting: setting.key,
            words=lambda setting: f"{setting.key} {setting.description}",
            empty="",
        )
        self._outbox, self._workers = self._outbox_listing(), self._worker_listing()
        self._recipients: Listing[Recipient] = Listing(
            "",
            [
                Column("ID", lambda recipient: str(recipient.id), right=True),
                Column("ADDRESS", lambda recipient: recipient.address, fills=True),
            ],
            key=lambda recipient: recipient.id,
            words=lambda recipient: recipient.address,
            empty="No recipients yet. a gives a mail address an id for the API.",
        )
        self._tabs = Tabs(
            {
                "Settings": self._settings,
                "Outbox": self._outbox,
                "Recipients": self._recipients,
                "Workers": self._workers,
            }
        )
        yield self._tabs

    def fetch(self) -> Arrangements:
        return Arrangements(
            config.list_settings(self.workspace),
            notices.list_notices(self.workspace),
            recipients.list_recipients(self.workspace),
            presence(self.workspace).nodes,
        )

    def show(self, facts: Arrangements) -> None:
        self._settings.show(facts.settings)
        self._outbox.show(facts.outbox)
        self._recipients.show(facts.recipients)
        self._workers.show(facts.workers)
        self._tabs.set_counts(
            {"Outbox": len(facts.outbox), "Recipients": len(facts.recipients), "Workers": len(facts.workers)}
        )

    def on_row_table_chosen(self) -> None:
        if self._tabs.current == "Settings":
            self.action_change()
        elif self._tabs.current == "Outbox":
            self._explain(self._outbox.chosen())

    @background_action
    async def action_change(self) -> None:
        setting = self._settings.chosen()
        dialog = Ask(
            f"Change {setting.key}",
            [Question(("value",), "Leave it empty to go back to the default.")],
            lambda answers: config.set_setting(self.workspace, setting.key, answers.get("value", "")),
            {"value": None if setting.value is None else str(setting.value)},
            intro=line(setting.description),
        )
        if changed := await dialog.open():
            self.done(f"{changed.key} is now {'unset' if changed.value is None else changed.value}.")

    @background_action
    async def action_try_notices(self) -> None:
        if not await self.confirm("Send a test notice?", "It goes to everyone who would get an alert."):
            return
        trials = await to_thread(notices.try_routes, self.workspace)
        answers = [
            (trial.to, line(f"✓ {trial.answer}", GOOD) if trial.delivered else line(f"✗ {trial.answer}", BAD))
            for trial in trials
        ]
        text = "".join(f"{to}: {answer}\n" for to, answer in answers)
        await self.app.push_screen(
            Reader(f"Tried {counted(len(trials), 'route')}", text, "test.txt", facts(*answers))
        )

    @background_action
    async def action_retry(self) -> None:
        left = await to_thread(notices.send_now, self.workspace)
        self.catch_up()
        if left:
            raise PipedeckError(f"{counted(len(left), 'notice')} still undelivered.", left[0].error or "")
        self.done("Nothing is left undelivered.")

    @background_action
    async def action_add(self) -> None:
        dialog = Ask(
            "New recipient",
            [_ADDRESS],
            lambda answers: recipients.add_recipient(self.workspace, answers["address"]),
        )
        if added := await dialog.open():
            self.done(f"{added.address} has the id {added.id}.")

    @background_action
    async def action_remove(self) -> None:
        if self._tabs.current == "Outbox":
            ids = [notice.id for notice in self._outbox.marked or [self._outbox.chosen()]]
            if await self.confirm(
                f"Discard {counted(len(ids), 'notice')}?", "What is discarded is never sent."
            ):
                count = await to_thread(notices.discard, self.workspace, ids)
                self._outbox.unmark()
                self.done(f"Discarded {counted(count, 'notice')}.")
            return
        address = self._recipients.chosen().address
        if await self.confirm(
            f"Remove {address}?", "Only its id goes. Pipelines that name it keep mailing it."
        ):
            await to_thread(recipients.remove_recipient, self.workspace, address)
            self.done(f"Removed {address}.")

    @background_action
    async def action_back_up(self) -> None:
        from core.operations.admin.backups import Backup, back_up

        def save(answers: Document) -> Backup:
            return back_up(self.workspace, Path(answers["file"]))

        warning = paragraph("Whoever can read the backup can read the workspace's secrets.")
        dialog = Ask("Back up the workspace", [_BACKUP], save, {"file": str(Path.cwd())}, intro=warning)
        if made := await dialog.open():
            self.done(f"Wrote {made.path} ({size(made.bytes)}).")

    def _explain(self, notice: Notice) -> None:
        shown = facts(
            ("Subject", notice.subject),
            ("To", notice.to),
            ("Written", self.when(notice.created_at)),
            ("Tries", str(notice.attempts)),
            ("Last answer", notice.error and paragraph(notice.error, BAD)),
            ("Next try", self.when(notice.next_attempt)),
        )
        text = f"{notice.subject}\nTo {notice.to}: {notice.error or notice.state}\n"
        self.app.push_screen(Reader(f"Notice {notice.id}", text, f"notice-{notice.id}.txt", shown))

    def _outbox_listing(self) -> Listing[Notice]:
        return Listing(
            "",
            [
                Column("STATE", _state),
                Column("WRITTEN", lambda notice: self.ago(notice.created_at), right=True),
                Column("TO", lambda notice: notice.to, most=24),
                Column("SUBJECT", lambda notice: notice.subject, most=50, needs=120),
                Column("LAST ANSWER", lambda notice: notice.error or muted("–"), fills=True),
            ],
            key=lambda notice: notice.id,
            words=lambda notice: f"{notice.state} {notice.to} {notice.subject}",
            empty="Nothing is waiting to be sent.",
            markable=True,
        )

    def _worker_listing(self) -> Listing[NodeInfo]:
        return Listing(
            "",
            [
                Column("ROLE", lambda node: node.role),
                Column("MACHINE", lambda node: node.host, most=24),
                Column("PID", lambda node: str(node.pid), right=True),
                Column("STARTED", lambda node: self.ago(node.started_at), right=True),
                Column("RUNNING", lambda node: str(len(node.runs)), right=True),
                Column("QUEUES", lambda node: ", ".join(node.queues) or muted("–"), fills=True),
            ],
            key=lambda node: node.id,
            words=lambda node: " ".join((node.role, node.host, *node.queues)),
            empty="No service or worker is alive.",
        )
