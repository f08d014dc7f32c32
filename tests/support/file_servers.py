"""A real SSH server and a real S3 server on loopback, each started once for the tests that ask for it."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from tests.support.database_servers import free_port

S3_KEY, S3_SECRET = "tester", "not-a-real-secret"


def program(name, package):
    found = shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    return found or pytest.skip(f"{name} is not installed; it comes with the package {package}")


@contextmanager
def running(command, log, attempt):
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            deadline = time.monotonic() + 90
            while True:
                try:
                    attempt()
                    break
                except Exception:
                    assert server.poll() is None and time.monotonic() < deadline, log.read_text()[-2000:]
                    time.sleep(0.1)
            yield
        finally:
            server.kill()


@pytest.fixture(scope="session")
def sftp_server(tmp_path_factory):
    with running_sshd(tmp_path_factory.mktemp("sshd")) as server:
        yield server


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with running_s3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@contextmanager
def running_sshd(folder, settings="", host_key="ed25519"):
    sshd, keygen = program("sshd", "openssh-server"), program("ssh-keygen", "openssh-client")
    port = free_port()
    for name in ("host", "user", "stranger"):
        kind = host_key if name == "host" else "ed25519"
        subprocess.run([keygen, "-q", "-t", kind, "-N", "", "-C", "", "-f", folder / name], check=True)
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # noqa: PTH103  As root, sshd insists on this empty folder.
    (folder / "config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nPidFile none\n"
        "StrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
        f"Subsystem sftp internal-sftp -d {folder}\n{settings}\n"
    )
    for name in ("host", "stranger"):
        (folder / f"known_{name}").write_text(f"[127.0.0.1]:{port} {(folder / f'{name}.pub').read_text()}")
    command = [sshd, "-D", "-e", "-f", folder / "config"]
    with running(command, folder / "log", lambda: socket.create_connection(("127.0.0.1", port)).close()):
        yield SimpleNamespace(url=f"sftp://{getpass.getuser()}@127.0.0.1:{port}", folder=folder)


@contextmanager
def running_s3(folder):
    """Has the bucket `logs`. `files` is a client for putting files there."""
    import s3fs

    weed = program("weed", "seaweedfs")
    identity = {
        "name": "tester",
        "credentials": [{"accessKey": S3_KEY, "secretKey": S3_SECRET}],
        "actions": ["Admin"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.port{kind}": free_port()
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    command = [weed, "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}"]
    command += [f"-s3.config={folder}/s3.json", "-master.volumeSizeLimitMB=16", "-master.peers=none"]
    command += [
        "-master.telemetry=false",
        "-s3.port.iceberg=0",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    files = s3fs.S3FileSystem(key=S3_KEY, secret=S3_SECRET, endpoint_url=endpoint, use_listings_cache=False)

    def attempt():
        socket.create_connection(("127.0.0.1", ports["s3.port"])).close()
        files.makedirs("logs", exist_ok=True)
        files.pipe("logs/ready", b"1")

    with running(command, folder / "log", attempt):
        yield SimpleNamespace(login={"key": S3_KEY, "secret": S3_SECRET, "endpoint": endpoint}, files=files)
