"""Real worker processes. What they do is the same on either store, so these use one."""

import sqlite3
import sys
from contextlib import closing
from datetime import timedelta

import psutil
import pytest

from core.clock import Clock
from core.operations.admin.config import set_setting
from core.operations.running.runs import get_run, start_run
from core.service.nodes.presence import NodeRole
from core.service.queue import stop_run
from core.service.supervision.active_run import StallLimits
from core.service.supervision.pool import Pool
from core.service.supervision.supervisor import Supervisor
from core.system.processes import lives
from tests.support.blocks import scripts  # noqa: F401
from tests.support.deck import step_of
from tests.support.stores import eventually, lapse

pytestmark = pytest.mark.parametrize("workspace", ["sqlite"], indirect=True)

ROWS = {"use": "rows", "rows": [{"n": 1}]}
# One child leaves the process group, one is orphaned, and none heeds a polite signal.
STUBBORN = """trap '' TERM; echo working
setsid sleep 600 & first=$!
(sleep 600 & echo $! > orphan)
echo $$ $first $(cat orphan) > pids.part; mv pids.part pids; wait"""


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def supervisor(workspace):
    with closing(Supervisor(workspace, NodeRole.SERVICE)) as supervisor:
        supervisor.node.renew()
        yield supervisor


@pytest.fixture
def hanging(deck, scripts, supervisor):
    """Starts a run that hangs in the step `slow`, and gives its id and the script's processes."""

    def start(step=None, **settings):
        deck.apply(scripts.add("slow", STUBBORN, "-", mode="standalone") | (step or {}), **settings)
        run_id, pids = begin(deck, supervisor), deck.folder / "slow/pids"
        eventually(pids.exists)
        return run_id, [psutil.Process(int(pid)) for pid in pids.read_text().split()]

    return start


def begin(deck, supervisor):
    run_id = start_run(deck.workspace, "test").id
    supervisor.start(run_id)
    return run_id


def finish(deck, supervisor, run_id):
    while supervisor.holds(run_id):
        supervisor.turn()
    return get_run(deck.workspace, run_id)


def workers():
    return [
        child for child in psutil.Process().children() if "core.service.worker.process" in child.cmdline()
    ]


def test_a_warm_worker_takes_run_after_run_and_is_replaced_if_it_dies_idle(deck, supervisor):
    deck.apply(ROWS)
    used = set()
    for _ in range(3):
        assert finish(deck, supervisor, begin(deck, supervisor)).status == "succeeded"
        used.update(workers())
    (worker,) = used

    worker.kill()
    eventually(lambda: not lives(worker) and worker.num_threads() == 1)

    assert finish(deck, supervisor, begin(deck, supervisor)).status == "succeeded"


def test_the_workers_of_a_burst_end_soon_but_for_one(workspace):
    pool = Pool(workspace, may_fork=False)
    for worker in [pool.take() for _ in range(3)]:
        pool.give_back(worker)
        worker.idle_since -= 45

    pool.trim()
    assert len(workers()) == 1
    pool.trim(idle_seconds=0)
    assert not workers()


def test_the_time_of_a_step_that_hangs_keeps_growing(deck, hanging):
    run_id, _ = hanging()

    eventually(lambda: any(step.seconds >= 1 for step in get_run(deck.workspace, run_id).steps))


def test_stop_ends_every_process_of_the_run(deck, supervisor, hanging):
    run_id, processes = hanging()

    stop_run(deck.workspace, run_id)

    assert finish(deck, supervisor, run_id).status == "stopped"
    assert not any(map(lives, processes))


@pytest.mark.parametrize(
    ("step", "settings", "message"),
    [({"timeout": "1s"}, {}, "time limit"), ({}, {"timeout": "1s"}, "The run passed its time limit of 1s")],
)
def test_a_time_limit_names_the_step_and_leaves_no_process(
    deck, supervisor, hanging, step, settings, message
):
    run_id, processes = hanging(step, **settings)

    run = finish(deck, supervisor, run_id)

    assert run.status == "failed" and run.error.startswith("slow: ") and message in run.error
    assert not any(map(lives, processes))


def test_a_run_that_hangs_gives_up_its_place_and_is_ended_later(deck, supervisor):
    supervisor.stall_limits.frees_place_after = timedelta(seconds=1)
    set_setting(deck.workspace, "workers.max", "1")
    supervisor.settings = deck.workspace.settings()
    deck.apply(ROWS, {"use": "write_sql", "url": "sqlite:///out.db", "table": "t", "key": "n"})
    with closing(sqlite3.connect(deck.folder / "out.db")) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        run_id = begin(deck, supervisor)
        assert not supervisor.has_room()

        eventually(
            lambda: supervisor.turn() or (get_run(deck.workspace, run_id).steps and supervisor.has_room())
        )

        assert supervisor.holds(run_id)
        supervisor.stall_limits.ends_after = timedelta(seconds=1)
        run = finish(deck, supervisor, run_id)
    assert (run.status, run.error) == ("failed", "write_sql: It made no progress for 1s.")


def test_a_quiet_script_is_left_to_its_own_limit(deck, supervisor, hanging):
    supervisor.stall_limits = StallLimits(timedelta(seconds=1), timedelta(seconds=2))
    run_id, _ = hanging()

    for _ in range(12):
        supervisor.turn()

    assert supervisor.gives_a_place_to(run_id)


def test_a_run_over_its_memory_limit_is_ended(deck, scripts, supervisor):
    greedy = f"{sys.executable} -c 'import time; kept = b\"x\" * 300_000_000; time.sleep(600)'"
    deck.apply(scripts.add("greedy", greedy, "-", mode="standalone"), memory="300MB")

    run = finish(deck, supervisor, begin(deck, supervisor))

    assert run.status == "failed"
    assert run.error.startswith("greedy: ") and "its limit is 300.0 MB" in run.error


def test_a_killed_worker_leaves_a_whole_log_and_a_run_that_names_the_step(deck, supervisor, hanging):
    run_id, processes = hanging()
    for _ in range(5):  # Until it has looked for the worker's descendants, and shown its progress.
        supervisor.turn()

    workers()[0].kill()

    run = finish(deck, supervisor, run_id)
    assert run.status == "interrupted" and run.error.startswith("slow: Its worker was ended by signal 9")
    assert step_of(run, "slow").status == "failed"
    assert "working" in deck.log(run) and "signal 9" in deck.log(run)[-1]
    assert not any(map(lives, processes))
    assert not (deck.workspace.run_folder(run_id) / "scratch").exists()


def test_a_worker_whose_supervisor_is_frozen_gives_up_by_itself(deck, supervisor, hanging):
    _, (script, *_) = hanging()

    lapse(deck.workspace, supervisor.node.id)

    eventually(lambda: not lives(script))


def test_a_supervisor_that_wakes_with_its_lease_lapsed_ends_the_run(deck, supervisor, hanging):
    run_id, processes = hanging()

    lapse(deck.workspace, supervisor.node.id)
    supervisor.node.renew()

    assert finish(deck, supervisor, run_id).status == "interrupted"
    assert not any(map(lives, processes))
