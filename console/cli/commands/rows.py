"""Commands that show rows: those that a run recorded, and those that a pipeline set aside."""

from datetime import datetime, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from console.cli.options import Json, PipelineName, RunId, Yes, confirm, workspace_of
from console.cli.output import Styled, faint, print_json, print_table, say, strong, warn
from console.wording import exact, local, rounded
from core.errors import RequestError
from core.words import counted

if TYPE_CHECKING:
    from core.operations.running.rows import Stream, Waypoint

commands = typer.Typer()
rejects = typer.Typer()
commands.add_typer(rejects, name="rejects", help="Rows that were set aside.", no_args_is_help=True)

_SHOWN = 50
_TRACED = 5
_LONGEST_CELL = 60

StepId = Annotated[str, typer.Argument(metavar="STEP", help="The step's id.")]
OneStep = Annotated[str | None, typer.Option("--step", metavar="STEP", help="Only this step's.")]
Rejected = Annotated[bool, typer.Option("--rejected", help="The step's rejects, in place of its output.")]
Unmatched = Annotated[
    bool, typer.Option("--unmatched", help="A join's rows with no match, or a lookup's misses by frequency.")
]
Limit = Annotated[
    int | None, typer.Option(min=0, metavar="N", help=f"The most to show: {_SHOWN}, or all with --json or 0.")
]


@commands.command()
def rows(
    context: typer.Context,
    run_id: RunId,
    step: StepId,
    rejected: Rejected = False,
    unmatched: Unmatched = False,
    search: Annotated[
        str,
        typer.Option(
            metavar="TEXT", help="Only rows with these words. !word leaves out; column=text is exact."
        ),
    ] = "",
    traced: Annotated[
        bool, typer.Option("--trace", help=f"Trace each row; by default the first {_TRACED}.")
    ] = False,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write them to a new .csv, .xlsx, .jsonl or .parquet.")
    ] = None,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """Show the rows that a step gave, during a run or after it."""
    from core.operations.running.rows import recorded_rows, save_rows, trace_row

    workspace, stream = workspace_of(context), _stream(rejected, unmatched)
    most = _TRACED if traced and limit is None else _most(limit, as_json or bool(output))
    page = recorded_rows(workspace, run_id, step, stream, limit=most, search=search)
    if output:
        say(f"Wrote {counted(len(page.rows), 'row')} to {save_rows(page, output)}", err=as_json)
    ways = {}
    if traced:
        ways = {number: trace_row(workspace, run_id, step, number, stream) for number in page.numbers}
    zone = workspace.timezone
    if as_json:
        print_json(list(ways.values()) if traced else page.rows)
    elif ways:
        for number, way in ways.items():
            say(faint(f"Row {number:,} of {step}"))
            _print_way(way, zone)
    elif not output:
        body = [
            [number, *(_cell(row.get(name), zone, name) for name in page.columns)]
            for number, row in zip(page.numbers, page.rows, strict=True)
        ]
        kind = "unmatched rows" if unmatched else stream
        print_table(["ROW", *page.columns], body, empty=f"{step} has no {'such ' if search else ''}{kind}.")
    if not search and len(page.rows) < page.total:
        warn(f"These are {len(page.rows):,} of {page.total:,} rows; the run recorded {page.recorded:,}.")
    if search and len(page.rows) < page.listed:
        warn(f"These are {len(page.rows):,} of {page.listed:,} rows found; --limit 0 shows all.")
    if search and page.recorded < page.total:
        warn(f"Only the {page.recorded:,} rows that the run recorded were searched, of {page.total:,}.")


@commands.command()
def trace(
    context: typer.Context,
    run_id: RunId,
    step: StepId,
    row: Annotated[int, typer.Argument(metavar="ROW", min=1, help="The row's number, from 1.")],
    rejected: Rejected = False,
    unmatched: Unmatched = False,
    as_json: Json = False,
) -> None:
    """Follow one row back to its source, and on to where it went."""
    from core.operations.running.rows import trace_row

    way = trace_row(workspace_of(context), run_id, step, row, _stream(rejected, unmatched))
    if as_json:
        print_json(way)
    else:
        _print_way(way, workspace_of(context).timezone)


@rejects.command()
def show(
    context: typer.Context,
    name: PipelineName,
    step: OneStep = None,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """List a pipeline's rejects, with the origin and the reason of each."""
    from core.operations.running.rejects import list_rejects

    found = list_rejects(workspace_of(context), name, step, _most(limit, as_json))
    if as_json:
        print_json(found.rejects)
    else:
        zone = workspace_of(context).timezone
        body = [(each.step, each.origin, each.reason, _pairs(each.row, zone)) for each in found.rejects]
        print_table(["STEP", "ORIGIN", "REASON", "ROW"], body, empty=f"{name} has no rejects.")
    if len(found.rejects) < found.total:
        warn(f"These are {len(found.rejects):,} of {found.total:,}; --limit 0 shows all.")


@rejects.command()
def retry(
    context: typer.Context,
    name: PipelineName,
    step: OneStep = None,
    shift: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Move the rows of a wrong clock, as by 20d4h or -365d."),
    ] = None,
    first_at: Annotated[
        str | None, typer.Option(metavar="TIME", help="Or move them so that the earliest has this time.")
    ] = None,
    series: Annotated[
        str | None, typer.Option(metavar="S", help="Whose clock, if several were wrong.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run the pipeline now, starting with its rejects. Those that fail again are kept."""
    from console.cli.run_report import follow
    from core.operations.moments import parse_moment
    from core.operations.running.clock_shift import parse_shift, retry_with_shift
    from core.operations.running.rejects import retry_rejects
    from core.operations.running.runs import run_to_end

    workspace = workspace_of(context)
    if (shift and first_at) or (series and not (shift or first_at)):
        raise RequestError("Give either --shift or --first-at.", "Both are for the rows of one wrong clock.")
    if by := shift or first_at:
        moved = retry_with_shift(
            workspace, name, parse_shift(by) if shift else parse_moment(workspace, by), series, step
        )
        first, last = (exact(time, workspace.timezone) for time in (moved.first, moved.last))
        say(f"Rejects to try again: {moved.rows:,}, now dated {first} to {last}.", err=True)
        if moved.remark:
            say(moved.remark, err=True)
    else:
        say(f"Rejects to try again: {retry_rejects(workspace, name, step):,}.", err=True)
    follow(workspace, lambda progress: run_to_end(workspace, name, progress=progress), as_json)


@rejects.command()
def dismiss(
    context: typer.Context, name: PipelineName, step: OneStep = None, yes: Yes = False, as_json: Json = False
) -> None:
    """Delete a pipeline's rejects for good."""
    from core.operations.running.rejects import dismiss_rejects, list_rejects

    workspace = workspace_of(context)
    if total := list_rejects(workspace, name, step, limit=0).total:
        confirm(f"Delete {counted(total, 'reject')} of {name} for good?", yes)
    dismissed = dismiss_rejects(workspace, name, step)
    if as_json:
        print_json({"dismissed": dismissed})
    else:
        say(f"Dismissed {counted(dismissed, 'reject')}.")


def _stream(rejected: bool, unmatched: bool) -> "Stream":
    from core.operations.running.rows import Stream

    if rejected and unmatched:
        raise RequestError("Give either --rejected or --unmatched.")
    if unmatched:
        return Stream.UNMATCHED
    return Stream.REJECTS if rejected else Stream.OUTPUT


def _print_way(way: list["Waypoint"], zone: tzinfo) -> None:
    for point in way:
        say(strong(point.step), *([faint(f"from {point.origin}")] if point.origin else []))
        if point.row:
            say("   ", _pairs(point.row, zone))
        if point.note:
            say("   ", Styled(point.note, "yellow"))


def _most(limit: int | None, as_json: bool) -> int | None:
    if limit is None and not as_json:
        return _SHOWN
    return limit or None


def _cell(value: Any, zone: tzinfo, column: str = "") -> str | None:
    from core.templates import as_text

    if isinstance(value, datetime):
        return local(value, zone)
    text = rounded(value) if isinstance(value, float) else as_text(value)
    if len(text) > _LONGEST_CELL and column not in ("reason", "origin"):
        return text[: _LONGEST_CELL - 1] + "…"
    return None if value is None else text


def _pairs(row: dict[str, Any], zone: tzinfo) -> str:
    return "  ".join(f"{name}={_cell(value, zone) or ''}" for name, value in row.items())
