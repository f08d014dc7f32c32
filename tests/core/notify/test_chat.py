import pytest

from console.demo.loopback import Reply
from core.notify.delivery import deliver_due
from core.operations.monitoring.notices import undelivered


def notify(deck, url):
    deck.run({"use": "rows", "rows": [{"n": 1}]}, name="<!channel>", notify={"webhook": url})
    deliver_due(deck.workspace)


@pytest.mark.parametrize(
    ("path", "field", "words"),
    [
        ("/services/T01/B01/abc", "text", "of &lt;!channel&gt; succeeded"),
        ("/api/webhooks/1/abc", "content", "of <!channel> succeeded"),
        ("/workflows/ab12/triggers/manual/paths/invoke", "attachments", "AdaptiveCard"),
    ],
)
def test_each_chat_service_gets_its_own_shape(deck, serve, path, field, words):
    site = serve(lambda call: {})
    notify(deck, site.url + path)
    assert words in str(site.calls[0].json[field])


def test_a_refusal_is_quoted_without_the_address(deck, serve):
    notify(deck, serve(lambda call: Reply(f"no_text at {call.path}".encode(), 400)).url + "/hunter")
    assert "no_text at /***" in undelivered(deck.workspace)[0].error
