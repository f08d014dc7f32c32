"""Import `workspace` from here, and each test of the module runs on SQLite and on PostgreSQL."""

import shutil
import time
from datetime import timedelta

import pytest
from sqlalchemy import update

from core.workspace import Workspace
from store.nodes import store_time
from store.settings import save_value
from store.tables.catalog import all_tables
from store.tables.service import NodeRow

_migrated = []
_dialects, _compiled = {}, {}


def sharing_compiled_sql(workspace):
    """SQLAlchemy compiles a statement once for each dialect object, and each store would bring a new one."""
    engine = workspace.store.engine
    engine.dialect = _dialects.setdefault(engine.name, engine.dialect)
    engine.update_execution_options(compiled_cache=_compiled)
    return workspace


def copy_of(empty_home, folder, clock):
    return sharing_compiled_sql(Workspace.open(shutil.copytree(empty_home, folder / "home"), clock=clock))


@pytest.fixture
def postgres_workspace(request, tmp_path, clock):
    """One database is migrated, and emptied for each test."""
    if not _migrated:
        _migrated.append(request.getfixturevalue("postgres_url"))
    opened = sharing_compiled_sql(Workspace.open(tmp_path / "home", _migrated[0], clock))
    with opened.store.write() as db:
        for table in reversed(all_tables().sorted_tables):
            db.exec(table.delete())
        save_value(db, "timezone", "UTC")
    yield opened
    opened.close()


@pytest.fixture(params=["sqlite", "postgres"])
def workspace(request, empty_home, tmp_path, clock):
    if request.param == "postgres":
        yield request.getfixturevalue("postgres_workspace")
        return
    opened = copy_of(empty_home, tmp_path, clock)
    yield opened
    opened.close()


def lapse(workspace, node_id):
    """As if the node had been frozen for longer than its lease, which is on the store's own clock."""
    with workspace.store.write() as db:
        past = store_time(db) - timedelta(seconds=1)
        db.exec(update(NodeRow).where(NodeRow.id == node_id).values(lease_until=past))


def eventually(look, seconds=60):
    """Wait until `look` gives something true, and return it."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return found
