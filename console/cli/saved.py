"""What saving has done, for the commands that save."""

from typing import TYPE_CHECKING

from console.cli.output import Styled, faint, say, strong
from console.cli.replaying import print_offers
from core.words import counted

if TYPE_CHECKING:
    from core.operations.authoring.batch import Saved, SavedConnection


def print_saved_connections(*saved: "SavedConnection") -> None:
    for each in saved:
        users = f", used by {counted(len(each.used_by), 'pipeline')}" if each.used_by else ""
        _print_effect(each, f"connection{users}")


def print_saved(*saved: "Saved", with_offers: bool = True) -> None:
    for each in saved:
        _print_effect(each, f"version {each.version}")
        if with_offers:
            print_offers(each.name, each.offers)


def _print_effect(saved: "Saved | SavedConnection", detail: str) -> None:
    effect = Styled(saved.effect, None if saved.effect == "unchanged" else "green")
    say(effect, strong(saved.name), faint(f"({detail})"))
    for note in saved.notes:
        say(" ", Styled("Note:", "yellow", bold=True), note)
