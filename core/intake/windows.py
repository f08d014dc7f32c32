"""The settings of a source that is asked for windows of time, and how their ends are written."""

from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from core.clock import SECOND, micros
from core.durations import Duration, parse_duration
from core.engine.context import StepRun
from core.intake.settings import TypeSettings
from core.progress.polling import PollRange

_ISO, _UNIX = "iso", {"unix": SECOND, "unix_ms": 1_000}


def _start(written: object) -> str:
    text = written.isoformat() if isinstance(written, date) else str(written).strip()
    try:
        parse_duration(text)
    except ValueError:
        try:
            year = datetime.fromisoformat(text).year
        except ValueError:
            year = 0
        if not 1000 <= year < 9000:
            raise ValueError("write a duration such as 7d, or a time such as 2026-03-01T00:00Z") from None
    return text


def _window_format(written: str) -> str:
    if written not in (_ISO, *_UNIX) and "%" not in written:
        raise ValueError("choose iso, unix, unix_ms, or a pattern such as %Y-%m-%d %H:%M:%S")
    return written


def _a_second_or_more(length: timedelta) -> timedelta:
    if length < timedelta(seconds=1):
        raise ValueError("give a second or more")
    return length


Start = Annotated[str, BeforeValidator(_start)]


class WindowSettings(TypeSettings):
    model_config = ConfigDict(serialize_by_alias=True)
    asks_in_timezone = True

    beginning: Start = Field(
        "7d", alias="start", description="How far back the first run goes: a duration or a timestamp."
    )
    window_format: Annotated[str, AfterValidator(_window_format)] = Field(
        _ISO,
        description="How {{ since }} and {{ until }} are written: iso, unix, unix_ms or a strftime pattern.",
    )
    overlap: Duration = Field(
        timedelta(minutes=5),
        description="How far before a position a poll starts. With a cursor, how late a row may be: by default 1h.",
    )
    slice: Annotated[Duration, AfterValidator(_a_second_or_more)] = Field(
        timedelta(days=30), description="A longer window is read and saved in slices of this length."
    )


class WindowClock:
    """Reads and writes the times of a step's windows."""

    def __init__(self, settings: WindowSettings, run: StepRun) -> None:
        self._settings = settings
        name = settings.timezone or run.zone.key
        fixed = datetime.strptime(name, "%z").tzinfo if name.startswith(("+", "-")) else None
        self._zone: tzinfo = fixed or ZoneInfo(name)
        try:
            self.start = run.now() - parse_duration(settings.beginning)
        except ValueError:
            written = datetime.fromisoformat(settings.beginning)
            self.start = written.replace(tzinfo=written.tzinfo or self._zone)

    def reach(self, sliced: bool) -> PollRange:
        overlap, length = (
            int(span.total_seconds()) * SECOND for span in (self._settings.overlap, self._settings.slice)
        )
        return PollRange(micros(self.start), overlap, length if sliced else None)

    def written(self, at: datetime) -> str | int:
        style = self._settings.window_format
        if style == _ISO:
            return at.astimezone(UTC).isoformat().replace("+00:00", "Z")
        if style in _UNIX:
            return micros(at) // _UNIX[style]
        return at.astimezone(
            UTC if style.endswith("Z") and not style.endswith("%Z") else self._zone
        ).strftime(style)

    def window(self, since: datetime, until: datetime) -> dict[str, str | int]:
        """A local time in the hour that occurs twice could mean either, so the window widens to take in both."""
        if "%" in self._settings.window_format:
            since, until = self._clear_of_repeat(since, -1), self._clear_of_repeat(until, 1)
        return {"since": self.written(since), "until": self.written(until)}

    def _clear_of_repeat(self, at: datetime, direction: int) -> datetime:
        while self._is_repeated(at):
            at += timedelta(hours=direction)
        return at

    def _is_repeated(self, at: datetime) -> bool:
        local = at.astimezone(self._zone)
        return local.replace(fold=0).utcoffset() != local.replace(fold=1).utcoffset()
