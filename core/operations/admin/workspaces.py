"""Looking at a workspace that may not exist, as when its folder is mistyped, without making one."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from core.workspace import SHARED_ID, STORE_FILE, Workspace, chosen_home


def missing_home(home: Path | None) -> Path | None:
    """The workspace's folder, if opening it would make an empty store there."""
    folder = chosen_home(home)
    is_shared = os.environ.get("PIPEDECK_DATABASE_URL") or (folder / SHARED_ID).exists()
    return None if is_shared or folder.is_file() or (folder / STORE_FILE).exists() else folder


@contextmanager
def blank_workspace() -> Iterator[Workspace]:
    """An empty one that is gone on leaving."""
    with TemporaryDirectory(prefix="pipedeck-") as folder, closing(Workspace.open(Path(folder))) as workspace:
        yield workspace
