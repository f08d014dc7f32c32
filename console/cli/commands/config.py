"""Commands on the workspace's settings."""

from typing import Annotated

import typer

from console.cli.options import Json, workspace_of
from console.cli.output import faint, print_json, print_table, say, strong, warn

commands = typer.Typer()
config = typer.Typer()
commands.add_typer(config, name="config", help="Show or change workspace settings.", no_args_is_help=True)

Key = Annotated[str, typer.Argument(help="As `config show` lists it.")]


@config.command()
def show(context: typer.Context, as_json: Json = False) -> None:
    """List every setting with its value."""
    from core.operations.admin.config import list_settings

    workspace = workspace_of(context)
    found = list_settings(workspace)
    if as_json:
        return print_json({setting.key: setting.value for setting in found})
    say("Workspace:", str(workspace.home))
    rows = [
        (each.key, None if each.value is None else str(each.value), faint(each.description)) for each in found
    ]
    return print_table(["KEY", "VALUE", "MEANING"], rows)


@config.command("set")
def set_value(context: typer.Context, key: Key, value: str) -> None:
    """Change a setting."""
    from core.operations.admin.config import set_setting
    from core.operations.pipelines import pipeline_names

    workspace = workspace_of(context)
    zone = workspace.timezone
    setting = set_setting(workspace, key, value)
    say(f"{key} is", strong("not set" if setting.value is None else str(setting.value)))
    if zone != workspace.timezone and pipeline_names(workspace):
        warn(
            f"Source times without a zone were read as {zone} until now. "
            "Such a source now fails until its step has a `timezone` of its own."
        )


@config.command()
def unset(context: typer.Context, key: Key) -> None:
    """Put a setting back to its default."""
    set_value(context, key, "")
