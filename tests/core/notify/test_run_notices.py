from concurrent.futures import ThreadPoolExecutor
from unittest.mock import ANY

import pytest

from core.notify.delivery import deliver_due
from core.notify.outbox import prune
from core.operations.admin.config import set_setting
from core.operations.admin.secrets import set_secret
from core.operations.monitoring.notices import list_notices, undelivered
from core.pipelines.notices import Notices
from core.service.chores import vouch_for_service
from tests.support.mail import hooks, mail  # noqa: F401
from tests.support.runs import present
from tests.support.stores import lapse

LOAD = {"use": "write_sql", "url": "sqlite:///out.db", "table": "t", "key": "n"}


def steps(value="a"):
    return {"use": "rows", "rows": [{"n": 1, "v": value}, {"n": 2, "v": "b"}]}, LOAD


@pytest.mark.parametrize(("when", "counts"), [("always", [2, 0, 1]), ("new_data", [2, 1]), ("never", [])])
def test_mail_follows_when_and_a_row_read_again_is_not_new(deck, workspace, mail, when, counts):
    for value in ("a", "a", "changed"):
        deck.run(*steps(value), name="Süd [dam]", notify={"email": {"to": "ops@example.org", "when": when}})
    deliver_due(workspace)
    assert mail.subjects == [f"[pipedeck] Süd [dam]: run succeeded, {n} new or changed" for n in counts]


def test_the_webhook_gets_the_documented_fields_and_the_users_headers(deck, workspace, hooks):
    set_secret(workspace, "hook", "s3cret-token")
    hook = {"url": hooks.url + "/done", "headers": {"Authorization": "Bearer {{ secret.hook }}"}}
    run = deck.run(*steps(), notify={"webhook": hook})
    deliver_due(workspace)
    [call] = hooks.calls
    assert (call.method, call.path, call.headers["authorization"]) == ("POST", "/done", "Bearer s3cret-token")
    assert call.json == {
        "organizationId": 1,
        "pipelineId": run.pipeline_id,
        "pipelineName": "test",
        "projectId": 0,
        "success": True,
        "newItems": 2,
        "newChecklistOK": 0,
        "newChecklistFail": 0,
        "runId": run.id,
        "text": ANY,
    }


def test_a_failed_run_is_posted_and_a_dry_run_is_not(deck, workspace, hooks):
    deck.run(*steps(), dry=True, notify={"webhook": hooks.url})
    deck.run(
        steps()[0], {"use": "filter", "where": "absent > 1"}, status="failed", notify={"webhook": hooks.url}
    )
    deliver_due(workspace)
    assert [call.json["success"] for call in hooks.calls] == [False]


def test_a_failing_webhook_fails_no_run_and_gets_everything_later_in_order(deck, workspace, hooks, clock):
    set_secret(workspace, "hook", hooks.url + "/T0/hidden-path")
    hooks.status = 503
    runs = [deck.run(*steps(), notify={"webhook": "{{ secret.hook }}"}) for _ in range(3)]
    deliver_due(workspace)
    deliver_due(workspace)
    assert len(hooks.calls) == 1
    assert ["503" in notice.error for notice in undelivered(workspace)] == [True] * 3
    assert "hidden-path" not in repr(list_notices(workspace))

    hooks.status = 204
    clock.advance("1m")
    deliver_due(workspace)
    first, *delivered = hooks.calls
    assert [call.json["runId"] for call in delivered] == [run.id for run in runs]
    assert first.headers["idempotency-key"] == delivered[0].headers["idempotency-key"]
    assert not list_notices(workspace)


def test_one_bad_address_holds_up_no_other(deck, workspace, mail):
    deck.run(*steps(), notify={"email": {"to": ["nobody@example.org", "ops@example.org"]}})
    deliver_due(workspace)
    assert [letter["To"] for letter in mail.letters] == ["ops@example.org"]
    assert [notice.to for notice in undelivered(workspace)] == ["nobody@example.org"]


def test_several_senders_send_each_notice_once(deck, workspace, hooks):
    runs = [deck.run(*steps(), notify={"webhook": hooks.url}) for _ in range(5)]
    with ThreadPoolExecutor(4) as senders:
        list(senders.map(deliver_due, [workspace] * 4))
    deliver_due(workspace)
    assert sorted(call.json["runId"] for call in hooks.calls) == [run.id for run in runs]


def test_pruning_forgets_only_what_was_delivered(deck, workspace, hooks, clock):
    deck.run(*steps(), notify={"webhook": hooks.url, "email": {"to": "ops@example.org"}})
    deliver_due(workspace)
    assert len(list_notices(workspace, delivered=10)) == 2
    clock.advance("90d")
    prune(workspace)
    assert [notice.channel for notice in list_notices(workspace, delivered=10)] == ["mail"]


def test_the_heartbeat_is_called_only_if_it_is_set_and_the_service_keeps_its_lease(workspace, hooks):
    with present(workspace) as node:
        vouch_for_service(workspace)
        set_setting(workspace, "heartbeat.url", hooks.url + "/ping")
        vouch_for_service(workspace)
        lapse(workspace, node.id)
        vouch_for_service(workspace)
    assert [(call.method, call.path) for call in hooks.calls] == [("GET", "/ping")]


def test_addresses_are_read_as_people_paste_them():
    pasted = '"Shift, night" <a@example.org>; b@example.org  c@example.org,'
    for to in (pasted, [pasted], ["Night <a@example.org>", "b@example.org, c@example.org"]):
        assert Notices(email={"to": to}).email.to == ("a@example.org", "b@example.org", "c@example.org")
    with pytest.raises(ValueError, match="not a mail address"):
        Notices(email={"to": "a@example.org\nBcc: b@example.org"})
