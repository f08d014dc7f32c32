"""The days on which a site is closed. They count neither as gaps nor as silence."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
NO_TIME, _DAY = timedelta(0), timedelta(days=1)
_LONGEST_CLOSURE = timedelta(days=3660)


@lru_cache(maxsize=64)
def _holidays(place: str) -> Container[date]:
    import holidays

    country, _, region = place.partition("-")
    try:
        return holidays.country_holidays(country, subdiv=region or None)
    except NotImplementedError:
        regions = holidays.list_supported_countries().get(country)
        if regions:
            raise ValueError(f"{country} has no region {region}; choose from {', '.join(regions)}") from None
        raise ValueError(
            f"no holidays are known for {place}; write a code such as US, DE-BY or GB-ENG"
        ) from None


def _known_place(place: str) -> str:
    _holidays(place := place.strip().upper())
    return place


@lru_cache(maxsize=1024)
def _ends_of(dates: str) -> tuple[date, date]:
    try:
        first, *last = map(date.fromisoformat, re.split(r"\s*(?:to|\.\.|/)\s*", dates.strip(), maxsplit=1))
    except ValueError:
        raise ValueError(f"{dates!r} is not such as 2026-12-24, or 2026-12-24 to 2027-01-03") from None
    if last and not NO_TIME <= last[0] - first <= _LONGEST_CLOSURE:
        raise ValueError("the last day comes after the first, and within ten years")
    return first, last[0] if last else first


def _valid_dates(dates: str) -> str:
    _ends_of(dates)
    return dates


def _weekdays(value: object) -> object:
    if not isinstance(value, list | tuple):
        return value
    days = {str(day).strip().lower()[:3] for day in value}
    if not days < set(WEEKDAYS):
        raise ValueError("write true, or some days of the week, such as [fri, sat]")
    return tuple(day for day in WEEKDAYS if day in days)


def _as_texts(value: object) -> object:
    return tuple(map(str, value if isinstance(value, list | tuple) else [value]))


class Closed(BaseModel):
    """Whole days, in the workspace's time zone."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    weekends: Annotated[bool | tuple[str, ...], BeforeValidator(_weekdays)] = Field(
        False, description="Saturdays and Sundays, or a list of days such as [fri, sat]."
    )
    holidays: Annotated[str, AfterValidator(_known_place)] | None = Field(
        None, description="The public holidays of a country or a region, such as US, DE-BY or GB-ENG."
    )
    dates: Annotated[
        tuple[Annotated[str, AfterValidator(_valid_dates)], ...],
        BeforeValidator(_as_texts, json_schema_input_type=str | list[str]),
    ] = Field((), description="Days such as 2026-12-24, or 2026-12-24 to 2027-01-03 with both ends.")


@dataclass(frozen=True)
class Calendar:
    """A closed day runs from midnight to midnight in `zone`, however long that is."""

    zone: tzinfo = UTC
    weekdays: tuple[str, ...] = ()
    holidays: str | None = None
    dates: tuple[str, ...] = ()

    def closures(self, start: datetime, end: datetime) -> Iterator[tuple[datetime, datetime]]:
        """The part of each closed day that lies between two moments."""
        if not (self.weekdays or self.holidays or self.dates):
            return
        day = start.astimezone(self.zone).date()
        while (begins := max(_midnight(day, self.zone), start)) < end:
            if self._is_closed(day):
                yield begins, min(_midnight(day + _DAY, self.zone), end)
            day += _DAY

    def closed_time(self, start: datetime, end: datetime) -> timedelta:
        closures = self.closures(start.astimezone(UTC), end.astimezone(UTC))
        return sum((ends - begins for begins, ends in closures), NO_TIME)

    def after(self, start: datetime, limit: timedelta) -> datetime:
        """The first moment at which the site has been open for `limit` since `start`."""
        start = start.astimezone(UTC)
        deadline, day = start + limit, start.astimezone(self.zone).date()
        while (self.weekdays or self.holidays or self.dates) and _midnight(day, self.zone) < deadline:
            if self._is_closed(day):
                deadline += _midnight(day + _DAY, self.zone) - max(_midnight(day, self.zone), start)
            day += _DAY
        return deadline

    def _is_closed(self, day: date) -> bool:
        if WEEKDAYS[day.weekday()] in self.weekdays or (self.holidays and day in _holidays(self.holidays)):
            return True
        return any(first <= day <= last for first, last in map(_ends_of, self.dates))


@lru_cache(maxsize=1024)
def _midnight(day: date, zone: tzinfo) -> datetime:
    return datetime.combine(day, time(), zone).astimezone(UTC)
