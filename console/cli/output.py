"""All that commands print passes through here, so outside text is never markup or control codes."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

import typer

from console.wording import exact, look, one_line, plain

_GAP = "  "
_NARROWEST_WRAP = 24


class Styled(NamedTuple):
    text: str
    colour: str | None = None
    bold: bool = False


def badge(status: str) -> Styled:
    """A health or run status with its symbol and colour."""
    symbol, colour = look(status)
    return Styled(f"{symbol} {status}", colour)


def faint(text: str) -> Styled:
    return Styled(text, "bright_black")


def strong(text: str) -> Styled:
    return Styled(text, bold=True)


def say(*parts: str | Styled, err: bool = False) -> None:
    """Print the parts with spaces between. `err` is for notes that must stay out of piped output."""
    cells = (part if isinstance(part, Styled) else Styled(part) for part in parts)
    typer.echo(" ".join(_paint(plain(cell.text), cell) for cell in cells), err=err)


def print_lines(lines: Iterable[Sequence[tuple[str, str]]]) -> None:
    """Print lines of our own drawing, made of pieces that each have a colour."""
    for pieces in lines:
        typer.echo("".join(_paint(text, Styled(text, colour or None)) for text, colour in pieces).rstrip())


def warn(message: str) -> None:
    say(Styled("Note:", "yellow", bold=True), message, err=True)


def print_json(value: object) -> None:
    """Print one JSON value, made of dataclasses, models, times and plain values."""
    from pydantic_core import to_json

    encoded = to_json(
        value, indent=2, ensure_ascii=True, inf_nan_mode="null", timedelta_mode="float", bytes_mode="base64"
    )
    typer.echo(encoded.decode())


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "", zone: tzinfo = UTC
) -> None:
    """Print aligned columns, numbers to the right; or `empty` if there is no row."""
    body = list(rows)
    if not body:
        if empty:
            say(empty)
        return
    numeric = [all(map(_fits_number_column, column)) for column in zip(*body, strict=True)]
    _print_grid([[strong(one_line(header)) for header in headers], *body], numeric, zone)


def print_fields(fields: Mapping[str, object], zone: tzinfo = UTC) -> None:
    """Print labelled values, one a line, leaving out those that are None or empty."""
    rows = [(faint(label), value) for label, value in fields.items() if value not in (None, "")]
    _print_grid(rows, [False, False], zone)


def _print_grid(rows: Sequence[Sequence[object]], numeric: Sequence[bool], zone: tzinfo) -> None:
    from rich.cells import cell_len

    grid = [[_cell(value, zone) for value in row] for row in rows]
    widths = [max(cell_len(cell.text) for cell in column) for column in zip(*grid, strict=True)]
    indent = sum(widths[:-1]) + len(_GAP) * (len(widths) - 1)
    room = shutil.get_terminal_size().columns - indent if sys.stdout.isatty() else 0
    lines = []
    for row in grid:
        texts: list[str] = []
        for cell, width, right in zip(row, widths, numeric, strict=True):
            padding = " " * (width - cell_len(cell.text))
            text = _hang(cell.text, indent, room) if len(texts) == len(row) - 1 else cell.text
            texts.append(padding + _paint(text, cell) if right else _paint(text, cell) + padding)
        lines.append(_GAP.join(texts).rstrip())
    typer.echo("\n".join(lines))


def _hang(text: str, indent: int, room: int) -> str:
    """Wrap the last column within itself, if the terminal leaves it enough room."""
    if room < _NARROWEST_WRAP or len(text) <= room:
        return text
    return ("\n" + " " * indent).join(textwrap.wrap(text, room, break_on_hyphens=False))


def _fits_number_column(value: object) -> bool:
    return value is None or type(value) in (int, float)


def _cell(value: object, zone: tzinfo) -> Styled:
    match value:
        case Styled():
            return value._replace(text=one_line(value.text))
        case None:
            return faint("-")
        case bool():
            return Styled("yes" if value else "no")
        case int():
            return Styled(f"{value:,}")
        case datetime():
            return Styled(exact(value, zone))
        case _:
            return Styled(one_line(str(value)))


def _paint(text: str, cell: Styled) -> str:
    if not (text and (cell.colour or cell.bold)) or os.environ.get("NO_COLOR"):
        return text
    return typer.style(text, fg=cell.colour, bold=cell.bold or None)
