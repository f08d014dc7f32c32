"""Short ways to write the steps, files and runs that tests of the history use."""

import os
import time
from datetime import timedelta

import pytest

from console.demo.loopback import Reply
from core.engine.reports import Trigger
from core.operations.running import runs
from core.operations.running.history import show_history
from store import pipelines, state
from tests.support.clock import MONDAY_NOON
from tests.support.runs import execute_queued


@pytest.fixture
def platform(serve):
    site = serve(lambda call: Reply({}, 503) if site.is_down else (site.rows.append(call.json), {})[1])
    site.is_down, site.rows = False, []
    site.step = {"use": "write_http", "url": site.url, "mode": "append", "retries": 0}
    return site


def ago(hours=0, **more):
    return (MONDAY_NOON - timedelta(hours=hours, **more)).isoformat()


def files(path="a.csv", **settings):
    return {"use": "read_files", "path": path, "time": "time", **settings}


def table(name="t", **settings):
    return {"use": "write_sql", "url": "sqlite:///out.db", "table": name, **settings}


def put(deck, name, *lines, add=False):
    """Write or extend a file. Each is newer than the one before, and its writer has finished."""
    path = deck.folder / name
    text = "".join(
        ",".join(map(str, line)) + "\n" if isinstance(line, tuple) else f"{line}\n" for line in lines
    )
    deck.write(name, path.read_text() + text if add else text)
    os.utime(path, ns=(time.time_ns() - 10**12,) * 2)


def column(deck, query):
    return [row[0] for row in deck.sql(query)]


def replay(deck, name="test", window=None, status="succeeded", **options):
    queued = runs.start_run(deck.workspace, name, Trigger.REPLAY, window, options)
    execute_queued(deck.workspace)
    run = runs.get_run(deck.workspace, queued.id)
    assert status in (None, run.status), "\n".join([str(run.error), *deck.log(run)])
    return run


def accept(deck, trigger=Trigger.MANUAL, window=None):
    queued = runs.start_run(deck.workspace, "test", trigger, window, {"accept": True})
    execute_queued(deck.workspace)
    assert runs.get_run(deck.workspace, queued.id).status == "succeeded"


def reread(deck, **how):
    return replay(deck, reread=True, **how)


def offers(deck, name="test"):
    return {offer.step: offer.action for offer in show_history(deck.workspace, name).offers}


def problems(deck, name="test"):
    """What the steps have reported, by the problem's name."""
    with deck.workspace.store.read() as db:
        stored = state.of_kind(db, pipelines.by_name(db, name).id, "problem")
    return {key: problem for entries in stored.values() for key, problem in entries.items()}
