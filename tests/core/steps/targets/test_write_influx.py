"""`write_influx` against InfluxDB 1.6, and against stand-ins that answer as the manuals of 2 and 3 say."""

import gzip
import json
from uuid import uuid4

import pytest

from console.demo.loopback import Reply
from core.pipelines.problems import InvalidPipeline
from tests.support.cli import cli  # noqa: F401
from tests.support.field_servers import PASSWORD, USER

READ = {"use": "read_files", "path": "in.jsonl", "time": "at", "series": "well"}


def load(deck, *rows):
    rows = [{"at": f"2026-06-15T10:{minute:02}:00Z", "well": "A"} | row for minute, row in enumerate(rows)]
    deck.write("in.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    return READ


@pytest.fixture
def target(influx):
    name = f"m {uuid4().hex},x"
    return {
        "use": "write_influx",
        "url": influx.url,
        "auth": influx.auth,
        "database": "field",
        "measurement": name,
    }


def points(influx, target):
    return influx.query(f'SELECT * FROM "{target["measurement"]}" GROUP BY *')


def test_text_stays_text_and_times_keep_their_microseconds(deck, influx, target):
    row = {"at": "2026-06-15T10:00:00.000123Z", "well": 'a b,c=d"\\é', "level, m=1": 2, "ok": True}
    deck.run(load(deck, row | {"note": 'x="1"\\\nevil value=1 \\'}), target)

    expected = {"time": row.pop("at"), **row, "note": 'x="1"\\ evil value=1 \\'}
    assert points(influx, target) == [expected]


def test_missing_values_are_left_out_and_whole_numbers_are_floats(deck, influx, target):
    run = deck.run(
        load(deck, {"level": 1, "volts": None}, {"level": None, "volts": 12}, {"level": None}), target
    )
    assert (run.new, run.rejected, run.steps[-1].notes["without_values"]) == (2, 0, 1)

    load(deck, {"level": 1.5, "volts": None}, {"level": None, "volts": 12}, {"level": None})
    deck.run()
    assert [(point["level"], point["volts"]) for point in points(influx, target)] == [(1.5, None), (None, 12)]


def test_only_the_lines_that_the_server_refuses_are_rejects(deck, influx, target):
    deck.run(load(deck, {"state": 1}), target, name="first")
    rows = [{"level": minute, "state": "bad" if minute in (3, 4, 29) else None} for minute in range(40)]
    run = deck.run(load(deck, *rows), target | {"batch": 16})

    rejects = deck.rejected(run, "write_influx")
    assert [row["level"] for row in rejects] == [3, 4, 29]
    assert "field type conflict" in rejects[0]["reason"]
    assert run.new == len(points(influx, target)) == 37


def test_what_no_line_can_hold_is_rejected_before_it_is_sent(deck, influx, target):
    rows = [{"well": "A\\", "n": 1}, {"well": "A\nB", "n": 1}, {"n": 2**60 + 1}, {"n": 1}]
    run = deck.run(load(deck, *rows), target)

    assert (run.new, run.rejected, len(points(influx, target))) == (1, 3, 1)


def test_a_missing_database_fails_a_preview_and_a_run_and_loses_nothing(deck, influx, target):
    name = uuid4().hex
    deck.apply(load(deck, {"level": 1}), target | {"database": name})
    for dry in (True, False):
        run = deck.run(dry=dry, status="failed")
        assert "database not found" in run.error and "create it" in run.hint

    influx.query(f'CREATE DATABASE "{name}"')
    assert deck.run().new == 1


def test_a_connection_is_tested_with_the_database_of_its_steps(deck, cli, influx, target):
    cli("connection", "add", "tsdb", f"influxdb://127.0.0.1:{influx.port}")
    assert cli.json("connection", "test", "tsdb", status=1)["problem"] == "refused_login"
    cli(
        "connection", "edit", "tsdb", f"--set=auth.basic.user={USER}", f"--set=auth.basic.password={PASSWORD}"
    )
    assert "field" in cli("connection", "test", "tsdb").stdout

    step = {"use": "write_influx", "connection": "tsdb", "measurement": target["measurement"]}
    deck.apply(load(deck, {"level": 1}), step | {"database": "absent"})
    assert "database not found" in cli("connection", "test", "tsdb", status=1).output
    deck.run(READ, step | {"database": "field"})
    assert len(points(influx, target)) == 1


@pytest.mark.parametrize(
    ("place", "path", "refusal"),
    [
        (
            {"bucket": "b", "org": "o"},
            "/api/v2/write",
            Reply({"code": "unprocessable entity", "message": "partial write: too high dropped=1"}, 422),
        ),
        (
            {"database": "b"},
            "/write",
            Reply(
                {"error": "parsing failed", "data": [{"line_number": 1, "error_message": "too high"}]}, 400
            ),
        ),
    ],
)
def test_versions_2_and_3_get_a_token_and_batches_that_fit(deck, serve, place, path, refusal):
    stored = set()

    def answer(call):
        lines = gzip.decompress(call.body).decode().splitlines()
        assert (call.path, call.headers["authorization"], call.query["precision"]) == (
            path,
            "Token t0k3n",
            "ns",
        )
        if len(lines) > 2:
            return Reply({"message": "too large"}, 413)
        if any("level=99" in line for line in lines):
            return refusal
        stored.update(lines)
        return Reply(b"", 204)

    url = serve(answer).url.replace(
        "127.0.0.1", "127.1"
    )  # So spelt, it passes for a far server, which gets gzip.
    step = {"use": "write_influx", "url": url, "token": "t0k3n", "measurement": "m", **place}
    run = deck.run(load(deck, {"level": 1}, {"level": 99}, {"level": 3}), step)

    assert stored == {"m,well=A level=1 1781517600000000000", "m,well=A level=3 1781517720000000000"}
    assert [row["level"] for row in deck.rejected(run, "write_influx") if "too high" in row["reason"]] == [99]


def test_a_page_in_place_of_influx_is_a_failure(deck, serve, target):
    run = deck.run(load(deck, {"n": 1}), target | {"url": serve(lambda call: b"<html>").url}, status="failed")

    assert "InfluxDB would not say" in run.error


@pytest.mark.parametrize("wrong", [{"measurement": "#1"}, {"bucket": "b"}, {"database": None}])
def test_wrong_settings_are_refused(deck, wrong):
    step = {"use": "write_influx", "url": "http://localhost:8086", "database": "d", "measurement": "m"}
    with pytest.raises(InvalidPipeline, match=r"cannot start with #|either `database`"):
        deck.apply(READ, step | wrong)


def test_a_stray_column_holds_up_no_other_row(deck, influx, target):
    run = deck.run(load(deck, {"n": 1}, {"n": 2, "time": "up 3 days"}, {"n": 3, "c:\\": 1}), target)

    assert [(point["n"], point["time_"]) for point in points(influx, target)] == [(1, None), (2, "up 3 days")]
    assert [row["n"] for row in deck.rejected(run, "write_influx")] == [3]
