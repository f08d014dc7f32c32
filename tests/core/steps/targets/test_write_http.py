import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from console.demo.loopback import Reply
from core.connections.http.settings import json_content
from core.errors import RequestError
from core.operations.admin.secrets import set_secret
from core.operations.authoring.duplicating import duplicate_pipeline
from core.operations.running.destinations import adopt_destination, forget_destinations
from core.operations.running.rejects import retry_rejects
from core.operations.running.runs import get_run, run_log, start_run
from core.operations.running.state import clear_state, show_state, undo_state
from core.tables.table import Table
from core.targets.platform.batches import Batch
from core.targets.platform.bodies import json_items, whole_items
from core.targets.platform.rows import RequestRows
from core.templates import as_json, render_json
from tests.support.runs import execute_queued
from tests.support.sensors import (  # noqa: F401
    DAY,
    HOUR,
    MINUTE,
    backfill,
    every,
    loggers,
    platform,
    positions,
    resync,
)
from tests.support.web import in_turn


@pytest.fixture
def two_sensors(loggers, clock):
    for sensor in "AB":
        loggers.add(sensor, *every(HOUR, clock.now() - 2 * HOUR, clock.now()))


def rows(*values):
    return {"use": "rows", "rows": list(values)}


def in_store(deck, query):
    return deck.sql(query, deck.workspace.home / "store.db")


def test_each_sensor_is_created_once_and_each_reading_sent_once(deck, loggers, platform, two_sensors):
    first, second = deck.run(loggers.step(), platform.step(batch=2)), deck.run()
    assert (first.new, second.new) == (6, 0)
    assert [len(call.json) for call in platform.site.calls if call.path != "/sensors"] == [2, 2, 1, 1]
    assert platform.held() == loggers.readings
    assert {(one.series, one.id) for one in show_state(deck.workspace, "test").destinations} == {
        ("A", 0),
        ("B", 1),
    }


@pytest.mark.parametrize(("mode", "changed"), [("upsert", 1), ("append", 0)])
def test_a_correction_is_sent_unless_appending(deck, loggers, platform, clock, two_sensors, mode, changed):
    deck.run(loggers.step(), platform.step(mode=mode))
    loggers.add("A", clock.now() - HOUR, value=9.5)
    run = resync(deck)
    assert (run.new, run.changed, len(platform.received)) == (0, changed, 6 + changed)


def test_corrections_are_told_from_new_readings_across_many_batches(deck, loggers, platform, clock):
    times = list(every(MINUTE, clock.now() - 4 * HOUR, clock.now()))
    for sensor in "AB":
        loggers.add(sensor, *times[::2])
    deck.run(loggers.step(), platform.step(batch=3))
    loggers.add("A", *times[1::2])
    loggers.add("B", times[0], times[-1], value=9.5)
    run = resync(deck)
    assert (run.new, run.changed, len(platform.received)) == (120, 2, 2 * 121 + 122)


def test_editing_the_body_resends_only_corrections(deck, loggers, platform, clock, two_sensors):
    deck.run(loggers.step(), platform.step())
    deck.run(
        loggers.step(), platform.step(json={"time": "{{ at }}", "value": "{{ value }}", "of": "{{ sensor }}"})
    )
    loggers.add("A", clock.now(), value=9.5)
    assert deck.run().changed == 1
    assert len(platform.received) == 7


@pytest.mark.parametrize("mode", ["upsert", "append"])
def test_a_reading_that_shares_its_time_with_a_later_one_is_a_reject(deck, serve, mode):
    site = serve(lambda call: {})
    source = rows(*({"at": f"2026-06-15T10:0{max(n, 1)}Z", "value": n} for n in range(4))) | {"time": "at"}
    run = deck.run(source, {"use": "write_http", "url": site.url, "mode": mode})
    assert [call.json["value"] for call in site.calls] == [1, 2, 3]
    assert [row["value"] for row in deck.rejected(run, "write_http")] == [0]


def test_a_retried_reject_gets_back_what_was_masked_in_it(deck, serve):
    set_secret(deck.workspace, "key", "north")
    site = serve(lambda call: Reply({}, 422) if len(site.calls) == 1 else {})
    deck.write("in.csv", "site,n\nnorth dam,1\n")
    step = {"use": "write_http", "url": site.url + "?k={{ secret.key }}", "key": "n", "reject_on": [422]}
    deck.run({"use": "read_files", "path": "in.csv"}, step)
    [stored] = deck.workspace.rejects_folder(1).glob("*/*")
    assert b"north" not in stored.read_bytes()
    retry_rejects(deck.workspace, "test")
    deck.run()
    assert [call.json["site"] for call in site.calls] == ["north dam"] * 2


def test_bodies(deck, serve):
    site = serve(lambda call: {})
    source = rows({"id": 1, "v": "a"}, {"id": 2, "v": "b"}, {"id": 1, "v": "c"})
    target = {"use": "write_http", "url": site.url, "key": "id"}
    deck.run(
        source,
        target,
        target | {"batch": 5, "json": "{{ id }}", "envelope": {"ids": "{{ batch }}"}},
        target | {"batch": 5, "text": "m v={{ v }} {{ id }}"},
    )
    assert [call.body for call in site.calls] == [
        b'{"id":2,"v":"b"}',
        b'{"id":1,"v":"c"}',
        b'{"ids":[2,1]}',
        b"m v=b 2\nm v=c 1",
    ]


def test_rows_without_a_key_need_a_mode(deck, serve):
    target = {"use": "write_http", "url": serve(lambda call: {}).url}
    with pytest.raises(RequestError, match="no key"):
        deck.apply(rows({"v": 1}), target)
    assert deck.run(rows({"v": 1}, {"v": 1}), target | {"mode": "append"}).new == 2


def test_a_location_header_can_be_the_destination(deck, serve):
    site = serve(lambda call: Reply({}, 201, {"Location": "/streams/7"}))
    destination = {
        "create": {"url": site.url + "/streams", "json": {"name": "{{ series }}"}},
        "per": "channel",
    }
    target = {"use": "write_http", "url": "{{ destination }}/points", "destination": destination, "key": "n"}
    deck.run(rows({"channel": "temp", "n": 1}), target | {"headers": {"X-Team": "dam"}})
    assert [(call.path, call.headers["x-team"]) for call in site.calls] == [
        ("/streams", "dam"),
        ("/streams/7/points", "dam"),
    ]


def test_an_unconfirmed_request_is_repeated_as_it_was_and_holds_no_secret(
    deck, loggers, platform, clock, two_sensors
):
    set_secret(deck.workspace, "platform", "body-key-123")
    body = {"time": "{{ at }}", "value": "{{ value }}", "key": "{{ secret.platform }}"}
    platform.interfere = lambda call: call.path != "/sensors" and Reply({}, 504)
    deck.run(loggers.step(), platform.step(json=body, retries=0), status="failed")
    lost = platform.site.calls[-1]
    assert "body-key-123" not in str(
        Batch.load(json.loads(in_store(deck, "select batch from saved_batch")[0][0]))
    )

    platform.interfere, platform.site.calls[:] = (lambda call: None), []
    loggers.add("A", clock.now() - MINUTE)
    assert deck.run().new == 7
    assert platform.site.calls[0] == lost
    assert len(platform.received) == 7


def test_a_request_that_can_never_succeed_does_not_outlive_its_cause(
    deck, loggers, platform, clock, two_sensors
):
    loggers.add("A", clock.now() - MINUTE, value=-500.0)
    platform.interfere = lambda call: b"-500" in call.body and Reply({"error": "out of range"}, 422)
    assert "out of range" in deck.run(loggers.step(), platform.step(), status="failed").error
    deck.run(loggers.step(), {"use": "filter", "where": "value > 0"}, platform.step())
    assert len(platform.received) == 6


def test_refused_rows_can_become_rejects(deck, loggers, platform, clock, two_sensors):
    loggers.add("A", clock.now() - MINUTE, value=-500.0)
    platform.interfere = lambda call: b"-500" in call.body and Reply({"error": "out of range"}, 422)
    run = deck.run(loggers.step(), platform.step(batch=None, reject_on=[422]))
    assert (run.new, run.rejected) == (6, 1)


def test_a_login_page_is_no_delivery(deck, serve):
    site = serve(lambda call: Reply(b"<html><body>Please sign in</body></html>"))
    run = deck.run(rows({"id": 1}), {"use": "write_http", "url": site.url, "key": "id"}, status="failed")
    assert "Please sign in" in run.error and run.new == 0


def test_a_duplicate_with_another_platform_starts_afresh(deck, loggers, platform, serve, two_sensors):
    deck.run(loggers.step(), platform.step())
    duplicate_pipeline(deck.workspace, "test", "other", 7 * DAY)
    other = type(platform)(serve)
    deck.run(loggers.step(), other.step(), name="other")
    assert other.held() == loggers.readings


def test_duplicates_that_run_at_once_take_turns(deck, loggers, platform, clock, two_sensors):
    workspace, inside, waiting = deck.workspace, threading.Event(), threading.Event()
    deck.apply(loggers.step(), platform.step())
    duplicate_pipeline(workspace, "test", "daily", 7 * DAY)
    platform.interfere = lambda call: inside.set() or not waiting.wait(20)
    clock.sleep = lambda seconds: waiting.set()
    with ThreadPoolExecutor(1) as pool:
        first = start_run(workspace, "test")
        running = pool.submit(execute_queued, workspace)
        assert inside.wait(20)
        second = deck.run(name="daily")
        running.result()
    assert any(f"waiting for run {first.id}" in line.message for line in run_log(workspace, second.id)[0])
    assert (get_run(workspace, first.id).new, second.new, len(platform.sensors)) == (6, 0, 2)


def test_a_wrong_id_setting_creates_no_sensor_twice(deck, loggers, platform, two_sensors):
    platform.interfere = lambda call: call.path == "/sensors" and platform._take(call)  # It ignores the key.
    wrong = platform.step()
    wrong["destination"]["id"] = "sensor_id"
    for _ in range(2):
        assert '{"id": 0}' in deck.run(loggers.step(), wrong, status="failed").error
    assert [one.id for one in show_state(deck.workspace, "test").destinations] == [None]
    deck.run(loggers.step(), platform.step())
    assert sorted(platform.sensors) == ["A", "B"] and platform.held() == loggers.readings


def test_a_new_key_or_an_edited_create_request_keeps_the_destinations(
    deck, loggers, platform, clock, two_sensors
):
    step = platform.step()
    for key in ("first-key-123", "second-key-456"):
        step["params"] = step["destination"]["create"]["params"] = {"api_key": key}
        deck.run(loggers.step(), step)
    step["destination"]["create"]["json"]["unit"] = "kPa"
    assert "keeps its destinations" in deck.apply(loggers.step(), step).notes[0]
    loggers.add("C", clock.now())
    deck.run()
    assert (sorted(platform.sensors), len(platform.received)) == (["A", "B", "C"], 7)


def test_an_edited_duplicate_gets_destinations_of_its_own_once_they_are_forgotten(
    deck, loggers, platform, two_sensors
):
    step = platform.step()
    deck.run(loggers.step(), step)
    duplicate_pipeline(deck.workspace, "test", "copy", 7 * DAY)
    step["destination"]["create"]["json"]["project"] = 2
    assert deck.run(loggers.step(), step, name="copy").new == 0
    forget_destinations(deck.workspace, "copy")
    clear_state(deck.workspace, "copy")
    assert (deck.run(name="copy").new, deck.run().new, len(platform.sensors)) == (6, 0, 4)


@pytest.mark.parametrize(("name", "column"), [("{{ sensor }}", "sensor"), ("{{ series }}", "COLUMN")])
def test_rows_with_no_series_are_not_all_sent_to_one_destination(deck, platform, name, column):
    source = rows(*({"sensor": sensor, "at": "2026-06-15T10:00Z", "value": 1} for sensor in "AB"))
    step = platform.step(key=["sensor", "at"])
    step["destination"]["create"]["json"]["name"] = name
    assert f"per: [{column}]" in deck.run(source, step, status="failed").hint
    step["destination"]["per"] = "sensor"
    deck.run(source, step)
    assert platform.sensors == ["A", "B"]


def test_a_mended_file_sends_only_its_correction_however_old(deck, platform, clock):
    lines = "at,value\n2026-06-14 10:00,1.5\n2026-06-14 11:00,{}\n"
    deck.write("A.csv", lines.format(2.5))
    deck.run({"use": "read_files", "path": "{sensor}.csv", "time": "at"}, platform.step())
    clock.advance(30 * DAY)
    deck.run()
    deck.write("A.csv", lines.format(2.75))
    run = deck.run()
    assert (run.new, run.changed, len(platform.received)) == (0, 1, 3)


def test_a_body_for_many_rows_is_what_it_would_be_for_each():
    table = pa.table(
        {
            "n": [20.0, 1e-7, float("nan"), 1.7e12],
            "i": [1, -2, None, 2**62],
            'é"': ['a\n"b\0', "ü{{ secret.x }}", "", None],
            "at": [datetime(2026, 6, 15, tzinfo=UTC), datetime(1969, 1, 2, 3, 4, 5, 600, UTC), None, None],
            "day": [date(2026, 6, 15), None, None, None],
            "exact": [Decimal("1.50"), Decimal(2), None, None],
            "ok": [True, False, None, None],
            "nested": [{"b": [1.0], "a": None}, None, None, None],
            "kind": pa.array(["x", "x", None, None]).dictionary_encode(),
            "none": [None] * 4,
        }
    )
    each = [f"{{{{ {name} }}}}" for name in table.column_names]
    template = {"alone": each, "within": '"' + " ".join(each), "fixed": [None, 1.5, {}, "é"]}
    given, records = RequestRows(Table(table, pa.arange(0, 4)), {}), table.to_pylist()
    expected = [json_content(render_json(template, record.get))[1].decode() for record in records]
    assert json_items(template, given).to_pylist() == expected
    assert whole_items(given).to_pylist() == [json_content(as_json(row))[1].decode() for row in records]


def test_a_form_is_sent_for_each_row(deck, serve):
    site = serve(lambda call: {})
    deck.run(
        rows({"id": 1}, {"id": 2}),
        {"use": "write_http", "url": site.url, "key": "id", "form": {"n": "{{ id }}"}},
    )
    assert (deck.run().new, [call.body for call in site.calls]) == (0, [b"n=1", b"n=2"])


def test_a_row_that_a_text_body_cannot_hold_is_a_reject(deck, serve):
    site = serve(lambda call: {})
    source = rows({"id": 1, "v": "a"}, {"id": 2, "v": None}, {"id": 3, "v": "b\nm v=9"})
    run = deck.run(
        source, {"use": "write_http", "url": site.url, "key": "id", "batch": 5, "text": "m v={{ v }}"}
    )
    assert (run.rejected, [call.body for call in site.calls]) == (2, [b"m v=a"])


def test_a_refusal_in_a_good_answer_is_no_delivery(deck, serve):
    site = serve(in_turn({"success": False, "error": "quota exceeded"}, {"stored": 0}, {"stored": 1}))
    target = {"use": "write_http", "url": site.url, "key": "id"}
    assert deck.run(rows({"id": 1}), target, status="failed").cause == "host:127.0.0.1"
    assert deck.run(rows({"id": 1}), target | {"accept": "stored > `0`"}, status="failed").cause is None
    assert deck.run().new == 1
    assert len({call.headers["idempotency-key"] for call in site.calls}) == 3


def test_the_rows_that_a_batchs_answer_took_are_not_sent_again(deck, serve):
    site = serve(lambda call: Reply([{"status": 400 if row["id"] == 2 else 201} for row in call.json], 207))
    source, target = (
        rows({"id": 1}, {"id": 2}, {"id": 3}),
        {"use": "write_http", "url": site.url, "key": "id", "batch": 5},
    )
    assert "refused 1 of 3" in deck.run(source, target, status="failed").error
    assert deck.run(source, target | {"reject_on": 207}).rejected == 1
    assert site.calls[1].json == [{"id": 2}]


@pytest.mark.parametrize(
    ("settings", "calls"),
    [({}, 1), ({"method": "GET"}, 1), ({"method": "PUT"}, 2), ({"idempotent": True}, 2)],
)
def test_a_request_that_may_have_arrived_is_retried_only_if_that_is_harmless(deck, serve, settings, calls):
    site = serve(in_turn(Reply({}, 504), {}))
    run = deck.run(
        rows({"id": 1}), {"use": "write_http", "url": site.url, "key": "id"} | settings, status=None
    )
    assert (len(site.calls), run.cause) == (calls, "host:127.0.0.1" if calls == 1 else None)


@pytest.mark.parametrize(
    ("result", "status"), [({"result": "success"}, "succeeded"), (b"<html>Back soon", "failed")]
)
def test_a_redirect_is_a_delivery_only_if_it_leads_to_a_receipt(deck, serve, result, status):
    site = serve(lambda call: Reply({}, 302, {"Location": "/echo"}) if call.method == "POST" else result)
    deck.run(rows({"id": 1}), {"use": "write_http", "url": site.url + "/exec", "key": "id"}, status=status)


def lose_the_answer_about(platform, series, is_made):
    """The platform keeps no keys, and its gateway times out once."""

    def answer(call):
        if call.method == "GET":
            return {"items": [{"id": number, "name": name} for number, name in enumerate(platform.sensors)]}
        if call.path == "/sensors" and call.json["name"] == series and not lost:
            lost.append(is_made and platform._take(call))
            return Reply({}, 504)
        return platform._take(call) or Reply({})

    lost, platform.interfere = [], answer


@pytest.mark.parametrize("is_made", [True, False])
def test_a_person_settles_whether_a_sensor_was_created(deck, loggers, platform, two_sensors, is_made):
    lose_the_answer_about(platform, "A", is_made)
    deck.run(loggers.step(), platform.step(idempotent=None), status="failed")
    assert "destination adopt test A ID" in deck.run(status="failed").hint
    assert {sensor for sensor, _ in platform.held()} == {"B"}
    if is_made:
        adopt_destination(deck.workspace, "test", "A", "99")
        undo_state(deck.workspace, "test")
        deck.run(status="failed")
        adopt_destination(deck.workspace, "test", "A", str(platform.sensors.index("A")))
    else:
        forget_destinations(deck.workspace, "test", "A")
    deck.run()
    assert (sorted(platform.sensors), len(platform.received)) == (["A", "B"], 6)


@pytest.mark.parametrize("find", [{}, {"id": "items[?name=='{{ series }}'].id"}])
@pytest.mark.parametrize("is_made", [True, False])
def test_find_settles_it_and_adopts_what_was_there(deck, loggers, platform, two_sensors, find, is_made):
    platform.sensors += ["A1", "B"]
    lose_the_answer_about(platform, "A", is_made)
    step = platform.step(idempotent=None)
    step["destination"]["find"] = {"url": platform.site.url + "/sensors"} | find
    deck.run(loggers.step(), step, status="failed")
    deck.run()
    assert (platform.sensors, platform.held()) == (["A1", "B", "A"], loggers.readings)


def test_a_sensor_can_be_adopted_before_the_first_run(deck, loggers, platform, two_sensors):
    platform.sensors.append("B")
    deck.apply(loggers.step(), platform.step())
    adopt_destination(deck.workspace, "test", "B", "0")
    deck.run()
    assert (platform.sensors, platform.held()) == (["B", "A"], loggers.readings)
