"""What every use of a connection passes through, so that all pipelines and machines act as one."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from core.connections.logins import SharedLogin
from core.connections.traffic import SharedTraffic
from core.errors import PipedeckError


class Gate:
    """With no parts it lets everything through. Threads may share it."""

    def __init__(self, traffic: SharedTraffic | None = None, login: SharedLogin | None = None) -> None:
        self._traffic, self._login = traffic, login

    def turn(self, host: str) -> AbstractContextManager[None]:
        """Around each request. It waits for the rate, for a free place, and for the end of a pause."""
        return self._traffic.turn(host) if self._traffic else nullcontext()

    def pause(self, host: str, seconds: float) -> None:
        """Keep everyone away, as the server has asked."""
        if self._traffic:
            self._traffic.pause(host, seconds)

    def login(self) -> AbstractContextManager[None]:
        """Around whatever shows the credentials. It raises if they are known to be refused."""
        return self._login.attempt() if self._login else nullcontext()

    def report(self, failure: PipedeckError | None) -> None:
        """Note how a session fares that the service keeps open for this run."""
        if self._login:
            self._login.report(failure)

    @contextmanager
    def connecting(self) -> Iterator[None]:
        """Around the opening of a session, as with a database."""
        with self.login(), self.turn(""):
            yield
