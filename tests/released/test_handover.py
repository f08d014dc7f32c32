"""A source that has positions but no history, as after the upgrade, loses no row and gives none a second time."""

import shutil

import pytest

from core.operations.monitoring.problems import list_problems
from core.operations.running.state import clear_state
from tests.support.history import reread
from tests.support.sensors import DAY, HOUR, MINUTE, SQL, every, loggers, resync  # noqa: F401

NO_KEY = {"use": "compute", "columns": {"sensor": "lower(sensor)"}}
APPEND = SQL | {"mode": "append"}
TOTAL = {"use": "aggregate", "by": "sensor", "columns": {"total": "sum(value)"}}


def forget_history(deck):
    """Leaves the state that version 0.1.0 had."""
    kinds = "'position', 'cursor', 'file', 'types'"
    deck.sql(f"DELETE FROM state WHERE kind NOT IN ({kinds})", deck.workspace.home / "store.db")
    shutil.rmtree(deck.workspace.home / "history")


def count(deck):
    return deck.sql("SELECT count(*) FROM readings")[0][0]


def test_a_poll_appends_just_the_readings_that_were_never_read(deck, loggers, clock):
    now = clock.now()
    loggers.add("A", *every(6 * HOUR, now - 20 * DAY, now))
    deck.run(loggers.step(start="30d"), NO_KEY, APPEND)
    forget_history(deck)
    loggers.add("A", now - MINUTE, now - 3 * DAY - MINUTE)

    assert [resync(deck).new, deck.run().new] == [1, 0]
    clock.advance(DAY)
    loggers.add("new", now - 15 * DAY, clock.now())
    assert deck.run().new == 3
    clear_state(deck.workspace, "test", positions_only=True)
    deck.run()
    assert count(deck) == len(loggers.readings)


def test_a_total_waits_for_a_reread_of_what_the_history_lacks(deck, loggers, clock):
    loggers.add("A", *every(DAY, clock.now() - 19 * DAY, clock.now()), value=1)
    deck.run(loggers.step(start="30d"), SQL)
    forget_history(deck)
    deck.run()
    deck.apply(loggers.step(start="30d"), SQL, TOTAL, SQL | {"table": "totals"})
    clock.advance(25 * DAY)
    loggers.add("A", clock.now(), value=1)

    deck.run()
    assert "complete only from" in list_problems(deck.workspace)[0].message
    reread(deck)
    assert (deck.sql("SELECT total FROM totals"), list_problems(deck.workspace)) == ([(21,)], [])


@pytest.mark.parametrize(
    "asking",
    [{"cursor": "id"}, {"cursor": "id", "time": "at"}, {"cursor": "at", "time": "at", "start": "1d"}],
)
def test_a_query_that_was_read_whole_starts_from_its_beginning(deck, clock, asking):
    def add(number, age):
        deck.sql(f"INSERT INTO log VALUES ({number}, 'A', '{clock.now() - age:%F %T}', 1)", "source.db")

    deck.sql("CREATE TABLE log (id integer PRIMARY KEY, sensor text, at text, value real)", "source.db")
    add(1, 30 * DAY), add(2, HOUR)
    source = {"use": "read_sql", "url": "sqlite:///source.db", "table": "log", **asking}
    deck.run(source, TOTAL, SQL | {"mode": "replace"})
    deck.sql("UPDATE log SET value = 10 WHERE id = 1", "source.db")

    deck.run(source, TOTAL, SQL)
    assert deck.sql("SELECT total FROM readings") == [(11,)]
    add(3, MINUTE)
    deck.run()
    assert (deck.sql("SELECT total FROM readings"), list_problems(deck.workspace)) == ([(12,)], [])


@pytest.mark.parametrize(("how", "rows"), [("left", 2), ("inner", 1)])
def test_a_join_whose_right_side_was_read_whole_appends_no_row_again(deck, loggers, clock, how, rows):
    now = clock.now()
    loggers.add("A", now - 2 * HOUR, now - HOUR)
    baro = f"at,baro\n{now - 2 * HOUR},1\n"
    deck.write("baro.csv", baro)
    right = {"use": "read_files", "id": "baro", "path": "baro.csv", "time": "at"}
    others = loggers.step(), {"use": "join", "right": "baro", "key": "at", "how": how}, NO_KEY, APPEND
    deck.run(right | {"incremental": False}, *others)
    forget_history(deck)
    loggers.add("A", now)
    deck.write("baro.csv", f"{baro}{now},2\n")

    deck.apply(right, *others)
    for wait in (2 * HOUR, DAY, 2 * HOUR, DAY):
        deck.run()
        assert count(deck) == rows + 1
        clock.advance(wait)
