"""A pipeline as a file to edit. A draft that cannot be saved is kept, and is opened again next time."""

from dataclasses import dataclass
from pathlib import Path

from core.errors import RequestError
from core.operations.batch import Saved
from core.operations.editing import edit_pipeline
from core.operations.lookup import PipelineRef, find_pipeline
from core.pipelines.files import read_pipelines, write_yaml
from core.pipelines.problems import InvalidPipeline
from core.pipelines.saving import saved_document
from core.workspace import Workspace


@dataclass(frozen=True)
class Draft:
    path: Path
    pipeline_id: int
    version: int
    is_resumed: bool


def open_draft(workspace: Workspace, pipeline: PipelineRef) -> Draft:
    with workspace.store.read() as db:
        row = find_pipeline(db, pipeline)
        text = write_yaml(saved_document(db, row))
    path = workspace.drafts_folder(row.id) / f"version-{row.version}.yaml"
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.write_text(text, encoding="utf-8")
    return Draft(path, row.id, row.version, is_resumed=path.read_bytes() != text.encode())


def save_draft(workspace: Workspace, draft: Draft) -> Saved | None:
    """An empty file drops the draft, and gives None."""
    try:
        saved = _save(workspace, draft) if draft.path.read_bytes().strip() else None
    except RequestError as error:
        error.hint = f"{error.hint} Your draft is kept at {draft.path}.".strip()
        raise
    draft.path.unlink()
    return saved


def _save(workspace: Workspace, draft: Draft) -> Saved:
    written, *others = read_pipelines(draft.path.read_bytes(), draft.path.name)
    if others:
        raise RequestError("The draft holds more than one pipeline.", "Add others with `pipedeck apply`.")
    try:
        return edit_pipeline(workspace, draft.pipeline_id, written.document, draft.version)
    except InvalidPipeline as invalid:
        raise written.located(invalid) from invalid
