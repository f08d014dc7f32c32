"""A node's lease, and what becomes of the runs of a node that has lost it."""

import os
import socket
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress

from sqlmodel import Session

from core.engine.reports import RunStatus
from core.service.nodes.presence import LEASE, NodeRole, roll_call, wakeup_folder
from core.service.outcome import Cutoff, record_ending
from core.system.wakeup import Wakeup, is_abandoned
from core.workspace import Workspace
from store import nodes, runs
from store.errors import StoreError
from store.tables.service import NodeRow

RENEW_SECONDS = 3


class LeaseHolder:
    """This process, as the store knows it. One that wants to be the service stands by while another is."""

    def __init__(self, workspace: Workspace, role: NodeRole, queues: Sequence[str] = ()) -> None:
        self.id = uuid.uuid4().hex
        self.host = socket.gethostname()
        self.role = role
        self.address: str | None = None
        self.wakeup = Wakeup(wakeup_folder(workspace) / self.id)
        self._workspace, self._queues = workspace, list(queues)
        self._started_at = workspace.clock.now()
        self._renewed = float("-inf")

    def renew_if_due(self) -> None:
        # By the wall clock, as leases are: the monotonic one stands still while the machine sleeps.
        if abs(time.time() - self._renewed) >= RENEW_SECONDS:
            self.renew()

    def holds_lease(self, db: Session) -> bool:
        """If not, the next turn renews it."""
        if not (held := nodes.holds_lease(db, self.id)):
            self._renewed = float("-inf")
        return held

    def renew(self) -> None:
        with self._workspace.store.write() as db:
            # First, as a lease that has lapsed is lost to its own node too.
            present = _interrupt_lost_runs(db, self._workspace)
            role = self._role_among(db, present)
            db.merge(
                NodeRow(
                    id=self.id,
                    role=role,
                    host=self.host,
                    pid=os.getpid(),
                    started_at=self._started_at,
                    lease_until=nodes.store_time(db) + LEASE,
                    queues=self._queues,
                    address=self.address,
                )
            )
        self.role, self._renewed = role, time.time()

    def _role_among(self, db: Session, present: list[tuple[NodeRow, bool]]) -> NodeRole:
        others = [(node, alive) for node, alive in present if node.id != self.id]
        role = self.role
        if role in (NodeRole.SERVICE, NodeRole.STANDBY):
            taken = any(alive and node.role == NodeRole.SERVICE for node, alive in others)
            role = NodeRole.STANDBY if taken else NodeRole.SERVICE
        # A dead service stays on record until it has a successor, so that screens can say when it died.
        dead = [
            node
            for node, alive in others
            if not alive and (node.role != NodeRole.SERVICE or role == NodeRole.SERVICE)
        ]
        nodes.remove(db, [node.id for node in dead])
        for node in dead:
            pipe = wakeup_folder(self._workspace) / node.id
            if is_abandoned(pipe):
                pipe.unlink(missing_ok=True)
        return role

    def leave(self) -> None:
        with suppress(StoreError), self._workspace.store.write() as db:
            nodes.remove(db, [self.id])
        self.wakeup.close()


def recover_lost_runs(workspace: Workspace) -> None:
    """Interrupt the runs whose supervisor is dead. With none, this only reads."""
    with workspace.store.read() as db:
        running = runs.running(db)
        lost = running and _lost_among(running, roll_call(db, workspace))
    if lost and not workspace.store.is_read_only:
        with workspace.store.write() as db:
            _interrupt_lost_runs(db, workspace)


def _lost_among(running: list[tuple[int, str | None]], present: list[tuple[NodeRow, bool]]) -> list[int]:
    living = {node.id for node, alive in present if alive}
    return [run_id for run_id, node_id in running if node_id not in living]


def _interrupt_lost_runs(db: Session, workspace: Workspace) -> list[tuple[NodeRow, bool]]:
    present = roll_call(db, workspace)
    for run_id in _lost_among(runs.running(db), present):
        if run := runs.by_id(db, run_id):
            reason = f"The process that supervised it on {run.host} ended or stopped answering."
            cutoff = Cutoff(RunStatus.INTERRUPTED, reason, "The next run goes on from what was saved.")
            record_ending(db, workspace, run, cutoff)
    return present
