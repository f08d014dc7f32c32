"""A result that has collapsed does not take the place of a full one."""

import random
from datetime import timedelta

import pytest

from console.demo.loopback import Reply
from core.engine.expectations.usual import UsualCount
from core.engine.reports import Trigger
from core.errors import RequestError
from core.operations.running import runs
from core.operations.running.state import clear_state
from tests.support.blocks import Scripts
from tests.support.history import accept, ago, column, files, problems, put, replay, table
from tests.support.web import serve  # noqa: F401

LIST = {"use": "read_files", "id": "shop", "path": "shop.csv", "incremental": False}
REPLACE = table(mode="replace")
GAINS = {
    "join": [
        {"use": "read_files", "id": "gains", "path": "gains.csv"},
        files(series="s"),
        {"use": "join", "right": "gains", "key": "s"},
    ],
    "lookup": [
        files(series="s"),
        {"use": "lookup", "column": "s", "into": "gain", "dictionary": "gains.csv"},
    ],
}


def stock(deck, rows, priced=None, name="shop.csv", first=0):
    prices = [n + 0.5 if priced is None or n < priced else "" for n in range(rows)]
    put(deck, name, "item,price", *((f"item {first + n}", price) for n, price in enumerate(prices)))


def stored(deck, values="price", name="t"):
    return deck.sql(f"SELECT count(*), count({values}) FROM {name}")[0]


def refusal(deck, *steps, **settings):
    return deck.run(*steps, status="failed", **settings).error


def test_a_collapse_keeps_yesterdays_rows_until_it_is_accepted_and_then_is_usual(deck):
    stock(deck, 950)
    deck.run(LIST, REPLACE)
    stock(deck, 10)
    for _ in range(6):
        run = deck.run(status="failed")
    assert "shop gave 10 rows, usually 950" in run.error
    assert "pipedeck run test --accept" in run.hint
    assert "usually 950" in refusal(deck, dry=True)
    assert stored(deck) == (950, 950)
    accept(deck)
    assert stored(deck) == (10, 10)
    stock(deck, 9)
    deck.run()


def test_a_source_that_has_always_had_a_row_must_not_come_with_none(deck):
    for name, rows in (("shop.csv", 300), ("b.csv", 1)):
        stock(deck, rows, name=name)
    union = {"use": "union", "inputs": ["shop", "b"], "source_column": "from"}
    deck.run(LIST, LIST | {"id": "b", "path": "b.csv"}, union, REPLACE)
    stock(deck, 0, name="b.csv")
    assert "b gave 0 rows, usually 1" in refusal(deck)
    accept(deck)
    for rows in (1, 1, 0):
        stock(deck, rows, name="b.csv")
        deck.run()
    assert stored(deck) == (300, 300)


def test_one_input_of_a_union_is_missed_and_a_target_that_loses_nothing_goes_on(deck):
    for name, rows in (("shop.csv", 300), ("b.csv", 6)):
        stock(deck, rows, name=name)
    union = {"use": "union", "inputs": ["shop", "b"], "source_column": "from"}
    deck.run(LIST, LIST | {"id": "b", "path": "b.csv"}, union, REPLACE, table("log", mode="append"))
    stock(deck, 0, name="b.csv")
    assert "b gave 0 rows, usually 6" in refusal(deck)
    assert (stored(deck), stored(deck, name="log")) == ((306, 306), (606, 606))
    stock(deck, 6, name="b.csv")
    deck.run()
    assert not problems(deck)


def test_a_selector_that_blanks_stored_prices_is_named_beyond_a_costly_step(deck, serve):
    priced = [30]

    def page(call):
        cards = (
            f'<p><i>{n}</i><b class="{"price" if n < priced[0] else "cost"}">5</b></p>' for n in range(30)
        )
        return Reply(
            f"<html><body>{''.join(cards)}</body></html>".encode(), 200, {"Content-Type": "text/html"}
        )

    url = serve(page).url
    cards = {"use": "extract", "each": "p", "fields": {"item": "i", "price": ".price"}}
    steps = {"use": "crawl", "url": url, "rate": 100}, cards, {"use": "request", "url": url}
    deck.run(*steps, table(key="item"))
    priced[0] = 1
    assert "extract filled price in 1 of 30 rows, usually in 100%" in refusal(deck)
    assert stored(deck) == (30, 30)


def test_an_upsert_is_held_only_if_it_would_blank_what_is_stored(deck):
    stock(deck, 40)
    deck.run(LIST, table(key="item"))
    stock(deck, 40, priced=0)
    refusal(deck)
    stock(deck, 2)
    deck.run()
    stock(deck, 40, priced=0, first=100)
    deck.run()
    assert stored(deck) == (80, 40)
    assert "price in 0 of 40 rows" in problems(deck)["emptied column"]["message"]
    stock(deck, 40, first=100)
    deck.run()
    assert "emptied column" not in problems(deck)


def test_a_channel_that_dies_in_a_sliding_window_holds_no_reading_back(deck):
    deck.apply(files(incremental=False), table())
    for day in range(5):
        hours = range(24 * day, 24 * day + 48)
        put(deck, "a.csv", "time,v,w", *((ago(200 - hour), 1, 1 if hour < 48 else "") for hour in hours))
        deck.run()
    assert stored(deck, "w") == (144, 48)
    assert list(problems(deck)) == ["no values:w"]


def test_a_total_is_not_overwritten_from_a_few_rows_unless_its_period_is_new(deck):
    total = {"use": "aggregate", "every": "1d", "columns": {"n": "count(*)"}}
    put(deck, "a.csv", "time,v", *((ago(24, minutes=n), 1) for n in range(96)))
    deck.run(files(incremental=False), total, table())
    put(deck, "a.csv", "time,v", (ago(24), 1))
    assert "1 row, usually 96" in refusal(deck)
    put(deck, "a.csv", "time,v", (ago(1), 1))
    deck.run()
    assert column(deck, "SELECT n FROM t ORDER BY time") == [96, 1]


def test_a_column_that_is_not_used_may_go_empty(deck):
    stock(deck, 30)
    deck.run(LIST, {"use": "select", "drop": "price"}, REPLACE)
    stock(deck, 30, priced=0)
    deck.run()


def test_an_edit_needs_no_approval_unless_it_is_meant_as_a_mend(deck):
    stock(deck, 200)
    deck.run(LIST, {"use": "filter", "where": "price > 0"}, REPLACE)
    deck.run(LIST, {"use": "filter", "where": "price < 50"}, REPLACE)
    stock(deck, 5)
    refusal(deck)
    assert "usually 200" in refusal(deck, LIST | {"delimiter": ","}, REPLACE)


def test_no_rows_replace_all_only_if_that_is_allowed_or_accepted(deck):
    stock(deck, 50)
    deck.run(LIST, REPLACE, table("free", mode="replace", allow_empty=True))
    stock(deck, 0)
    refusal(deck)
    assert (stored(deck), stored(deck, name="free")) == ((50, 50), (0, 0))
    accept(deck)
    deck.run()
    assert stored(deck) == (0, 0)


@pytest.mark.parametrize(
    ("expect", "rows", "priced", "error"),
    [
        ({"rows": "off"}, 2, None, None),
        ({"rows": False}, 100, 3, "price in 3 of 100"),
        ({"rows": 5}, 5, None, None),
        ({"rows": 5}, 4, None, "4 rows, expected at least 5"),
        ({"rows": "90%"}, 90, None, None),
        ({"rows": 0.9}, 89, None, "89 rows, expected at least 90% of the usual 100"),
        ({"filled": {"Price": "off"}}, 100, 0, None),
        ({"filled": {"price": 10}}, 100, 10, None),
        ({"filled": {"price": "95%"}}, 100, 94, "price in 94 of 100 rows, expected at least 95%"),
        ({"filled": "off"}, 2, None, "2 rows, usually 100"),
        ("off", 20, 0, None),
    ],
)
@pytest.mark.parametrize("on", ["source", "target"])
def test_expect_sets_other_limits_for_the_steps_that_follow_too(deck, on, expect, rows, priced, error):
    stock(deck, 100)
    source, target = (
        (LIST | {"expect": expect}, REPLACE) if on == "source" else (LIST, REPLACE | {"expect": expect})
    )
    deck.run(source, {"use": "compute", "columns": {"gross": "price * 1.2"}}, target)
    stock(deck, rows, priced)
    run = deck.run(status="failed" if error else "succeeded")
    assert (error or "") in (run.error or "")
    assert stored(deck)[0] == (100 if error else rows)


def test_a_limit_holds_new_rows_back_from_any_target_and_loses_none(deck):
    put(deck, "a.csv", "time,v", (ago(9), 1), (ago(8), 2))
    assert "2 rows, expected at least 3" in refusal(deck, files(expect={"rows": 3}), table(mode="append"))
    assert not deck.sql("SELECT name FROM sqlite_master")
    put(deck, "a.csv", (ago(7), 3), add=True)
    deck.run()
    assert column(deck, "SELECT v FROM t") == [1, 2, 3]


def test_a_wrong_limit_is_explained(deck):
    with pytest.raises(RequestError, match="a share up to 100%"):
        deck.apply(LIST | {"expect": {"rows": "150%"}})
    stock(deck, 3)
    assert "no column prize, only item, price" in refusal(
        deck, LIST | {"expect": {"filled": {"prize": 1}}}, REPLACE
    )


@pytest.mark.parametrize("how", GAINS)
@pytest.mark.parametrize("broken", [[("s0", 2)], [(f"s{n}", "") for n in range(20)]], ids=["cut", "blank"])
def test_a_table_that_collapses_reaches_neither_old_readings_nor_new_ones(deck, how, broken):
    whole = [(f"s{n}", 2) for n in range(20)]
    put(deck, "gains.csv", "s,gain", *whole)
    put(deck, "a.csv", "time,s", *((ago(5), name) for name, _ in whole))
    deck.run(*GAINS[how], table())
    put(deck, "gains.csv", "s,gain", *broken)
    put(deck, "a.csv", (ago(4), "s7"), add=True)
    assert "usually" in refusal(deck)
    deck.run(trigger=Trigger.RESYNC, window=runs.resync_window(deck.workspace, "test"), status="failed")
    replay(deck, status="failed")
    assert stored(deck, "gain") == (20, 20)
    put(deck, "gains.csv", "s,gain", *whole)
    deck.run()
    assert stored(deck, "gain") == (21, 21)
    assert not problems(deck)


@pytest.mark.parametrize("how", GAINS)
def test_even_one_gain_is_not_blanked_until_that_is_accepted(deck, how):
    put(deck, "gains.csv", "s,gain", "A,2")
    put(deck, "a.csv", "time,s", (ago(5), "A"), (ago(4), "A"))
    deck.run(*GAINS[how], table())
    put(deck, "gains.csv", "s,gain", "A,")
    refusal(deck)
    accept(deck)
    deck.run()
    assert stored(deck, "gain") == (2, 0)


@pytest.mark.parametrize("timing", [{}, {"time": []}], ids=["readings", "no key"])
def test_a_truncated_file_withdraws_nothing_and_holds_up_no_other(deck, timing):
    lines = [(ago(minutes=900 - n), n) for n in range(100)]
    put(deck, "in/a.csv", "time,v", *lines)
    put(deck, "in/b.csv", "time,v", (ago(3), 1000))
    total = {"use": "aggregate", "by": "logger", "columns": {"n": "count(*)"}}
    deck.run(files("in/{logger}.csv", **timing), total, table())
    put(deck, "in/a.csv", "time,v", *lines[:10])
    put(deck, "in/b.csv", (ago(2), 1001), add=True)
    for _ in range(2):
        assert "a.csv has only 10 of the 100 rows that it had" in refusal(deck)
    assert column(deck, "SELECT n FROM t ORDER BY logger") == [100, 2]
    put(deck, "in/a.csv", *lines[10:], add=True)
    assert deck.run().changed == 0
    put(deck, "in/a.csv", "time,v", *lines[:10])
    accept(deck)
    deck.run()
    assert column(deck, "SELECT n FROM t ORDER BY logger") == [10, 2]


def test_a_file_may_be_corrected_throughout_but_not_emptied_of_a_column(deck):
    def save(value, name="in/a.csv"):
        put(deck, name, "time,v,w", *((ago(n), value, 1) for n in range(30)))

    save(1)
    deck.run(files("in/*.csv"), table())
    save(2)
    assert deck.run().changed == 30
    save("")
    assert "only 0 of the 30 values of v" in refusal(deck)
    assert stored(deck, "v") == (30, 30)
    deck.run(files("in/*.csv", expect={"filled": {"v": "off"}}), table())
    assert stored(deck, "v") == (30, 0)


def test_a_later_answer_does_not_blank_a_column_unasked(deck, serve):
    value = [1]
    site = serve(lambda call: [{"at": ago(minutes=n), "v": value[0]} for n in range(1, 31)])
    deck.run({"use": "read_http", "url": site.url + "?from={{ since }}", "time": "at"}, table())
    value[0], window = None, runs.resync_window(deck.workspace, "test")
    run = deck.run(trigger=Trigger.RESYNC, window=window, status="failed")
    assert "30 rows came again without the v that they had" in run.error
    assert "pipedeck resync test --accept" in run.hint
    assert stored(deck, "v") == (30, 30)
    accept(deck, Trigger.RESYNC, window)
    assert stored(deck, "v") == (30, 0)


def approvals(counts):
    """How many of these daily counts need one."""
    level, needed = UsualCount(), 0
    for day, count in enumerate(counts):
        now = timedelta(days=day) // timedelta(microseconds=1)
        needed += level.is_collapse(count, 1, now)
        level = level.after(count, 1, now, 3)
    return needed


def test_ordinary_variation_needs_no_approval_and_a_habit_needs_two():
    chance = random.Random(16)
    assert approvals(round(950 * chance.uniform(0.7, 1.3)) for _ in range(365)) == 0
    assert approvals(round(950 * 0.97**day) for day in range(150)) == 0
    assert approvals(([950] * 5 + [12, 9]) * 52) == 2
    assert approvals(30 * (1 + day % 30) for day in range(365)) == 2
    assert approvals([*[950] * 9, 10] * 2 + [950] * 101 + [10]) == 3


def test_the_last_success_stands_in_for_what_an_upgrade_or_a_cleared_state_lacks(deck):
    stock(deck, 950)
    deck.run(LIST, REPLACE)
    clear_state(deck.workspace, "test")
    stock(deck, 10)
    for _ in range(2):
        assert "10 rows, usually 950" in refusal(deck)


def test_a_step_that_fails_on_every_row_fails_however_few_they_are(deck, serve):
    url = serve(lambda call: Reply("No such item", 404)).url
    stock(deck, 4)
    for steps in ((LIST, {"use": "request", "url": url + "/{{ item }}"}, table(mode="append")), ()):
        assert "failed on all 4 rows" in refusal(deck, *steps)


def test_a_block_that_cannot_start_fails_every_run_until_it_is_mended(deck):
    for number in range(3):
        put(deck, f"in/{number}.wav", number)
    block = Scripts(deck).add("check", f"test -e {deck.folder}/mended")
    deck.apply({"use": "list_files", "path": "in/*.wav", "settle": "0s"}, block)
    for _ in range(2):
        assert "failed" in refusal(deck)
    put(deck, "mended")
    deck.run()


def test_fewer_unmatched_rows_are_no_collapse(deck):
    ours = LIST | {"id": "ours", "path": "ours.csv"}
    unmatched = {"use": "join", "right": "ours", "key": "item", "only_unmatched": True}
    stock(deck, 60)
    for matched in (40, 59, 60):
        stock(deck, matched, name="ours.csv")
        deck.run(ours, LIST, unmatched, REPLACE | {"allow_empty": True})
        assert stored(deck)[0] == 60 - matched

    stock(deck, 5, first=100)
    assert "shop gave 5 rows" in refusal(deck)
