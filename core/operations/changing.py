"""The transaction in which an operator's change to a pipeline is made."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlmodel import Session

from core.notify.events import announce_health as announce_health
from core.operations.lookup import PipelineRef, find_pipeline
from core.service.nodes.presence import wake_supervisors
from core.workspace import Workspace
from store.tables.pipelines import PipelineRow


@contextmanager
def changing(workspace: Workspace, pipeline: PipelineRef) -> Iterator[tuple[Session, PipelineRow]]:
    """On leaving, any change of health is stored with it, and the service sees the new schedule."""
    with workspace.store.write() as db:
        row = find_pipeline(db, pipeline)
        yield db, row
        announce_health(db, workspace, row)
    wake_supervisors(workspace)
