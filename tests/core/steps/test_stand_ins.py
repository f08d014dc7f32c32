"""Login pages and captchas in words that pipedeck does not know."""

import pytest

from console.demo.loopback import Reply
from core.notify.delivery import deliver_due
from core.operations.monitoring.notices import list_notices
from core.operations.running.rejects import list_rejects

GATE = b"<html><body><a href='/'>Etusivu</a><p>Tunnistaudu jatkaaksesi</p></body></html>"
FORM = b"<html><body><form>Salasana <input type=password name=s></form></body></html>"
OUT = {"use": "write_files", "path": "out.csv", "mode": "replace"}


def numbers(*values):
    return {"use": "rows", "key": "n", "rows": [{"n": n} for n in values]}


def request(site, path="/item/{{ n }}", **settings):
    return {"use": "request", "url": site.url + path, "retries": 0, **settings}


def moved(place):
    return Reply(b"", 302, {"Location": place})


def page(call):
    return f"<html><body><h1>{call.path}</h1></body></html>".encode()


def test_read_http_takes_no_notice_for_a_row(deck, serve):
    answers = [[{"id": 1, "Level (m)": 2}]]
    deck.run({"use": "read_http", "url": serve(lambda call: answers[-1]).url}, OUT)
    for notice in (
        b"<!-- gate -->\n<div><p>Tunnistaudu</p><p>nyt</p></div>",
        b"<script>\nvar a=1,b=2;\nvar c=1,d=2;\n</script>",
        {"viesti": "Tunnistaudu"},
        b"Istunto vanhentui, tunnistaudu",
    ):
        answers.append(notice)
        assert "answered with" in deck.run(status="failed").error
    answers.append([{"level (m)": 3, "other": 1}])
    deck.run()


@pytest.mark.parametrize(
    ("barred", "path", "words"),
    [
        (lambda call: moved("/portti"), "/item/{{ n }}", "the same page as for other requests"),
        (lambda call: moved(f"/portti?paluu={call.path}"), "/item/{{ n }}", "stands before"),
        (lambda call: FORM, "/item/{{ n }}", "the same page as for other requests"),
        (lambda call: GATE, "/item/{{ n }}.csv", "in place of data"),
    ],
)
def test_request_replaces_nothing_when_some_rows_meet_a_gate(deck, serve, barred, path, words):
    def answer(call):
        if call.path == "/portti":
            return GATE
        return b"a,b" if call.path < "/item/4" else barred(call)

    run = deck.run(numbers(1, 2, 3, 4, 5), request(serve(answer), path), OUT, status="failed")
    assert words in run.error
    assert not (deck.folder / "out.csv").exists()


def test_a_row_that_got_a_page_in_place_of_json_is_asked_for_again(deck, serve):
    answers = {"/item/1": {"a": 1}, "/item/2": GATE, "/item/3": {"a": 3}}
    site = serve(lambda call: answers[call.path])
    deck.write("in.csv", "n\n1\n2\n3\n")
    target = {"use": "write_sql", "url": "sqlite:///out.db", "table": "t", "key": "n"}
    deck.run({"use": "read_files", "path": "in.csv"}, request(site), target)
    assert deck.sql("select n from t") == [(1,), (3,)]
    deck.run(status="failed")  # By itself, the page is no answer either.
    answers["/item/4"] = {"a": 4}
    deck.write("in.csv", "n\n1\n2\n3\n4\n")
    deck.run()
    assert deck.sql("select n from t") == [(1,), (3,), (4,)]
    answers["/item/2"] = {"a": 2}
    deck.run()
    assert deck.sql("select body from t where n = 2") == [('{"a": 2}',)]


def test_one_row_in_each_run_is_enough_to_find_a_gate(deck, serve):
    site = serve(lambda call: GATE if call.path == "/portti" else moved("/portti"))
    deck.run(numbers(1), request(site))
    assert "the same page" in deck.run(numbers(2), request(site), status="failed").error
    site = serve(lambda call: FORM if call.path == "/portti" else moved("/portti"))
    assert "a login page" in deck.run(numbers(1), request(site), status="failed").error


def test_addresses_of_one_page_are_answers_and_pages_that_lead_home_are_rejects(deck, serve):
    places = {"/item/a-7": "/product/7", "/item/b-7": "/product/7", "/item/8": "/", "/item/9": "/"}
    site = serve(lambda call: moved(places[call.path]) if call.path in places else page(call))
    run = deck.run(numbers("a-7", "b-7", "8", "9", "10"), request(site), OUT)
    assert [row["n"] for row in deck.rows(run, "request")] == ["a-7", "b-7", "10"]
    assert list_rejects(deck.workspace, "test").total == 2


@pytest.mark.parametrize("is_redirected", [False, True])
def test_write_http_sends_again_what_got_a_page_for_a_receipt(deck, serve, is_redirected):
    pages = [GATE]

    def answer(call):
        return Reply(b"", 303, {"Location": "/x"}) if is_redirected and call.body else pages[-1]

    site = serve(answer)
    assert "web page" in deck.run(numbers(1), {"use": "write_http", "url": site.url}, status="failed").error
    pages.append(b"<html><body>OK</body></html>")
    deck.run()
    deck.run()
    assert [call.json for call in site.calls if call.body] == [{"n": 1}] * 2


def test_a_notice_that_got_a_page_is_not_delivered(deck, serve):
    deck.run(numbers(1), notify={"webhook": serve(lambda call: GATE).url})
    deliver_due(deck.workspace)
    [notice] = list_notices(deck.workspace)
    assert "web page" in notice.error


def test_a_login_page_is_no_broken_image_that_a_replacement_may_leave_out(deck, serve):
    site = serve(lambda call: FORM)
    rows = {"use": "rows", "rows": [{"url": None}, {"url": f"{site.url}/1.png"}]}
    image = {"use": "image", "column": "url", "allow_hosts": ["127.0.0.1"]}
    assert "a login page" in deck.run(rows, image, OUT, status="failed").error
    assert not (deck.folder / "out.csv").exists()
