"""`pipedeck plan`"""

import typer

from console.cli.options import Json, PipelineName, workspace_of
from console.cli.output import print_json, print_table

commands = typer.Typer()


@commands.command()
def plan(context: typer.Context, name: PipelineName, as_json: Json = False) -> None:
    """Say which items the next run would process, or process again, and why."""
    from core.operations.running.plan import plan_run

    lines = plan_run(workspace_of(context), name)
    if as_json:
        return print_json(lines)
    rows = [(line.step, line.items, line.reason) for line in lines]
    return print_table(["STEP", "ITEMS", "WHY"], rows, empty="The next run has no item to process.")
