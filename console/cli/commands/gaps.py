"""The commands that look at a pipeline's series."""

import shlex
from typing import Annotated

import typer

from console.cli.options import Json, PipelineName, Series, workspace_of
from console.cli.output import badge, faint, print_json, print_table, say
from console.wording import brief, relative

commands = typer.Typer()


@commands.command()
def gaps(
    context: typer.Context,
    name: PipelineName,
    series: Series = None,
    since: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Only holes after this time.")
    ] = None,
    until: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="Only holes before this time.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the holes in each series and in each of its channels, measured against its own rhythm.

    A gap is a wait of more than one and a half times the series' median wait, found to the minute, in the 400
    days before the source's newest reading. With --to, the time since a series' last reading counts too. For
    several readings a minute, the counts of missing and late ones assume even spacing.
    """
    from core.operations.moments import optional_moment
    from core.operations.monitoring.sensors import list_gaps, list_series
    from core.operations.sensors.listing import list_sensors
    from core.operations.sensors.reports import list_channel_gaps

    workspace = workspace_of(context)
    start, end = (optional_moment(workspace, text) for text in (since, until))
    of_channels = list_channel_gaps(workspace, name, series or (), start, end)
    of_series = set(series or ()) - {each.sensor for each in list_sensors(workspace, pipeline=name)}
    holes = list_gaps(workspace, name, of_series, start, end) if of_series or not series else []
    found = [*holes, *of_channels]
    if as_json:
        print_json(found)
        return
    print_table(
        ["SERIES", "FROM", "TO", "LENGTH", "MISSING", "RHYTHM"],
        [
            (
                gap.sensor or gap.series or None,
                gap.since,
                gap.until,
                brief(gap.until - gap.since),
                gap.missing,
                brief(gap.rhythm),
            )
            for gap in found
        ],
        empty="No gaps." if list_series(workspace, name) else f"{name} has loaded no readings with a time.",
        zone=workspace.timezone,
    )
    if holes:
        first = holes[0]
        span = ["--from", f"{first.since:%Y-%m-%dT%H:%MZ}", "--to", f"{first.until:%Y-%m-%dT%H:%MZ}"]
        words = ["pipedeck", "backfill", name, *span, *(["--series", first.series] if first.series else [])]
        say(faint("To fill the first:"), shlex.join(words), err=True)


@commands.command()
def sensors(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A pipeline; by default all.")] = None,
    as_json: Json = False,
) -> None:
    """List each series with its last reading, the silent ones first."""
    from core.operations.monitoring.sensors import list_series

    workspace = workspace_of(context)
    found, now = list_series(workspace, name), workspace.clock.now()
    if as_json:
        print_json(found)
        return
    print_table(
        ["STATUS", "PIPELINE", "SERIES", "LAST READING", "LAST ARRIVAL"],
        [
            (
                badge("healthy" if one.state == "ok" else one.state),
                one.pipeline,
                one.series or None,
                one.last_reading,
                relative(one.arrived_at, now),
            )
            for one in found
        ],
        empty="No series yet. A source with a `time` has them once it has run.",
        zone=workspace.timezone,
    )
