import tarfile
import threading
from contextlib import closing

import pytest

from core.engine.state import Kind
from core.errors import Conflict, PipedeckError, RequestError
from core.operations.admin.backups import back_up, copy_store, restore
from core.operations.admin.keys import create_key, list_keys, revoke_key
from core.operations.admin.secrets import set_secret
from core.operations.authoring.duplicating import duplicate_pipeline
from core.operations.monitoring.overview import overview
from core.operations.monitoring.status import workspace_status
from core.operations.pipelines import delete_pipeline, pipeline_names, resume_pipeline
from core.operations.running.runs import get_run, list_runs, start_run
from core.operations.running.state import clear_state, show_state
from core.secrets.vault import reveal
from core.service.jobs import claim
from core.service.nodes.presence import presence
from core.service.worker.execution import execute
from core.workspace import Workspace
from store import state
from tests.support.cli import cli  # noqa: F401
from tests.support.deck import Deck
from tests.support.runs import present
from tests.support.sensors import HOUR, loggers, platform  # noqa: F401

READINGS = {"use": "rows", "rows": [{"at": "2026-06-15 11:00:00.25", "level": 1.5}], "time": "at"}
TARGET = {"use": "write_sql", "url": "sqlite:///out.db", "table": "readings"}
on_sqlite = pytest.mark.parametrize("workspace", ["sqlite"], indirect=True)


@pytest.fixture
def used(deck, workspace, monkeypatch):
    if workspace.store.shared:
        monkeypatch.setenv("PIPEDECK_DATABASE_URL", workspace.store.location)
    set_secret(workspace, "vendor", "open sesame")
    return deck.run(READINGS, TARGET)


def remember_several_batches(workspace, run):
    with workspace.store.write() as db:
        state.replace(db, run.pipeline_id, "rows", Kind.CACHE, {str(n): n for n in range(4500)})


def facts(workspace):
    return overview(workspace).pipelines, list_runs(workspace, "test"), show_state(workspace, "test")


def test_a_backup_restores_on_another_machine(deck, workspace, clock, used, tmp_path, monkeypatch):
    remember_several_batches(workspace, used)
    with present(workspace):
        backup = back_up(workspace, tmp_path).path
    monkeypatch.delenv("PIPEDECK_DATABASE_URL", raising=False)

    assert restore(tmp_path / "other", backup).previous is None

    with closing(Workspace.open(tmp_path / "other", clock=clock)) as other:
        assert facts(other) == facts(workspace)
        assert reveal(other, "vendor") == "open sesame"
        assert Deck(other, deck.folder).rows(used, "rows") == deck.rows(used, "rows")
        assert presence(other).service is None
    assert backup.stat().st_mode & 0o077 == 0


def test_a_restore_under_a_live_service_fences_its_runs_and_can_be_undone(deck, workspace, used, tmp_path):
    with present(workspace) as node:
        job = claim(workspace, start_run(workspace, "test").id, node)
        backup = back_up(workspace, tmp_path).path
        later = deck.run(READINGS, name="later")

        restored = restore(workspace.home, backup)

        assert presence(workspace).alive and pipeline_names(workspace) == ["test"]
        assert get_run(workspace, job.run_id).status == "interrupted"
        assert execute(workspace, job, None, threading.Event()).status == "interrupted"
    assert deck.run().id > later.id
    restore(workspace.home, restored.previous)
    assert sorted(pipeline_names(workspace)) == ["later", "test"]


@pytest.mark.parametrize("more", [[], [{"use": "write_dataset", "dataset": "all"}]])
def test_a_restore_sends_and_creates_nothing_twice(
    deck, workspace, used, loggers, platform, clock, tmp_path, more
):
    loggers.add("A", clock.now() - HOUR)
    deck.run(loggers.step(), platform.step(), *more, name="feed")
    backup = back_up(workspace, tmp_path).path
    loggers.add("A", clock.now()), loggers.add("B", clock.now())
    deck.run(name="feed")

    assert not restore(workspace.home, backup).held

    run = deck.run(name="feed")
    assert (platform.sensors, len(platform.received), run.new) == (["A", "B"], 3, 2 * len(more))


@on_sqlite
def test_an_append_goes_on_where_it_was_or_is_held(deck, workspace, tmp_path):
    source = {"use": "read_files", "path": "in.csv", "types": {"n": "integer"}}
    deck.write("in.csv", "n,m\n1,1\n")
    deck.run(source, TARGET | {"mode": "append"})
    backup = back_up(workspace, tmp_path).path
    deck.write("in.csv", "n,m\n1,1\n2,2\nbad,3\n")
    remember_several_batches(workspace, deck.run())
    remembered = show_state(workspace, "test")

    restore(workspace.home, backup)

    assert show_state(workspace, "test") == remembered
    assert (deck.run().new, deck.sql("SELECT n FROM readings")) == (0, [(1,), (2,)])
    assert any(workspace.rejects_folder(1).rglob("*.*"))
    clear_state(workspace, "test")
    assert list(restore(workspace.home, backup).held) == ["test"]
    assert "paused by a restore" in overview(workspace).pipelines[0].reason
    with pytest.raises(Conflict, match="write_sql may repeat"):
        deck.run()
    deck.apply(READINGS, name="fine")
    duplicate_pipeline(workspace, "test", "twin")
    assert [each.name for each in overview(workspace).pipelines] == ["test", "twin", "fine"]
    assert [each.name for each in workspace_status(workspace).problems] == ["test", "twin"]
    resume_pipeline(workspace, "test")
    deck.run(name="test")


@on_sqlite
def test_without_the_former_store_senders_are_held_and_keys_stay_out(deck, workspace, platform, tmp_path):
    deck.apply(READINGS, platform.step()), deck.apply(READINGS, TARGET, name="keyed")
    create_key(workspace, "ci", "run")
    backup = back_up(workspace, tmp_path).path

    for _ in range(2):
        restored = restore(tmp_path / "other", backup)
        assert (list(restored.held), restored.keys_left_out) == (["test"], ["ci"])
    moved = restore(tmp_path / "moved", backup, up_to_date=True)
    assert not (moved.held or moved.keys_left_out)


def test_a_restore_revives_neither_a_revoked_key_nor_a_queued_run(workspace, used, tmp_path):
    create_key(workspace, "leaked", "run"), create_key(workspace, "ci", "run", "test")
    queued = start_run(workspace, "test")
    backup = back_up(workspace, tmp_path).path
    revoke_key(workspace, "leaked"), create_key(workspace, "new", "read")

    assert restore(workspace.home, backup).keys_left_out == ["leaked"]

    assert [key.name for key in list_keys(workspace)] == ["ci", "new"]
    assert get_run(workspace, queued.id).status == "stopped"


@on_sqlite
def test_a_damaged_store_is_named_and_a_restore_replaces_it(workspace, used, tmp_path):
    backup = back_up(workspace, tmp_path, runs=False, key=False).path
    workspace.close()
    (workspace.home / "store.db").write_bytes(b"not a database" * 100)
    with pytest.raises(Exception, match="is damaged"):
        Workspace.open(workspace.home)

    restore(workspace.home, backup)

    assert reveal(workspace, "vendor") == "open sesame"
    with tarfile.open(backup) as archive:
        assert {name.split("/")[0] for name in archive.getnames()} == {"history", "store.db"}


@on_sqlite
def test_a_store_that_opens_but_is_damaged_further_in_is_replaced(deck, workspace, used, tmp_path):
    backup, store = back_up(workspace, tmp_path).path, workspace.home / "store.db"
    workspace.close()
    query = "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = 'state'"
    [(page, size)] = deck.sql(query, store)
    with store.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"x" * size)

    restore(workspace.home, backup)

    assert show_state(workspace, "test").positions


@on_sqlite
@pytest.mark.parametrize("spoil", [lambda whole: whole[:-6], lambda whole: b"text", lambda whole: b""])
def test_a_spoilt_backup_changes_nothing(deck, workspace, used, tmp_path, spoil):
    backup = back_up(workspace, tmp_path).path
    backup.write_bytes(spoil(backup.read_bytes()))
    deck.apply(READINGS, name="later")

    with pytest.raises(RequestError, match="not a whole pipedeck backup"):
        restore(workspace.home, backup)

    assert sorted(pipeline_names(workspace)) == ["later", "test"]


@on_sqlite
def test_an_archive_of_other_files_is_refused(workspace, used, tmp_path):
    with tarfile.open(tmp_path / "other.tar.gz", "w:gz") as archive:
        archive.add(workspace.home / "store.db", "runs/../../escaped")

    with pytest.raises(RequestError, match="it holds"):
        restore(workspace.home, tmp_path / "other.tar.gz")

    assert not list(tmp_path.rglob("escaped"))


@on_sqlite
def test_the_commands_ask_before_they_replace_anything(cli, used, tmp_path):
    path = cli.json("backup", tmp_path / "saved.tar.gz")["path"]

    assert cli.json("backup", f"{tmp_path}/new/")["path"].startswith(f"{tmp_path}/new/pipedeck-")
    assert "exists already" in cli("backup", path, status=2).stderr
    assert "--yes" in cli("restore", path, status=2).stderr
    assert "Restored 1 pipeline." in cli("restore", path, "--yes").stdout


@on_sqlite
def test_a_store_moves_to_postgres_with_state_history_and_secrets(deck, workspace, clock, used, postgres_url):
    deleted = deck.run(READINGS, name="deleted")
    delete_pipeline(workspace, "deleted")
    with present(workspace), pytest.raises(Conflict, match="in use"):
        copy_store(workspace.home, postgres_url)

    assert copy_store(workspace.home, postgres_url).pipelines == 1

    with closing(Workspace.open(workspace.home, postgres_url, clock)) as moved:
        assert facts(moved) == facts(workspace)
        assert reveal(moved, "vendor") == "open sesame"
        again = Deck(moved, deck.folder).run()
        assert again.new == 0 and again.id > deleted.id
    with pytest.raises(RequestError, match="keeps its store in PostgreSQL"):
        Workspace.open(workspace.home)
    with pytest.raises(PipedeckError, match="holds a workspace already"):
        copy_store(workspace.home, postgres_url)
