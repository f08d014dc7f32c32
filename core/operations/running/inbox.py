"""Takes what is posted to a pipeline."""

from core.clock import micros
from core.errors import NotFound
from core.operations.admin.keys import Access, KeyScope
from core.operations.lookup import find_pipeline
from core.progress.inbox import Inbox, PushedMessage
from core.progress.inbox import InboxFull as InboxFull
from core.service.inboxes import pushed_steps
from core.workspace import Workspace
from store import pipelines


def open_inboxes(workspace: Workspace, caller: Access, pipeline: str) -> list[Inbox]:
    """Those of the pipeline with this name or id, if the caller may post to them and they have room."""
    caller.require(KeyScope.RUN)
    with workspace.store.read() as db:
        is_id = pipeline.isdecimal() and len(pipeline) < 10 and not pipelines.by_name(db, pipeline)
        row = find_pipeline(db, int(pipeline) if is_id else pipeline)
        caller.require(KeyScope.RUN, row.id)
        inboxes = [step.inbox for step in pushed_steps(db, workspace, row) if not step.source.listens]
    if not inboxes:
        raise NotFound(f"{row.name} has no inbox.", "Give it a `read_inbox` step.")
    for inbox in inboxes:
        inbox.require_room()
    return inboxes


def post(workspace: Workspace, inboxes: list[Inbox], payloads: list[bytes]) -> None:
    """They are on the disk when this returns. The service starts a run for them."""
    for inbox in inboxes:
        inbox.add([PushedMessage(micros(workspace.clock.now()), payload) for payload in payloads])
