"""What the steps that ask an outside provider share: a cache between runs, and the provider's rate limit."""

import json
from collections.abc import Iterator
from datetime import timedelta
from hashlib import sha256
from typing import Any

from pydantic import Field

from core.connections.http.messages import Answer, HttpRequest, Refused
from core.connections.http.settings import ClientSettings, Rate, RequestSettings, UrlTemplate
from core.durations import Duration
from core.engine.context import StepRun
from core.engine.http_client import client_for
from core.engine.state import Kind
from core.engine.step import Follower
from core.engine.traits import KeyRule, Repeat, Traits
from core.errors import PipedeckError
from core.roles import Credential
from core.scraping.per_row import PerRow
from core.system.disk import locked
from core.system.privacy import private_file, private_folder
from core.tables.table import Table, match_column
from core.templates import PLACEHOLDER, as_text, render, values_in
from core.workspace import Workspace


class ProviderStep(Follower):
    key: Credential | None = Field(
        None, title="API key", description="The provider's API key, best as {{ secret.NAME }}."
    )
    base_url: UrlTemplate | None = Field(None, description="Another server than the provider's own.")
    rate: Rate | None = Field(
        None, description="The most requests in a second, or as in 60/m; by default the provider's limit."
    )
    ca_file: str | None = Field(
        None, description="Certificates to trust, for a server with a private authority."
    )
    cache_for: Duration = Field(timedelta(days=30), description="How long an answer is reused.")
    prefix: str = Field("", description="Put in front of the new columns' names.")

    @property
    def traits(self) -> Traits:
        return Traits(key=KeyRule.MAKES, is_costly=True, on_repeat=Repeat.MERGES)


class _WorkspacePacer:
    """A provider's limit is for the whole application, so all runs of the workspace share one queue."""

    def __init__(self, rate: float, workspace: Workspace) -> None:
        self._interval, self._workspace = 1 / rate, workspace

    def take_turn(self, host: str) -> float:
        return self._queue(host, 0, self._interval)

    def hold(self, host: str, seconds: float) -> None:
        self._queue(host, seconds, 0)

    def _queue(self, host: str, earliest: float, length: float) -> float:
        """Claim a stretch of the host's time, and give the seconds until it starts."""
        path = private_folder(self._workspace.home / "turns") / sha256(host.encode()).hexdigest()[:16]
        with locked(private_file(path)):
            now = self._workspace.clock.now().timestamp()
            # The clock may be set back.
            queued = min(float(path.read_text() or 0) - now, 100 * self._interval)
            wait = max(queued, earliest)
            path.write_text(f"{now + wait + length:.6f}")
        return wait


class Asking(PerRow):
    """Asks one question at a time, so that a question that many rows share is paid for once."""

    def __init__(self, step: ProviderStep, run: StepRun, request: RequestSettings, rate: float) -> None:
        super().__init__(run, parallel=1)
        self._request, self._is_cached = request, bool(step.cache_for)
        pacer = _WorkspacePacer(step.rate or rate, run.workspace)
        self._client = client_for(ClientSettings(ca_file=step.ca_file), run, pacer)
        self._cache = run.state[Kind.CACHE]
        oldest = (run.now() - step.cache_for).timestamp()
        for question in [question for question, (asked, _) in self._cache.items() if asked <= oldest]:
            del self._cache[question]
        self._fresh: dict[str, Any] = {}
        self._reused: set[str] = set()

    def interpret(self, answer: Answer) -> Any:
        """What to keep of an answer, in JSON's types."""
        raise NotImplementedError

    def ask(self, question: dict[str, Any]) -> Any:
        """`question` has the values of the request's placeholders."""
        key = json.dumps([self._request.url, self._request.params, question], sort_keys=True, default=str)
        key = sha256(key.casefold().encode()).hexdigest()[:32]
        if known := self._fresh.get(key) or self._cache.get(key):
            if key not in self._fresh and key not in self._reused:
                self._reused.add(key)
                self.run.log.count("from the cache")
            return known[1]
        request = self._client.build(self._request, question.__getitem__)
        self._fresh[key] = [self.run.now().timestamp(), self.interpret(self._send(request))]
        self.run.log.count("looked up")
        return self._fresh[key][1]

    def _send(self, request: HttpRequest) -> Answer:
        try:
            return self._client.send(request)
        except Refused as refused:
            if refused.answer.status == 400:
                raise
            # The address is the same for every row, so being blocked or sent away is no row's fault.
            raise PipedeckError(
                refused.message, refused.hint, refused.cause or request.host_cause
            ) from refused

    def text(self, template: str | None, row: dict[str, Any]) -> str | None:
        """A setting's value for this row: a column's name, or text with {{ column }} in it.

        None if its columns are all empty: the fixed text alone, such as a city, would find another place.
        """
        lookup = self.run.secrets.lookup(row)
        if (names := values_in(template)) and not any(as_text(lookup(name)).strip() for name in names):
            return None
        column = None if PLACEHOLDER.search(template or "") else match_column(template or "", list(row))
        filled = as_text(row[column]) if column else render(template or "", lookup)
        return " ".join(filled.split()).strip(" ,") or None

    def receive(self, table: Table) -> Iterator[Table]:
        for result in super().receive(table):
            self._keep_answers()
            yield result

    def _keep_answers(self) -> None:
        """Answers cost money, so the cache is saved at once, even if the run then fails."""
        if self._is_cached:
            self._cache.update(self._fresh.copy())
        self.run.state.save_now(Kind.CACHE)

    def close(self) -> None:
        super().close()
        self._client.close()
        self._keep_answers()
