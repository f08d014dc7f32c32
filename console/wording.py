"""How values read on a terminal, the same in the commands and in the console."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from core.operations.values import CheckTally

# C0 and C1 controls but for tab and line feed, line separators, direction overrides and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNITS = (("y", 365 * 86400), ("d", 86400), ("h", 3600), ("m", 60))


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
    """A length of time in its largest whole unit: 45s, 12m, 3h, 2d."""
    seconds = int(abs(span.total_seconds()))
    return next((f"{seconds // size}{unit}" for unit, size in _UNITS if seconds >= size), f"{seconds}s")


def relative(moment: datetime | None, now: datetime) -> str:
    """A time as seen from now: "12m ago" or "in 3h"."""
    if moment is None:
        return "-"
    return f"in {brief(moment - now)}" if moment > now else f"{brief(now - moment)} ago"


def exact(moment: datetime | None, zone: tzinfo = UTC) -> str:
    return "-" if moment is None else moment.astimezone(zone).strftime("%Y-%m-%d %H:%M:%S %Z")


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


def growth(before: int, after: int, fresh: "CheckTally", withdrawn: int) -> str:
    """What a run did to a dataset or a project."""
    checked = f", {fresh.passed:,} passed and {fresh.failed:,} failed" if fresh.passed or fresh.failed else ""
    gone = f", {withdrawn:,} withdrawn" if withdrawn else ""
    return f"{before:,} before, {after:,} after, {fresh.items:,} new or changed{checked}{gone}"
