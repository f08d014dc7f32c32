"""A part of a web API's rows never passes for all of them."""

import json
import socketserver
import threading
from datetime import datetime, timedelta

import pytest

from console.demo.loopback import Reply
from tests.core.engine.test_expectations import accept
from tests.support.history import table

ROWS = [{"id": n, "price": n + 1000.25} for n in range(40)]
CSV = "id,price\n" + "".join(f"{row['id']},{row['price']}\n" for row in ROWS)
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
REPLACE = table(mode="replace")


def read(site, **settings):
    return {"use": "read_http", "url": site.url} | settings


def stored(deck):
    return deck.sql("SELECT count(*) FROM t")[0][0]


@pytest.mark.parametrize(
    ("whole", "part", "fault"),
    [
        (CSV, CSV[: CSV.index("30,") + 1], "breaks off within a line"),
        (CSV, CSV[: CSV.index("30,")] + "<br /><b>Fatal error</b>: no time\n", "Fatal error"),
        (LINES, LINES[:-200], "breaks off within a line"),
        (LINES, LINES[: LINES.index('{"id": 30')] + '{"error": "timeout"}\n', "timeout"),
    ],
    ids=["cut CSV", "error in CSV", "cut lines", "error in lines"],
)
def test_an_answer_that_breaks_off_replaces_nothing(deck, serve, whole, part, fault):
    bodies = [part, whole]
    site = serve(lambda call: Reply(bodies.pop().encode()))
    deck.run(read(site), REPLACE)
    assert fault in deck.run(status="failed").error
    assert stored(deck) == 40


def test_a_value_that_is_cut_by_a_closed_connection_is_not_stored(deck):
    bodies = [CSV[: CSV.index("1030.25") + 2], CSV]

    def answer(connection, *_):
        connection.recv(65536)
        connection.sendall(f"HTTP/1.0 200 OK\r\n\r\n{bodies.pop()}".encode())

    with socketserver.TCPServer(("127.0.0.1", 0), answer) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            deck.run({"use": "read_http", "url": f"http://127.0.0.1:{server.server_address[1]}"}, REPLACE)
            assert "breaks off within a line" in deck.run(status="failed").error
        finally:
            server.shutdown()
    assert stored(deck) == 40


def test_a_footer_is_no_cut(deck, serve):
    deck.run(read(serve(lambda call: Reply(f"{CSV}Made at noon".encode()))), REPLACE)
    deck.run()
    assert stored(deck) == 40


def test_pages_that_end_before_their_total_replace_nothing(deck, serve):
    pages = {"1": ROWS[:30], "2": ROWS[30:]}
    site = serve(lambda call: {"total": 40, "data": pages.get(call.query["page"], [])})
    deck.run(read(site, records="data", paging="page"), REPLACE)
    del pages["2"]
    assert "after 30 of the 40 rows" in deck.run(status="failed").error
    assert stored(deck) == 40


@pytest.mark.parametrize("counts_all", [False, True])
@pytest.mark.parametrize("mark", ["at", "id"])
def test_a_window_or_a_cursor_never_moves_past_pages_that_did_not_come(deck, serve, clock, mark, counts_all):
    rows = [{"id": n, "at": (clock.now() - timedelta(hours=9 - n)).isoformat()} for n in range(8, 0, -1)]
    broken = not counts_all

    def answer(call):
        if mark == "id":
            asked = [row for row in rows if row["id"] > int(call.query["after"])]
        else:
            since = datetime.fromisoformat(call.query["after"])
            asked = [row for row in rows if datetime.fromisoformat(row["at"]) >= since]
        skip = int(call.query["offset"])
        page = [] if broken and skip else asked[skip : skip + 4]
        return {"total": 500 if counts_all else len(asked), "data": page}

    by_id = {"cursor": "id", "params": {"after": "{{ cursor }}"}}
    by_time = {"time": "at", "start": "1d", "params": {"after": "{{ since }}"}}
    source = read(serve(answer), records="data", paging="offset") | (by_id if mark == "id" else by_time)
    deck.apply(source, table(key=["id"]))
    if broken:
        assert "after 4 of the 8 rows" in deck.run(status="failed").error
    broken = False
    deck.run()
    deck.run()
    assert stored(deck) == 8


def test_an_empty_body_in_place_of_a_header_fails_until_it_is_accepted(deck, serve):
    bodies = [b"", CSV.encode()]
    deck.run(read(serve(lambda call: Reply(bodies[-1]))), table(key=["id"]))
    bodies.pop()
    assert "always sent a header" in deck.run(status="failed").error
    accept(deck)
    deck.run()


@pytest.mark.parametrize(("last_page", "status"), [("id,price\n", "failed"), ("", "succeeded")])
def test_an_empty_body_ends_the_pages_only_of_a_source_that_always_ends_so(deck, serve, last_page, status):
    pages = {"1": CSV, "2": last_page}
    site = serve(lambda call: Reply(pages.get(call.query["page"], "").encode()))
    deck.run(read(site, paging="page", format="csv"), REPLACE)
    del pages["2"]
    deck.run(status=status)


def test_a_short_list_that_comes_and_goes_is_no_collapse(deck, serve):
    lists = {"a": ROWS}
    site = serve(lambda call: lists[call.query["shop"]])
    deck.apply(read(site, for_each=["a", "b"], params={"shop": "{{ item }}"}), REPLACE)
    for count in (0, 3, 3, 0):
        lists["b"] = ROWS[:count]
        deck.run()
    assert stored(deck) == 40


@pytest.mark.parametrize("count", [40, 1])
def test_one_device_whose_list_collapses_replaces_nothing_until_it_is_accepted(deck, serve, count):
    lists = dict.fromkeys("abc", ROWS) | {"b": ROWS[:count]}
    site = serve(lambda call: lists[call.query["shop"]])
    deck.run(read(site, for_each=list(lists), params={"shop": "{{ item }}"}), REPLACE)
    lists["b"] = []
    for _ in range(2):
        assert f"b gave 0 rows, usually {count}" in deck.run(status="failed").error
    assert stored(deck) == 80 + count
    accept(deck)
    deck.run()
    assert stored(deck) == 80


def test_a_few_keys_that_repeat_replace_nothing_until_they_are_accepted(deck, serve):
    rows = list(ROWS)
    deck.run(read(serve(lambda call: rows)), table(mode="replace", key=["id"]))
    rows[:] = ROWS[:4] * 10
    assert "a distinct id in 4 of 40 rows" in deck.run(status="failed").error
    assert stored(deck) == 40
    accept(deck)
    deck.run()
    assert stored(deck) == 4
