"""`pipedeck dataset …`"""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from console.cli.item_options import LATER_ITEMS, ItemFilter, ItemNames, Metadata, pairs_in
from console.cli.options import Json, Yes, confirm, workspace_of
from console.cli.output import faint, print_fields, print_json, print_table, say
from core.words import counted, listed

commands = typer.Typer()
dataset = typer.Typer()
commands.add_typer(dataset, name="dataset", help="Items and rows that pipelines share.", no_args_is_help=True)

DatasetName = Annotated[str, typer.Argument(metavar="NAME", help="The dataset's name.")]


@dataset.command()
def add(
    context: typer.Context,
    name: DatasetName,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Each becomes one item.")],
    metadata: Metadata = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite other items of these names.")] = False,
    as_json: Json = False,
) -> None:
    """Copy files or folders into a dataset, which is made if it is new."""
    from core.operations.data.datasets import add_items

    counts = add_items(workspace_of(context), name, paths, pairs_in("--metadata", metadata), replace)
    if as_json:
        return print_json(counts)
    return say(f"{name}: {counts.new:,} new, {counts.changed:,} changed, {counts.unchanged:,} unchanged.")


@dataset.command()
def show(
    context: typer.Context,
    name: DatasetName,
    filter: Annotated[str | None, typer.Option(help='Such as "metadata->ei_check = 0".')] = None,
    failed: Annotated[
        bool, typer.Option("--failed", help="List what failed the checklist, and why.")
    ] = False,
    limit: Annotated[int, typer.Option(min=0, help="How many to list; 0 for all.")] = 20,
    as_json: Json = False,
) -> None:
    """Show a dataset's size, its checklist, and its items or rows."""
    from core.operations.data.datasets import FAILED, find_items, find_rows, get_dataset, removed_items

    workspace = workspace_of(context)
    info = get_dataset(workspace, name)
    if failed:
        filter = f"{FAILED} AND ({filter}\n)" if filter else FAILED
    most = min(limit or info.count, info.count)
    if info.kind == "rows" and not filter:
        rows = find_rows(workspace, name, most)
        if as_json:
            return print_json(asdict(info) | {"rows": rows})
        print_fields({"Dataset": info.name, "Rows": info.count})
        return _print_page(
            list(rows[0]) if rows else [], [list(row.values()) for row in rows], info.count, len(rows)
        )
    page, removed = find_items(workspace, name, filter, most), removed_items(workspace, name)
    if as_json:
        return print_json(asdict(info) | {"matching": page.total, "items": page.items, "removed": removed})
    checklist = f"{info.passed:,} passed, {info.failed:,} failed" if info.passed or info.failed else None
    print_fields(
        {
            "Dataset": info.name,
            "Items": info.count,
            "Checklist": checklist,
            "Removed": listed(removed) or None,
        }
    )
    if info.rules:
        say()
        print_table(
            ["RULE", "PASSED", "FAILED"], [(rule, n.passed, n.failed) for rule, n in info.rules.items()]
        )
    if failed:
        failures = [(each.name, rule, why) for each in page.items for rule, why in each.failures.items()]
        return _print_page(["ITEM", "RULE", "REASON"], failures, page.total, len(page.items))
    items = [(each.name, len(each.files), each.size, _pairs(each.metadata)) for each in page.items]
    return _print_page(["ITEM", "FILES", "BYTES", "METADATA"], items, page.total, len(items))


def _print_page(headers: Sequence[str], rows: Sequence[Sequence[object]], total: int, shown: int) -> None:
    say()
    print_table(headers, rows, empty="Nothing matches.")
    if total > shown:
        say(faint(f"The first {shown:,} of {total:,}. List all with --limit 0."))


@dataset.command()
def remove(
    context: typer.Context,
    name: DatasetName,
    items: ItemNames = None,
    filter: ItemFilter = None,
    yes: Yes = False,
) -> None:
    """Take items out of a dataset, with all that came from them. With none, remove the whole dataset."""
    from core.operations.data import datasets

    workspace = workspace_of(context)
    if items or filter is not None:
        chosen = datasets.choose_items(workspace, name, items or (), filter)
        confirm(f"Take {counted(len(chosen), 'item')} out of {name}: {listed(chosen)}?", yes)
        count = datasets.remove_items(workspace, name, chosen)
        say(f"Removed {counted(count, 'item')}. What came from them goes with each pipeline's next run.")
        say(faint("They stay out until `dataset restore`."))
        if filter is not None:
            say(faint(LATER_ITEMS))
    else:
        info = datasets.get_dataset(workspace, name)
        confirm(f"Remove {name}, with its {info.count:,} {'rows' if info.kind == 'rows' else 'items'}?", yes)
        datasets.remove_dataset(workspace, name)
        say(f"Removed {name}. A pipeline that feeds it makes it anew.")


@dataset.command()
def restore(context: typer.Context, name: DatasetName, items: ItemNames = None) -> None:
    """Let pipelines add removed items again; by default all of them."""
    from core.operations.data.datasets import restore_items

    restored = restore_items(workspace_of(context), name, items or ())
    say(f"{counted(len(restored), 'item')} can return with the next run.")


@dataset.command("list")
def list_(context: typer.Context, as_json: Json = False) -> None:
    """List the datasets."""
    from core.operations.data.datasets import list_datasets

    found = list_datasets(workspace_of(context))
    if as_json:
        return print_json(found)
    rows = [(each.name, each.kind, each.count, each.passed, each.failed) for each in found]
    empty = "No datasets. Make one with `dataset add` or a write_dataset step."
    return print_table(["NAME", "HOLDS", "COUNT", "PASSED", "FAILED"], rows, empty)


def _pairs(metadata: dict[str, str]) -> str:
    return " ".join(f"{key}={value}" for key, value in metadata.items())
