"""Who changed or started what."""

from dataclasses import dataclass
from datetime import datetime

from core.activity import acting_as as acting_as
from core.activity import storable
from core.workspace import Workspace
from store import activity

MOST_ACTS = 100_000


@dataclass(frozen=True)
class Act:
    id: int
    at: datetime
    who: str
    """A user of the machine, `key NAME` for the holder of an API key, or `pipedeck`."""
    action: str
    kind: str
    subject: str
    detail: str


def list_activity(
    workspace: Workspace,
    subject: str | None = None,
    who: str | None = None,
    since: datetime | None = None,
    limit: int = 100,
    pipeline_id: int | None = None,
) -> list[Act]:
    """Newest first."""
    subject, who = (text and storable(text) for text in (subject, who))
    with workspace.store.read() as db:
        rows = activity.latest(
            db, min(limit, MOST_ACTS), subject=subject, who=who, since=since, pipeline_id=pipeline_id
        )
    return [Act(row.id, row.at, row.who, row.action, row.kind, row.subject, row.detail) for row in rows]
