"""Histories drawn as one character for each run or each stretch of time."""

from collections.abc import Sequence
from statistics import median

from rich.text import Text

from console.tui.text import joined, muted
from console.tui.theme import BAD, BUSY, GOOD, MUTED, WARN
from core.operations.values import RunSummary

_RUNS = {"failed": ("✗", BAD), "interrupted": ("!", BAD), "stopped": ("□", WARN)}
_BROUGHT_ROWS, _BROUGHT_NONE = ("▪", GOOD), ("·", MUTED)
_FULL, _PART, _MISSING, _RECOVERED = ("■", GOOD), ("□", WARN), ("·", MUTED), ("r", BUSY)


def _legend(*entries: tuple[tuple[str, str], str]) -> Text:
    return joined(Text.assemble(sign, " ", muted(meaning)) for sign, meaning in entries)


RUN_LEGEND = _legend(
    (_BROUGHT_ROWS, "brought rows"), (_BROUGHT_NONE, "none"), *((sign, name) for name, sign in _RUNS.items())
)
COVERAGE_LEGEND = _legend((_FULL, "readings"), (_PART, "few"), (_MISSING, "none"), (_RECOVERED, "recovered"))


def run_strip(runs: Sequence[RunSummary], width: int) -> Text:
    """The latest is always at the right."""
    cells = [
        _RUNS.get(run.status) or (_BROUGHT_ROWS if run.had_rows else _BROUGHT_NONE) for run in runs[-width:]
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
        elif not total:
            strip.append(*_MISSING)
        else:
            strip.append(*(_FULL if 2 * total > usual or still_filling else _PART))
    return strip
