import threading

import pytest

from console.demo.loopback import Reply
from core.operations.admin.secrets import set_secret
from core.operations.running.rejects import list_rejects
from tests.support.deck import step_of


def numbers(count):
    return {"use": "rows", "rows": [{"n": n} for n in range(count)]}


def request(site, **settings):
    return {"use": "request", "url": site.url + "/{{ n }}", "retries": 0, **settings}


def test_answers_keep_the_rows_order_however_they_arrive(deck, serve):
    last_arrived = threading.Event()

    def answer(call):
        if call.path == "/3":
            last_arrived.set()
        assert last_arrived.wait(20), "the requests were not made at once"
        return call.path.encode()

    found = deck.output(numbers(40), request(serve(answer), parallel=4, into="got"))
    assert [row["got"] for row in found] == [f"/{n}" for n in range(40)]


def test_a_missing_page_is_a_reject_and_a_servers_fault_is_tried_again(deck, serve):
    faults = {"/1": 404, "/2": 500}
    deck.write("a.csv", "n,x\n0,a\n1,a\n2,a\n")
    site = serve(lambda call: Reply(b"ok", faults.get(call.path, 200)))
    assert deck.run({"use": "read_files", "path": "a.csv"}, request(site)).rejected == 2
    faults.clear()
    assert [row["n"] for row in deck.rows(deck.run())] == [2]
    assert [reject.row["n"] for reject in list_rejects(deck.workspace, "test").rejects] == [1]


@pytest.mark.parametrize("source", [{"use": "read_files", "path": "a.csv"}, numbers(3)])
@pytest.mark.parametrize("requests", [1, 2])
def test_a_row_that_is_tried_again_reaches_the_target_once(deck, serve, source, requests):
    faults = {"/1": 500}
    deck.write("a.csv", "n,x\n0,a\n1,a\n2,a\n")
    site = serve(lambda call: Reply(b"ok", faults.get(call.path, 200)))
    steps = [request(site, into=f"got{number}") for number in range(requests)]
    deck.run(source, *steps, {"use": "write_sql", "url": "sqlite:///out.db", "table": "t", "key": "n"})
    faults.clear()
    assert (deck.run().new, deck.run().new) == (1, 0)
    assert deck.sql("select n from t order by n") == [(0,), (1,), (2,)]


def test_a_server_that_is_down_fails_the_run(deck, serve):
    site = serve(lambda call: Reply(b"", 503))
    assert deck.run(numbers(2), request(site), status="failed").cause == "host:127.0.0.1"


def test_a_replacement_loses_no_row_to_a_passing_fault(deck, serve):
    site = serve(lambda call: Reply(b"", 500 if call.path == "/1" else 200))
    deck.run(
        numbers(3), request(site), {"use": "write_files", "path": "a.csv", "mode": "replace"}, status="failed"
    )
    assert not (deck.folder / "a.csv").exists()


def test_a_row_cannot_lead_to_a_private_address_that_the_pipeline_does_not_name(deck, serve):
    site = serve(lambda call: b"private")
    deck.write("a.csv", f"link,n\n{site.url}/x,1\n")
    run = deck.run({"use": "read_files", "path": "a.csv"}, {"use": "request", "url": "{{ link }}"})
    assert (run.rejected, site.calls) == (1, [])


def test_a_dry_run_posts_nothing(deck, serve):
    site = serve(lambda call: b"")
    run = deck.run(numbers(2), request(site, json={"n": "{{ n }}"}), dry=True)
    assert (site.calls, step_of(run, "request").status, len(deck.rows(run))) == ([], "skipped", 2)
    deck.run()
    assert sorted(call.json["n"] for call in site.calls) == [0, 1]


def test_a_missing_id_never_asks_for_the_whole_collection(deck, serve):
    site = serve(lambda call: Reply({}))
    run = deck.run({"use": "rows", "rows": [{"n": 1}, {"n": None}]}, request(site, method="POST"))
    assert (run.rejected, [call.path for call in site.calls]) == (1, ["/1"])


def test_a_secret_in_the_address_does_not_reach_a_target(deck, serve):
    site = serve(lambda call: Reply({}))
    set_secret(deck.workspace, "s", "hunter2")
    step = request(site, url=site.url + "/{{ secret.s }}?k={{ secret.s }}")
    deck.run(numbers(1), step, {"use": "write_files", "path": "out.csv", "mode": "replace"})
    assert f"{site.url}/***?k=***" in (deck.folder / "out.csv").read_text()


@pytest.mark.parametrize("source", [numbers(2), {"use": "read_files", "path": "a.csv"}])
def test_a_row_that_a_server_failed_on_is_sent_once_when_it_recovers(deck, serve, source):
    deck.write("a.csv", "n\n0\n1\n")
    broken = {"/1"}
    site = serve(lambda call: Reply({}, 500 if call.path in broken else 200))
    deck.run(source, request(site, method="POST", idempotent=True))
    for _ in range(2):
        deck.run(status=None)
    broken.clear()
    site.calls.clear()
    deck.run()
    assert [call.path for call in site.calls].count("/1") == 1
    assert list_rejects(deck.workspace, "test").total == 0


def test_a_post_that_may_have_taken_effect_waits_for_a_person(deck, serve):
    deck.write("a.csv", "n,x\n0,a\n1,a\n2,a\n")
    site = serve(lambda call: {"/1": Reply({}, 504), "/2": {"ok": False}}.get(call.path, {}))
    assert (
        deck.run({"use": "read_files", "path": "a.csv"}, request(site, method="POST", retries=3)).rejected
        == 2
    )
    deck.run()
    assert len(site.calls) == 3
