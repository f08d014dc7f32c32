"""`problem …`: each thing that is wrong, by name."""

from typing import Annotated

import typer

from console.cli.options import Json, PipelineName, workspace_of
from console.cli.output import print_json, print_table, say

commands = typer.Typer()
problem = typer.Typer()
commands.add_typer(problem, name="problem", help="Each thing that is wrong, by name.", no_args_is_help=True)


@problem.command("list")
def list_(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Only this pipeline's.")] = None,
    as_json: Json = False,
) -> None:
    """List the problems that stand, also those of paused pipelines."""
    from core.operations.monitoring.problems import list_problems

    workspace = workspace_of(context)
    found = list_problems(workspace, name)
    if as_json:
        return print_json(found)
    rows = [
        (each.pipeline, each.name, each.since, f"{each.message.rstrip('.')}. {each.hint}".strip())
        for each in found
    ]
    return print_table(["PIPELINE", "PROBLEM", "SINCE", "WHAT"], rows, "No problems.", workspace.timezone)


@problem.command("dismiss")
def dismiss(
    context: typer.Context,
    name: PipelineName,
    which: Annotated[
        str | None, typer.Argument(metavar="[PROBLEM]", help="By default, all that can be dismissed.")
    ] = None,
    step: Annotated[str | None, typer.Option(metavar="ID", help="Only this step's.")] = None,
    sensor: Annotated[str | None, typer.Option(metavar="NAME", help="Only this sensor's.")] = None,
) -> None:
    """End a problem that you have dealt with, or accept."""
    from core.operations.monitoring.problems import dismiss_problems

    for each in dismiss_problems(workspace_of(context), name, which, step, sensor):
        say(f"Dismissed {each.name}: {each.message}")
