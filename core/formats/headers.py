"""Tells the row that names the columns from the titles above it and the units below it."""

from collections.abc import Sequence

from core.formats.cells import EMPTY, MOMENT, NUMBER, TEXT, TIME_WORD, is_unit
from core.formats.rows import Model, Row


def looks_like_header(row: Row, model: Model) -> bool:
    """Whether words stand over most of the columns that hold numbers and times."""
    words = sum(row.kinds[column : column + 1] == TEXT for column in model.typed)
    return (
        words * 2 > len(model.typed) and row.filled * 2 > model.filled and not row.kinds.strip(EMPTY + TEXT)
    )


def choose_header(above: Sequence[Row], first: Row, model: Model) -> Row | None:
    """The best row of names in the nearest block of lines that has one."""
    for block in _blocks(above)[:2]:
        scores = {row: _score(row, model) for row in block if _could_name(row, model)}
        if not scores:
            continue
        best = max(scores.values())
        if MOMENT in model.kinds:
            return next(row for row in reversed(scores) if scores[row] == best)
        # With no time to tell data by, the earlier row is safer: the rows under it are then read or rejected.
        return next(row for row in scores if scores[row] >= best - 0.15)
    return first if _names_years(first) else None


def is_subheading(row: Row, model: Model) -> bool:
    """Whether a row between the header and the first sound row describes the columns. If not, it is data."""
    cells = [cell for cell in row.cells if cell]
    if row.is_comment or not "".join(cells).strip("-=+_: ") or all(map(is_unit, cells)):
        return True
    if (column := model.kinds.find(MOMENT)) >= 0:
        label = "".join(row.cells[column : column + 1])
        if label and len(cells) == 1:
            return False
        return not any(map(str.isdigit, label[:4])) and (
            NUMBER not in row.kinds or (column == 0 and _is_label(label))
        )
    agree, clash = model.compare(row.kinds)
    has_words = any(kind == usual == TEXT for kind, usual in zip(row.kinds, model.kinds, strict=False))
    units = sum(map(is_unit, cells))
    return not agree and clash > 0 and (not has_words or (clash > 1 and units * 2 >= len(cells)))


def _is_label(cell: str) -> bool:
    return len(cell) > 3 and not any(map(str.isdigit, cell)) and not cell.isupper()


def _blocks(rows: Sequence[Row]) -> list[list[Row]]:
    """Runs of rows with no blank line in them, the nearest to the data first."""
    blocks: list[list[Row]] = []
    for row in rows:
        if not blocks or row.line > blocks[-1][-1].line + 1:
            blocks.append([])
        blocks[-1].append(row)
    return blocks[::-1]


def _could_name(row: Row, model: Model) -> bool:
    agree, clash = model.compare(row.kinds)
    is_wide = row.filled * 2 > model.filled or (model.filled == 2 and row.cells[0] == "")
    is_setting = row.cells[0].endswith((":", "=")) and not row.cells[-1].endswith(":")
    names_time = MOMENT in model.kinds and TIME_WORD.search(
        "".join(row.cells[model.kinds.index(MOMENT) :][:1])
    )
    return is_wide and not is_setting and (clash > agree or bool(names_time) or not (agree or clash))


def _score(row: Row, model: Model) -> float:
    """About 1 for a different name over each column."""
    width = max(len(model.kinds.rstrip()), row.used)
    names = dict(zip(row.cells, row.kinds, strict=True))
    score = sum(_worth(name, kind) for name, kind in names.items() if name) + 0.7 * (row.cells[0] == "")
    score = score / width + 0.3 * (len(row.cells) == len(model.kinds))
    column = model.kinds.find(MOMENT)
    over_time = row.cells[column] if 0 <= column < len(row.cells) else ""
    return score + 0.5 * bool(TIME_WORD.search(over_time) and not is_unit(over_time))


def _worth(name: str, kind: str) -> float:
    if kind != TEXT or is_unit(name) or sum(map(str.isdigit, name)) * 2 > len(name):
        return 0.3
    return 0.6 if ":" in name or "=" in name else 1


def _names_years(row: Row) -> bool:
    """A header such as `Country, 2023, 2024` has the shape of its own rows."""
    years = [cell for cell, kind in zip(row.cells, row.kinds, strict=True) if kind == NUMBER]
    in_order = sorted(set(years)) in (years, years[::-1])
    are_years = all(len(year) == 4 and year.isdigit() and "1800" < year < "2200" for year in years)
    return (
        in_order
        and are_years
        and (len(years) > 1 or (TEXT in row.kinds and row.kinds.rstrip()[-1] == NUMBER))
    )
