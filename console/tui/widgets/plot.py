"""Bar plots made of block characters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions
from rich.text import Text

from console.tui.text import line, muted
from console.tui.theme import MUTED

WIDEST_BAR = 2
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
        top = max(value for value, _ in bars)
        pitch = min(WIDEST_BAR + 1, options.max_width // len(bars))
        yield Text.assemble(
            muted(self.title), "  last ", line(self.label(bars[-1][0])), muted(f"  most {self.label(top)}")
        )
        # Even a zero gets the thinnest bar, so that every run has its place on the baseline.
        heights = [max(1, round(8 * self.height * value / (top or 1))) for value, _ in bars]
        for level in reversed(range(self.height)):
            row = Text(no_wrap=True)
            for height, (_, tone) in zip(heights, bars, strict=True):
                row.append(
                    (_EIGHTHS[max(0, min(8, height - 8 * level))] * max(1, pitch - 1)).ljust(pitch), tone
                )
            yield row


def bar(done: float, total: float, width: int, tone: str) -> Text:
    """How far along something is, as a line that fills from the left."""
    filled = min(width, round(width * done / total)) if total else 0
    return Text.assemble(("━" * filled, tone), ("─" * (width - filled), MUTED))
