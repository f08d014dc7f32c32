"""Debian's mosquitto, InfluxDB and vsftpd on loopback, each started once for the tests that ask for it."""

import getpass
import os
import socket
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import pytest
import trustme
from paho.mqtt.publish import multiple

from tests.support.database_servers import free_port
from tests.support.file_servers import program, running

USER, PASSWORD = "station", "p@ss-word/1"


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with running_mosquitto(tmp_path_factory.mktemp("mosquitto")) as server:
        yield server


@pytest.fixture(scope="session")
def influx(tmp_path_factory):
    with running_influx(tmp_path_factory.mktemp("influx")) as server:
        yield server


@pytest.fixture(scope="session")
def ftp_server(tmp_path_factory):
    with running_vsftpd(tmp_path_factory.mktemp("vsftpd")) as server:
        yield server


def _certify(folder):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    return str(folder / "ca.pem")


def _knock(port):
    return lambda: socket.create_connection(("127.0.0.1", port)).close()


@contextmanager
def running_mosquitto(folder, port=None, settings=""):
    """`url` is open to all. `tls_url` takes USER and PASSWORD."""
    mosquitto, port, tls_port = program("mosquitto", "mosquitto"), port or free_port(), free_port()
    users, ca_file = folder / "users", _certify(folder)
    subprocess.run([program("mosquitto_passwd", "mosquitto"), "-b", "-c", users, USER, PASSWORD], check=True)
    (folder / "config").write_text(
        f"per_listener_settings true\nuser {getpass.getuser()}\n{settings}\n"
        f"listener {port} 127.0.0.1\nallow_anonymous true\n"
        f"listener {tls_port} 127.0.0.1\npassword_file {users}\n"
        f"cafile {ca_file}\ncertfile {folder}/server.pem\nkeyfile {folder}/server.pem\n"
    )

    def publish(topic, *payloads, retain=False):
        multiple([(topic, payload, 1, retain) for payload in payloads], "127.0.0.1", port)

    with running([mosquitto, "-c", folder / "config"], folder / "log", _knock(tls_port)):
        yield SimpleNamespace(
            url=f"mqtt://127.0.0.1:{port}",
            tls_url=f"mqtts://127.0.0.1:{tls_port}",
            port=port,
            ca_file=ca_file,
            publish=publish,
        )


@contextmanager
def running_influx(folder):
    """Takes USER and PASSWORD, and has the database `field`. `query` gives rows, with times as text."""
    influxd, port = program("influxd", "influxdb"), free_port()
    (folder / "config").write_text(
        f'reporting-enabled = false\nbind-address = "127.0.0.1:{free_port()}"\n'
        f'[meta]\ndir = "{folder}/meta"\n[data]\ndir = "{folder}/data"\nwal-dir = "{folder}/wal"\n'
        "[monitor]\nstore-enabled = false\n"
        f'[http]\nbind-address = "127.0.0.1:{port}"\nauth-enabled = true\nlog-enabled = false\n'
    )
    url = f"http://127.0.0.1:{port}"
    with httpx.Client(base_url=url, auth=(USER, PASSWORD), trust_env=False, timeout=120) as client:

        def query(text, database="field"):
            answer = client.post("/query", data={"q": text, "db": database}).json()
            result = answer.get("results", [answer])[0]
            assert "error" not in result, result
            return [
                each.get("tags", {}) | dict(zip(each["columns"], row, strict=True))
                for each in result.get("series", ())
                for row in each["values"]
            ]

        with running([influxd, "-config", folder / "config"], folder / "log", lambda: client.get("/ping")):
            query(f"CREATE USER {USER} WITH PASSWORD '{PASSWORD}' WITH ALL PRIVILEGES")
            query('CREATE DATABASE "field"')
            login = {"basic": {"user": USER, "password": PASSWORD}}
            yield SimpleNamespace(url=url, port=port, auth=login, query=query)


@contextmanager
def running_vsftpd(folder, settings=""):
    """`url` and `tls_url` show `folder`, to the user ftp with PASSWORD."""
    vsftpd, port, ca_file = program("vsftpd", "vsftpd"), free_port(), _certify(folder)
    for name, mode in (("empty", 0o555), ("root", 0o755), ("root/files", 0o777)):
        (folder / name).mkdir()
        (folder / name).chmod(mode)
    (folder / "passwords").write_text(f"{PASSWORD}\n")
    options = ["listen", "anonymous_enable", "secure_email_list_enable", "ssl_enable", "allow_anon_ssl"]
    options += ["write_enable", "anon_upload_enable", "anon_mkdir_write_enable", "anon_other_write_enable"]
    options += ["run_as_launching_user"] if os.geteuid() else []
    (folder / "config").write_text(
        "".join(f"{option}=YES\n" for option in options)
        + f"listen_address=127.0.0.1\nlisten_port={port}\nanon_root={folder}/root\nanon_umask=022\n"
        f"secure_chroot_dir={folder}/empty\nemail_password_file={folder}/passwords\n"
        f"rsa_cert_file={folder}/server.pem\ndelay_failed_login=0\nseccomp_sandbox=NO\n{settings}"
    )
    with running([vsftpd, folder / "config"], folder / "log", _knock(port)):
        place = f"ftp@127.0.0.1:{port}/~/files"
        yield SimpleNamespace(
            url=f"ftp://{place}",
            tls_url=f"ftps://{place}",
            folder=folder / "root/files",
            login={"ftp": {"password": PASSWORD}, "ca_file": ca_file},
        )
