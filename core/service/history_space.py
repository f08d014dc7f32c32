"""Keeps the histories within the workspace's limit, and removes the files that nothing lists."""

from pathlib import Path
from typing import Any

from sqlmodel import Session

from core.engine.state import Kind
from core.history.parts import ADDED, EVICT, SUMMARY, bytes_kept, files_in, parts_in
from core.workspace import Workspace
from store import pipelines, runs, state

_SPARE_SHARE = 0.1
"""Room is made for this much more, so that the limit is not met again by the next run."""


def tidy_histories(workspace: Workspace) -> None:
    with workspace.store.read() as db:
        kept = state.by_pipeline(db, Kind.HISTORY)
        rows = pipelines.every(db)
    for row in rows:
        listed = {name for entries in kept.get(row.id, {}).values() for name in files_in(entries)}
        if any(path.name not in listed for path in _files(workspace, row.id)):
            with workspace.store.write() as db:
                if not runs.active(db, row.id):  # A run writes its files before it lists them.
                    remove_unlisted(db, workspace, row.id, keeps_set_aside=True)
    _ask_for_room(workspace, kept)


def remove_unlisted(db: Session, workspace: Workspace, pipeline_id: int, keeps_set_aside: bool) -> None:
    """A killed run leaves such files. Those that `state undo` can bring back stay as long as runs do."""
    lists = list(state.of_kind(db, pipeline_id, Kind.HISTORY).values())
    if keeps_set_aside:
        oldest = workspace.clock.now() - workspace.settings().retention_age
        for edit in state.edits(db, pipeline_id):
            if edit.at >= oldest:
                lists += [entries for _, kind, entries in edit.before["state"] if kind == Kind.HISTORY]
    listed = {name for entries in lists for name in files_in(entries)}
    for path in _files(workspace, pipeline_id):
        if path.name not in listed:
            path.unlink(missing_ok=True)


def _ask_for_room(workspace: Workspace, kept: dict[int, dict[str, dict[str, Any]]]) -> None:
    """Mark the oldest files of the sources that no total needs. Each source's next run erases them."""
    limit = workspace.settings().history_size
    histories = {
        (pipeline, step): entries for pipeline, steps in kept.items() for step, entries in steps.items()
    }
    if (size := sum(map(bytes_kept, histories.values()))) <= limit:
        return
    candidates = sorted(
        (part.last_read, part.ids[1], part.size, source)
        for source, entries in histories.items()
        if not entries.get(SUMMARY, {}).get("is_needed")
        for part in parts_in(entries, ADDED)
    )
    last_ids = {}
    for _, last_id, part_size, source in candidates:
        if size <= limit * (1 - _SPARE_SHARE):
            break
        size, last_ids[source] = size - part_size, last_id
    with workspace.store.write() as db:
        for (pipeline_id, step), last_id in last_ids.items():
            if pipelines.by_id(db, pipeline_id):
                state.save(db, pipeline_id, {(step, Kind.HISTORY, EVICT): last_id})


def _files(workspace: Workspace, pipeline_id: int) -> list[Path]:
    return list(workspace.history_folder(pipeline_id).glob("*/*.parquet"))
