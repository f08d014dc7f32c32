"""Text for the screen. Outside text passes through here, so it is never markup or a control code."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate

from rich.table import Table as Grid
from rich.text import Text

from console.tui.theme import ACCENT, BAD, MUTED
from console.wording import look, one_line, plain

_FOLDERS = re.compile(r"(?<![\w:/.])/(?:[^\s/]+/){2,}(?=[^\s/]+/[^\s/])")


def without_folders(message: str) -> str:
    """A long path keeps only its last two parts, as it would push the rest of a message out of one line."""
    return _FOLDERS.sub("…/", message)


def line(value: object, tone: str = "") -> Text:
    return Text.styled(one_line(str(value)), tone)


def paragraph(value: str, tone: str = "") -> Text:
    """Text that keeps its line breaks."""
    return Text.styled(plain(value), tone)


def muted(value: object) -> Text:
    return line(value, MUTED)


def joined(parts: Iterable[Text | str], separator: str = "  ") -> Text:
    """The parts that are not empty, side by side."""
    return Text(separator).join(part if isinstance(part, Text) else line(part) for part in parts if part)


def fitting(parts: Sequence[Text], room: int, separator: str = "  ") -> Text:
    """As many of the first parts as fit on one line."""
    ends = accumulate(part.cell_len + len(separator) for part in parts)
    return joined(
        (part for part, end in zip(parts, ends, strict=True) if end - len(separator) <= room), separator
    )


def stacked(*parts: Text | str) -> Text:
    return joined(parts, "\n")


def badge(status: str, words: str | None = None) -> Text:
    """A status as its sign and its name, or other words, in its colour."""
    sign, tone = look(status)
    return line(f"{sign} {status if words is None else words}", tone)


def number(value: int | None, tone: str = "") -> Text:
    """A count. Zeros recede, so that the eye finds the others."""
    if not value:
        return muted("–" if value is None else "0")
    return Text(f"{value:,}", tone)


def trouble(error: str, advice: Text | str) -> Text:
    """An error's first sentence, what to try, and only then its evidence, which may be long."""
    first, stop, evidence = error.partition(". ")
    advice = paragraph(f"Try: {advice}") if advice and isinstance(advice, str) else advice
    return stacked(paragraph(first + stop.strip(), BAD), advice, paragraph(evidence, MUTED))


def key_hint(key: str, meaning: str) -> Text:
    return Text.assemble((key, f"bold {ACCENT}"), " ", muted(meaning))


def facts(*pairs: tuple[str, Text | str | None]) -> Grid:
    """Labelled values in two columns. A label with no value is left out."""
    grid = Grid.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for label, value in pairs:
        if value:
            grid.add_row(muted(label), value if isinstance(value, Text) else paragraph(value))
    return grid
