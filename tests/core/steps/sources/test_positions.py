from datetime import datetime, timedelta
from itertools import count

import pytest

from console.demo.loopback import Reply
from core.operations.authoring.duplicating import duplicate_pipeline
from core.operations.running.rejects import list_rejects, retry_rejects
from core.operations.running.state import clear_state, retire_series, rewind_state
from tests.support.sensors import (  # noqa: F401
    DAY,
    HOUR,
    MINUTE,
    SQL,
    backfill,
    every,
    killed_at,
    loggers,
    platform,
    positions,
    resync,
    stored,
)


@pytest.fixture
def now(clock):
    return clock.now()


def test_a_series_that_appears_at_a_known_time_is_stored_once(deck, loggers, now):
    loggers.add("A", now - HOUR)
    first = deck.run(loggers.step(), SQL)
    loggers.add("B", now - HOUR)
    assert [first.new, deck.run().new, deck.run().new] == [1, 1, 0]
    assert stored(deck) == loggers.readings


def test_idle_runs_over_one_shared_date_add_nothing_anywhere(deck, serve, now):
    rows = [{"id": number, "day": f"{now - DAY:%Y-%m-%d}"} for number in range(2_000)]
    site = serve(lambda call: rows)
    source = {"use": "read_http", "url": site.url + "?from={{ since }}", "time": "day"}
    assert deck.run(source, SQL | {"key": "id"}).new == 2_000

    def remembered():
        query = (
            "select (select sum(length(value)) / 100 from state), (select sum(length(packed)) from coverage)"
        )
        return deck.sql(query, deck.workspace.home / "store.db")

    before = remembered()
    assert {deck.run().new for _ in range(5)} == {0}
    assert remembered() == before
    assert deck.sql("select count(*) from readings") == [(2_000,)]


def test_a_reading_from_2099_is_a_reject_and_hides_nothing(deck, loggers, now):
    loggers.add("A", now - 30 * MINUTE, now - 20 * MINUTE, now.replace(year=2099))
    first = deck.run(loggers.step(), SQL)
    loggers.add("A", now - 10 * MINUTE)
    assert (first.new, first.rejected, deck.run().new) == (2, 1, 1)
    assert positions(deck) == {"A": now - 10 * MINUTE}


def test_a_clock_that_is_a_little_ahead_moves_no_position(deck, serve, now):
    site = serve(lambda call: [{"at": (now + ahead).isoformat()} for ahead in (-HOUR, HOUR)])
    assert deck.run({"use": "read_http", "url": site.url, "time": "at"}, SQL).new == 2
    assert list(positions(deck).values()) == [now - HOUR]


@pytest.mark.parametrize("age", [timedelta(0), 20 * DAY])
def test_a_lagging_series_loses_nothing(deck, loggers, now, age):
    noon = now - age
    loggers.add("A", noon)
    loggers.add("B", noon - 4 * HOUR)
    deck.run(loggers.step(start="25d"), SQL)
    loggers.add("B", *every(10 * MINUTE, noon - 230 * MINUTE, noon - 10 * MINUTE))
    assert deck.run().new == 23
    assert stored(deck) == loggers.readings


def silent_for_five_days(deck, loggers, clock):
    monday = clock.now()
    loggers.add("dead", monday)
    deck.apply(loggers.step(), SQL)
    for _ in range(11):
        loggers.add("live", clock.now())
        deck.run()
        clock.advance(12 * HOUR - MINUTE)
    deck.run()
    loggers.asked()
    return monday


def windows_asked(loggers):
    calls, loggers.site.calls[:] = list(loggers.site.calls), []
    return [tuple(datetime.fromisoformat(call.query[end]) for end in ("from", "to")) for call in calls]


def test_a_dead_sensor_costs_a_day_of_readings_each_day_until_it_is_retired(deck, loggers, clock):
    monday = silent_for_five_days(deck, loggers, clock)
    for days in (30, 1):
        windows_asked(loggers)
        clock.advance(days * DAY)
        loggers.add("live", clock.now())
        deck.run()
    week, after_death = windows_asked(loggers)
    assert (week, after_death) == ((clock.now() - 8 * DAY, clock.now()), (monday, monday + DAY))

    clock.advance(HOUR)
    deck.run()
    assert loggers.asked() == [clock.now() - 2 * HOUR]
    retire_series(deck.workspace, "test", ["dead"])
    clock.advance(DAY)
    deck.run()
    assert len(loggers.asked()) == 1


@pytest.mark.parametrize("series", ["sensor", []])
@pytest.mark.parametrize("late", [3 * HOUR, 6 * DAY])
def test_a_backlog_behind_a_live_reading_arrives_within_a_day(deck, loggers, clock, series, late):
    deck.run(loggers.step(series=series, start="1h"), SQL | {"mode": "append"})
    clock.advance(7 * DAY)
    loggers.add("A", clock.now())
    deck.run()
    loggers.add("A", *every(10 * MINUTE, clock.now() - late, clock.now()))
    deck.run()
    clock.advance(DAY)
    deck.run()
    assert stored(deck) == loggers.readings


def test_a_run_with_the_clock_far_ahead_stops_no_later_sweep(deck, loggers, clock, now):
    loggers.add("A", now)
    deck.run(loggers.step(), SQL)
    clock.advance(400 * DAY)
    deck.run()
    clock.advance(HOUR - 400 * DAY)
    loggers.add("A", now - DAY)
    assert deck.run().new == 1


def test_a_backfill_puts_no_old_reading_into_a_table_of_latest_values(deck, loggers, now):
    loggers.add("A", now - 30 * DAY, value=1.5)
    loggers.add("A", now, value=2.5)
    deck.run(loggers.step(), {"use": "dedupe", "key": "sensor"}, SQL | {"key": "sensor"})
    backfill(deck, now - 31 * DAY, now - 29 * DAY)
    assert stored(deck) == {("A", now): 2.5}


def test_a_missing_value_does_not_displace_a_value_of_the_same_answer(deck, serve, now):
    site = serve(
        lambda call: [{"sensor": "A", "at": now.isoformat(), "value": value} for value in (1.5, None)]
    )
    source = {"use": "read_http", "url": site.url + "?from={{ since }}", "time": "at", "series": "sensor"}
    assert [deck.run(source, SQL).rejected, deck.run().rejected] == [1, 0]
    assert stored(deck) == {("A", now): 1.5}


def test_a_backlog_of_five_days_arrives_in_the_next_run(deck, loggers, clock):
    monday = silent_for_five_days(deck, loggers, clock)
    loggers.add("dead", *every(10 * MINUTE, monday, positions(deck)["live"] - 30 * MINUTE))
    deck.run()
    assert stored(deck) == loggers.readings


@pytest.mark.parametrize("later", [timedelta(0), 30 * DAY])
def test_a_backlog_that_stops_short_of_the_polls_arrives_within_a_day(deck, loggers, clock, later):
    monday = silent_for_five_days(deck, loggers, clock)
    clock.advance(later)
    loggers.add("live", clock.now())
    deck.run()
    loggers.add("dead", *every(HOUR, monday, monday + 3 * DAY))
    clock.advance(DAY)
    deck.run()
    assert stored(deck) == loggers.readings


def test_a_new_series_is_asked_for_from_the_start_even_if_that_fails_once(deck, loggers, now):
    loggers.add("A", now - MINUTE)
    deck.run(loggers.step(retries=0), SQL)
    loggers.add("B", now - 6 * DAY, now)
    loggers.interfere = lambda call: call.query["from"] < (now - DAY).isoformat() and Reply({}, 500)
    deck.run(status="failed")
    assert "B" not in positions(deck)
    loggers.interfere = lambda call: None
    deck.run()
    assert stored(deck) == loggers.readings


@pytest.mark.parametrize("lag", [3 * HOUR, 5 * DAY])
def test_a_new_series_that_always_lags_is_found_within_a_day(deck, loggers, clock, lag):
    deck.apply(loggers.step(), SQL)
    for _ in range(6):
        loggers.add("prompt", clock.now())
        deck.run()
        loggers.add("lagging", clock.now() - lag)
        clock.advance(6 * HOUR)
    clock.advance(12 * HOUR)
    deck.run()
    assert stored(deck) == loggers.readings


def test_a_position_stays_until_the_last_page_is_read(deck, loggers, now):
    loggers.add("A", *every(HOUR, now - 9 * HOUR, now))
    loggers.page = 4
    loggers.interfere = lambda call: call.query.get("skip") == "8" and Reply({}, 500)
    deck.run(loggers.step(retries=0), SQL, status="failed")
    assert positions(deck) == {}
    loggers.interfere = lambda call: None
    deck.run()
    assert stored(deck) == loggers.readings


def test_a_long_window_is_saved_slice_by_slice(deck, loggers, now):
    loggers.add("A", *every(6 * HOUR, now - 5 * DAY, now))
    loggers.interfere = lambda call: len(loggers.site.calls) == 4 and Reply({}, 500)
    deck.run(loggers.step(start="5d", slice="1d", retries=0), SQL, status="failed")
    assert positions(deck) == {"A": now - 2 * DAY}
    loggers.interfere = lambda call: None
    loggers.asked()
    deck.run()
    assert min(loggers.asked()) == now - 2 * DAY - 5 * MINUTE
    assert stored(deck) == loggers.readings


def test_a_declared_cap_splits_the_window(deck, loggers, now):
    loggers.add("A", *every(10 * MINUTE, now - 2 * DAY, now))
    loggers.cap, loggers.page = 80, 50
    assert deck.run(loggers.step(max_rows=80), SQL).new == len(loggers.readings)
    assert stored(deck) == loggers.readings


CAPS = {
    "oldest first": lambda rows, cap: sorted(rows, key=lambda row: row["at"])[:cap],
    "newest first": lambda rows, cap: sorted(rows, key=lambda row: row["at"], reverse=True)[:cap],
    "the latest, oldest first": lambda rows, cap: sorted(rows, key=lambda row: row["at"])[-cap:],
    "by sensor": lambda rows, cap: rows[:cap],
}


def capped_source(serve, now, order, cap, **params):
    times = every(HOUR, now - 59 * HOUR, now)
    rows = [{"sensor": sensor, "at": at.isoformat(), "value": 1.5} for sensor in "ABC" for at in times]

    def answer(call):
        since, until = (
            datetime.fromisoformat(call.query.get(end, now.isoformat())) for end in ("from", "to")
        )
        return CAPS[order]([row for row in rows if since < datetime.fromisoformat(row["at"]) <= until], cap)

    params = {"from": "{{ since }}", **params}
    return {"use": "read_http", "url": serve(answer).url, "params": params, "time": "at", "series": "sensor"}


@pytest.mark.parametrize("cap", [60, 77])
@pytest.mark.parametrize("order", CAPS)
def test_a_cap_that_nobody_declared_loses_nothing(deck, serve, now, order, cap):
    run = deck.run(capped_source(serve, now, order, cap, to="{{ until }}"), SQL | {"mode": "append"})
    assert (run.new, len(stored(deck))) == (180, 180)
    assert positions(deck) == dict.fromkeys("ABC", now)


def test_a_cap_on_a_window_with_no_end_is_passed_if_the_rows_rise_and_else_fails(deck, serve, now):
    assert deck.run(capped_source(serve, now, "oldest first", 50), SQL).new == 180
    run = deck.run(capped_source(serve, now, "by sensor", 77), SQL, name="unsorted", status="failed")
    assert "only 77" in run.error and "{{ until }}" in run.hint


def test_a_cap_that_one_second_exceeds_fails(deck, loggers, now):
    for sensor in "ABC":
        loggers.add(sensor, now - HOUR)
    loggers.cap = 2
    assert "max_rows" in deck.run(loggers.step(max_rows=2), SQL, status="failed").error


def test_a_resync_finds_corrections_and_counts_late_readings(deck, loggers, now):
    loggers.add("A", now - 5 * HOUR, now, value=3.1)
    deck.run(loggers.step(), SQL)
    loggers.add("A", now - 5 * HOUR, value=3.4)
    run = resync(deck)
    assert (run.new, run.changed, run.steps[0].notes["late_readings"]) == (0, 1, 0)
    loggers.add("A", now - 4 * HOUR, now - 3 * HOUR)
    assert "recovered 2 late readings" in deck.log(resync(deck))
    assert stored(deck) == loggers.readings


def test_a_backfill_fills_its_range_and_leaves_the_positions(deck, loggers, now):
    march = every(DAY, now - 100 * DAY, now - 70 * DAY)
    loggers.add("A", now, *march)
    loggers.add("B", now, *march)
    deck.run(loggers.step(), SQL)
    assert backfill(deck, march[0], march[-1], "B").new == 31
    assert backfill(deck, march[0], march[-1]).new == 31
    assert stored(deck) == loggers.readings
    assert positions(deck) == {"A": now, "B": now}


def test_cleared_state_loads_nothing_twice(deck, loggers, now):
    loggers.add("A", *every(MINUTE, now - 499 * MINUTE, now))
    assert deck.run(loggers.step(), SQL).new == 500
    clear_state(deck.workspace, "test")
    assert [deck.run().new, deck.run().new, len(stored(deck))] == [0, 0, 500]


def test_a_rewind_reads_again_from_its_time(deck, loggers, now):
    loggers.add("A", *every(DAY, now - 20 * DAY, now))
    deck.run(loggers.step(start="21d"), SQL)
    deck.sql("delete from readings")
    rewind_state(deck.workspace, "test", now - 15 * DAY)
    assert deck.run().new == 16
    assert positions(deck) == {"A": now}


def test_two_targets_end_complete_wherever_the_run_is_killed(deck, loggers, platform, clock):
    deck.apply(loggers.step(start="1d"), SQL, platform.step(batch=1))
    for boundary in count():
        clock.advance(MINUTE)
        loggers.add(f"S{boundary}", clock.now() - MINUTE, clock.now())
        with killed_at(boundary):
            survived = deck.run(status=None).status == "succeeded"
        deck.run()
        assert stored(deck) == platform.held() == loggers.readings
        assert len(platform.received) == len(loggers.readings) and len(platform.sensors) == boundary + 1
        if survived:
            break
    assert boundary > 10


def test_a_time_cursor_hides_no_series_that_lags(deck, loggers, now):
    loggers.add("A", now)
    loggers.add("B", now - 4 * HOUR)
    deck.run(loggers.step(params={"from": "{{ cursor }}", "to": "{{ until }}"}, cursor="at"), SQL)
    loggers.add("B", now - 3 * HOUR)
    assert deck.run().new == 1


def test_a_time_cursor_is_backtracked_and_rewound(deck, loggers, now):
    loggers.add("A", now)
    deck.run(loggers.step(params={"from": "{{ cursor }}", "to": "{{ until }}"}, cursor="at", series=[]), SQL)
    duplicate_pipeline(deck.workspace, "test", "daily", 3 * DAY)
    rewind_state(deck.workspace, "test", now - 30 * DAY)
    for name, since in (("daily", now - 3 * DAY), ("test", now - 30 * DAY)):
        loggers.asked()
        deck.run(name=name)
        assert loggers.asked()[0] == since


def test_sensors_with_no_series_do_not_merge(deck, loggers, platform, now):
    loggers.add("A", now - HOUR, now)
    loggers.add("B", now - HOUR, now, value=2.5)
    for target in (SQL, platform.step(destination=None, url=platform.site.url)):
        assert "series: [sensor]" in deck.run(loggers.step(series=[]), target, status="failed").hint
    assert deck.run(loggers.step(series=[]), SQL | {"key": ["sensor", "at"]}).new == 4


@pytest.mark.parametrize("bad", [80.5, "ERR"])
def test_a_retry_does_not_undo_a_later_correction(deck, loggers, now, bad):
    def steps(limit, missing):
        source = loggers.step(types={"value": "number"}, missing=missing)
        return source, {"use": "check", "rules": {"low": f"coalesce(value, 0) < {limit}"}}, SQL

    loggers.add("A", now)
    loggers.add("A", now - 3 * HOUR, now - 2 * HOUR, value=bad)
    deck.run(*steps(30, []))
    loggers.add("A", now - 2 * HOUR, value=12.5)
    resync(deck)
    assert ["outdated" in one.reason for one in list_rejects(deck.workspace, "test").rejects] == [False, True]
    assert retry_rejects(deck.workspace, "test") == 1
    assert deck.run(*steps(99, ["ERR"])).new == 1
    assert stored(deck)["A", now - 2 * HOUR] == 12.5
