"""`read_mqtt` against mosquitto, and `read_inbox` against the API. One test runs a real service, and kills it."""

import gc
import gzip
import json
import socket
import threading
from contextlib import closing
from uuid import uuid4

import pytest

from benchmarks.deployment import until
from benchmarks.pushed import across_kills
from core.operations.admin.backups import back_up, restore
from core.operations.admin.keys import create_key
from core.operations.connections.editing import new_connection, save_connection
from core.operations.connections.listing import get_connection
from core.operations.monitoring.details import get_pipeline
from core.operations.monitoring.problems import list_problems
from core.operations.pipelines import pause_pipeline, resume_pipeline
from core.operations.running.state import clear_state
from core.pipelines.problems import InvalidPipeline
from core.progress.inbox import FAILURE, Arrival, Inbox, PushedMessage
from core.service.inboxes import Inboxes
from tests.support.api import api  # noqa: F401
from tests.support.cli import cli  # noqa: F401
from tests.support.database_servers import free_port
from tests.support.field_servers import PASSWORD, USER, running_mosquitto
from tests.support.runs import execute_queued

WRITE = {"use": "write_sql", "url": "sqlite:///out.db", "table": "readings"}
POSTED = {"use": "read_inbox", "time": "at", "series": "sensor"}


def reading(minute, level, **more):
    return json.dumps({"at": f"2026-06-15T10:{minute:02}:00Z", "level": level, **more})


def problems(workspace):
    return [each.name for each in list_problems(workspace)]


def inbox_of(workspace, step="read_mqtt"):
    return Inbox(workspace.inbox_folder(1) / step, 10**9)


@pytest.fixture
def service(workspace):
    """The part of a service that listens. `turn` also executes what it queues."""

    class Service(Inboxes):
        def turn(self):
            self.tend()
            return execute_queued(workspace)

        def connect(self, topics):
            self.tend()
            until(lambda: inbox_of(workspace).note("session").get("topics") == topics, "subscribing", 20)

        def await_messages(self, count):
            def waiting():
                return len(list(inbox_of(workspace).messages("open.jsonl")))

            until(lambda: waiting() >= count, "the messages", 20)

    with closing(Service(workspace)) as inboxes:
        yield inboxes


@pytest.fixture
def site():
    return uuid4().hex


class TestMqtt:
    def test_messages_start_a_run_and_each_topic_is_a_series(self, deck, service, broker, site, clock):
        deck.apply({"use": "read_mqtt", "url": broker.url, "topic": f"{site}/{{well}}", "time": "at"}, WRITE)
        service.connect([f"{site}/+"])
        assert service.turn() == []

        broker.publish(f"{site}/007", reading(0, 1.5), "{broken", reading(1, 2), '{"status": "online"}')
        broker.publish(f"{site}/b", reading(0, 3, gateways=[{"at": "2026-06-15T11:00:00Z"}]), reading(0, 3))
        service.await_messages(6)
        (run,) = service.turn()

        assert (run.trigger, run.status) == ("push", "succeeded")
        assert deck.sql("select well, level from readings order by 1, 2") == [
            ("007", 1.5),
            ("007", 2),
            ("b", 3),
        ]
        assert [row["(line)"] for row in deck.rejected(run, "read_mqtt")[:1]] == ["{broken"]
        clock.advance("1m")
        assert service.turn() == []
        assert not inbox_of(deck.workspace).has_unread({})

    def test_a_message_cannot_choose_another_series_than_its_topic(self, deck, broker, site):
        deck.run({"use": "read_mqtt", "url": broker.url, "topic": f"{site}/{{well}}", "time": "at"}, WRITE)
        broker.publish(f"{site}/7", reading(0, 1, well=7), reading(1, 2, well="b"))
        broker.publish(f"{site}/c", "at,level,well\n2026-06-15T10:01:00Z,3,b\n")
        deck.run()

        stored = deck.sql("select well, level, message_well from readings order by level")
        assert stored == [("7", 1, None), ("7", 2, "b"), ("c", 3, "b")]

    def test_with_no_service_a_run_takes_what_the_broker_has_queued(self, deck, broker, site):
        deck.run({"use": "read_mqtt", "url": broker.url, "topic": site, "time": "at"}, WRITE)
        broker.publish(site, *(reading(minute, minute) for minute in range(50)))

        assert deck.run().new == 50

    def test_a_retained_message_invents_no_reading(self, deck, service, broker, site, clock):
        broker.publish(f"{site}/old", "19.5", retain=True)
        deck.apply(
            {"use": "read_mqtt", "url": broker.url, "topic": f"{site}/#", "time": "received_at"}, WRITE
        )
        service.connect([f"{site}/#"])
        broker.publish(f"{site}/new", "21.5", "21.5", retain=True)
        service.await_messages(3)
        service.turn()
        service.close()
        clock.advance("1h")
        deck.run()

        assert deck.sql("select topic, value from readings") == [(f"{site}/new", 21.5)] * 2

    def test_a_repeat_of_a_stamped_message_is_known_in_a_later_run(self, deck, service, broker, site):
        deck.apply({"use": "read_mqtt", "url": broker.url, "topic": site, "time": "received_at"}, WRITE)
        service.connect([site])
        inbox, noon = inbox_of(deck.workspace), 1_781_524_800 * 10**6
        inbox.add([PushedMessage(noon, b"1", site, 7)])
        deck.run()
        inbox.add([PushedMessage(noon + number, b"1", site, number, Arrival.REPEATED) for number in (7, 8)])

        assert deck.run().new == 1

    def test_a_preview_takes_nothing_from_the_pipeline(self, deck, broker, site):
        broker.publish(site, reading(0, 1), retain=True)
        run = deck.run({"use": "read_mqtt", "url": broker.url, "topic": site, "time": "at"}, dry=True)

        assert [row["level"] for row in deck.rows(run)] == [1]
        assert not deck.workspace.inbox_folder(1).exists()

    def test_a_broker_that_is_down_fails_runs_and_a_lost_session_is_a_problem(
        self, deck, service, tmp_path, clock
    ):
        port, inbox = free_port(), inbox_of(deck.workspace)
        save_connection(deck.workspace, new_connection(deck.workspace, "broker", f"mqtt://127.0.0.1:{port}"))
        deck.apply({"use": "read_mqtt", "connection": "broker", "topic": "a", "time": "at"}, WRITE)
        with running_mosquitto(tmp_path, port) as first:
            service.connect(["a"])
            first.publish("a", reading(0, 1))
            service.await_messages(1)
        service.close()
        pause_pipeline(deck.workspace, "test")
        service.tend()
        until(lambda: inbox.note(FAILURE), "the failure", 20)
        resume_pipeline(deck.workspace, "test")

        (run,) = service.turn()
        assert run.status == "failed" and "Cannot reach 127.0.0.1" in run.error
        assert deck.sql("select level from readings") == [(1,)]
        assert get_connection(deck.workspace, "broker").state == "failed"

        with running_mosquitto(tmp_path, port):
            until(lambda: not inbox.note(FAILURE), "the new connection", 20)
            clock.advance("1m")
            assert [run.status for run in service.turn()] == ["succeeded"]
        assert problems(deck.workspace) == ["lost session"]
        assert get_connection(deck.workspace, "broker").state == "working"

    def test_a_new_topic_replaces_the_old_one_in_the_session(self, deck, service, broker, site):
        source = {"use": "read_mqtt", "id": "read_mqtt", "url": broker.url, "time": "at"}
        for topic in (f"{site}/a", f"{site}/b"):
            deck.apply(source | {"topic": topic}, WRITE)
            service.connect([topic])
        for name in "ab":
            broker.publish(f"{site}/{name}", reading(0, 1))
        service.await_messages(1)
        service.turn()

        assert deck.sql("select topic from readings") == [(f"{site}/b",)]

    @pytest.mark.filterwarnings("ignore::ResourceWarning")  # paho leaves a failed handshake's socket open.
    def test_a_connection_is_tested_and_used_over_tls(self, deck, service, cli, broker, site):
        def problem(*settings, status=1):
            cli("connection", "edit", "hub", *(f"--set={each}" for each in settings))
            return cli.json("connection", "test", "hub", status=status)["problem"]

        cli("connection", "add", "hub", broker.tls_url)
        assert problem(f"user={USER}", "password=wrong") == "untrusted"
        assert problem(f"ca_file={broker.ca_file}") == "refused_login"
        assert problem(f"password={PASSWORD}", status=0) is None

        deck.apply({"use": "read_mqtt", "connection": "hub", "topic": site, "time": "at"}, WRITE)
        service.connect([site])
        broker.publish(site, reading(0, 1))
        service.await_messages(1)
        assert [run.new for run in service.turn()] == [1]
        assert problem(f"url=mqtts://127.0.0.1:{free_port()}") == "unreachable"
        gc.collect()

    def test_a_broker_that_knows_only_the_older_protocol_is_asked_again(self, cli):
        versions = []

        def answer(server):
            for code in (1, 0):
                with server.accept()[0] as link:
                    versions.append(link.recv(200)[8])
                    link.sendall(bytes([0x20, 2, 0, code]))
                    link.recv(2)

        with socket.create_server(("127.0.0.1", 0)) as server:
            threading.Thread(target=answer, args=(server,), daemon=True).start()
            cli("connection", "add", "old", f"mqtt://127.0.0.1:{server.getsockname()[1]}")
            cli("connection", "test", "old")

        assert versions == [5, 4]

    @pytest.mark.parametrize("wrong", [{"topic": "a/#/b"}, {"topic": "a/x{name}"}, {"url": "http://hub"}])
    def test_wrong_settings_are_refused(self, deck, wrong):
        with pytest.raises(InvalidPipeline, match=r"whole level|mqtt://host"):
            deck.apply({"use": "read_mqtt", "url": "mqtt://hub", "topic": "a"} | wrong)

    def test_every_message_arrives_once_across_a_kill_of_the_service(self, tmp_path):
        assert across_kills(tmp_path, messages=2_000, kills=1) == (2_000, 2_000)


class TestPosts:
    def test_json_and_csv_in_any_mix_give_each_reading_once(self, deck, api, service):
        deck.apply(POSTED, WRITE)
        table = "sensor;at;level\nC;2026-06-15 10:00;4,5\n"
        for body in (
            reading(0, 1, sensor="A"),
            f"[{reading(0, 1, sensor='A')}, {reading(1, 2, sensor='A')}]",
            f'{{"readings": [{reading(0, 3, sensor="B")}]}}',
            "\ufeff" + table,
            gzip.compress(table.replace("C", "D").encode()),
            reading(0, 5, sensor="E") + "\n" + reading(1, 6, sensor="E"),
        ):
            assert api.post("/v1/inbox/test", content=body).status_code == 200

        assert [(run.new, run.rejected) for run in service.turn()] == [(7, 0)]
        assert deck.sql("select sum(level) from readings") == [(26,)]

    def test_forms_and_their_files_give_readings(self, deck, api):
        deck.apply(POSTED, WRITE)
        fields, url = {"sensor": "A&é", "at": "2026-06-15T10:00:00+02:00", "level": "1.5"}, "/v1/inbox/test"
        as_curl = {"content-type": "application/x-www-form-urlencoded"}
        api.post(url, data=fields)
        api.post(url, files={name: (None, value) for name, value in (fields | {"sensor": "B"}).items()})
        api.post(url, files={"log": ("log.csv", "sensor,at,level\nC,2026-06-15 10:00,2\n")})
        api.post(url, content=reading(0, 3, sensor="D=1"), headers=as_curl)

        assert deck.run().rejected == 0
        stored = deck.sql("select sensor, level from readings order by 1")
        assert stored == [("A&é", 1.5), ("B", 1.5), ("C", 2), ("D=1", 3)]

    def test_what_waits_in_the_inbox_is_shown_until_a_run_has_it(self, deck, api, cli, clock):
        deck.apply(POSTED, WRITE)
        began = clock.now()
        for minute in (0, 1):
            api.post("/v1/inbox/test", content=reading(minute, 1, sensor="A"))
            clock.advance("10m")

        assert get_pipeline(deck.workspace, "test").inbox.since == began
        assert "Bytes waiting; the oldest came" in cli("show", "test").stdout
        deck.run()
        assert "waiting" not in cli("show", "test").stdout

    def test_what_is_no_reading_is_a_reject_and_holds_up_nothing(self, deck, api):
        deck.apply(POSTED, WRITE)
        deep = '{"at": 1, "a":' * 99 + "1" + "}" * 99
        for body in ("hello", b"\x00\x01\xff", "7", deep, "a,b\n1,2\n", reading(0, 1, sensor="A")):
            api.post("/v1/inbox/test", content=body)

        run = deck.run()
        assert (run.new, run.rejected) == (1, 5)
        assert deck.run().rejected == 0

    def test_rows_with_no_key_are_not_appended_again_after_state_is_cleared(self, deck, api):
        deck.apply({"use": "read_inbox"}, WRITE | {"mode": "append"})
        api.post("/v1/inbox/test", json=[{"door": "open"}, {"door": "open"}])
        deck.run()
        clear_state(deck.workspace, "test")
        deck.run()

        assert deck.sql("select door from readings") == [("open",)] * 2

    def test_with_a_wrong_setting_the_messages_wait_until_it_is_mended(self, deck, api, service, clock):
        deck.apply(POSTED | {"time": "when"}, WRITE)
        api.post("/v1/inbox/test", content=f"[{','.join(reading(at, 1, sensor='A') for at in range(30))}]")
        assert [run.status for run in service.turn()] == ["failed"]
        assert service.turn() == []

        deck.apply(POSTED, WRITE)
        clock.advance("1m")
        assert [run.new for run in service.turn()] == [30]

    def test_refusals_have_their_status(self, deck, api, workspace):
        deck.apply(POSTED, WRITE)
        deck.apply({"use": "rows", "rows": [{"n": 1}]}, name="other")

        def status(key=api.key, pipeline="test", body="{}"):
            return api.post(f"/v1/inbox/{pipeline}", content=body, headers={"x-api-key": key}).status_code

        assert status("unknown") == 401
        assert status(create_key(workspace, "viewer", "read")) == 403
        assert status(create_key(workspace, "theirs", "run", "other")) == 403
        assert status(create_key(workspace, "ours", "run", "test"), "1") == 200
        assert [status(pipeline="other"), status(pipeline="none"), status(body=" ")] == [404, 404, 400]

    def test_a_full_inbox_refuses_posts_and_is_a_problem_until_it_empties(
        self, deck, api, service, workspace
    ):
        deck.apply(POSTED | {"inbox_size": 50}, WRITE)
        pause_pipeline(workspace, "test")
        posts = [api.post("/v1/inbox/test", content=reading(at, 1, sensor="A")) for at in (0, 1)]

        assert [post.status_code for post in posts] == [200, 503]
        assert service.turn() == []
        assert problems(workspace) == ["inbox full"]

        resume_pipeline(workspace, "test")
        assert [run.new for run in service.turn()] == [1]
        service.turn()
        assert problems(workspace) == []

    def test_a_line_that_a_crash_cut_short_harms_no_other(self, deck, api, workspace):
        deck.apply(POSTED, WRITE)
        api.post("/v1/inbox/test", content=reading(0, 1, sensor="A"))
        with next(workspace.inbox_folder(1).glob("*/*.jsonl")).open("ab") as file:
            file.write(b'\n[[17, "{\\"at')
        api.post("/v1/inbox/test", content=reading(1, 1, sensor="A"))

        assert deck.run().new == 2

    def test_a_restore_keeps_what_was_posted_since_the_backup(self, deck, api, workspace, tmp_path):
        deck.apply(POSTED, WRITE)
        backup = back_up(workspace, tmp_path)
        api.post("/v1/inbox/test", content=reading(0, 1, sensor="A"))
        restore(workspace.home, backup.path)

        assert deck.run().new == 1
