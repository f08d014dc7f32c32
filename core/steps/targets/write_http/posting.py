"""Sends one batch, and judges the answer."""

import json
from dataclasses import replace
from functools import partial

from core.connections.http.addresses import Unsendable
from core.connections.http.client import Client
from core.connections.http.messages import Answer, HttpRequest, Refused
from core.connections.http.settings import json_content
from core.connections.http.stand_ins import is_page_for_people
from core.connections.http.verdicts import accepts, refusal_within, refused_items, refuses_write, takes_part
from core.engine.context import StepRun
from core.steps.targets.write_http.settings import WriteHttpSettings
from core.targets.platform.batches import Batch
from core.targets.platform.bodies import with_secrets
from core.targets.platform.daily_limit import DailyLimit
from core.targets.platform.destinations import with_idempotency_key
from core.targets.platform.sent_log import ENTRY_BYTES, SentLog
from core.templates import render_json

_NOT_FINAL = (401, 403, 408, 409, 425, 429)
"""Refusals after which the very same request may yet succeed."""


class RowsRefused(Refused):
    """The platform did not take these rows of a batch, by their places in it."""

    def __init__(self, refusal: Refused, places: list[int], is_fatal: bool) -> None:
        super().__init__(refusal.answer, refusal.message, refusal.hint, refusal.cause)
        self.places, self.is_fatal = places, is_fatal


class Poster:
    def __init__(
        self, step: WriteHttpSettings, run: StepRun, client: Client, log: SentLog, limit: DailyLimit | None
    ) -> None:
        self._step, self._run, self._client, self._log = step, run, client, log
        self._limit = limit

    def post_again(self, batch: Batch) -> None:
        self._count_repeat(batch)
        self.post(batch)

    def post(self, batch: Batch) -> None:
        """A batch stays in flight unless it is confirmed, or refused for good."""
        request = with_idempotency_key(self._request(batch), batch.idempotency_key, self._step.may_repeat)
        self._log.begin(batch)
        try:
            answer = self._client.send(request, before_repeat=partial(self._count_repeat, batch))
        except Unsendable:
            self._log.begin(None)
            raise
        except Refused as refusal:
            status = refusal.answer.status
            is_rejected = status in self._step.reject_on
            if not (is_rejected or (300 <= status < 500 and status not in _NOT_FINAL)):
                raise
            # Kept, a request that can never succeed would block the platform even once the pipeline is mended.
            self._log.begin(None)
            raise RowsRefused(refusal, list(range(batch.size)), is_fatal=not is_rejected) from None
        if self._is_accepted(answer):
            self._log.confirm(batch)
        else:
            raise self._settle_refusal(batch, answer)

    def _count_repeat(self, batch: Batch) -> None:
        if self._limit:
            self._limit.count_repeat(batch.shared, batch.size)

    def _is_accepted(self, answer: Answer) -> bool:
        if self._step.accept:
            return accepts(self._step.accept, answer)
        hint = "Nothing counts as sent. Check the step's `url` and `auth`, or say what a good answer is with `accept`."
        if is_page_for_people(answer):
            message = answer.unexpected("a web page, such as a login page, in place of a receipt").message
            raise Refused(answer, message, hint, answer.request.login_cause)
        was_moved = any(earlier.status_code == 302 for earlier in answer.response.history)
        if was_moved and answer.is_json and isinstance(answer.json(), list):
            raise answer.unexpected("a page that is no receipt, after a redirect", hint)
        return not refuses_write(answer)

    def _settle_refusal(self, batch: Batch, answer: Answer) -> RowsRefused:
        """The rows that an answer with a good status did take must not be sent again."""
        hint = f"To set such rows aside, add {answer.status} to `reject_on`. If the answer is good, set `accept`."
        refusal, refused = refusal_within(answer, hint), refused_items(answer, batch.size)
        is_fatal = answer.status not in self._step.reject_on or refusal.cause is not None
        if not refused:
            self._log.begin(None)
            # Unless the answer says which rows it took, sending them all again would double those.
            is_unclear = batch.size > 1 and takes_part(answer)
            return RowsRefused(refusal, list(range(batch.size)), is_fatal and not is_unclear)
        taken = [place * ENTRY_BYTES for place in range(batch.size) if place not in refused]
        self._log.confirm(
            replace(batch, entries=b"".join(batch.entries[at : at + ENTRY_BYTES] for at in taken))
        )
        first = json.dumps(next(iter(refused.values())))[:300]
        refusal.message = (
            f"{answer.place} refused {len(refused):,} of {batch.size:,} rows; the first: {first}"
        )
        return RowsRefused(refusal, list(refused), is_fatal)

    def _request(self, batch: Batch) -> HttpRequest:
        return self._client.build(self._step, self._run.secrets.lookup(batch.shared), self._body(batch))

    def _body(self, batch: Batch) -> tuple[str, bytes] | None:
        step = self._step
        body = with_secrets(batch.body, self._run.secrets.reveal, step.sends_json)
        if step.text is not None:
            return "text/plain; charset=utf-8", body.encode()
        if not step.sends_json:
            return None  # A form is filled from the shared values.
        if step.envelope is not None:
            values = batch.shared | {"batch": json.loads(f"[{body}]")}
            return json_content(render_json(step.envelope, self._run.secrets.lookup(values)))
        return "application/json", (f"[{body}]" if step.batch else body).encode()
