from collections.abc import Iterator, Mapping
from typing import Any

from core.connections.caller import Caller
from core.connections.http.client import Client
from core.engine.context import StepRun
from core.engine.http_client import client_for
from core.engine.probe import Probe, Probing, Sample
from core.engine.step import Checkpoint
from core.intake.probing import probe_records
from core.steps.sources.read_http.feeds import DeviceListing, listed_items
from core.steps.sources.read_http.fetching import Fetcher
from core.steps.sources.read_http.settings import ReadHttpSettings
from core.tables.table import Table


class ReadHttp(ReadHttpSettings, Probing):
    """Read rows from a web API that answers with JSON, CSV or XML.

    Write {{ since }} and {{ until }} in the request to ask for a window of time, or {{ cursor }} to ask for what
    follows the highest value of a column. With neither, each run reads everything.
    """

    @classmethod
    def probe(cls, settings: Mapping[str, Any], sample: Sample) -> Probe | None:
        answers = sample.texts("body")
        return probe_records(settings, answers[0]) if answers else None

    def retry(self, rejects: Table, run: StepRun) -> Iterator[Table]:
        return self.intake(run).retry(rejects)

    def listed_devices(self, caller: Caller) -> list[dict[str, Any]]:
        if not isinstance(self.for_each, DeviceListing):
            return []
        with Client(self, caller) as client:
            return listed_items(self.for_each, self.headers, client)

    def read(self, run: StepRun) -> Iterator[Table | Checkpoint]:
        with client_for(self, run) as client:
            yield from Fetcher(self, run, client).read()
