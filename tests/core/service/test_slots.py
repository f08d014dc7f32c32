from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from sqlalchemy.exc import IntegrityError

from core.engine.reports import Trigger
from core.operations.monitoring.overview import overview
from core.operations.pipelines import pause_pipeline, resume_pipeline
from core.service.jobs import claim
from core.service.queue import queue_run, stop_run, window_of
from core.service.scheduling.slots import claim_slot, forget_the_future
from core.tables.window import Window
from store import runs
from store.tables.runs import RunRow
from tests.support.runs import execute_queued, present, stored_run

ROWS = {"use": "rows", "rows": [{"n": 1}]}
FILES = {"use": "read_files", "path": "*.csv", "time": "at"}
BERLIN = ZoneInfo("Europe/Berlin")


@pytest.fixture
def due(workspace):
    """Claims the slots of the one pipeline, and takes the run out of the way unless told to leave it."""

    def look(trigger=Trigger.SCHEDULE, zone=UTC, leave=False):
        run_id = claim_slot(workspace, overview(workspace).pipelines[0].id, trigger, zone)
        if run_id and not leave:
            stop_run(workspace, run_id)
        return run_id and stored_run(workspace, run_id)

    return look


def test_a_pipeline_runs_daily_by_default_however_often_the_service_restarts(deck, clock, due):
    deck.apply(ROWS)
    created, slots = clock.time, []

    for _ in range(15):
        clock.advance("5h")
        forget_the_future(deck.workspace)
        slots += [run.slot for run in [due()] if run]

    assert slots == [created + timedelta(days=day) for day in (1, 2, 3)]


def test_a_slot_that_passed_while_the_service_was_down_still_runs(deck, clock, due):
    deck.apply(ROWS, cron="0 16 * * *")
    clock.time = clock.time.replace(hour=15, minute=59, second=59)
    assert due() is None

    clock.advance("17s")

    assert due().slot == clock.time.replace(second=0)
    assert due() is None


def test_eight_hours_of_sleep_make_one_catch_up_and_keep_the_rhythm(deck, clock, due):
    deck.apply(ROWS, every="15m")
    clock.advance("8h5m")

    assert due() and not due()
    clock.advance("9m")
    assert not due()
    clock.advance("1m")
    assert due().slot == clock.time


@pytest.mark.parametrize("cron", ["0 0 * * *", "30 1 * * *", "30 2 * * *"])
@pytest.mark.parametrize("eve", [(2026, 3, 28), (2026, 10, 24)])
@pytest.mark.parametrize("workspace", ["sqlite"], indirect=True)
def test_a_daily_cron_runs_once_on_the_night_of_a_clock_change(deck, clock, due, cron, eve):
    clock.time = datetime(*eve, 23, tzinfo=BERLIN).astimezone(UTC)
    deck.apply(ROWS, cron=cron)
    claimed = []

    for _ in range(18):
        clock.advance("20m")
        claimed += filter(None, [due(zone=BERLIN)])

    assert [run.queued_at.astimezone(BERLIN).day for run in claimed] == [eve[2] + 1]


def test_quick_edits_and_a_second_service_give_one_run_on_the_latest_version(deck, clock, due):
    deck.apply(ROWS, every="1m")
    clock.advance("1m")
    for number in range(5):
        deck.apply({"use": "rows", "rows": [{"n": number + 2}]}, every="1m")
        due(leave=True), due(leave=True)

    (run,) = execute_queued(deck.workspace)

    assert run.version == 6
    assert deck.rows(run, "rows") == [{"n": 6}]


def test_the_store_itself_refuses_a_second_run_for_a_slot(deck, clock, due):
    deck.apply(ROWS, every="1m")
    clock.advance("1m")
    twin = RunRow(**due().model_dump(exclude={"id"}))

    with pytest.raises(IntegrityError), deck.workspace.store.write() as db:
        runs.add(db, twin)


def test_a_new_schedule_counts_from_the_edit(deck, clock, due):
    deck.apply(ROWS, every="1d")
    clock.advance("3h")
    deck.apply(ROWS, every="1h")

    assert not due()
    clock.advance("1h")
    assert due()


def test_slots_that_meet_a_long_run_become_one_run_after_it(deck, clock, due):
    deck.apply(ROWS, every="1m")
    clock.advance("1m")
    with present(deck.workspace) as node:
        claim(deck.workspace, due(leave=True).id, node)
        waiting = []
        for _ in range(3):
            clock.advance("1m")
            waiting += filter(None, [due(leave=True)])

        assert len(waiting) == 1
        assert claim(deck.workspace, waiting[0].id, node) is None


def test_a_pause_withdraws_a_scheduled_run_that_has_not_begun(deck, clock, due):
    deck.apply(ROWS, every="1m")
    clock.advance("1m")
    waiting = due(leave=True)

    pause_pipeline(deck.workspace, "test")
    execute_queued(deck.workspace)

    assert stored_run(deck.workspace, waiting.id).status == "stopped"


def test_the_slots_of_a_pause_are_not_caught_up(deck, clock, due):
    deck.apply(ROWS, every="1h")
    pause_pipeline(deck.workspace, "test")
    clock.advance("150m")
    assert not due()

    resume_pipeline(deck.workspace, "test")

    assert not due()
    clock.advance("30m")
    assert due()


def test_runs_go_on_after_the_clock_was_set_forward_and_back(deck, clock, due):
    deck.apply(ROWS, every="1h")
    true_time = clock.time
    clock.advance("400d")
    assert due() and not due()

    clock.time = true_time
    forget_the_future(deck.workspace)
    clock.advance("1h")

    assert due().slot == clock.time


def test_the_nightly_resync_covers_the_day_before_midnight_even_when_late(deck, clock, due):
    deck.apply(FILES, every="never", nightly_resync=True)
    assert not due(Trigger.RESYNC)
    midnight = datetime(2026, 6, 16, tzinfo=UTC)
    clock.time = midnight + timedelta(hours=7)

    assert window_of(due(Trigger.RESYNC)) == Window(midnight - timedelta(days=1), midnight)
    assert not due(Trigger.RESYNC)


def test_missed_nights_make_one_resync_that_covers_all_their_windows(deck, clock, due):
    deck.apply(FILES, nightly_resync="7d")
    clock.time = datetime(2026, 6, 18, 9, tzinfo=UTC)

    window = window_of(due(Trigger.RESYNC))

    assert window == Window(datetime(2026, 6, 9, tzinfo=UTC), datetime(2026, 6, 18, tzinfo=UTC))


def test_a_night_that_did_not_succeed_is_made_up_by_the_next(deck, clock, due):
    deck.apply(FILES | {"path": "mount/*.csv"}, every="never", nightly_resync=True)
    starts = []
    for folder_is_back in (False, False, True, True):
        if folder_is_back:
            deck.write("mount/a.csv", "at,level\n2026-06-15 11:00,1\n")
        clock.advance("1d")
        starts.append(due(Trigger.RESYNC, leave=True).since.day)
        execute_queued(deck.workspace)

    assert starts == [15, 15, 15, 18]


def test_the_resync_after_a_long_outage_sends_nothing_twice(deck, clock, due, serve):
    received = []
    platform = serve(lambda call: received.append(call) or {})
    deck.write("a.csv", "at,level\n2026-06-15 11:00,1\n")
    deck.run(
        FILES, {"use": "write_http", "url": platform.url, "json": {"at": "{{ at }}"}}, nightly_resync=True
    )
    clock.advance("402d")
    deck.run()

    due(Trigger.RESYNC, leave=True)

    assert [run.status for run in execute_queued(deck.workspace)] == ["succeeded"]
    assert len(received) == 1


def test_a_resync_waits_for_a_busy_pipeline_and_leaves_the_schedule_alone(deck, clock, due):
    deck.apply(FILES, every="12h", nightly_resync=True)
    clock.advance("12h")
    pipeline_id = overview(deck.workspace).pipelines[0].id
    with present(deck.workspace) as node:
        claim(deck.workspace, queue_run(deck.workspace, pipeline_id), node)
        resync = due(Trigger.RESYNC, leave=True)

        assert claim(deck.workspace, resync.id, node) is None
        assert stored_run(deck.workspace, resync.id).status == "queued"
        assert due().slot == clock.time
