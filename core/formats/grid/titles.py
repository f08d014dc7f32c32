"""Finds the columns' units, and the names that a file gives them outside its header line."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from core.formats.grid.cells import MOMENT, is_unit
from core.formats.grid.layout import Layout
from core.formats.grid.rows import GridRow
from core.formats.headings import split_heading
from core.formats.notes import Notes

_NUMBERED = re.compile(
    r"\W*(?P<word>(?:col(?:umn)?|name|field|var(?:iable)?)[.\s]*)?(?P<number>\d+)\s*[.:=)\t-]\s*"
    r"(?P<text>(?(word)\w|[^\W\d]).*)",
    re.I,
)
_LISTED = re.compile(r"\W*(?:layout|fields|columns|column names|variables)\s*[:=(\t](?P<names>[^)|]+)", re.I)
_UNIT_NOTE = re.compile(r"units?[\s:=]+(?P<unit>[^\t]+)", re.I)
_NO_UNITS = ("", "-", "#", "\\#", "ts", "rn", "none", "unitless")
_RDB_FORMAT = re.compile(r"\d+[sdn]")


def titles_of(layout: Layout, notes: Notes) -> dict[str, str]:
    """Better headings for a table that has none, or in which some are empty or repeat."""
    if layout.header is None:
        found = _numbered(notes, len(layout.names)) or _listed(notes, len(layout.names))
        return dict(zip(layout.names, found, strict=False))
    written = layout.header.names
    counts = Counter(written)
    rows, columns = _header_rows(layout, layout.header), range(len(written))
    if not any(name and counts[name] > 1 for name in written):
        # A cell that is merged downwards has its text in the upper row.
        upper = [row for row in rows if row.line == layout.header.line - 1]
        return {
            layout.names[c]: row.cells[c] for row in upper for c in columns if row.cells[c] and not written[c]
        }
    for row in rows:
        groups = _filled_rightwards(row.cells[: len(written)])
        titles = {}
        for c in columns:
            is_time = layout.model.kinds[c : c + 1] == MOMENT
            if (groups[c] and not is_time) if written[c] else row.cells[c]:
                titles[layout.names[c]] = _joined(groups[c], written[c])
        headings = [titles.get(layout.names[c], written[c]) for c in columns if written[c]]
        if len(set(headings)) == len(headings):
            return titles
    return {}


def _header_rows(layout: Layout, header: GridRow) -> list[GridRow]:
    """The rows of words next to the header, which may be part of it. The top one comes first."""
    near = (row for row in layout.above if 0 < abs(row.line - header.line) <= 2 and row.filled > 1)
    words = (row for row in near if len(row.cells) >= header.used and not row.has_values)
    return [row for row in words if _unit_share(row) < 0.5]


def _filled_rightwards(cells: Sequence[str]) -> list[str]:
    """A merged cell has its text in the first of its columns."""
    if any(cell and cell == after for cell, after in pairwise(cells)):
        return list(cells)  # A row that repeats its words merges no cells.
    filled = [cells[0]]
    for cell in cells[1:]:
        filled.append(cell or filled[-1])
    return filled


def _joined(group: str, name: str) -> str:
    return f"{group} [{name.strip('[]()')}]" if is_unit(name) else f"{group} {name}".strip()


def _numbered(notes: Notes, width: int) -> list[str]:
    """From lines such as `Col. 2: Wind speed (m/s)` or `name 1 = prdM: Pressure [db]`."""
    texts: dict[int, str] = {}
    for found in filter(None, map(_NUMBERED.match, notes.lines)):
        texts.setdefault(int(found["number"]), found["text"].replace("\t", " ").strip())
    if sorted(texts) not in (list(range(width)), list(range(1, width + 1))):
        return []
    titles = []
    for _, text in sorted(texts.items()):
        name, unit = re.split(r": |\| ", text)[0], split_heading(text).unit
        titles.append(f"{name} [{unit}]" if unit and name != text else name)
    return titles


def _listed(notes: Notes, width: int) -> list[str]:
    """From a line such as `fields = timestamp TA RH` or `LAYOUT(timestamp,value)`."""
    for found in filter(None, map(_LISTED.match, notes.lines)):
        for separator in (r"[,;\t]", r"\s+"):
            names = [name.strip() for name in re.split(separator, found["names"].strip())]
            if len(names) == width and all(names):
                return names
    return []


def units_of(layout: Layout, notes: Notes, are_aligned: bool) -> dict[str, str]:
    """`are_aligned` is false where cells are split at spaces, so that one that is empty shifts the others."""
    header, units = layout.header, {}
    for name, *following in zip(notes.lines, notes.lines[1:], [*notes.lines[2:], ""], strict=False):
        if name in layout.names and (found := _UNIT_NOTE.match(following[0]) or _stacked(following)):
            units[name] = found["unit"]
    under = [row for row in layout.above if header and row.line > header.line]
    under = [row for row in under if are_aligned or (header and len(row.cells) == len(header.cells))]
    if under:
        row = under[0] if layout.station else max(under, key=_unit_share)
        if layout.station or _unit_share(row) >= 0.3:
            units |= dict(zip(layout.names, map(_unbracketed, row.cells), strict=False))
    return {
        name: unit for name, unit in units.items() if unit.lower() not in _NO_UNITS and not unit.isdecimal()
    }


def _stacked(lines: Sequence[str]) -> re.Match[str] | None:
    """A line `Unit`, with the unit on the next."""
    return _UNIT_NOTE.match(" ".join(lines)) if lines[0].lower() == "unit" else None


def _unit_share(row: GridRow) -> float:
    units = [cell for cell in row.cells if is_unit(cell) or split_heading(f"x ({cell})").unit]
    return sum(not _RDB_FORMAT.fullmatch(unit) for unit in units) / max(row.filled, 1)


def _unbracketed(cell: str) -> str:
    return cell[1:-1].strip() if cell[:1] + cell[-1:] in ("[]", "()") else cell
