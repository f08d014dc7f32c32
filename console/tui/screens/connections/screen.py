"""Each connection's state, users and secrets, with all secrets and the API keys beside them."""

from asyncio import to_thread
from typing import NamedTuple

from textual.app import ComposeResult
from textual.containers import Container

from console.tui import actions
from console.tui.dialogs.picker import choose
from console.tui.dialogs.reader import Reader
from console.tui.screens.incidents import offer_rerun
from console.tui.screens.secrets import add_secret, make_key, replace_secret, secret_columns
from console.tui.screens.view import View
from console.tui.text import badge, facts, joined, muted, paragraph
from console.tui.widgets.columns import Column
from console.tui.widgets.listing import Listing
from console.tui.widgets.panel import Panel
from console.tui.widgets.tabs import Tabs
from console.tui.working import background_action, load_engine
from core.operations.admin import keys, secrets
from core.operations.admin.keys import KeyInfo
from core.operations.admin.secrets import Secret
from core.operations.connections.holds import release_connection
from core.operations.connections.listing import ConnectionSummary, list_connections
from core.operations.monitoring.incidents import list_incidents
from core.words import counted, listed

CONNECTIONS, SECRETS, KEYS = "Connections", "Secrets", "API keys"


class Holdings(NamedTuple):
    connections: list[ConnectionSummary]
    secrets: list[Secret]
    keys: list[KeyInfo]


class ConnectionsScreen(View[Holdings]):
    """What reaches a server imports the steps, so it is loaded on use."""

    BINDINGS = [*actions.CONNECTIONS, *actions.TABS]
    tabs_of = {
        **dict.fromkeys(("test", "hold", "edit", "browse", "export"), (CONNECTIONS,)),
        "replace": (CONNECTIONS, SECRETS),
    }

    def body(self) -> ComposeResult:
        self._wanted: str | None = None
        self._connections: Listing[ConnectionSummary] = Listing(
            "",
            [
                Column("STATE", lambda each: badge(each.state)),
                Column("CONNECTION", lambda each: each.name, most=24),
                Column("KIND", lambda each: muted(each.kind)),
                Column("USERS", lambda each: str(len(each.used_by)), right=True),
                Column("ADDRESS", lambda each: muted(each.url), fills=True),
            ],
            key=lambda each: each.name,
            words=lambda each: " ".join((each.name, each.state, each.kind, each.url, *each.used_by)),
            empty="No connections yet. a adds one, and ] shows the secrets.",
        )
        self._detail = Panel(can_focus=False).add_class("detail")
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
        self._tabs = Tabs({CONNECTIONS: self._connections, SECRETS: self._secrets, KEYS: self._keys})
        yield Container(self._tabs, self._detail, classes="split even")

    def fetch(self) -> Holdings:
        workspace = self.workspace
        found = sorted(list_connections(workspace), key=lambda each: not each.needs_attention)
        return Holdings(found, secrets.list_secrets(workspace), keys.list_keys(workspace))

    def show(self, facts: Holdings) -> None:
        self._connections.show(facts.connections)
        self._secrets.show(facts.secrets)
        self._keys.show(facts.keys)
        if self._wanted:
            self._connections.reveal(self._wanted)
            self._wanted = None
        self.on_row_table_moved()

    async def reveal(self, name: str) -> None:
        self._wanted = name
        await self._tabs.switch(CONNECTIONS)
        self.catch_up()

    def on_row_table_moved(self) -> None:
        chosen = self._connections.selected if self._tabs.current == CONNECTIONS else None
        self._detail.display = chosen is not None
        if chosen:
            self._describe(chosen)

    on_tabs_switched = on_row_table_moved

    def on_row_table_chosen(self) -> None:
        if self._tabs.current == CONNECTIONS:
            self.action_edit()
        elif self._tabs.current == SECRETS:
            self.action_replace()

    @background_action
    async def action_add(self) -> None:
        if self._tabs.current == CONNECTIONS:
            await load_engine()
            from console.tui.screens.connections.dialogs import add_connection

            await add_connection(self)
        else:
            await (make_key(self) if self._tabs.current == KEYS else add_secret(self))

    @background_action
    async def action_edit(self) -> None:
        name = self._connections.chosen().name
        await load_engine()
        from console.tui.screens.connections.dialogs import edit_connection
        from core.operations.connections.editing import export_connection

        await edit_connection(self, await to_thread(export_connection, self.workspace, name))

    @background_action
    async def action_replace(self) -> None:
        if self._tabs.current == SECRETS:
            await replace_secret(self, self._secrets.chosen().name)
            return
        connection = self._connections.chosen()
        if not connection.secrets:
            self.action_edit()
            return
        name: str | None = connection.secrets[0]
        if len(connection.secrets) > 1:
            name = await choose("Replace which secret?", dict.fromkeys(connection.secrets, ""))
        if not (name and await replace_secret(self, name)):
            return
        if connection.held:
            await self._offer_release(connection)
            return
        for incident in await to_thread(list_incidents, self.workspace):
            if incident.connection == connection.name:
                await offer_rerun(self, incident)

    @background_action
    async def action_test(self) -> None:
        name = self._connections.chosen().name
        await load_engine()
        from console.tui.screens.connections.dialogs import test_connection

        await test_connection(self, name)

    @background_action
    async def action_hold(self) -> None:
        connection = self._connections.chosen()
        if connection.state not in ("held", "paused"):
            await load_engine()
            from console.tui.screens.connections.dialogs import ask_to_hold

            await ask_to_hold(self, connection)
        else:
            await self._offer_release(connection)

    @background_action
    async def action_browse(self) -> None:
        connection = self._connections.chosen()
        await load_engine()
        from console.tui.screens.browsing import pick_on_server

        if picked := await pick_on_server(self.workspace, connection):
            self.app.copy_to_clipboard(picked.choice.value)
            self.done(f"Copied {picked.choice.value}. In the editor, b puts it into a step.")

    @background_action
    async def action_export(self) -> None:
        name = self._connections.chosen().name
        await load_engine()
        from core.operations.authoring.documents import write_yaml
        from core.operations.connections.editing import export_connection

        text = write_yaml(await to_thread(export_connection, self.workspace, name))
        await self.app.push_screen(Reader(name, text, f"{name}.yaml"))

    @background_action
    async def action_delete(self) -> None:
        if self._tabs.current == CONNECTIONS:
            connection = self._connections.chosen()
            name = connection.name
            await load_engine()
            from core.operations.connections.editing import remove_connection, require_unused

            require_unused(name, connection.used_by)
            if await self.confirm(f"Remove {name}?", "The passwords that were typed into it go too."):
                await to_thread(remove_connection, self.workspace, name)
                self.done(f"Removed {name}.")
        elif self._tabs.current == KEYS:
            name = self._keys.chosen().name
            if await self.confirm(f"Revoke the key {name}?", "Whatever holds it is refused from now on."):
                await to_thread(keys.revoke_key, self.workspace, name)
                self.done(f"Revoked the key {name}.")
        else:
            name = self._secrets.chosen().name
            if await self.confirm(f"Delete the secret {name}?", "Its value cannot be brought back."):
                await to_thread(secrets.delete_secret, self.workspace, name)
                self.done(f"Deleted the secret {name}.")

    async def _offer_release(self, connection: ConnectionSummary) -> None:
        if await self.confirm(f"Release {connection.name}?", "Its pipelines catch up now."):
            await to_thread(release_connection, self.workspace, connection.name)
            self.done(f"Released {connection.name}.")

    def _describe(self, connection: ConnectionSummary) -> None:
        rate = f"{connection.rate:.3g} a second" if connection.rate else ""
        at_once = f"{connection.parallel} at once" if connection.parallel else ""
        users = f"{counted(len(connection.used_by), 'pipeline')}: {listed(connection.used_by, 8)}"
        self._detail.show(
            connection.name,
            joined([badge(connection.state), paragraph(connection.reason)]),
            facts(
                ("Note", connection.description),
                ("Used by", users if connection.used_by else None),
                ("Secrets", ", ".join(connection.secrets)),
                ("Limits", joined([rate, at_once], ", ")),
                ("Expires", str(connection.expires or "")),
                ("Edited", self.when(connection.saved_at)),
            ),
        )
