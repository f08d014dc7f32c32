"""`pipedeck block …`"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from console.cli.options import Json, PipelineName, Yes, confirm, workspace_of
from console.cli.output import badge, faint, print_json, print_table, say

commands = typer.Typer()
block = typer.Typer()
commands.add_typer(block, name="block", help="Scripts that can run as steps.", no_args_is_help=True)

BlockName = Annotated[str, typer.Argument(metavar="NAME", help="The block's name or number.")]


@block.command()
def add(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The block's folder, or a single script.")],
    command: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[-- COMMAND...]",
            help="What to run in it, if not its Dockerfile's entry point. May hold {in_file} or {in_dir}, "
            "{out_dir}, {metadata} and parameters such as {rate}.",
        ),
    ] = None,
    name: Annotated[str | None, typer.Option(help="By default the folder's.")] = None,
    block_id: Annotated[
        int | None, typer.Option("--id", help="Its number in steps from Edge Impulse.")
    ] = None,
    mode: Annotated[str | None, typer.Option(help="file, directory or standalone.")] = None,
    interpreter: Annotated[str | None, typer.Option(help="The program that runs its script.")] = None,
    secret: Annotated[list[str] | None, typer.Option(help="A secret that it gets as a variable.")] = None,
    json: Json = False,
) -> None:
    """Register a script, or update its registration."""
    from core.operations.data.blocks import add_block

    workspace = workspace_of(context)
    added = add_block(workspace, folder, name, block_id, mode, command or (), interpreter, secret or ())
    if json:
        return print_json(added)
    say(f"Registered {added.name} as block {added.id}, in {added.mode} mode.")
    say(faint(f"It runs: {shlex.join(added.command)}"))
    return say(faint(f"Copy it into a pipeline with: pipedeck block step {shlex.quote(added.name)}"))


@block.command()
def step(context: typer.Context, name: BlockName, json: Json = False) -> None:
    """Print a block as a pipeline step. It is JSON, which YAML files take too."""
    from core.operations.data.blocks import block_step

    print_json(block_step(workspace_of(context), name))


@block.command("list")
def list_(context: typer.Context, json: Json = False) -> None:
    """List the registered blocks."""
    from core.operations.data.blocks import list_blocks

    blocks = list_blocks(workspace_of(context))
    if json:
        return print_json(blocks)
    rows = [(each.id, each.name, each.mode, each.problem or each.folder) for each in blocks]
    return print_table(
        ["ID", "NAME", "MODE", "FOLDER"], rows, empty="No blocks. Add one with `block add DIR`."
    )


@block.command()
def remove(context: typer.Context, name: BlockName, yes: Yes = False) -> None:
    """Forget a block. Its folder stays."""
    from core.operations.data.blocks import get_block, remove_block

    found = get_block(workspace_of(context), name)
    confirm(f"Remove the block {found.name}? Pipelines that use it will fail.", yes)
    remove_block(workspace_of(context), name)
    say(f"Removed {found.name}.")


@block.command()
def log(
    context: typer.Context,
    pipeline: PipelineName,
    step: Annotated[str, typer.Argument(help="The id of a block step.")],
    item: Annotated[str | None, typer.Argument(help="Leave it out to list the items.")] = None,
    json: Json = False,
) -> None:
    """Show what a block printed for one item."""
    from core.operations.data.blocks import item_log, item_logs

    if item is not None:
        text = item_log(workspace_of(context), pipeline, step, item)
        return print_json(text) if json else say(text.rstrip("\n"))
    logs = item_logs(workspace_of(context), pipeline, step)
    if json:
        return print_json(logs)
    rows = [(each.item, badge("failed" if each.failed else "succeeded"), each.error or "") for each in logs]
    return print_table(["ITEM", "STATUS", "ERROR"], rows, empty=f"No block step {step} has finished an item.")
