"""`alarms`: the sensors that are, or have been, beyond their limits."""

from typing import Annotated

import typer

from console.cli.options import Json, workspace_of
from console.cli.output import badge, print_json, print_table, say
from core.errors import RequestError

commands = typer.Typer()
alarms = typer.Typer()
commands.add_typer(alarms, name="alarms")


@alarms.callback(invoke_without_command=True)
def list_(
    context: typer.Context,
    since: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="All since this time, the settled ones too.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the alarms that are active or not yet acknowledged."""
    if context.invoked_subcommand:
        return None
    from core.operations.moments import optional_moment
    from core.operations.sensors.alarms import list_alarms
    from core.operations.sensors.listing import in_words

    workspace = workspace_of(context)
    found = list_alarms(workspace, optional_moment(workspace, since))
    if as_json:
        return print_json(found)
    return print_table(
        ["ID", "LEVEL", "SENSOR", "PEAK", "LIMIT", "SINCE", "STATE", "PIPELINE"],
        [
            (
                *(each.id, badge(each.level), each.sensor, in_words(each.value, each.unit)),
                *(f"{each.side} {in_words(each.limit)}", each.since, each.state, each.pipeline),
            )
            for each in found
        ],
        "No alarms.",
        workspace.timezone,
    )


@alarms.command()
def ack(
    context: typer.Context,
    ids: Annotated[list[int] | None, typer.Argument(metavar="ID...", help="As `alarms` lists them.")] = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="What you found, or did.")] = None,
    every: Annotated[bool, typer.Option("--all", help="All that are listed.")] = False,
    as_json: Json = False,
) -> None:
    """Acknowledge alarms. One that is over then leaves the list."""
    from core.operations.sensors.alarms import acknowledge_alarms, list_alarms

    if bool(ids) == every:
        raise RequestError("Name the alarms to acknowledge, or give --all.", "`pipedeck alarms` lists them.")
    workspace = workspace_of(context)
    done = acknowledge_alarms(
        workspace, ids or [each.id for each in list_alarms(workspace) if not each.acknowledged], note
    )
    if as_json:
        return print_json(done)
    for each in done:
        say(
            f"Acknowledged alarm {each.id} of {each.sensor}{', which is still active' if each.active else ''}."
        )
    return None
