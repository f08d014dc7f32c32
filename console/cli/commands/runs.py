"""Commands that start, stop and show runs."""

from functools import partial
from typing import Annotated

import typer

from console.cli.options import Json, PipelineName, RunId, Series, Yes, workspace_of
from console.cli.output import Styled, badge, faint, print_json, print_table, say
from console.cli.run_report import follow, outcome_of
from console.wording import exact, took

commands = typer.Typer()

_LEVEL_COLOURS = {"debug": "bright_black", "warning": "yellow", "error": "red"}
_FOLLOW_SECONDS = 0.3
Accept = Annotated[
    bool, typer.Option("--accept", help="Publish even a result with far fewer rows or values than expected.")
]


@commands.command()
def run(
    context: typer.Context,
    name: PipelineName,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Read and transform, but write and remember nothing.")
    ] = False,
    fresh: Annotated[bool, typer.Option("--fresh", help="In a dry run, use no saved web page.")] = False,
    accept: Accept = False,
    as_json: Json = False,
) -> None:
    """Run a pipeline now, and wait for the end."""
    from core.operations.running.runs import run_to_end, start_dry_run, wait_for

    workspace = workspace_of(context)
    if dry_run:
        follow(
            workspace, partial(wait_for, workspace, start_dry_run(workspace, name, fresh=fresh).id), as_json
        )
    else:
        follow(
            workspace, lambda progress: run_to_end(workspace, name, progress=progress, accept=accept), as_json
        )


@commands.command()
def resync(context: typer.Context, name: PipelineName, accept: Accept = False, as_json: Json = False) -> None:
    """Ask again for the last day, to recover late readings.

    The window is as long as the pipeline's nightly one and ends now. Positions stay where they are.
    """
    from core.operations.running.runs import resync_window, run_to_end
    from core.operations.values import Trigger

    workspace = workspace_of(context)
    window = resync_window(workspace, name)
    follow(workspace, partial(run_to_end, workspace, name, Trigger.RESYNC, window, accept=accept), as_json)


@commands.command()
def backfill(
    context: typer.Context,
    name: PipelineName,
    since: Annotated[
        str, typer.Option("--from", metavar="T", help="A date, a time, or 30d for that long ago.")
    ],
    until: Annotated[str, typer.Option("--to", metavar="T", help="The end of the range.")] = "now",
    series: Series = None,
    accept: Accept = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Load a range of time, and leave positions where they are.

    A time without a zone is in the workspace's.
    """
    from core.operations.moments import parse_moment
    from core.operations.running.runs import backfill_window, run_to_end
    from core.operations.values import Trigger

    workspace = workspace_of(context)
    start, end = parse_moment(workspace, since), parse_moment(workspace, until)
    window = backfill_window(workspace, name, start, end, series or ())
    follow(workspace, partial(run_to_end, workspace, name, Trigger.BACKFILL, window, accept=accept), as_json)


@commands.command()
def stop(context: typer.Context, name: PipelineName, as_json: Json = False) -> None:
    """Stop a pipeline's running and queued runs."""
    from core.operations.running.runs import stop_runs, wait_for

    workspace = workspace_of(context)
    ended = [wait_for(workspace, run_id) for run_id in stop_runs(workspace, name)]
    if as_json:
        return print_json(ended)
    for each in ended:
        say(badge(each.status), f"run {each.id} of {each.pipeline}: {outcome_of(each)}")
    if not ended:
        say(f"{name} is not running.")
    return None


@commands.command()
def runs(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="By default, every pipeline.")] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The most to list: 20, or 1,000 with --json.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List runs, newest first."""
    from core.operations.running.runs import list_runs

    workspace = workspace_of(context)
    found = list_runs(workspace, name, limit or (1000 if as_json else 20))
    if as_json:
        return print_json(found)
    zone = workspace.timezone
    return print_table(
        ["RUN", *([] if name else ["PIPELINE"]), "STATUS", "TRIGGER", "STARTED", "TIME", "RESULT"],
        [
            (
                str(each.id),
                *([] if name else [each.pipeline]),
                badge(each.status),
                each.trigger,
                exact(each.started_at, zone),
                took(each.seconds),
                each.error or (outcome_of(each) if each.is_over else ""),
            )
            for each in found
        ],
        empty="There is no run yet.",
    )


@commands.command()
def logs(
    context: typer.Context,
    run_id: RunId,
    keep_up: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the run ends.")] = False,
    as_json: Json = False,
) -> None:
    """Print a run's log."""
    from core.operations.running.runs import get_run, run_log

    workspace = workspace_of(context)
    zone, offset, whole_log = workspace.timezone, 0, []
    while True:
        is_over = get_run(workspace, run_id).is_over
        lines, offset = run_log(workspace, run_id, offset)
        if as_json:
            whole_log += lines
        else:
            for line in lines:
                level = Styled(f"{line.level:7}", _LEVEL_COLOURS.get(line.level))
                message = f"{line.step}: {line.message}" if line.step else line.message
                say(faint(exact(line.at, zone)), level, message.replace("\n", "\n    "))
        if is_over or not keep_up:
            break
        workspace.clock.sleep(_FOLLOW_SECONDS)
    if as_json:
        print_json(whole_log)
