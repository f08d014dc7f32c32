"""Loopback web servers that a test scripts, and that remember what they were asked."""

from contextlib import ExitStack
from dataclasses import dataclass, field

import pytest

from console.demo.loopback import Reply, serving


@dataclass
class Site:
    url: str = ""
    calls: list = field(default_factory=list)


@pytest.fixture
def serve():
    """`serve(answer)` starts a server. `answer(call)` gives a Reply, or just its body."""
    with ExitStack() as servers:

        def start(answer):
            site = Site()

            def record(call):
                site.calls.append(call)
                reply = answer(call)
                return reply if isinstance(reply, Reply) else Reply(reply)

            site.url = servers.enter_context(serving(record))
            return site

        yield start


def in_turn(*replies):
    """Answer with each of these, and then keep to the last."""
    waiting = list(replies)
    return lambda call: waiting.pop(0) if len(waiting) > 1 else waiting[0]
