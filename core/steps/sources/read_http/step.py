from collections.abc import Iterator, Mapping
from typing import Any

from core.connections.caller import Caller
from core.connections.http.client import Client
from core.engine.context import StepRun
from core.engine.http_client import client_for
from core.engine.probe import Probe, ProbeInput, Probing
from core.engine.step import Checkpoint
from core.intake.probing import probe_records
from core.steps.sources.read_http.devices import DeviceListing, listed_items
from core.steps.sources.read_http.fetching import DeviceFetcher
from core.steps.sources.read_http.settings import ReadHttpSettings
from core.tables.table import Table


class ReadHttp(ReadHttpSettings, Probing):
    """Read rows from a web API that answers with JSON, CSV or XML.

    Write {{ since }} and {{ until }} in the request to ask for a window of time, or {{ cursor }} to ask for what
    follows the highest value of a column. With neither, each run reads everything.

    - Text is read in the charset that the server states, unless `encoding` names another.
    - For rows under names that vary, write `records: data.*.readings` with `carry`. The name becomes the
      column `key`.
    - `empty_on` does not excuse a missing page that the source has named itself.
    - A `window_format` without `%z` is written in the step's `timezone`.
    - After an answer that is the largest so far, or that covers over a day, two small requests ask for the
      ends of the window again. If they find more, the window is split. `max_rows` or `truncated` spares them.
    - A `cursor` that is the `time` column of a source with `series` works as {{ since }}, so that no series
      hides another. With a cursor, `overlap: 0s` turns off all looking back.
    - `paging.page` and `paging.offset` go on until a page is empty. Without `first_page`, page 0 is tried
      once. To send the mark in a body or a path, write {{ token }}, {{ page }} or {{ offset }} there.
    - `for_each` takes `[BH01, BH02]` for {{ item }}, `{logger: [BH01, BH02]}` for {{ logger }}, a list of
      mappings, or a request whose records give the fields. The values that the request uses are added as
      columns, and are the series unless `series` names another.
    - A device that fails stops only itself, and the run then fails. After three in a row with no answer or a
      refused login the run ends, and the next asks those three last.
    """

    @classmethod
    def probe(cls, settings: Mapping[str, Any], sample: ProbeInput) -> Probe | None:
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
            yield from DeviceFetcher(self, run, client).read()
