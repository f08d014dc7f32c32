"""A duplicate has its original's settings, state, history and rejects, and feeds the same destinations."""

from datetime import timedelta

from sqlmodel import Session

from core.activity import Subject, record
from core.engine.state import Kind
from core.errors import RequestError
from core.operations.authoring.batch import Effect, SaveBatch, Saved
from core.operations.authoring.connections import note_uses
from core.operations.changing import announce_health
from core.operations.lookup import PipelineRef, find_pipeline
from core.operations.pipelines import export_pipeline, require_free_name
from core.pipelines.definition import Document
from core.pipelines.saving import save_version
from core.pipelines.state_edits import repeating
from core.progress.trackers import series_trackers, trackers_of
from core.service.nodes.presence import wake_supervisors
from core.system.disk import link_or_copy_tree
from core.tables.window import Window
from core.words import counted
from core.workspace import Workspace
from store import coverage, deliveries, sensors, state
from store.tables.pipelines import PipelineRow

LONGEST_BACKTRACK = timedelta(days=7)


def duplicate_pipeline(
    workspace: Workspace,
    pipeline: PipelineRef,
    name: str,
    backtrack: timedelta = LONGEST_BACKTRACK,
    schedule: Document | None = None,
    paused: bool = False,
) -> Saved:
    """Its first run starts at the copied position or `backtrack` ago, whichever is earlier.

    `schedule` has the `every` or the `cron` that takes the place of the original's, and may set `nightly_resync`.
    """
    if not timedelta(0) <= backtrack <= LONGEST_BACKTRACK:
        raise RequestError("A backtrack is 0 to 7 days.", "To reach further back, backfill the duplicate.")
    document = export_pipeline(workspace, pipeline) | {"name": name}
    if schedule:
        document = {key: value for key, value in document.items() if key not in ("every", "cron")} | schedule
    plan, now = SaveBatch(workspace).plan(document, None), workspace.clock.now()

    with workspace.store.write() as db:
        original = find_pipeline(db, pipeline)
        require_free_name(db, plan.checked.definition.name)
        copy = save_version(db, None, plan.checked.document, now)
        copy.original_id = original.family_id
        # It gets the same state, so it would repeat the same rows.
        copy.paused, copy.hold = paused or bool(original.hold), original.hold
        for (step, kind), tracker in trackers_of(db, original.id).items():
            copied = tracker.backtracked(now - backtrack) if backtrack else tracker
            state.replace(db, copy.id, step, kind, copied.dump())
        read_on = state.of_kind(db, original.id, Kind.POSITION) if backtrack else {}
        for (step, kind), entries in repeating(db, copy.id, read_on, Window.onwards(now - backtrack)).items():
            state.replace(db, copy.id, step, kind, entries)
        link_or_copy_tree(workspace.history_folder(original.id), workspace.history_folder(copy.id))
        # Its positions lie past these rows, and the original may be deleted.
        link_or_copy_tree(workspace.rejects_folder(original.id), workspace.rejects_folder(copy.id))
        copy.rejects = original.rejects
        deliveries.share_platforms(db, original.id, copy.id)
        coverage.copy_coverage(db, original.id, copy.id)
        sensors.copy_sensors(db, original.id, copy.id)
        notes = [_what_was_copied(db, original), *([f"It too is {copy.hold}."] if copy.hold else [])]
        if paused:
            notes.append("It is paused until you resume it.")
        record(db, workspace, "duplicate", Subject.of(copy), f"from {original.name}")
        note_uses(db, workspace, copy, plan.checked.nodes)
        announce_health(db, workspace, copy)
    wake_supervisors(workspace)
    return Saved(copy.id, copy.name, copy.version, Effect.CREATED, (*notes, *plan.notes))


def _what_was_copied(db: Session, original: PipelineRow) -> str:
    positions = (
        ", ".join(each.describe() for each in series_trackers(db, original.id).values()) or "0 positions"
    )
    destinations = counted(len(deliveries.destinations_of(db, original.id)), "destination")
    return f"It has the state of {original.name}, with {positions} and {destinations}, and writes to the same targets."
