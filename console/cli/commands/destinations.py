"""`pipedeck destination`: which of a platform's sensors each series is sent to."""

from typing import Annotated

import typer

from console.cli.commands.state import report_change
from console.cli.options import Json, PipelineName, Yes, confirm, workspace_of
from console.cli.output import print_json, print_table

commands = typer.Typer()
destination = typer.Typer()
commands.add_typer(
    destination, name="destination", help="The platform's sensor for each series.", no_args_is_help=True
)

Step = Annotated[str | None, typer.Option(metavar="ID", help="The step, if several have destinations.")]
_SERIES = 'As `destination list` shows it, or "" for a source with no series.'


@destination.command("list")
def list_(context: typer.Context, name: PipelineName, as_json: Json = False) -> None:
    """List each series with its id in the platform."""
    from core.operations.running.state import show_state

    found = show_state(workspace_of(context), name).destinations
    if as_json:
        return print_json(found)
    rows = [(each.step, each.series, each.shown_id) for each in found]
    return print_table(["STEP", "SERIES", "DESTINATION"], rows, f"{name} has no destinations yet.")


@destination.command()
def adopt(
    context: typer.Context,
    name: PipelineName,
    series: Annotated[str, typer.Argument(help=_SERIES)],
    remote_id: Annotated[str, typer.Argument(metavar="ID", help="The sensor's id in the platform.")],
    step: Step = None,
    as_json: Json = False,
) -> None:
    """Send a series to a sensor that the platform already has."""
    from core.operations.running.destinations import adopt_destination

    report_change(adopt_destination(workspace_of(context), name, series, remote_id, step), as_json)


@destination.command()
def forget(
    context: typer.Context,
    name: PipelineName,
    series: Annotated[str | None, typer.Argument(help=f"{_SERIES} By default all.")] = None,
    step: Step = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Say that the platform has no sensor for a series, so that its next reading creates one."""
    from core.operations.running.destinations import forget_destinations

    which = "every destination" if series is None else f"the destination of {series or 'the source'}"
    confirm(f"Forget {which} in {name}? If the platform does have it, there will then be two.", yes)
    report_change(forget_destinations(workspace_of(context), name, series, step), as_json)
