"""A pipeline's `health` settings, and the limits that they come to once the defaults are filled in."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta, tzinfo
from typing import Annotated, Any, Final, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, PlainValidator

from core.durations import format_if_duration, parse_duration
from core.engine.expect import is_off
from core.sensors.calendar import Calendar, Closed
from core.sensors.silence import SilenceLimits

OFF: Final = "off"
FAILURE_CHOICES = (1, 2, 3, 5, 10)
SOONEST_STALE, LATEST_STALE = timedelta(hours=1), timedelta(weeks=1)
MISSED_SLOTS = 3
SOONEST_HUNG = timedelta(minutes=10)

Wait = timedelta | Literal["off"] | None


def _failures(value: object) -> object:
    if is_off(value):
        return OFF
    if str(value) not in map(str, FAILURE_CHOICES):
        raise ValueError("choose 1, 2, 3, 5 or 10 failures in a row, or off")
    return int(str(value))


def _wait(value: object) -> Wait:
    if value is None:
        return None
    if is_off(value):
        return OFF
    if not (wait := parse_duration(value)):
        raise ValueError("give a duration above zero, or off")
    return wait


def _stale_wait(value: object) -> Wait:
    wait = _wait(value)
    if isinstance(wait, timedelta) and not SOONEST_STALE <= wait <= LATEST_STALE:
        raise ValueError("choose a duration from 1h to 1w, or off")
    return wait


def _share(value: object) -> object:
    if value is None:
        return None
    if is_off(value):
        return OFF
    text = str(value).strip()
    with suppress(ValueError):
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 <= share <= 1:
            return share
    raise ValueError("give a share from 0 to 1, such as 0.3 or 30%, or off")


@dataclass(frozen=True)
class HealthLimits:
    """None turns a condition off."""

    errored_after: int | None
    stale_after: timedelta | None
    silent_after: timedelta | None
    silent_adapts: bool
    """Whether a series that usually arrives seldom is allowed three of its own gaps, if that is longer."""
    pause_on_weekends: bool
    hung_after: timedelta | None = SOONEST_HUNG
    hung_adapts: bool = True
    tolerated_rejects: float | None = None
    """None leaves it to the kind of step."""
    closed: dict[str, Any] = field(default_factory=dict)
    """The settings of `Closed` that differ from their defaults."""
    silence_limits: list[tuple[str, float | None]] = field(default_factory=list)
    """Patterns, each with its seconds."""

    def calendar(self, zone: tzinfo) -> Calendar:
        weekends = self.closed.get("weekends") or self.pause_on_weekends
        weekdays = ("sat", "sun") if weekends is True else tuple(weekends or ())
        return Calendar(zone, weekdays, self.closed.get("holidays"), tuple(self.closed.get("dates", ())))

    @property
    def of_sensors(self) -> SilenceLimits:
        return SilenceLimits(
            self.silence_limits, None if self.silent_adapts else self.silent_after, self.silent_adapts
        )

    def hung_limit(self, usual: timedelta) -> timedelta | None:
        """How long a run may make no progress, in a pipeline whose long runs take `usual`."""
        if self.hung_after and self.hung_adapts:
            return max(self.hung_after, 2 * usual)
        return self.hung_after


class HealthPolicy(BaseModel):
    """When a pipeline has a problem.

    - `errored_after` is 1, 2, 3, 5 or 10. A run that failed or was interrupted by a crash is a failure, also
      on a closed day. A stopped run, a resync, a backfill, a replay and a dry run are neither failures nor
      successes.
    - The default `stale_after` is kept within 1h to 1w. It is off with no schedule, or with a gap of a week
      or more. Turning it off does not turn off `silent_after`.
    - The stale timer starts at the last success, or else at the pipeline's creation. The stale and silent
      timers stop during a pause and start anew after it, except those that had run out. A closed day lasts
      from midnight to midnight in the workspace's zone, and what was stale before it stays stale.
    - A series' usual gap is the second longest of its last five waits, so one outage does not stretch it. If
      a first load finds that one logger ended 18 days ago while the others are current, that logger is silent
      at once. An archive in which every series is old is not.
    - Rejects are judged over each step's last 20 runs that brought rows, and a row or an item that fails in
      every run counts once. By default, a step has a problem when it rejects clearly more than 10%: 3 of 10
      rows are not enough, and 9 of 30 are. So has any step but `check` with new rejects in 5 of those runs.
      The problem ends after five runs within the limit, or when the rejects are all mended, retried or
      dismissed.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    errored_after: Annotated[Literal[1, 2, 3, 5, 10, "off"], BeforeValidator(_failures)] = Field(
        3, description="Errored after this many failed runs in a row, or off."
    )
    stale_after: Annotated[
        Wait,
        PlainValidator(_stale_wait, json_schema_input_type=str | None),
        PlainSerializer(format_if_duration),
    ] = Field(
        None,
        description="Stale after this long without a success: 1h to 1w, or off. "
        "By default, three times the schedule's longest gap.",
    )
    silent_after: Annotated[
        Wait, PlainValidator(_wait, json_schema_input_type=str | None), PlainSerializer(format_if_duration)
    ] = Field(
        None,
        description="Silent when a series brings nothing new for this long, or off. "
        "By default, the larger of stale_after and three times the series' usual gap.",
    )
    pause_on_weekends: bool = Field(
        False, description="Leave Saturday and Sunday, in the workspace's time zone, out of both timers."
    )
    silence_limits: dict[
        str,
        Annotated[
            Wait, PlainValidator(_wait, json_schema_input_type=str), PlainSerializer(format_if_duration)
        ],
    ] = Field({}, description="In place of silent_after, by the name or pattern of a series or a sensor.")
    closed: Closed = Field(
        default_factory=Closed, description="Days that count in neither timer, and are no gaps in a report."
    )
    hung_after: Annotated[
        Wait, PlainValidator(_wait, json_schema_input_type=str | None), PlainSerializer(format_if_duration)
    ] = Field(
        None,
        description="Hung when a run makes no progress for this long, or off. "
        "By default, the larger of 10m and twice the time of the pipeline's long runs.",
    )
    tolerated_rejects: Annotated[
        float | Literal["off"] | None, PlainValidator(_share, json_schema_input_type=float | str | None)
    ] = Field(
        None,
        description="Degraded when a step keeps rejecting more than this share of its rows, or off. "
        "By default 10% for a check step, and any steady trickle for the others.",
    )

    def limits(self, longest_gap: timedelta | None) -> HealthLimits:
        """The limits for a schedule whose slots are at most `longest_gap` apart; None is no schedule."""
        usual = None
        if longest_gap and longest_gap < LATEST_STALE:
            usual = min(max(MISSED_SLOTS * longest_gap, SOONEST_STALE), LATEST_STALE)
        stale_after = None if self.stale_after == OFF else self.stale_after or usual
        return HealthLimits(
            errored_after=None if self.errored_after == OFF else self.errored_after,
            stale_after=stale_after,
            silent_after=None if self.silent_after == OFF else self.silent_after or stale_after or usual,
            silent_adapts=self.silent_after is None,
            pause_on_weekends=self.pause_on_weekends,
            hung_after=None if self.hung_after == OFF else self.hung_after or SOONEST_HUNG,
            hung_adapts=self.hung_after is None,
            tolerated_rejects=1 if self.tolerated_rejects == OFF else self.tolerated_rejects,
            closed=self.closed.model_dump(mode="json", exclude_defaults=True),
            silence_limits=[
                (pattern, wait.total_seconds() if isinstance(wait, timedelta) else None)
                for pattern, wait in self.silence_limits.items()
                if wait
            ],
        )
