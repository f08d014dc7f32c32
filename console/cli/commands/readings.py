"""The commands that look at sensors' values: `readings`, `plot`, `report` and `flag`."""

import shutil
from datetime import timedelta
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from console.cli.options import Json, workspace_of
from console.cli.output import badge, faint, print_json, print_lines, print_table, say, strong
from console.wording import exact
from core.errors import NotFound
from core.words import counted

if TYPE_CHECKING:
    from core.operations.sensors.reports import SensorReport

commands = typer.Typer()
flag = typer.Typer()
commands.add_typer(flag, name="flag", help="Flag a sensor's readings by hand.", no_args_is_help=True)

SensorName = Annotated[str, typer.Argument(metavar="SENSOR", help="As `readings` lists it.")]
Pattern = Annotated[str | None, typer.Argument(metavar="[PATTERN]", help="A name, with * and ? if you like.")]
Pipeline = Annotated[str | None, typer.Option(metavar="NAME", help="Only this pipeline's sensors.")]
Step = Annotated[str | None, typer.Option(metavar="ID", help="For a name that two steps have.")]
_SINCE = typer.Option("--from", metavar="TIME", help="Such as 2026-03-01, or 7d for seven days ago.")
_UNTIL = typer.Option("--to", metavar="TIME", help="The end, which is left out.")
_NO_SENSORS = "No sensors yet. A source with a `time` has them once it has run."
_NONE_DUE = "No sensor has readings that are due in that time."
_REPORT_HEADINGS = "SENSOR EXPECTED RECEIVED VALID % GAPS LONGEST LOWEST HIGHEST UNIT ALARMS PIPELINE"
_PLOTTED = timedelta(days=7)


@commands.command()
def readings(
    context: typer.Context,
    pattern: Pattern = None,
    since: Annotated[str | None, _SINCE] = None,
    until: Annotated[str | None, _UNTIL] = None,
    pipeline: Pipeline = None,
    step: Step = None,
    as_json: Json = False,
) -> None:
    """List each sensor's latest value, worst first; or with --from, one sensor's readings."""
    from core.operations.moments import optional_moment
    from core.operations.sensors.listing import find_sensor, list_sensors

    workspace = workspace_of(context)
    if since or until:
        from core.operations.sensors.readings import list_readings

        sensor = find_sensor(workspace, pattern or "*", pipeline, step)
        found = list_readings(
            workspace, sensor, optional_moment(workspace, since), optional_moment(workspace, until)
        )
        if as_json:
            return print_json(found)
        rows = [
            (each.time, _number(each.value), each.unit or "", _number(each.raw), each.flag, each.note or "")
            for each in found
        ]
        headings = ["TIME", "VALUE", "UNIT", "RAW", "FLAG", "NOTE"]
        return print_table(headings, rows, "No readings in that time.", workspace.timezone)
    sensors = [each for each in list_sensors(workspace, pattern, pipeline) if step in (None, each.step)]
    if as_json:
        return print_json(sensors)
    return print_table(
        ["STATE", "SENSOR", "VALUE", "UNIT", "TIME", "PIPELINE"],
        [
            (badge(each.state), each.sensor, _number(each.value), each.unit, each.time, each.pipeline)
            for each in sensors
        ],
        f"No sensor matches {pattern}." if pattern else _NO_SENSORS,
        workspace.timezone,
    )


@commands.command()
def plot(
    context: typer.Context,
    name: SensorName,
    since: Annotated[str | None, _SINCE] = None,
    until: Annotated[str | None, _UNTIL] = None,
    other: Annotated[
        str | None, typer.Option("--with", metavar="SENSOR", help="A second one, over it.")
    ] = None,
    raw: Annotated[bool, typer.Option("--raw", help="The readings before calibration.")] = False,
    pipeline: Pipeline = None,
    step: Step = None,
) -> None:
    """Draw a sensor's readings; by default those of its last seven days."""
    from console import chart
    from core.operations.moments import optional_moment
    from core.operations.sensors.listing import find_sensor, in_words
    from core.operations.sensors.readings import read_curves

    workspace, size = workspace_of(context), shutil.get_terminal_size()
    sensors = [find_sensor(workspace, name, pipeline, step)]
    sensors += [find_sensor(workspace, other, pipeline)] if other else []
    start = optional_moment(workspace, since)
    now = workspace.clock.now()
    end = optional_moment(workspace, until) or sensors[0].end_of_chart(
        now, now - start if start else _PLOTTED
    )
    end = now if start and not until and end <= start else end
    width = chart.dots_across(max(size.columns, 40), bool(other))
    curve, *overlay = read_curves(workspace, sensors, start or end - _PLOTTED, end, width, raw)
    zone = workspace.timezone
    titles = (f"{each.sensor.sensor} ({each.units_in_words})" for each in [curve, *overlay])
    say(
        strong(", and at the right ".join(titles)), faint(f"{exact(curve.since, zone)} to {exact(end, zone)}")
    )
    print_lines(chart.draw(curve, min(max(size.lines - 4, 8), 20), zone, overlay[0] if overlay else None))
    for unit, alike in groupby(curve.strokes, key=lambda each: each.unit):
        strokes = list(alike)
        low, high = min(each.low for each in strokes), max(each.high for each in strokes)
        count = counted(sum(each.count for each in strokes), "reading")
        last = in_words(strokes[-1].last, unit)
        say(faint(f"{count}, from {in_words(low)} to {in_words(high, unit)}; the last is {last}"))


@commands.command()
def report(
    context: typer.Context,
    since: Annotated[str, _SINCE],
    pattern: Pattern = None,
    until: Annotated[str, _UNTIL] = "now",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="A .csv or .xlsx file.")
    ] = None,
    pipeline: Pipeline = None,
    as_json: Json = False,
) -> None:
    """Give each sensor's expected, received and valid readings, its gaps, its extremes and its alarms.

    A sensor whose unit changed in the register has a line for each unit. Nothing is due from a retired logger
    after its last reading.
    """
    from core.operations.moments import parse_moment
    from core.operations.sensors.reports import make_report, save_report

    workspace = workspace_of(context)
    found = make_report(
        workspace, parse_moment(workspace, since), parse_moment(workspace, until), pattern, pipeline
    )
    if output:
        if not found:
            raise NotFound(_NONE_DUE, "`pipedeck readings` lists them.")
        save_report(workspace, found, output)
        sensors = {(each.pipeline, each.step, each.sensor) for each in found}
        say(f"Wrote the report on {counted(len(sensors), 'sensor')} to {output}.", err=True)
    if as_json:
        print_json(found)
    elif not output:
        print_table(_REPORT_HEADINGS.split(), map(_report_row, found), _NONE_DUE)


def _report_row(each: "SensorReport") -> list[object]:
    counts = [each.expected, each.received, each.valid, each.valid_percent]
    gaps = [len(each.gaps), each.longest_gap_in_words]
    extremes = [_number(each.lowest), _number(each.highest), each.unit]
    return [each.sensor, *counts, *gaps, *extremes, each.alarms, each.pipeline]


@flag.command("add")
def add(
    context: typer.Context,
    name: SensorName,
    since: Annotated[str, _SINCE],
    until: Annotated[str, _UNTIL],
    note: Annotated[str, typer.Option(metavar="TEXT", help="Why. It goes to the targets with the flag.")],
    word: Annotated[str, typer.Option("--as", metavar="FLAG", help="bad, suspect or good.")] = "bad",
    pipeline: Pipeline = None,
    step: Step = None,
) -> None:
    """Flag a period, in place of what the tests say of it."""
    from core.operations.moments import parse_moment, require_order
    from core.operations.sensors.flagging import flag_period, what_follows
    from core.operations.sensors.listing import find_sensor

    workspace = workspace_of(context)
    sensor = find_sensor(workspace, name, pipeline, step)
    start, end = parse_moment(workspace, since), parse_moment(workspace, until)
    require_order(start, end)
    flagged = flag_period(workspace, sensor, start, end - timedelta(microseconds=1), note, word)
    say(f"Flagged {sensor.sensor} as {word}, in period {flagged.id}. {what_follows(sensor)}")


@flag.command("list")
def list_(context: typer.Context, as_json: Json = False) -> None:
    """List the periods that were flagged by hand."""
    from core.operations.sensors.flagging import list_flagged

    workspace = workspace_of(context)
    found = list_flagged(workspace)
    if as_json:
        return print_json(found)
    rows = [(each.id, each.sensor, each.since, each.until, each.word, each.note) for each in found]
    return print_table(
        ["ID", "SENSOR", "FROM", "THROUGH", "AS", "NOTE"],
        rows,
        "Nothing is flagged by hand.",
        workspace.timezone,
    )


@flag.command("remove")
def remove(
    context: typer.Context,
    flag_id: Annotated[int, typer.Argument(metavar="ID", help="As `flag list` has it.")],
) -> None:
    """Give a period back to the tests."""
    from core.operations.sensors.flagging import remove_flag

    gone = remove_flag(workspace_of(context), flag_id)
    say(
        f"Removed period {gone.id} of {gone.sensor}. The next run of {gone.pipeline} flags those readings anew."
    )


def _number(value: float | None) -> float | None:
    """Without the last digits of a calculation."""
    if value is None:
        return None
    return int(value) if value.is_integer() and abs(value) < 1e15 else float(f"{value:.7g}")
