"""`notify …` and `recipient …`: mail and webhooks."""

from typing import Annotated

import typer

from console.cli.options import Json, Yes, confirm, workspace_of
from console.cli.output import Styled, print_json, print_table, say

commands = typer.Typer()
notify = typer.Typer()
recipient = typer.Typer()
commands.add_typer(
    notify, name="notify", help="Test mail and webhooks; see the outbox.", no_args_is_help=True
)
commands.add_typer(
    recipient, name="recipient", help="Mail addresses by id, for the API.", no_args_is_help=True
)

_DELIVERED_SHOWN = 50


@notify.command("test")
def test(
    context: typer.Context,
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Only this pipeline's routes, with its webhook.")
    ] = None,
    to: Annotated[str | None, typer.Option(help="Only mail this address.")] = None,
    as_json: Json = False,
) -> None:
    """Send a test the way that real notices go, and show each answer.

    It tries every alert route and the heartbeat; with NAME, that pipeline's routes and its run webhook.
    """
    from core.operations.monitoring.notices import try_routes

    trials = try_routes(workspace_of(context), name, to)
    if as_json:
        print_json(trials)
    else:
        results = {True: Styled("✓ sent", "green"), False: Styled("✗ failed", "red")}
        print_table(
            ["RESULT", "BY", "TO", "ANSWER"],
            [(results[t.delivered], t.channel, t.to, t.answer) for t in trials],
        )
    if not all(trial.delivered for trial in trials):
        raise typer.Exit(1)


@notify.command("outbox")
def outbox(
    context: typer.Context,
    all_: Annotated[bool, typer.Option("--all", help="Also the latest that were delivered.")] = False,
    as_json: Json = False,
) -> None:
    """List the notices that are still to go, and why."""
    from core.operations.monitoring.notices import list_notices

    notices = list_notices(workspace_of(context), _DELIVERED_SHOWN if all_ else 0)
    if as_json:
        return print_json(notices)
    print_table(
        ["ID", "STATE", "WRITTEN", "TO", "TRIES", "SUBJECT"],
        [(n.id, n.state, n.created_at, n.to, n.attempts, n.subject) for n in notices],
        empty="Nothing is waiting to be sent.",
        zone=workspace_of(context).timezone,
    )
    for error in dict.fromkeys(notice.error for notice in notices if notice.error):
        say(Styled("✗", "red"), error)
    return None


@notify.command("retry")
def retry(context: typer.Context) -> None:
    """Try now to send all that waits."""
    from core.errors import PipedeckError
    from core.operations.monitoring.notices import send_now

    if left := send_now(workspace_of(context)):
        raise PipedeckError(f"Still undelivered: {len(left)}.", left[0].error or "")
    say("Nothing is left undelivered.")


@notify.command("discard")
def discard(
    context: typer.Context,
    ids: Annotated[list[int] | None, typer.Argument(metavar="[ID]...", help="By default, all.")] = None,
    yes: Yes = False,
) -> None:
    """Give up on notices that cannot be delivered.

    A notice keeps the address that it was written for, so use this after you have corrected one.
    """
    from core.operations.monitoring import notices

    confirm(f"Discard {'these notices' if ids else 'every notice that is still to go'}?", yes)
    say(f"Discarded {notices.discard(workspace_of(context), ids or ())}.")


@recipient.command("add")
def add(context: typer.Context, address: str, as_json: Json = False) -> None:
    """Give an address an id for `emailRecipientUids`, and print the id."""
    from core.operations.admin.recipients import add_recipient

    added = add_recipient(workspace_of(context), address)
    return print_json(added) if as_json else say(str(added.id))


@recipient.command("list")
def list_(context: typer.Context, as_json: Json = False) -> None:
    """List the recipients and their ids."""
    from core.operations.admin.recipients import list_recipients

    recipients = list_recipients(workspace_of(context))
    if as_json:
        return print_json(recipients)
    return print_table(
        ["ID", "ADDRESS"],
        [(each.id, each.address) for each in recipients],
        empty="No recipients yet. Add one with `pipedeck recipient add ADDRESS`.",
    )


@recipient.command("remove")
def remove(
    context: typer.Context,
    address: Annotated[str, typer.Argument(help="An address or its id.")],
    yes: Yes = False,
) -> None:
    """Take an address's id away."""
    from core.operations.admin.recipients import remove_recipient

    confirm(f"Remove the recipient {address}? Its id will not be given out again.", yes)
    removed = remove_recipient(workspace_of(context), address)
    say(f"Removed {removed.address}. Pipelines that name this address keep mailing it until they are edited.")
