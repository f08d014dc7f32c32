"""Which processes supervise this workspace's runs, and whether a service is among them."""

import socket
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from pathlib import Path

from sqlmodel import Session

from core.system import wakeup
from core.workspace import Workspace
from store import nodes, runs
from store.tables.service import NodeRow

LEASE = timedelta(seconds=30)
"""A node that has not been heard from for this long is taken for dead, and so are its runs."""
DEFAULT_QUEUE = "default"


class NodeRole(StrEnum):
    SERVICE = "service"
    STANDBY = "standby"
    WORKER = "worker"
    COMMAND = "command"


@dataclass(frozen=True)
class NodeInfo:
    id: str
    role: NodeRole
    host: str
    pid: int
    alive: bool
    started_at: datetime
    last_seen: datetime
    queues: tuple[str, ...]
    address: str | None
    runs: tuple[int, ...]


@dataclass(frozen=True)
class Presence:
    alive: bool
    """Whether a service is following the schedule."""
    service: NodeInfo | None
    """The live service, or else one that died or froze. None if the last one was stopped, or there was none."""
    nodes: tuple[NodeInfo, ...]
    """Every live service, standby, cluster worker and supervising command."""


def presence(workspace: Workspace) -> Presence:
    with workspace.store.read() as db:
        running = runs.running(db)
        known = [_describe(node, alive, running) for node, alive in roll_call(db, workspace)]
    services = [node for node in known if node.role == NodeRole.SERVICE]
    service = max(services, key=lambda node: node.alive, default=None)
    return Presence(bool(service and service.alive), service, tuple(node for node in known if node.alive))


def roll_call(db: Session, workspace: Workspace) -> list[tuple[NodeRow, bool]]:
    """Each node, and whether it is alive. On this machine a death shows at once, elsewhere by the lease."""
    known, now = nodes.all_nodes(db), nodes.store_time(db)
    return [(node, node.lease_until > now and not _died_here(workspace, node)) for node in known]


def wakeup_folder(workspace: Workspace) -> Path:
    return workspace.home / "nodes"


def wake_supervisors(workspace: Workspace) -> None:
    for pipe in wakeup_folder(workspace).glob("*"):
        wakeup.wake(pipe)


def is_here(node: NodeRow | NodeInfo) -> bool:
    return node.host == socket.gethostname()


def _died_here(workspace: Workspace, node: NodeRow) -> bool:
    return is_here(node) and wakeup.is_abandoned(wakeup_folder(workspace) / node.id)


def _describe(node: NodeRow, alive: bool, running: list[tuple[int, str | None]]) -> NodeInfo:
    return NodeInfo(
        id=node.id,
        role=NodeRole(node.role),
        host=node.host,
        pid=node.pid,
        alive=alive,
        started_at=node.started_at,
        last_seen=node.lease_until - LEASE,
        queues=tuple(node.queues),
        address=node.address,
        runs=tuple(sorted(run_id for run_id, node_id in running if node_id == node.id)),
    )
