"""`pipedeck block …`"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from console.cli.item_options import Metadata, pairs_in
from console.cli.options import Json, PipelineName, Yes, confirm, workspace_of
from console.cli.output import badge, faint, print_json, print_table, say
from console.wording import took
from core.system.signals import interrupted_by_kill
from core.words import counted, listed

if TYPE_CHECKING:
    from core.operations.data.block_trials import TrialOutcome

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
    uses: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH", help="A file, folder or pattern in DIR whose change is a change to the block."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Register a script, or update its registration.

    The command is the words after --, or else the Dockerfile's last ENTRYPOINT or CMD, or the folder's only
    script. It runs in the folder, with no shell. Python is --interpreter, or else .venv or venv in the
    folder, or python3 on the service's PATH. A shell script finds the --interpreter first on its PATH.

    The mode is --mode, or else `operatesOn` in parameters.json, or whether the script mentions --in-file or
    --in-directory; otherwise standalone. Parameters come from parameters.json, as an object or a bare array,
    and from each {name} in the command.

    The block's own files are those that its command names; the scripts, models and YAML, TOML or INI files in
    its folder that those import or name; and parameters.json, the Dockerfile and requirements.txt. So blocks
    can share a folder with each other and with your training code.
    """
    from core.operations.data.blocks import add_block

    workspace = workspace_of(context)
    added = add_block(
        workspace, folder, name, block_id, mode, command or (), interpreter, secret or (), uses or ()
    )
    if as_json:
        return print_json(added)
    say(f"Registered {added.name} as block {added.id}, in {added.mode} mode.")
    say(faint(f"It runs: {shlex.join(added.command)}"))
    if added.files:
        say(faint(f"Its files: {listed(added.files, 10)}"))
    return say(faint(f"Copy it into a pipeline with: pipedeck block step {shlex.quote(added.name)}"))


@block.command()
def run(
    context: typer.Context,
    name: BlockName,
    paths: Annotated[list[Path] | None, typer.Argument(metavar="[PATH]...", help="Each is one item.")] = None,
    filter: Annotated[
        str | None, typer.Option(help="Take items from datasets, as with \"dataset = 'raw'\".")
    ] = None,
    param: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="A parameter.")] = None,
    output: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the output here.")] = None,
    metadata: Metadata = None,
    sidecar: Annotated[
        str | None, typer.Option(help="The ending of each PATH's metadata, such as .json.")
    ] = None,
    parallel: Annotated[int, typer.Option(min=1, max=256, help="How many invocations run at once.")] = 1,
    as_json: Json = False,
) -> None:
    """Run a block by itself, and show its command and output. No dataset or project is changed."""
    from core.operations.data.block_trials import BlockTrial, try_block

    given = pairs_in("--param", param), pairs_in("--metadata", metadata)
    trial = BlockTrial(paths or (), filter, *given, sidecar, output, parallel)
    with interrupted_by_kill():
        outcome = try_block(workspace_of(context), name, trial, lambda line: say(line, err=as_json))
    if as_json:
        print_json(outcome)
    else:
        _print_trial(outcome, output)
    if outcome.failed:
        raise typer.Exit(1)


def _print_trial(outcome: "TrialOutcome", output: Path | None) -> None:
    rows = []
    for each in outcome.items:
        changes = [f"{key}={value}" for key, value in each.metadata.items() if value is not None]
        result = each.error or "; ".join(filter(None, [listed(each.files), ", ".join(changes)]))
        rows.append((each.item, badge("failed" if each.error else "succeeded"), result))
    say()
    print_table(["ITEM", "STATUS", "RESULT"], rows)
    files = sum(len(each.files) for each in outcome.items)
    tried = f"{counted(len(rows), 'item')} in {took(outcome.seconds)}"
    say(f"{tried}: {outcome.failed:,} failed, {counted(files, 'file')} made")
    if files:
        say(
            faint(
                f"They are in {output}."
                if output
                else "They were not kept. To keep them, name an output folder (--output)."
            )
        )


@block.command()
def step(context: typer.Context, name: BlockName, as_json: Json = False) -> None:
    """Print a block as a pipeline step. It is JSON, which YAML files take too."""
    from core.operations.data.blocks import block_step

    print_json(block_step(workspace_of(context), name))


@block.command("list")
def list_(context: typer.Context, as_json: Json = False) -> None:
    """List the registered blocks."""
    from core.operations.data.blocks import list_blocks

    blocks = list_blocks(workspace_of(context))
    if as_json:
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
    as_json: Json = False,
) -> None:
    """Show what a block printed for one item."""
    from core.operations.data.blocks import item_log, item_logs

    if item is not None:
        text = item_log(workspace_of(context), pipeline, step, item)
        return print_json(text) if as_json else say(text.rstrip("\n"))
    logs = item_logs(workspace_of(context), pipeline, step)
    if as_json:
        return print_json(logs)
    rows = [(each.item, badge("failed" if each.failed else "succeeded"), each.error or "") for each in logs]
    return print_table(["ITEM", "STATUS", "ERROR"], rows, empty=f"No block step {step} has finished an item.")
