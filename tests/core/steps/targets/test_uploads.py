"""`write_files` on real servers, and with dates in its path."""

import io
from types import SimpleNamespace
from uuid import uuid4

import openpyxl
import pytest

from core.operations.admin.config import set_setting
from core.operations.pipelines import delete_pipeline
from core.pipelines.problems import InvalidPipeline
from tests.support.loading import READ, add_readings

HEADER = "sensor,at,value\n"


def on_disk(url, folder, login):
    def files():
        return {
            str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()
        }

    return SimpleNamespace(url=url, login=login, files=files, folder=folder)


def server_of(kind, request, deck):
    name, server = uuid4().hex, request.getfixturevalue(f"{kind}_server")
    if kind == "ftp":
        return on_disk(f"{server.tls_url}/{name}", server.folder / name, server.login)
    if kind == "sftp":
        login = {"key_file": str(server.folder / "user"), "known_hosts": str(server.folder / "known_host")}
        return on_disk(f"{server.url}{deck.folder}/{name}", deck.folder / name, {"sftp": login})

    def files():
        return {
            key.partition(f"{name}/")[2]: server.files.cat(key) for key in server.files.find(f"logs/{name}")
        }

    return SimpleNamespace(url=f"s3://logs/{name}", login={"s3": server.login}, files=files)


@pytest.fixture(params=["ftp", "sftp", "s3"])
def server(request, deck):
    return server_of(request.param, request, deck)


@pytest.fixture
def ftp(request, deck):
    return server_of("ftp", request, deck)


def target(server, path, **settings):
    return {"use": "write_files", "path": f"{server.url}/{path}", **server.login, **settings}


def test_a_file_and_a_folder_on_a_server_are_kept_up_to_date(deck, server):
    add_readings(deck, "A,2026-06-15 10:00,1")
    deck.apply(READ, target(server, "new/one.csv"), target(server, "parts/", format="csv"))
    deck.run(dry=True)
    assert server.files() == {}

    deck.run()
    deck.write("in/a.csv", HEADER + "A,2026-06-15 10:00,5\nA,2026-06-15 11:00,2\n")
    run = deck.run()

    first, second = "A,2026-06-15T10:00:00Z,5\n", "A,2026-06-15T11:00:00Z,2\n"
    assert [(step.new, step.changed) for step in run.steps[1:]] == [(1, 1), (1, 1)]
    assert {name: content.decode() for name, content in server.files().items()} == {
        "new/one.csv": HEADER + first + second,
        "parts/part-00000001.csv": HEADER + first,
        "parts/part-00000002.csv": HEADER + second,
    }


def test_the_copy_of_a_folder_goes_with_its_pipeline(deck, ftp):
    add_readings(deck, "A,2026-06-15 10:00,1")
    deck.run(READ, target(ftp, "parts/", format="csv"))
    cache = deck.workspace.home / "cache"
    assert list(cache.rglob("part-*"))

    delete_pipeline(deck.workspace, "test")

    assert not any(path.is_file() for path in cache.rglob("*"))
    assert list(ftp.files()) == ["parts/part-00000001.csv"]


def test_a_refused_upload_leaves_the_file_and_is_made_up_for(deck, ftp):
    add_readings(deck, "A,2026-06-15 10:00,1")
    deck.run(READ, target(ftp, "a.csv"))
    before = ftp.files()
    ftp.folder.chmod(0o555)
    add_readings(deck, "A,2026-06-15 11:00,2")
    assert "a.csv may not be written" in deck.run(status="failed").error
    assert ftp.files() == before

    ftp.folder.chmod(0o755)
    assert deck.run().new == 1


def test_a_file_that_cannot_be_fetched_is_not_overwritten(deck, ftp):
    add_readings(deck, "A,2026-06-15 10:00,1")
    deck.run(READ, target(ftp, "a.csv"))
    (ftp.folder / "a.csv").chmod(0o200)
    add_readings(deck, "A,2026-06-15 11:00,2")

    assert "a.csv may not be read" in deck.run(status="failed").error


def test_sheets_share_a_dated_workbook_on_a_server(deck, ftp):
    add_readings(deck, "A,2026-06-15 10:00,1")
    sheets = [target(ftp, "{{ today }}.xlsx", sheet=name, mode="replace") for name in ("One", "Two")]
    deck.run(READ, *sheets)

    assert openpyxl.load_workbook(io.BytesIO(ftp.files()["2026-06-15.xlsx"])).sheetnames == ["One", "Two"]


def test_each_reading_goes_to_the_file_of_its_own_day_however_late(deck, workspace):
    set_setting(workspace, "timezone", "Asia/Kolkata")
    out = on_disk("out", deck.folder / "out", {})
    add_readings(deck, "A,2026-05-31T18:29:00Z,1", "A,2026-05-31T18:30:00Z,2", "B,2026-05-31T10:00:00Z,3")
    deck.run(READ, target(out, "{{ year }}/{{ %m.%d }}.csv"))
    add_readings(deck, "B,2026-05-31T11:00:00Z,4")
    deck.run()

    values = {name: [line[-1:] for line in content.split()[1:]] for name, content in out.files().items()}
    assert values == {"2026/05.31.csv": [b"1", b"3", b"4"], "2026/06.01.csv": [b"2"]}


def test_a_name_with_the_time_of_the_run_holds_only_its_new_rows(deck, clock):
    out = on_disk("out", deck.folder / "out", {})
    deck.apply(READ, target(out, "{{ now }}.csv"))
    for lines in (["A,2026-06-15 10:00,1"], [], ["A,2026-06-15 11:00,2"]):
        add_readings(deck, *lines)
        deck.run()
        clock.advance("1h")

    lines = {name: len(content.split()) for name, content in out.files().items()}
    assert lines == {"20260615T120000.csv": 2, "20260615T140000.csv": 2}


@pytest.mark.parametrize("path", ["{{ sensor }}.csv", "{{ date }}/", "http://host/a.csv", "ftp:///a.csv"])
def test_a_path_that_cannot_work_is_refused(deck, path):
    with pytest.raises(InvalidPipeline, match=r"has no value|a file's name|should"):
        deck.apply(READ, {"use": "write_files", "path": path})
