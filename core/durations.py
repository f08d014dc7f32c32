"""Durations as users write them: `10s`, `15m`, `2h`, `1d`, `1w`, `1h30m`."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}
_PART = re.compile(
    r"(\d{1,9}(?:\.\d+)?) ?(w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) ?"
)
LONGEST = timedelta(days=36_500)


def parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    text = str(value).strip().lower()
    if not text or _PART.sub("", text):
        raise ValueError(
            f"{value!r} is not a duration; write a number and a unit, such as 10s, 15m, 2h or 1d"
        )
    seconds = sum(float(count) * _SECONDS[unit[0]] for count, unit in _PART.findall(text))
    if seconds > LONGEST.total_seconds():
        raise ValueError(f"{value!r} is longer than 100 years")
    return timedelta(seconds=seconds)


def format_duration(duration: timedelta) -> str:
    """The exact duration in its largest whole unit up to days, which `parse_duration` reads back."""
    seconds = duration.total_seconds()
    for unit in "dhms":
        if seconds and seconds % _SECONDS[unit] == 0:
            return f"{int(seconds // _SECONDS[unit])}{unit}"
    return f"{seconds:g}s"


def format_if_duration(value: object) -> object:
    """For a setting that also takes a word, such as `off` or `never`."""
    return format_duration(value) if isinstance(value, timedelta) else value


Duration = Annotated[
    timedelta,
    PlainValidator(parse_duration),
    PlainSerializer(format_duration, return_type=str),
    WithJsonSchema({"type": "string", "format": "duration-text", "examples": ["15m"]}),
]
