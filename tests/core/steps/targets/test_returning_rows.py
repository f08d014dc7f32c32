"""A line that is deleted from its file and later returns, where the target cannot delete."""

import pytest

from console.demo.loopback import Reply
from core.operations.monitoring.problems import dismiss_problems
from core.steps.targets.write_http import choosing
from tests.support.history import ago, files, problems, put, replay

NAME = {"use": "compute", "columns": {"name": "upper(st)"}}


class Platform:
    def __init__(self, serve):
        self.posts, self.is_down = [], False
        self.step = {"use": "write_http", "id": "out", "url": serve(self._take).url, "batch": 9, "retries": 0}

    def _take(self, call):
        if self.is_down:
            return Reply({}, 503)
        self.posts += [row["v"] for row in call.json]
        return {}


@pytest.fixture
def platform(serve):
    return Platform(serve)


def load(deck, *hours, status="succeeded"):
    put(deck, "a.csv", "time,st,v", *((ago(9 - hour), "a", hour) for hour in hours))
    deck.run(status=status)


@pytest.mark.parametrize("key", [{}, {"key": ["name", "time"]}])
@pytest.mark.parametrize("between", ["nothing", "a replay", "an outage"])
def test_an_orphan_that_returns_is_sent_again(deck, platform, monkeypatch, key, between):
    monkeypatch.setattr(choosing, "MOST_CORRECTIONS", 0)
    deck.apply(files(series="st"), NAME, platform.step | key)
    load(deck, 1, 2, 3)
    load(deck, 1, 3)
    assert "orphans" in problems(deck)
    dismiss_problems(deck.workspace, "test")
    if between == "a replay":
        replay(deck)
    elif between == "an outage":
        platform.is_down = True
        load(deck, 1, 2, 3, status="failed")
        platform.is_down = False
    load(deck, 1, 2, 3)
    posts = list(platform.posts)
    replay(deck)

    assert set(posts[3:]) == {2}
    assert platform.posts == posts
    assert not problems(deck)


def test_an_append_says_how_to_send_a_row_that_returns(deck, platform):
    deck.apply(files(series="st"), platform.step | {"mode": "append", "key": ["st", "time"]})
    load(deck, 1, 2, 3)
    load(deck, 1, 3)
    load(deck, 1, 2, 3)

    assert platform.posts == [1, 2, 3]
    assert "--target out --resend" in problems(deck)["late changes"]["hint"]
