from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa
from pydantic import Field

from core.connections.failures import Obstacle, cause_at
from core.connections.http.messages import Refused
from core.connections.http.settings import HttpSettings
from core.connections.http.stand_ins import RequestOutcome, StandIns, visit_of
from core.connections.http.verdicts import Accept, check_read
from core.engine.context import Mode, StepRun
from core.engine.http_client import address_of
from core.engine.state import Kind
from core.engine.step import Follower, Stage
from core.engine.traits import KeyRule, Repeat, Traits
from core.errors import PipedeckError
from core.scraping.bare_pages import is_challenge
from core.scraping.fetcher import Fetcher
from core.scraping.pages import WebPage, place_of, text_of
from core.scraping.per_row import PerRow, is_the_rows_fault
from core.tables.spool import Spool
from core.tables.table import Table


class Request(HttpSettings, Follower):
    """Make one request for each row, and add the answer's text. Rows keep their order.

    A row whose address is wrong or not found is a reject. One that meets a server's fault is tried again on
    the next run, unless its request may have taken effect. A dry run makes only GET requests.

    The run fails if ten rows in a row meet a server's fault, if none succeeds, or if a later step needs the
    whole table. A POST that may have taken effect stays among the rejects until you retry it. There is no
    rate limit unless you set one, and robots.txt is not read; for that, use `crawl` with `url: "{{ link }}"`.

    A login page or a captcha is a server's fault. It shows as a web page where data was asked for or has come
    before, as a redirect to a field for a password, or as one page for different requests that were
    redirected or asked for a password. `accept`
    replaces that test.
    """

    into: str = Field(
        "body", description="The column for the answer. Its address goes into the same name + _url."
    )
    accept: Accept | None = Field(
        None,
        description="A JMESPath test that each answer must pass. By default one that reports an error fails.",
    )
    idempotent: bool | None = Field(
        None,
        description="Whether sending a request twice is harmless; by default not for POST and PATCH.",
    )
    parallel: int = Field(4, ge=1, le=256, description="How many requests to make at once.")

    @property
    def traits(self) -> Traits:
        on_repeat = Repeat.MERGES if self.verb == "GET" else Repeat.DOUBLES
        return Traits(address_of(self.url), KeyRule.MAKES, is_costly=True, on_repeat=on_repeat)

    def start(self, run: StepRun) -> Stage:
        if run.mode is Mode.PREVIEW and self.verb != "GET":
            run.log.notes["skipped"] = True
            return _Skipping(self)
        return _Requesting(self, run)

    def with_answers(self, table: Table, answers: list[Any]) -> Table:
        table = table.with_column(self.into, pa.array([text for text, _ in answers], pa.string()))
        return table.with_column(f"{self.into}_url", pa.array([url for _, url in answers], pa.string()))


class _Skipping(Stage):
    def __init__(self, step: Request) -> None:
        self._step = step

    def receive(self, table: Table) -> Iterator[Table]:
        yield self._step.with_answers(table, [(None, None)] * len(table))


class _Answered(NamedTuple):
    text: str
    place: str
    visit: RequestOutcome


def _is_block(refused: Refused) -> bool:
    """A 403 may be about one row, unless it comes with a challenge for the visitor."""
    answer = refused.answer
    is_forbidden_page = answer.status == 403 and answer.is_web_page and is_the_rows_fault(refused)
    return is_forbidden_page and is_challenge(WebPage(text_of(answer), answer.place))


class _Requesting(PerRow):
    def __init__(self, step: Request, run: StepRun) -> None:
        super().__init__(run, step.parallel)
        self._step, self._fetcher = step, Fetcher(step, run)
        self._stand_ins = StandIns(run.state[Kind.CACHE])
        self._barred: PipedeckError | None = None
        self._has_answers = False
        self.may_repeat = step.verb not in ("POST", "PATCH") if step.idempotent is None else step.idempotent

    def work(self, row: dict[str, Any]) -> _Answered:
        request = self._fetcher.client.build(self._step, self.run.secrets.lookup(row))
        try:
            answer = self._fetcher.send(replace(request, repeatable=self.may_repeat))
        except Refused as refused:
            if self._step.accept or not _is_block(refused):
                raise
            return _Answered(
                "", refused.answer.place, RequestOutcome(request.url.host, fault="a block (403)")
            )
        check_read(answer, self._step.accept, has_rows=True)
        return _Answered(
            text_of(answer), place_of(answer, self.run.secrets.scrubber.exactly), visit_of(request, answer)
        )

    def attach(self, table: Table, results: list[Any]) -> Table:
        sound = range(len(results)) if self._step.accept else self._without_stand_ins(table, results)
        return self._step.with_answers(table.take(list(sound)), [results[row][:2] for row in sound])

    def _without_stand_ins(self, table: Table, results: list[_Answered]) -> Sequence[int]:
        faults = self._stand_ins.faults([each.visit for each in results])
        reasons = {
            row: f"{results[row].place} answered with {what}." for row, what in enumerate(faults) if what
        }
        # Sites send whoever asks for a page that is gone to the home page, in place of a 404.
        gone = [row for row in reasons if results[row].visit.is_parent]
        barred = [row for row in reasons if not results[row].visit.is_parent]
        self._has_answers |= len(reasons) < len(results)
        if barred:
            self._barred = PipedeckError(
                reasons[barred[0]],
                "It may be a login or a captcha: check `auth`, or lower `rate`. If it is right, set `accept: true`.",
                cause_at(results[barred[0]].visit.host, Obstacle.NO_PERMISSION),
            )
            if self.run.mode is Mode.ALL:
                raise self._barred
        for rows, may_pass in ((gone, False), (barred, self.may_repeat)):
            self.run.rejects.add(table.take(rows), [reasons[row] for row in rows], retry_next_run=may_pass)
        return [row for row in range(len(results)) if row not in reasons]

    def finish(self, held: Mapping[str, Spool]) -> tuple[()]:
        if self._barred and not self._has_answers:
            raise self._barred
        return super().finish(held)

    def close(self) -> None:
        super().close()
        self._fetcher.close()
