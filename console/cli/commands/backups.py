"""Commands that back a workspace up, restore it and move its store."""

from pathlib import Path
from typing import Annotated

import typer

from console.cli.options import Json, Yes, confirm, workspace_of
from console.cli.output import faint, print_json, say
from console.wording import size
from core.words import counted

commands = typer.Typer()
store = typer.Typer()
commands.add_typer(store, name="store", help="Move the store to PostgreSQL.", no_args_is_help=True)


@commands.command()
def backup(
    context: typer.Context,
    file: Annotated[str, typer.Argument(metavar="[FILE]", help="A new file, or a folder.")] = ".",
    runs: Annotated[bool, typer.Option(help="Include the logs and recorded rows of runs.")] = True,
    key: Annotated[bool, typer.Option(help="Include the key that opens the secrets.")] = True,
    as_json: Json = False,
) -> None:
    """Save the whole workspace in one file. The service may keep running."""
    from core.operations.admin.backups import back_up

    made = back_up(workspace_of(context), file, runs, key)
    if as_json:
        print_json(made)
        return
    say(f"Wrote {made.path} ({size(made.bytes)}).")
    if key:
        say(faint("Whoever can read it can read the workspace's secrets; --no-key leaves their key out."))


@commands.command()
def restore(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file that `backup` wrote.")],
    up_to_date: Annotated[
        bool,
        typer.Option(
            "--up-to-date",
            help="Nothing has run or been revoked since the backup, so pause no pipeline and keep its API keys.",
        ),
    ] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Replace all that the workspace holds with a backup. The service may keep running."""
    from core.operations.admin import backups
    from core.operations.values import HOLD_HINT

    confirm(f"Replace the workspace's pipelines, state and history with those in {file}?", yes)
    restored = backups.restore(context.find_root().params.get("home"), file, up_to_date)
    if as_json:
        print_json(restored)
        return
    say(f"Restored {counted(restored.pipelines, 'pipeline')}.")
    say(faint("Rows since the backup are read again."))
    for name, reason in restored.held.items():
        say(f"{name} is {reason}.")
    if restored.held:
        say(faint(HOLD_HINT))
    if left_out := restored.keys_left_out:
        say(f"These API keys stay out, as they may have been revoked since: {', '.join(left_out)}.")
        say(faint("Make new ones with `pipedeck key create`."))
    if restored.previous:
        say(faint(f"What the workspace held before is in {restored.previous}"))


@store.command()
def copy(
    context: typer.Context,
    url: Annotated[
        str,
        typer.Argument(metavar="URL", envvar="PIPEDECK_DATABASE_URL", help="An empty PostgreSQL database."),
    ],
    as_json: Json = False,
) -> None:
    """Copy the SQLite store to PostgreSQL, with its state, history and secrets."""
    from core.operations.admin.backups import copy_store

    copied = copy_store(context.find_root().params.get("home"), url)
    if as_json:
        print_json(copied)
        return
    say(f"Copied {counted(copied.pipelines, 'pipeline')} ({counted(copied.rows, 'row')}) to {copied.store}.")
    say("Set PIPEDECK_DATABASE_URL to its URL for every command from now on, and keep the same folder.")
