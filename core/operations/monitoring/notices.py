"""The outbox as people see it, and trying the routes that notices take."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from core.activity import Subject, record
from core.errors import NotFound, PipedeckError, RequestError
from core.notify import delivery
from core.notify.messages import trial_message
from core.notify.outbox import NEVER, Channel, alert_routes, notice_for, notices_of, routes_to
from core.operations.lookup import find_pipeline
from core.pipelines.notices import Notices, check_address
from core.words import counted
from core.workspace import Workspace
from store import notices, pipelines
from store.tables.notices import NoticeRow

_LATE = timedelta(minutes=2)


@dataclass(frozen=True)
class Notice:
    id: int
    kind: str
    channel: str
    to: str
    subject: str
    state: str
    """waiting, muted, undelivered or delivered."""
    created_at: datetime
    attempts: int
    error: str | None
    next_attempt: datetime | None
    delivered_at: datetime | None


@dataclass(frozen=True)
class RouteTrial:
    channel: str
    to: str
    delivered: bool
    answer: str


def list_notices(workspace: Workspace, delivered: int = 0) -> list[Notice]:
    """All that is still to go, oldest first, and then the latest few that were delivered."""
    now = workspace.clock.now()
    with workspace.store.read() as db:
        rows = [*notices.undelivered(db, now), *((row, False) for row in notices.delivered(db, delivered))]
        return [describe(row, muted, now) for row, muted in rows]


def undelivered(workspace: Workspace) -> list[Notice]:
    """The notices that should have arrived by now."""
    return [notice for notice in list_notices(workspace) if notice.state == "undelivered"]


def send_now(workspace: Workspace) -> list[Notice]:
    """Try all that waits, and return what is still undelivered."""
    delivery.deliver_due(workspace, at_once=True)
    return undelivered(workspace)


def discard(workspace: Workspace, notice_ids: Collection[int] = ()) -> int:
    """Give up on these notices, or on all that are still to go."""
    if unknown := set(notice_ids) - {notice.id for notice in list_notices(workspace)}:
        raise NotFound(f"No notice {min(unknown)} is waiting.", "`pipedeck notify outbox` lists them.")
    with workspace.store.write() as db:
        discarded = notices.discard(db, notice_ids)
        record(db, workspace, "discard", Subject("notices", "outbox"), counted(discarded, "notice"))
    return discarded


def try_routes(workspace: Workspace, pipeline: str | None = None, to: str | None = None) -> list[RouteTrial]:
    """Send a test to one address; or along one pipeline's routes; or along every route that there is."""
    try:
        routes = routes_to((check_address(to),)) if to else []
    except ValueError as error:
        raise RequestError(f"{error}.") from None
    with workspace.store.read() as db:
        named = find_pipeline(db, pipeline) if pipeline else None
        rows = [named] if named else pipelines.every(db)
        wanted = [] if to else [Notices(), *(notices_of(db, row) for row in rows)]
        for own in wanted:
            # A run's webhook may start a training or a deployment, so it is tried only when it is asked for.
            routes += alert_routes(workspace, own) + routes_to((), own.webhook if named else None)
        message = trial_message(named.id if named else None, pipeline)
    now = workspace.clock.now()
    trials = [
        _try(route.channel, route.address, partial(delivery.send, workspace, notice_for(route, message, now)))
        for route in {route.address: route for route in routes}.values()
    ]
    if not (pipeline or to) and (url := workspace.settings().heartbeat_url):
        trials.append(_try("heartbeat", url, partial(delivery.beat, workspace)))
    if not trials:
        raise RequestError(
            "Nobody is set to be notified.",
            "Try an address with --to, or set one with `pipedeck config set alerts.email ADDRESS`.",
        )
    return trials


def describe(row: NoticeRow, muted: bool, now: datetime) -> Notice:
    if row.delivered_at:
        state = "delivered"
    elif muted:
        state = "muted"
    else:
        state = "undelivered" if row.error or now - row.due_at > _LATE else "waiting"
    return Notice(
        id=row.id,
        kind=row.kind,
        channel=row.channel,
        to=_shown(row.channel, row.address),
        subject=row.subject,
        state=state,
        created_at=row.created_at,
        attempts=row.attempts,
        error=row.error,
        next_attempt=None if row.delivered_at or muted or row.due_at == NEVER else row.due_at,
        delivered_at=row.delivered_at,
    )


def _try(channel: str, address: str, attempt: Callable[[], str | None]) -> RouteTrial:
    try:
        return RouteTrial(channel, _shown(channel, address), True, attempt() or "")
    except PipedeckError as error:
        return RouteTrial(channel, _shown(channel, address), False, error.with_hint)


def _shown(channel: str, address: str) -> str:
    """A webhook by its host alone, since its path is often its password."""
    host = re.match(r"https?://(?:[^/?#]*@)?([^/?#]*)", address, re.IGNORECASE)
    return host[1] if host and channel != Channel.MAIL else address
