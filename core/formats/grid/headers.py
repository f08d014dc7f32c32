"""Tells the row that names the columns from the titles above it and the units below it."""

import re
from collections.abc import Sequence
from itertools import takewhile

from core.formats.grid.cells import MOMENT, NUMBER, TEXT, TIME_WORD, is_unit
from core.formats.grid.rows import GridRow, Model
from core.formats.headings import split_heading
from core.formats.values.time_columns import TimePart, parts_named
from core.formats.values.zone_names import zone_in

_PROSE = {"the", "of", "and", "is", "are", "for", "from", "with", "to"}
_FAULT = re.compile(
    r"[<>#].*|.*\b(err(or)?|fail(ed)?|fault|bad|invalid|over|unknown|pending|tb[acd]|\d{1,3})\b.*", re.I
)


def looks_like_header(row: GridRow, model: Model) -> bool:
    """Whether words stand over most of the columns that hold numbers and times."""
    words = sum(row.kinds[column : column + 1] == TEXT for column in model.typed)
    return words * 2 > len(model.typed) and row.filled * 2 > model.filled and not row.has_values


def are_alike(header: GridRow, other: GridRow) -> bool:
    """Whether two headers are those of one table: most names are the same, but for units, serials and zones."""
    ours, theirs = ({_plain_name(name) for name in row.names if name} for row in (header, other))
    shared = len(ours & theirs)
    return shared >= 2 and shared * 2 > min(len(ours), len(theirs))


def _plain_name(name: str) -> str:
    return split_heading(name).name.replace(zone_in(name) or "", "").strip(",()[] ").casefold()


def choose_header(above: Sequence[GridRow], body: Sequence[GridRow], model: Model) -> GridRow | None:
    """The best row of names in the nearest block of lines that has one. `body` has the rows that fit."""
    for block in _blocks(above)[:2]:
        candidates = (row for row in block if _could_name(row, model) and not _is_stranded(row, above, model))
        if scores := {row: _score(row, model) for row in candidates}:
            # Of rows that are about as good, the first is safer: the rows under it are read or rejected.
            good_enough = max(scores.values()) - 0.08
            first, *later = [row for row, score in scores.items() if score >= good_enough]
            if later and names_time(later[-1], model) and _has_notes_under(first, later[-1], block):
                return later[-1]
            return first
    return body[0] if _names_date_parts(body[0]) or _has_numbers_for_names(body) else None


def _has_notes_under(row: GridRow, rival: GridRow, block: Sequence[GridRow]) -> bool:
    """`Datum,CD` in a preamble looks like a header, but units would follow a header, and not more notes."""
    between = (other for other in block if row.line < other.line < rival.line)
    return any(not _is_mostly_units(other.names) for other in between)


def rival_header(header: GridRow, rows: Sequence[GridRow], model: Model) -> GridRow | None:
    """Over two columns with no time, a title and its date have the shape of a header, and so has the next row."""
    rival, *body = [row for row in rows if row.line > header.line]
    if len(model.kinds.rstrip()) != 2 or MOMENT in model.kinds or len(body) < 2:
        return None
    if " ".join(header.names).islower() and not " ".join(rival.names).islower():
        return None  # No title is written in small letters over names that have capitals.
    are_names = rival.kinds.rstrip() == TEXT * 2 and not any(
        is_unit(cell) or _FAULT.fullmatch(cell) or not any(map(str.isalpha, cell)) for cell in rival.names
    )
    return rival if are_names and not rival.is_comment and all(map(model.fits, body[:-1])) else None


def skip_subheadings(rows: Sequence[GridRow], model: Model) -> GridRow | None:
    """The first of the rows under a header that does not describe the columns. It is data, sound or not."""
    unfit = list(takewhile(lambda row: not model.fits(row), rows))
    is_labelled_block = model.kinds[0] == MOMENT and len(unfit) > 2
    for row in unfit:
        if not (
            _is_subheading(row, model) or (is_labelled_block and _is_label(row.cells[0]) and row.filled > 1)
        ):
            return row
    return next(iter(rows[len(unfit) :]), None)


def _is_subheading(row: GridRow, model: Model) -> bool:
    cells = [cell for cell in row.cells if cell]
    if row.is_comment or not "".join(cells).strip("-=+_: ") or all(map(is_unit, cells)):
        return True
    if (len(cells) == 1 and row.cells[0]) or cells[0][0].isdigit():
        return False
    agree, clash = model.compare(row.kinds)
    has_words = any(kind == usual == TEXT for kind, usual in zip(row.kinds, model.kinds, strict=False))
    return not agree and clash > 0 and (not has_words or (clash > 1 and _is_mostly_units(cells)))


def _is_mostly_units(cells: Sequence[str]) -> bool:
    return sum(map(is_unit, cells)) * 2 >= len(cells)


def _is_label(cell: str) -> bool:
    return len(cell) > 3 and not any(map(str.isdigit, cell))


def _is_stranded(row: GridRow, above: Sequence[GridRow], model: Model) -> bool:
    """A sentence in a preamble may have as many words as the table has columns, but more notes follow it."""
    notes = sum(other.line > row.line and len(other.cells) != len(row.cells) for other in above[-50:])
    return notes > 1 and not names_time(row, model)


def names_time(row: GridRow, model: Model) -> bool:
    column = model.kinds.find(MOMENT)
    name = row.cells[column] if 0 <= column < len(row.cells) else ""
    if column < 0:
        return _names_date_parts(row)
    return bool(TIME_WORD.search(name)) and not name.startswith(("(", "[")) and not name.endswith(":")


def _names_date_parts(row: GridRow) -> bool:
    """Whether it starts as `YY MM DD` does. A line of units that does so comes second, and loses the tie."""
    return row.kinds[:6].count(TEXT) > 2 and {TimePart.YEAR, TimePart.MONTH, TimePart.DAY} <= set(
        parts_named(row.cells[:6])
    )


def _blocks(rows: Sequence[GridRow]) -> list[list[GridRow]]:
    """Runs of rows with no blank line in them, the nearest to the data first."""
    blocks: list[list[GridRow]] = []
    for row in rows:
        if not blocks or row.line > blocks[-1][-1].line + 1:
            blocks.append([])
        blocks[-1].append(row)
    return blocks[::-1]


def _could_name(row: GridRow, model: Model) -> bool:
    agree, clash = model.compare(row.kinds)
    is_wide = row.filled * 2 > model.filled or (model.filled == 2 and row.cells[0] == "")
    is_setting = any(
        cell.endswith((":", "=")) for cell in row.cells[: 3 if row.is_comment else 2]
    ) and not row.cells[-1].endswith(":")
    is_setting = is_setting or "=" in row.cells or ":" in row.cells
    return is_wide and not is_setting and (clash > agree or names_time(row, model) or not (agree or clash))


def _score(row: GridRow, model: Model) -> float:
    """About 1 for a different name over each column, and more for the table's width and a name for its time."""
    names = {name: kind for name, kind in zip(row.cells, row.kinds, strict=True) if name}
    unit_worth = 0.3 if _is_mostly_units(list(names)) and len(names) > 2 else 0.9
    worth = sum(unit_worth if is_unit(name) else _worth(name, kind) for name, kind in names.items())
    if row.cells[0] == "":
        worth += 0.3
    score = worth / max(len(model.kinds.rstrip()), row.used)
    if len(row.cells) == len(model.kinds):
        score += 0.3
    if names_time(row, model):
        score += 0.5
    return score


def _worth(name: str, kind: str) -> float:
    if kind != TEXT or sum(map(str.isdigit, name)) * 2 > len(name):
        return 0.3
    if name in _PROSE or name.endswith(","):
        return 0.3
    return 0.6 if ":" in name or "=" in name else 1


def _has_numbers_for_names(body: Sequence[GridRow]) -> bool:
    """Years or wavelengths in a header have the shape of data, but they are whole and in order."""
    first = body[0]
    columns = [column for column, kind in enumerate(first.kinds) if kind == NUMBER]
    if MOMENT in first.kinds or not columns or not all(first.cells[column].isdecimal() for column in columns):
        return False
    numbers = [int(first.cells[column]) for column in columns]
    if sorted(set(numbers)) not in (numbers, numbers[::-1]):
        return False
    is_labelled = first.kinds[0] == TEXT
    if all(1800 < number < 2200 for number in numbers):
        return len(numbers) > 1 or is_labelled
    below = [cell for row in body[1:4] for cell in row.cells[columns[0] : columns[-1] + 1]]
    return is_labelled and len(numbers) > 2 and bool(below) and not any(map(str.isdecimal, below))
