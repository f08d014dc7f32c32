"""Decides the order of day, month and year from a whole column, or says that it cannot."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import DAY
from core.formats.raw import Values
from core.formats.values.numbers import count
from core.formats.values.time_parts import Parts, Times, assemble
from core.formats.values.time_patterns import ORDERS
from core.formats.values.zone_names import UnclearTimes


@dataclass(frozen=True)
class Clues:
    proven: str | None
    """The order that earlier rows proved, and the spellings that they proved it for: `mdy /12h /24h`."""
    spelling: str
    moments: int
    """How many different times the column has, at least."""

    @classmethod
    def of(cls, text: Values, proven: str | None) -> "Clues":
        """A date's separator and the kind of clock show which country's settings wrote it."""
        first = "".join(text.drop_null()[:1].to_pylist())
        spelling = "".join(re.findall(r"[-/.]", first)[:1])
        if ":" in first:
            spelling += "12h" if re.search(r"\d\s*[ap](\.? ?m)?\b", first, re.I) else "24h"
        return cls(proven, spelling, pc.count_distinct(text).as_py())

    @property
    def order(self) -> str | None:
        return self.proven and self.proven.split()[0]

    @property
    def is_spelled_as_before(self) -> bool:
        spellings = (self.proven or "").split()[1:]
        # Midnight may be written with no clock, so a separator alone agrees with either clock.
        agreeing = (known.startswith(self.spelling) or self.spelling.startswith(known) for known in spellings)
        return not spellings or any(agreeing)

    def proving(self, order: str) -> str:
        earlier = self.proven.split() if self.proven and order == self.order else [order]
        return " ".join(dict.fromkeys([*earlier, self.spelling])).strip()


def in_best_order(text: Values, parts: Parts, time_format: str | None, clues: Clues) -> Times:
    orders = [time_format.replace("iso", "ymd")] if time_format else ORDERS
    readings = {order: assemble(_ordered(parts, order)) for order in orders}
    fewest = min(times.wall.null_count for times in readings.values())
    best = {order: times for order, times in readings.items() if times.wall.null_count == fewest}
    if len(readings) > 1:
        _refuse_mixed_orders(text, readings, clues.order)
    first = next(iter(best.values()))
    if all(times.wall.equals(first.wall) for times in best.values()):
        is_proof = len(best) == 1 and not time_format and fewest < len(text)
        return replace(first, order=clues.proving(next(iter(best))) if is_proof else None)
    is_known = clues.order in best and clues.is_spelled_as_before
    order = clues.order if is_known else _likeliest(best, parts, clues.moments)
    if order is None:
        raise _two_readings(text, best)
    return replace(best[order], order=clues.proving(order))


def _ordered(parts: Parts, order: str) -> Parts:
    """A date that starts with four digits, or has its month's name, is the same in any order."""
    first, second, third = parts["first"], parts["second"], parts["third"]
    year_first = pc.match_substring_regex(first, r"^\d{4}")
    month_first = pc.utf8_is_alpha(first)
    if order == "ymd":
        is_short = pc.and_(pc.equal(pc.binary_length(first), 2), pc.equal(pc.binary_length(third), 2))
        year_first = pc.or_(year_first, is_short)
        third = pc.if_else(pc.or_(pc.or_(year_first, month_first), pc.utf8_is_alpha(second)), third, None)
    elif order == "mdy":
        month_first = pc.and_not(pc.invert(pc.utf8_is_alpha(second)), year_first)
    date = {
        "Y": pc.if_else(year_first, first, third),
        "m": pc.if_else(month_first, first, second),
        "d": pc.if_else(year_first, third, pc.if_else(month_first, second, first)),
    }
    return {**parts, **date}


def _refuse_mixed_orders(text: Values, readings: Mapping[str, Times], known_order: str | None) -> None:
    """One odd date is a reject. Several mean that the dates which fit both orders cannot be trusted."""
    valid = {order: pc.is_valid(readings[order].wall) for order in ("dmy", "mdy")}
    only = {"dmy": pc.and_not(valid["dmy"], valid["mdy"]), "mdy": pc.and_not(valid["mdy"], valid["dmy"])}
    counts = {order: count(mask) for order, mask in only.items()}
    if readings["ymd"].wall.null_count < min(readings[order].wall.null_count for order in valid):
        return
    are_mixed = min(counts.values()) > 1 or counts["dmy"] == counts["mdy"] > 0
    has_changed = known_order in counts and not counts[known_order] and any(counts.values())
    if are_mixed or has_changed:
        day, month = (text.filter(only[order])[0] if counts[order] else "earlier ones" for order in only)
        raise UnclearTimes(
            f"Some dates have the day first ({day}) and some the month ({month}).",
            "Read each kind of file in a step of its own, with `time_format` set to dmy or mdy.",
        )


def _likeliest(readings: Mapping[str, Times], parts: Parts, moments: int) -> str | None:
    """Only strong signs count: the way that dates with points are written, and a log that runs through midnight."""
    days = {order: sorted(set(_days(times.wall))) for order, times in readings.items()}
    spans = {order: found[-1] - found[0] for order, found in days.items()}
    if spans.get("ymd", 0) > 20 * min(spans.values()):
        del days["ymd"]
    looks_day_first = pc.all(pc.or_(pc.equal(parts["gap"], "."), pc.utf8_is_alpha(parts["second"]))).as_py()
    # Read with the day first, 26.07.14 and 26.07.15 would be a year apart.
    if "dmy" in days and looks_day_first and not spans["dmy"] > 20 * spans.get("ymd", spans["dmy"]):
        return "dmy"
    if len(days) == 1:
        return next(iter(days))
    daily = [
        order
        for order, found in days.items()
        if len(found) > 1 and all(b - a < 27 for a, b in pairwise(found))
    ]
    is_log = moments >= 2 * len(next(iter(days.values())))
    return daily[0] if len(daily) == 1 and is_log else None


def _days(wall: Values) -> list[int]:
    return list(pc.unique(pc.divide(pc.drop_null(wall).cast(pa.int64()), DAY)).to_pylist())


def _two_readings(text: Values, readings: Mapping[str, Times]) -> UnclearTimes:
    first, *others = (times.wall for times in readings.values())
    row = max(pc.index(pc.not_equal(first, other), True).as_py() for other in others)
    dates = {order: times.wall[row].as_py() for order, times in readings.items()}
    shown = {order: f"{date.day} {date:%B %Y}" for order, date in dates.items() if date}
    return UnclearTimes(
        f"{text[row].as_py()} could be {' or '.join(shown.values())}.",
        "Set `time_format` to " + " or ".join(f"{order} for {date}" for order, date in shown.items()) + ".",
    )
