"""Commands that start from a data file: see what is in it, and get a pipeline for it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from console.cli.options import Json, workspace_of
from console.cli.output import faint, print_fields, print_json, print_table, say, warn
from core.errors import RequestError

if TYPE_CHECKING:
    from core.operations.authoring.files import TimeSummary

commands = typer.Typer()

File = Annotated[
    Path,
    typer.Argument(metavar="FILE", help="A file of data, or a folder or pattern of them."),
]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="A setting of read_files, its value in YAML. May be repeated."
    ),
]
Limit = Annotated[int, typer.Option(min=0, metavar="N", help="How many rows to show; 0 for all.")]
_SHOWN_LABELS = ("station", "serial_number")
_MORE_FILES = {"allow_extra_args": True}


@commands.command(context_settings=_MORE_FILES)
def peek(
    context: typer.Context, file: File, settings: Settings = None, limit: Limit = 20, as_json: Json = False
) -> None:
    """Show how a file is read: its layout, labels, times, columns, units and first rows."""
    from core.operations.authoring import files
    from core.templates import as_text

    found = files.peek(workspace_of(context), _only(file, context), _parse(settings), limit or None)
    if as_json:
        print_json(found)
        return
    layout = {
        key.replace("_", " "): _in_words(value) for key, value in found.layout.items() if key != "time_zone"
    }
    labels = {key.replace("_", " "): found.labels[key] for key in _SHOWN_LABELS if key in found.labels}
    print_fields(
        {"format": found.format, **layout, **labels, **_times(found.times), "rows": f"{found.row_count:,}"}
    )
    say()
    print_table(
        ["COLUMN", "TYPE", "UNIT", "MISSING"],
        [(each.name, faint(each.type), each.unit or "", f"{each.missing:,}") for each in found.columns],
    )
    say()
    names = [column.name for column in found.columns]
    cells = ([row.get(name) for name in names] for row in found.rows)
    print_table(names, ([None if cell is None else as_text(cell)[:60] for cell in row] for row in cells))
    for reject in found.rejects:
        warn(f"Line {reject.line} would be rejected: {reject.reason}.")
    if found.rejected > len(found.rejects):
        warn(f"So would {found.rejected - len(found.rejects):,} more.")
    for note in found.notes:
        warn(note)


@commands.command(context_settings=_MORE_FILES)
def new(context: typer.Context, file: File, settings: Settings = None) -> None:
    """Print a pipeline that loads a file into SQLite. Save it, adjust it and apply it.

    It chooses `time`, `series`, `split_units` and `missing` from the rows, and lists in comments what to
    check. Words such as ERR and runs of nines such as -999 count as missing; other suspects, such as -6999,
    get a comment. If no time and series tell the rows apart, it appends them. It replaces the table only for
    a single file that lists things by name and has no time. Of a folder or a quoted pattern, it samples the
    newest file.
    """
    from core.operations.authoring.documents import write_yaml
    from core.operations.authoring.files import propose_pipeline

    proposal = propose_pipeline(workspace_of(context), _only(file, context), _parse(settings))
    for note in proposal.notes:
        say(f"# {' '.join(note.split())}")
    say(write_yaml(proposal.pipeline).rstrip("\n"))


def _times(times: "TimeSummary | None") -> dict[str, str]:
    if times is None:
        return {}
    first, last = (end.replace(tzinfo=None).isoformat(" ") for end in (times.first, times.last))
    return {
        "time zone": f"{times.zone}, from {times.zone_source}" if times.zone else "stated in the rows",
        "first time": f"{times.first_written}  =  {first} UTC",
        "last time": f"{times.last_written}  =  {last} UTC",
        "interval": times.interval or "none",
    }


def _only(file: Path, context: typer.Context) -> Path:
    if context.args:
        raise RequestError(
            f"Name one file, folder or pattern, not {len(context.args) + 1}.",
            "Put a pattern in quotes, as in 'incoming/*.csv', or the shell turns it into many names.",
        )
    return file


def _parse(settings: list[str] | None) -> dict[str, Any]:
    from core.operations.authoring.documents import read_value

    parsed = {}
    for setting in settings or ():
        key, equals, text = setting.partition("=")
        if not equals:
            raise RequestError(f"--set {setting} has no value.", "Write KEY=VALUE, such as time=TIMESTAMP.")
        # A delimiter, a decimal mark or a time's pattern is plainly meant as text, though YAML would need quotes.
        is_plain = (len(text) == 1 and not text.isdigit()) or text.startswith(("%", "#"))
        parsed[key.strip()] = text if is_plain else read_value(text, f"the value of {key}")
    return parsed


def _in_words(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(value)
    return "none" if value is None else str(value)
