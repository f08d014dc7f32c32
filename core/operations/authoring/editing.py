"""Creating pipelines and changing their settings."""

from collections.abc import Sequence
from pathlib import Path

from core.operations.authoring.batch import SaveBatch, Saved, SavedConnection, require_version
from core.operations.lookup import PipelineRef, find_pipeline
from core.operations.pipelines import export_pipeline
from core.pipelines.definition import Document
from core.pipelines.files import read_file
from core.workspace import Workspace
from store.tables.pipelines import PipelineRow


def apply_files(workspace: Workspace, paths: Sequence[Path]) -> tuple[list[Saved], list[SavedConnection]]:
    """Create or update each pipeline and connection in the files. A problem is told with its file and line."""
    found = [written for path in paths for written in read_file(path)]
    batch = SaveBatch(workspace, [written.document for written in found], found)
    return batch.apply(), batch.saved_connections


def apply_documents(workspace: Workspace, documents: Sequence[Document]) -> list[Saved]:
    return SaveBatch(workspace, documents).apply()


def create_pipeline(workspace: Workspace, document: Document) -> Saved:
    """Raises Conflict if the name is taken."""
    batch = SaveBatch(workspace)
    return batch.save([batch.plan(document, None)])[0]


def edit_pipeline(workspace: Workspace, pipeline: PipelineRef, document: Document, version: int) -> Saved:
    """Save over `version`, which is the one that the editor opened. The document may have a new name."""
    batch = SaveBatch(workspace)
    with workspace.store.read() as db:
        row = find_pipeline(db, pipeline)
    require_version(row, version)
    return batch.save([batch.plan(document, row)])[0]


def review_draft(workspace: Workspace, pipeline: PipelineRef | None, document: Document) -> tuple[str, ...]:
    """The notes that saving would give. Raises InvalidPipeline as saving would, and stores nothing."""
    row = _saved(workspace, pipeline)
    return SaveBatch(workspace).plan(document, row).notes


def prepare_draft(workspace: Workspace, pipeline: PipelineRef | None, document: Document) -> Document:
    """The draft as a preview can run it: checked, with its steps' ids, and typed passwords in the vault."""
    batch = SaveBatch(workspace)
    row = _saved(workspace, pipeline)
    plan = batch.plan(document, row)
    with workspace.store.write() as db:
        batch.extractor.keep(db)
    return plan.checked.document


def restore_version(workspace: Workspace, pipeline: PipelineRef, version: int) -> Saved:
    """Save an earlier version as the newest, under today's name."""
    with workspace.store.read() as db:
        row = find_pipeline(db, pipeline)
    document = export_pipeline(workspace, row.id, version) | {"name": row.name}
    batch = SaveBatch(workspace)
    return batch.save([batch.plan(document, row, ids_are_chosen=False)])[0]


def _saved(workspace: Workspace, pipeline: PipelineRef | None) -> PipelineRow | None:
    with workspace.store.read() as db:
        return None if pipeline is None else find_pipeline(db, pipeline)
