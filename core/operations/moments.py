"""Times as people type them."""

import re
from datetime import UTC, datetime, time, timedelta

from core.durations import parse_duration
from core.errors import RequestError
from core.workspace import Workspace

_YEARS = range(1900, 9000)


def parse_moment(workspace: Workspace, text: str) -> datetime:
    """An ISO date or time, in the workspace's zone unless it has its own; `now`; or a duration ago."""
    now, written = workspace.clock.now(), text.strip().lower()
    if written == "now":
        return now
    try:
        return now - parse_duration(written.removesuffix("ago"))
    except ValueError:
        hint = "Write it as 2026-03-01, 2026-03-01T14:30, 2026-03-01T14:30Z, now, or 7d for seven days ago."
        return _from_iso(workspace, text, hint)


def optional_moment(workspace: Workspace, text: str | None) -> datetime | None:
    return parse_moment(workspace, text) if text else None


def parse_end(workspace: Workspace, text: str) -> datetime:
    """When something that starts now is to end: after a duration, at the next 09:00, or at a date and time."""
    now, written = workspace.clock.now(), text.strip().lower()
    hint = "Write it as 2h, as 09:00 for the next such time, or as 2026-03-01T09:00."
    try:
        if re.fullmatch(r"\d{1,2}:\d\d", written):
            end = _next_time_of_day(time.fromisoformat(written.zfill(5)), now.astimezone(workspace.timezone))
        else:
            end = now + parse_duration(written.removeprefix("in "))
    except ValueError:
        end = _from_iso(workspace, text, hint)
    if end <= now:
        raise RequestError(f"{text} is not in the future.", hint)
    return end


def until_in_words(workspace: Workspace, until: datetime | None) -> str:
    return f"until {until.astimezone(workspace.timezone):%Y-%m-%d %H:%M}" if until else ""


def _next_time_of_day(wanted: time, now: datetime) -> datetime:
    today = datetime.combine(now.date(), wanted, now.tzinfo)
    return (today if today > now else today + timedelta(days=1)).astimezone(UTC)


def require_order(since: datetime | None, until: datetime | None) -> None:
    if since and until and since >= until:
        raise RequestError("The start must be before the end.", "Check --from and --to.")


def _from_iso(workspace: Workspace, text: str, hint: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.strip().upper().replace(" UTC", "Z"))
    except ValueError as error:
        raise RequestError(f"{text!r} is not a time.", hint) from error
    if moment.year not in _YEARS:
        raise RequestError(f"The year {moment.year} is out of range.", hint)
    return (moment if moment.tzinfo else moment.replace(tzinfo=workspace.timezone)).astimezone(UTC)
