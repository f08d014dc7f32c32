from datetime import UTC, datetime, timedelta

import pytest

from core.errors import Conflict, NotFound, RequestError
from core.operations.authoring.duplicating import duplicate_pipeline
from core.operations.monitoring.details import get_pipeline
from core.operations.pipelines import delete_pipeline, free_name
from core.operations.running.destinations import forget_destinations
from core.operations.running.runs import list_runs
from core.operations.running.state import (
    clear_state,
    retire_series,
    rewind_state,
    show_state,
    state_history,
    undo_state,
)
from tests.support.loading import WRITE, add_readings, loaded, vendor  # noqa: F401


def june(day, hour=0):
    return datetime(2026, 6, day, hour, tzinfo=UTC)


def positions(workspace, name="test"):
    return {each.series: each.last_reading for each in show_state(workspace, name).positions}


@pytest.fixture
def feeding(deck, vendor):
    for sensor, at in [("A", "12T10:00"), ("A", "15T11:00"), ("B", "15T10:00")]:
        vendor.log(sensor, at)
    deck.run(vendor.source, vendor.target, every="1h")
    return vendor


def test_cleared_state_reads_everything_again_and_doubles_nothing(deck, workspace, loaded):
    clear_state(workspace, "test")
    assert vars(show_state(workspace, "test")) == {"positions": [], "destinations": [], "remembered": []}

    again = deck.run()

    assert (again.new, again.unchanged) == (0, 3)
    assert deck.sql("select count(*) from readings") == [(3,)]


def test_undo_walks_back_through_the_changes_and_can_itself_be_undone(workspace, loaded):
    original = show_state(workspace, "test")
    rewind_state(workspace, "test", june(15, 10))
    clear_state(workspace, "test")

    undo_state(workspace, "test")
    assert positions(workspace) == {"A": june(15, 10), "B": june(15, 9)}
    last = undo_state(workspace, "test")
    assert show_state(workspace, "test") == original
    with pytest.raises(NotFound, match="no change to undo"):
        undo_state(workspace, "test")

    undo_state(workspace, "test", last.id)
    assert positions(workspace)["A"] == june(15, 10)
    assert [change.undone for change in state_history(workspace, "test")] == [False, True, False, True, True]


def test_a_rewind_reads_again_only_the_files_with_later_readings(deck, workspace, loaded):
    add_readings(deck, "A,2026-05-01 10:00,7", file="in/may.csv")
    deck.run()
    deck.sql("delete from readings where value in (2, 7)")

    rewind_state(workspace, "test", june(15, 10))

    assert deck.run().new == 1
    assert deck.sql("select value from readings order by 1") == [(1,), (2,), (3,)]


def test_a_rewind_fetches_a_late_reading_of_one_series(deck, workspace, feeding):
    feeding.log("A", "13T10:00")
    assert deck.run().new == 0

    rewind_state(workspace, "test", june(13), ["A"])

    assert positions(workspace) == {"A": june(13), "B": june(15, 10)}
    assert deck.run().new == 1


def test_a_wrong_request_changes_nothing(workspace, loaded):
    with pytest.raises(RequestError, match="future"):
        rewind_state(workspace, "test", june(16))
    with pytest.raises(NotFound, match="no series C"):
        retire_series(workspace, "test", ["A", "C"])
    with pytest.raises(NotFound, match="no step"):
        clear_state(workspace, "test", step="read")
    assert state_history(workspace, "test") == []


def test_a_retired_series_is_not_silent(deck, workspace, clock, loaded):
    clock.advance("2d")
    deck.run()
    retire_series(workspace, "test", ["A", "B"])
    assert get_pipeline(workspace, "test").health == "healthy"

    retire_series(workspace, "test", ["B"], retired=False)
    assert get_pipeline(workspace, "test").health == "silent"


def test_destinations_outlast_a_clear_and_come_back_when_forgetting_is_undone(deck, workspace, feeding):
    established = show_state(workspace, "test").destinations
    assert [(each.series, each.id) for each in established] == [("A", 1), ("B", 2)]

    clear_state(workspace, "test")
    assert show_state(workspace, "test").destinations == established
    forget_destinations(workspace, "test")
    assert show_state(workspace, "test").destinations == []
    undo_state(workspace, "test")

    deck.run()
    assert (feeding.sensors, len(feeding.received)) == (["A", "B"], 3)


def test_a_run_in_flight_cannot_overwrite_a_manual_change(deck, workspace, serve):
    interfering = []

    def answer(call):
        if interfering:
            clear_state(workspace, "test")
        return [{"sensor": "A", "at": f"2026-06-15T0{len(interfering)}:00Z"}]

    source = {"use": "read_http", "url": serve(answer).url, "time": "at", "series": "sensor"}
    deck.run(source, WRITE)
    interfering.append(True)

    assert "state was changed" in deck.run(status="stopped").error
    assert positions(workspace) == {}


def test_a_duplicate_backtracks_and_feeds_the_same_sensors_once(deck, workspace, feeding):
    feeding.log("A", "10T10:00")
    feeding.log("A", "01T10:00")
    duplicate_pipeline(workspace, "test", "daily", schedule={"every": "1d"})

    copy = get_pipeline(workspace, "daily")
    assert (copy.health, copy.schedule, list_runs(workspace, "daily")) == ("new", "1d", [])
    assert deck.run(name="daily").new == 1

    feeding.log("C", "15T11:30")  # It is asked for from `start`, and that brings A's oldest reading too.
    assert (deck.run(name="daily").new, deck.run().new) == (2, 0)
    assert feeding.sensors == ["A", "B", "C"]
    assert len(feeding.received) == len(set(feeding.received)) == 6


@pytest.mark.parametrize(
    "target",
    [WRITE | {"mode": "append"}, {"use": "write_files", "path": "out/", "format": "csv", "mode": "append"}],
)
def test_a_duplicates_backtrack_appends_no_reading_twice(deck, workspace, vendor, target):
    vendor.log("A", "14T10:00")
    deck.run(vendor.source, target)
    duplicate_pipeline(workspace, "test", "copy")

    run = deck.run(name="copy")

    assert (run.steps[0].rows_out, run.new) == (1, 0)


def test_a_duplicate_keeps_its_destinations_when_the_original_is_cleared_or_deleted(workspace, feeding):
    duplicate_pipeline(workspace, "test", "copy", backtrack=timedelta(0))
    copied = show_state(workspace, "copy")
    assert copied == show_state(workspace, "test")

    clear_state(workspace, "test")
    delete_pipeline(workspace, "test")

    assert show_state(workspace, "copy") == copied


def test_a_duplicate_needs_a_free_name_and_a_backtrack_within_a_week(workspace, loaded):
    with pytest.raises(Conflict):
        duplicate_pipeline(workspace, "test", "test")
    with pytest.raises(RequestError, match="0 to 7 days"):
        duplicate_pipeline(workspace, "test", "copy", timedelta(days=8))

    duplicate_pipeline(workspace, "test", free_name(workspace, "test-copy"))
    assert free_name(workspace, "test-copy") == "test-copy-2"
