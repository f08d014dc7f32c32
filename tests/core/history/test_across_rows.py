"""Joins, lookups and totals, when rows come late or are corrected."""

import pytest

from core.operations.admin.config import set_setting
from tests.support.deck import step_of
from tests.support.history import ago, column, files, problems, put, replay, table

BARO = files("baro.csv", id="baro")
GAINS = {"use": "read_files", "id": "gains", "path": "gains.csv"}
DAILY = {"use": "aggregate", "every": "1d", "columns": {"mm": "sum(v)"}}
CALIBRATIONS = {
    "join": [GAINS, files(series="s"), {"use": "join", "right": "gains", "key": "s"}],
    "lookup": [
        files(series="s"),
        {"use": "lookup", "column": "s", "into": "gain", "dictionary": "gains.csv"},
    ],
}


@pytest.mark.parametrize("how", CALIBRATIONS)
def test_a_changed_row_of_a_table_reaches_old_readings_and_a_removed_one_does_not(deck, how):
    put(deck, "gains.csv", "s,gain", "A,1", "B,2")
    put(deck, "a.csv", "time,s", (ago(5), "A"), (ago(5), "B"), (ago(5), "C"))
    deck.run(*CALIBRATIONS[how], table())
    put(deck, "gains.csv", "s,gain", "A,10", "C,3")
    put(deck, "a.csv", (ago(4), "B"), add=True)
    run = deck.run()
    assert column(deck, "SELECT gain FROM t ORDER BY time, s") == [10, 2, 3, None]
    assert (run.new, run.changed, run.unchanged) == (1, 2, 0)


def test_the_nearest_match_is_replaced_by_a_nearer_one_that_comes_late(deck):
    put(deck, "a.csv", "time,v", (ago(9), 1), (ago(5), 2), (ago(1), 3))
    put(deck, "baro.csv", "time,p", (ago(9, minutes=20), 10), (ago(5, minutes=31), 20))
    deck.run(BARO, files(), {"use": "join", "right": "baro", "nearest": "30m"}, table())
    assert column(deck, "SELECT p FROM t ORDER BY time") == [10, None, None]
    put(deck, "baro.csv", (ago(9, minutes=-5), 11), (ago(5, minutes=-30), 21), add=True)
    assert deck.run().changed == 2
    assert column(deck, "SELECT p FROM t ORDER BY time") == [11, 21, None]


def test_nearest_refuses_to_choose_between_series(deck):
    put(deck, "a.csv", "time,v", (ago(1), 3))
    put(deck, "baro.csv", "time,s,p", (ago(1), "A", 10), (ago(2), "B", 20))
    join = {"use": "join", "right": "baro", "nearest": "30m"}
    assert "several series" in deck.run(BARO | {"series": "s"}, files(), join, status="failed").error


def test_an_append_gets_a_joined_row_once_it_has_matched_or_waited(deck, clock):
    put(deck, "a.csv", "time,v", (ago(9), 1), (ago(8), 2), (ago(7), 3))
    put(deck, "baro.csv", "time,p", (ago(9), 10))
    deck.run(BARO, files(), {"use": "join", "right": "baro", "key": "time"}, table(mode="append"))
    clock.advance("30m")
    put(deck, "baro.csv", (ago(8), 20), add=True)
    deck.run()
    assert deck.sql("SELECT v, p FROM t") == [(1, 10), (2, 20)]
    clock.advance("31m")
    deck.run()
    put(deck, "baro.csv", (ago(7), 30), add=True)
    deck.run()
    assert deck.sql("SELECT v, p FROM t") == [(1, 10), (2, 20), (3, None)]
    assert problems(deck)["late changes"]["count"] == 1


def test_a_poll_sums_only_the_periods_that_it_touches(deck):
    put(deck, "a.csv", "time,v", *((ago(hours), 1) for hours in range(1200, 0, -1)))
    deck.run(files(), DAILY, table())
    put(deck, "a.csv", (ago(0), 5), (ago(600, minutes=1), 100), add=True)
    run = deck.run()
    assert (run.new, run.changed, run.unchanged) == (0, 2, 0)
    assert step_of(run, "aggregate").rows_in < 100
    assert sum(column(deck, "SELECT mm FROM t")) == 1305


@pytest.mark.parametrize(("every", "sizes"), [("1d", [24, 25, 23]), ("12h", [12, 12, 13, 12, 12, 11])])
def test_periods_follow_the_clocks_of_the_workspace_s_zone(deck, workspace, every, sizes):
    set_setting(workspace, "timezone", "Europe/Berlin")
    start = 1761343200  # Midnight in Berlin, a day before its clocks go back.
    put(deck, "a.csv", "time,v", *((start + 3600 * n, 1) for n in range(72)))
    deck.run(files(), DAILY | {"every": every}, table())
    assert column(deck, "SELECT mm FROM t ORDER BY time") == sizes


def test_an_append_gets_a_period_once_it_has_closed(deck, clock):
    put(deck, "a.csv", "time,v", (ago(30), 1), (ago(20), 2), (ago(2), 4))
    deck.run(files(), DAILY, table(mode="append"))
    put(deck, "a.csv", (ago(1), 8), add=True)
    deck.run()
    assert column(deck, "SELECT mm FROM t") == [3]
    clock.advance("13h")
    deck.run()
    assert (column(deck, "SELECT mm FROM t"), problems(deck)) == ([3, 12], {})
    put(deck, "a.csv", (ago(3), 16), add=True)
    deck.run()
    replay(deck)
    assert (column(deck, "SELECT mm FROM t"), problems(deck)["late changes"]["count"]) == ([3, 12], 1)


@pytest.mark.parametrize("latest", [[{"use": "dedupe", "key": "s"}, table()], [table(key="s")]])
def test_a_late_or_corrected_old_reading_stays_out_of_a_table_of_latest_values(deck, latest):
    put(deck, "a.csv", "time,s,v", (ago(3), "A", 1), (ago(2), "A", 2))
    deck.run(files(series="s"), *latest)
    put(deck, "a.csv", (ago(9), "A", 9), add=True)
    deck.run()
    put(deck, "a.csv", "time,s,v", (ago(3), "A", 5), (ago(2), "A", 2), (ago(9), "A", 9))
    deck.run()
    assert column(deck, "SELECT v FROM t") == [2]


def test_an_old_reject_is_not_rejected_again_beside_a_new_row(deck):
    put(deck, "a.csv", "time,v", (ago(3), 1), (ago(2), -1))
    assert deck.run(files(), {"use": "check", "rules": {"positive": "v > 0"}}, DAILY, table()).rejected == 1
    put(deck, "a.csv", (ago(1), 2), add=True)
    assert (deck.run().rejected, column(deck, "SELECT mm FROM t")) == (0, [3])


def test_a_total_after_a_costly_step_asks_only_about_what_changed(deck, serve):
    asked = serve(lambda call: int(call.path.strip("/")))
    put(deck, "a.csv", "time,v", (ago(3), 1), (ago(2), 2))
    total = DAILY | {"columns": {"mm": "sum(body::INT)"}}
    deck.run(files(), {"use": "request", "url": asked.url + "/{{ v }}"}, total, table())
    put(deck, "a.csv", "time,v", (ago(3), 1), (ago(2), 20), (ago(1), 4))
    deck.run()
    assert (column(deck, "SELECT mm FROM t"), len(asked.calls)) == ([25], 4)


@pytest.mark.parametrize("how", [*CALIBRATIONS, "inner"])
def test_a_removed_row_of_a_table_still_counts_for_the_old_readings_in_a_total(deck, clock, how):
    def after(gains, hours):
        clock.advance("1m")
        put(deck, "gains.csv", "s,gain", *gains)
        put(deck, "a.csv", *((ago(hours), name) for name in "ABC"), add=True)
        deck.run()
        return column(deck, "SELECT mm FROM t")

    *sources, match = CALIBRATIONS.get(how, CALIBRATIONS["join"])
    match = match | {"how": how} if how == "inner" else match
    put(deck, "gains.csv", "s,gain", "A,1.5", "B,10", "C,100")
    put(deck, "a.csv", "time,s", *((ago(9), name) for name in "ABC"))
    deck.run(*sources, match, DAILY | {"columns": {"mm": "sum(gain)"}}, table())

    assert after(["B,10", "C,100"], 8) == [221.5]
    assert after(["C,100"], 7) == [321.5]
    assert after(["C,200"], 6) == [821.5]
    replay(deck)
    assert column(deck, "SELECT mm FROM t") == [821.5]
    assert after(["A,2", "C,200"], 5) == [1030]
    assert after(["C,200"], 4) == [1230]
