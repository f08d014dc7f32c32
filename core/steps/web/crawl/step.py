import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress

import pyarrow as pa

from core.connections.http.messages import HttpRequest
from core.engine.context import StepRun
from core.engine.http_client import address_of
from core.engine.step import Source, Stage
from core.engine.traits import Input, Reads, Repeat, Traits
from core.errors import PipedeckError
from core.scraping.fetcher import Fetcher
from core.scraping.per_row import AHEAD
from core.steps.web.crawl.crawler import PAGES_IN_A_SAMPLE, Crawler, Visit
from core.steps.web.crawl.settings import CrawlSettings
from core.tables.spool import Spool
from core.tables.table import Shape, Table
from core.templates import values_in

_BATCH_PAGES = 200
_BATCH_SECONDS = 0.25

Found = tuple[int, Visit]
"""With the number of the input row that it started from."""


class Crawl(CrawlSettings, Source):
    """Give a row for each page, with its `url` and `body`. It stays on the site, and obeys robots.txt.

    With a column in `url`, as in {{ link }}, it starts from each row of its input and carries that row along.
    A broken link is a reject.

    It keeps the crawl delay of robots.txt, and visits a page once. A list's first page under a second
    address, such as `?page=1`, is not given again. With `auth`, it follows no link that logs out. A server's
    fault or a 403 fails the run. The key is `url`.
    """

    @property
    def traits(self) -> Traits:
        return Traits(
            address=address_of(self.url),
            reads=Reads.ALL,
            is_costly=True,
            asks_once_a_run=True,
            on_repeat=Repeat.MERGES,
        )

    def wires(self, previous: str | None) -> list[Input]:
        source = self.input or (previous if values_in(self.templates) else None)
        return [Input(source)] if source else []

    def read(self, run: StepRun) -> Iterator[Table]:
        with closing(_Crawling(self, run)) as crawling:
            yield from crawling.from_url()
            crawling.finish({})

    def retry(self, rejects: Table, run: StepRun) -> Iterator[Table]:
        return iter(())  # Every run tries every link.

    def start(self, run: StepRun) -> Stage:
        return _Crawling(self, run)


class _Crawling(Stage):
    def __init__(self, step: Crawl, run: StepRun) -> None:
        self._step, self._run, self._fetcher = step, run, Fetcher(step, run)
        self._crawler = Crawler(step, self._fetcher, run)

    def from_url(self) -> Iterator[Table]:
        start = self._fetcher.client.build(self._step, self._run.secrets.lookup())
        return self._tables(((0, visit) for visit in self._crawler.visits(start)), None)

    def receive(self, table: Table) -> Iterator[Table]:
        return self._tables(self._from_rows(table), table)

    def _from_rows(self, table: Table) -> Iterator[Found]:
        prepared = 0
        for row in range(len(table)):
            while prepared < min(len(table), row + self._step.parallel * AHEAD):
                with suppress(PipedeckError):  # It is raised again in the row's own turn.
                    self._crawler.prepare(self._start(table, prepared))
                prepared += 1
            try:
                for visit in self._crawler.visits(self._start(table, row)):
                    yield row, visit
            except PipedeckError as error:
                if not self._crawler.is_broken_link(error):
                    raise
                self._run.rejects.add(table.slice(row, 1), error.message)

    def _start(self, table: Table, row: int) -> HttpRequest:
        [values] = table.slice(row, 1).records()
        return self._fetcher.client.build(self._step, self._run.secrets.lookup(values))

    def _tables(self, found: Iterable[Found], carried: Table | None) -> Iterator[Table]:
        """Pages that come quickly share a table, since making one costs a third as much as fetching a page."""
        batch: list[Found] = []
        due = 0.0
        for row, visit in found:
            if visit.fault:
                self._run.rejects.add(self._table([(row, visit)], carried), visit.fault)
            else:
                batch.append((row, visit))
            if batch and (len(batch) == _BATCH_PAGES or time.monotonic() > due):
                yield self._table(batch, carried)
                batch, due = [], time.monotonic() + _BATCH_SECONDS
        if batch:
            yield self._table(batch, carried)

    def _table(self, found: Sequence[Found], carried: Table | None) -> Table:
        urls = [visit.url for _, visit in found]
        if carried is None:
            table = Table(pa.table({}), pa.array(self._run.origins.numbers(urls)))
        else:
            table = carried.take([row for row, _ in found])
        bodies = pa.array([visit.body for _, visit in found], pa.string())
        table = table.with_columns({"url": pa.array(urls), "body": bodies})
        return table.with_shape(Shape(key=(table.find("url"),)))

    def finish(self, held: Mapping[str, Spool]) -> tuple[()]:
        if not (unvisited := self._crawler.unvisited):
            return ()
        self._run.log.notes["pages not visited"] = unvisited
        message = f"The crawl is incomplete: there are more pages than max_pages ({self._step.max_pages:,})."
        if self._crawler.is_sample:
            self._run.log.info(f"a preview stops after {PAGES_IN_A_SAMPLE} pages")
        elif self._step.partial:
            self._run.log.warn(message)
        else:
            raise PipedeckError(message, "Raise `max_pages`, narrow `follow`, or set `partial: true`.")
        return ()

    def close(self) -> None:
        self._crawler.close()
        self._fetcher.close()
