"""How commands offer a replay, and carry one out."""

import shlex
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from console.cli.options import confirm
from console.cli.output import Styled, faint, say
from console.cli.run_report import follow

if TYPE_CHECKING:
    from core.operations.offers import Offer
    from core.operations.running.replays import ReplayPlan
    from core.workspace import Workspace

_CHOICES = {
    "replay": "gives it the history; add --from DATE for a part, or --decline for none",
    "reread": "reads them again; add --decline to leave them",
}


def print_offers(pipeline: str, offers: "Sequence[Offer]") -> None:
    for action, choices in _CHOICES.items():
        if messages := [offer.message for offer in offers if offer.action == action]:
            for message in messages:
                say(" ", Styled("Offer:", "yellow", bold=True), f"{message}.")
            say(" ", faint(f"`pipedeck {action} {shlex.quote(pipeline)}` {choices}."))


def carry_out(
    workspace: "Workspace", planned: "ReplayPlan", yes: bool, as_json: bool = False, is_quiet: bool = False
) -> None:
    from core.operations.running.replays import start
    from core.operations.running.runs import wait_for

    if planned.warning:
        confirm(f"{planned.warning} Go on?", yes)
    follow(workspace, partial(wait_for, workspace, start(workspace, planned).id), as_json, is_quiet)
