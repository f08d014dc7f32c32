"""The secrets that a draft uses, and which of them still lack a value."""

from typing import Any

from console.tui import actions
from console.tui.screens.secrets import replace_secret, secret_columns
from console.tui.screens.view import View
from console.tui.widgets.table import RowTable
from console.tui.working import background_action
from core.operations.admin.secrets import Secret


class SecretsTab(RowTable[Secret]):
    BINDINGS = actions.DRAFT_SECRETS

    def __init__(self, view: View[Any]) -> None:
        empty = "It uses none. Write {{ secret.NAME }} in a setting, and set the value here."
        super().__init__(secret_columns(view), key=lambda secret: secret.name, empty=empty)
        self._view = view

    def show_used(self, names: list[str], known: list[Secret]) -> None:
        by_name = {secret.name: secret for secret in known}
        self.show([by_name.get(name) or Secret(name, None, (), ()) for name in names])

    def action_choose(self) -> None:
        self.action_replace()

    @background_action
    async def action_replace(self) -> None:
        await replace_secret(self._view, self.chosen().name)
