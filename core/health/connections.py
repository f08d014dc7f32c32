"""What the hold of a connection means for its pipelines."""

import shlex
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta, tzinfo

from core.health.facts import Facts
from core.health.problems import BLOCKED, Problem, Status, time_in_words

REMINDER = timedelta(days=14)
"""How long before a key's end people are reminded of it."""


def blocked(facts: Facts, found: Sequence[Problem], now: datetime) -> Iterator[Problem]:
    """Someone chose the hold, so it raises no alert."""
    for hold in facts.connection_holds:
        if hold.until is None or hold.until > now:
            yield Problem(
                BLOCKED,
                Status.BLOCKED,
                f"{hold.connection} is {hold_in_words(hold.until, hold.note, facts.timer.zone, now)}",
                min(hold.since, now),
                f"It catches up then. `pipedeck connection release {shlex.quote(hold.connection)}` ends the hold.",
                alerts=False,
                variant=hold.connection,
            )


def hold_in_words(until: datetime | None, note: str | None, zone: tzinfo, now: datetime) -> str:
    end = time_in_words(until, zone, now) if until else "it is released"
    return f"on hold until {end}" + (f" ({note})" if note else "")
