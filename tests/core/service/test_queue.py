import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from core.engine.reports import RunStatus, Trigger
from core.operations.monitoring.details import get_pipeline
from core.operations.monitoring.overview import overview
from core.operations.running.runs import list_runs, run_to_end, start_dry_run, start_run
from core.operations.running.state import clear_state, show_state
from core.service.chores import announce_overdue_health
from core.service.jobs import claim
from core.service.nodes.leases import LeaseHolder, recover_lost_runs
from core.service.nodes.presence import NodeRole, presence
from core.service.outcome import Cutoff, end_run
from core.service.queue import Busy, queue_run, stop_pipeline
from core.service.retention import prune
from core.service.worker.execution import execute
from core.tables.window import Window
from tests.support.cli import cli  # noqa: F401
from tests.support.runs import execute_queued, present, stored_run
from tests.support.stores import lapse

READINGS = {"use": "rows", "rows": [{"at": "2026-06-15 11:00", "level": 1.5}], "time": "at"}
TARGET = {"use": "write_sql", "url": "sqlite:///out.db", "table": "readings"}


def summary(workspace):
    return overview(workspace).pipelines[0]


@pytest.fixture
def pipeline_id(deck):
    deck.apply(READINGS, TARGET, every="1h")
    return summary(deck.workspace).id


def test_asking_twice_adds_nothing_but_a_backfill_waits_its_turn(workspace, clock, pipeline_id):
    first = queue_run(workspace, pipeline_id)
    window = Window(clock.time - timedelta(days=1), clock.time)

    with pytest.raises(Busy, match=f"already queued .run {first}."):
        queue_run(workspace, pipeline_id, Trigger.API)
    backfill = queue_run(workspace, pipeline_id, Trigger.BACKFILL, window)
    with pytest.raises(Busy):
        queue_run(workspace, pipeline_id, Trigger.BACKFILL, window)
    assert [run.id for run in execute_queued(workspace)] == [first, backfill]


def test_a_stopped_run_counts_neither_way(workspace, pipeline_id):
    run_id = queue_run(workspace, pipeline_id)

    assert stop_pipeline(workspace, pipeline_id) == [run_id]

    assert stored_run(workspace, run_id).status == "stopped"
    assert (summary(workspace).consecutive_failures, summary(workspace).last_success) == (0, None)
    assert stop_pipeline(workspace, pipeline_id) == []


def test_a_preview_neither_waits_for_a_real_run_nor_blocks_one_nor_counts(workspace, pipeline_id):
    failing = {"name": "test", "steps": [READINGS, {"use": "filter", "where": "nothing > 1"}]}
    with present(workspace) as node:
        preview = start_dry_run(workspace, pipeline_id, failing).id
        job = claim(workspace, preview, node)
        assert claim(workspace, queue_run(workspace, pipeline_id), node)
        assert claim(workspace, start_dry_run(workspace, None, failing | {"name": "new"}).id, node)

        end_run(workspace, preview, execute(workspace, job, None, threading.Event()))

        assert stored_run(workspace, preview).status == "failed"
        assert summary(workspace).consecutive_failures == 0


@pytest.mark.parametrize("noticed", [False, True])
def test_a_run_whose_lease_lapsed_delivers_and_saves_nothing(deck, workspace, pipeline_id, noticed):
    with present(workspace) as frozen:
        job = claim(workspace, queue_run(workspace, pipeline_id), frozen)
        lapse(workspace, frozen.id)
        if noticed:
            frozen.renew()

        end_run(workspace, job.run_id, execute(workspace, job, None, threading.Event()))

    assert stored_run(workspace, job.run_id).status == "interrupted"
    assert summary(workspace).consecutive_failures == 1
    assert show_state(workspace, "test").positions == []
    assert deck.run().new == 1


def test_after_a_sleep_the_catch_up_waits_for_a_new_lease(workspace, pipeline_id):
    with present(workspace) as node:
        lapse(workspace, node.id)
        assert claim(workspace, queue_run(workspace, pipeline_id), node) is None

        assert [run.status for run in execute_queued(workspace, node)] == ["succeeded"]


def test_a_run_cannot_overwrite_a_change_that_was_made_to_the_state_meanwhile(deck, workspace, pipeline_id):
    deck.run()
    with present(workspace) as node:
        job = claim(workspace, queue_run(workspace, pipeline_id), node)
        clear_state(workspace, "test")

        outcome = execute(workspace, job, None, threading.Event())

    assert outcome.status == "stopped" and "state was changed" in outcome.error
    assert show_state(workspace, "test").positions == []


def test_one_who_waits_takes_over_a_run_that_is_queued_already(workspace, pipeline_id, monkeypatch):
    monkeypatch.setattr("core.service.waiting.wait_for_run", lambda *_: execute_queued(workspace))
    queued = queue_run(workspace, pipeline_id)

    run = run_to_end(workspace, pipeline_id)

    assert (run.id, run.status) == (queued, "succeeded")


def test_the_run_of_a_dead_supervisor_gives_way_to_the_next(workspace, pipeline_id):
    with present(workspace, NodeRole.COMMAND) as node:
        lost = claim(workspace, queue_run(workspace, pipeline_id), node).run_id
        recover_lost_runs(workspace)
        with pytest.raises(Busy, match="already running"):
            run_to_end(workspace, pipeline_id)

    queue_run(workspace, pipeline_id)

    assert stored_run(workspace, lost).status == "interrupted"


def test_a_frozen_service_is_reported_and_a_standby_takes_its_place(workspace, cli):
    with present(workspace) as first, present(workspace) as second:
        assert (first.role, second.role) == (NodeRole.SERVICE, NodeRole.STANDBY)
        cli("status")

        lapse(workspace, first.id)
        assert presence(workspace).service.id == first.id and not presence(workspace).alive
        assert "service" in cli("status", status=1).stdout.splitlines()[0]

        second.renew(), first.renew()
        assert (first.role, second.role) == (NodeRole.STANDBY, NodeRole.SERVICE)


def test_an_error_with_bytes_that_no_database_takes_still_ends_its_run(workspace, pipeline_id):
    run_id = queue_run(workspace, pipeline_id)

    end_run(workspace, run_id, Cutoff(RunStatus.FAILED, "a\0b \udcff"))

    assert stored_run(workspace, run_id).error == "ab ?"


def test_going_stale_is_announced_with_no_run_to_notice_it(deck, workspace, clock):
    deck.run(READINGS, every="never", health={"stale_after": "6h", "silent_after": "off"})
    clock.advance("6h")

    announce_overdue_health(workspace), announce_overdue_health(workspace)

    assert [change.after for change in get_pipeline(workspace, "test").health_changes] == ["stale", "healthy"]


def test_sixteen_runs_two_consoles_and_pruning_share_the_store(deck, workspace):
    names = [f"logger {number}" for number in range(16)]
    for name in names:
        deck.apply(READINGS, name=name)
    node = LeaseHolder(workspace, NodeRole.SERVICE)
    node.renew()

    def run(name):
        job = claim(workspace, start_run(workspace, name).id, node)
        end_run(workspace, job.run_id, execute(workspace, job, None, threading.Event()))

    def again(action):
        for _ in range(5):
            action(workspace)

    with ThreadPoolExecutor(20) as pool:
        watching = [pool.submit(again, each) for each in (overview, overview, prune, lambda _: node.renew())]
        for done in [*(pool.submit(run, name) for name in names), *watching]:
            done.result()
    node.leave()

    assert [run.status for run in list_runs(workspace, None)] == ["succeeded"] * 16
