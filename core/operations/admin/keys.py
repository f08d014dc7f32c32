"""API keys: made, listed, revoked and checked."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from core.activity import Subject, record
from core.errors import Conflict, NotFound, RequestError, suggest
from core.operations.lookup import find_pipeline
from core.workspace import Workspace
from store import keys
from store.tables.keys import KeyRow

PREFIX = "ei_"
"""Edge Impulse's keys start so, and some of its tools check for it."""
_LONGEST_NAME = 100
_USE_NOTED_EVERY = timedelta(minutes=1)


class KeyScope(StrEnum):
    """Each allows all that the ones before it do."""

    READ = "read"
    RUN = "run"
    MANAGE = "manage"


class UnknownKey(RequestError):
    """The caller gave no key, or one that is not, or no longer, ours."""


class NotAllowed(RequestError):
    """The key is good, but not for this."""


@dataclass(frozen=True)
class KeyInfo:
    name: str
    scope: KeyScope
    pipeline: str | None
    start: str
    """The first characters, to tell which key a script holds."""
    created_at: datetime
    last_used_at: datetime | None


@dataclass(frozen=True)
class Access:
    """What the holder of a key may do."""

    scope: KeyScope
    pipeline_id: int | None
    name: str

    def covers(self, pipeline_id: int) -> bool:
        return self.pipeline_id in (None, pipeline_id)

    def require(self, scope: KeyScope, pipeline_id: int | None = None) -> None:
        order = list(KeyScope)
        if order.index(self.scope) < order.index(scope):
            raise NotAllowed(f"This key has the scope {self.scope}.", f"Use one with the scope {scope}.")
        if pipeline_id is not None and not self.covers(pipeline_id):
            raise NotAllowed(f"This key is only for pipeline {self.pipeline_id}.")


def create_key(workspace: Workspace, name: str, scope: str, pipeline: str | None = None) -> str:
    """Return the new key. It cannot be shown again."""
    name = name.strip()
    if not 0 < len(name) <= _LONGEST_NAME or not name.isprintable():
        raise RequestError(f"A key's name is one line of 1 to {_LONGEST_NAME} characters.")
    if scope not in list(KeyScope):
        raise RequestError(f"There is no scope {scope!r}.", suggest(scope, KeyScope))
    if pipeline and scope == KeyScope.MANAGE:
        # By editing its one pipeline, the holder could reach all that any pipeline can.
        raise RequestError("A key that manages cannot be limited to one pipeline.", "Choose read or run.")
    key = PREFIX + secrets.token_hex(32)
    with workspace.store.write() as db:
        if keys.by_name(db, name):
            raise Conflict(f"There is already a key called {name}.", "Revoke it, or choose another name.")
        pipeline_id = find_pipeline(db, pipeline).id if pipeline else None
        start, now = key[: len(PREFIX) + 6], workspace.clock.now()
        db.add(
            KeyRow(
                name=name,
                digest=_digest(key),
                start=start,
                scope=scope,
                pipeline_id=pipeline_id,
                created_at=now,
            )
        )
        record(db, workspace, "create", Subject("key", name), f"to {scope} {pipeline or 'all pipelines'}")
    return key


def list_keys(workspace: Workspace) -> list[KeyInfo]:
    with workspace.store.read() as db:
        return [
            KeyInfo(key.name, KeyScope(key.scope), pipeline, key.start, key.created_at, key.last_used_at)
            for key, pipeline in keys.with_pipeline_names(db)
        ]


def revoke_key(workspace: Workspace, name: str) -> None:
    with workspace.store.write() as db:
        if (key := keys.by_name(db, name)) is None:
            known = [key.name for key, _ in keys.with_pipeline_names(db)]
            raise NotFound(f"There is no key called {name}.", suggest(name, known))
        db.delete(key)
        record(db, workspace, "revoke", Subject("key", name))


def authenticate(workspace: Workspace, key: str | None) -> Access:
    if not key:
        raise UnknownKey("No API key was given.", "Send one in the header x-api-key.")
    with workspace.store.read() as db:
        row = keys.by_digest(db, _digest(key.strip()))
    if row is None:
        raise UnknownKey("The API key is unknown or revoked.", "Make one with `pipedeck key create`.")
    now = workspace.clock.now()
    if row.last_used_at is None or now - row.last_used_at >= _USE_NOTED_EVERY:
        with workspace.store.write() as db:
            keys.mark_used(db, row.digest, now)
    return Access(KeyScope(row.scope), row.pipeline_id, row.name)


def _digest(key: str) -> str:
    # A key is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(key.encode()).hexdigest()
