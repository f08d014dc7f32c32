"""`read_files` on vsftpd, which demands that data connections resume the TLS session."""

import os
import time
from contextlib import closing
from uuid import uuid4

import pytest

from core.connections.caller import Caller
from core.connections.files.ftp_listing import ListedFile, unix_line
from core.connections.files.logins import FileLogins
from core.errors import PipedeckError
from tests.support.cli import cli  # noqa: F401
from tests.support.database_servers import free_port
from tests.support.field_servers import PASSWORD, running_vsftpd

WRITE = {"use": "write_sql", "url": "sqlite:///out.db", "table": "readings", "mode": "append"}


def log(count):
    return "at,level\n" + "".join(f"{1_700_000_000 + 60 * number},{number}\n" for number in range(count))


def new_folder(server):
    folder = server.folder / uuid4().hex
    folder.mkdir()
    return folder


def source(server, folder, url=None):
    return {
        "use": "read_files",
        "path": f"{url or server.tls_url}/{folder.name}/{{site}}.csv",
        "time": "at",
    } | server.login


def opened(server):
    storage = FileLogins(**server.login).locate(server.tls_url, Caller(str, None, None)).storage
    return closing(storage)


@pytest.mark.parametrize("scheme", ["url", "tls_url"])
def test_files_that_grow_are_read_on(deck, ftp_server, scheme):
    folder = new_folder(ftp_server)
    (folder / " Süd [1].csv").write_text(log(2))
    (folder / "big.csv").write_text(log(40_000))
    (folder / "next.csv.part").write_text(log(1))
    assert deck.run(source(ftp_server, folder, getattr(ftp_server, scheme)), WRITE).new == 40_002

    (folder / "big.csv").write_text(log(40_003))
    assert deck.run().new == 3
    assert deck.sql("select site, sum(level) from readings group by 1") == [
        (" Süd [1]", 1),
        ("big", 800_100_003),
    ]


def test_what_cannot_be_read_fails_the_run_and_is_not_taken_for_empty(deck, ftp_server):
    folder = new_folder(ftp_server)
    (folder / "a.csv").write_text(log(1))
    (folder / "b.csv").write_text(log(1))
    (folder / "b.csv").chmod(0)
    run = deck.run(source(ftp_server, folder), WRITE, status="failed")
    assert "b.csv may not be read" in run.error and run.new == 1

    folder.chmod(0o111)
    assert "may not be read" in deck.run(status="failed").error
    folder.rename(folder.with_suffix(".moved")).chmod(0o755)
    assert "There is no folder" in deck.run(status="failed").error


def test_a_file_that_is_replaced_midway_is_not_mixed_with_its_successor(ftp_server):
    path = new_folder(ftp_server) / "a.csv"
    path.write_text("a" * 100_000)
    with opened(ftp_server) as storage, storage.open(f"/~/files/{path.parent.name}/a.csv", 100_000) as file:
        path.write_text("b" * 200_000)
        with pytest.raises(PipedeckError, match="was replaced"):
            file.read()


def test_a_connection_tells_each_obstacle_and_serves_a_step(deck, cli, ftp_server):
    def problem(*settings, status=1):
        cli("connection", "edit", "field", *(f"--set={each}" for each in settings))
        return cli.json("connection", "test", "field", status=status)["problem"]

    cli("connection", "add", "field", ftp_server.tls_url)
    assert problem("ftp.password=wrong") == "untrusted"
    assert problem(f"ca_file={ftp_server.login['ca_file']}") == "refused_login"
    assert problem(f"ftp.password={PASSWORD}", status=0) is None

    folder = new_folder(ftp_server)
    (folder / "a.csv").write_text(log(2))
    assert len(deck.output({"use": "read_files", "connection": "field", "path": f"{folder.name}/*.csv"})) == 2
    assert problem(f"url={ftp_server.tls_url.replace('127.0.0.1', 'localhost')}") == "untrusted"
    assert problem(f"url=ftps://127.0.0.1:{free_port()}") == "unreachable"


def test_implicit_tls_and_a_server_that_hangs_up_on_an_idle_client(tmp_path):
    with running_vsftpd(tmp_path, "implicit_ssl=YES\nidle_session_timeout=1\n") as server:
        server.login["ftp"]["implicit"] = True
        (server.folder / "a.csv").write_text("abc")
        os.utime(server.folder / "a.csv", (1_600_000_007,) * 2)
        with opened(server) as storage:
            time.sleep(1.2)
            assert [(each.name, each.size, each.modified) for each in storage.items("/~/files")] == [
                ("a.csv", 3, 1_600_000_007)
            ]


def test_listings_are_read_or_known_to_be_of_another_style():
    assert unix_line("-rw-r--r-- 1 0 0  12 Sep 13  2020 5 May 1 2020 a")[:4] == (
        "5 May 1 2020 a",
        False,
        12,
        1_599_955_200,
    )
    assert unix_line("lrwxrwxrwx 1 0 0 3 Jan 02 09:59 new -> old") == ListedFile("new")
    assert unix_line("09-13-20  12:26PM       12 a.csv") is None
    assert ListedFile.from_facts("Type=file;Size=3;Modify=20200913122640.5; a b") == (
        "a b",
        False,
        3,
        1_600_000_000,
        True,
    )
