"""Checks that a process which runs a PostgreSQL store's pipelines has the same files as the others."""

import uuid
from pathlib import Path

from sqlmodel import Session

from core.errors import PipedeckError
from core.system.privacy import private_file
from core.workspace import SHARED_ID, Workspace
from store import settings


def check_shared_folder(workspace: Workspace) -> None:
    """The first process gives its folder an id. A second folder would split logs, rejects and datasets."""
    path = workspace.home / SHARED_ID
    with workspace.store.write() as db:
        expected = settings.values(db).get(SHARED_ID) or share_folder(db, workspace.home)
    if _id_in(workspace.home) != expected:
        raise PipedeckError(
            f"{workspace.home} is not the data folder that this store's service and workers share.",
            "Mount their folder on this machine, and name it with --home or PIPEDECK_HOME. "
            f"If it is gone for good, write {expected} into {path}.",
        )


def share_folder(db: Session, home: Path) -> str:
    folder_id = _id_in(home) or uuid.uuid4().hex
    private_file(home / SHARED_ID).write_text(f"{folder_id}\n")
    settings.save_value(db, SHARED_ID, folder_id)
    return folder_id


def _id_in(home: Path) -> str:
    path = home / SHARED_ID
    return path.read_text().strip() if path.exists() else ""


def check_shared_key(workspace: Workspace) -> None:
    from core.secrets import vault

    with workspace.store.read() as db:
        secrets = settings.secrets(db)
        if not secrets or vault.readable(db, workspace):
            return
    vault.reveal(workspace, secrets[0].name)  # It fails, and says what is wrong with the key file.
