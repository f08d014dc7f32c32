import gc
import os
import shutil
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from core.workspace import Workspace
from store.settings import save_value
from tests.support.clock import FakeClock
from tests.support.deck import Deck

# Session fixtures belong here: a module that imported one would start a server of its own.
from tests.support.field_servers import broker, ftp_server, influx  # noqa: F401
from tests.support.file_servers import s3_server, sftp_server  # noqa: F401
from tests.support.stores import copy_of
from tests.support.web import serve  # noqa: F401

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# At Python's usual 700, a fifth of the tests' time goes to collecting garbage.
gc.set_threshold(100_000)

MEMORY_DISK, ROOM_NEEDED = "/dev/shm", 4 * 10**9


@pytest.fixture(autouse=True)
def _never_the_users_workspace(monkeypatch, tmp_path):
    monkeypatch.setenv("PIPEDECK_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("PIPEDECK_DATABASE_URL", raising=False)


@pytest.fixture(scope="session")
def empty_home(tmp_path_factory):
    """Migrated once; each test gets a copy."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PIPEDECK_DATABASE_URL", raising=False)
        workspace = Workspace.open(tmp_path_factory.mktemp("empty"))
    with workspace.store.write() as db:
        save_value(db, "timezone", "UTC")
    workspace.close()
    return workspace.home


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def workspace(empty_home, tmp_path, clock):
    opened = copy_of(empty_home, tmp_path, clock)
    yield opened
    opened.close()


@pytest.fixture
def deck(workspace, tmp_path):
    (tmp_path / "work").mkdir()
    return Deck(workspace, tmp_path / "work")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail a test that would be skipped.")


def pytest_configure():
    """Keep temporary files in memory, where no commit waits for a disk."""
    if "TMPDIR" in os.environ or not os.access(MEMORY_DISK, os.W_OK):
        return
    runs_programs = not os.statvfs(MEMORY_DISK).f_flag & os.ST_NOEXEC
    if runs_programs and shutil.disk_usage(MEMORY_DISK).free > ROOM_NEEDED:
        tempfile.tempdir = os.environ["TMPDIR"] = MEMORY_DISK


def pytest_xdist_auto_num_workers():
    """One more than there are cores, since tests often wait for a server or a process."""
    return (os.cpu_count() or 1) + 1


def pytest_collection_finish():
    gc.freeze()  # What is imported by now stays, so no collection need look at it.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"No test may be skipped. {report.longrepr[-1]}"
    return report
