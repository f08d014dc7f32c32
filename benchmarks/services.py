"""Starts pipedeck's service and Prefect's, each on loopback with one pipeline of three empty steps."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from benchmarks.measure import PIPEDECK, measure
from benchmarks.peers.environment import NO_TELEMETRY, SCRIPTS, program
from tests.support.database_servers import free_port

THREE_STEPS = [
    {"use": "rows", "rows": [{"n": 1}]},
    {"use": "select", "keep": ["n"]},
    {"use": "select", "keep": ["n"]},
]
_LONGEST_START = 300


@dataclass(frozen=True)
class Served:
    url: str
    processes: list[psutil.Process]
    env: dict[str, str]


@contextmanager
def pipedeck_service(folder: Path) -> Iterator[Served]:
    env, port = {"PIPEDECK_HOME": str(folder / "pipedeck")}, free_port()
    file = folder / "three-steps.json"
    file.write_text(json.dumps({"name": "three-steps", "every": "1d", "steps": THREE_STEPS}))
    measure([PIPEDECK, "apply", file], env)
    with _running([PIPEDECK, "serve", "--port", port], env, folder / "pipedeck.log") as service:
        url = f"http://127.0.0.1:{port}"
        _wait_for(lambda: httpx.get(f"{url}/healthz").is_success, folder / "pipedeck.log")
        yield Served(url, [service], env)


@contextmanager
def prefect_service(folder: Path, settings: Mapping[str, str]) -> Iterator[Served]:
    port, log = free_port(), folder / "prefect.log"
    url = f"http://127.0.0.1:{port}/api"
    env = NO_TELEMETRY | {"PREFECT_HOME": str(folder / "prefect"), "PREFECT_API_URL": url, **settings}
    start = [program("prefect", "prefect"), "server", "start", "--host", "127.0.0.1", "--port", port]
    with _running(start, env, log) as server:
        _wait_for(lambda: httpx.get(f"{url}/health").is_success, log)
        with _running([program("prefect"), SCRIPTS / "steps_prefect.py", "serve"], env, log) as runner:
            _wait_for(lambda: httpx.get(f"{url}/deployments/name/three-steps/served").is_success, log)
            yield Served(url, [server, runner], env)


@contextmanager
def _running(command: Sequence[object], env: Mapping[str, str], log: Path) -> Iterator[psutil.Process]:
    with log.open("a") as output:
        process = psutil.Popen(
            list(map(str, command)), env=os.environ | env, stdout=output, stderr=subprocess.STDOUT
        )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            process.terminate()
            for survivor in psutil.wait_procs(family, timeout=20)[1]:
                survivor.kill()


def _wait_for(ready: Callable[[], bool], log: Path) -> None:
    deadline = time.monotonic() + _LONGEST_START
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if ready():
                return
        time.sleep(0.3)
    raise SystemExit(f"It did not start:\n{log.read_text()}")
