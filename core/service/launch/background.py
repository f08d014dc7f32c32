"""Starts and stops a service that outlives the command or the console that asked for it."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from core.errors import Conflict, PipedeckError
from core.privacy import private_file
from core.service.nodes.presence import NodeInfo, Role, bells, is_here, presence
from core.service.nodes.wakeup import is_abandoned
from core.service.supervision.process_tree import lives
from core.workspace import Workspace

START_SECONDS = 60
STOP_SECONDS = 40
LOG_BYTES = 1_000_000


def log_file(workspace: Workspace) -> Path:
    return workspace.home / "service.log"


def serve_command(workspace: Workspace) -> list[str]:
    return [sys.executable, "-P", "-m", "console", "--home", str(workspace.home), "serve"]


def start_service(workspace: Workspace) -> bool:
    """Return once a service is alive: True if this call started it."""
    if presence(workspace).alive:
        return False
    log = log_file(workspace)
    if log.exists() and log.stat().st_size > LOG_BYTES:
        log.replace(log.with_suffix(".old.log"))
    store = {"PIPEDECK_DATABASE_URL": str(workspace.store.location) if workspace.store.shared else ""}
    with private_file(log).open("a") as output:
        earlier = output.tell()
        process = subprocess.Popen(
            serve_command(workspace),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=workspace.home,
            env=os.environ | store,
            start_new_session=True,
        )
    threading.Thread(target=process.wait, name="service", daemon=True).start()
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
    services = [node for node in known if node.role in (Role.SERVICE, Role.STANDBY)]
    processes = [process for node in services if (process := _process_of(workspace, node))]
    if not processes and found.service and found.alive:
        raise Conflict(f"The service runs on {found.service.host}.", "Stop it there.")
    for process in processes:
        with suppress(psutil.Error):
            process.terminate()
            process.send_signal(signal.SIGCONT)
    deadline = time.monotonic() + STOP_SECONDS
    while any(map(lives, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    for process in filter(lives, processes):
        process.kill()
    return bool(processes)


def _process_of(workspace: Workspace, node: NodeInfo) -> psutil.Process | None:
    """Only while its bell is answered, as a dead node's process id may have gone to another program."""
    with suppress(psutil.Error):
        if is_here(node) and (bell := bells(workspace) / node.id).exists() and not is_abandoned(bell):
            return psutil.Process(node.pid)
    return None
