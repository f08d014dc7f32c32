"""Notices are saved with the event that causes them, and sent afterwards."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any
from uuid import uuid4

from sqlmodel import Session

from core.errors import PipedeckError
from core.pipelines.notices import Notices, Webhook, split_addresses
from core.pipelines.saving import saved_document
from core.workspace import Workspace
from store import incidents, notices
from store.tables.notices import NoticeRow
from store.tables.pipelines import PipelineRow

KEEP_DELIVERED = timedelta(days=2)
NEVER = datetime(9000, 1, 1, tzinfo=UTC)
"""When a notice that was turned down is due."""


class Undeliverable(PipedeckError):
    """The other side is there, and turned down this one notice. Others may still get through."""


class TurnedDown(Undeliverable):
    """For good, as when a mailbox does not exist. The notice stays in sight, and is tried only on request."""


class NoticeKind(StrEnum):
    RUN = "run"
    ALERT = "alert"
    RECOVERY = "recovery"
    REPORT = "report"
    REMINDER = "reminder"
    TEST = "test"


class Channel(StrEnum):
    MAIL = "mail"
    WEBHOOK = "webhook"


@dataclass(frozen=True)
class NoticeRoute:
    channel: str
    address: str
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Message:
    """The same news for people, by mail, and for programs, by webhook."""

    kind: NoticeKind
    subject: str
    text: str
    payload: dict[str, Any]
    attachments: tuple[str, ...] = ()

    def body(self, channel: str) -> str:
        return self.text if channel == Channel.MAIL else json.dumps(self.payload)


def notices_of(db: Session, pipeline: PipelineRow) -> Notices:
    return Notices.model_validate(saved_document(db, pipeline).get("notify") or {})


def routes_to(addresses: tuple[str, ...], *webhooks: Webhook | None) -> list[NoticeRoute]:
    """A route for each address and webhook, once."""
    routes = [NoticeRoute(Channel.MAIL, address) for address in addresses]
    routes += [NoticeRoute(Channel.WEBHOOK, hook.url, hook.headers) for hook in webhooks if hook]
    return list({route.address: route for route in routes}.values())


def alert_routes(workspace: Workspace, own: Notices) -> list[NoticeRoute]:
    """Who hears about a pipeline's health: those named for the workspace, and its own."""
    settings = workspace.settings()
    shared_hook = Webhook.model_construct(url=settings.alerts_webhook) if settings.alerts_webhook else None
    return routes_to(
        (*split_addresses(settings.alerts_email or ""), *own.email.to), shared_hook, own.alert_webhook
    )


def notice_for(
    route: NoticeRoute, message: Message, now: datetime, incident_id: int | None = None
) -> NoticeRow:
    return NoticeRow(
        uid=uuid4().hex,
        kind=message.kind,
        incident_id=incident_id,
        channel=route.channel,
        address=route.address,
        headers=route.headers,
        subject=message.subject,
        body=message.body(route.channel),
        attachments=list(message.attachments) if route.channel == Channel.MAIL else None,
        created_at=now,
        due_at=now,
    )


def prune(workspace: Workspace) -> None:
    """Forget old incidents and delivered notices. What is undelivered stays until it goes or is discarded."""
    now, age = workspace.clock.now(), workspace.settings().retention_age
    with workspace.store.write() as db:
        incidents.forget_closed(db, now - age)
        notices.forget_delivered(db, now - KEEP_DELIVERED)
