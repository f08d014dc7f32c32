"""A pipeline's settings. Its steps stay as they were written, so reading these imports no step."""

import os
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Field,
    PlainSerializer,
    PlainValidator,
    model_validator,
)

from core.durations import Duration, format_if_duration, parse_duration
from core.health.policy import HealthPolicy
from core.models import Settings
from core.pipelines.notices import AlarmSettings, Notices
from core.pipelines.schedule import DAY, check_cron
from core.roles import Role

Document = dict[str, Any]
"""A pipeline as users write it, in JSON's types."""

MOST_STEPS = 200
LEAST_MEMORY = 128 * 10**6


def absolute_folder(written: object, start: Path) -> Path:
    return Path(os.path.abspath(start / os.path.expanduser(str(written))))  # noqa: PTH100, PTH111 (these never raise)


def _one_line(text: str) -> str:
    if not text.strip() or len(text.strip().splitlines()) > 1 or "\0" in text:
        raise ValueError("write one line of text")
    return text.strip()


def _every(value: object) -> timedelta | Literal["never"]:
    if value is False or str(value).strip().lower() in ("never", "off"):
        return "never"
    interval = parse_duration(value)
    if interval < timedelta(seconds=1):
        raise ValueError("the shortest interval is 1s; for no schedule, write never")
    return interval


def _resync(value: object) -> bool | timedelta:
    switch = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}
    if (word := str(value).strip().lower()) in switch:
        return switch[word]
    if (window := parse_duration(value)) < DAY:
        raise ValueError("a nightly resync covers at least 1d")
    return window


Line = Annotated[str, Field(max_length=200), AfterValidator(_one_line)]
Every = Annotated[
    timedelta | Literal["never"],
    PlainValidator(_every, json_schema_input_type=str),
    PlainSerializer(format_if_duration),
]
Resync = Annotated[
    bool | timedelta,
    PlainValidator(_resync, json_schema_input_type=bool | str),
    PlainSerializer(format_if_duration),
]
Tags = Annotated[list[Line], BeforeValidator(lambda tags: [tags] if isinstance(tags, str) else tags)]


class Definition(Settings):
    """A schedule, a health policy, who to notify, and a list of steps.

    - A file is UTF-8 or UTF-16, up to 5 MB, 50 levels deep and 200 steps. In it, `007`, `NO`, `off` and
      `2026-01-02` stay text.
    - `every` is a second or more, such as `10s` or `1h30m`. Restarts and runs by hand do not move it.
    - `cron` also takes `@hourly`, `@daily`, `@weekly`, `@monthly` and `@yearly`. A time that a clock change
      skips runs when the gap ends, and one that occurs twice runs once.
    - A pause stops a scheduled run that is still queued, and its slots are not caught up. If the clock is set
      back by more than a minute, schedules go on from the new time.
    - The nightly resync also covers earlier nights that were missed or did not succeed.
    - A run that passes `max_rejects` still delivers its sound rows, but publishes no replacement and saves no
      further position. A run also fails if a block, or a step such as `request`, fails on all of three or
      more rows.
    - `recorded_rows` is at most 64 MB a step. Every reject is recorded.
    - Steps that gather their input spill to disk, and plan for a run of 1 GB, or of `memory`.
    """

    name: Line = Field(description="Any one line of text, unique in the workspace.")
    description: str = Field("", description="What the pipeline is for, or a note for whoever is on call.")
    tags: Tags = Field([], description="Words to filter by in the console.")
    every: Every | None = Field(
        None, description="The interval between runs: 15m, 2h, 1d (the default) or never."
    )
    cron: Annotated[str, AfterValidator(check_cron)] | None = Field(
        None, description="In place of `every`: a cron expression, in the workspace's time zone."
    )
    nightly_resync: Resync = Field(
        False, description="One more run at 00:00 UTC, for the 24 hours before or for a longer duration."
    )
    health: HealthPolicy = Field(
        default_factory=HealthPolicy, description="When the pipeline needs attention."
    )
    notify: Annotated[Notices, Role.GUARDED] = Field(
        default_factory=Notices, description="Who hears about runs and health."
    )
    alarms: list[AlarmSettings] = Field([], description="Limits on the values of sensors.")
    timeout: Duration | None = Field(None, description="The longest that a run may take.")
    memory: ByteSize | None = Field(
        None, ge=LEAST_MEMORY, description="The most memory for a run, such as 2GB."
    )
    queue: Line | None = Field(None, description="With several machines: the workers that take its runs.")
    max_rejects: float = Field(
        0.5, ge=0, le=1, description="A run of 20 rows or more fails if it rejects more than this share."
    )
    recorded_rows: int = Field(
        100_000, ge=0, description="How many rows of each step a run keeps for debugging."
    )
    folder: str | None = Field(None, description="Where relative paths start; by default the file's folder.")
    steps: list[dict[str, Any]] = Field(
        min_length=1, max_length=MOST_STEPS, description="The work, in order."
    )
    imported: list[dict[str, Any]] = Field(
        [],
        description="Edge Impulse steps as they were given, each with the ids of the steps that it became.",
    )

    @model_validator(mode="after")
    def _has_one_schedule(self) -> Self:
        if self.cron and self.every:
            raise ValueError("give `every` or `cron`, not both")
        return self

    @property
    def interval(self) -> timedelta | None:
        return None if self.cron or self.every == "never" else self.every or DAY

    @property
    def resync_window(self) -> timedelta | None:
        return DAY if self.nightly_resync is True else self.nightly_resync or None
