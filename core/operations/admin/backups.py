"""Backs a workspace up, restores it, and copies its store to PostgreSQL."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from sqlmodel import Session

from core.activity import Subject, record
from core.datasets.blocks.temporary import remove_temporary_folders
from core.engine.reports import RunStatus
from core.errors import Conflict, NotFound, RequestError
from core.operations.admin.archive import CONTENTS, unpack_archive, write_archive
from core.service.nodes.leases import recover_lost_runs
from core.service.nodes.presence import presence, wake_supervisors
from core.service.nodes.sharing import share_folder
from core.service.outcome import Cutoff, record_ending
from core.system.disk import link_or_copy_tree, sync, sync_disk
from core.system.privacy import private_file, private_folder
from core.workspace import BACKUPS, STORE_FILE, Workspace, find_home
from store import pipelines, runs
from store.database import address
from store.errors import UnreadableStore
from store.opening import open_store
from store.snapshots import is_in_use, is_sound, replace_contents
from store.tables.pipelines import PipelineRow


@dataclass(frozen=True)
class Backup:
    path: Path
    bytes: int


@dataclass(frozen=True)
class RestoreOutcome:
    pipelines: int
    previous: Path | None
    """What the workspace held before."""
    held: dict[str, str]
    """By pipeline, why it may not run until it is resumed."""
    keys_left_out: list[str]


@dataclass(frozen=True)
class Copied:
    store: str
    pipelines: int
    rows: int


def back_up(workspace: Workspace, place: Path | str = ".", runs: bool = True, key: bool = True) -> Backup:
    """Write to a file, or under a dated name in a folder. The file appears whole, and only its owner reads it."""
    path = Path(place).expanduser().absolute()
    if str(place).endswith(os.sep):
        path.mkdir(parents=True, exist_ok=True)
    if path.is_dir():
        path /= f"pipedeck-{workspace.clock.now():%Y%m%d-%H%M%S}.tar.gz"
    if path.exists():
        raise Conflict(f"{path} exists already.", "Choose another name, or remove it first.")
    if not path.parent.is_dir():
        raise NotFound(f"There is no folder {path.parent}.", "Make it first.")
    if any(path.resolve().is_relative_to(workspace.home / name) for name in CONTENTS):
        raise RequestError(f"{path} is among the files to be saved.", "Choose a place outside the workspace.")
    leave_out = [name for name, wanted in (("runs", runs), ("secret.key", key)) if not wanted]
    with tempfile.TemporaryDirectory(prefix=".pipedeck-", dir=path.parent) as scratch:
        unfinished = private_file(Path(scratch, "backup"))
        with unfinished.open("wb") as file:
            write_archive(workspace, file, Path(scratch), leave_out)

        sync(unfinished)
        unfinished.replace(path)
    return Backup(path, path.stat().st_size)


def restore(home: Path | None, path: Path, up_to_date: bool = False) -> RestoreOutcome:
    """Replace what the workspace holds. A live service goes on with the new contents, and ends its runs.

    `up_to_date` is the user's word that nothing was sent or revoked since the backup, as when moving machines.
    """
    if not path.is_file():
        raise NotFound(f"There is no file {path}.", "Name a file that `pipedeck backup` wrote.")
    folder = find_home(home)
    with tempfile.TemporaryDirectory(prefix=".restore-", dir=folder) as name:
        unpacked = Path(name)
        unpack_archive(path, unpacked)
        with closing(open_store(unpacked / STORE_FILE)) as saved, closing(_open_anyhow(folder)) as workspace:
            previous = _keep_previous(workspace)
            sync_disk(folder)
            with saved.write() as source, workspace.store.write() as db:
                left_out = [] if up_to_date else _carry_over(workspace, db, source, unpacked)
                source.flush()
                for run_id, _ in runs.running(db):  # Their workers are about to be killed.
                    remove_temporary_folders(workspace.run_folder(run_id) / "scratch")
                replace_contents(source.connection(), db.connection())
                db.expunge_all()  # What it has loaded is of the former contents.
                _swap_files(unpacked, folder)
                if workspace.store.shared:
                    share_folder(db, folder)
                restored = pipelines.every(db)
                _stop_queued(db, workspace, restored)
                record(db, workspace, "restore", Subject("backup", path.name))
                sync_disk(folder)
            recover_lost_runs(workspace)
            wake_supervisors(workspace)
    return RestoreOutcome(
        len(restored), previous, {row.name: row.hold for row in restored if row.hold}, left_out
    )


def copy_store(home: Path | None, url: str) -> Copied:
    """Copy the folder's SQLite store into an unused PostgreSQL one. The files stay where they are."""
    folder = find_home(home)
    if not (folder / STORE_FILE).exists():
        raise NotFound(f"There is no SQLite store in {folder}.", "Name the workspace with --home.")
    with (
        closing(Workspace.open(folder, folder / STORE_FILE)) as workspace,
        closing(open_store(url)) as target,
    ):
        where = address(target.engine.url)
        # Written to by nobody meanwhile, so that the copy lacks nothing.
        with workspace.store.write() as source, target.write() as db:
            if presence(workspace).nodes:
                raise Conflict("The workspace is in use.", "Stop it first with `pipedeck service stop`.")
            if is_in_use(db.connection()):
                raise Conflict(f"{where} holds a workspace already.", "Copy into an empty database.")
            rows = replace_contents(source.connection(), db.connection())
            share_folder(db, folder)
            return Copied(where, len(pipelines.names(db)), rows)


def _open_anyhow(home: Path) -> Workspace:
    """A SQLite store that is damaged, or too new, is set aside."""
    try:
        workspace = Workspace.open(home)
        if is_sound(workspace.store):
            return workspace
        with closing(workspace):
            if presence(workspace).nodes:  # They would go on with the file that is set aside.
                raise Conflict("The store is damaged, and in use.", "First use `pipedeck service stop`.")
    except UnreadableStore:
        if os.environ.get("PIPEDECK_DATABASE_URL"):
            raise
    aside = Path(tempfile.mkdtemp(prefix="unreadable-", dir=private_folder(home / BACKUPS)))
    for file in home.glob(f"{STORE_FILE}*"):
        file.replace(aside / file.name)
    return Workspace.open(home)


def _keep_previous(workspace: Workspace) -> Path | None:
    with workspace.store.read() as db:
        if not is_in_use(db.connection()) and not any((workspace.home / name).exists() for name in CONTENTS):
            return None
    name = f"before-restore-{workspace.clock.now():%Y%m%d-%H%M%S-%f}.tar.gz"
    return back_up(workspace, private_folder(workspace.home / BACKUPS) / name).path


def _carry_over(workspace: Workspace, live: Session, saved: Session, unpacked: Path) -> list[str]:
    """Amend the unpacked backup, and give the names of the keys that it loses."""
    from core.operations.admin.since_backup import SinceBackup  # It imports the steps.

    since = SinceBackup(live, saved)
    going_on = since.carry_progress(workspace)
    since.note_what_is_lost(workspace, going_on, unpacked)
    for pipeline_id in going_on:
        for folder in (workspace.rejects_folder(pipeline_id), workspace.history_folder(pipeline_id)):
            link_or_copy_tree(folder, unpacked / folder.relative_to(workspace.home))
    for pipeline_id in since.followed:  # Their senders were told that these messages are safe.
        if (inbox := workspace.inbox_folder(pipeline_id)).exists():
            link_or_copy_tree(inbox, unpacked / inbox.relative_to(workspace.home))
    # What was sent is never rolled back. Retention removes the files that the restored store does not list.
    if workspace.sent_folder.exists():
        shutil.copytree(workspace.sent_folder, unpacked / workspace.sent_folder.name, dirs_exist_ok=True)
    return since.carry_keys()


def _stop_queued(db: Session, workspace: Workspace, restored: Sequence[PipelineRow]) -> None:
    """They have probably run since, and a backfill would send its readings again."""
    for pipeline in restored:
        for run in runs.active(db, pipeline.id):
            if run.status == RunStatus.QUEUED:
                record_ending(db, workspace, run, Cutoff(RunStatus.STOPPED, "It was restored from a backup."))


def _swap_files(unpacked: Path, home: Path) -> None:
    """A key file stays if the backup has none, as it may well be the one that its secrets need."""
    for name in CONTENTS:
        new, old = unpacked / name, home / name
        if old.is_dir() and not old.is_symlink():
            old.replace(unpacked / f"{name}.old")
        elif old.is_symlink():
            old.unlink()
        if new.exists():
            shutil.move(new, old)
