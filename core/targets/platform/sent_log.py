"""What a platform that cannot upsert was sent, shared by a pipeline and its duplicates."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any
from uuid import uuid4

from core.clock import DAY, micros
from core.engine.context import StepRun
from core.engine.traits import Platform
from core.sensors.series import ledger_span
from store import deliveries

_TURN_SECONDS = 0.5
_KEPT_FOR_FILES = timedelta(days=400)
_FOR_EVER = 2**31 - 1


@dataclass
class Batch:
    """One request, as values. It is filled in when it is sent, so that no secret is stored."""

    layout: str
    """Stands for which values the step sends."""
    shared: dict[str, Any]
    """The values that decide where the request goes."""
    rows: list[dict[str, Any]] = field(default_factory=list)
    entries: list[tuple[str, str]] = field(default_factory=list)
    """The key and the digest of each row that has a key."""
    changed: int = 0
    timed: bool = True
    """Rows without a time lie in no span, so the ledger never forgets them."""
    idempotency_key: str = field(default_factory=lambda: str(uuid4()))


class SentLog:
    def __init__(self, run: StepRun, platform: Platform, channel: str) -> None:
        """Steps that feed the same `platform` share its destinations. Each `channel` has its own keys."""
        self._run, self.channel = run, channel
        self._assignment = assignment = run.assignment
        self._opened = run.now()
        with run.state.transaction() as db:
            use = deliveries.join_platform(
                db, assignment.pipeline_id, assignment.family_id, run.node.id, *platform, self._opened
            )
        self.platform_id = use.platform_id
        self.rereading = use.rereading and not assignment.window
        self.is_behind = False
        """Whether, in rereading, this run has met a reading from before the ledger."""

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Duplicates take turns, so that only one of them finds a reading unsent."""
        announced = False
        while other := self._take_turn():
            self._run.wait(
                _TURN_SECONDS, "" if announced else f"waiting for run {other}, which feeds the same platform"
            )
            announced = True
        try:
            yield
        finally:
            with self._run.workspace.store.write() as db:
                deliveries.end_turn(db, self.platform_id, self._assignment.run_id)

    def _take_turn(self) -> int | None:
        with self._run.state.transaction() as db:
            return deliveries.take_turn(db, self.platform_id, self._assignment.run_id)

    def recall(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """The digest with which each of these keys was sent. A key that is still being read is not forgotten."""
        with self._run.workspace.store.read() as db:
            found = deliveries.sent(db, self.platform_id, keys)
        today = self.today
        if ageing := [(key, sent) for key, (sent, seen) in found.items() if seen < today]:
            with self._run.state.transaction() as db:
                deliveries.record_sent(db, self.platform_id, ageing, today)
        return {key: sent for key, (sent, _) in found.items()}

    def spans(self) -> tuple[dict[str, Any], int]:
        with self._run.workspace.store.read() as db:
            return deliveries.sent_spans(db, self.platform_id, self.channel)

    def save_spans(self, spans: Mapping[str, Any]) -> None:
        with self._run.state.transaction() as db:
            deliveries.save_spans(db, self.platform_id, self.channel, spans)

    def unconfirmed(self) -> Batch | None:
        with self._run.workspace.store.read() as db:
            saved = deliveries.saved_batch(db, self.platform_id, self.channel)
        return Batch(**saved) if saved else None

    def save(self, batch: Batch | None) -> None:
        with self._run.state.transaction() as db:
            deliveries.save_batch(db, self.platform_id, self.channel, vars(batch) if batch else None)

    def confirm(self, batch: Batch) -> None:
        """True even of a run that is being stopped, so this asks for no lease."""
        entries = [(bytes.fromhex(key), bytes.fromhex(sent)) for key, sent in batch.entries]
        with self._run.workspace.store.write() as db:
            deliveries.record_sent(db, self.platform_id, entries, self.today if batch.timed else _FOR_EVER)
            deliveries.save_batch(db, self.platform_id, self.channel, None)

    def prune(self) -> None:
        """Call when a run has delivered all that it read."""
        with self._run.state.transaction() as db:
            if not self._run.window:
                deliveries.mark_caught_up(
                    db, self._assignment.pipeline_id, self._run.node.id, self._opened, self.is_behind
                )
            needed = min(at - ledger_span(resync) for at, resync in deliveries.users(db, self.platform_id))
            if any(node.traits.repeats_old_rows for node in self._run.assignment.nodes):
                needed = min(needed, self._opened - _KEPT_FOR_FILES)
            deliveries.prune_ledger(db, self.platform_id, micros(needed) // DAY)

    @property
    def today(self) -> int:
        return micros(self._run.now()) // DAY
