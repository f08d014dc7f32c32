"""A row of cells, and the model of a table's rows that it may or may not fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from core.formats.grid.cells import EMPTY, MOMENT, NUMBER, TEXT, TYPED, kinds_of


def used_width(cells: Sequence[str]) -> int:
    """How many cells there are without the empty ones at the end."""
    used = len(cells)
    while used and not cells[used - 1]:
        used -= 1
    return used


class GridRow:
    def __init__(self, line: int, cells: list[str]) -> None:
        self.line, self.cells = line, cells
        self.kinds = kinds_of(cells)
        self.used = used_width(cells)
        self.filled = len(cells) - cells.count("")
        self.is_comment = cells[0].startswith(("#", "//"))
        typed = self.kinds.count(NUMBER) + self.kinds.count(MOMENT)
        is_reading = MOMENT in self.kinds and NUMBER in self.kinds
        self.weight = (self.filled + typed) * (3 if is_reading else 1)
        """How much the row looks like data."""

    @property
    def has_values(self) -> bool:
        """Whether any cell is a number or a time."""
        return NUMBER in self.kinds or MOMENT in self.kinds

    @property
    def names(self) -> list[str]:
        """The cells as a header, which may be written as a comment."""
        first, *rest = self.cells[: self.used]
        return [first.removeprefix("# ").removeprefix("// "), *rest]


@dataclass(frozen=True)
class Model:
    kinds: str
    """The usual kind of each column's cells."""
    used: int = 0
    """How many columns hold anything."""

    @cached_property
    def typed(self) -> list[int]:
        return [column for column, kind in enumerate(self.kinds) if kind in TYPED]

    @cached_property
    def filled(self) -> int:
        return len(self.kinds) - self.kinds.count(EMPTY)

    @property
    def is_strict(self) -> bool:
        """Whether a row of nothing but words is surely not data."""
        return len(self.typed) > 1

    def compare(self, kinds: str) -> tuple[int, int]:
        """How many of the typed columns hold their kind of cell, and how many another kind."""
        found = [(kinds[column], self.kinds[column]) for column in self.typed if column < len(kinds)]
        agree = sum(kind == usual for kind, usual in found)
        return agree, sum(kind != EMPTY for kind, _ in found) - agree

    def fits(self, row: GridRow) -> bool:
        if (column := self.kinds.find(MOMENT)) >= 0:
            return row.kinds[column : column + 1] == MOMENT
        agree, clash = (len(self.typed), 0) if row.kinds == self.kinds else self.compare(row.kinds)
        return agree > 0 and agree >= clash

    def spans(self, row: GridRow, width: int) -> bool:
        """Whether a row is as wide as the table, give or take separators at its end."""
        return len(row.cells) == width or len(self.kinds.rstrip()) <= row.used <= width

    def completed_by(self, kinds: str) -> "Model":
        """Learn about columns that the commonest rows leave empty, from other rows of the same table."""
        agree, clash = self.compare(kinds)
        if clash or (self.typed and not agree) or (not self.typed and kinds.strip(EMPTY + TEXT) == ""):
            return self
        return Model(
            "".join(new if old == EMPTY else old for old, new in zip(self.kinds, kinds, strict=True))
        )
