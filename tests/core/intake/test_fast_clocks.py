"""Readings dated hours ahead are loaded, and are a problem."""

from datetime import timedelta

import pytest

from core.operations.monitoring.problems import list_problems
from tests.support.history import column, replay, table

READ = {"use": "read_files", "path": "in.csv", "time": "at", "series": "well"}


def readings(deck, **minutes_ahead):
    now = deck.workspace.clock.now()
    lines = [
        f"{well},{(now + timedelta(minutes=minutes)).isoformat()},1\n"
        for well, leads in minutes_ahead.items()
        for minutes in leads
    ]
    deck.write("in.csv", "well,at,level\n" + "".join(lines))


def test_the_problem_names_the_series_and_ends_when_the_future_is_expected(deck):
    readings(deck, A=[-10, 0], B=[170, 180])
    deck.run(READ, table())
    deck.run()

    [problem] = list_problems(deck.workspace)
    assert (problem.name, problem.message) == ("clock ahead", "B gave readings dated up to 3 hours ahead")
    assert column(deck, "SELECT count(*) FROM t") == [4]
    deck.run(READ | {"max_future": "1d"}, table())
    assert list_problems(deck.workspace) == []


@pytest.mark.parametrize("leads", [[0, 5, 10, 15], [-2280, -840, 600]], ids=["drift", "end of day"])
def test_a_lead_that_has_an_ordinary_cause_is_no_problem(deck, leads):
    readings(deck, A=leads)

    deck.run(READ, table())

    assert list_problems(deck.workspace) == []


def test_a_table_that_is_asked_by_time_shows_its_lead(deck):
    now = deck.workspace.clock.now()
    times = [f"('{now + timedelta(minutes=minutes):%F %T}')" for minutes in range(-60, 121, 10)]
    deck.sql("CREATE TABLE source (at TEXT)")
    deck.sql(f"INSERT INTO source VALUES {', '.join(times)}")
    read = {"use": "read_sql", "url": table()["url"], "table": "source", "time": "at", "timezone": "UTC"}

    deck.run(read | {"cursor": "at"}, table())

    assert [problem.name for problem in list_problems(deck.workspace)] == ["clock ahead"]
    assert column(deck, "SELECT count(*) FROM t") == [len(times)]


def test_one_loggers_readings_can_be_moved(deck):
    readings(deck, A=[-10, 0], B=[170, 180])
    deck.run(READ, table())
    move = {"use": "compute", "columns": {"at": """if(well = 'B', "at" - interval 3 hour, "at")"""}}

    deck.apply(READ, move, table() | {"key": ["well", "at"]})
    replay(deck, prune=True)

    assert column(deck, "SELECT count(*) FROM t GROUP BY at") == [2, 2]
