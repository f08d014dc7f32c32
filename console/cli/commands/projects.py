"""`pipedeck project …`"""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from console.cli.item_options import LATER_ITEMS, ItemFilter, ItemNames
from console.cli.options import Json, Yes, confirm, workspace_of
from console.cli.output import faint, print_json, print_table, say
from core.words import counted, listed

commands = typer.Typer()
project = typer.Typer()
commands.add_typer(project, name="project", help="Labelled samples to train on.", no_args_is_help=True)

ProjectName = Annotated[str, typer.Argument(metavar="NAME", help="The project's name or number.")]
Tag = Annotated[str, typer.Argument(metavar="TAG", help="The snapshot's name.")]
_LEFT_OUT_SHOWN = 10


@project.command()
def export(
    context: typer.Context,
    name: ProjectName,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    tag: Annotated[str | None, typer.Option(help="Export this snapshot, with a manifest.json.")] = None,
    as_json: Json = False,
) -> None:
    """Write a project's samples as a folder for each category, with Edge Impulse's info.labels.

    The manifest gives each sample's path, SHA-256 digest, label, split, group, item and source, the run that
    made it, and the versions of its blocks.
    """
    from core.operations.data.projects import export_project

    info = export_project(workspace_of(context), name, folder, tag)
    return print_json(info) if as_json else say(f"Exported {counted(info.count, 'sample')} to {folder}.")


@project.command()
def show(context: typer.Context, name: ProjectName, as_json: Json = False) -> None:
    """Count a project's samples by label and category, and say what is missing or left out."""
    from core.operations.data.projects import get_project, left_out_items

    info, left_out = get_project(workspace_of(context), name), left_out_items(workspace_of(context), name)
    if as_json:
        return print_json(asdict(info) | {"left_out": left_out})
    say(f"{info.name} (project {info.id}): {counted(info.count, 'sample')}")
    labels = sorted({label for counts in info.categories.values() for label in counts})
    rows = [(label or None, *(counts.get(label, 0) for counts in info.splits.values())) for label in labels]
    print_table(["LABEL", *map(str.upper, info.splits)], rows)
    for category, lacking in info.missing.items():
        say(f"{category} has no sample of: {listed(lacking, 20)}")
    if info.groups:
        say(f"{counted(info.groups, 'group')}, {info.groups_in_two_splits:,} in two splits")
    if info.leak:
        say(info.leak)
    if left_out:
        say()
        print_table(["LEFT OUT", "WHY"], [(each.item, each.reason) for each in left_out[:_LEFT_OUT_SHOWN]])
    if len(left_out) > _LEFT_OUT_SHOWN:
        say(faint(f"The first {_LEFT_OUT_SHOWN} of {len(left_out):,}. --json lists all."))
    return None


@project.command()
def samples(
    context: typer.Context,
    name: ProjectName,
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[WORD]...", help="To find in the label, split, group or item."),
    ] = None,
    limit: Annotated[int, typer.Option(min=0, help="How many to list; 0 for all.")] = 20,
    as_json: Json = False,
) -> None:
    """List a project's samples."""
    from core.operations.data.projects import find_samples, get_project

    workspace = workspace_of(context)
    count = get_project(workspace, name).count
    page = find_samples(workspace, name, words or (), min(limit or count, count))
    if as_json:
        return print_json(page)
    rows = [(each.item, each.file, each.label, each.category, each.group) for each in page.samples]
    print_table(["ITEM", "FILE", "LABEL", "SPLIT", "GROUP"], rows, empty="Nothing matches.")
    if page.total > len(rows):
        say(faint(f"The first {len(rows):,} of {page.total:,}. List all with --limit 0."))
    return None


@project.command()
def snapshot(
    context: typer.Context,
    name: ProjectName,
    tag: Tag,
    of: Annotated[str | None, typer.Option(metavar="TAG", help="Keep this snapshot, such as run-12.")] = None,
    as_json: Json = False,
) -> None:
    """Freeze a project under a tag. Later runs do not alter it."""
    from core.operations.data.projects import snapshot_project

    made = snapshot_project(workspace_of(context), name, tag, of)
    if as_json:
        return print_json(made)
    say(f"{made.tag} has {counted(made.count, 'sample')}.")
    return say(
        faint(f"Write it out with: pipedeck project export {shlex.quote(name)} DIR --tag {shlex.quote(tag)}")
    )


@project.command()
def snapshots(context: typer.Context, name: ProjectName, as_json: Json = False) -> None:
    """List a project's snapshots, newest first."""
    from core.operations.data.projects import list_snapshots

    workspace = workspace_of(context)
    found = list_snapshots(workspace, name)
    if as_json:
        return print_json(found)
    rows = [(each.tag, each.created, each.count, "expires" if each.expires else "for good") for each in found]
    empty = "No snapshots. Make one with `project snapshot NAME TAG`."
    return print_table(["TAG", "MADE", "SAMPLES", "KEPT"], rows, empty, zone=workspace.timezone)


@project.command()
def diff(
    context: typer.Context,
    name: ProjectName,
    tag: Tag,
    later: Annotated[
        str | None, typer.Argument(metavar="[TAG]", help="By default the project as it is.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Count the samples that were added, removed, moved to another split or relabelled since a snapshot."""
    from core.operations.data.projects import diff_project

    items = asdict(diff_project(workspace_of(context), name, tag, later))
    if as_json:
        return print_json({change: len(names) for change, names in items.items()} | {"items": items})
    rows = [(change, len(names), listed(list(dict.fromkeys(names)))) for change, names in items.items()]
    return print_table(["CHANGE", "SAMPLES", "ITEMS"], rows)


@project.command()
def remove(
    context: typer.Context,
    name: ProjectName,
    items: ItemNames = None,
    filter: ItemFilter = None,
    tag: Annotated[str | None, typer.Option(help="Remove only this snapshot.")] = None,
    yes: Yes = False,
) -> None:
    """Take items out of a project, or remove a snapshot. With neither, remove the whole project."""
    from core.operations.data import projects

    workspace = workspace_of(context)
    info = projects.get_project(workspace, name)
    if tag is not None:
        confirm(f"Remove the snapshot {tag} of {info.name}?", yes)
        projects.remove_snapshot(workspace, name, tag)
        say(f"Removed {tag}.")
    elif items or filter is not None:
        chosen = projects.choose_items(workspace, name, items or (), filter)
        confirm(f"Take {counted(len(chosen), 'item')} out of {info.name}: {listed(chosen)}?", yes)
        count = projects.remove_items(workspace, name, chosen)
        say(
            f"Removed {counted(count, 'sample')}. They stay out until `project restore`. Snapshots keep them."
        )
        if filter is not None:
            say(faint(LATER_ITEMS))
    else:
        confirm(f"Remove {info.name}, with its {counted(info.count, 'sample')} and all its snapshots?", yes)
        projects.remove_project(workspace, name)
        say(f"Removed {info.name}. A pipeline that feeds it makes it anew.")


@project.command()
def restore(context: typer.Context, name: ProjectName, items: ItemNames = None) -> None:
    """Let pipelines add removed items again; by default all of them."""
    from core.operations.data.projects import restore_items

    restored = restore_items(workspace_of(context), name, items or ())
    say(f"{counted(len(restored), 'item')} can return with the next run.")


@project.command("list")
def list_(context: typer.Context, as_json: Json = False) -> None:
    """List the projects."""
    from core.operations.data.projects import list_projects

    found = list_projects(workspace_of(context))
    if as_json:
        return print_json(found)
    rows = [(each.id, each.name, each.count) for each in found]
    return print_table(["ID", "NAME", "SAMPLES"], rows, empty="No projects. A write_project step makes one.")
