import os
import socket
import threading
from contextlib import closing
from datetime import datetime, timedelta

import asyncssh
import pytest

from core.connections.failures import ConnectionFailure, Obstacle
from core.connections.files.listing import find_files
from core.connections.files.s3 import S3
from core.connections.files.sftp import Sftp
from core.errors import PipedeckError
from core.progress import files as ledger

APPEND = {"use": "write_sql", "url": "sqlite:///out.db", "table": "r", "mode": "append"}


def log(rows):
    lines = (f"{datetime(2026, 1, 1) + timedelta(minutes=n)},{n}\n" for n in range(rows))
    return ("time,x\n" + "".join(lines)).encode()


def over_sftp(server, path, key="user", known="host"):
    login = {"key_file": str(server.folder / key), "known_hosts": str(server.folder / f"known_{known}")}
    return {"use": "read_files", "path": f"{server.url}{path}", "time": "time", "sftp": login}


@pytest.fixture(params=["sftp", "s3"])
def place(request, deck):
    """A step that reads a remote folder, and a way to put a file there."""
    server = request.getfixturevalue(f"{request.param}_server")
    if request.param == "sftp":

        def put(name, content):
            os.utime(deck.write(f"remote/{name}", content), (len(content),) * 2)

        return over_sftp(server, f"{deck.folder}/remote/{{site}}/*.csv"), put
    folder = f"logs/{deck.folder.parent.name}"
    step = {"use": "read_files", "path": f"s3://{folder}/{{site}}/*.csv", "time": "time", "s3": server.login}
    return step, lambda name, content: server.files.pipe(f"{folder}/{name}", content)


@pytest.fixture
def fetched(monkeypatch):
    sizes = []
    for storage in (Sftp, S3):

        def counting(self, path, start, end, fetch=storage.fetch):
            sizes.append(end - start)
            return fetch(self, path, start, end)

        monkeypatch.setattr(storage, "fetch", counting)
    return sizes


def test_only_what_is_new_is_fetched(deck, place, fetched, monkeypatch):
    monkeypatch.setattr(ledger, "_CHECKED_AT_ONCE", 100_000)
    step, put = place
    put("north/a.csv", log(20_000))
    put("south/a.csv", log(2))
    assert deck.run(step, APPEND).new == 20_002

    fetched.clear()
    assert (deck.run().new, fetched) == (0, [])

    put("north/a.csv", log(20_003))
    assert deck.run().new == 3
    assert sum(fetched) < len(log(20_000)) / 5
    assert deck.sql("select site, max(x) from r group by 1") == [("north", 20_002), ("south", 1)]


@pytest.mark.parametrize("place", ["sftp"], indirect=True)
@pytest.mark.parametrize(("checked_at_once", "changes"), [(10**6, [1, 0]), (10_000, [0, 1])])
def test_an_edit_in_the_middle_of_a_file_that_grew_is_found(
    deck, clock, place, monkeypatch, checked_at_once, changes
):
    monkeypatch.setattr(ledger, "_CHECKED_AT_ONCE", checked_at_once)
    step, put = place
    put("north/a.csv", log(900))
    deck.run(step, APPEND | {"mode": "upsert"})
    put("north/a.csv", log(901).replace(b",450\n", b",451\n"))

    at_once = deck.run()
    clock.advance("1d")

    assert [at_once.changed, deck.run().changed] == changes
    assert "files_read" not in deck.run().steps[0].notes


def test_a_missing_remote_folder_fails(deck, place):
    assert "There is no folder" in deck.run(place[0], status="failed").error


@pytest.mark.parametrize(
    ("login", "message"),
    [
        ({"known": "nobody"}, "is not known"),
        ({"known": "stranger"}, "has changed"),
        ({"key": "stranger"}, "refused"),
    ],
)
def test_sftp_checks_the_servers_key_and_explains_a_refusal(deck, sftp_server, login, message):
    path = deck.write("a.csv", log(1))

    assert message in deck.run(over_sftp(sftp_server, path, **login), status="failed").error


def test_a_refused_key_of_another_kind_is_a_refused_login(deck, sftp_server):
    asyncssh.generate_private_key("ecdsa-sha2-nistp256").write_private_key(sftp_server.folder / "ecdsa")

    assert "refused the login" in deck.run(over_sftp(sftp_server, "/a.csv", "ecdsa"), status="failed").error
    assert "no key file" in deck.run(over_sftp(sftp_server, "/a.csv", "absent"), status="failed").error


def test_known_hosts_may_hold_markers_and_a_revoked_key_is_not_trusted(deck, sftp_server):
    known, other = ((sftp_server.folder / f"known_{name}").read_text() for name in ("host", "stranger"))
    (sftp_server.folder / "known_marked").write_text(f"@cert-authority {other}half ssh-rsa A\n{known}")
    (sftp_server.folder / "known_revoked").write_text(f"{known}@revoked {known}")
    path = deck.write("a.csv", log(1))

    assert deck.run(over_sftp(sftp_server, path, known="marked")).new == 1
    assert "revoked" in deck.run(over_sftp(sftp_server, path, known="revoked"), status="failed").error


def test_a_server_that_hangs_up_prints_no_traceback(deck, caplog):
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=lambda: server.accept()[0].close(), daemon=True).start()
        path = f"sftp://ann@127.0.0.1:{server.getsockname()[1]}/a.csv"

        assert "Cannot read from" in deck.run({"use": "read_files", "path": path}, status="failed").error
    assert "Traceback" not in caplog.text


def test_half_an_s3_login_is_explained(deck, s3_server):
    step = {"use": "read_files", "path": "s3://logs/*.csv", "s3": s3_server.login | {"secret": None}}

    assert "no credentials" in deck.run(step, status="failed").error


def test_a_wrong_s3_secret_is_explained(deck, s3_server):
    step = {"use": "read_files", "path": "s3://logs/*.csv", "s3": s3_server.login | {"secret": "wrong"}}

    assert "may not be read" in deck.run(step, status="failed").error


def in_s3(server, **changes):
    return closing(S3(**server.login | changes, region=None, anonymous=False))


def test_an_object_that_is_replaced_while_it_is_read_is_not_spliced(s3_server):
    s3_server.files.pipe("logs/replaced/a.csv", log(5000))

    with in_s3(s3_server) as storage:
        [file] = find_files(storage, "logs", "replaced/*.csv")
        with storage.open(file.path, file.item.size) as stream:
            s3_server.files.pipe("logs/replaced/a.csv", log(5001))
            with pytest.raises(PipedeckError, match="was replaced while it was being read"):
                stream.read()


@pytest.mark.parametrize("place", ["s3"], indirect=True)
def test_a_folder_whose_objects_have_expired_is_empty_but_a_missing_bucket_fails(deck, place, s3_server):
    step, put = place
    put("north/a.csv", log(2))
    deck.run(step, APPEND)
    s3_server.files.rm(step["path"].partition("{")[0], recursive=True)

    assert deck.run().new == 0
    assert (
        "no folder s3://gone" in deck.run(step | {"path": "s3://gone/*.csv"}, APPEND, status="failed").error
    )


def test_a_wrong_secret_is_a_refused_login(s3_server):
    with in_s3(s3_server, secret="wrong") as storage, pytest.raises(ConnectionFailure) as raised:
        storage.items("logs")
    assert raised.value.obstacle is Obstacle.REFUSED_LOGIN
