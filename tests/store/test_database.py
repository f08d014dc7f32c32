import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, select

from core.errors import RequestError
from core.workspace import Workspace
from store import pipelines, settings, snapshots
from store.database import Store
from store.errors import StoreError
from store.migrations import upgrade
from store.opening import open_store
from store.tables.catalog import all_tables
from tests.support.database_servers import free_port
from tests.support.databases import sql

ROWS = {"use": "rows", "rows": [{"n": 1}]}
NEXT_MIGRATION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "9000", "{last}"

def upgrade():
    with op.batch_alter_table("pipeline") as table:
        table.alter_column("description", nullable=True)
        table.add_column(sa.Column("colour", sa.String))
"""


def test_the_migrations_make_the_tables_that_the_code_describes(workspace):
    with workspace.store.read() as db:
        differences = compare_metadata(MigrationContext.configure(db.connection()), all_tables())

    assert [each for each in differences if "procrastinate" not in str(each)] == []


def test_writers_that_read_first_lose_no_update(workspace):
    def count(_):
        with workspace.store.write() as db:
            settings.save_value(db, "count", str(int(settings.values(db).get("count", 0)) + 1))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(count, range(40)))

    with workspace.store.read() as db:
        assert settings.values(db)["count"] == "40"


@pytest.mark.parametrize("on_postgres", [False, True])
def test_an_older_store_is_backed_up_and_migrated(request, tmp_path, monkeypatch, clock, on_postgres):
    url = request.getfixturevalue("postgres_url") if on_postgres else None
    with closing(Workspace.open(tmp_path / "home", url)) as old, old.store.write() as db:
        pipelines.save(db, None, {"name": "dam"}, clock.time)
    last = upgrade.known_revisions()[-1]
    monkeypatch.setattr(upgrade, "FOLDER", shutil.copytree(upgrade.FOLDER, tmp_path / "migrations"))
    (upgrade.FOLDER / "versions/9000_next.py").write_text(NEXT_MIGRATION.format(last=last))

    with closing(Workspace.open(tmp_path / "home", url)) as new, new.store.read() as db:
        assert upgrade.stored_revision(db.connection()) == "9000"
        assert pipelines.document(db, 1, 1) == {"name": "dam"}

    backup = f"sqlite:///{tmp_path}/home/backups/store-{last}.db"
    assert sql(backup, "SELECT name, version_num FROM pipeline, alembic_version") == [("dam", last)]


DROPPED = ("pruned_before", "caught_up_at")


def fill(connection):
    """One row in each table, with 1 for every id."""
    samples = {int: 1, float: 1.0, bool: True, str: "1", bytes: b"1", datetime: datetime(2026, 1, 1)}
    (found := MetaData()).reflect(connection)
    tables = [table for table in found.sorted_tables if table.name != "alembic_version"]
    for table in tables:
        row = {column.name: samples.get(column.type.python_type, [1]) for column in table.columns}
        connection.execute(table.insert().values(row))
    return {table: connection.execute(table.select()).all() for table in tables}


@pytest.mark.parametrize("on_postgres", [False, True])
def test_every_row_of_the_first_revision_outlives_all_migrations(request, tmp_path, on_postgres):
    location = request.getfixturevalue("postgres_url") if on_postgres else tmp_path / "store.db"
    with closing(Store(location)) as first:
        upgrade.migrate(first, "0001")
        with first.write() as db:
            before = fill(db.connection())

    with closing(open_store(location, tmp_path / "backups")) as store, store.read() as db:
        assert upgrade.stored_revision(db.connection()) == upgrade.known_revisions()[-1]
        assert db.connection().exec_driver_sql("SELECT count(*) FROM sent_journal").scalar() == 1
        (now := MetaData()).reflect(db.connection())
        for table, [row] in before.items():
            if table.name != "sent":  # Its rows have moved into the journal.
                kept = {name: value for name, value in row._mapping.items() if name not in DROPPED}
                columns = [now.tables[table.name].c[name] for name in kept]
                assert db.connection().execute(select(*columns)).all() == [tuple(kept.values())]
    assert len(before) > 20


def test_a_process_that_comes_late_to_an_upgrade_spoils_no_backup(tmp_path, monkeypatch):
    path, backups = tmp_path / "store.db", tmp_path / "backups"
    upgrade.migrate(Store(path), "0001")

    def overtaken(store, copy):
        monkeypatch.undo()
        open_store(path, backups).close()
        snapshots.take_snapshot(store, copy)

    monkeypatch.setattr(snapshots, "take_snapshot", overtaken)
    open_store(path, backups).close()

    assert sql(f"sqlite:///{backups}/store-0001.db", "SELECT * FROM alembic_version") == [("0001",)]


def test_a_newer_store_is_refused_untouched(empty_home, tmp_path):
    path = shutil.copytree(empty_home, tmp_path / "newer") / "store.db"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    before = path.read_bytes()

    with pytest.raises(StoreError, match="newer pipedeck"):
        Workspace.open(path.parent)

    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("pragma", "message", "cause"),
    [
        ("max_page_count=1", "disk that holds the store is full", "disk"),
        ("query_only=ON", "read-only", "store"),
    ],
)
@pytest.mark.parametrize("workspace", ["sqlite"], indirect=True)
def test_a_file_that_takes_no_write_says_why_and_works_again(workspace, pragma, message, cause):
    def save():
        with workspace.store.write() as db:
            settings.save_value(db, "large", "x" * 100_000)

    with workspace.store.read() as db:
        db.connection().exec_driver_sql(f"PRAGMA {pragma}")

    with pytest.raises(StoreError, match=message) as raised:
        save()
    assert raised.value.cause == cause
    save()


@pytest.mark.parametrize(
    ("url", "message"),
    [
        (
            "postgresql://ops:hunter22@127.0.0.1:{port}/deck?password=hunter22",
            "cannot be used: Connection refused",
        ),
        ("postgresql://ops:hunter22@pass@127.0.0.1:{port}/deck", "more than one @"),
        ("mysql://ops:hunter22@127.0.0.1/deck", "must name PostgreSQL"),
        ("hunter22", "cannot be read"),
    ],
)
def test_a_wrong_url_is_explained_without_its_password(url, message):
    with pytest.raises(StoreError, match=message) as raised:
        open_store(url.format(port=free_port()))

    assert "hunter22" not in raised.value.message


def test_a_folder_with_someone_elses_runs_is_not_taken_over_but_a_workspace_without_its_store_is(tmp_path):
    theirs, ours = tmp_path / "theirs", tmp_path / "ours"
    Workspace.open(ours).close()
    (ours / "store.db").unlink()
    for folder in (theirs, ours):
        (folder / "runs/1").mkdir(parents=True)

    with pytest.raises(RequestError, match="take over its runs"):
        Workspace.open(theirs)
    Workspace.open(ours).close()

    assert [path.name for path in theirs.iterdir()] == ["runs"]


def test_a_new_workspace_is_private_even_in_a_folder_that_is_not(tmp_path):
    empty, used = tmp_path / "empty", tmp_path / "used"
    for folder in (empty, used):
        folder.mkdir(mode=0o755)
    (used / "notes.txt").touch()

    for folder in (empty, used):
        Workspace.open(folder).close()

    assert empty.stat().st_mode & 0o077 == 0
    assert [path.name for path in used.iterdir() if path.stat().st_mode & 0o077] == ["notes.txt"]


def test_a_nul_in_a_pipeline_stops_no_run(deck):
    assert deck.run({"use": "rows", "rows": [{"text": "a\0b"}]}).new == 1
