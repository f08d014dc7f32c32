"""`activity`: who did what."""

from typing import Annotated

import typer

from console.cli.options import Json, workspace_of
from console.cli.output import print_json, print_table

commands = typer.Typer()


@commands.command()
def activity(
    context: typer.Context,
    subject: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="Only this pipeline, connection, secret or setting."),
    ] = None,
    who: Annotated[str | None, typer.Option(help="Only this user, or `key NAME`.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Such as 2026-03-01, or 2h.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many to show.")] = 100,
    as_json: Json = False,
) -> None:
    """List who changed or started what, newest first."""
    from core.operations.moments import optional_moment
    from core.operations.monitoring.activity import list_activity

    workspace = workspace_of(context)
    acts = list_activity(workspace, subject, who, optional_moment(workspace, since), limit)
    if as_json:
        return print_json(acts)
    rows = [(act.at, act.who, act.action, f"{act.kind} {act.subject}", act.detail) for act in acts]
    headers = ["WHEN", "WHO", "DID", "TO", "DETAIL"]
    return print_table(headers, rows, "Nothing is recorded.", workspace.timezone)
