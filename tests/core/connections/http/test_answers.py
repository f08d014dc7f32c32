import gzip
import socketserver
import threading
import time
import zlib
from contextlib import suppress

import pytest

from console.demo.loopback import Reply
from core.connections.http.continuations import next_link, require_end
from core.connections.http.messages import Refused
from core.connections.http.network import Unanswered
from core.connections.http.verdicts import check_read, refuses_read, refuses_write
from core.errors import PipedeckError
from tests.core.connections.http.test_client import ask, waits  # noqa: F401
from tests.support.web import in_turn

TEXT = bytes(range(256)) * 50


@pytest.fixture
def answered(serve, ask):
    """The answer that a server gives with this reply."""
    replies = []
    site = serve(lambda call: replies.pop())

    def answer(reply, **settings):
        replies.append(reply)
        return ask(url=site.url, retries=0, **settings)()

    return answer


def test_a_packed_body_is_whole_or_no_answer(answered):
    for packing, packed in [
        ("gzip", gzip.compress(TEXT[:99]) + gzip.compress(TEXT[99:])),
        ("deflate", zlib.compress(TEXT)),
        ("deflate", zlib.compress(TEXT, wbits=-15)),
    ]:
        assert answered(Reply(packed, headers={"Content-Encoding": packing})).content == TEXT
        with pytest.raises(Unanswered, match="cut short"):
            answered(Reply(packed[:-5], headers={"Content-Encoding": packing}))


def test_headers_that_drip_end_at_the_time_limit(ask):
    def drip(connection, *_):
        with suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            for _ in range(2000):
                connection.sendall(b"x")
                time.sleep(0.005)

    with socketserver.TCPServer(("127.0.0.1", 0), drip) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(Unanswered, match="still unfinished after 1s"):
            ask(url=f"http://127.0.0.1:{server.server_address[1]}", request_timeout="0.1s", retries=0)()


def test_a_403_that_asks_for_a_pause_is_waited_out_and_blames_no_secret(serve, ask, waits):
    spent = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(waits.now().timestamp()) + 90)}
    site = serve(in_turn(Reply({}, 403, {"Retry-After": "60"}), Reply({}, 403, spent)))
    with pytest.raises(Refused) as failure:
        ask(url=site.url, retries=2, auth={"bearer": "{{ secret.vendor }}"})()
    assert (waits.seconds, failure.value.cause) == ([60, 30], "host:127.0.0.1")


def test_only_a_refusal_of_the_request_itself_has_no_cause(answered):
    for status in (400, 401, 403, 404, 408, 422, 425, 429, 500, 522):
        with pytest.raises(Refused) as failure:
            answered(Reply({}, status))
        assert (failure.value.cause is None) == (status in (400, 404, 422))


def test_a_post_may_lead_to_its_result_but_not_to_its_own_new_address(serve, ask):
    places = {"/exec": "/echo?id=1", "/v1/rows": "/v2/rows"}
    site = serve(
        lambda call: Reply({}, 302, {"Location": places[call.path]}) if call.method == "POST" else {}
    )
    assert ask(url=site.url + "/exec", json={})().status == 200
    with pytest.raises(Refused, match="redirects the POST"):
        ask(url=site.url + "/v1/rows", json={})()


def test_a_link_header_is_read_as_its_standard_says(answered):
    for header, target in [
        ('</a;jsessionid=AB?page=2>; rel="next"', "/a;jsessionid=AB?page=2"),
        ('</1>; rel=prev, </2?f=a;b,c>; title="page=2, rel=x"; Rel="last NEXT"', "/2?f=a;b,c"),
        ('</1>; title="; rel=next"; rel=prev', None),
    ]:
        assert next_link(answered(Reply({}, headers={"Link": header}))) == target


def test_the_usual_marks_of_a_next_page_are_known(answered):
    for marks, offer in [
        (
            {"links": [{"rel": "self", "href": "/"}, {"rel": "next", "href": "/2"}]},
            "links[?rel=='next'].href | [0]",
        ),
        ({"numberMatched": 5000}, "offset"),
        ({"exceededTransferLimit": True}, "more: 'exceededTransferLimit'"),
        ({"offset": "itr8/rec9"}, "token: 'offset'"),
        ({"nextRecordsUrl": "/query/2"}, "next_url"),
        ({"data": {"shop": {"orders": {"pageInfo": {"hasNextPage": True}}}}}, "pageInfo.hasNextPage"),
        ({"isLast": False}, "!(isLast)"),
    ]:
        with pytest.raises(PipedeckError) as failure:
            require_end(answered(Reply({"rows": [1, 2]} | marks)), 2)
        assert offer in failure.value.hint
    last = {"rows": [1, 2], "numberMatched": 2, "offset": 10, "links": [{"rel": "self", "href": "/"}]}
    require_end(answered(Reply(last)), 2)


def test_a_refusal_inside_a_success_is_found(answered):
    row = {"status": "error", "error": 2}
    for body, is_refusal in [
        ({"success": False}, True),
        ({"status": "FAILED", "message": "no"}, True),
        ({"errors": True, "items": []}, True),
        ({"items": [{"index": {"status": 201}}, {"index": {"status": 400}}]}, True),
        ({"accepted": 9, "failed": 1}, True),
        ({"inserted": 1, "errorCount": 1}, True),
        ({"accepted": 0}, True),
        ({"data": {"errors": ["bad"]}}, True),
        ({"accepted": 0, "duplicates": 2}, False),
        ({"errors": {"count": 0}}, False),
        ({"data": {"status": "failed", "errors": []}}, False),
        (b"ERROR: quota", True),
        ({"success": True, "error": None, "errors": [], "failed": 0, "code": 0, "status": "ok"}, False),
        ({"id": 7} | row, False),
        (b"OK", False),
    ]:
        assert refuses_write(answered(Reply(body), json=row)) == is_refusal, body


def test_a_devices_own_state_is_no_refusal_to_be_read(answered):
    for body, is_refusal in [
        ({"error": "bad key", "code": 7}, True),
        ({"success": False, "data": [1]}, True),
        ({"data": {"rows": [1]}, "errors": [{"message": "timeout"}]}, True),
        ({"logger": "BH01", "status": "error", "errors": 3, "readings": [1]}, False),
    ]:
        assert refuses_read(answered(Reply(body)), has_rows=True) == is_refusal, body


def test_an_excuse_for_having_no_rows_is_a_refusal(answered):
    for fields, is_refusal in [
        ({"message": "Invalid API key"}, True),
        ({"message": "Rate limit exceeded"}, True),
        ({"meta": {"status": 401}}, True),
        ({"status": {"code": 7, "message": "Forbidden"}}, True),
        ({"message": "No readings yet, try again later"}, False),
        ({"meta": {"status": 200, "error": None, "message": "OK"}}, False),
    ]:
        assert refuses_read(answered(Reply({"data": []} | fields)), has_rows=False) == is_refusal, fields
    assert refuses_read(answered(Reply({"data": []}, 202)), has_rows=False)


def test_a_refusal_that_follows_many_rows_is_quoted(answered):
    with pytest.raises(Refused, match="shard 3 is down"):
        check_read(answered(Reply({"data": [1] * 500, "errors": ["shard 3 is down"]})), None, has_rows=True)
