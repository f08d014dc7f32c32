"""The `tests` of a `sensors` step, as users write them."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated, Any, Generic, Literal, NamedTuple, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    model_validator,
)

from core.durations import Duration, format_duration, parse_duration
from core.models import Settings
from core.sensors.limits import Limit
from core.sensors.names import PATTERNS_HELP, Patterns

GOOD, UNTESTED, SUSPECT, FAIL, MISSING = 1, 2, 3, 4, 9
RANGE, SPIKE, RATE, FLAT, INPUT = "range test", "spike test", "rate test", "flat test", "bad input"
CAUSES = (INPUT, RATE, SPIKE, FLAT, RANGE)
"""What a reading's `note` says unless a person wrote it. Of two with one flag, the later is given."""

Threshold = TypeVar("Threshold")


class Rate(NamedTuple):
    change: float
    per: timedelta


class FlaggedPeriod(NamedTuple):
    """What a person has said of some readings. Both of its times, in microseconds, are part of it."""

    sensor: str
    first: int
    last: int
    flag: int
    note: str


def flat_reach(duration: int) -> int:
    """How far back a flat-line test looks. So no hole up to its own duration makes a stuck sensor look well."""
    return 2 * duration


def _rate(value: object) -> Rate:
    change, _, per = str(value).replace(" per ", "/").partition("/")
    per = per.strip()
    try:
        rate = Rate(float(change), parse_duration(per if per[:1].isdigit() else f"1{per}"))
    except ValueError:
        rate = Rate(0, timedelta())
    if not (rate.change > 0 and rate.per):
        raise ValueError("write a change and a time, such as 5/h or 0.2/15m")
    return rate


WrittenRate = Annotated[
    Rate,
    PlainValidator(_rate, json_schema_input_type=str),
    PlainSerializer(lambda rate: f"{rate.change:g}/{format_duration(rate.per)}"),
]
Span = tuple[Limit | None, Limit | None]


class Thresholds(BaseModel, Generic[Threshold]):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    suspect: Threshold | None = Field(None, description="Beyond this, the flag is 3.")
    fail: Threshold | None = Field(None, description="Beyond this, the flag is 4.")

    def by_flag(self) -> Iterator[tuple[int, Threshold]]:
        for flag, threshold in ((SUSPECT, self.suspect), (FAIL, self.fail)):
            if threshold is not None:
                yield flag, threshold


def _alone_it_is(level: str, written: Any) -> BeforeValidator:
    return BeforeValidator(
        lambda value: value if value is None or isinstance(value, dict) else {level: value},
        json_schema_input_type=written | dict[Literal["suspect", "fail"], written] | None,
    )


class QualityRule(Settings):
    """Tests for some sensors. Each takes one threshold, or `{suspect: …, fail: …}`."""

    sensors: Patterns = Field(("*",), description=PATTERNS_HELP)
    range: Annotated[Thresholds[Span] | None, _alone_it_is("fail", Span)] = Field(
        None, description="The lowest and the highest value that the sensor can give. Alone, it fails."
    )
    spike: Annotated[Thresholds[Limit] | None, _alone_it_is("suspect", Limit)] = Field(
        None, description="How far a reading may stand out from its two neighbours."
    )
    spike_method: Literal["average", "differential"] = Field(
        "average", description="From the neighbours' mean, or by the smaller of a step out and a step back."
    )
    rate: Annotated[Thresholds[WrittenRate] | None, _alone_it_is("suspect", WrittenRate)] = Field(
        None, description="How fast the value may change, such as 5/h."
    )
    flat_for: Annotated[Thresholds[Duration] | None, _alone_it_is("suspect", Duration)] = Field(
        None, description="How long the raw reading may stay exactly the same."
    )
    tolerance: float = Field(
        0, ge=0, description="For `flat_for`: values that span less than this count as the same."
    )

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if not (self.range or self.spike or self.rate or self.flat_for):
            raise ValueError("give a test: `range`, `spike`, `rate` or `flat_for`")
        if self.range:
            for _, (low, high) in self.range.by_flag():
                if isinstance(low, float) and isinstance(high, float) and low > high:
                    raise ValueError("in a `range`, the lowest value comes first")
        if self.spike and any(isinstance(size, float) and size <= 0 for _, size in self.spike.by_flag()):
            raise ValueError("a `spike` is a size above zero")
        return self

    @property
    def columns(self) -> list[str]:
        """Those of the register that it takes limits from."""
        limits: list[object] = [size for _, size in self.spike.by_flag()] if self.spike else []
        limits += [end for _, span in self.range.by_flag() for end in span] if self.range else []
        return [limit for limit in limits if isinstance(limit, str)]
