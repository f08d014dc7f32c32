"""The help and the command palette: two views of the actions that work on a screen."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.text import Text

from console.tui.actions import AvailableAction
from console.tui.dialogs.picker import Picker
from console.tui.text import badge, joined, line, muted, stacked
from console.tui.theme import ACCENT
from console.tui.widgets.columns import Column
from console.tui.widgets.strips import RUN_LEGEND

_HEALTH = ("alarm", "errored", "behind", "stale", "silent", "healthy", "paused")


@dataclass(frozen=True)
class Command:
    key: str
    label: str
    meaning: str
    offer: AvailableAction | None = None
    """With none, the command goes to the pipeline that `label` names."""


_COLUMNS: list[Column[Command]] = [
    Column("", lambda command: line(command.key, f"bold {ACCENT}"), right=True),
    Column("", lambda command: command.label, most=24),
    Column("", lambda command: muted(command.meaning), fills=True),
]


def help_dialog(offers: Sequence[AvailableAction]) -> Picker[Command]:
    legend = stacked(joined(map(badge, _HEALTH)), RUN_LEGEND)
    return _picker("Keys that work here", _commands(offers), legend)


def palette(offers: Sequence[AvailableAction], pipelines: Sequence[str]) -> Picker[Command]:
    places = [Command("", name, "Go to this pipeline") for name in pipelines]
    return _picker("Commands and pipelines", [*_commands(offers), *places])


def _commands(offers: Sequence[AvailableAction]) -> list[Command]:
    return [Command(offer.key, offer.binding.description, offer.binding.tooltip, offer) for offer in offers]


def _picker(title: str, commands: Sequence[Command], note: Text | None = None) -> Picker[Command]:
    return Picker(title, commands, _COLUMNS, lambda command: command.label, note)
