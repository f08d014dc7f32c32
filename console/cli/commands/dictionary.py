"""The command that teaches a lookup what it missed."""

from typing import Annotated

import typer

from console.cli.options import Json, PipelineName, workspace_of
from console.cli.output import print_json, say

commands = typer.Typer()
dictionary = typer.Typer()
commands.add_typer(dictionary, name="dictionary", help="The dictionaries of lookups.", no_args_is_help=True)


@dictionary.command()
def add(
    context: typer.Context,
    name: PipelineName,
    step: Annotated[str, typer.Argument(metavar="STEP", help="The lookup's id.")],
    key: Annotated[str, typer.Argument(metavar="KEY", help="The text that found no match.")],
    value: Annotated[str, typer.Argument(metavar="VALUE", help="What it stands for.")],
    as_json: Json = False,
) -> None:
    """Add an entry to a lookup's dictionary, in its file or in the pipeline."""
    from core.operations.authoring.dictionaries import add_entry

    saved = add_entry(workspace_of(context), name, step, key, value)
    if as_json:
        print_json({"key": key, "value": value, "version": saved and saved.version})
    elif saved:
        say(f"Added {key}, and saved {saved.name} as version {saved.version}.", *saved.notes)
        say("If you keep the pipeline in a file, add the entry there too.")
    else:
        say(f"Added {key} to the dictionary's file. The next run uses it.")
