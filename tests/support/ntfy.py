"""A real ntfy server on loopback."""

import json
import subprocess
from contextlib import suppress

import httpx
import pytest

from tests.support.database_servers import CACHE, free_port
from tests.support.stores import eventually

NTFY = CACHE / "pipedeck-test-servers-ntfy/bin/ntfy"


class Ntfy(httpx.Client):
    def is_up(self):
        with suppress(httpx.TransportError):
            return self.get("/v1/health").is_success

    def messages(self, topic):
        return [json.loads(line) for line in self.get(f"/{topic}/json?poll=1").text.splitlines()]


@pytest.fixture
def ntfy():
    if not NTFY.exists():
        pytest.skip(f"{NTFY} is not installed; it comes with conda-forge's ntfy")
    address = f"127.0.0.1:{free_port()}"
    command = [NTFY, "serve", "--listen-http", address, "--log-level", "error"]
    with subprocess.Popen(command) as server, Ntfy(base_url=f"http://{address}", trust_env=False) as client:
        try:
            eventually(client.is_up)
            client.address = address
            yield client
        finally:
            server.kill()
