"""`history`, `replay` and `reread`: the rows that a pipeline has kept."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from console.cli.options import Json, PipelineName, Series, Yes, confirm, workspace_of
from console.cli.output import print_json, print_table, say
from console.cli.replaying import carry_out, print_offers
from console.wording import exact, size
from core.words import counted, listed


class _ShowsByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_plain = args and args[0] not in (*self.commands, *ctx.help_option_names)
        return super().parse_args(ctx, ["show", *args] if is_plain else args)


commands = typer.Typer()
history = typer.Typer(cls=_ShowsByDefault)
commands.add_typer(
    history,
    name="history",
    help="What a pipeline has kept, and how far each target is.",
    no_args_is_help=True,
)

Since = Annotated[
    str | None, typer.Option("--from", metavar="T", help="A date, a time, or 30d for that long ago.")
]
Decline = Annotated[bool, typer.Option("--decline", help="Run nothing, and turn down the offer of one.")]


@history.command()
def show(context: typer.Context, name: PipelineName, as_json: Json = False) -> None:
    """List each source's rows and each target's place. `history NAME` does the same."""
    from core.operations.running.history import show_history

    workspace = workspace_of(context)
    found, zone = show_history(workspace, name), workspace.timezone
    if as_json:
        return print_json(found)
    sources = [(each.step, each.rows, each.first, each.last, size(each.bytes)) for each in found.sources]
    print_table(["SOURCE", "ROWS", "FIRST", "LAST", "SIZE"], sources, "No rows are kept.", zone)
    print_table(
        ["TARGET", "BEHIND", "SINCE"],
        [(each.step, each.behind, each.since) for each in found.targets],
        zone=zone,
    )
    for source in found.sources:
        if source.complete_from:
            say(f"{source.step} may lack rows before {exact(source.complete_from, zone)}.")
    return print_offers(name, found.offers)


@history.command()
def forget(
    context: typer.Context,
    name: PipelineName,
    series: Series = None,
    before: Annotated[str | None, typer.Option(metavar="T", help="Only rows before this time.")] = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Erase rows from the history for good. Targets and backups keep theirs.

    A digest of each erased row stays for 400 days, so that it is not delivered again if the source repeats
    it. The rows that runs recorded are not touched. A total that counted erased rows stays as it is,
    and a replay leaves in the targets what erased rows made, even with --prune.
    """
    from core.operations.moments import optional_moment
    from core.operations.monitoring.details import get_pipeline
    from core.operations.running.forgetting import forget_history

    workspace = workspace_of(context)
    found, limit = get_pipeline(workspace, name), optional_moment(workspace, before)
    which = [
        "all rows",
        series and f"of {listed(series)}",
        limit and f"before {exact(limit, workspace.timezone)}",
    ]
    confirm(
        f"Erase {' '.join(map(str, filter(None, which)))} from the history of {found.name}, for good?", yes
    )
    erased = forget_history(workspace, found.id, series or (), limit)
    return print_json({"erased": erased}) if as_json else say(f"Erased {counted(erased, 'row')}.")


@commands.command()
def replay(
    context: typer.Context,
    name: PipelineName,
    since: Since = None,
    until: Annotated[str | None, typer.Option("--to", metavar="T", help="The end of the range.")] = None,
    series: Series = None,
    target: Annotated[str | None, typer.Option(metavar="ID", help="Only this target.")] = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Delete the rows that it wrote and the steps no longer give.")
    ] = False,
    resend: Annotated[
        bool, typer.Option("--resend", help="Also give a platform or an append what it has had.")
    ] = False,
    decline: Decline = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Give the history to the targets again, through today's steps. No source is asked."""
    from core.operations.moments import optional_moment
    from core.operations.running.replays import plan_replay

    workspace = workspace_of(context)
    if decline:
        return _decline(context, name, "replay", target, as_json)
    start, end = (optional_moment(workspace, text) for text in (since, until))
    planned = plan_replay(workspace, name, start, end, series or (), target, prune, resend)
    return carry_out(workspace, planned, yes, as_json)


@commands.command()
def reread(
    context: typer.Context,
    name: PipelineName,
    since: Since = None,
    decline: Decline = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Read again all that the sources still have, with today's settings, and mend the history and the targets.

    A source that is asked by time goes back to the first time that is kept, or to --from.

    It counts the rows that it could not read again, and keeps as rejects those that a new time displaces. A
    target that appends is left as it is.
    """
    from core.operations.moments import optional_moment
    from core.operations.running.replays import plan_reread

    workspace = workspace_of(context)
    if decline:
        return _decline(context, name, "reread", None, as_json)
    planned = plan_reread(workspace, name, optional_moment(workspace, since))
    return carry_out(workspace, planned, yes, as_json)


def _decline(context: typer.Context, name: str, action: str, step: str | None, as_json: bool) -> None:
    from core.operations.offers import decline_offers

    declined = decline_offers(workspace_of(context), name, action, step)
    if as_json:
        return print_json(declined)
    return say(f"The old rows of {listed([offer.step for offer in declined])} stay as they are.")
