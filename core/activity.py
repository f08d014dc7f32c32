"""Who did what. Each act is recorded in the transaction that carries it out."""

import getpass
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from sqlmodel import Session

from core.workspace import Workspace
from store.tables.activity import ActivityRow
from store.tables.pipelines import PipelineRow

PIPEDECK = "pipedeck"
"""Who acts when a time that someone set has come."""
_LONGEST_DETAIL = 500
_actor: ContextVar[str | None] = ContextVar("actor", default=None)


class Subject(NamedTuple):
    kind: str
    """Such as pipeline, connection or secret."""
    name: str
    pipeline_id: int | None = None

    @classmethod
    def of(cls, pipeline: PipelineRow) -> "Subject":
        return cls("pipeline", pipeline.name, pipeline.id)


def record(db: Session, workspace: Workspace, action: str, subject: Subject, detail: str = "") -> None:
    """`action` is the verb of the command that does it. `detail` must hold no secret."""
    db.add(
        ActivityRow(
            at=workspace.clock.now(),
            who=storable(actor()),
            action=action,
            kind=subject.kind,
            subject=storable(subject.name),
            detail=storable(detail[:_LONGEST_DETAIL]),
            pipeline_id=subject.pipeline_id,
        )
    )


def storable(text: str) -> str:
    """PostgreSQL takes no NUL, and no store takes half of a surrogate pair."""
    return text.replace("\0", "").encode(errors="replace").decode()


@contextmanager
def acting_as(who: str) -> Iterator[None]:
    token = _actor.set(who)
    try:
        yield
    finally:
        _actor.reset(token)


def actor() -> str:
    """By default the user of this process. Under sudo, that is the person who called it."""
    try:
        return _actor.get() or os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # A container may run under a number that has no name.
        return "unknown"
