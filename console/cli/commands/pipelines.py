"""Commands that create, change and remove pipelines."""

from pathlib import Path
from typing import Annotated

import typer

from console.cli.options import Json, PipelineName, PipelineNames, Until, Yes, confirm, workspace_of
from console.cli.output import faint, print_json, print_table, say, strong
from console.cli.replaying import carry_out
from console.cli.saved import print_saved, print_saved_connections
from console.wording import exact
from core.errors import PipedeckError, RequestError

commands = typer.Typer()

NewName = Annotated[str, typer.Argument(metavar="NEW", help="A name that no pipeline has.")]


@commands.command()
def apply(
    context: typer.Context,
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Pipelines and connections, in YAML or JSON.")
    ],
    replay: Annotated[
        bool, typer.Option("--replay", help="Then apply the edit to old rows too, by a replay or a reread.")
    ] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Create or update pipelines and connections by name, all or none."""
    from core.operations.authoring.editing import apply_files

    workspace = workspace_of(context)
    saved, connections = apply_files(workspace, files)
    if as_json:
        print_json([*connections, *saved])
    else:
        print_saved_connections(*connections)
        print_saved(*saved, with_offers=not replay)
    if replay:
        from core.operations.running.replays import plans_after_saving

        for planned in plans_after_saving(workspace, [each.id for each in saved]):
            carry_out(workspace, planned, yes, is_quiet=as_json)


@commands.command()
def export(
    context: typer.Context,
    name: PipelineName,
    version: Annotated[int | None, typer.Option(metavar="N", help="An earlier version.")] = None,
    as_json: Json = False,
) -> None:
    """Print a pipeline as YAML."""
    from core.operations.authoring.documents import write_yaml
    from core.operations.pipelines import export_pipeline

    document = export_pipeline(workspace_of(context), name, version)
    return print_json(document) if as_json else typer.echo(write_yaml(document), nl=False)


@commands.command()
def edit(
    context: typer.Context,
    name: PipelineName,
    afresh: Annotated[bool, typer.Option("--afresh", help="Drop a draft that was left unsaved.")] = False,
) -> None:
    """Change a pipeline in $VISUAL or $EDITOR."""
    from core.operations.authoring import drafts
    from core.operations.monitoring.details import get_pipeline
    from core.system.editor import edit_file

    workspace = workspace_of(context)
    draft = drafts.open_draft(workspace, get_pipeline(workspace, name).id)
    if afresh:
        drafts.discard_kept(workspace, draft.pipeline_id)
    path = drafts.kept_file(workspace, draft.pipeline_id) or drafts.keep(workspace, draft)
    try:
        edit_file(path)
        print_saved(drafts.save_draft(workspace, drafts.read_kept(draft, path)))
    except PipedeckError as error:
        error.hint = f"Your draft is kept at {path}. `edit` opens it again, and `edit --afresh` drops it."
        raise


@commands.command()
def versions(context: typer.Context, name: PipelineName, as_json: Json = False) -> None:
    """List a pipeline's saved versions."""
    from core.operations.pipelines import list_versions

    workspace = workspace_of(context)
    found, zone = list_versions(workspace, name), workspace.timezone
    if as_json:
        return print_json(found)
    rows = [
        (each.version, exact(each.saved_at, zone), ", ".join(each.changes) or "created") for each in found
    ]
    return print_table(["VERSION", "SAVED", "CHANGES"], rows)


@commands.command()
def revert(
    context: typer.Context,
    name: PipelineName,
    version: Annotated[int, typer.Argument(help="As `versions` lists it.")],
    as_json: Json = False,
) -> None:
    """Restore an earlier version of a pipeline, as its newest."""
    from core.operations.authoring.editing import restore_version

    saved = restore_version(workspace_of(context), name, version)
    return print_json(saved) if as_json else print_saved(saved)


@commands.command()
def duplicate(
    context: typer.Context,
    name: PipelineName,
    new: NewName,
    backtrack: Annotated[
        str, typer.Option(metavar="DURATION", help="How far back its first run reaches at least: 0 to 7d.")
    ] = "7d",
    every: Annotated[str | None, typer.Option(metavar="DURATION", help="Its own interval.")] = None,
    cron: Annotated[str | None, typer.Option(metavar="EXPRESSION", help="Its own cron schedule.")] = None,
    paused: Annotated[bool, typer.Option("--paused", help="Do not schedule it yet.")] = False,
    as_json: Json = False,
) -> None:
    """Copy a pipeline's settings, state and history, but not its runs.

    Both feed the same destinations, and neither sends a reading that the other has sent.
    """
    from core.durations import parse_duration
    from core.operations.authoring.duplicating import duplicate_pipeline

    try:
        span = parse_duration("0d" if backtrack == "0" else backtrack)
    except ValueError as error:
        raise RequestError(f"--backtrack: {error}.") from error
    schedule = {key: value for key, value in (("every", every), ("cron", cron)) if value}
    saved = duplicate_pipeline(workspace_of(context), name, new, span, schedule, paused)
    return print_json(saved) if as_json else print_saved(saved)


@commands.command()
def pause(context: typer.Context, names: PipelineNames, until: Until = None, as_json: Json = False) -> None:
    """Stop scheduling pipelines. A run that has begun goes on."""
    _switch(context, names, as_json, paused=True, until=until)


@commands.command()
def resume(context: typer.Context, names: PipelineNames, as_json: Json = False) -> None:
    """Schedule paused pipelines again."""
    _switch(context, names, as_json, paused=False)


@commands.command()
def rename(context: typer.Context, name: PipelineName, new: NewName, as_json: Json = False) -> None:
    """Rename a pipeline. Its state and history stay."""
    from core.operations.monitoring.details import get_pipeline
    from core.operations.pipelines import rename_pipeline

    workspace = workspace_of(context)
    new = rename_pipeline(workspace, name, new)
    if as_json:
        return print_json(get_pipeline(workspace, new))
    say(f"{name} is now", strong(new))
    return say(faint("Change the name in its file too, or `apply` will create a second pipeline."))


@commands.command()
def delete(context: typer.Context, name: PipelineName, yes: Yes = False, as_json: Json = False) -> None:
    """Delete a pipeline with its state and history."""
    from core.operations.monitoring.details import get_pipeline
    from core.operations.pipelines import delete_pipeline

    workspace = workspace_of(context)
    found = get_pipeline(workspace, name)
    confirm(f"Delete {found.name}, with its state and history? What it wrote to its targets stays.", yes)
    delete_pipeline(workspace, found.id)
    return print_json({"id": found.id, "name": found.name}) if as_json else say("deleted", strong(found.name))


def _switch(
    context: typer.Context, names: list[str], as_json: bool, paused: bool, until: str | None = None
) -> None:
    from core.operations.moments import parse_end, until_in_words
    from core.operations.monitoring.details import get_pipeline
    from core.operations.pipelines import pause_pipeline, resume_pipeline

    workspace = workspace_of(context)
    chosen = [get_pipeline(workspace, name) for name in names]  # One wrong name changes none of them.
    end = parse_end(workspace, until) if until else None
    for pipeline in chosen:
        if paused:
            pause_pipeline(workspace, pipeline.id, end)
        else:
            resume_pipeline(workspace, pipeline.id)
        if not as_json:
            ending = [until_in_words(workspace, end)] if end else []
            say("paused" if paused else "resumed", strong(pipeline.name), *ending)
    if as_json:
        print_json([get_pipeline(workspace, pipeline.id) for pipeline in chosen])
