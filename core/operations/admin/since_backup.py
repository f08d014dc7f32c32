"""What a restore cannot take back: rows that were sent since the backup, and keys that were revoked.

The backup is amended from the store that it replaces. Where that store cannot tell, the pipeline is held.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from sqlmodel import Session

from core.clock import micros
from core.engine.assignment import Node
from core.engine.records.recording import file_name
from core.engine.running.routes import acts_outside
from core.engine.state import Kind
from core.engine.step import Target
from core.engine.traits import Repeat
from core.errors import PipedeckError
from core.health.records import refresh_series
from core.history.parts import RESTORED, Restored, files_in
from core.intake.pushed_source import PushedSource
from core.operations.set_aside import noting_missing_rows
from core.pipelines.graph import saved_graph
from core.system.disk import link_or_copy_tree
from core.words import listed
from core.workspace import Workspace
from store import keys, pipelines, restore, state
from store.snapshots import last_run_id
from store.tables.pipelines import PipelineRow


class SinceBackup:
    def __init__(self, live: Session, saved: Session) -> None:
        self._live, self._saved = live, saved
        self._restored = pipelines.every(saved)
        # A store that is older than the backup, such as a spare machine's, knows nothing of the time after it.
        is_later = last_run_id(live.connection()) >= last_run_id(saved.connection())
        self._present = {
            row.id: twin
            for row in self._restored
            if (twin := pipelines.by_id(live, row.id)) and twin.created_at == row.created_at
        }
        self._followed = self._present if is_later else {}

    @property
    def followed(self) -> list[int]:
        """The ids of the backup's pipelines whose later life the store knows."""
        return list(self._followed)

    def carry_keys(self) -> list[str]:
        """Gives the names of the backup's keys that no longer work."""
        before = {key.digest: key.name for key, _ in keys.with_pipeline_names(self._saved)}
        restore.carry_keys(self._live, self._saved, list(self._present))
        return [name for digest, name in before.items() if not keys.by_digest(self._saved, digest)]

    def carry_progress(self, workspace: Workspace) -> list[int]:
        """Gives the ids of the pipelines that go on from their present state, and so need their present rejects."""
        families = defaultdict(list)
        for twin in self._followed.values():
            families[twin.family_id].append(twin.id)
        for family_id, members in families.items():
            restore.carry_deliveries(self._live, self._saved, family_id, members)
        return [row.id for row in self._restored if self._goes_on(workspace, row)]

    def note_what_is_lost(self, workspace: Workspace, going_on: Collection[int], unpacked: Path) -> None:
        """The histories go back and the targets do not. The sources may no longer have all that was read since."""
        now = micros(workspace.clock.now())
        for row in self._restored:
            if row.id in going_on:
                continue
            targets = [node.id for node in self._nodes(row) if _is_overwritten(node)]
            is_traced = row.id in self._followed and self._trace(workspace, row.id, targets, unpacked)
            for step in targets:
                stores = (self._saved, self._live) if is_traced else (self._saved,)
                earlier = (state.load(db, row.id, step, Kind.PLACE).get(RESTORED) for db in stores)
                has_hole = any(each and not Restored(*each).is_traced for each in earlier)
                restored = Restored(now, is_traced and not has_hole)
                state.save(self._saved, row.id, {(step, Kind.PLACE, RESTORED): list(restored)})

    def _trace(self, workspace: Workspace, pipeline_id: int, targets: list[str], unpacked: Path) -> bool:
        """Note what each history lacks, and keep the keys that each target has. False if a history is damaged."""
        present, amended = state.of_kind(self._live, pipeline_id, Kind.HISTORY), {}
        try:
            for step in present.keys() - targets:
                saved = state.load(self._saved, pipeline_id, step, Kind.HISTORY)
                amended[step] = noting_missing_rows(
                    workspace, pipeline_id, step, present[step], saved, unpacked
                )
        except PipedeckError:
            return False
        for step in present.keys() & targets:
            folder = workspace.history_folder(pipeline_id) / file_name(step)
            if _has_files(folder, present[step]):
                link_or_copy_tree(folder, unpacked / folder.relative_to(workspace.home))
                amended[step] = dict(present[step])
        for step, entries in amended.items():
            state.replace(self._saved, pipeline_id, step, Kind.HISTORY, entries)
        return True

    def _has_pushed_rows(self, workspace: Workspace, row: PipelineRow, nodes: list[Node]) -> bool:
        """Nobody can ask for those again, so their history is worth keeping unless it has lost files."""
        if row.id not in self._followed or not any(isinstance(node.step, PushedSource) for node in nodes):
            return False
        return all(
            _has_files(workspace.history_folder(row.id) / file_name(step), entries)
            for step, entries in state.of_kind(self._live, row.id, Kind.HISTORY).items()
        )

    def _goes_on(self, workspace: Workspace, row: PipelineRow) -> bool:
        nodes, twin = self._nodes(row), self._followed.get(row.id)
        senders = list(filter(_sends, nodes))
        if not (senders or self._has_pushed_rows(workspace, row, nodes)):
            return False
        if twin is None or (twin.hold and senders):
            _hold(row, senders)
            return False
        # Datasets, projects and blocks' results go back, so what feeds them must be read again.
        feeds_workspace = any(node.traits.in_workspace for node in nodes)
        if twin.state_epoch == row.state_epoch and not feeds_workspace:
            restore.carry_state(self._live, self._saved, row.id)
            refresh_series(row)
            return True
        if doubling := [node for node in senders if node.traits.on_repeat is Repeat.DOUBLES]:
            _hold(row, doubling)
        return False

    def _nodes(self, row: PipelineRow) -> list[Node]:
        """With those of its children."""
        try:
            return saved_graph(self._saved, row)
        except PipedeckError:  # It cannot run either.
            return []


def _has_files(folder: Path, entries: Mapping[str, Any]) -> bool:
    return all((folder / name).exists() for name in files_in(entries))


def _sends(node: Node) -> bool:
    """Whether a row that the step gets again may arrive a second time outside the workspace."""
    return acts_outside(node) and node.traits.on_repeat is not Repeat.MERGES


def _is_overwritten(node: Node) -> bool:
    return isinstance(node.step, Target) and acts_outside(node) and node.traits.takes_corrections


def _hold(row: PipelineRow, nodes: list[Node]) -> None:
    steps = [node.id for node in nodes]
    row.paused = True
    row.hold = f"paused by a restore, as {listed(steps)} may repeat rows that were delivered since the backup"
