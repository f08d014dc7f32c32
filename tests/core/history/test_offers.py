"""An edit applies to new rows, and a replay or a reread of the old ones is offered."""

import pytest

from core.errors import RequestError
from core.operations.authoring.editing import restore_version
from core.operations.offers import decline_offers
from core.operations.running.replays import plan_replay
from core.operations.running.runs import start_run
from tests.support.history import ago, column, files, offers, put, replay, table


def gain(factor):
    return {"use": "compute", "columns": {"w": f"v * {factor}"}}


@pytest.fixture(autouse=True)
def readings(deck):
    put(deck, "a.csv", "time,v", (ago(3), 1), (ago(2), 2))


def test_an_edit_is_offered_to_the_targets_after_it_until_it_is_replayed(deck):
    deck.run(files(), table("raw", id="raw"), gain(2), table())

    [offer] = deck.apply(files(), table("raw", id="raw"), gain(3), table()).offers
    put(deck, "a.csv", (ago(1), 3), add=True)
    deck.run()

    assert (offer.step, offer.action, "2 rows" in offer.message) == ("write_sql", "replay", True)
    assert (column(deck, "SELECT w FROM t"), offers(deck)) == ([2, 4, 9], {"write_sql": "replay"})
    replay(deck)
    assert (column(deck, "SELECT w FROM t"), offers(deck)) == ([3, 6, 9], {})


@pytest.mark.parametrize(("has_run", "left"), [(False, {}), (True, {"write_sql": "replay"})])
def test_going_back_ends_the_offer_unless_the_edit_has_made_rows(deck, has_run, left):
    deck.run(files(), gain(2), table())
    deck.apply(files(), gain(3), table())
    if has_run:
        deck.run()
    restore_version(deck.workspace, "test", 1)
    assert offers(deck) == left


def test_a_declined_offer_returns_only_with_another_edit(deck):
    deck.run(files(), gain(2), table())
    deck.apply(files(), gain(3), table())
    decline_offers(deck.workspace, "test", "replay")
    deck.run()
    assert not offers(deck)
    assert deck.apply(files(), gain(4), table()).offers


def test_settings_that_do_not_bear_on_rows_offer_nothing(deck):
    deck.run(files(), gain(2), table())
    assert not deck.apply(
        files(keep="900d", timeout="1h"), gain(2) | {"id": "gain"}, table(), every="1h"
    ).offers


def test_a_new_target_is_offered_the_history_and_a_renamed_one_is_not(deck):
    put(deck, "b.csv", "name", "x")
    source, log = {"use": "read_files", "path": "b.csv"}, table(mode="append")
    deck.run(source, log)

    deck.run(source, log | {"id": "log"}, table("new", mode="append", id="new"))
    assert offers(deck) == {"new": "replay"}
    replay(deck)

    assert column(deck, "SELECT name FROM t") == column(deck, "SELECT name FROM new") == ["x"]


def test_an_edit_to_a_total_applies_unasked(deck):
    put(deck, "b.csv", "time,s,v", (ago(3), "a", 1), (ago(2), "a", 2))

    def steps(formula):
        return files("b.csv", series="s"), {"use": "aggregate", "by": "s", "columns": {"v": formula}}, table()

    deck.run(*steps("sum(v)"))
    deck.run(*steps("max(v)"))
    assert (column(deck, "SELECT v FROM t"), offers(deck)) == ([2], {})


def test_an_edit_to_a_child_is_offered_to_its_parent(deck):
    deck.apply(gain(2), name="child")
    deck.run(files(), {"use": "pipeline", "pipeline": "child"}, table())
    deck.apply(gain(3), name="child")
    deck.run()
    assert offers(deck) == {"write_sql": "replay"}


def test_a_replay_says_what_it_would_cost_and_waits_for_a_run(deck, serve):
    deck.run(files(), {"use": "request", "url": serve(lambda _: "a").url}, table())
    start_run(deck.workspace, "test")

    assert "request will do its work again for 2 rows" in plan_replay(deck.workspace, "test").warning
    assert replay(deck).trigger == "replay"
    with pytest.raises(RequestError, match="no target"):
        plan_replay(deck.workspace, "test", target="nothing")
