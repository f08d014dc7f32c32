"""A workspace: the store, and the folder that holds keys, recorded runs and datasets."""

import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from zoneinfo import ZoneInfo

import platformdirs

from core.clock import Clock
from core.errors import RequestError
from core.settings import WorkspaceSettings
from core.system.privacy import FOLDER_MODE, private_file
from core.words import listed
from store import settings
from store.database import Store
from store.opening import open_store

STORE_FILE = "store.db"
BACKUPS = "backups"
SHARED_ID = "shared.id"
"""The file that ties a folder to a PostgreSQL store."""
ITEM_FOLDERS = ("datasets", "projects", "blocks")
_FOLDERS = ("runs", "rejects", "history", "inbox", "sent", "drafts", "cache", *ITEM_FOLDERS)
_MARKER_FILE = ".pipedeck"


def chosen_home(home: Path | None = None) -> Path:
    """The workspace's folder, which may not exist."""
    chosen = home or os.environ.get("PIPEDECK_HOME") or platformdirs.user_data_path("pipedeck")
    return Path(chosen).expanduser().resolve()


def find_home(home: Path | None = None) -> Path:
    """The workspace's folder, made on first use, with all that pipedeck keeps in it private to its owner."""
    folder = chosen_home(home)
    if folder.is_file():
        raise RequestError(f"The workspace {folder} is not a folder.", "Check --home and PIPEDECK_HOME.")
    folder.mkdir(mode=FOLDER_MODE, parents=True, exist_ok=True)
    if not ((folder / _MARKER_FILE).exists() or (folder / STORE_FILE).exists()):
        _move_in(folder)
    return folder


def _move_in(folder: Path) -> None:
    """Pruning and restoring delete within pipedeck's folders, so none of them may be someone else's."""
    if taken := [name for name in _FOLDERS if (folder / name).exists()]:
        raise RequestError(
            f"{folder} is not a workspace, and pipedeck would take over its {listed(taken)}.",
            "Name a new or empty folder with --home or PIPEDECK_HOME.",
        )
    with suppress(OSError):
        if not any(folder.iterdir()):  # One that has other uses stays as open as it is.
            folder.chmod(FOLDER_MODE)
        private_file(folder / _MARKER_FILE)


def _own_store(folder: Path) -> Path:
    """A second store would run the pipelines again from old positions, and prune the first one's logs."""
    if (folder / SHARED_ID).exists():
        raise RequestError(
            f"The workspace {folder} keeps its store in PostgreSQL.",
            f"Set PIPEDECK_DATABASE_URL. To use SQLite here instead, delete {folder / SHARED_ID}.",
        )
    return folder / STORE_FILE


@dataclass(frozen=True)
class Workspace:
    home: Path
    store: Store
    clock: Clock

    @classmethod
    def open(
        cls, home: Path | None = None, database_url: str | Path | None = None, clock: Clock | None = None
    ) -> "Workspace":
        """Open the workspace, and make it on first use."""
        folder = find_home(home)
        url = database_url or os.environ.get("PIPEDECK_DATABASE_URL") or _own_store(folder)
        workspace = cls(folder, open_store(url, folder / BACKUPS), clock or Clock())
        if "timezone" not in workspace.settings().model_fields_set:
            workspace._adopt_host_zone()
        return workspace

    def close(self) -> None:
        self.store.close()

    def settings(self) -> WorkspaceSettings:
        """The settings as they are stored now, so that a change needs no restart."""
        with self.store.read() as db:
            return WorkspaceSettings.model_validate(settings.values(db))

    @property
    def timezone(self) -> ZoneInfo:
        return ZoneInfo(self.settings().timezone)

    def command(self, *words: str) -> list[str]:
        """The command line that runs pipedeck on this workspace."""
        return [sys.executable, "-P", "-m", "console", "--home", str(self.home), *words]

    def run_folder(self, run_id: int) -> Path:
        return self.home / "runs" / str(run_id)

    def rejects_folder(self, pipeline_id: int) -> Path:
        return self.home / "rejects" / str(pipeline_id)

    def history_folder(self, pipeline_id: int) -> Path:
        return self.home / "history" / str(pipeline_id)

    def inbox_folder(self, pipeline_id: int) -> Path:
        return self.home / "inbox" / str(pipeline_id)

    @property
    def sent_folder(self) -> Path:
        return self.home / "sent"

    def blocks_folder(self, pipeline_id: int) -> Path:
        return self.home / "blocks" / str(pipeline_id)

    def drafts_folder(self, pipeline_id: int) -> Path:
        return self.home / "drafts" / str(pipeline_id)

    def cache_folder(self, pipeline_id: int) -> Path:
        return self.home / "cache" / "pipelines" / str(pipeline_id)

    def _adopt_host_zone(self) -> None:
        """Done once, so that moving the workspace or the machine never changes how times are read."""
        import tzlocal

        try:
            zone = ZoneInfo(tzlocal.get_localzone_name() or "UTC").key.replace("Etc/UTC", "UTC")
        except (KeyError, ValueError):
            zone = "UTC"
        with self.store.write() as db:
            settings.save_value(db, "timezone", zone)
