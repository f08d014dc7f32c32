"""A table's columns, and how they share its width."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, Generic, TypeVar

from rich.text import Text

from console.tui.text import line

Row = TypeVar("Row")

GAP = 2
SQUEEZED = 12
WIDEST = 40


@dataclass(frozen=True)
class Column(Generic[Row]):
    title: str
    cell: Callable[[Row], Text | str]
    """A string is outside text. A Text is drawn as it is, and may have several lines."""
    right: bool = False
    most: int = WIDEST
    """Longer cells are cut. With less than the default, they are cut further to make a table fit."""
    fills: bool = False
    """Takes the width that the others leave."""
    needs: int = 0
    """Left out of a table narrower than this."""
    under: float = inf
    """Left out of a table as wide as this."""
    order: Callable[[Row], Any] | None = None

    def lines(self, row: Row) -> list[Text]:
        cell = self.cell(row)
        if isinstance(cell, str):
            return [line(cell)]
        return list(cell.split(allow_blank=True)) if "\n" in cell.plain else [cell]

    def natural_width(self, rows: Sequence[Row]) -> int:
        widths = (text.cell_len for row in rows for text in self.lines(row))
        title = line(f"{self.title}▾" if self.order else self.title)
        return min(self.most, max([title.cell_len, *widths]))


def share(columns: Sequence[Column[Row]], natural: Sequence[int], room: int) -> list[tuple[Column[Row], int]]:
    """The columns to draw, with their widths. Without one that fills, they may overflow and scroll."""
    kept = [
        (column, width)
        for column, width in zip(columns, natural, strict=True)
        if column.needs <= room < column.under
    ]
    if not any(column.fills for column, _ in kept):
        return kept
    spare = room - sum(GAP + (SQUEEZED if column.fills else width) for column, width in kept)
    for place, (column, width) in enumerate(kept):
        if spare < 0 and column.most < WIDEST and width > SQUEEZED:
            cut = min(-spare, width - SQUEEZED)
            kept[place], spare = (column, width - cut), spare + cut
    return [(column, SQUEEZED + max(0, spare) if column.fills else width) for column, width in kept]


def fitted(text: Text, width: int, right: bool) -> Text:
    """The text cut or padded to a width, followed by the gap between columns."""
    cell = Text.assemble(text)
    cell.truncate(width, overflow="ellipsis")
    spare = width - cell.cell_len
    cell.pad_left(spare if right else 0)
    cell.pad_right(GAP if right else spare + GAP)
    return cell
