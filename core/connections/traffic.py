"""A connection's rate, its requests in flight and the pauses that its server asks for, kept in the store."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import uuid4

from sqlmodel import Session

from core.connections.failures import NotAsked, Obstacle
from core.durations import format_duration
from core.workspace import Workspace
from store import connections, nodes
from store.errors import StoreError
from store.tables.connections import ConnectionRow, TrafficRow

MARGIN = 1.05
"""Requests take unequal times to arrive, so at the exact rate a server would now and then count one too many."""
LONGEST_PAUSE = timedelta(days=1)
_SHORTEST_STRETCH = 0.05
"""In seconds. At a high rate, one write to the store claims the turns of this long."""
_POLL_SECONDS = 0.04
_RUNLESS_SECONDS = 60
"""How long a request counts as in flight if no run vouches for it, as that of a test."""


@dataclass(frozen=True)
class Limits:
    rate: float | None = None
    at_once: int | None = None
    name: str = ""
    """Of the connection. If it has none, each server has the limits to itself."""
    owner: str = ""
    """With no name, only steps that agree in this share a server's limits."""
    host: str = ""
    """The named connection's. Other servers, such as a token's issuer, are not limited."""


def limits_of(connection: ConnectionRow) -> Limits:
    return Limits(connection.rate, connection.requests_at_once, connection.name, host=connection.host)


class SharedTraffic:
    def __init__(
        self,
        workspace: Workspace,
        limits: Limits,
        wait: Callable[[float, str], None],
        patience: timedelta,
        run_id: int | None = None,
    ) -> None:
        """A pause that is longer than `patience` is a failure."""
        self._workspace, self._limits, self._wait = workspace, limits, wait
        self._patience, self._run_id = patience, run_id
        rate = limits.rate or 0
        self._turns = 1 if limits.at_once else max(int(rate * _SHORTEST_STRETCH), 1)
        self._stretch = timedelta(seconds=self._turns * MARGIN / rate if rate else 0)
        self._lock = threading.Lock()
        self._spare: dict[str, tuple[float, float]] = {}
        """By key, how many turns need no look at the store, and until which monotonic time."""

    @contextmanager
    def turn(self, host: str) -> Iterator[None]:
        key, token = self._key(host), uuid4().hex if self._limits.at_once else ""
        if key is None:
            yield
            return
        with self._lock:
            while not self._take_spare(key) and (seconds := self._claim(key, token, host)):
                self._wait(seconds, "")
        try:
            yield
        finally:
            if token:
                self._release(key, token)

    def pause(self, host: str, seconds: float) -> None:
        if (key := self._key(host)) is None:
            return
        with self._workspace.store.write() as db:
            row = connections.traffic(db, key)
            until = self._now(db) + timedelta(seconds=min(seconds, LONGEST_PAUSE.total_seconds()))
            row.paused_until = max(until, row.paused_until or until)
            db.add(row)
        self._spare.pop(key, None)

    def _key(self, host: str) -> str | None:
        limits = self._limits
        if limits.name:
            return limits.name if host in ("", limits.host) else None
        return f"{host} {limits.rate} {limits.owner}"

    def _take_spare(self, key: str) -> bool:
        turns, until = self._spare.get(key, (0, 0))
        self._spare[key] = turns - 1, until
        return turns > 0 and time.monotonic() < until

    def _claim(self, key: str, token: str, host: str) -> float:
        """Take a turn that begins now, or else give the seconds after which to ask again."""
        store, is_limited = self._workspace.store, bool(self._limits.rate or token)
        with store.read() as db:  # Waiting must not keep writers from the store.
            if seconds := self._seconds_left(db, connections.traffic(db, key), host):
                return seconds
        if is_limited:
            with store.write() as db:
                row = connections.traffic(db, key)
                if seconds := self._seconds_left(db, row, host):
                    return seconds
                now = self._now(db)
                row.free_at = now + self._stretch
                if token:
                    row.in_flight = [*self._in_flight(db, row, now), [token, self._run_id, now.timestamp()]]
                db.add(row)
        spare = self._turns - 1 if is_limited else float("inf")
        self._spare[key] = spare, time.monotonic() + _SHORTEST_STRETCH
        return 0

    def _seconds_left(self, db: Session, row: TrafficRow, host: str) -> float:
        now = self._now(db)
        if row.paused_until and (pause := row.paused_until - now) > timedelta(0):
            if pause > self._patience:
                raise _paused(host, pause)
            return min(pause.total_seconds(), 1)  # A release may end it early.
        # A turn that ends later than any could was taken before the clock was set back, or at an older rate.
        if row.free_at and timedelta(0) < row.free_at - now <= self._stretch:
            return (row.free_at - now).total_seconds()
        if self._limits.at_once and len(self._in_flight(db, row, now)) >= self._limits.at_once:
            return random.uniform(0.5, 1.5) * _POLL_SECONDS
        return 0

    def _in_flight(self, db: Session, row: TrafficRow, now: datetime) -> list[Any]:
        """Without those of a worker that was killed."""
        running = connections.still_running(db, {run_id for _, run_id, _ in row.in_flight if run_id})
        return [
            [token, run_id, began]
            for token, run_id, began in row.in_flight
            if run_id in running or (run_id is None and abs(now.timestamp() - began) < _RUNLESS_SECONDS)
        ]

    def _release(self, key: str, token: str) -> None:
        # The answer must reach its step whatever the store does. The place is free once the run ends.
        with suppress(StoreError), self._workspace.store.write() as db:
            row = connections.traffic(db, key)
            row.in_flight = [request for request in row.in_flight if request[0] != token]

    def _now(self, db: Session) -> datetime:
        """The clocks of several machines may disagree."""
        return nodes.store_time(db) if self._workspace.store.shared else self._workspace.clock.now()


def _paused(host: str, pause: timedelta) -> NotAsked:
    left, name = format_duration(timedelta(seconds=round(pause.total_seconds()))), host.rpartition(":")[0]
    message = f"{name} has asked for a pause, of which {left} is left, so it was not called."
    return NotAsked(message, "A later run asks again.", f"host:{name}", Obstacle.BUSY)
