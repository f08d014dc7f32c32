"""Gathers what the rows above a table say about it. Text files and sheets share it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from core.formats.grid.cells import MOMENT
from core.formats.grid.layout import STATION_COLUMNS, Layout
from core.formats.grid.titles import titles_of, units_of
from core.formats.headings import split_heading
from core.formats.notes import SERIAL, Notes, notes_in_rows
from core.formats.raw import Hints, StatedZone
from core.formats.values.zone_names import with_literal_meaning, zone_in


@dataclass(frozen=True)
class Description:
    hints: Hints
    labels: dict[str, str]


def describe(layout: Layout, glue: str = "\t", elsewhere: Sequence[str] = ()) -> Description:
    """`glue` is a space where spaces separate the cells. `elsewhere` has the notes of other sheets."""
    header = layout.header
    preamble = [row.cells for row in layout.above if not header or row.line < header.line]
    if layout.station:
        preamble = []  # The first line of a TOA5 file has fixed fields, and no notes.
    notes = Notes([*notes_in_rows(preamble, glue).lines, *elsewhere])
    units, labels = units_of(layout, notes, are_aligned=glue != " "), dict(notes.labels)
    missing_in: dict[str, list[str]] = {}
    if layout.station:
        labels = station_labels(layout)
    if layout.is_ames:
        units, missing_in = _ames(layout)
    if serial := next(filter(None, (split_heading(name).serial for name in layout.names)), None):
        labels.setdefault(SERIAL, serial)
    hints = Hints(
        zone=_zone_under_header(layout) or notes.zone,
        start=next(iter(notes.starts), None),
        titles=titles_of(layout, notes),
        units=notes.unit_of_value(layout.names) | units,
        missing=notes.missing,
        missing_in=missing_in,
        perhaps_missing=notes.perhaps_missing,
    )
    return Description(hints, labels)


def station_labels(layout: Layout) -> dict[str, str]:
    return dict(zip(STATION_COLUMNS, layout.station, strict=True)) | {SERIAL: layout.above[0].cells[3]}


def _zone_under_header(layout: Layout) -> StatedZone | None:
    """Where other columns have their units, the time's may have its zone."""
    columns = [column for column, kind in enumerate(layout.model.kinds) if kind == MOMENT][:2]
    for row in layout.above:
        if layout.header and row.line > layout.header.line:
            for cell in (row.cells[column] for column in columns if column < len(row.cells)):
                if text := zone_in(cell):
                    return StatedZone(with_literal_meaning(text), "the line under the header")
    return None


def _ames(layout: Layout) -> tuple[dict[str, str], dict[str, list[str]]]:
    """NASA Ames and ICARTT files give the date, the scales, the missing values and the units on fixed lines."""
    lines = {row.line: " ".join(row.cells) for row in layout.above}
    date, scales, missing = (re.split(r"[\s,]+", lines.get(line, "").strip()) for line in (7, 11, 12))
    units = {}
    for line, name, scale in zip(range(13, layout.first_line), layout.names[1:], scales, strict=False):
        if unit := split_heading(lines.get(line, "")).unit:
            units[name] = unit if re.fullmatch(r"1(\.0*)?", scale) else f"{scale} {unit}"
    if re.search(r"\bsec|\bs\b|_utc", lines.get(9, ""), re.I):
        units[layout.names[0]] = f"seconds since {'-'.join(date[:3])} 00:00 UTC"
    return units, {name: [mark] for name, mark in zip(layout.names[1:], missing, strict=False)}
