"""Commands on presets."""

from pathlib import Path
from typing import Annotated

import typer

from console.cli.options import Json, workspace_of
from console.cli.output import faint, print_json, print_table, say, strong

commands = typer.Typer()
presets = typer.Typer()
commands.add_typer(presets, name="presets")

Name = Annotated[str, typer.Argument(metavar="NAME", help="Steps use it as `preset: NAME`.")]


@presets.callback(invoke_without_command=True)
def list_all(context: typer.Context, as_json: Json = False) -> None:
    """List the vendors that pipedeck knows, or add your own."""
    if context.invoked_subcommand:
        return
    from core.operations.presets.catalog import list_presets

    found = list_presets(workspace_of(context))
    if as_json:
        print_json(found)
        return
    rows = [
        (each.name, each.use, "your own" if each.own else each.tried_with, each.description) for each in found
    ]
    print_table(["PRESET", "STEP", "TRIED WITH", "FOR"], rows)
    say(faint("`pipedeck presets show NAME` says what one needs."))


@presets.command()
def show(context: typer.Context, name: Name, as_json: Json = False) -> None:
    """Print a preset's file: the login that it needs, and the settings that it fills in."""
    from core.operations.presets.catalog import export_preset, get_preset

    workspace = workspace_of(context)
    if as_json:
        print_json(get_preset(workspace, name).model_dump(by_alias=True))
    else:
        typer.echo(export_preset(workspace, name), nl=False)


@presets.command()
def add(
    context: typer.Context, file: Annotated[Path, typer.Argument(help="As `presets show` prints.")]
) -> None:
    """Add a preset of your own, or replace one. Its pipelines use it from their next run.

    In the file, `settings` are those of read_http or write_http, with addresses relative to the connection.
    `login` and `asks` list what the connection and the step should give, such as `with.units` for a
    {{ units }} that you leave open. A preset holds no secret.
    """
    from core.operations.presets.catalog import add_preset

    say("added the preset", strong(add_preset(workspace_of(context), file)))


@presets.command()
def remove(context: typer.Context, name: Name) -> None:
    """Remove a preset of your own."""
    from core.operations.presets.catalog import remove_preset

    remove_preset(workspace_of(context), name)
    say("removed", strong(name))
