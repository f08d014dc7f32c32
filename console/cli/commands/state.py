"""Commands on what a pipeline remembers between runs."""

from typing import TYPE_CHECKING, Annotated

import typer

from console.cli.options import Json, PipelineName, Series, Yes, confirm, workspace_of
from console.cli.output import faint, print_json, print_table, say
from console.wording import exact, relative

if TYPE_CHECKING:
    from core.operations.running.state import StateChange

commands = typer.Typer()
state = typer.Typer()
commands.add_typer(
    state, name="state", help="Show or change what a pipeline remembers.", no_args_is_help=True
)


@state.command()
def show(context: typer.Context, name: PipelineName, as_json: Json = False) -> None:
    """Show each series' last reading, the destinations, and what else is remembered."""
    from core.operations.running.state import show_state

    workspace = workspace_of(context)
    found = show_state(workspace, name)
    if as_json:
        return print_json(found)
    zone, now = workspace.timezone, workspace.clock.now()
    tables: dict[tuple[str, ...], list[tuple[object, ...]]] = {
        ("STEP", "SERIES", "LAST READING", ""): [
            (
                p.step,
                p.series,
                exact(p.last_reading, zone),
                "retired" if p.retired else relative(p.last_reading, now),
            )
            for p in found.positions
        ],
        ("STEP", "SERIES", "DESTINATION"): [(d.step, d.series, d.shown_id) for d in found.destinations],
        ("STEP", "REMEMBERS", "ENTRIES"): [(r.step, r.kind, r.entries) for r in found.remembered],
    }
    for place, headers in enumerate(headers for headers, rows in tables.items() if rows):
        if place:
            say()
        print_table(headers, tables[headers])
    return None if any(tables.values()) else say(f"{name} remembers nothing, so its next run starts afresh.")


@state.command()
def clear(
    context: typer.Context,
    name: PipelineName,
    positions: Annotated[
        bool, typer.Option("--positions", help="Forget only positions and file progress.")
    ] = False,
    step: Annotated[str | None, typer.Option(metavar="ID", help="Forget only this step's.")] = None,
    resend: Annotated[
        bool, typer.Option("--resend", help="Let write_http send the old readings that version 0.1 forgot.")
    ] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Forget state, so that the next run starts afresh.

    Forgets positions, file progress, types and finished items. Destinations, and what they were sent, stay.
    """
    from core.operations.monitoring.details import get_pipeline
    from core.operations.running.state import clear_state

    workspace = workspace_of(context)
    found = get_pipeline(workspace, name)
    what = "positions" if positions else "state"
    owner = f"{step} in {found.name}" if step else found.name
    question = f"Clear the {what} of {owner}? The next run reads from the start."
    if resend:
        question += " A platform gets again the old readings of which version 0.1 kept no record."
    confirm(question, yes)
    report_change(clear_state(workspace, found.id, positions, step, resend), as_json)


@state.command()
def rewind(
    context: typer.Context,
    name: PipelineName,
    to: Annotated[str, typer.Option(metavar="T", help="A date, a time, or 7d for that long ago.")],
    series: Series = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Move positions back, so that the next run reads from there again.

    Files that hold later readings, and sources whose cursor is not a time, are read from their start.
    """
    from core.operations.moments import parse_moment
    from core.operations.running.state import rewind_state

    workspace = workspace_of(context)
    moment = parse_moment(workspace, to)
    report_change(rewind_state(workspace, name, moment, series or ()), as_json)


@state.command()
def retire(
    context: typer.Context,
    name: PipelineName,
    series: Annotated[list[str], typer.Argument(metavar="SERIES...", help="As `state show` lists them.")],
    reinstate: Annotated[bool, typer.Option("--reinstate", help="Expect readings from them again.")] = False,
    as_json: Json = False,
) -> None:
    """Stop expecting readings from these series."""
    from core.operations.running.state import retire_series

    report_change(retire_series(workspace_of(context), name, series, not reinstate), as_json)


@state.command()
def history(context: typer.Context, name: PipelineName, as_json: Json = False) -> None:
    """List the manual changes, newest first."""
    from core.operations.running.state import state_history

    workspace = workspace_of(context)
    found, zone = state_history(workspace, name), workspace.timezone
    if as_json:
        return print_json(found)
    rows = [(c.id, exact(c.at, zone), f"{c.summary} (undone)" if c.undone else c.summary) for c in found]
    return print_table(
        ["CHANGE", "WHEN", "WHAT"], rows, empty=f"The state of {name} was never changed by hand."
    )


@state.command()
def undo(
    context: typer.Context,
    name: PipelineName,
    change: Annotated[int | None, typer.Argument(help="By default, the latest that still stands.")] = None,
    _yes: Annotated[bool, typer.Option("--yes", "-y", hidden=True)] = False,
    as_json: Json = False,
) -> None:
    """Put back what a manual change took away."""
    from core.operations.running.state import undo_state

    report_change(undo_state(workspace_of(context), name, change), as_json)


def report_change(change: "StateChange", as_json: bool) -> None:
    if as_json:
        print_json(change)
    else:
        say(
            f"{change.summary[0].upper()}{change.summary[1:]}.",
            faint(f"This is change {change.id} in `state history`."),
        )
