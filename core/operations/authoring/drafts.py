"""Drafts: pipelines that are being edited. One that is left unsaved is kept as a file, valid or not."""

import difflib
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from core.errors import RequestError
from core.operations.authoring.batch import Saved
from core.operations.authoring.credentials import without_credentials
from core.operations.authoring.editing import create_pipeline, edit_pipeline, review_draft
from core.operations.lookup import find_pipeline
from core.pipelines import wiring as wiring
from core.pipelines.definition import Definition, Document
from core.pipelines.files import read_pipelines, read_value, write_yaml
from core.pipelines.problems import InvalidPipeline, Mistake
from core.pipelines.saving import saved_document
from core.pipelines.schedule import Schedule
from core.secrets.extractor import SecretExtractor
from core.service.jobs import UNSAVED
from core.system.privacy import private_file, private_folder
from core.templates import secrets_in
from core.workspace import Workspace

NEXT_RUNS = 3


@dataclass(frozen=True)
class Draft:
    document: Document
    pipeline_id: int | None = None
    """None for a new pipeline."""
    version: int = 0
    """The version that the editing began from."""
    saved: Document | None = None

    @property
    def changed(self) -> bool:
        return self.document != self.saved

    @property
    def saved_ids(self) -> set[str]:
        return {step["id"] for step in self.saved["steps"]} if self.saved else set()

    @property
    def secrets(self) -> list[str]:
        return sorted(secrets_in([self.document.get(name) for name in ("notify", "alarms", "steps")]))


@dataclass(frozen=True)
class Review:
    problems: tuple[Mistake, ...]
    notes: tuple[str, ...] = ()
    """What saving would mean for state and secrets."""
    next_runs: tuple[datetime, ...] = ()


def open_draft(workspace: Workspace, pipeline_id: int) -> Draft:
    with workspace.store.read() as db:
        pipeline = find_pipeline(db, pipeline_id)
        document = saved_document(db, pipeline)
    return Draft(_editable(document), pipeline.id, pipeline.version, document)


def new_draft(document: Document) -> Draft:
    """Its relative paths start in the working directory, as they would on the command line."""
    return Draft(_editable(document | {"folder": document.get("folder") or str(Path.cwd())}))


def review(workspace: Workspace, draft: Draft) -> Review:
    try:
        notes = review_draft(workspace, draft.pipeline_id, draft.document)
    except InvalidPipeline as invalid:
        return Review(invalid.problems)
    except RequestError as error:
        return Review((Mistake((), error.with_hint),))
    return Review((), notes, tuple(_next_runs(workspace, draft)))


def save_draft(workspace: Workspace, draft: Draft) -> Saved:
    """Raises Conflict if the pipeline was saved by someone else since the draft was opened."""
    if draft.pipeline_id is None:
        saved = create_pipeline(workspace, draft.document)
    else:
        saved = edit_pipeline(workspace, draft.pipeline_id, draft.document, draft.version)
    discard_kept(workspace, draft.pipeline_id)
    return saved


def on_latest_version(workspace: Workspace, draft: Draft) -> Draft:
    """The same document, as an edit of whatever is saved now."""
    if draft.pipeline_id is None:
        return draft
    return replace(open_draft(workspace, draft.pipeline_id), document=draft.document)


def differences(draft: Draft) -> list[str]:
    """What saving would change, as the lines of a unified diff."""
    old, new = (write_yaml(document or {}).splitlines() for document in (draft.saved, draft.document))
    return [line for line in list(difflib.unified_diff(old, new, n=2))[2:] if not line.startswith("@@")]


def keep(workspace: Workspace, draft: Draft) -> Path:
    """Write the draft to its file, until it is saved or discarded. Typed passwords go to the vault."""
    extractor = SecretExtractor(workspace)
    text = write_yaml(without_credentials(workspace, draft.document, extractor))
    with workspace.store.write() as db:
        extractor.keep(db)
    discard_kept(workspace, draft.pipeline_id)
    path = workspace.drafts_folder(draft.pipeline_id or UNSAVED) / f"version-{draft.version}.yaml"
    private_folder(path.parent)
    private_file(path).write_text(text, encoding="utf-8")
    return path


def kept_file(workspace: Workspace, pipeline_id: int | None) -> Path | None:
    kept = workspace.drafts_folder(pipeline_id or UNSAVED).glob("version-*.yaml")
    return max(kept, key=_version_of, default=None)


def read_kept(draft: Draft, path: Path) -> Draft:
    """The draft as its file has it, with the version that the file began from."""
    first, *others = read_pipelines(path.read_bytes(), "the draft")
    if others:
        raise RequestError("The draft holds several pipelines.", "Add the others with `pipedeck apply`.")
    return replace(draft, document=_editable(first.document), version=_version_of(path))


def discard_kept(workspace: Workspace, pipeline_id: int | None) -> None:
    while path := kept_file(workspace, pipeline_id):
        path.unlink(missing_ok=True)


def pasted_steps(text: str) -> list[wiring.Written]:
    """One step, a list of them, or a whole pipeline's. Edge Impulse's steps are translated."""
    value = read_value(text, "the pasted text")
    if isinstance(value, dict):
        value = value.get("steps", [value])
    return _own_steps(value)


def _version_of(path: Path) -> int:
    return int(path.stem.removeprefix("version-"))


def _editable(document: Document) -> Document:
    steps = wiring.with_ids(_own_steps(document.get("steps")))
    wiring.inputs(steps)  # Imports the steps now, so that drawing the graph never has to wait for that.
    return document | {"steps": steps}


def _own_steps(steps: object) -> list[wiring.Written]:
    if not (isinstance(steps, list) and steps and all(isinstance(step, dict) for step in steps)):
        raise RequestError("There is no list of steps.", "A step starts like this: `- use: filter`.")
    if all("use" in step for step in steps):
        return steps
    from core.pipelines.edge_impulse import translate

    return [step for group in translate(steps) for step in group]


def _next_runs(workspace: Workspace, draft: Draft) -> list[datetime]:
    definition, now = Definition.model_validate(draft.document), workspace.clock.now()
    anchor = now
    if draft.pipeline_id is not None:
        with workspace.store.read() as db:
            saved = find_pipeline(db, draft.pipeline_id)
        if definition.interval and definition.interval.total_seconds() == saved.every_seconds:
            anchor = saved.anchor
    return Schedule(definition.interval, definition.cron, anchor, workspace.timezone).upcoming(now, NEXT_RUNS)
