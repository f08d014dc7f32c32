"""Adds what a lookup missed to its dictionary."""

from pathlib import Path

from core.engine.dictionaries import Translating
from core.errors import NotFound, RequestError, suggest
from core.operations.authoring.batch import Saved
from core.operations.authoring.editing import edit_pipeline
from core.operations.lookup import PipelineRef, find_pipeline, find_run
from core.pipelines.definition import Document
from core.pipelines.saving import saved_document
from core.steps.catalog import step_class
from core.workspace import Workspace


def add_entry(workspace: Workspace, pipeline: PipelineRef, step: str, key: str, value: str) -> Saved | None:
    """Gives the new version, if the dictionary is written in the pipeline."""
    with workspace.store.read() as db:
        row = find_pipeline(db, pipeline)
        document = saved_document(db, row)
    if not (settings := _add(workspace, document, step, key, value)):
        return None
    steps = [each | settings if each["id"] == step else each for each in document["steps"]]
    return edit_pipeline(workspace, row.id, document | {"steps": steps}, row.version)


def add_missed(workspace: Workspace, run_id: int, step: str, key: str, value: str) -> Saved | None:
    """For a miss in this run, which may be the preview of a draft."""
    with workspace.store.read() as db:
        run = find_run(db, run_id)
    if run.draft is None and run.pipeline_id is not None:
        return add_entry(workspace, run.pipeline_id, step, key, value)
    if _add(workspace, run.draft or {"steps": []}, step, key, value):
        raise RequestError(
            "This dictionary is written in the draft.", "Go back to the editor, and add it there."
        )
    return None


def _add(workspace: Workspace, document: Document, step: str, key: str, value: str) -> Document:
    lookups = {
        each["id"]: each for each in document["steps"] if issubclass(step_class(each["use"]), Translating)
    }
    if step not in lookups:
        raise NotFound(
            f"The pipeline has no lookup {step}.",
            suggest(step, lookups) or "For a child pipeline's step, name the child.",
        )
    if not (key.strip() and value.strip()):
        raise RequestError("An entry needs a key and a value.")
    lookup = step_class(lookups[step]["use"]).model_validate(lookups[step])
    assert isinstance(lookup, Translating)
    return lookup.add_entry(key, value, Path(document.get("folder") or "."), workspace.timezone.key)
