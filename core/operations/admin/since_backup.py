"""What a restore cannot take back: rows that were sent since the backup, and keys that were revoked.

The backup is amended from the store that it replaces. Where that store cannot tell, the pipeline is held.
"""

from collections import defaultdict
from functools import partial

from sqlmodel import Session

from core.engine.step import Step
from core.errors import PipedeckError
from core.health.records import refresh_series
from core.pipelines.definition import Definition
from core.pipelines.graph import build_graph
from core.pipelines.saving import saved_definition, saved_document
from core.steps.items.block.step import Block
from core.steps.targets.write_dataset import WriteDataset
from core.steps.targets.write_http.step import WriteHttp
from core.steps.targets.write_project import WriteProject
from core.steps.web.request import Request
from core.targets.table_target import TableTarget
from core.words import listed
from store import deliveries, keys, pipelines, restore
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

    def carry_keys(self) -> list[str]:
        """Gives the names of the backup's keys that no longer work."""
        before = {key.digest: key.name for key, _ in keys.with_pipeline_names(self._saved)}
        restore.carry_keys(self._live, self._saved, list(self._present))
        return [name for digest, name in before.items() if not keys.by_digest(self._saved, digest)]

    def carry_progress(self) -> list[int]:
        """Gives the ids of the pipelines that go on from their present state, and so need their present rejects."""
        families = defaultdict(list)
        for twin in self._followed.values():
            families[twin.family_id].append(twin.id)
        for family_id, members in families.items():
            restore.carry_deliveries(self._live, self._saved, family_id, members)
        return [row.id for row in self._restored if self._goes_on(row)]

    def _goes_on(self, row: PipelineRow) -> bool:
        steps, twin = self._steps(row), self._followed.get(row.id)
        if not (senders := [name for name, step in steps.items() if _sends(step)]):
            return False
        if twin is None or twin.hold:
            _hold(row, senders)
            return False
        # Datasets, projects and blocks' results go back, so what feeds them must be read again.
        feeds_workspace = any(
            isinstance(step, Block | WriteDataset | WriteProject) for step in steps.values()
        )
        if twin.state_epoch == row.state_epoch and not feeds_workspace:
            restore.carry_state(self._live, self._saved, row.id)
            refresh_series(self._saved, row)
            return True
        deliveries.mark_rereading(self._saved, row.id)
        if without_ledger := [name for name in senders if not _has_ledger(steps[name])]:
            _hold(row, without_ledger)
        return False

    def _steps(self, row: PipelineRow) -> dict[str, Step]:
        """With those of its children."""
        definition = Definition.model_validate(saved_document(self._saved, row))
        try:
            nodes = build_graph(definition, partial(saved_definition, self._saved))
        except PipedeckError:  # It cannot run either.
            return {}
        return {node.id: node.step for node in nodes}


def _sends(step: Step) -> bool:
    """Whether a row that it gets again may arrive a second time outside the workspace."""
    if isinstance(step, TableTarget):
        return step.mode == "append" and not step.key and not isinstance(step, WriteDataset)
    return isinstance(step, WriteHttp) or (isinstance(step, Request) and step.verb != "GET")


def _has_ledger(step: Step) -> bool:
    return isinstance(step, WriteHttp) and (step.mode == "upsert" or bool(step.key))


def _hold(row: PipelineRow, steps: list[str]) -> None:
    row.paused = True
    row.hold = f"paused by a restore, as {listed(steps)} may repeat rows that were delivered since the backup"
