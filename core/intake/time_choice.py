"""Chooses the columns that hold a table's time, by trying each candidate on a sample of its rows."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile

import pyarrow as pa
import pyarrow.compute as pc

from core.formats.grid.cells import MOMENT, TIME_WORD, kinds_of
from core.formats.raw import Values
from core.formats.values.columns import as_text
from core.formats.values.numbers import count
from core.formats.values.time_columns import TimePart, is_share_of_second, parts_named
from core.formats.values.time_parts import Times
from core.formats.values.zone_names import UnclearTimes, zone_in
from core.intake.naming import UNNAMED
from core.intake.suggestions import distinct_rows, likely_series
from core.intake.timing import wall_times

_SAMPLE = 2000
_MOST_CANDIDATES = 30
_SIDE_TIME = re.compile(r"modif|updat|creat|receiv|insert|download|elapsed|expir|birth|calib|tm[xn]\b", re.I)
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?([-+Z][\d:]*| ?\D+)?|[0-2]\d[0-5]\d ?(UTC|GMT|Z)")
_HAS_CLOCK = re.compile(
    r"[ T_,-]\d\d?[:.h]\d\d(?<!T00:00)|^\d\d?:\d\d\S* |T00:00:(?!00)|\d{9}|\d{6}[T_: ]\d{4}"
)
_DATE_NAME = re.compile(r"(date|datum|data|fecha|dato)\b", re.I)
_CLOCK_NAME = re.compile(r"(time|(uhr)?zeit|h?ora|heure|tijd|tid)\b( ?[(\[]|$)", re.I)
_COMPACT = re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\d\d){0,3}|1\d{9}(\d{3})?(\.\d+)?")
_DIGIT_PATTERNS = (
    "%Y %m %d",
    "%Y %j %H%M",
    "%Y %m %d %H%M",
    "%Y %m %d %H",
    "%Y %m %d %H %M",
    "%Y %m %d %H %M %S",
)


_Score = tuple[bool, bool, float, bool]


@dataclass(frozen=True)
class TimeChoice:
    columns: list[str]
    time_format: str | None = None
    is_sure: bool = True


@dataclass(frozen=True)
class _Sample:
    data: pa.Table
    units: Mapping[str, str]
    start: str | None

    def first(self, name: str) -> str:
        return "".join(as_text(pc.drop_null(self.data[name])[:1]).to_pylist())

    def times(self, choice: TimeChoice) -> Times:
        return wall_times(self.data, choice.columns, choice.time_format, None, self.units, self.start)


def likely_time(raw: pa.Table, units: Mapping[str, str], start: str | None) -> TimeChoice | None:
    """`raw` has the values as written. `start` is when the file says that its recording began."""
    sample = _Sample(_plain_columns(raw).slice(0, _SAMPLE), units, start)
    scored: list[tuple[_Score, list[str]]] = []
    for columns in _candidates(sample):
        if len(scored) < _MOST_CANDIDATES and (score := _score(sample, TimeChoice(columns))):
            scored.append((score, columns))
    if scored:
        return TimeChoice(max(scored, key=lambda pair: pair[0])[1])
    return _unnamed_parts(sample)


def timelike_columns(data: pa.Table) -> list[str]:
    """The columns whose name or first value suggests a time, whether or not it can be read."""
    sample = _Sample(_plain_columns(data), {}, None)
    names = sample.data.column_names
    return [name for name in names if TIME_WORD.search(name) or kinds_of([sample.first(name)]) == MOMENT]


def _plain_columns(data: pa.Table) -> pa.Table:
    return data.select([field.name for field in data.schema if not pa.types.is_nested(field.type)])


def _candidates(sample: _Sample) -> Iterator[list[str]]:
    """A full time comes before its parts, and so wins a tie."""
    names = sample.data.column_names
    firsts = {name: sample.first(name) for name in names}
    clocks = [name for name in names if _CLOCK.fullmatch(firsts[name])]
    clocks += [after for before, after in pairwise(names) if _name_date_and_clock(before, after, firsts)]
    dates = []
    for name, first in firsts.items():
        looks_timed = kinds_of([first]) == MOMENT or (UNNAMED.fullmatch(name) and _COMPACT.fullmatch(first))
        is_named = TIME_WORD.search(name) or re.search("yy?mm?dd?|aa+mm(jj|dd)|jjmmtt", name, re.I)
        is_count = " since " in f"{name} {sample.units.get(name)}" or (sample.start and _is_seconds(name))
        if first and name not in clocks and (looks_timed or is_named or is_count):
            if _HAS_CLOCK.search(first) or is_count:
                yield _with_fraction(sample, [name])
            else:
                dates.append([name])
    for date in [*dates, *_named_dates(names)]:
        yield from _with_clock(sample, date, clocks)


def _name_date_and_clock(date: str, clock: str, firsts: Mapping[str, str]) -> bool:
    """Beside `Date`, a column `Time` is its time of day, even one that looks like a date: 10.15.00."""
    is_named = _DATE_NAME.match(date) and _CLOCK_NAME.match(clock) and not _DATE_NAME.match(clock)
    has_clock = _HAS_CLOCK.search(firsts[date]) or _HAS_CLOCK.search(firsts[clock])
    return bool(is_named and firsts[clock][:1].isdigit() and not has_clock)


def _is_seconds(name: str) -> bool:
    return parts_named([name]) == [TimePart.SECOND] or "elapsed" in name.lower()


def _named_dates(names: Sequence[str]) -> Iterator[list[str]]:
    """Neighbouring columns that are named as a year with a month and a day, or with a day of the year."""
    dates = [{TimePart.YEAR, TimePart.MONTH, TimePart.DAY}, {TimePart.YEAR, TimePart.DAY_OF_YEAR}]
    dates.append(dates[0] | dates[1])
    if TimePart.DAY not in parts_named(names):
        dates.append({TimePart.YEAR, TimePart.MONTH})
    for index in range(len(names)):
        for parts in dates:
            if set(parts_named(run := list(names[index : index + len(parts)]))) == parts:
                yield run


def _with_clock(sample: _Sample, date: list[str], clocks: Sequence[str]) -> Iterator[list[str]]:
    """The date with each time of day that may go with it. The date alone is no rival to one that is always there."""
    names = sample.data.column_names
    at = names.index(date[-1])
    following = names[at + 1 : at + 4]
    parts = parts_named([*date, *following])[len(date) :]
    run = list(takewhile(lambda part: part in (TimePart.HOUR, TimePart.MINUTE, TimePart.SECOND), parts))
    if run and run[0] is TimePart.HOUR and following[0] not in clocks:
        for length in range(len(run), 0, -1):
            yield _with_fraction(sample, [*date, *following[:length]])
    if clocks:
        clock = min(clocks, key=lambda name: abs(names.index(name) - at - 0.5))
        yield _with_fraction(sample, [*date, clock])
        if not sample.data[clock].null_count and abs(names.index(clock) - at) <= len(date):
            return
    after = following[0] if following else ""
    digits = sample.first(after) if after else ""
    if digits.isdecimal() and (
        TIME_WORD.search(after) or zone_in(after) or re.search("hh|hrmn", after, re.I)
    ):
        yield [*date, after]
    yield date
    # A column called `min` may be a minimum, and one with no name anything. They win only if the date repeats.
    if run or (UNNAMED.fullmatch(after) and digits.isdecimal() and len(digits) in (4, 6)):
        yield [*date, after]


def _with_fraction(sample: _Sample, columns: list[str]) -> list[str]:
    """A column `ms` may be a delay. It is part of the time if the seconds repeat, or if it is always 0."""
    names = sample.data.column_names
    for name in names[names.index(columns[-1]) + 1 :][:1]:
        if parts_named([name]) == [TimePart.FRACTION]:
            repeats = distinct_rows(sample.data.select(columns)).num_rows < sample.data.num_rows
            is_zero = not count(pc.match_substring_regex(as_text(sample.data[name]), "[^0]"))
            if repeats or is_zero or is_share_of_second(name):
                return [*columns, name]
    return columns


def _score(sample: _Sample, choice: TimeChoice) -> _Score | None:
    """Higher is better: it can be read, is the row's own time, tells the rows apart, and states its zone."""
    data, is_own = sample.data, not _SIDE_TIME.search(choice.columns[0])
    has_zone = any(map(zone_in, choice.columns))
    try:
        times = sample.times(choice)
        is_counted = times.elapsed is not None
        wall = times.wall if times.elapsed is None else times.elapsed
        has_offset = times.absolute is not False or times.zones is not None
    except UnclearTimes:
        # It is a time all the same, and reading it will ask its question.
        texts = (as_text(data[name]) for name in choice.columns)
        wall, has_offset, is_counted = pc.binary_join_element_wise(*texts, " "), False, False
    if wall.null_count * 2 >= len(wall):
        # A date and a clock that cannot be read are still the time, and the user must say how they are written.
        name, first = choice.columns[0], sample.first(choice.columns[0])
        is_named = _DATE_NAME.match(name) and (len(choice.columns) > 1 or _HAS_CLOCK.search(first))
        looks_timed = is_named or kinds_of([first]) == MOMENT
        is_filled = all(data[name].null_count * 2 < len(wall) for name in choice.columns)
        return (False, is_own, 0, False) if looks_timed and is_filled else None
    share = pc.count_distinct(wall).as_py() / len(wall)
    labels = [
        f.name for f in data.schema if f.type == pa.string() and kinds_of([sample.first(f.name)]) == "t"
    ]
    if share < 1 and not wall.null_count and likely_series(data.select(labels).append_column("", wall), ""):
        share = 1
    return True, is_own and not is_counted, share, has_offset or has_zone


def _unnamed_parts(sample: _Sample) -> TimeChoice | None:
    """Columns with no names, of which the first is a year. It is sure if just one reading of them always rises."""
    names = sample.data.column_names
    years = (at for at, name in enumerate(names[:4]) if re.fullmatch(r"(19|20)\d\d", sample.first(name)))
    if (at := next(years, None)) is None or not UNNAMED.fullmatch(names[at]):
        return None
    readable = list(_digit_choices(sample, names[at:]))
    if not readable:
        return None
    rising: list[tuple[TimeChoice, Values]] = []
    for choice, wall in readable:
        # After a time that already rises, a further column is the first reading, unless it is a constant minute.
        goes_on = any(choice.columns[: len(other.columns)] == other.columns for other, _ in rising)
        is_reading = goes_on and len(sample.data[choice.columns[-1]].unique()) > 1
        if not is_reading and pc.all(pc.less(wall[:-1], wall[1:])).as_py():
            rising.append((choice, wall))
    best = (rising or readable)[-1][0]
    # Hours from 1 to 24 name the end of each hour in some files, and its start in others.
    hours = [
        name for name, part in zip(best.columns, str(best.time_format).split(), strict=True) if part == "%H"
    ]
    counts_to_24 = any("24" in as_text(sample.data[name]).to_pylist() for name in hours)
    is_sure = len({wall[-1].as_py() for _, wall in rising}) == 1 and not counts_to_24
    return replace(best, is_sure=is_sure and sample.data.num_rows > 2)


def _digit_choices(sample: _Sample, names: list[str]) -> Iterator[tuple[TimeChoice, Values]]:
    """Each way in which the columns from the year on can be read, with its times."""

    def wall(columns: list[str], pattern: str) -> Values | None:
        if len(columns) != len(pattern.split()):
            return None
        longest = pc.max(pc.binary_length(as_text(sample.data[columns[-1]]))).as_py() or 0
        found = sample.times(TimeChoice(columns, pattern)).wall
        return None if found.null_count or (pattern.endswith("%H%M") and longest < 3) else found

    layouts = [names]
    by_day, by_month = wall(names[:2], "%Y %j"), wall([names[0], *names[2:4]], "%Y %m %d")
    if by_day is not None and by_month is not None and by_day.equals(by_month):
        layouts.append([names[0], *names[2:]])  # The day of the year stands before the month and day.
    for layout in layouts:
        for pattern in _DIGIT_PATTERNS:
            columns = layout[: len(pattern.split())]
            if (found := wall(columns, pattern)) is not None:
                yield TimeChoice(columns, pattern), found
