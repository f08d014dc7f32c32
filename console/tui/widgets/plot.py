"""Bar plots made of block characters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from rich.console import Console, ConsoleOptions
from rich.text import Text

from console.tui.text import joined, muted
from console.tui.theme import MUTED

TIMES_THE_USUAL = 3
"""Taller bars are cut, or one first load would flatten all the runs after it."""
_EIGHTHS = " ▁▂▃▄▅▆▇█"


@dataclass(frozen=True)
class Plot:
    """Values with their tones, oldest first. It shows as many of the latest as fit."""

    title: str
    bars: Sequence[tuple[float, str]]
    label: Callable[[float], str]
    height: int = 4

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        bars = self.bars[-options.max_width :]
        most, usual = max(value for value, _ in bars), median([value for value, _ in bars if value] or [1])
        top = min(most, TIMES_THE_USUAL * usual) or 1
        gap = " " if 2 * len(bars) <= options.max_width else ""
        yield joined(
            [muted(self.title), f"last {self.label(bars[-1][0])}", muted(f"most {self.label(most)}")]
        )
        for level in reversed(range(self.height)):
            row = Text(no_wrap=True)
            for value, tone in bars:
                row.append(self._piece(value / top, level) + gap, tone)
            yield row

    def _piece(self, share: float, level: int) -> str:
        if share > 1 and level == self.height - 1:
            return "▲"
        eighths = max(1, round(8 * self.height * share))  # Even a zero has its place on the baseline.
        return _EIGHTHS[max(0, min(8, eighths - 8 * level))]


def bar(done: float, total: float, width: int, tone: str) -> Text:
    """How far along something is, as a line that fills from the left."""
    filled = min(width, int(width * done / total)) if total else 0
    return Text.assemble(("━" * filled, tone), ("─" * (width - filled), MUTED))
