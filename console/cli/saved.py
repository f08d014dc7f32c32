"""What saving has done, for the commands that save."""

from typing import TYPE_CHECKING

from console.cli.output import Styled, faint, say, strong
from core.words import counted

if TYPE_CHECKING:
    from core.operations.authoring.batch import SavedConnection


def print_saved_connections(*saved: "SavedConnection") -> None:
    for each in saved:
        users = f", used by {counted(len(each.used_by), 'pipeline')}" if each.used_by else ""
        effect = Styled(each.effect, None if each.effect == "unchanged" else "green")
        say(effect, strong(each.name), faint(f"(connection{users})"))
        for note in each.notes:
            say(" ", Styled("Note:", "yellow", bold=True), note)
