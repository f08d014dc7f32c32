"""A throwaway workspace with a real service and real cluster workers, for benchmarks that watch or kill them."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import psutil

from benchmarks.measure import PIPEDECK
from core.operations.admin.config import set_setting
from core.service.nodes.presence import presence
from core.system.processes import lives
from core.workspace import STORE_FILE, Workspace
from store.errors import StoreError

Found = TypeVar("Found")


def until(look: Callable[[], Found], what: str, seconds: float = 120) -> Found:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(StoreError):
            if found := look():
                return found
        time.sleep(0.02)
    raise TimeoutError(f"{what} did not happen within {seconds} s")


class Deployment:
    def __init__(self, folder: Path, store_url: str | None) -> None:
        self.folder = folder
        self.workspace = Workspace.open(folder / "home", store_url or folder / "home" / STORE_FILE)
        set_setting(self.workspace, "timezone", "UTC")
        self.environment = {
            "PIPEDECK_HOME": str(self.workspace.home),
            "PIPEDECK_DATABASE_URL": store_url or "",
        }
        self.nodes: dict[psutil.Popen, tuple[str, ...]] = {}
        """The processes that were started and not yet ended, with their arguments."""
        self._seen: set[psutil.Process] = set()

    def start(self, *arguments: str, wait: bool = True) -> psutil.Popen:
        with (self.folder / "nodes.log").open("a") as log:
            node = psutil.Popen(
                [PIPEDECK, *arguments],
                env=os.environ | self.environment,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        self.nodes[node] = arguments
        if wait:
            until(lambda: node.pid in self.present() or node.poll() is not None, f"the start of {arguments}")
        if node.returncode is not None:
            raise RuntimeError(f"{arguments} ended:\n{self.log()}")
        return node

    def present(self) -> set[int]:
        return {node.pid for node in presence(self.workspace).nodes}

    def log(self) -> str:
        return (self.folder / "nodes.log").read_text()

    def workers_of(self, node: psutil.Popen) -> list[psutil.Process]:
        self._seen.update(node.children(recursive=True))
        return list(filter(lives, node.children()))

    def end(self, node: psutil.Popen, kill: bool = False) -> int:
        with suppress(psutil.NoSuchProcess):
            self.workers_of(node)
            node.resume()
            node.kill() if kill else node.terminate()
        del self.nodes[node]
        return node.wait(60)

    def left_behind(self) -> list[psutil.Process]:
        """The processes that ended nodes had started, and that are still there."""
        ours = {child for node in self.nodes for child in node.children(recursive=True)}
        return list(filter(lives, self._seen - ours))

    def close(self) -> None:
        for node in list(self.nodes):
            self.end(node)
        self.workspace.close()


@contextmanager
def deployment(folder: Path, postgres: bool = False) -> Iterator[Deployment]:
    with ExitStack() as stack:
        url = None
        if postgres:
            from tests.support.database_servers import postgres_server

            url = stack.enter_context(postgres_server(durable=True)) + "/postgres"
        yield stack.enter_context(closing(Deployment(folder, url)))
