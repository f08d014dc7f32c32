"""What a preview shows of its first requests and their answers."""

from collections.abc import Callable
from itertools import count

from core.connections.http.addresses import CREDENTIAL_NAME, shown
from core.connections.http.messages import Answer
from core.secrets.scrubber import MASK

SHOWN = 3
_ROUTINE_HEADERS = {"host", "user-agent", "accept-encoding", "connection", "content-length"}
_LONGEST_BODY = 2000


class Transcript:
    """`show` must hide secrets, as a run's log does."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self.show = show
        self._numbers = count(1)

    def add(self, answer: Answer) -> None:
        if (number := next(self._numbers)) > SHOWN:
            return
        request, sent = answer.request, answer.response.request
        self.show(f"request {number}: {sent.method} {shown(sent.url)}")
        for name, value in sent.headers.items():
            if name not in _ROUTINE_HEADERS:
                self.show(f"  {name}: {MASK if CREDENTIAL_NAME.search(name) else value}")
        if body := request.content:
            # Never cut, for half of a secret would not be recognised and hidden.
            self.show(
                f"  {body.decode(errors='replace') if len(body) <= _LONGEST_BODY else f'{len(body):,} bytes'}"
            )
        self.show(f"answer {number}: {answer.status} {answer.content_type}: {answer.excerpt}")
