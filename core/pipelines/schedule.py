"""When a pipeline is due: the slots of an interval or a cron expression, and the nightly resync."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from itertools import pairwise

from cronsim import CronSim, CronSimError

CRON_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
CRON_EXAMPLE = 'as in "0 6 * * 1-5": minute, hour, day of the month, month and day of the week'
DAY = timedelta(days=1)
LEAP_YEAR = datetime(2024, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Schedule:
    """A cron expression read in `zone`, or else an interval counted from `anchor`, or else no slots."""

    every: timedelta | None
    cron: str | None
    anchor: datetime
    zone: tzinfo = UTC

    def after(self, moment: datetime) -> datetime | None:
        """The first slot that is later than both `moment` and the anchor, in UTC."""
        moment = max(moment, self.anchor).astimezone(UTC)
        if self.cron:
            # In the hour that occurs twice, cronsim may offer a slot of the first pass, which is over.
            slots = (slot.astimezone(UTC) for slot in _cron(self.cron, moment.astimezone(self.zone)))
            return next((slot for slot in slots if slot > moment), None)
        if self.every:
            return self.anchor.astimezone(UTC) + ((moment - self.anchor) // self.every + 1) * self.every
        return None

    def upcoming(self, moment: datetime, count: int) -> list[datetime]:
        slots: list[datetime] = []
        while len(slots) < count and (slot := self.after(slots[-1] if slots else moment)):
            slots.append(slot)
        return slots


def longest_gap(every: timedelta | None, cron: str | None) -> timedelta | None:
    """The longest wait between two slots, leaving clock changes aside. None without a schedule."""
    return _longest_cron_gap(cron) if cron else every


def check_cron(text: str) -> str:
    """Return `text`, or raise ValueError saying what is wrong with it as a cron expression."""
    if len(_spelled_out(text).split()) != 5:
        raise ValueError(f"a cron expression has five fields, {CRON_EXAMPLE}")
    try:
        first = next(_cron(text, LEAP_YEAR), None)
    except CronSimError as error:
        raise ValueError(f"{str(error).lower()} in {text!r}; write it {CRON_EXAMPLE}") from error
    if first is None:
        raise ValueError(f"no date ever matches {text!r}")
    return text


def last_midnight(moment: datetime) -> datetime:
    """The latest 00:00 UTC, which is when nightly resyncs are due."""
    return moment.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)


def next_midnight(moment: datetime) -> datetime:
    return last_midnight(moment) + DAY


def _spelled_out(cron: str) -> str:
    return CRON_NICKNAMES.get(cron.strip().lower(), cron)


def _cron(text: str, start: datetime) -> CronSim:
    return CronSim(_spelled_out(text), start)


@lru_cache(maxsize=1024)
def _longest_cron_gap(text: str) -> timedelta:
    # Days and times of day are measured apart: "* * * * 1-5" has too many slots to walk through.
    minute, hour, *calendar = _spelled_out(text).split()
    times = _slots(f"{minute} {hour} * * *", DAY)[:-1]
    days = _slots(" ".join(["0", "0", *calendar]), 366 * DAY)
    overnight = max(later - earlier for earlier, later in pairwise(days)) - (times[-1] - times[0])
    return max([overnight, *(later - earlier for earlier, later in pairwise(times))])


def _slots(text: str, span: timedelta) -> list[datetime]:
    """The slots within `span` of the first one, and one more."""
    slots: list[datetime] = []
    for slot in _cron(text, LEAP_YEAR - timedelta(seconds=1)):
        slots.append(slot)
        if slot - slots[0] >= span:
            break
    return slots
