"""Keeps the workspace's size level, by removing old runs with their logs and recorded rows."""

import shutil
import time
from datetime import timedelta

from core.datasets.blocks.results import remove_unused_folders
from core.notify import outbox
from core.workspace import Workspace
from store import activity, connections, deliveries, pipelines, runs

DRY_RUNS_KEPT = timedelta(hours=1)
ACTIVITY_KEPT = timedelta(days=400)
UNLISTED_FILES_KEPT = timedelta(hours=1)
RUNS_PER_TRANSACTION = 500


def prune(workspace: Workspace) -> None:
    settings, now = workspace.settings(), workspace.clock.now()
    with workspace.store.read() as db:
        share = fair_share(runs.usage(db), settings.retention_size)
        expired = list(runs.expired(db, now - settings.retention_age, share))
        expired += runs.expired_dry(db, now - DRY_RUNS_KEPT)
    for start in range(0, len(expired), RUNS_PER_TRANSACTION):
        batch = expired[start : start + RUNS_PER_TRANSACTION]
        for run_id in batch:  # Files first: on a full disk, that makes the room which the store needs.
            shutil.rmtree(workspace.run_folder(run_id), ignore_errors=True)
        with workspace.store.write() as db:
            runs.remove(db, batch)
    with workspace.store.write() as db:
        pipelines.remove_health_changes(db, now - settings.retention_age)
        connections.forget_idle_traffic(db, now - settings.retention_age)
        activity.forget(db, now - max(settings.retention_age, ACTIVITY_KEPT))
    outbox.prune(workspace)
    _remove_folders_without_a_run(workspace)
    _remove_unlisted_sent_files(workspace)
    remove_unused_folders(workspace, now - settings.retention_age)


def fair_share(usage: list[int], total: int) -> int:
    """The most that one pipeline may keep. The heaviest give way, so that none evicts another's history."""
    left = total
    for place, used in enumerate(sorted(usage)):
        if used > (share := left // (len(usage) - place)):
            return share
        left -= used
    return total


def _remove_unlisted_sent_files(workspace: Workspace) -> None:
    """Merges and deleted pipelines leave them. A younger file may be about to be listed."""
    oldest = time.time() - UNLISTED_FILES_KEPT.total_seconds()
    if files := [file for file in workspace.sent_folder.glob("*") if file.stat().st_mtime < oldest]:
        with workspace.store.write() as db:
            # A restore, which swaps both the files and their list, has to wait.
            listed = deliveries.listed_files(db)
            for file in files:
                if file.name not in listed:
                    file.unlink(missing_ok=True)


def _remove_folders_without_a_run(workspace: Workspace) -> None:
    """Deleted pipelines leave them. Folders are listed before runs are, so that a new run's folder is safe."""
    folders = [folder for folder in workspace.run_folder(0).parent.glob("*") if folder.name.isdecimal()]
    with workspace.store.read() as db:
        known = runs.all_ids(db)
    for folder in folders:
        if int(folder.name) not in known:
            shutil.rmtree(folder, ignore_errors=True)
