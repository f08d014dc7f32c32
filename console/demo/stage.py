"""A throwaway workspace with every scene's pipelines, and a service to run them."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from console.demo import dam, files, loggers, prices, recordings
from core.operations.admin.service import start_service, stop_service
from core.operations.authoring.editing import apply_documents
from core.operations.running.runs import Run, start_run, wait_for
from core.operations.values import Busy
from core.system.signals import exiting_on_hangup
from core.workspace import Workspace

_SCENES = {
    "dam": dam.scene,
    "files": files.scene,
    "loggers": loggers.scene,
    "prices": prices.scene,
    "recordings": recordings.scene,
}
"""Each starts its servers, writes its files, and yields its pipelines in the order in which they first run."""


@contextmanager
def staged() -> Iterator[tuple[Workspace, list[str]]]:
    """Gives the workspace and the pipelines to start with. All is removed on leaving."""
    with ExitStack() as stack:
        stack.enter_context(exiting_on_hangup())
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pipedeck-demo-"))).resolve()
        # Named outright, so that PIPEDECK_DATABASE_URL cannot put the demo into a real store.
        workspace = stack.enter_context(
            closing(Workspace.open(root / "workspace", root / "workspace/store.db"))
        )
        scenes = stack.enter_context(ExitStack())
        stack.callback(stop_service, workspace)
        documents = []
        for name, scene in _SCENES.items():
            (root / name).mkdir()
            documents += scenes.enter_context(scene(workspace, root / name))
        apply_documents(workspace, documents)
        start_service(workspace)
        yield workspace, [document["name"] for document in documents]


def start_all(workspace: Workspace, names: list[str]) -> None:
    for name in names:
        with suppress(Busy):
            start_run(workspace, name)


def run_in_turn(workspace: Workspace, names: list[str]) -> Iterator[Run]:
    for name in names:
        try:
            run_id = start_run(workspace, name).id
        except Busy as scheduled:
            run_id = scheduled.run_id
        yield wait_for(workspace, run_id)
