"""What a step usually gives, as learned from the runs that a target has taken."""

from dataclasses import dataclass, field
from statistics import median_high
from typing import Any

from core.clock import DAY
from core.tables.census import FEWEST_MISSED, Census, has_collapsed

_RUNS_KEPT = 5
_FALLS_OF_A_HABIT = 2
_FALL_REMEMBERED = 100 * DAY
"""Long enough for two falls that come once a month."""
_SHORT_LIST = 20
"""A list with fewer rows that was empty of late may well be so again."""
_MOSTLY = 0.5
"""A column that is usually less full, such as a discount, may well be empty."""


@dataclass(frozen=True)
class UsualCount:
    """A number of rows, or the share of them that fill a column. `scale` turns it into a count."""

    recent: tuple[float, ...] = ()
    falls: tuple[tuple[int, float], ...] = ()
    """When it last collapsed and was published all the same, and to what."""

    @property
    def usual(self) -> float:
        return median_high(self.recent) if self.recent else 0

    @property
    def comes_and_goes(self) -> bool:
        return self.usual < _SHORT_LIST and 0 in self.recent

    def is_collapse(self, count: int, scale: float, now: int, fewest_missed: int = FEWEST_MISSED) -> bool:
        """It is none if it has been as low twice of late, as a list is that empties every weekend."""
        alike = [
            at
            for at, low in self.falls
            if now - at < _FALL_REMEMBERED and not has_collapsed(count, low * scale)
        ]
        return has_collapsed(count, self.usual * scale, fewest_missed) and len(alike) < _FALLS_OF_A_HABIT

    def after(self, count: int, scale: int, now: int, fewest_missed: int) -> "UsualCount":
        """A collapse that is published is the usual from then on."""
        value = round(count / scale, 3)
        if has_collapsed(count, self.usual * scale, fewest_missed):
            return UsualCount((value,), (*self.falls, (now, value))[-_FALLS_OF_A_HABIT:])
        return UsualCount((*self.recent, value)[-_RUNS_KEPT:], self.falls)

    @classmethod
    def load(cls, stored: list[Any]) -> "UsualCount":
        return cls(tuple(stored[0]), tuple(map(tuple, stored[1])))

    def dump(self) -> list[Any]:
        return [list(self.recent), list(map(list, self.falls))]


@dataclass(frozen=True)
class Usual:
    settings: str = ""
    """A digest of the settings of the step and of those before it. Other settings give other rows."""
    rows: UsualCount = field(default_factory=UsualCount)
    columns: dict[str, UsualCount] = field(default_factory=dict)

    @property
    def full_columns(self) -> dict[str, UsualCount]:
        return {name: level for name, level in self.columns.items() if level.usual >= _MOSTLY}

    def after(self, census: Census, settings: str, now: int, fewest_rows: int, fewest_values: int) -> "Usual":
        rows = self.rows.after(census.rows, 1, now, fewest_rows)
        if not census.rows:
            return Usual(settings, rows, self.columns)
        columns = {
            name: self.columns.get(name, UsualCount()).after(filled, census.rows, now, fewest_values)
            for name, filled in census.filled.items()
        }
        return Usual(settings, rows, columns)

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "Usual":
        columns = {name: UsualCount.load(level) for name, level in stored["columns"].items()}
        return cls(stored["settings"], UsualCount.load(stored["rows"]), columns)

    def dump(self) -> dict[str, Any]:
        columns = {name: level.dump() for name, level in self.columns.items()}
        return {"settings": self.settings, "rows": self.rows.dump(), "columns": columns}
