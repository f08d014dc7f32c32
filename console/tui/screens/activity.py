"""Who changed or started what."""

from textual.app import ComposeResult

from console.tui.dialogs.reader import Reader
from console.tui.screens.view import View
from console.tui.text import joined, muted
from console.tui.widgets.columns import Column
from console.tui.widgets.listing import Listing
from console.wording import exact
from core.operations.monitoring.activity import Act, list_activity

SHOWN = 2000


def _words(act: Act) -> str:
    return f"{act.who}: {act.action} {act.kind} {act.subject} {act.detail}"


class ActivityScreen(View[list[Act]]):
    pause = 2.0

    def body(self) -> ComposeResult:
        self._list: Listing[Act] = Listing(
            "Activity, newest first",
            [
                Column("WHEN", lambda act: f"{act.at.astimezone(self.zone):%b %d %H:%M}"),
                Column("WHO", lambda act: act.who, most=16),
                Column("DID", lambda act: act.action),
                Column(
                    "TO", lambda act: joined([f"{act.kind} {act.subject}", muted(act.detail)]), fills=True
                ),
            ],
            key=lambda act: act.id,
            words=_words,
            empty="Nothing is recorded yet.",
        )
        yield self._list

    def fetch(self) -> list[Act]:
        return list_activity(self.workspace, limit=SHOWN)

    def show(self, facts: list[Act]) -> None:
        self._list.show(facts)

    def on_row_table_chosen(self) -> None:
        act = self._list.chosen()
        self.app.push_screen(
            Reader(act.subject, f"{exact(act.at, self.zone)}  {_words(act)}\n", "activity.txt")
        )
