"""What is done to a pipeline as a whole: export, pause, resume, rename and delete."""

import shutil
from dataclasses import dataclass
from datetime import datetime
from itertools import count

from sqlmodel import Session

from core.activity import Subject, record
from core.engine.reports import RunStatus
from core.errors import Conflict, NotFound
from core.notify import incidents
from core.operations.changing import changing
from core.operations.lookup import PipelineRef, find_pipeline
from core.operations.moments import until_in_words
from core.pipelines.definition import Document
from core.pipelines.differences import differences
from core.pipelines.saving import save_version, saved_document
from core.pipelines.wiring import settings_of
from core.roles import Role
from core.service.nodes.leases import recover_lost_runs
from core.service.nodes.presence import wake_supervisors
from core.service.queue import HOLD_HINT, withdraw_scheduled
from core.steps.catalog import PARENT
from core.words import listed
from core.workspace import Workspace
from store import deliveries, pipelines, runs


@dataclass(frozen=True)
class Version:
    version: int
    saved_at: datetime
    changes: tuple[str, ...]
    """The settings and the steps that differ from the version before."""


def pipeline_names(workspace: Workspace) -> list[str]:
    with workspace.store.read() as db:
        return pipelines.names(db)


def free_name(workspace: Workspace, wanted: str) -> str:
    """The name, or if it is taken, the name with a number."""
    taken = set(pipeline_names(workspace))
    names = (wanted + (f"-{number}" if number > 1 else "") for number in count(1))
    return next(name for name in names if name not in taken)


def export_pipeline(workspace: Workspace, pipeline: PipelineRef, version: int | None = None) -> Document:
    """The document as it was saved, by default in its current version. It holds no password."""
    with workspace.store.read() as db:
        row = find_pipeline(db, pipeline)
        if version is not None and not 1 <= version <= row.version:
            raise NotFound(f"{row.name} has no version {version}.", f"It has 1 to {row.version}.")
        return pipelines.document(db, row.id, version or row.version)


def list_versions(workspace: Workspace, pipeline: PipelineRef) -> list[Version]:
    """Newest first."""
    with workspace.store.read() as db:
        saved = pipelines.versions(db, find_pipeline(db, pipeline).id)
    versions = [
        Version(new.version, new.saved_at, tuple(differences(old.document, new.document)) if old else ())
        for old, new in zip([None, *saved], saved, strict=False)
    ]
    return versions[::-1]


def pause_pipeline(workspace: Workspace, pipeline: PipelineRef, until: datetime | None = None) -> None:
    """No more runs are scheduled. One that has begun goes on."""
    with changing(workspace, pipeline) as (db, row):
        if until and row.hold:
            raise Conflict(f"{row.name} is {row.hold}, which only a person can end.", HOLD_HINT)
        row.paused, row.paused_until = True, until
        withdraw_scheduled(db, workspace, row.id)
        record(db, workspace, "pause", Subject.of(row), until_in_words(workspace, until))


def resume_pipeline(workspace: Workspace, pipeline: PipelineRef) -> None:
    """The stale and silent timers start again from now."""
    with changing(workspace, pipeline) as (db, row):
        if row.paused:
            row.paused, row.paused_until, row.hold, row.resumed_at = False, None, None, workspace.clock.now()
            record(db, workspace, "resume", Subject.of(row))


def rename_pipeline(workspace: Workspace, pipeline: PipelineRef, name: str) -> str:
    """State and history stay, and the pipelines that run this one follow. Gives the name as it is stored."""
    from core.pipelines.validation import read_definition  # It imports the engine, which a list does without.

    with changing(workspace, pipeline) as (db, row):
        document, now = saved_document(db, row) | {"name": name}, workspace.clock.now()
        name = read_definition(document).name
        if name != row.name:
            require_free_name(db, name)
            record(db, workspace, "rename", Subject.of(row), f"to {name}")
            follow_rename(db, row.name, name, now)
            save_version(db, row, document, now)
    return name


def delete_pipeline(workspace: Workspace, pipeline: PipelineRef) -> None:
    """Its versions, runs, state and rejects go. What it wrote to its targets stays."""
    recover_lost_runs(workspace)
    with workspace.store.write() as db:
        row = find_pipeline(db, pipeline)
        if parents := [parent["name"] for parent in parents_of(db, row.name)]:
            raise Conflict(f"{row.name} is run by {listed(parents)}.", "Take that step out first.")
        if any(run.status == RunStatus.RUNNING for run in runs.active(db, row.id)):
            raise Conflict(f"{row.name} is running.", "Stop it first, with `pipedeck stop`.")
        folders = [workspace.run_folder(run_id) for run_id in runs.ids_of_pipeline(db, row.id)]
        own = (
            workspace.rejects_folder,
            workspace.history_folder,
            workspace.inbox_folder,
            workspace.blocks_folder,
            workspace.drafts_folder,
            workspace.cache_folder,
        )
        folders += [folder_of(row.id) for folder_of in own]
        record(db, workspace, "delete", Subject.of(row))
        db.delete(row)
        db.flush()
        deliveries.drop_abandoned_platforms(db)
        incidents.close_deserted(db, workspace)
    wake_supervisors(workspace)
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


def require_free_name(db: Session, name: str) -> None:
    if pipelines.by_name(db, name):
        raise Conflict(f"There is already a pipeline {name}.", "Choose another name.")


def follow_rename(db: Session, old: str, new: str, now: datetime) -> None:
    for parent in parents_of(db, old):
        steps = [step | dict.fromkeys(_naming(step, old), new) for step in parent["steps"]]
        save_version(db, find_pipeline(db, parent["name"]), parent | {"steps": steps}, now)


def parents_of(db: Session, name: str) -> list[Document]:
    documents = pipelines.documents_with_word(db, PARENT)
    return [document for document in documents if any(_naming(step, name) for step in document["steps"])]


def _naming(step: Document, child: str) -> list[str]:
    """The step's settings that name this pipeline as one to run."""
    named = [key for key, value in step.items() if str(value) == child]
    return [key for key in named if key in settings_of(step, Role.CHILD)]
