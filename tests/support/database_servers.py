"""Throwaway PostgreSQL and MariaDB servers on loopback, for tests and benchmarks."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pymysql

# Neither server runs as root.
ACCOUNT = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}


class ServerMissing(Exception):
    """The server's program is not installed."""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def postgres_server(*, durable=False):
    """Yield the URL of a new server, without a database name. It accepts any password."""
    initdb, postgres = (_program(name, "postgresql") for name in ("initdb", "postgres"))
    port = free_port()
    url = f"postgresql://postgres@127.0.0.1:{port}"
    with _data_folder() as data:
        _set_up([initdb, "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"])
        command = [postgres, "-D", data, "-p", str(port), "-h", "127.0.0.1", "-k", ""]
        command += [] if durable else ["-F"]
        with _running(command, lambda: psycopg.connect(f"{url}/postgres"), stop=signal.SIGINT):
            yield url


@contextmanager
def mariadb_server():
    """Yield the URL of a new server, without a database name. Its user has no password."""
    install, mariadbd = (_program(name, "mariadb-server") for name in ("mariadb-install-db", "mariadbd"))
    port = free_port()
    with _data_folder() as data:
        options = ["--no-defaults", f"--datadir={data}", "--innodb-log-file-size=16M"]
        _set_up([install, *options, "--auth-root-authentication-method=normal", "--skip-test-db"])
        command = [mariadbd, *options, "--bind-address=127.0.0.1", f"--port={port}", f"--socket={data}/s"]
        with _running(
            command, lambda: pymysql.connect(host="127.0.0.1", port=port, user="root"), stop=signal.SIGKILL
        ):
            yield f"mysql://root@127.0.0.1:{port}"


def _program(name, package):
    # Debian keeps both servers off an ordinary user's PATH.
    folders = [os.environ["PATH"], "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    if found := shutil.which(name, path=os.pathsep.join(folders)):
        return found
    raise ServerMissing(f"{name} is not installed; it comes with the package {package}")


@contextmanager
def _data_folder():
    with tempfile.TemporaryDirectory(prefix="pipedeck-server-") as folder:
        if ACCOUNT:
            shutil.chown(folder, ACCOUNT["user"])
        yield folder


def _set_up(command):
    done = subprocess.run(command, cwd="/", capture_output=True, text=True, **ACCOUNT)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")


@contextmanager
def _running(command, connect, stop):
    with tempfile.TemporaryFile("w+") as log:
        server = subprocess.Popen(command, cwd="/", stdout=log, stderr=log, **ACCOUNT)
        try:
            deadline = time.monotonic() + 120
            while not _answers(connect):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read()}")
                time.sleep(0.05)
            yield
        finally:
            server.send_signal(stop)
            server.wait()


def _answers(connect):
    try:
        connect().close()
    except (psycopg.OperationalError, pymysql.OperationalError):
        return False
    return True
