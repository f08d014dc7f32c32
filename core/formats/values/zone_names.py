"""Time zones as files and people write them: offsets, IANA and Windows names, and abbreviations."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache, lru_cache
from importlib.resources import files
from zoneinfo import ZoneInfo, available_timezones

import tzdata
from tzlocal.windows_tz import win_tz

from core.errors import PipedeckError, suggest
from core.formats.raw import StatedZone

WORKSPACE = "the workspace"

_UTC_OFFSET = re.compile(
    r"(?<![a-z])(?:UTC|GMT)(?![a-z])"
    r"(?:(?! ?\d+[ -]?min| ?(?:12|24)[ -]?h)"  # `UTC 12h` names a clock, and `UTC 10 min` an interval.
    r" ?(?P<sign>[-+−–])? ?(?P<hours>\d\d?(?:\.\d\d?)?)(?::?(?P<minutes>\d\d))?)?",
    re.I,
)
_BARE_OFFSET = re.compile(r"(?P<sign>[-+−–]) ?\d|\d\d?\.\d|\d\d?(:\d\d)?(?![\w:])")
_UNIVERSAL = re.compile(r"(coordinated )?universal time.*|greenwich mean time|ut|tu|z|zulu", re.I)
BESIDE_UTC = re.compile(r"\b(not( in)?|for|from|to|of|behind) (UTC|GMT)\b(?! ?[-+−–]|:)", re.I)
"""Words that say how the times differ from UTC, and name no zone."""
NO_SUMMER, WITH_SUMMER = " without daylight saving", " with daylight saving"
_NO_SUMMER = re.compile(r"\W+(no|without|not adjusted for) (dst|daylight|summer).*", re.I)
_SEASON = re.compile(r"(?:[A-Z][\w.]* ){1,4}(?:Standard|Daylight|Summer) Time")
_WITHIN_A_WORD = re.compile(r"(?<=[a-z])(?=UTC|GMT)|(?<=UTC|GMT)(?=[A-Z][a-z])")
_LOCAL_STANDARD = re.compile(r"lst|local standard( time)?.*", re.I)
_REGION = re.compile(r"[A-Za-z]+/[\w/+-]+|[A-Z]{3}\d[A-Z]{3}")
_WINDOWS_LABEL = re.compile(r"\((?:UTC|GMT)[^)]*\) *(?P<places>\w.*)")
"""As Windows lists zones: (UTC+01:00) Amsterdam, Berlin. The offset there holds only in winter."""
_SHORT = r"(?:[A-Z]{2,3}T|MSK|MES?Z|WIB|WITA)"
_ABBREVIATION = re.compile(rf"(?<![A-Za-z]){_SHORT}(?:/{_SHORT})?(?![A-Za-z])|(?<=_)[a-z]{{1,2}}[sde]t$")
_BRACKETED = re.compile(
    r"(?<=[(\[])((?!LT)[A-Z]{1,3}T|Z|TU|[-+]\d\d:?\d\d|(?i:zulu|[\w. ]+ (standard|daylight|summer) time))(?=[)\]])"
)
_GERMAN = {"MEZ": "CET", "MESZ": "CEST"}
_ALSO_WORDS = ("est", "west", "wet")
_YEAR = int(tzdata.IANA_VERSION[:4])


class UnclearTimes(PipedeckError):
    """The column can be read in more than one way."""


@dataclass(frozen=True)
class ZoneChoice:
    """Decides the zone of times that have no offset of their own."""

    usual: str
    """The workspace's zone."""
    named: str | None = None
    """The step's `timezone`."""
    stated: StatedZone | None = None

    def under(self, heading: str) -> "ZoneChoice":
        """A column's own heading outranks what the rest of the file says."""
        text = zone_in(heading)
        return replace(self, stated=StatedZone(with_literal_meaning(text), "the heading")) if text else self

    def settle(self) -> tuple[str, str]:
        """The zone, and where it came from."""
        stated, named = self.stated, self.named
        if stated and (stated.is_firm or not named):
            meanings = zones_meant(stated.text, named or self.usual)
            if len(meanings) != 1 and stated.is_firm and not named:
                raise _unclear(stated, meanings)
            # A logger may be told its region and still keep standard time, which only an offset can say.
            if len(meanings) == 1 and (_is_offset(meanings[0]) or not _is_offset(named or "")):
                return meanings[0], stated.place
        return (named, "the setting timezone") if named else (self.usual, WORKSPACE)


def _unclear(stated: StatedZone, meanings: tuple[str, ...]) -> UnclearTimes:
    doubt = f"could be {' or '.join(meanings)}" if meanings else "names no zone that pipedeck knows"
    return UnclearTimes(
        f"{stated.place} gives the time zone as {stated.text}, which {doubt}.",
        "Set `timezone` to a region such as America/Chicago, or to an offset such as '-06:00' if the clock "
        "keeps one all year.",
    )


def _is_offset(zone: str) -> bool:
    return zone == "UTC" or zone.startswith(("+", "-"))


def format_offset(minutes: int) -> str:
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


@lru_cache(1024)
def zone_in(text: str) -> str | None:
    """The part of a heading or a sentence that names a zone: PDT in `Date-Time (PDT)`."""
    if (found := _UTC_OFFSET.search(_WITHIN_A_WORD.sub(" ", text))) and _offsets(found[0]):
        return found[0]
    if found := _BRACKETED.search(text):
        return found[0]
    if (found := _SEASON.search(text)) and zones_meant(found[0], "UTC"):
        return found[0]
    for region in _REGION.findall(text):
        if region.casefold() in _regions():
            return str(region)
    for short in _ABBREVIATION.findall(text):
        if short not in _ALSO_WORDS and zones_meant(short, "UTC"):
            return str(short)
    return None


@lru_cache(1024)
def zones_meant(text: str, near: str) -> tuple[str, ...]:
    """Each zone that the text may mean, as an IANA name or an offset. `near` is the zone of its reader."""
    if " or " in text:
        return tuple(dict.fromkeys(zone for part in text.split(" or ") for zone in zones_meant(part, near)))
    if BESIDE_UTC.search(text) or text.endswith(WITH_SUMMER):
        return ()
    if remark := _NO_SUMMER.search(text):
        return tuple(_in_season(zone, min) for zone in zones_meant(text[: remark.start()], near))
    if label := _WINDOWS_LABEL.fullmatch(text):
        return _windows_label(label["places"])
    if text.casefold() in _windows_names() and not _UTC_OFFSET.fullmatch(text):
        return (_windows_names()[text.casefold()],)
    in_winter = re.sub("(daylight( savings?)?|summer) time", "standard time", text.casefold())
    if in_winter.endswith("standard time") and (zone := _windows_names().get(in_winter)):
        return (_in_season(zone, max),)
    if (region := _REGION.search(text)) and region[0].casefold() in _regions():
        return (_regions()[region[0].casefold()],)
    if _UNIVERSAL.fullmatch(text):
        return ("+00:00",)
    if _LOCAL_STANDARD.fullmatch(text):
        return (_in_season(near, min),)
    return _offsets(text) or _abbreviated(text.upper(), near)


def _in_season(zone: str, pick: Callable[[Iterable[int]], int]) -> str:
    """The offset of winter with `min`, and of summer with `max`."""
    return zone if _is_offset(zone) else format_offset(pick(_abbreviations_of(zone).values()))


def has_summer(text: str) -> bool:
    """Whether the text names a region that changes its clocks."""
    return any(_in_season(zone, min) != _in_season(zone, max) for zone in zones_meant(text, "UTC"))


def with_literal_meaning(text: str) -> str:
    """To Windows, Eastern Standard Time is a region. In a sentence or a heading it may mean what it says."""
    if text.lower().endswith("standard time") and has_summer(text):
        return f"{text} or {text}{NO_SUMMER}"
    return text


def _offsets(text: str) -> tuple[str, ...]:
    """An offset with no sign may be east or west, unless it is a number of hours such as 1.0."""
    is_decimal = bool(re.fullmatch(r"\d\d?\.\d+", text))
    if not (found := _UTC_OFFSET.search(f"UTC{text}" if _BARE_OFFSET.match(text) else text)):
        return ()
    minutes = round(float(found["hours"] or 0) * 60) + int(found["minutes"] or 0)
    if minutes > 14 * 60:
        return ()
    if found["sign"] == "+" or is_decimal or not minutes:
        return (format_offset(minutes),)
    return (format_offset(-minutes),) if found["sign"] else (format_offset(minutes), format_offset(-minutes))


def _windows_label(places: str) -> tuple[str, ...]:
    if _UNIVERSAL.fullmatch(places):
        return ("+00:00",)
    by_city = {zone.rpartition("/")[2].replace("_", " "): zone for zone in win_tz.values()}
    by_name = _windows_names().get(places.partition(" (")[0].casefold().replace(" time", " standard time"))
    found = by_name or next((by_city[city] for city in places.split(", ") if city in by_city), None)
    return (found,) if found else ()


def _abbreviated(text: str, near: str) -> tuple[str, ...]:
    """CST is an offset, and CST/CDT a region. The reader's own country decides between their meanings."""
    names = [_GERMAN.get(name, name) for name in text.split("/")]
    if not all(re.fullmatch("[A-Z]{3,4}", name) for name in names):
        return ()
    users = [zone for zone in _countries() if _abbreviations_of(zone).keys() >= set(names)]
    users = [zone for zone in users if _countries()[zone] == country_of(near)] or users
    if len(names) == 1:
        return tuple(sorted({format_offset(_abbreviations_of(zone)[names[0]]) for zone in users}))
    by_offset = defaultdict(list)
    for zone in users:
        by_offset[_abbreviations_of(zone)[names[0]]].append(zone)
    # Of regions with the same clocks, the best known has the Windows name that is abbreviated, or the plainest.
    ranked = sorted(win_tz, key=lambda name: (re.sub("[^A-Z]", "", name) not in names, len(name)))
    best_known = [near, *(win_tz[name] for name in ranked), *users]
    return tuple(next(zone for zone in best_known if zone in alike) for alike in by_offset.values())


@cache
def _abbreviations_of(zone: str) -> dict[str, int]:
    """The zone's names for its winter and summer time, with their offsets in minutes."""
    seasons = (datetime(_YEAR - 1, month, 1, tzinfo=ZoneInfo(zone)) for month in (1, 7))
    return {str(day.tzname()): (day.utcoffset() or timedelta()) // timedelta(minutes=1) for day in seasons}


@cache
def _countries() -> dict[str, str]:
    lines = files("tzdata.zoneinfo").joinpath("zone.tab").read_text("utf-8").splitlines()
    rows = (line.split("\t") for line in lines if not line.startswith("#"))
    return {row[2]: row[0] for row in rows}


def country_of(zone: str) -> str | None:
    """The ISO code of the country in which a zone lies."""
    return _countries().get(zone)


@cache
def _regions() -> dict[str, str]:
    return {name.casefold(): name for name in available_timezones()}


@cache
def _windows_names() -> dict[str, str]:
    return {name.casefold(): zone for name, zone in win_tz.items()}


def zone_named(written: str) -> str:
    """Check the setting `timezone`, and spell it in the one way that the rest of pipedeck reads."""
    text = f"UTC{written}" if written.startswith(("+", "-")) else written
    if _UTC_OFFSET.fullmatch(text) and len(offsets := _offsets(text)) == 1:
        return "UTC" if offsets[0] == "+00:00" else offsets[0]
    if found := _regions().get(written.casefold()) or _windows_names().get(written.casefold()):
        return found
    nearest = suggest(written, _regions().values())
    hint = f" {nearest}" if nearest.startswith("Did") else ""
    raise ValueError(f"should be a zone such as Europe/Berlin, or an offset such as '+01:00'.{hint}")
