"""Throwaway PostgreSQL, PgBouncer, MariaDB and MySQL servers on loopback, for tests and benchmarks."""

import getpass
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pymysql

# Debian's servers do not run as root.
ACCOUNT = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
# Where .ci/run puts conda-forge's programs. Debian's mysqld is MariaDB, so the PATH cannot tell them apart.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
MYSQLD = CACHE / "pipedeck-test-servers-mysql/bin/mysqld"
OLD_SQLITE = CACHE / "pipedeck-test-servers-sqlite/lib/libsqlite3.so.0"


class ServerMissing(Exception):
    """The server's program is not installed."""


def free_port():
    """Below those that the system gives to outgoing connections, as one could take it before a server starts."""
    while True:
        port = 12_000 + secrets.randbelow(20_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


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
        options.append(f"--tmpdir={data}")  # A server that starts deletes any temporary tables that it finds.
        _set_up([install, *options, "--auth-root-authentication-method=normal", "--skip-test-db"])
        command = [mariadbd, *options, "--bind-address=127.0.0.1", f"--port={port}", f"--socket={data}/s"]
        with _running(command, partial(_connect_as_root, port), stop=signal.SIGKILL):
            yield f"mysql://root@127.0.0.1:{port}"


@contextmanager
def mysql_server():
    """Like `mariadb_server`. As on hosted servers, every table must have a primary key."""
    if not MYSQLD.exists():
        raise ServerMissing(f"{MYSQLD} is not installed; it comes with conda-forge's mysql-server")
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="pipedeck-server-") as data:
        options = ["--no-defaults", f"--user={getpass.getuser()}", f"--datadir={data}", "--skip-log-bin"]
        options += ["--innodb-redo-log-capacity=8M", "--innodb-doublewrite=0", "--innodb-flush-method=nosync"]
        options += ["--innodb-flush-log-at-trx-commit=0", "--performance-schema=0"]
        _set_up([MYSQLD, *options, "--initialize-insecure"], account={})
        command = [MYSQLD, *options, "--bind-address=127.0.0.1", f"--port={port}", f"--socket={data}/s"]
        command += ["--mysqlx=0", f"--tmpdir={data}", "--sql-require-primary-key"]
        with _running(command, partial(_connect_as_root, port), stop=signal.SIGKILL, account={}):
            yield f"mysql://root@127.0.0.1:{port}"


@contextmanager
def pgbouncer(database_url):
    """Yield the URL of a database behind a pooler, whose clients take turns on its server connections."""
    program, port, behind = _program("pgbouncer", "pgbouncer"), free_port(), urlsplit(database_url)
    url = f"postgresql://postgres@127.0.0.1:{port}{behind.path}"
    with _data_folder() as folder:
        settings = Path(folder, "pgbouncer.ini")
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={behind.port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\n"
        )
        with _running([program, settings], lambda: psycopg.connect(url), stop=signal.SIGKILL):
            yield url


def _connect_as_root(port):
    return pymysql.connect(host="127.0.0.1", port=port, user="root", ssl_disabled=True)


def _program(name, package):
    # Debian keeps its servers off an ordinary user's PATH.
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


def _set_up(command, account=ACCOUNT):
    done = subprocess.run(command, cwd="/", capture_output=True, text=True, **account)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")


@contextmanager
def _running(command, connect, stop, account=ACCOUNT):
    with tempfile.TemporaryFile("w+") as log:
        server = subprocess.Popen(command, cwd="/", stdout=log, stderr=log, **account)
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
