"""`pipedeck dataset …`"""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from console.cli.options import Json, workspace_of
from console.cli.output import faint, print_fields, print_json, print_table, say
from core.errors import RequestError

commands = typer.Typer()
dataset = typer.Typer()
commands.add_typer(dataset, name="dataset", help="Items and rows that pipelines share.", no_args_is_help=True)

DatasetName = Annotated[str, typer.Argument(metavar="NAME", help="The dataset's name.")]


@dataset.command()
def add(
    context: typer.Context,
    name: DatasetName,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Each becomes one item.")],
    metadata: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="For each item.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite other items of these names.")] = False,
    json: Json = False,
) -> None:
    """Copy files or folders into a dataset, which is made if it is new."""
    from core.operations.data.datasets import add_items

    pairs = [pair.partition("=") for pair in metadata or ()]
    if not all(key and sign for key, sign, _ in pairs):
        raise RequestError("--metadata needs a key and a value.", "Write it as --metadata site=Oslo.")
    counts = add_items(workspace_of(context), name, paths, {key: value for key, _, value in pairs}, replace)
    if json:
        return print_json(counts)
    return say(f"{name}: {counts.new:,} new, {counts.changed:,} changed, {counts.unchanged:,} unchanged.")


@dataset.command()
def show(
    context: typer.Context,
    name: DatasetName,
    filter: Annotated[str | None, typer.Option(help='Such as "metadata->ei_check = 0".')] = None,
    limit: Annotated[int, typer.Option(min=0, help="How many to list; 0 for all.")] = 20,
    json: Json = False,
) -> None:
    """Show a dataset's size, its checklist, and its items or rows."""
    from core.operations.data.datasets import find_items, find_rows, get_dataset

    workspace = workspace_of(context)
    info = get_dataset(workspace, name)
    most = min(limit or info.count, info.count)
    if info.kind == "rows" and not filter:
        rows = find_rows(workspace, name, most)
        if json:
            return print_json(asdict(info) | {"rows": rows})
        print_fields({"Dataset": info.name, "Rows": info.count})
        return _print_page(list(rows[0]) if rows else [], [list(row.values()) for row in rows], info.count)
    page = find_items(workspace, name, filter, most)
    if json:
        return print_json(asdict(info) | {"matching": page.total, "items": page.items})
    checklist = f"{info.passed:,} passed, {info.failed:,} failed" if info.passed or info.failed else None
    print_fields({"Dataset": info.name, "Items": info.count, "Checklist": checklist})
    if info.rules:
        say()
        print_table(
            ["RULE", "PASSED", "FAILED"], [(rule, n.passed, n.failed) for rule, n in info.rules.items()]
        )
    items = [(each.name, len(each.files), each.size, _pairs(each.metadata)) for each in page.items]
    return _print_page(["ITEM", "FILES", "BYTES", "METADATA"], items, page.total)


def _print_page(headers: Sequence[str], rows: Sequence[Sequence[object]], total: int) -> None:
    say()
    print_table(headers, rows, empty="Nothing matches.")
    if total > len(rows):
        say(faint(f"The first {len(rows):,} of {total:,}. List all with --limit 0."))


@dataset.command("list")
def list_(context: typer.Context, json: Json = False) -> None:
    """List the datasets."""
    from core.operations.data.datasets import list_datasets

    found = list_datasets(workspace_of(context))
    if json:
        return print_json(found)
    rows = [(each.name, each.kind, each.count, each.passed, each.failed) for each in found]
    empty = "No datasets. Make one with `dataset add` or a write_dataset step."
    return print_table(["NAME", "HOLDS", "COUNT", "PASSED", "FAILED"], rows, empty)


def _pairs(metadata: dict[str, str]) -> str:
    return " ".join(f"{key}={value}" for key, value in metadata.items())
