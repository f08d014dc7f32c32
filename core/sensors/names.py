"""Sensors' names, and the patterns that pick them."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated

from pydantic import BeforeValidator, Field


def _as_tuple(value: object) -> object:
    return (str(value),) if isinstance(value, str | int) else value


Patterns = Annotated[
    tuple[str, ...], BeforeValidator(_as_tuple, json_schema_input_type=str | list[str]), Field(min_length=1)
]
PATTERNS_HELP = (
    "A sensor's name or a pattern with * and ?, or a list of them. One that starts with ! leaves out."
)


def channel_name(series: str, column: str) -> str:
    return f"{series}/{column}" if series else column


def station_of(series: str) -> str:
    """BH01/Hourly is a table of the station bh01. Empty for a series whose name has one part."""
    return series.rpartition("/")[0].strip().casefold()


def column_of(channel: str, series: str) -> str:
    return channel[len(series) + 1 :] if series else channel


@lru_cache(maxsize=4096)
def matcher(*patterns: str) -> Callable[[str], bool]:
    """Letter case is ignored, and brackets mean themselves, as channels have them in their names."""
    wanted = _any_of([pattern for pattern in patterns if not pattern.startswith("!")] or ["*"])
    unwanted = _any_of([pattern[1:] for pattern in patterns if pattern.startswith("!")])
    return lambda name: bool(wanted.fullmatch(name)) and not unwanted.fullmatch(name)


def _any_of(patterns: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(_expression, patterns)) or "(?!)", re.IGNORECASE | re.DOTALL)


def _expression(pattern: str) -> str:
    pattern = pattern.strip()
    if pattern.startswith("*/"):  # The channels of a source with one logger have no series in their names.
        return f"{_wildcards(pattern)}|{_wildcards(pattern[2:])}"
    return _wildcards(pattern)


def _wildcards(pattern: str) -> str:
    """Each part between stars is taken where it first fits, so that no pattern can take long."""
    first, *rest = (re.escape(part).replace(r"\?", ".") for part in pattern.split("*"))
    if not rest:
        return first
    return first + "".join(f"(?>.*?{part})" for part in rest[:-1]) + f".*{rest[-1]}"
