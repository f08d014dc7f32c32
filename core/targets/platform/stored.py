"""Asks a platform which readings it has, so that one that cannot tell a repeat is never sent one."""

from datetime import UTC, datetime
from typing import Any

import jmespath
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from core.clock import SECOND, micros, moment
from core.connections.http.client import Client
from core.connections.http.messages import Answer
from core.connections.http.paging import Pager, Paging
from core.connections.http.settings import JmesPath, RequestSettings
from core.engine.context import StepRun

_MILLISECOND = 1000
"""Platforms keep times no finer than this."""


class StoredRequest(RequestSettings):
    """It may use {{ first }} and {{ last }}, and the values in the step's address and envelope."""

    times: JmesPath = Field(description="Where the ISO 8601 times are in the answer.")
    paging: Paging | None = Field(None, description="How to get the later pages.")


class StoredTimes:
    def __init__(self, request: StoredRequest, headers: dict[str, str], client: Client, run: StepRun) -> None:
        self._request = request.model_copy(update={"headers": headers | request.headers})
        self._client, self._run = client, run

    def among(self, times: pa.Array, shared: dict[str, Any]) -> pa.Array:
        """For each time, in microseconds, whether the series that `shared` stands for has a reading at it."""
        first, last = (end // SECOND * SECOND for end in pc.min_max(times).as_py().values())
        lookup = self._run.secrets.lookup(shared | {"first": moment(first), "last": moment(last + SECOND)})
        pages = Pager(self._request.paging, self._request, self._client, lookup, {}).pages(self._parse, len)
        stored = pa.array([time for _, page in pages for time in page], pa.int64())
        return pc.is_in(pc.divide(times, _MILLISECOND), pc.divide(stored, _MILLISECOND))

    def _parse(self, answer: Answer) -> list[int]:
        found = jmespath.search(self._request.times, answer.json())
        try:
            # An interval is known by its start.
            times = [datetime.fromisoformat(text.partition("/")[0]) for text in found]
        except (TypeError, ValueError, AttributeError):
            raise answer.unexpected(
                f"no list of times at {self._request.times}", "Check `stored.times`."
            ) from None
        return [micros(time.replace(tzinfo=time.tzinfo or UTC)) for time in times]
