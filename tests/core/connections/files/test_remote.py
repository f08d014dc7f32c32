"""SFTP servers and buckets as people have them."""

import os
import subprocess
from contextlib import closing

import pytest

from console.demo.loopback import Reply
from core.connections.failures import ConnectionFailure, Obstacle
from core.connections.files.listing import find_files
from core.connections.files.s3 import S3
from core.connections.files.sftp import Sftp
from core.errors import PipedeckError
from tests.support.database_servers import free_port
from tests.support.file_servers import running_sshd

OLD, NEW = b"old\n" * 50_000, b"new\n" * 50_000


def over_sftp(server, key="user", known="host", password=None):
    address = server.url.removeprefix("sftp://")
    return closing(Sftp(address, password, server.folder / key, server.folder / f"known_{known}"))


def contents(storage, start, pattern):
    found = {}
    for file in find_files(storage, start, pattern):
        with storage.open(file.path, file.item.size) as stream:
            found[file.path.removeprefix(start)] = stream.read()
    return found


def obstacle(opening):
    with pytest.raises(ConnectionFailure) as raised, opening() as storage:
        storage.items("logs")
    return raised.value.obstacle


class TestSftp:
    def test_a_name_that_is_not_utf_8_and_a_link_are_read(self, sftp_server, tmp_path):
        latin = os.fsdecode(b"Z\xfcrich.csv")
        (tmp_path / latin).write_bytes(OLD)
        (tmp_path / "link.csv").symlink_to(latin)
        (tmp_path / "broken.csv").symlink_to("nothing")

        with over_sftp(sftp_server) as storage:
            assert contents(storage, str(tmp_path), "*.csv") == {f"/{latin}": OLD, "/link.csv": OLD}

    def test_a_tilde_is_the_folder_in_which_a_session_starts(self, sftp_server):
        (sftp_server.folder / "at home.csv").write_bytes(b"1")

        with over_sftp(sftp_server) as storage:
            assert contents(storage, "/", "~/at*.csv") == {"~/at home.csv": b"1"}

    def test_a_file_that_is_replaced_while_it_is_read_stays_whole(self, sftp_server, tmp_path):
        (tmp_path / "a.csv").write_bytes(OLD)
        (tmp_path / "b.csv").write_bytes(NEW)

        with over_sftp(sftp_server) as storage, storage.open(f"{tmp_path}/a.csv", len(OLD)) as stream:
            (tmp_path / "b.csv").replace(tmp_path / "a.csv")
            assert stream.read() == OLD

    @pytest.mark.parametrize("hosts", ["[127.0.0.*]:*", "other,[127.0.0.?]:*,!nobody"])
    def test_known_hosts_may_have_wildcards(self, sftp_server, hosts):
        (sftp_server.folder / "known_wild").write_text(
            f"{hosts} {(sftp_server.folder / 'host.pub').read_text()}"
        )

        with over_sftp(sftp_server, known="wild") as storage:
            assert storage.item("/").is_folder

    def test_the_line_that_an_unknown_key_offers_makes_it_known(self, sftp_server):
        with pytest.raises(ConnectionFailure) as raised:
            over_sftp(sftp_server, known="approved")
        (sftp_server.folder / "known_approved").write_text(raised.value.line)

        with over_sftp(sftp_server, known="approved") as storage:
            assert storage.item("/").is_folder

    def test_the_password_unlocks_a_key_file(self, sftp_server):
        locked = sftp_server.folder / "locked"
        locked.touch(0o600)
        locked.write_bytes((sftp_server.folder / "user").read_bytes())
        subprocess.run(["ssh-keygen", "-qp", "-a", "1", "-N", "sesame", "-f", locked], check=True)

        with over_sftp(sftp_server, "locked", password="sesame") as storage:
            assert storage.item("/").is_folder
        with pytest.raises(PipedeckError, match="locked cannot be used"):
            over_sftp(sftp_server, "locked", password="barley")

    @pytest.mark.parametrize(
        ("settings", "host_key"),
        [
            ("KexAlgorithms diffie-hellman-group14-sha1\nHostKeyAlgorithms ssh-rsa\nMACs hmac-sha1", "rsa"),
            ("KexAlgorithms curve25519-sha256", "ed25519"),
        ],
    )
    def test_an_old_gateway_and_a_strict_server_are_reached(self, tmp_path, settings, host_key):
        with running_sshd(tmp_path, settings, host_key) as server, over_sftp(server) as storage:
            assert storage.item("/").is_folder

    def test_obstacles_are_told_apart(self, sftp_server, tmp_path):
        def nowhere():
            return closing(Sftp(f"ann@127.0.0.1:{free_port()}", "password", None, tmp_path / "none"))

        assert obstacle(nowhere) is Obstacle.UNREACHABLE
        assert obstacle(lambda: over_sftp(sftp_server, known="stranger")) is Obstacle.UNTRUSTED
        assert obstacle(lambda: over_sftp(sftp_server, key="stranger")) is Obstacle.REFUSED_LOGIN
        with running_sshd(tmp_path, "KexAlgorithms diffie-hellman-group1-sha1") as weak:
            assert obstacle(lambda: over_sftp(weak)) is Obstacle.UNTRUSTED


class TestS3:
    @pytest.fixture
    def amazon(self, serve):
        """SeaweedFS has neither keys with two slashes in a row nor archived objects, so this imitates them."""
        keys = ["in/archived.csv", "in//b.csv", "in//deep/c.csv"]

        def answer(call):
            path, query = call.path, call.query
            if path.endswith("archived.csv"):
                return Reply(b"<Error><Code>InvalidObjectState</Code></Error>", 403)
            if path != "/logs":
                return b"1" if path.removeprefix("/logs/") in keys else Reply(b"", 404)
            start, parts = query["prefix"], set()
            for key in keys:
                name, slash, _ = key.removeprefix(start).partition("/")
                if key.startswith(start) and slash:
                    parts.add(f"<CommonPrefixes><Prefix>{start}{name}/</Prefix></CommonPrefixes>")
                elif key.startswith(start):
                    facts = "<Size>1</Size><LastModified>2026-01-01T00:00:00Z</LastModified>"
                    parts.add(f"<Contents><Key>{key}</Key>{facts}</Contents>")
            return f"<ListBucketResult>{''.join(parts)}</ListBucketResult>".encode()

        with closing(S3(None, None, serve(answer).url, None, anonymous=True)) as storage:
            yield storage

    def test_a_key_with_two_slashes_is_read(self, amazon):
        assert contents(amazon, "logs", "in/**/[bc].csv") == {"/in//b.csv": b"1", "/in//deep/c.csv": b"1"}

    def test_an_archived_object_is_named_as_such(self, amazon):
        with pytest.raises(PipedeckError, match=r"s3://logs/in/archived\.csv is archived"):
            contents(amazon, "logs", "in/a*.csv")
