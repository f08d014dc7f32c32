"""Secrets: setting one, and seeing who uses it. No operation gives a value back."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from sqlmodel import Session

from core.activity import Subject, record
from core.connections.logins import note_new_login
from core.errors import Conflict, NotFound, RequestError, suggest
from core.secrets import vault
from core.settings import smtp_secrets
from core.templates import secrets_in
from core.words import listed
from core.workspace import Workspace
from store import connections, pipelines, settings

LONGEST_VALUE = 100_000


@dataclass(frozen=True)
class Secret:
    name: str
    updated_at: datetime | None
    """None for a secret that is used but was never set."""
    used_by: tuple[str, ...]
    """The names of pipelines, also of those that use it through a connection."""
    settings: tuple[str, ...]
    """The workspace settings that use it."""
    connections: tuple[str, ...] = ()


def list_secrets(workspace: Workspace) -> list[Secret]:
    with workspace.store.read() as db:
        return list(_secrets(db).values())


def set_secret(workspace: Workspace, name: str, value: str, new_key: bool = False) -> Secret:
    """Set or replace a value. Runs that start from now on use it."""
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise RequestError(
            "That is not a name for a secret.", "Use up to 100 letters, digits, dots, dashes and underscores."
        )
    value = value.strip("\r\n")
    if not value.strip():
        raise RequestError("The value is empty, so nothing was changed.", "Type it, or pipe it in.")
    if len(value) > LONGEST_VALUE:
        raise RequestError(f"The value is over {LONGEST_VALUE:,} characters.", "Check what was piped in.")
    with workspace.store.write() as db:
        vault.keep(db, workspace, name, value, new_key)
        record(db, workspace, "set", Subject("secret", name))
        for connection in connections.every(db):
            if name in connection.secrets:
                note_new_login(connection, workspace.clock.now())
        return _secrets(db)[name]


def delete_secret(workspace: Workspace, name: str) -> None:
    with workspace.store.write() as db:
        known = _secrets(db)
        if (stored := settings.secret(db, name)) is None:
            raise NotFound(f"There is no secret {name}.", suggest(name, set(known) - {name}))
        if users := known[name].connections + known[name].used_by + known[name].settings:
            raise Conflict(
                f"The secret {name} is used by {listed(users)}.",
                "Take it out of them first, or replace its value.",
            )
        db.delete(stored)
        record(db, workspace, "delete", Subject("secret", name))


def unused_secrets(db: Session) -> set[str]:
    known = _secrets(db).values()
    return {each.name for each in known if not (each.used_by or each.settings or each.connections)}


def _secrets(db: Session) -> dict[str, Secret]:
    users, uses = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for pipeline, names in pipelines.secrets_in_use(db):
        for name in names:
            users[name].append(pipeline)
    through, users_of = defaultdict[str, list[str]](list), connections.user_names(db)
    for connection in connections.every(db):
        for name in connection.secrets:
            through[name].append(connection.name)
            users[name] = sorted({*users[name], *users_of.get(connection.name, [])})
    values = settings.values(db)
    for key, value in values.items():
        mentioned = smtp_secrets(values) if key == "smtp.user" else secrets_in(value)
        for name in mentioned:
            uses[name].append(key)
    updated = {secret.name: secret.updated_at for secret in settings.secrets(db)}
    return {
        name: Secret(name, updated.get(name), tuple(users[name]), tuple(uses[name]), tuple(through[name]))
        for name in sorted({*updated, *users, *uses})
    }
