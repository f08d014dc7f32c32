"""Starting, stopping and installing the service, and being the service or a cluster worker."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from core.errors import Conflict, PipedeckError
from core.service.nodes.presence import NodeInfo, NodeRole, is_here, presence, wakeup_folder
from core.system import systemd
from core.system.privacy import private_file
from core.system.processes import end_politely, start_detached
from core.system.signals import stopped_by_signals
from core.system.wakeup import is_abandoned
from core.workspace import Workspace

if TYPE_CHECKING:
    from core.service.service import OpenApi

START_SECONDS = 60
STOP_SECONDS = 40
LOG_BYTES = 1_000_000


def log_file(workspace: Workspace) -> Path:
    return workspace.home / "service.log"


def run_service(workspace: Workspace, open_api: "OpenApi", host: str | None, port: int | None) -> None:
    """Be the service, until a signal ends it."""
    from core.service.service import Service  # It imports APScheduler, which `service start` does without.

    service = Service(workspace, open_api, host, port)
    with stopped_by_signals(service.stop):
        service.run()


def run_cluster_worker(workspace: Workspace, queues: Sequence[str], capacity: int | None) -> None:
    from core.service.cluster_worker import ClusterWorker

    worker = ClusterWorker(workspace, queues, capacity)
    with stopped_by_signals(worker.stop):
        worker.run()


def start_service(workspace: Workspace) -> bool:
    """Return once a service is alive: True if this call started it."""
    if presence(workspace).alive:
        return False
    log = log_file(workspace)
    if log.exists() and log.stat().st_size > LOG_BYTES:
        log.replace(log.with_suffix(".old.log"))
    earlier = private_file(log).stat().st_size
    store = {"PIPEDECK_DATABASE_URL": str(workspace.store.location) if workspace.store.shared else ""}
    process = start_detached(workspace.command("serve"), workspace.home, os.environ | store, log)
    deadline = time.monotonic() + START_SECONDS
    while process.returncode is None and time.monotonic() < deadline:
        if (found := presence(workspace)).service and found.alive:
            if found.service.pid != process.pid:  # Another console was quicker.
                process.terminate()
            return found.service.pid == process.pid
        time.sleep(0.05)
    process.kill()
    said = " ".join(log.read_bytes()[earlier:].decode(errors="replace").split()).removeprefix("Error: ")
    hint = f"Its log is {log}." if said else "Run `pipedeck serve` to see why."
    raise PipedeckError(f"The service did not start. {said[-500:]}".strip(), hint)


def stop_service(workspace: Workspace) -> bool:
    """Stop this machine's service and standbys, and wait until they are gone. False if there was none."""
    found = presence(workspace)
    known = {*found.nodes, *filter(None, [found.service])}
    services = [node for node in known if node.role in (NodeRole.SERVICE, NodeRole.STANDBY)]
    pids = [node.pid for node in services if _listens_here(workspace, node)]
    if not pids and found.service and found.alive:
        raise Conflict(f"The service runs on {found.service.host}.", "Stop it there.")
    end_politely(pids, STOP_SECONDS)
    return bool(pids)


def install_service(workspace: Workspace) -> tuple[Path, list[str]]:
    """Have the system start the service at boot. Gives the file written, and the commands that turn it on."""
    store = {"PIPEDECK_DATABASE_URL": str(workspace.store.location)} if workspace.store.shared else {}
    unit = systemd.install_unit(workspace.home, workspace.command("serve"), store, STOP_SECONDS)
    return unit, ["pipedeck service stop", *systemd.commands_to_enable(unit)]


def _listens_here(workspace: Workspace, node: NodeInfo) -> bool:
    """If the node does not, its process id may have gone to another program."""
    pipe = wakeup_folder(workspace) / node.id
    return is_here(node) and pipe.exists() and not is_abandoned(pipe)
