"""What a platform that cannot upsert was sent, shared by a pipeline and its duplicates."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from hashlib import blake2b
from typing import Any
from uuid import uuid4

from core.engine.context import StepRun
from core.engine.step import Source
from core.health.series import DAY, ledger_span, micros
from store import deliveries

_TURN_SECONDS = 0.5
_LEVEL = (str, int)
_spelled = json.JSONEncoder(sort_keys=True, check_circular=False).encode
_KEPT_FOR_FILES = timedelta(days=400)


def digest(value: Any, size: int = 16) -> str:
    """The same for 20 and 20.0, and with or without an empty field: columns widen, and come and go."""
    return blake2b(_spelled(_levelled(value)).encode(), digest_size=size).hexdigest()


def _levelled(value: Any) -> Any:
    """This runs for every value that is sent, so text and whole numbers are passed over without a call."""
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, dict):
        return {
            name: item if type(item) in _LEVEL else _levelled(item)
            for name, item in value.items()
            if item is not None
        }
    if isinstance(value, list):
        return [item if type(item) in _LEVEL else _levelled(item) for item in value]
    return value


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
    idempotency_key: str = field(default_factory=lambda: str(uuid4()))


class Ledger:
    def __init__(self, run: StepRun, platform: str, channel: str) -> None:
        """Steps that feed the same `platform` share its destinations. Each `channel` has its own keys."""
        self._run, self.channel = run, channel
        self._assignment = assignment = run.assignment
        self._opened = run.now()
        with run.transaction() as db:
            self.platform_id = deliveries.join_platform(
                db, assignment.pipeline_id, assignment.family_id, run.node.id, platform, self._opened
            )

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
        with self._run.transaction() as db:
            return deliveries.take_turn(db, self.platform_id, self._assignment.run_id)

    def recall(self, keys: Sequence[str]) -> dict[str, str]:
        """The digest with which each of these keys was sent. A key that is still being read is not forgotten."""
        with self._run.workspace.store.read() as db:
            found = deliveries.sent(db, self.platform_id, [bytes.fromhex(key) for key in keys])
        today = self._today()
        if ageing := [(key, sent) for key, (sent, seen) in found.items() if seen < today]:
            with self._run.transaction() as db:
                deliveries.record_sent(db, self.platform_id, ageing, today)
        return {key.hex(): sent.hex() for key, (sent, _) in found.items()}

    def unconfirmed(self) -> Batch | None:
        with self._run.workspace.store.read() as db:
            saved = deliveries.saved_batch(db, self.platform_id, self.channel)
        return Batch(**saved) if saved else None

    def save(self, batch: Batch | None) -> None:
        with self._run.transaction() as db:
            deliveries.save_batch(db, self.platform_id, self.channel, vars(batch) if batch else None)

    def confirm(self, batch: Batch) -> None:
        """True even of a run that is being stopped, so this asks for no lease."""
        entries = [(bytes.fromhex(key), bytes.fromhex(sent)) for key, sent in batch.entries]
        with self._run.workspace.store.write() as db:
            deliveries.record_sent(db, self.platform_id, entries, self._today())
            deliveries.save_batch(db, self.platform_id, self.channel, None)

    def prune(self) -> None:
        """Call when a run has delivered all that it read."""
        with self._run.transaction() as db:
            if not self._run.window:
                deliveries.mark_caught_up(db, self._assignment.pipeline_id, self._run.node.id, self._opened)
            needed = min(at - ledger_span(resync) for at, resync in deliveries.users(db, self.platform_id))
            if any(isinstance(node.step, Source) and node.step.repeats_old_rows for node in self._run.graph):
                needed = min(needed, self._opened - _KEPT_FOR_FILES)
            deliveries.prune_ledger(db, self.platform_id, micros(needed) // DAY)

    def _today(self) -> int:
        return micros(self._run.now()) // DAY
