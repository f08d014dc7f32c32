"""`pipedeck project …`"""

from pathlib import Path
from typing import Annotated

import typer

from console.cli.options import Json, workspace_of
from console.cli.output import print_json, print_table, say

commands = typer.Typer()
project = typer.Typer()
commands.add_typer(project, name="project", help="Labelled samples to train on.", no_args_is_help=True)

ProjectName = Annotated[str, typer.Argument(metavar="NAME", help="The project's name or number.")]


@project.command()
def export(
    context: typer.Context,
    name: ProjectName,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    json: Json = False,
) -> None:
    """Write a project's samples as a folder for each category, with an info.labels manifest."""
    from core.operations.data.projects import export_project

    info = export_project(workspace_of(context), name, folder)
    return print_json(info) if json else say(f"Exported {info.count:,} samples to {folder}.")


@project.command()
def show(context: typer.Context, name: ProjectName, json: Json = False) -> None:
    """Count a project's samples by label and category."""
    from core.operations.data.projects import get_project

    info = get_project(workspace_of(context), name)
    if json:
        return print_json(info)
    say(f"{info.name} (project {info.id}): {info.count:,} samples")
    labels = sorted({label for counts in info.categories.values() for label in counts})
    # An empty testing set must not go unseen.
    shown: dict[str, dict[str, int]] = {"training": {}, "testing": {}, **info.categories}
    rows = [(label or None, *(counts.get(label, 0) for counts in shown.values())) for label in labels]
    return print_table(["LABEL", *map(str.upper, shown)], rows)


@project.command("list")
def list_(context: typer.Context, json: Json = False) -> None:
    """List the projects."""
    from core.operations.data.projects import list_projects

    found = list_projects(workspace_of(context))
    if json:
        return print_json(found)
    rows = [(each.id, each.name, each.count) for each in found]
    return print_table(["ID", "NAME", "SAMPLES"], rows, empty="No projects. A write_project step makes one.")
