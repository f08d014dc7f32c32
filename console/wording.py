"""How values read on a terminal, the same in the commands and in the console."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from core.operations.values import CheckTally

# C0 and C1 controls but for tab and line feed, line separators, direction overrides and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNITS = (("y", 365 * 86400), ("d", 86400), ("h", 3600), ("m", 60))
_MEASURED_DIGITS = 12


class Look(NamedTuple):
    symbol: str
    colour: str


# Every status of a pipeline, a sensor and a run has a symbol, so that it still stands out with no colour.
LOOKS = {
    "alarm": Look("▲", "red"),
    "errored": Look("✗", "red"),
    "behind": Look("↓", "red"),
    "stale": Look("!", "yellow"),
    "hung": Look("∞", "yellow"),
    "silent": Look("~", "magenta"),
    "degraded": Look("◐", "yellow"),
    "blocked": Look("⊘", "yellow"),
    "new": Look("○", "cyan"),
    "healthy": Look("✓", "green"),
    "paused": Look("=", "bright_black"),
    "critical": Look("▲", "red"),
    "warning": Look("△", "yellow"),
    "failing": Look("✗", "red"),
    "stuck": Look("=", "yellow"),
    "late": Look("…", "yellow"),
    "no result": Look("?", "yellow"),
    "ok": Look("✓", "green"),
    "held": Look("⊘", "yellow"),
    "refused": Look("✗", "red"),
    "expired": Look("✗", "red"),
    "expiring": Look("!", "yellow"),
    "working": Look("✓", "green"),
    "untested": Look("○", "cyan"),
    "queued": Look("…", "cyan"),
    "running": Look("▶", "cyan"),
    "succeeded": Look("✓", "green"),
    "failed": Look("✗", "red"),
    "stopped": Look("■", "yellow"),
    "interrupted": Look("!", "red"),
}


def look(status: str) -> Look:
    return LOOKS.get(status, Look("-", "bright_black"))


def plain(text: str) -> str:
    """Spell out control codes, so that outside text cannot steer the terminal."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return plain(text).replace("\n", " ").replace("\t", " ")


def brief(span: timedelta) -> str:
    """A length of time in one unit, to the nearest: 45s, 12m, 90m, 3h, 36h, 2d."""
    seconds = abs(span.total_seconds())
    for unit, size in _UNITS:
        count = seconds / size
        # One and a half hours are neither 1h nor 2h.
        if count >= 1.95 or 0.99 <= count < 1.05 or (unit == "m" and count >= 1):
            return f"{count:.0f}{unit}"
    return f"{int(seconds)}s"


def relative(moment: datetime | None, now: datetime) -> str:
    """A time as seen from now: "12m ago" or "in 3h"."""
    if moment is None:
        return "-"
    if abs(moment - now) < timedelta(seconds=1):
        return "now"
    return f"in {brief(moment - now)}" if moment > now else f"{brief(now - moment)} ago"


def exact(moment: datetime | None, zone: tzinfo = UTC) -> str:
    return "-" if moment is None else moment.astimezone(zone).strftime("%Y-%m-%d %H:%M:%S %Z")


def local(moment: datetime, zone: tzinfo) -> str:
    """A time in data. It keeps its fractions of a second, and names its zone if it has one."""
    if moment.tzinfo is None:
        return moment.isoformat(" ")
    there = moment.astimezone(zone)
    return f"{there.replace(tzinfo=None).isoformat(' ')} {there:%Z}"


def rounded(number: float) -> str:
    """Without the noise of arithmetic. What was typed or measured, such as a coordinate, keeps its digits."""
    if float(f"{number:.{_MEASURED_DIGITS}g}") == number:
        return str(number)
    return f"{number:.3f}" if 1000 <= abs(number) < 1e15 else f"{number:.7g}"


def backlog(waiting: int, since: datetime, now: datetime) -> str:
    return f"{size(waiting)} waiting; the oldest came {relative(since, now)}"


def size(count: int) -> str:
    from humanize import naturalsize  # Most commands do without it.

    return naturalsize(count)


def took(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if seconds < 60:
        return f"{seconds:.2f}s"
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def growth(before: int, after: int, fresh: "CheckTally", withdrawn: int, copies: int = 0) -> str:
    """What a run did to a dataset or a project."""
    checked = f", {fresh.passed:,} passed and {fresh.failed:,} failed" if fresh.passed or fresh.failed else ""
    gone = f", {withdrawn:,} withdrawn" if withdrawn else ""
    same = f", {copies:,} left out as identical to others" if copies else ""
    return f"{before:,} before, {after:,} after, {fresh.items:,} new or changed{checked}{gone}{same}"
