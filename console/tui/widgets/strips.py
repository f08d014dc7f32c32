"""Histories drawn as one character for each run or each stretch of time."""

from collections.abc import Sequence
from statistics import median

from rich.text import Text

from console.tui.text import joined, muted
from console.tui.theme import BAD, BUSY, GOOD, MUTED, WARN
from core.health.records import RunSummary

_RUNS = {"failed": ("✗", BAD), "interrupted": ("!", BAD), "stopped": ("□", WARN)}
_BROUGHT_ROWS, _BROUGHT_NONE = ("▪", GOOD), ("·", MUTED)
_FULL, _PART, _MISSING, _RECOVERED = ("■", GOOD), ("□", WARN), ("·", MUTED), ("r", BUSY)


def _legend(*entries: tuple[tuple[str, str], str]) -> Text:
    return joined(Text.assemble(sign, " ", muted(meaning)) for sign, meaning in entries)


RUN_LEGEND = _legend(
    (_BROUGHT_ROWS, "brought rows"), (_BROUGHT_NONE, "none"), *((sign, name) for name, sign in _RUNS.items())
)
COVERAGE_LEGEND = _legend((_FULL, "readings"), (_PART, "few"), (_MISSING, "none"), (_RECOVERED, "recovered"))


def run_strip(marks: Sequence[RunSummary], width: int) -> Text:
    """The latest is always at the right."""
    cells = [
        _RUNS.get(mark.status) or (_BROUGHT_ROWS if mark.had_rows else _BROUGHT_NONE)
        for mark in marks[-width:]
    ]
    return Text.assemble(" " * (width - len(cells)), *cells)


def coverage_strip(readings: Sequence[int], recovered: Sequence[bool], hours_per_cell: int) -> Text:
    starts = range(0, len(readings), hours_per_cell)
    sums = [sum(readings[start : start + hours_per_cell]) for start in starts]
    strip, usual = Text(), median([total for total in sums if total] or [0])
    for start, total in zip(starts, sums, strict=True):
        still_filling = start == starts[-1]
        if any(recovered[start : start + hours_per_cell]):
            strip.append(*_RECOVERED)
        else:
            strip.append(*(_MISSING if not total else _FULL if 2 * total > usual or still_filling else _PART))
    return strip
