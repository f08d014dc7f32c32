"""`register …`: the spreadsheet that says what each sensor is."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from console.cli.options import Json, PipelineName, workspace_of
from console.cli.output import Styled, print_json, print_table, say
from core.errors import RequestError
from core.words import counted, listed

if TYPE_CHECKING:
    from core.operations.sensors.registers import TrialRow

commands = typer.Typer()
register = typer.Typer()
commands.add_typer(
    register, name="register", help="Draft and try a register of sensors.", no_args_is_help=True
)

Step = Annotated[str | None, typer.Option(metavar="ID", help="Which `sensors` step, if there are several.")]
_LISTED = 40
_HEADINGS = ("ROW", "SENSOR", "CHANNEL", "RAW", "VALUE", "INPUTS")


@register.command()
def draft(
    context: typer.Context,
    name: PipelineName,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="A new file instead.")
    ] = None,
    step: Step = None,
) -> None:
    """Add a row to the register for each channel that it lacks, and make it if there is none."""
    from core.operations.sensors.registers import draft_register

    say(draft_register(workspace_of(context), name, step, output).in_words)


@register.command()
def check(context: typer.Context, name: PipelineName, step: Step = None, as_json: Json = False) -> None:
    """Try each row on the latest readings. Exits with 1 for a mistake, or a current row that matches no channel.

    It takes inputs at the reading's time. Once the pipeline has read any channel, a row that holds now and
    matches none is a mistake too.
    """
    from core.operations.sensors.registers import check_register

    found = check_register(workspace_of(context), name, step)
    if as_json:
        print_json(found)
    else:
        print_table(_HEADINGS, map(_cells, found.rows))
        if found.unlisted:
            say(
                f"{counted(len(found.unlisted), 'channel')} not in the register:",
                listed(found.unlisted, _LISTED),
            )
        if found.unmatched:
            say(
                Styled("No channel matches:", "yellow" if found.passes else "red"),
                listed(found.unmatched, _LISTED),
            )
        for mistake in found.mistakes:
            say(Styled(f"✗ In {found.path.name},", "red"), mistake)
    raise typer.Exit(0 if found.passes else 1)


@register.command("try")
def try_(
    context: typer.Context,
    name: PipelineName,
    sensor: Annotated[str, typer.Argument(metavar="SENSOR", help="Its last row is used.")],
    values: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME=NUMBER]...", help="Such as raw=6749 temp=15.")
    ] = None,
    step: Step = None,
    as_json: Json = False,
) -> None:
    """Work out a sensor's value for readings that you give, as from its calibration sheet."""
    from core.operations.sensors.registers import try_sensor

    given = {}
    for pair in values or ():
        key, _, number = pair.partition("=")
        try:
            given[key] = float(number)
        except ValueError:
            raise RequestError(f"{pair} is not a name and a number.", "Write it as raw=6749.") from None
    found = try_sensor(workspace_of(context), name, sensor, given, step)
    if as_json:
        return print_json(found)
    return print_table(_HEADINGS, [_cells(found)])


def _cells(each: "TrialRow") -> tuple[object, ...]:
    return each.row, each.sensor, each.place, *each.in_words
