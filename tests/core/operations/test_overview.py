from datetime import timedelta

import pytest
from sqlalchemy import event

from core.engine.reports import Trigger
from core.health.records import record_run
from core.operations.admin.config import set_setting
from core.operations.monitoring.details import get_pipeline
from core.operations.monitoring.overview import Watcher, overview
from core.operations.monitoring.status import workspace_status
from core.operations.pipelines import delete_pipeline, pause_pipeline, resume_pipeline
from core.operations.running import runs
from core.service.chores import announce_overdue_health
from core.service.jobs import claim
from core.service.outcome import Cutoff, end_run
from store import pipelines
from store.tables.runs import RunRow
from tests.support.loading import ONE_ROW, READ, add_readings, loaded  # noqa: F401
from tests.support.runs import present


def settle(workspace):
    """The statuses that the service's look at the clock stores."""
    before = len(get_pipeline(workspace, "test").health_changes)
    announce_overdue_health(workspace)
    return [change.after for change in get_pipeline(workspace, "test").health_changes[:-before]]


def test_failures_make_it_errored_and_a_success_mends_it(deck, workspace, loaded):
    (deck.folder / "in").rename(deck.folder / "gone")
    seen = [deck.run(status="failed") and get_pipeline(workspace, "test") for _ in range(3)]

    assert [each.health for each in seen] == ["healthy", "healthy", "errored"]
    assert seen[-1].reason.startswith("3 failures in a row: read_files")

    (deck.folder / "gone").rename(deck.folder / "in")
    deck.run()
    mended = get_pipeline(workspace, "test")
    assert (mended.health, mended.consecutive_failures) == ("healthy", 0)
    assert [change.after for change in mended.health_changes] == ["healthy", "errored", "healthy"]
    assert [mark.had_rows for mark in mended.recent] == [True, False, False, False, False]


@pytest.mark.parametrize(
    ("trigger", "status", "failures"),
    [
        ("manual", "stopped", 0),
        ("manual", "interrupted", 1),
        ("schedule", "failed", 1),
        ("resync", "failed", 0),
        ("backfill", "succeeded", 0),
    ],
)
def test_what_each_kind_of_ending_counts_for(deck, workspace, trigger, status, failures):
    deck.apply(ONE_ROW)
    end_run(workspace, runs.start_run(workspace, "test", Trigger(trigger)).id, Cutoff(status))

    found = get_pipeline(workspace, "test")
    assert (found.consecutive_failures, found.last_success) == (failures, None)


def test_a_replay_counts_neither_way(deck, workspace, clock):
    deck.apply(ONE_ROW)
    with workspace.store.write() as db:
        pipeline = pipelines.by_name(db, "test")
        for status in ("succeeded", "failed"):
            record_run(db, pipeline, RunRow(trigger="replay", status=status, finished_at=clock.now()))
    assert (pipeline.consecutive_failures, pipeline.last_success) == (0, None)


def test_it_goes_stale_with_no_service_and_the_change_is_stored_once(deck, workspace, clock):
    deck.run(ONE_ROW, every="1h")
    clock.advance("179m")
    assert settle(workspace) == []

    clock.advance("1m")
    assert get_pipeline(workspace, "test").reason == "3h since the last success, limit 3h"
    assert (settle(workspace), settle(workspace)) == (["stale"], [])


def test_a_quiet_series_is_named_and_resuming_restarts_the_other_timers(deck, workspace, clock, loaded):
    for hour in range(13, 23):
        clock.advance("1h")
        add_readings(deck, f"A,2026-06-15 {hour}:00,1")
        deck.run()
    silent = get_pipeline(workspace, "test")
    assert (silent.health, silent.series, silent.silent_series) == ("silent", 2, 1)
    assert silent.reason.startswith("B ")

    pause_pipeline(workspace, "test")
    assert get_pipeline(workspace, "test").next_run is None
    clock.advance("2d")
    resume_pipeline(workspace, "test")
    resumed = get_pipeline(workspace, "test")
    assert (resumed.silent_series, resumed.stale_at) == (1, clock.now() + timedelta(hours=3))


def test_a_new_time_zone_moves_the_weekend(deck, workspace, clock):
    clock.advance("4d")  # Friday noon
    deck.run(ONE_ROW, health={"stale_after": "14h", "pause_on_weekends": True})
    clock.advance("15h")
    assert settle(workspace) == []

    set_setting(workspace, "timezone", "new york")

    assert settle(workspace) == ["stale"]


def test_problems_come_first(deck, workspace, clock):
    for name in ("a-paused", "b-new"):
        deck.apply(ONE_ROW, name=name)
    pause_pipeline(workspace, "a-paused")
    deck.apply(ONE_ROW, name="c-stale", every="1m")
    deck.run(READ, name="d-errored", status="failed", health={"errored_after": 1})
    clock.advance("2h")

    names = [each.name for each in overview(workspace).pipelines]
    assert names == ["d-errored", "c-stale", "b-new", "a-paused"]


def test_a_watcher_follows_changes_and_time_and_otherwise_reads_no_row(deck, workspace, clock):
    deck.apply(ONE_ROW, every="20m")
    deck.apply(ONE_ROW, name="other")
    watcher, statements = Watcher(workspace), []
    first = watcher.overview().pipelines
    event.listen(workspace.store.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))

    clock.advance("1m")
    assert watcher.overview().pipelines is first
    assert not any("pipeline.recent" in statement for statement in statements)

    for change in (
        lambda: runs.start_run(workspace, "test"),
        lambda: runs.stop_runs(workspace, "test"),
        lambda: clock.advance("20m"),
        lambda: clock.advance("1h"),
        lambda: clock.advance("1m"),
        lambda: pause_pipeline(workspace, "other"),
        lambda: delete_pipeline(workspace, "other"),
    ):
        before = watcher.overview().pipelines
        change()
        assert before != watcher.overview().pipelines == overview(workspace).pipelines


def test_status_wants_a_live_service_and_notices_a_run_that_hangs(deck, workspace, clock):
    deck.run(ONE_ROW)
    assert workspace_status(workspace).needs_attention

    with present(workspace) as node:
        claim(workspace, runs.start_run(workspace, "test").id, node)
        assert not workspace_status(workspace).needs_attention
        clock.advance("4h")
        found = workspace_status(workspace)

    assert found.needs_attention
    assert [(late.pipeline, late.running) for late in found.overrunning] == [("test", timedelta(hours=4))]
