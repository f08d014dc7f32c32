import threading
from datetime import UTC, datetime

import pytest

from console.demo.loopback import Reply
from core.errors import RequestError
from core.operations.admin.secrets import set_secret
from core.operations.running.rows import trace_row
from core.operations.running.runs import get_run, start_run
from tests.support.database_servers import free_port
from tests.support.runs import execute_queued
from tests.support.sensors import (
    DAY,
    HOUR,
    MINUTE,
    SQL,
    backfill,
    every,
    loggers,  # noqa: F401
    positions,
    stored,
)
from tests.support.web import in_turn

PAGES = [[{"id": 1}, {"id": 2}], [{"id": 3}, {"id": 4}], [{"id": 5}]]


def page(number):
    return PAGES[number] if number < len(PAGES) else []


def read(site, **settings):
    return {"use": "read_http", "url": site.url} | settings


def by_link(call):
    number = int(call.query.get("p", 0))
    following = f"?p={number + 1}" if number < 2 else None
    links = {"Link": f'</?p=0>; rel="first", <{following}>; rel="next"'} if following else {}
    return Reply({"data": page(number), "next": following}, headers=links)


def by_token(call):
    number = int((call.json["after"] if call.body else call.query.get("after")) or 0)
    return {"data": page(number), "next": str(number + 1) if number < 2 else ""}


@pytest.mark.parametrize(
    ("answer", "settings"),
    [
        (by_link, {"paging": {"next_url": "next"}}),
        (by_link, {"paging": {"link_header": True}}),
        (by_link, {"paging": "link_header"}),
        (by_token, {"paging": {"token": "next", "param": "after"}}),
        (by_token, {"paging": {"token": "next"}, "json": {"after": "{{ token }}"}}),
        (lambda call: {"data": page(int(call.query["page"]) - 1)}, {"paging": {"page": "page"}}),
        (
            lambda call: {"data": PAGES[int(call.path[1:])], "more": call.path != "/2"},
            {"paging": {"page": True, "first_page": 0, "more": "more"}, "path": "/{{ page }}"},
        ),
        (lambda call: {"data": page((int(call.query["skip"]) + 1) // 2)}, {"paging": {"offset": "skip"}}),
    ],
)
def test_paging_styles(deck, serve, answer, settings):
    site = serve(answer)
    step = read(site, records="data", **settings)
    step["url"] += step.pop("path", "")
    assert [row["id"] for row in deck.output(step)] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("paging", [{"next_url": "next"}, {"token": "next", "param": "t"}, {"page": "page"}])
def test_a_paging_loop_fails(deck, serve, paging):
    site = serve(lambda call: {"data": [{"id": 1}], "next": "/again", "served": len(site.calls)})
    assert "loop" in deck.run(read(site, records="data", paging=paging), status="failed").error
    assert len(site.calls) == 2


@pytest.mark.parametrize(
    ("answer", "paging", "offered"),
    [
        (by_link, None, "{link_header: true}"),
        (by_token, None, "{token: 'next', param"),
        (
            lambda call: {"data": page(0), "links": {"next": "/2"}},
            {"next_url": "next"},
            "{next_url: 'links.next'}",
        ),
        (lambda call: {"data": page(0), "meta": {"hasMore": True}}, None, "more: 'meta.hasMore'"),
        (lambda call: {"data": page(0), "page": 1, "total_pages": 4}, None, "{page: "),
        (lambda call: {"data": page(0), "meta": {"totalCount": 5}}, None, "{offset: "),
    ],
)
def test_a_first_page_does_not_pass_for_all(deck, serve, answer, paging, offered):
    step = read(serve(answer), records="data")
    assert offered in deck.run(step | {"paging": paging}, status="failed").hint
    assert len(deck.output(step | {"paging": "one_page"})) == 2


@pytest.mark.parametrize(
    ("answer", "first"),
    [
        (page, 0),
        (lambda number: page(max(number, 1) - 1), 1),
        (lambda number: page(number - 1) if number else Reply({}, 400), 1),
    ],
)
def test_the_first_page_is_found_once(deck, serve, answer, first):
    site = serve(lambda call: answer(int(call.query["page"])))
    assert sorted(row["id"] for row in deck.output(read(site, paging="page"))) == [1, 2, 3, 4, 5]
    site.calls.clear()
    deck.run()
    assert [int(call.query["page"]) - first for call in site.calls] == [0, 1, 2, 3]


def test_a_key_in_the_query_follows_to_the_next_page(deck, serve):
    set_secret(deck.workspace, "vendor", "key-12345")
    site = serve(by_link)
    run = deck.run(
        read(site, records="data", paging={"next_url": "next"}, params={"k": "{{ secret.vendor }}"})
    )
    assert [call.query["k"] for call in site.calls] == ["key-12345"] * 3
    assert "key-12345" not in str(deck.log(run))


def slow_down_once(loggers, clock):
    loggers.add("A", *every(HOUR, clock.now() - 4 * HOUR, clock.now()))
    loggers.page = 1
    loggers.interfere = lambda call: len(loggers.site.calls) == 3 and Reply({}, 429, {"Retry-After": "120"})


def test_a_wait_is_shown_and_the_run_resumes_at_that_page(deck, loggers, clock):
    slow_down_once(loggers, clock)
    began, run = clock.now(), deck.run(loggers.step(), SQL)
    assert any("Waiting 2m" in line for line in deck.log(run)) and clock.now() - began >= 2 * MINUTE
    assert [call.query.get("skip") for call in loggers.site.calls] == [None, "1", "2", "2", "3", "4"]
    assert stored(deck) == loggers.readings


def test_a_run_can_be_stopped_in_a_wait(deck, loggers, clock):
    slow_down_once(loggers, clock)
    stop = threading.Event()
    clock.sleep = lambda seconds: stop.set()
    deck.apply(loggers.step(), SQL)
    run = start_run(deck.workspace, "test")
    execute_queued(deck.workspace, stop=stop)
    assert (get_run(deck.workspace, run.id).status, len(loggers.site.calls), positions(deck)) == (
        "stopped",
        3,
        {},
    )


@pytest.mark.parametrize("renewal_helps", [True, False])
def test_a_token_that_expires_is_renewed_once(deck, loggers, serve, clock, renewal_helps):
    set_secret(deck.workspace, "vendor", "password-123")
    issuer = serve(lambda call: {"session": {"key": f"token-{len(issuer.calls)}"}})
    loggers.add("A", *every(HOUR, clock.now() - 4 * HOUR, clock.now()))
    loggers.page = 1

    def expire(call):
        valid = "token-1" if len(loggers.site.calls) <= 2 else "token-2" if renewal_helps else None
        return call.headers["x-session"] != valid and Reply({"refused": call.headers["x-session"]}, 401)

    loggers.interfere = expire
    login = {
        "url": issuer.url,
        "json": {"password": "{{ secret.vendor }}"},
        "token": "session.key",
        "header": "X-Session",
    }
    run = deck.run(loggers.step(auth={"login": login}), SQL, status=None)
    assert len(issuer.calls) == 2
    if renewal_helps:
        assert (run.status, run.new, len(loggers.site.calls)) == ("succeeded", 5, 6)
    else:
        assert "secret vendor" in run.error and run.cause == "secret:vendor" and "token-2" not in run.error


@pytest.mark.parametrize("settings", [{}, {"records": "data"}])
@pytest.mark.parametrize(
    "body",
    [
        b"<!DOCTYPE html><html><body>Please log in</body></html>",
        b"Please log in",
        b'{"data": [{"Please log in',
    ],
)
def test_an_answer_that_is_not_data_fails_and_is_quoted(deck, serve, body, settings):
    site = serve(lambda call: Reply(body))
    assert "Please log in" in deck.run(read(site, **settings), status="failed").error


def test_an_error_in_place_of_the_records_fails_and_is_quoted(deck, serve):
    site = serve(lambda call: {"error": "quota used up"})
    assert "quota used up" in deck.run(read(site, records="data"), status="failed").error


def test_a_timeout_fails(deck, serve):
    release = threading.Event()
    site = serve(lambda call: release.wait(10))
    assert "timed out" in deck.run(read(site, request_timeout="0.05s", retries=0), status="failed").error
    release.set()


def test_no_content_and_an_empty_list_are_no_rows(deck, serve):
    site = serve(in_turn(Reply(b"", 204), {"data": []}))
    assert deck.run(read(site, records="data", time="at"), SQL).new == deck.run().new == 0


@pytest.mark.parametrize(
    "body",
    [
        b"at;value\n2026-06-15 10:00;1,5\n",
        b"<log><r><at>2026-06-15T10:00</at><value>1.5</value></r></log>",
        b'{"at": "2026-06-15T10:00", "value": 1.5}\n{"at": "2026-06-15T10:00", "value": 1.5}\n',
    ],
)
def test_other_formats(deck, serve, body):
    rows = deck.output(read(serve(lambda call: Reply(body)), time="at"))
    assert rows[0] == {"at": datetime(2026, 6, 15, 10, tzinfo=UTC), "value": 1.5}


@pytest.mark.parametrize(
    ("settings", "since"),
    [
        ({}, "2026-06-08T12:00:00Z"),
        ({"window_format": "unix", "start": "1h"}, "1781521200"),
        ({"window_format": "unix_ms", "start": "1h"}, "1781521200000"),
        ({"window_format": "%d.%m.%Y %H:%M", "timezone": "Europe/Berlin", "start": "1h"}, "15.06.2026 13:00"),
        ({"start": "2026-06-01", "timezone": "+02:00"}, "2026-05-31T22:00:00Z"),
        ({"window_format": "%H:%M", "timezone": "Europe/Berlin", "start": "2025-10-26T01:30Z"}, "01:30"),
    ],
)
def test_how_a_window_is_written(deck, serve, settings, since):
    site = serve(lambda call: [])
    deck.run(read(site, params={"from": "{{ since }}"}, time="at", **settings))
    assert [call.query["from"] for call in site.calls] == [since]


def test_many_small_answers_keep_their_own_device_and_origin_and_fail_alone(deck, serve):
    def answer(call):
        number = int(call.path[1:])
        return [
            {"at": "2026-06-15T10:00Z", "sensor": f"s{min(number, 38)}", "value": number},
            {"at": "never"},
        ]

    site = serve(answer)
    step = read(site, url=site.url + "/{{ item }}", for_each=list(range(40)), time="at", series="sensor")
    run = deck.run(step, max_rejects=1, status="failed")
    assert "39 failed, of 40. Both 38 and 39 have a series s38" in run.error
    assert [(row["item"], row["value"]) for row in deck.rows(run)] == [(n, n) for n in range(39)]
    assert trace_row(deck.workspace, run.id, "read_http", 20)[0].origin == f"{site.url}/19, record 1"


def test_each_device_is_asked_from_its_own_position_and_one_failure_spares_the_rest(deck, loggers, clock):
    now = clock.now()
    loggers.add("A", now - 3 * DAY), loggers.add("B", now - 2 * HOUR), loggers.add("C", now)
    step = loggers.step(for_each={"sensor": ["A", "B", "C"]}, series=[])
    step["params"]["sensor"] = "{{ sensor }}"
    loggers.interfere = lambda call: call.query["sensor"] == "B" and Reply({"error": "unknown"}, 404)
    assert "B failed, of 3" in deck.run(step, SQL, status="failed").error
    assert positions(deck) == {"A": now - 3 * DAY, "C": now}
    loggers.interfere = lambda call: None
    loggers.asked()
    deck.run()
    assert loggers.asked() == [now - 3 * DAY - 5 * MINUTE, now - 7 * DAY, now - 5 * MINUTE]
    backfill(deck, now - DAY, now, "B")
    assert len(loggers.asked()) == 1


@pytest.mark.parametrize("status", [401, 403, 500])
def test_devices_that_keep_failing_never_keep_the_others_from_their_turn(deck, serve, status):
    set_secret(deck.workspace, "vendor", "key-12345")
    site = serve(lambda call: Reply({}, status) if call.path < "/5" else [{"at": "2026-06-15T10:00Z"}])
    step = read(site, url=site.url + "/{{ item }}?from={{ since }}", for_each=list(range(7)), time="at")
    deck.apply(step | {"auth": {"bearer": "{{ secret.vendor }}"}, "retries": 0}, SQL)
    for _ in range(2):
        deck.run(status="failed")
    assert positions(deck).keys() == {"5", "6"}


def test_a_device_that_gives_no_answer_stops_only_itself(deck, serve):
    release = threading.Event()
    site = serve(lambda call: release.wait(10) if call.path == "/A" else [{"at": "2026-06-15T10:00Z"}])
    step = read(site, url=site.url + "/{{ item }}?from={{ since }}", for_each=["A", "B"], time="at")
    run = deck.run(step | {"request_timeout": "0.5s", "retries": 0}, SQL, status="failed")
    release.set()
    assert run.new == 1 and "A failed, of 2" in run.error


def test_a_server_that_is_down_is_not_asked_about_every_device(deck):
    url = f"http://127.0.0.1:{free_port()}/{{{{ item }}}}"
    run = deck.run(
        {"use": "read_http", "url": url, "for_each": list(range(50)), "retries": 0}, status="failed"
    )
    assert "of 50, so 47 more were not asked" in run.error


def test_devices_from_a_request_become_the_series(deck, serve):
    devices = {"devices": [{"id": "007", "battery": 3}, {"id": "A 1", "battery": 2}]}
    site = serve(lambda call: devices if call.path == "/" else [{"at": "2026-06-15T10:00", "channel": "t"}])
    step = read(site, url=site.url + "/{{ id }}", for_each={"url": site.url, "records": "devices"}, time="at")
    assert deck.run(step, SQL).new == 2
    assert positions(deck).keys() == {"007", "A 1"}
    assert (
        "series: [id, channel]"
        in deck.run(step | {"series": "channel"}, name="merging", status="failed").hint
    )


def test_addresses_written_in_for_each_are_named_by_the_pipeline(deck, serve):
    sites = [serve(lambda call: [{"n": 1}]) for _ in range(2)]
    step = {
        "use": "read_http",
        "url": "{{ item }}",
        "for_each": [site.url for site in sites],
        "auth": {"bearer": "abcd1234"},
    }
    assert deck.run(step).new == 2
    assert [site.calls[0].headers["authorization"] for site in sites] == ["Bearer abcd1234"] * 2


def test_a_replacement_that_fails_midway_leaves_the_old_table(deck, serve):
    site = serve(in_turn({"data": page(0)}, {"data": []}, {"data": page(1)}, Reply({}, 404)))
    deck.run(read(site, records="data", paging={"page": "page", "first_page": 1}), SQL | {"mode": "replace"})
    deck.run(status="failed")
    assert deck.sql("select id from readings") == [(1,), (2,)]


def test_the_later_of_two_rows_with_one_key_wins(deck, serve):
    site = serve(lambda call: [{"at": "2026-06-15T10:00", "value": value} for value in (1.5, 2.5)])
    deck.run(read(site, time="at"), SQL)
    assert deck.sql("select value from readings") == [(2.5,)]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"params": {"from": "{{ since }}"}}, "needs `time`"),
        ({"params": {"from": "{{ sinse }}"}, "time": "at"}, "Did you mean since"),
        ({"cursor": "id"}, "give both"),
        ({"max_rows": 10}, "splits a window"),
        ({"paging": {"token": "next"}}, "where the token goes"),
        ({"paging": {"next_url": "a["}}, "JMESPath"),
        ({"for_each": ["a"]}, "must use a value"),
        ({"start": "yesterday"}, "write a duration"),
        ({"slice": "0s"}, "a second or more"),
    ],
)
def test_settings_that_cannot_work_are_refused_on_saving(deck, settings, said):
    with pytest.raises(RequestError) as refusal:
        deck.apply({"use": "read_http", "url": "https://example.org"} | settings)
    assert said in f"{refusal.value.message} {refusal.value.hint}"


def test_a_window_cannot_feed_a_replacement(deck, loggers):
    with pytest.raises(RequestError):
        deck.apply(loggers.step(), SQL | {"mode": "replace"})


def test_an_old_reading_that_the_source_offers_unasked_is_loaded(deck, serve):
    site = serve(in_turn([{"at": "2026-06-15T10:00Z"}], [{"at": "2026-05-01T10:00Z"}]))
    assert [deck.run(read(site, params={"from": "{{ since }}"}, time="at"), SQL).new, deck.run().new] == [
        1,
        1,
    ]


def test_the_ids_of_readings_are_not_taken_for_the_id_of_their_device(deck, serve):
    site = serve(lambda call: [{"id": number, "at": f"2026-06-15T10:0{number}Z"} for number in range(3)])
    step = read(site, params={"device": "{{ id }}"}, for_each={"id": ["A"]}, time="at")
    assert "id of their own" in deck.run(step, status="failed").error


def test_a_cursor_of_changes_begins_at_start(deck, serve):
    site = serve(lambda call: [])
    deck.run(read(site, params={"after": "{{ cursor }}"}, cursor="updated_at", start="1d"))
    assert site.calls[0].query["after"] == "2026-06-14T12:00:00Z"


def test_the_charset_that_the_server_states_is_used(deck, serve):
    reply = Reply(
        "id,town\n1,Łódź\n".encode("iso-8859-2"), headers={"Content-Type": "text/csv; charset=ISO-8859-2"}
    )
    assert deck.output({"use": "read_http", "url": serve(lambda call: reply).url})[0]["town"] == "Łódź"


def test_a_status_can_mean_no_rows_but_not_for_a_page_that_the_source_named(deck, serve):
    site = serve(lambda call: {"data": [{"n": 1}], "next": "/gone"} if call.path == "/a" else Reply({}, 404))
    step = {
        "use": "read_http",
        "url": site.url,
        "records": "data",
        "empty_on": 404,
        "paging": {"next_url": "next"},
    }
    assert deck.run(step).new == 0
    assert "404" in deck.run(step | {"url": site.url + "/a"}, status="failed").error


def test_an_error_beside_no_rows_fails_unless_it_is_accepted(deck, serve):
    site = serve(lambda call: {"data": [], "error": "Invalid API key"})
    step = {"use": "read_http", "url": site.url, "records": "data"}
    assert deck.run(step, status="failed").cause == "access:127.0.0.1"
    deck.run(step | {"accept": "contains(error, 'key')"})
    assert "accept" in deck.run(step | {"accept": "length(rows)"}, status="failed").hint
