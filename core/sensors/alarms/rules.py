"""A pipeline's `alarms`, as users write them."""

from datetime import timedelta
from enum import IntEnum
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, model_validator

from core.durations import format_duration, parse_duration
from core.models import Settings
from core.sensors.limits import Limit
from core.sensors.names import PATTERNS_HELP, Patterns

_LONGEST_COUNT = 10_000


class Level(IntEnum):
    NONE = 0
    WARNING = 1
    CRITICAL = 2

    def __str__(self) -> str:
        return self.name.lower()


def _delay(value: object) -> int | timedelta:
    text = str(value).strip()
    if not text.lstrip("-").isdecimal():
        return parse_duration(value)
    if not 1 <= int(text) <= _LONGEST_COUNT:
        raise ValueError(f"give 1 to {_LONGEST_COUNT:,} readings, or a duration such as 30m")
    return int(text)


Delay = Annotated[
    int | timedelta,
    PlainValidator(_delay, json_schema_input_type=int | str),
    PlainSerializer(lambda delay: delay if isinstance(delay, int) else format_duration(delay)),
]


class Levels(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    warning: Limit | None = Field(None, description="A number, or a column of the register.")
    critical: Limit | None = Field(None, description="Likewise, and further out.")


class AlarmRule(Settings):
    sensors: Patterns = Field(description=PATTERNS_HELP)
    above: Levels | Limit | None = Field(
        None, description="A number, a column of the register, or one each for `warning` and `critical`."
    )
    below: Levels | Limit | None = Field(None, description="Likewise, for low values.")
    level: Literal["warning", "critical"] = Field("warning", description="The level of a single limit.")
    delay: Delay = Field(
        1, alias="for", description="How many readings in a row, or how long, the limit must be reached."
    )
    deadband: float = Field(
        0,
        ge=0,
        allow_inf_nan=False,
        description="How far a value must come back from the limit to end the alarm.",
    )

    @model_validator(mode="after")
    def _has_limits_in_order(self) -> Self:
        if not self.sides:
            raise ValueError("give a limit, as `above` or `below`")
        for side, (warning, critical) in self.sides.items():
            are_numbers = isinstance(warning, float) and isinstance(critical, float)
            if are_numbers and (critical < warning if side == "above" else critical > warning):  # type: ignore[operator]
                raise ValueError(f"the critical limit must be {side} the warning")
        return self

    @property
    def has_own_recipients(self) -> bool:
        return False

    @property
    def sides(self) -> dict[str, tuple[float | str | None, float | str | None]]:
        """The limits for a warning and for a critical alarm, by `above` and `below`."""
        found = {}
        for side, limits in (("above", self.above), ("below", self.below)):
            if isinstance(limits, Levels):
                found[side] = limits.warning, limits.critical
            else:
                found[side] = (limits, None) if self.level == "warning" else (None, limits)
        return {side: limits for side, limits in found.items() if limits != (None, None)}

    @property
    def columns(self) -> list[str]:
        """Those of the register that it takes limits from."""
        return [limit for limits in self.sides.values() for limit in limits if isinstance(limit, str)]
