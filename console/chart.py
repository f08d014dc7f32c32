"""Draws a sensor's readings in braille dots, the same for `plot` and for the console."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from itertools import groupby

from console.wording import look
from core.operations.sensors.curves import Curve, Stroke
from core.operations.sensors.listing import in_words

Line = list[tuple[str, str]]
"""Pieces of text, each with the name of its colour."""

AXIS = 10
"""The width of the values at the left, with their line."""
ACROSS, DOWN = 2, 4
"""The dots of one cell."""
_BITS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))
_BLANK = 0x2800
_FAINT, _OWN, _OTHER = "bright_black", "cyan", "magenta"
_FLAG_SIGNS = {3: ("?", "yellow"), 4: ("x", "red")}
_EIGHTHS = "▁▂▃▄▅▆▇█"
_MINUTES = (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720)
_DAYS = (1, 2, 7, 14)
_LABEL_ROOM = 10


@dataclass(frozen=True)
class _Scale:
    low: float
    high: float
    rows: int

    @classmethod
    def of(cls, curve: Curve, limits: Sequence[float], rows: int) -> "_Scale":
        """A limit is brought into view unless that would flatten the curve."""
        low, high = min(each.low for each in curve.strokes), max(each.high for each in curve.strokes)
        reach = 4 * (high - low) or abs(high) / 2
        shown = [low, high, *(limit for limit in limits if low - reach <= limit <= high + reach)]
        low, high = min(shown), max(shown)
        if low == high:
            low, high = low - (abs(low) / 100 or 1), high + (abs(high) / 100 or 1)
        return cls(low, high, rows)

    def dot(self, value: float) -> int:
        """Counted from the top."""
        return round((self.high / 2 - value / 2) / (self.high / 2 - self.low / 2) * (self.rows * DOWN - 1))

    def labels(self) -> dict[int, str]:
        """Round values, by row."""
        rough = (self.high / 2 - self.low / 2) / max(self.rows // 3, 2) * 2
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * times for times in (1, 2, 5, 10) if power * times >= rough * 0.8)
        values = [
            count * step for count in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        ]
        if len(values) < 2:
            places = 2 - math.floor(math.log10(step))
            return {self.dot(end) // DOWN: _short(round(end, places)) for end in (self.low, self.high)}
        return {self.dot(value) // DOWN: _short(value) for value in values}


def dots_across(width: int, has_overlay: bool = False) -> int:
    """How many columns of readings a chart of this many cells has."""
    return ACROSS * max(width - AXIS * (2 if has_overlay else 1), 1)


def draw(
    curve: Curve, height: int, zone: tzinfo, overlay: Curve | None = None, cursors: Sequence[int] = ()
) -> list[Line]:
    """The last two lines are the axis of time, with a sign under flagged readings, and its labels."""
    cells, rows = curve.width // ACROSS, max(height - 2, 2)
    grid = [[(" ", "")] * cells for _ in range(rows)]
    left: dict[int, str] = {}
    right: dict[int, str] = {}
    for place in cursors:
        for row in grid:
            row[place // ACROSS] = ("│", "blue")
    if curve.strokes:
        limits = [] if curve.is_raw else list(curve.sensor.limits)
        scale = _Scale.of(curve, [limit for _, limit in limits], rows)
        left = scale.labels()
        for level, limit in (each for each in limits if scale.low <= each[1] <= scale.high):
            row_number = scale.dot(limit) // DOWN
            _draw_limit(grid[row_number], level)
            left = {at: text for at, text in left.items() if text != _short(limit)} | {
                row_number: _short(limit)
            }
    if overlay and overlay.strokes:
        other = _Scale.of(overlay, [], rows)
        right = other.labels()
        _draw_dots(grid, _dotted(overlay, other), _OTHER)
    if curve.strokes:
        _draw_dots(grid, _dots(curve, scale), _OWN)
    else:
        words = "no readings in this time"[:cells]
        grid[rows // 2][(cells - len(words)) // 2 : (cells + len(words)) // 2] = [
            (each, _FAINT) for each in words
        ]
    lines = []
    for number, row in enumerate(grid):
        axis = (f"{left.get(number, ''):>{AXIS - 1}}{'┤' if number in left else '│'}", _FAINT)
        end = [(f"├{right[number]}" if number in right else "│", _OTHER)] if overlay else []
        lines.append([axis, *_runs(row), *end])
    return [*lines, *_time_axis(curve, cells, zone)]


def sparkline(curve: Curve) -> str:
    """A cell for each column, at whichever of its ends lies further from the middle. A dot is a gap."""
    if not curve.strokes:
        return "·" * curve.width
    low, high = min(each.low for each in curve.strokes), max(each.high for each in curve.strokes)
    middle = sorted(each.last for each in curve.strokes)[len(curve.strokes) // 2]
    cells = ["·"] * curve.width
    for each in curve.strokes:
        value = max(each.low, each.high, key=lambda end: abs(end - middle))
        cells[each.place] = _EIGHTHS[
            round((value / 2 - low / 2) / (high / 2 - low / 2) * 7) if high > low else 3
        ]
    return "".join(cells)


def stroke_in_words(stroke: Stroke, zone: tzinfo) -> str:
    first, last = (time.astimezone(zone) for time in (stroke.first_time, stroke.last_time))
    when = f"{first:%a %Y-%m-%d %H:%M}{f':{first:%S}' if first.second else ''}"
    if stroke.count > 1:
        when += f" to {last:%H:%M}" if last.date() == first.date() else f" to {last:%m-%d %H:%M}"
    values = in_words(stroke.high, stroke.unit)
    if stroke.low != stroke.high:
        values = f"{in_words(stroke.low)} to {values}"
    flag = {3: "suspect", 4: "failed"}.get(stroke.flag or 0)
    return "  ".join(filter(None, [when, values, ": ".join(filter(None, [flag, stroke.note]))]))


def _short(value: float) -> str:
    return next(text for digits in (7, 6, 5, 4, 3, 2, 1) if len(text := f"{value + 0:.{digits}g}") < AXIS)


def _draw_limit(row: list[tuple[str, str]], level: str) -> None:
    tone = look(level).colour
    for at, character in enumerate(f"┄ {level} ".ljust(len(row), "┄")[: len(row)]):
        if row[at][0] != "│":
            row[at] = (character, tone)


def _dots(curve: Curve, scale: _Scale) -> Iterator[tuple[int, int]]:
    previous = None
    for stroke in curve.strokes:
        yield from ((stroke.place, y) for y in range(scale.dot(stroke.high), scale.dot(stroke.low) + 1))
        if previous and stroke.is_joined:
            x, y = previous.place, scale.dot(previous.last)
            across, down = stroke.place - x, scale.dot(stroke.first) - y
            steps = max(across, abs(down))
            yield from ((x + round(across * at / steps), y + round(down * at / steps)) for at in range(steps))
        previous = stroke


def _dotted(curve: Curve, scale: _Scale) -> Iterator[tuple[int, int]]:
    """Every other cell, so that it can be told from the first curve without colour."""
    return ((x, y) for x, y in _dots(curve, scale) if x // ACROSS % 2 == 0 or len(curve.strokes) < 8)


def _draw_dots(grid: list[list[tuple[str, str]]], dots: Iterator[tuple[int, int]], tone: str) -> None:
    bits: dict[tuple[int, int], int] = {}
    for x, y in dots:
        cell = y // DOWN, x // ACROSS
        bits[cell] = bits.get(cell, 0) | _BITS[x % ACROSS][y % DOWN]
    for (row, column), pattern in bits.items():
        grid[row][column] = (chr(_BLANK | pattern), tone)


def _runs(cells: Sequence[tuple[str, str]]) -> Line:
    return [
        ("".join(text for text, _ in run), tone) for tone, run in groupby(cells, key=lambda cell: cell[1])
    ]


def _time_axis(curve: Curve, cells: int, zone: tzinfo) -> list[Line]:
    axis, labels = [("─", _FAINT)] * cells, ""
    for time, label in _ticks(curve.since.astimezone(zone), curve.until.astimezone(zone), cells):
        at = int((time - curve.since) / (curve.until - curve.since) * cells)
        if len(labels) <= at <= cells - len(label):
            axis[at], labels = ("┬", _FAINT), f"{labels.ljust(at)}{label} "
    for stroke in sorted((each for each in curve.strokes if each.flag), key=lambda each: each.flag or 0):
        axis[stroke.place // ACROSS] = _FLAG_SIGNS[stroke.flag or 0]
    return [[(f"{'└':>{AXIS}}", _FAINT), *_runs(axis)], [(" " * AXIS + labels.rstrip(), _FAINT)]]


def _ticks(since: datetime, until: datetime, cells: int) -> Iterator[tuple[datetime, str]]:
    """Round times in the local calendar, with room for their labels."""
    least = (until - since) * _LABEL_ROOM / cells
    midnight = since.replace(hour=0, minute=0, second=0, microsecond=0)
    steps = [*(timedelta(minutes=count) for count in _MINUTES), *(timedelta(days=count) for count in _DAYS)]
    if step := next((step for step in steps if step >= least), None):
        first = midnight + step * ((since - midnight) // step)
        for time in (first + count * step for count in range((until - first) // step + 1)):
            if time >= since:
                yield time, f"{time:%H:%M}" if time.hour or time.minute else f"{time:%b} {time.day}"
        return
    months = next((count for count in (1, 2, 3, 6) if 30 * count >= least.days), 12 * (least.days // 365 + 1))
    for number in range(since.year * 12 + since.month, until.year * 12 + until.month):
        if number % months == 0:
            time = midnight.replace(year=number // 12, month=number % 12 + 1, day=1)
            yield time, f"{time:%Y}" if time.month == 1 else f"{time:%b}"
