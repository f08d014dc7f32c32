"""The cursor that APIs and databases share: ties, late rows, edited rows, and ids that are used again."""

import json
import random
from datetime import timedelta
from itertools import count

import pytest

from console.demo.loopback import Reply
from core.operations.monitoring.problems import list_problems
from core.operations.running.rejects import list_rejects
from tests.support.history import reread
from tests.support.sensors import DAY, HOUR, MINUTE, SQL, killed_at

APPEND = SQL | {"mode": "append"}


class Log:
    """A table of rows, which a step reads by SQL or through an API that gives `cap` rows after a value."""

    def __init__(self, deck, serve, clock, way):
        self.deck, self.way, self.began, self.cap, self.served = deck, way, clock.now() - 20 * DAY, None, 0
        self.run("CREATE TABLE log (id integer PRIMARY KEY, at text, v real, state text)")
        self.site = serve(self._answer)

    def run(self, query):
        return self.deck.sql(query, "source.db")

    def add(self, ids, minute=lambda number: number, v=lambda number: number):
        rows = (f"({n}, '{self.began + minute(n) * MINUTE:%FT%TZ}', {v(n)}, 'new')" for n in ids)
        self.run(f"INSERT INTO log VALUES {', '.join(rows)}")

    def step(self, cursor="id", **settings):
        if self.way == "sql":
            source = {} if "table" in settings else {"query": "SELECT * FROM log"}
            return {"use": "read_sql", "url": "sqlite:///source.db", "cursor": cursor, **source, **settings}
        start = {"cursor_start": "2000-01-01T00:00:00Z"} if cursor == "at" else {}
        url = f"{self.site.url}/{cursor}?after={{{{ cursor }}}}"
        return {"use": "read_http", "url": url, "cursor": cursor, **start, **settings}

    def _answer(self, call):
        column, sign = call.path[1:], ">=" if self.way == "api with >=" else ">"
        after = json.dumps(call.query["after"]).replace('"', "'")
        rows = self.run(f"SELECT * FROM log WHERE {column} {sign} {after} ORDER BY {column}, id")[: self.cap]
        self.served += len(rows)
        return [dict(zip(("id", "at", "v", "state"), row, strict=True)) for row in rows]

    def loaded(self, column="v"):
        return sorted(row[0] for row in self.deck.sql(f"SELECT {column} FROM readings"))


@pytest.fixture
def way():
    return "api"


@pytest.fixture
def log(deck, serve, clock, way):
    return Log(deck, serve, clock, way)


both_ways = pytest.mark.parametrize("way", ["api", "sql"])


@pytest.mark.parametrize("way", ["api", "api with >="])
def test_an_answer_that_is_cut_among_ties_loses_none_and_doubles_none(deck, log):
    log.cap = 10
    log.add(range(1, 40), minute=lambda number: number // 4)
    assert deck.run(log.step("at"), APPEND).new == 39
    log.add([40], minute=lambda number: 9)
    assert [deck.run().new, deck.run().new] == [1, 0]


def test_a_reread_doubles_no_row_that_two_requests_to_one_address_gave(deck, serve):
    rows = [{"batch": number // 3, "v": number} for number in range(3, 20)]
    site = serve(lambda call: [row for row in rows if row["batch"] > call.json["after"]][:7])
    step = {"use": "read_http", "url": site.url, "json": {"after": "{{ cursor }}"}, "cursor": "batch"}
    assert [deck.run(step, APPEND).new, reread(deck).new] == [17, 0]


@both_ways
def test_a_restored_table_loses_no_row_wherever_the_run_is_killed(deck, log):
    log.cap = 4
    log.add(range(1, 7))
    deck.run(log.step(time="at"), SQL | {"key": "v"})
    for boundary in count():
        log.run("DELETE FROM log WHERE id > 4")
        log.add([5, 6, 7], *[lambda n: 100 * (boundary + 1) + n] * 2)  # noqa: B023
        with killed_at(boundary):
            survived = deck.run(status=None).status == "succeeded"
        deck.run()
        assert len(log.loaded()) == 6 + 3 * (boundary + 1)
        if survived:
            break


@pytest.mark.parametrize("way", ["api", "api with >="])
def test_more_ties_than_an_answer_holds_are_a_problem(deck, log):
    log.cap = 10
    log.add(range(1, 30), minute=lambda number: number // 15)
    deck.run(log.step("at"), APPEND)
    [problem] = list_problems(deck.workspace)
    assert "more of them may be missing" in problem.message


@both_ways
@pytest.mark.parametrize("cursor", ["id", "at"])
def test_a_late_row_is_found_at_once_within_the_hour_and_else_within_a_day(deck, log, clock, cursor):
    log.cap = 7
    log.add(set(range(1, 30)) - {4, 20})
    deck.run(log.step(cursor), APPEND)
    log.add([20])
    assert deck.run().new == 1
    for wait in (2 * HOUR, 5 * DAY):
        clock.advance(wait)
        deck.run()
    log.add([4])
    clock.advance(DAY)
    deck.run()
    assert log.loaded() == list(range(1, 30))


@pytest.mark.parametrize("way", ["sql"])
def test_a_database_finds_a_late_row_far_behind_within_the_hour(deck, log, clock):
    log.add(range(2, 30_000))
    deck.run(log.step(), APPEND)
    log.add([1])
    log.run("DELETE FROM log WHERE id = 25000")
    clock.advance(HOUR)
    assert [deck.run().new, deck.run().new] == [1, 0]


@pytest.mark.parametrize("way", ["sql"])
def test_very_many_ties_are_read_again_only_when_there_are_more(deck, log):
    log.add(range(1, 1500), minute=lambda number: 0)
    deck.run(log.step("at"), APPEND)
    assert not deck.run().steps[0].notes.get("already_known")
    log.add([1500], minute=lambda number: 0)
    assert deck.run().new == 1


@pytest.mark.parametrize(("cursor", "wait"), [("id", timedelta(0)), ("at", 2 * HOUR)])
def test_an_idle_poll_fetches_one_row_in_one_request(deck, log, clock, cursor, wait):
    log.add(range(1, 200))
    deck.run(log.step(cursor), APPEND)
    clock.advance(wait)
    deck.run()
    log.served, log.site.calls[:] = 0, []
    deck.run()
    assert (log.served, len(log.site.calls)) == (1, 1)


@both_ways
def test_an_edited_row_with_no_key_is_not_a_second_row(deck, log):
    log.add(range(1, 20, 2))
    deck.run(log.step(), APPEND)
    log.run("UPDATE log SET state = 'seen'")
    log.add([4])
    deck.run()
    assert log.loaded() == sorted([4, *range(1, 20, 2)])


@both_ways
@pytest.mark.parametrize(("kept", "batches"), [(100, [150]), (100, [20, 130]), (0, [0, 5, 200]), (149, [1])])
def test_ids_that_are_used_again_lose_no_row(deck, log, kept, batches):
    log.add(range(1, 151))
    deck.run(log.step(), APPEND)
    log.run(f"DELETE FROM log WHERE id > {kept}")
    last = kept
    for size in batches:
        if size:
            log.add(range(last + 1, last + size + 1), minute=lambda n: 1000 + n, v=lambda n: 1000 + n)
        last += size
        assert deck.run().new == size
    assert log.loaded() == [*range(1, 151), *range(1001 + kept, 1001 + last)]


@pytest.mark.parametrize("way", ["sql"])
@pytest.mark.parametrize(("key", "rejects"), [({}, 2), ({"key": "id"}, 0)])
def test_a_row_whose_id_is_used_again_gives_way_in_silence_only_under_the_users_key(deck, log, key, rejects):
    log.add(range(1, 11))
    deck.run(log.step(table="log", **key), SQL)
    log.run("DELETE FROM log WHERE id > 8")
    log.add(range(9, 13), minute=lambda n: 100 + n, v=lambda n: 100 + n)
    deck.run()
    assert log.loaded() == [*range(1, 9), 109, 110, 111, 112]
    assert len(list_rejects(deck.workspace, "test").rejects) == rejects


def test_a_late_row_is_not_taken_for_another_device_s_row_with_its_id(deck, serve):
    ids = {"A": [1, 2, 3], "B": [1, 3]}
    site = serve(lambda call: [{"id": n} for n in sorted(ids[call.path[1:]]) if n > int(call.query["after"])])
    url = site.url + "/{{ item }}?after={{ cursor }}"
    deck.run({"use": "read_http", "url": url, "cursor": "id", "for_each": list(ids)}, APPEND)
    ids["B"].append(2)
    assert [deck.run().new, deck.run().new] == [1, 0]


def test_a_reading_behind_a_cursor_of_times_is_corrected(deck, log):
    log.add([1, 2, 3])
    deck.run(log.step("at", time="at", cursor_start=None, start="30d"), SQL)
    log.run("UPDATE log SET v = 7 WHERE id = 2")
    assert (deck.run().changed, log.loaded()) == (1, [1, 3, 7])


def test_a_source_that_gives_nothing_for_a_while_keeps_its_cursor(deck, log):
    log.add(range(1, 100))
    deck.run(log.step(), APPEND)
    log.cap = 0
    deck.run()
    log.cap, log.served = None, 0
    assert (deck.run().new, log.served) == (0, 1)


def test_the_cursor_passes_a_reject_and_reports_it_once(deck, log):
    log.cap = 2
    log.add(range(1, 7), minute=lambda number: 10**8 if number > 2 else number)
    assert [deck.run(log.step(time="at"), SQL).rejected, deck.run().rejected] == [4, 0]
    log.add([7])
    assert (deck.run().new, len(list_rejects(deck.workspace, "test").rejects)) == (1, 4)


def test_a_time_in_the_future_hides_no_later_row(deck, log):
    log.add([1, 2], minute=lambda number: 1 if number == 1 else 20 * 24 * 60 + 360)
    deck.run(log.step("at", time="at", cursor_start=None, start="30d"), SQL)
    log.add([3])
    assert deck.run().new == 1


def test_a_cursor_does_not_leap_over_pages_that_come_newest_first(deck, serve):
    site = serve(lambda call: {"data": [{"seq": 9}, {"seq": 8}], "next": "/older"})
    step = {"use": "read_http", "url": site.url, "params": {"after": "{{ cursor }}"}, "cursor": "seq"}
    assert "has a next page" in deck.run(step, status="failed").error


@pytest.mark.parametrize("way", ["api", "api with >=", "sql"])
@pytest.mark.parametrize("cursor", ["id", "at"])
def test_each_row_is_appended_once_whatever_the_order_of_commits(deck, log, clock, cursor, way):
    draw, log.cap = random.Random(f"{cursor} {way}"), 9
    deck.apply(log.step(cursor), APPEND)
    uncommitted, issued = [], 0
    for _ in range(12):
        uncommitted += range(issued + 1, (issued := issued + draw.randrange(12)) + 1)
        committed = [number for number in uncommitted if draw.random() < 0.8]
        uncommitted = sorted(set(uncommitted) - set(committed))
        if committed:
            log.add(committed, minute=lambda number: number // 3)
        deck.run()
        clock.advance(draw.choice([MINUTE, 2 * HOUR, 11 * HOUR]))
    clock.advance(DAY)
    deck.run()
    assert log.loaded("id") == [row[0] for row in log.run("SELECT id FROM log ORDER BY id")]


@pytest.mark.parametrize("way", ["sql"])
@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_later_id_with_a_known_time_counts_as_in_a_fresh_run(deck, log, is_replaced):
    def steps(name):
        total = {"use": "aggregate", "by": "state", "columns": {"n": "count(*)", "v": "sum(v)"}}
        return log.step(time="at", series="state"), total, SQL | {"table": name}

    log.add(range(1, 6))
    deck.run(*steps("polled"))
    if is_replaced:
        log.run("DELETE FROM log WHERE id = 2")
    for number in (6, 7):
        log.add([number], minute=lambda _: 2, v=lambda number: 10 * number)
        deck.run()
    deck.run(*steps("fresh"), name="fresh")
    totals = [deck.sql(f"SELECT n, v FROM {name}") for name in ("polled", "fresh")]
    assert totals == [[(6, 143) if is_replaced else (7, 145)]] * 2


@pytest.mark.parametrize(
    ("values", "settings", "loaded"),
    [
        (("batch-a", "batch-b"), {}, 11),
        (("2026-01-01", "2026-01-02"), {}, 11),
        (("2026-01-01", "2026-01-02"), {"time": "c"}, 11),
        (("strict-a", "strict-b"), {}, 10),
    ],
)
def test_a_full_tie_on_text_or_a_date_is_passed_or_named(deck, serve, values, settings, loaded):
    rows = [{"id": number, "c": values[number // 25]} for number in range(26)]

    def answer(call):
        after = call.query["after"][:10]
        if after.startswith("strict") and after not in values:
            return Reply({}, 400)
        return [row for row in rows if row["c"] >= after][:10]

    url = serve(answer).url + "?after={{ cursor }}"
    step = {"use": "read_http", "url": url, "cursor": "c", "cursor_start": "2000-01-01", "key": "id"}
    assert deck.run(step | settings, SQL).new == loaded
    assert "full tie" in [problem.name for problem in list_problems(deck.workspace)]


def test_a_run_reads_on_to_the_end_after_its_limit_was_lowered(deck, serve):
    ids = list(range(1, 51))

    def answer(call):
        later = [{"id": n} for n in ids if n > int(call.query["after"])]
        return {"data": later[: int(call.query["limit"])]}

    source = {"use": "read_http", "url": serve(answer).url, "records": "data", "cursor": "id"}
    target = {"use": "write_sql", "url": "sqlite:///out.db", "table": "events", "key": "id"}
    deck.run(source | {"params": {"after": "{{ cursor }}", "limit": 100}}, target)
    ids += range(51, 86)

    assert deck.run(source | {"params": {"after": "{{ cursor }}", "limit": 10}}, target).new == 35
