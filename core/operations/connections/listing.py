"""Each connection's state, users and secrets, from the store alone."""

from dataclasses import dataclass
from datetime import date, datetime

from sqlmodel import Session

from core.health.connections import REMINDER, hold_in_words
from core.pipelines.library import find_connection
from core.workspace import Workspace
from store import connections, settings
from store.tables.connections import ConnectionRow


@dataclass(frozen=True)
class ConnectionSummary:
    name: str
    kind: str
    url: str
    description: str
    state: str
    """held, refused, paused, failed, expired, expiring, working or untested."""
    reason: str
    used_by: tuple[str, ...]
    secrets: tuple[str, ...]
    held: bool
    held_until: datetime | None
    expires: date | None
    rate: float | None
    """In requests a second."""
    parallel: int | None
    saved_at: datetime

    @property
    def needs_attention(self) -> bool:
        return self.state not in ("working", "untested", "paused")


def list_connections(workspace: Workspace) -> list[ConnectionSummary]:
    with workspace.store.read() as db:
        users = connections.user_names(db)
        return [_summary(db, workspace, row, users.get(row.name, [])) for row in connections.every(db)]


def get_connection(workspace: Workspace, name: str) -> ConnectionSummary:
    with workspace.store.read() as db:
        row = find_connection(db, name)
        return _summary(db, workspace, row, [pipeline.name for pipeline in connections.users(db, row.name)])


def _summary(db: Session, workspace: Workspace, row: ConnectionRow, users: list[str]) -> ConnectionSummary:
    held = connections.is_held(row, workspace.clock.now())
    state, reason = _state(db, workspace, row)
    return ConnectionSummary(
        name=row.name,
        kind=row.kind,
        url=row.document["url"],
        description=str(row.document.get("description", "")),
        state=state,
        reason=reason,
        used_by=tuple(users),
        secrets=tuple(row.secrets),
        held=held,
        held_until=row.held_until if held else None,
        expires=row.expires,
        rate=row.rate,
        parallel=row.requests_at_once or row.runs_at_once,
        saved_at=row.saved_at,
    )


def _state(db: Session, workspace: Workspace, row: ConnectionRow) -> tuple[str, str]:
    now, zone = workspace.clock.now(), workspace.timezone
    if connections.is_held(row, now):
        return "held", hold_in_words(row.held_until, row.hold_note, zone, now)
    if unset := [name for name in row.secrets if settings.secret(db, name) is None]:
        return "failed", f"the secret {unset[0]} is not set"
    if row.refusal and row.refused_since:
        return "refused", f"since {row.refused_since.astimezone(zone):%Y-%m-%d %H:%M}: {row.refusal}"
    if (until := connections.traffic(db, row.name).paused_until) and until > now:
        return "paused", f"the server has asked for a pause until {until.astimezone(zone):%H:%M:%S}"
    if row.test_failure:
        return "failed", row.test_failure
    today = now.astimezone(zone).date()
    if row.expires and row.expires < today:
        return "expired", f"its key ended on {row.expires}"
    if row.expires and row.expires - today <= REMINDER:
        return "expiring", f"its key ends on {row.expires}"
    if row.accepted_at:
        return "working", f"last logged in {row.accepted_at.astimezone(zone):%Y-%m-%d %H:%M}"
    return "untested", ""
