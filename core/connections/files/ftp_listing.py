"""Reads the lines in which an FTP server lists a folder."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

_MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
_UNIX = re.compile(
    rf"(?P<kind>[-dl])\S{{9,10}} .*? (?P<size>\d+) +(?P<month>{'|'.join(_MONTHS)}) +(?P<day>\d\d?) +"
    r"(?:(?P<year>\d{4})|(?P<hour>\d\d?):(?P<minute>\d\d)) (?P<name>.+)"
)
_UNKNOWN_ZONE = timedelta(days=2)


class ListedFile(NamedTuple):
    name: str
    is_folder: bool = False
    size: int | None = None
    """None if the server must be asked what it is, as for a link."""
    modified: float | None = None
    is_exact: bool = False
    """Whether the time is in UTC, and to the second."""

    @property
    def is_old(self) -> bool:
        return self.modified is not None and self.modified < (datetime.now(UTC) - _UNKNOWN_ZONE).timestamp()

    @classmethod
    def from_facts(cls, line: str) -> "ListedFile":
        """A line of MLSD, as in RFC 3659."""
        written, _, name = line.partition(" ")
        facts = {key: value for key, _, value in (fact.partition("=") for fact in written.lower().split(";"))}
        kind, size, modified = facts.get("type"), facts.get("size", ""), moment_in(facts.get("modify", ""))
        if kind in ("cdir", "pdir"):
            return cls(".", True)
        if kind != "file" or not size.isdecimal():
            return cls(name, kind == "dir")
        return cls(name, False, int(size), modified, modified is not None)


def unix_line(line: str) -> ListedFile | None:
    """A line of LIST, as `ls -l` writes it."""
    if (found := _UNIX.fullmatch(line)) is None:
        return None
    if found["kind"] == "l":
        return ListedFile(found["name"].partition(" -> ")[0])
    return ListedFile(found["name"], found["kind"] == "d", int(found["size"]), _listed_time(found))


def moment_in(text: str) -> float | None:
    """As in 20260913122640."""
    with suppress(ValueError):
        return datetime.strptime(text.strip()[:14], "%Y%m%d%H%M%S").replace(tzinfo=UTC).timestamp()
    return None


def _listed_time(found: re.Match[str]) -> float | None:
    """The year is left out for the last six months."""
    latest = datetime.now(UTC) + _UNKNOWN_ZONE
    rest = (
        _MONTHS.index(found["month"]) + 1,
        int(found["day"]),
        int(found["hour"] or 0),
        int(found["minute"] or 0),
    )
    years = [int(found["year"])] if found["year"] else [latest.year, latest.year - 1]
    for year in years:
        with suppress(ValueError):
            if (at := datetime(year, *rest, tzinfo=UTC)) <= latest:
                return at.timestamp()
    return None
