"""Serves the API from a thread of the service."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from console.api.app import create_app
from core.errors import PipedeckError
from core.workspace import Workspace


@contextmanager
def serving(workspace: Workspace, host: str, port: int) -> Iterator[str]:
    config = uvicorn.Config(
        create_app(workspace),
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)
    with _listen(host, port) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), name="api")
        thread.start()
        try:
            yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        finally:
            server.should_exit = True
            thread.join()


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise PipedeckError(
            f"The API cannot listen on {host}, port {port}: {reason}.",
            "Choose another with --port, or with `pipedeck config set api.port N`.",
        ) from error
    # Connections inherit this. Without it, each answer on a kept connection waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
