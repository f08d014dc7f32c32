"""A source with no time is read whole, and may no longer show what a failed run has read."""

import pytest

from console.demo.loopback import Reply
from core.operations.running.rejects import list_rejects, retry_rejects
from tests.support.history import accept, ago, column, platform, problems, put, table  # noqa: F401

GOOD, TYPO = ({"use": "compute", "id": "scale", "columns": {"w": f"{name} * 2"}} for name in ("v", "vv"))


class Api:
    def __init__(self, serve, **settings):
        self.answer = []
        self.step = {"use": "read_http", "url": serve(lambda _: self.answer).url, **settings}

    def show(self, *ids):
        self.answer = [{"id": each, "v": each} for each in ids]


def rejects(deck):
    return [each.row | {"reason": each.reason} for each in list_rejects(deck.workspace, "test").rejects]


@pytest.mark.parametrize("between", [[], [{"use": "sort", "by": "v"}]])
@pytest.mark.parametrize(
    "source, target", [({"key": "id"}, {}), ({}, {"key": "id"}), ({}, {"mode": "append"})]
)
def test_records_wait_while_a_step_fails_and_come_once(deck, serve, source, target, between):
    api = Api(serve, **source)
    for ids, step in [([0], GOOD), ([1, 2], TYPO), ([2, 3], TYPO), ([2, 3], TYPO)]:
        api.show(*ids)
        deck.run(api.step, step, *between, table(**target), status="failed" if step is TYPO else "succeeded")
    assert "behind" in problems(deck)

    api.show(3, 4)
    assert deck.run(api.step, GOOD, *between, table(**target)).new == 4
    assert (column(deck, "SELECT v FROM t ORDER BY v"), problems(deck), rejects(deck)) == (
        [*range(5)],
        {},
        [],
    )
    assert deck.run().steps[-1].rows_in == 2


def test_a_stamped_value_keeps_the_time_of_its_own_poll(deck, serve, clock):
    api = Api(serve)
    for v, name in enumerate(["v", "vv", "vv", "v"]):
        api.answer = [{"v": v // 2}]
        stamp = {"use": "compute", "columns": {"at": "now()", "w": name}}
        deck.run(api.step, stamp, table(mode="append"), status=None)
        clock.advance("1h")
    assert deck.sql("SELECT substr(at, 12, 2), w FROM t") == [("12", 0), ("13", 0), ("14", 1), ("15", 1)]


def test_the_later_value_of_a_record_stands(deck, serve):
    api = Api(serve, key="id")
    for v, step in enumerate([GOOD, TYPO, TYPO, GOOD]):
        api.answer = [{"id": 1 if v < 3 else 2, "v": v}]
        deck.run(api.step, step, table(), status=None)
    assert deck.sql("SELECT id, v FROM t ORDER BY id") == [(1, 2), (2, 3)]


def test_an_answer_that_is_at_fault_becomes_a_reject_and_blocks_no_other(deck, serve, platform):
    api = Api(serve, id="api", types={"v": "text"})
    strict = {"use": "query", "sql": "SELECT id, CAST(v AS INT) v FROM api"}
    deck.apply(api.step, strict, platform.step | {"key": "id"})
    for v in range(5):
        api.answer = [{"id": v, "v": "busy" if v == 2 else f" {v}"}]
        platform.is_down = v in (1, 3)
        deck.run(status="failed" if 0 < v < 4 else "succeeded")
    assert [row["v"] for row in platform.rows] == [0, 1, 3, 4]
    [reject] = rejects(deck)
    assert reject["v"] == "busy" and "no longer shows" in reject["reason"]

    retry_rejects(deck.workspace, "test")
    deck.run()
    assert (rejects(deck), list(problems(deck))) == ([reject], ["missed rows"])


def test_a_file_that_was_saved_wrongly_leaves_no_trace_once_it_is_mended(deck):
    source = {"use": "read_files", "path": "a.csv", "incremental": False}
    for header, status in [("id,value", "failed"), ("id,v", "succeeded")]:
        put(deck, "a.csv", header, (1, 1), (2, 2))
        deck.run(source, GOOD, table(mode="append"), status=status)
    assert (column(deck, "SELECT v FROM t"), rejects(deck)) == ([1, 2], [])


def test_a_collapsed_answer_blanks_nothing_later_and_can_be_retried(deck, workspace, serve):
    api = Api(serve, key="id")
    api.show(*range(30))
    deck.run(api.step, table())
    api.answer = [{"id": each, "v": None, "note": "x"} for each in range(31)]
    deck.run(status="failed")
    deck.run(status="failed")
    api.show(*range(1, 30))
    deck.run()
    assert column(deck, "SELECT count(v) FROM t") == [30]
    assert {0, 30} <= {row["id"] for row in rejects(deck)} and len(rejects(deck)) == 2
    assert list(problems(deck)) == ["missed rows"]

    retry_rejects(workspace, "test")
    deck.run()
    assert (deck.sql("SELECT max(id), count(v) FROM t"), rejects(deck), problems(deck)) == (
        [(30, 30)],
        [],
        {},
    )


def test_runs_that_were_mostly_rejected_do_not_fail_the_next(deck, serve):
    api = Api(serve, key="id")
    check = {"use": "check", "rules": {"ok": "v >= 0"}}
    for sign in (1, -1, -2, -3, 1):
        api.answer = [{"id": each, "v": sign * each} for each in range(1, 30)]
        deck.run(api.step, check, table(), status="failed" if sign < 0 else "succeeded")
    assert rejects(deck) == []


def test_many_rows_that_are_set_aside_fail_no_run_and_the_next_loads_the_sound_ones(deck, serve):
    api = Api(serve, key="id")
    for ids in ([0], range(-30, 20), [50]):
        api.show(*ids)
        deck.run(api.step, {"use": "check", "rules": {"ok": "v >= 0"}}, table(), status=None)
    assert (column(deck, "SELECT v FROM t"), len(rejects(deck))) == ([0, 50], 50)

    deck.run()
    assert (column(deck, "SELECT count(*) FROM t"), len(rejects(deck))) == ([21], 30)


def test_rows_that_the_target_refuses_wait_until_they_are_set_aside(deck, workspace, serve):
    api = Api(serve, key="id")
    got = []
    site = serve(lambda call: Reply({}, 404) if call.json["v"] == 1 else got.append(call.json["v"]) or {})
    deck.apply(api.step, {"use": "write_http", "url": site.url, "mode": "append", "retries": 0})
    for v in range(3):
        api.show(v)
        run = deck.run(status="failed" if v else "succeeded")
    assert "--accept" in run.hint

    accept(deck)
    assert (got, [row["id"] for row in rejects(deck)]) == ([0, 2], [1])


def test_records_wait_while_the_table_that_they_are_joined_with_is_missing(deck, serve):
    api = Api(serve, id="api", key="id")
    names = {"use": "read_files", "id": "names", "path": "names.csv"}
    deck.apply(names, api.step, {"use": "join", "right": "names", "key": "v"}, table(key="id"))
    for v in range(4):
        api.show(v)
        put(deck, "names.csv", "v,name", *((each, f"n{each}") for each in range(4)))
        if v in (1, 2):
            (deck.folder / "names.csv").unlink()
        deck.run(status="failed" if v in (1, 2) else "succeeded")
    assert column(deck, "SELECT name FROM t ORDER BY id") == ["n0", "n1", "n2", "n3"]


def test_a_link_that_a_crawl_has_missed_is_a_reject_to_retry(deck, workspace, serve):
    pages, api = serve(lambda call: f"<p>{call.path}</p>"), Api(serve)
    crawl = {"use": "crawl", "url": pages.url + "/{{ v }}"}
    for v, step in enumerate([GOOD, TYPO, GOOD]):
        api.show(v)
        deck.run(api.step, step, crawl, table(key="v"), status=None)

    retry_rejects(workspace, "test")
    deck.run()
    assert column(deck, "SELECT v FROM t ORDER BY v") == [0, 1, 2]


@pytest.mark.parametrize("has_worked", [False, True])
def test_rows_that_an_edit_of_their_source_leaves_behind_are_rejects(deck, workspace, serve, has_worked):
    api = Api(serve)
    for v in range(3):
        api.answer = [{"time": ago(minutes=9 - v), "v": v}]
        deck.run(api.step, GOOD if has_worked and not v else TYPO, table(key="v"), status=None)
    deck.run(
        api.step | ({"time": "time"} if has_worked else {"types": {"v": "number"}}), GOOD, table(key="v")
    )
    assert [row["v"] for row in rejects(deck)] == ([1] if has_worked else [0, 1])

    retry_rejects(workspace, "test")
    deck.run()
    assert (column(deck, "SELECT v FROM t ORDER BY v"), rejects(deck)) == ([0, 1, 2], [])


def test_readings_wait_when_an_edit_has_their_source_read_whole(deck, serve):
    api = Api(serve, time="time")
    for v, step in enumerate([GOOD, TYPO, TYPO, TYPO, GOOD]):
        api.answer = [{"time": ago(minutes=9 - v), "v": v}]
        deck.run(
            api.step | ({"expect": {"rows": 1}} if v > 2 else {}), step, table(mode="append"), status=None
        )
    assert column(deck, "SELECT v FROM t") == [*range(5)]


def test_a_typed_row_that_was_taken_out_is_not_delivered(deck):
    for rows, step in [([1], GOOD), ([1, 99], TYPO), ([1, 2], GOOD)]:
        deck.run({"use": "rows", "rows": [{"v": v} for v in rows]}, step, table(key="v"), status=None)
    assert column(deck, "SELECT v FROM t") == [1, 2]


@pytest.mark.parametrize("place", ["before a join", "after a join", "beside a snapshot"])
def test_a_retry_loses_no_reject_that_is_no_longer_shown(deck, workspace, serve, place):
    api = Api(serve, id="api")
    names = {"use": "rows", "id": "names", "rows": [{"v": v, "name": "n"} for v in range(9)]}
    join = {"use": "join", "right": "names", "key": "v"}

    def steps(most):
        check = {"use": "check", "rules": {"ok": f"v < {most}"}}
        return {
            "before a join": [names, api.step, check, join],
            "after a join": [names, api.step, join, check],
            "beside a snapshot": [
                api.step,
                check,
                {"use": "write_files", "path": "a.csv", "mode": "replace"},
            ],
        }[place] + [table(key="id")]

    for ids in ([1, 7], [1, 8]):
        api.show(*ids)
        deck.run(*steps(5))
    deck.apply(*steps(9))
    retry_rejects(workspace, "test")
    deck.run()

    found = column(deck, "SELECT v FROM t ORDER BY v"), [row["v"] for row in rejects(deck)]
    assert found == ([1, 7, 8], [])


@pytest.mark.parametrize("how", ["inner", "left"])
def test_records_wait_while_the_list_that_they_are_joined_with_is_empty(deck, serve, how):
    api, names = Api(serve, id="api", key="id"), Api(serve, id="names")
    deck.apply(
        names.step, api.step, {"use": "join", "right": "names", "key": "v", "how": how}, table(key="id")
    )
    for v in range(4):
        api.show(v)
        names.answer = [] if v == 2 else [{"v": each, "name": "n"} for each in range(30)]
        deck.run(status="failed" if v == 2 else "succeeded")
    assert (column(deck, "SELECT name FROM t"), rejects(deck)) == (["n"] * 4, [])


def test_a_retry_undoes_no_correction_under_the_target_s_key(deck, workspace, serve):
    api = Api(serve)
    for answer in ([{"id": 1, "v": 5000}], [{"id": 1, "v": 50}], [{"id": 2, "v": 1}]):
        api.answer = answer
        deck.run(api.step, {"use": "check", "rules": {"ok": "v < 1000"}}, table(key="id"))
    deck.apply(api.step, {"use": "check", "rules": {"ok": "v > 0"}}, table(key="id"))
    retry_rejects(workspace, "test")
    deck.run()
    assert column(deck, "SELECT v FROM t ORDER BY id") == [50, 1]


def test_a_row_that_a_table_refuses_holds_up_no_other_in_a_retry(deck, workspace, serve):
    deck.sql("CREATE TABLE t (id integer PRIMARY KEY, v integer CHECK (v != 3))")
    api = Api(serve, key="id")
    for ids in ([0], range(1, 6), [6]):
        api.show(*ids)
        deck.run(api.step, table(), status=None)
    accept(deck)
    retry_rejects(workspace, "test")
    deck.run()
    assert (column(deck, "SELECT v FROM t"), [row["v"] for row in rejects(deck)]) == ([0, 1, 2, 4, 5, 6], [3])


@pytest.mark.parametrize("is_timed", [False, True])
def test_rows_on_which_a_request_has_all_failed_load_once_it_is_mended(deck, serve, is_timed):
    site = serve(lambda call: Reply({}, 404) if "typo" in call.path else {})
    api = Api(serve, **({"time": "time"} if is_timed else {"key": "id"}))
    for run, path in enumerate(["item", "typo", "typo", "item"]):
        api.answer = [{"id": v, "time": ago(minutes=99 - v)} for v in range(20 * run, 20 * run + 20)]
        ask = {"use": "request", "id": "ask", "url": f"{site.url}/{path}/{{{{ id }}}}", "rate": 1000}
        deck.run(api.step, ask, table(mode="append"), status="failed" if path == "typo" else "succeeded")
    assert (column(deck, "SELECT id FROM t ORDER BY id"), rejects(deck)) == ([*range(80)], [])


def test_an_append_gets_nothing_from_an_extract_that_then_fails(deck, serve):
    page = []
    crawl = {"use": "crawl", "url": serve(lambda _: page[-1]).url}
    for v, (shown, selector) in enumerate(["aa", "ba", "bb"]):
        page.append(f"<html><li><h3>{v}</h3><p class={shown}>{v}</p></li></html>")
        extract = {"use": "extract", "each": "li", "fields": {"id": "h3", "price": f".{selector}"}}
        deck.run(crawl, extract, table(mode="append"), status="succeeded" if shown == selector else "failed")
    assert column(deck, "SELECT price FROM t") == ["0", "1", "2"]


def test_a_captcha_holds_up_no_sound_page_of_its_run(deck, serve):
    pages = {}
    site = serve(lambda call: pages.get(call.path, Reply({}, 404)))
    extract = {"use": "extract", "each": "li", "key": "id", "fields": {"id": "h3"}}
    deck.apply({"use": "crawl", "url": f"{site.url}/1", "follow": "a", "rate": 1000}, extract, table())
    for run in (0, 1, 2, 2):
        pages["/1"] = f"<html><li><h3>a{run}</h3></li><a href='/2'>next</a></html>"
        pages["/2"] = (
            "<html>Are you human? captcha</html>" if run == 1 else f"<html><li><h3>b{run}</h3></li></html>"
        )
        deck.run(status="failed" if run == 1 else "succeeded")
    assert column(deck, "SELECT id FROM t ORDER BY id") == ["a0", "a1", "a2", "b0", "b2"]
    assert (len(rejects(deck)), list(problems(deck))) == (1, ["missed rows"])


def test_a_request_that_is_tried_again_undoes_no_later_value(deck, serve):
    site = serve(lambda call: Reply({}, 503) if site.is_down and call.path == "/41" else {})
    api = Api(serve, key="id")
    deck.apply(api.step, {"use": "request", "url": site.url + "/{{ v }}", "retries": 0}, table())
    for run, own in enumerate([[{"id": 4, "v": 41}], [{"id": 4, "v": 42}], []]):
        api.answer, site.is_down = [*({"id": each, "v": 0} for each in range(4)), *own], run < 2
        deck.run()
    assert column(deck, "SELECT v FROM t WHERE id = 4") == [42]


def test_a_missed_page_that_is_tried_again_undoes_no_later_value(deck, workspace, serve):
    pages = []
    crawl = {"use": "crawl", "url": serve(lambda _: pages[-1]).url}

    def extract(price):
        return {"use": "extract", "each": "li", "key": "id", "fields": {"id": "h3", "price": price}}

    for price, (ids, kind) in enumerate([("a", "usual"), ("ab", "odd"), ("a", "usual"), ("c", "usual")]):
        pages.append(
            f"<html>{''.join(f'<li><h3>{each}</h3><p class={kind}>{price}</p></li>' for each in ids)}</html>"
        )
        deck.run(crawl, extract(".usual"), table(), status=None)
    deck.apply(crawl, extract("p"), table())
    retry_rejects(workspace, "test")
    deck.run()
    assert deck.sql("SELECT id, price FROM t ORDER BY id") == [("a", "2"), ("b", "1"), ("c", "3")]


def test_polls_that_waited_for_a_request_keep_their_times_and_do_not_clash(deck, serve, clock):
    site, api = serve(lambda _: Reply({}, 503) if site.is_down else {}), Api(serve)
    ask = {"use": "request", "url": site.url + "/{{ id }}", "retries": 0}
    stamp = {"use": "compute", "columns": {"seen": "now()"}}
    deck.apply(api.step, ask, table(key="id"), stamp, table("log", mode="append"))
    for v in range(4):
        api.answer, site.is_down = [{"id": each, "v": v} for each in range(8)], v in (1, 2)
        deck.run(status="failed" if site.is_down else "succeeded")
        clock.advance("1h")
    assert deck.sql("SELECT DISTINCT substr(seen, 12, 2), v FROM log") == [
        ("12", 0),
        ("13", 1),
        ("14", 2),
        ("15", 3),
    ]
    assert (column(deck, "SELECT DISTINCT v FROM t"), rejects(deck)) == ([3], [])


def test_a_draft_s_only_poll_is_a_reject_if_its_source_has_moved_on(deck, serve):
    api = Api(serve)
    for shown, settings, step in [((1, 2), {}, TYPO), ((2, 3), {"key": "id"}, GOOD)]:
        api.show(*shown)
        deck.run(api.step | settings, step, table(key="id"), status=None)
    assert (column(deck, "SELECT v FROM t"), [each["id"] for each in rejects(deck)]) == ([2, 3], [1])


def test_records_wait_through_an_outage_in_which_their_joined_table_fails(deck, serve, platform):
    api = Api(serve)
    names = {"use": "read_files", "id": "names", "path": "names.csv", "incremental": False}
    join = {"use": "join", "right": "names", "key": "id"}
    for v in range(3):
        api.show(v)
        put(deck, "names.csv", *(["<html><body>gone"] if v == 1 else ["id,name", "0,a", "1,b", "2,c"]))
        platform.is_down = v < 2
        deck.run(names, api.step, join, platform.step | {"key": "id"}, status=None)
    assert [row["name"] for row in platform.rows] == ["a", "b", "c"]


@pytest.mark.parametrize("by_source", [False, True])
def test_a_retry_joins_a_record_that_is_no_longer_shown(deck, workspace, serve, by_source):
    api = Api(serve, key="id", types={"v": "integer"})
    names = {"use": "rows", "id": "names", "rows": [{"id": n, "name": name} for n, name in enumerate("abc")]}

    def steps(is_strict):
        source = api.step | ({"missing": ["x"]} if not is_strict else {})
        check = {"use": "check", "rules": {"ok": "v IS DISTINCT FROM 7" if is_strict else "true"}}
        join = {"use": "join", "right": "names", "key": "id", "how": "inner"}
        return names, source, check, join, table("now", mode="replace"), table()

    for api.answer in ([{"id": 0, "v": 0}, {"id": 1, "v": "x" if by_source else 7}], [{"id": 2, "v": 2}]):
        deck.run(*steps(is_strict=True))
    deck.apply(*steps(is_strict=False))
    retry_rejects(workspace, "test")
    deck.run()
    assert (column(deck, "SELECT name FROM t ORDER BY id"), column(deck, "SELECT name FROM now")) == (
        list("abc"),
        ["c"],
    )
    assert not rejects(deck)


@pytest.mark.parametrize("by, found", [("status", [[], ["vanished groups"], []]), ("order_id", [[], [], []])])
def test_the_total_of_a_group_that_has_gone_is_a_problem_until_it_returns(deck, serve, by, found):
    api, seen = Api(serve), []
    for values in ("aab", "aaa", "abb"):
        api.answer = [{by: each} for each in values]
        deck.run(api.step, {"use": "aggregate", "by": by, "columns": {"n": "count(*)"}}, table())
        seen.append(list(problems(deck)))
    assert seen == found
