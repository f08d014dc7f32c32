"""Secrets at rest: encrypted in the store, with a key file that stays in the workspace's folder."""

import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken
from sqlmodel import Session

from core.errors import PipedeckError
from core.system.disk import sync
from core.workspace import Workspace
from store import settings

_RECOVERY = (
    "Put the workspace's key file back, from a backup or from the machine that set the secrets. "
    "If it is gone for good, enter each secret again with `pipedeck secret set NAME --new-key`."
)


def key_file(workspace: Workspace) -> Path:
    return workspace.home / "secret.key"


def reveal(workspace: Workspace, name: str) -> str:
    """The secret's value as it is stored now, so that a replaced secret needs no restart."""
    with workspace.store.read() as db:
        secret = settings.secret(db, name)
    if secret is None:
        raise PipedeckError(
            f"The secret {name} is not set.", f"Set it with `pipedeck secret set {name}`.", f"secret:{name}"
        )
    value = _decrypt(_read_key(workspace), secret.token)
    if value is None:
        raise _unusable_key(workspace)
    return value


def readable(db: Session, workspace: Workspace) -> dict[str, str]:
    """The value of each secret that the key file opens."""
    key = _read_key(workspace)
    values = {secret.name: _decrypt(key, secret.token) for secret in settings.secrets(db)}
    return {name: value for name, value in values.items() if value is not None}


def keep(db: Session, workspace: Workspace, name: str, value: str, new_key: bool = False) -> None:
    """Store a value. A new key file is made only on request, as it would not open the other secrets."""
    key = _read_key(workspace)
    others = settings.secrets(db)
    if others and not new_key and all(_decrypt(key, other.token) is None for other in others):
        raise _unusable_key(workspace)
    token = (key or _make_key(workspace)).encrypt(value.encode()).decode()
    settings.save_secret(db, name, token, workspace.clock.now())


def seal(workspace: Workspace, texts: Iterable[str]) -> list[str]:
    """Encrypt texts that hold a secret and are kept outside the store."""
    if (key := _read_key(workspace)) is None:
        with workspace.store.write() as db:
            if settings.secrets(db):
                raise _unusable_key(workspace)
            key = _read_key(workspace) or _make_key(workspace)
    return [key.encrypt(text.encode()).decode() for text in texts]


def unseal(workspace: Workspace, tokens: list[str | None]) -> list[str | None]:
    key = _read_key(workspace)
    texts = [token and _decrypt(key, token) for token in tokens]
    if texts.count(None) > tokens.count(None):
        hint = "Put the key file back, or dismiss them and read their rows again."
        raise PipedeckError("The rejects to retry were stored with another key file.", hint, "key file")
    return texts


def _read_key(workspace: Workspace) -> Fernet | None:
    try:
        return Fernet(key_file(workspace).read_bytes())
    except (FileNotFoundError, ValueError):
        return None


def _make_key(workspace: Workspace) -> Fernet:
    """Called within a write transaction. The file appears whole, and only its owner can read it."""
    key, path = Fernet.generate_key(), key_file(workspace)
    with suppress(FileNotFoundError):
        path.replace(path.with_suffix(".damaged"))
    with tempfile.NamedTemporaryFile(dir=workspace.home, delete=False) as draft:
        draft.write(key + b"\n")
    sync(Path(draft.name))
    Path(draft.name).replace(path)
    sync(path.parent)
    return Fernet(key)


def _decrypt(key: Fernet | None, token: str) -> str | None:
    try:
        return key.decrypt(token).decode() if key else None
    except InvalidToken:
        return None


def _unusable_key(workspace: Workspace) -> PipedeckError:
    path = key_file(workspace)
    fault = "is not the one that they were stored with" if path.exists() else "is missing"
    return PipedeckError(f"Secrets cannot be read: the key file {path} {fault}.", _RECOVERY, "key file")
