"""One pipeline tries a connection's login for all, since 25 refusals in a row can lock an account."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlmodel import Session

from core.connections.failures import LOGIN, NotAsked, Obstacle, ServerError, obstacle_of
from core.errors import PipedeckError
from core.workspace import Workspace
from store import connections
from store.tables.connections import ConnectionRow

SECOND_OPINION = timedelta(minutes=5)
"""After this long another pipeline tries, as the refusal may have concerned only the first one's address."""
RETRIES = tuple(timedelta(minutes=minutes) for minutes in (15, 60, 120, 240))
"""How long a login rests after its first refusal, its second, and so on."""
_PATIENCE = timedelta(seconds=5)
"""How long the others wait for the outcome of a try. Refusals are quick, so a slow answer is a good sign."""
_POLL_SECONDS = 0.05
_OUT_OF_REACH = (Obstacle.UNREACHABLE, Obstacle.UNTRUSTED)


@dataclass(frozen=True)
class Visitor:
    """The run that logs in."""

    pipeline_id: int
    started_at: datetime
    wait: Callable[[float, str], None]
    scrub: Callable[[str], str]


class SharedLogin:
    def __init__(self, workspace: Workspace, name: str, visitor: Visitor) -> None:
        self._workspace, self._name, self._visitor = workspace, name, visitor
        self._pipeline = str(visitor.pipeline_id)
        self._lock = threading.Lock()
        self._has_tried = False
        self._refusal: PipedeckError | None = None

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Only a step's first attempt goes to the store. Its other threads wait for that one."""
        try:
            with self._lock:
                if self._refusal:
                    raise NotAsked(self._refusal.message, self._refusal.hint, self._refusal.cause)
                if not self._has_tried:
                    yield from self._first_attempt()
                    return
            yield
        except PipedeckError as error:
            if obstacle_of(error) is Obstacle.REFUSED_LOGIN:
                self._blame(error)
            raise

    def report(self, failure: PipedeckError | None) -> None:
        with self._workspace.store.write() as db:
            row = db.get_one(ConnectionRow, self._name)
            if failure:
                row.test_failure = self._visitor.scrub(failure.message)
            else:
                note_accepted(row, self._workspace.clock.now())

    def _first_attempt(self) -> Iterator[None]:
        self._await_turn()
        self._has_tried = True
        try:
            yield
        except Exception as error:
            with self._recording() as row:
                if isinstance(error, ServerError) and error.obstacle is Obstacle.REFUSED_LOGIN:
                    self._note_refusal(row, error)
                elif isinstance(error, ServerError) and error.obstacle in _OUT_OF_REACH:
                    row.test_failure = self._visitor.scrub(error.message)
            raise
        with self._recording() as row:
            row.verdicts = row.verdicts | {self._pipeline: True}
            note_accepted(row, self._workspace.clock.now())

    def _await_turn(self) -> None:
        """Return when this run is to try, or when another's try has gone well or takes long."""
        awaited = None
        while True:
            with self._workspace.store.read() as db:
                row = self._open_row(db)
            is_over = row.trying_since != awaited or not self._is_being_tried(row)
            if awaited and is_over and not row.refused_since:
                return
            if not self._is_being_tried(row) and self._begin_try():
                return
            awaited = row.trying_since
            self._visitor.wait(_POLL_SECONDS, "")

    def _begin_try(self) -> bool:
        with self._workspace.store.write() as db:
            row = self._open_row(db)
            if self._is_being_tried(row):
                return False
            row.trying_since = self._workspace.clock.now()
            return True

    def _is_being_tried(self, row: ConnectionRow) -> bool:
        return (
            row.trying_since is not None and abs(self._workspace.clock.now() - row.trying_since) < _PATIENCE
        )

    def _open_row(self, db: Session) -> ConnectionRow:
        """Raises unless the login may be tried."""
        row, now = connections.by_name(db, self._name), self._workspace.clock.now()
        if row is None:
            raise NotAsked(f"The connection {self._name} has been removed.")
        if connections.is_held(row, now):
            hint = f"End that with `pipedeck connection release {row.name}`."
            raise NotAsked(f"The connection {row.name} is on hold.", hint)
        if row.refusal and row.refused_at and timedelta(0) <= now - row.refused_at < self._rest(row):
            raise NotAsked(f"{row.refusal} (This run did not ask again.)", _hint(row), LOGIN + row.name)
        return row

    def _rest(self, row: ConnectionRow) -> timedelta:
        if row.refusals == 1 and row.verdicts.get(self._pipeline, True):
            return SECOND_OPINION
        return RETRIES[min(row.refusals, len(RETRIES)) - 1]

    @contextmanager
    def _recording(self) -> Iterator[ConnectionRow]:
        with self._workspace.store.write() as db:
            row = db.get_one(ConnectionRow, self._name)
            row.trying_since = None
            yield row

    def _note_refusal(self, row: ConnectionRow, error: PipedeckError) -> None:
        if row.login_changed_at and row.login_changed_at > self._visitor.started_at:
            return  # This run still had the old key.
        was_accepted, now = row.verdicts.get(self._pipeline), self._workspace.clock.now()
        if was_accepted is None:
            # A new pipeline may just ask for what the key does not cover, so it takes a second one.
            counts_for_all = row.refused_since is not None or not any(row.verdicts.values())
            row.refused_since = row.refused_since or now
        else:
            # One that was refused before, while the others went on, has a fault of its own.
            counts_for_all = was_accepted or row.refusal is not None or not any(row.verdicts.values())
        row.verdicts = row.verdicts | {self._pipeline: False}
        if counts_for_all:
            row.refused_since, row.refused_at = row.refused_since or now, now
            row.refusal, row.refusals = self._visitor.scrub(error.message), row.refusals + 1
            self._refusal = error

    def _blame(self, error: PipedeckError) -> None:
        """All who meet the refusal then share an incident."""
        with self._workspace.store.read() as db:
            error.hint, error.cause = _hint(db.get_one(ConnectionRow, self._name)), LOGIN + self._name


def _forget_refusal(row: ConnectionRow) -> None:
    row.refused_since = row.refused_at = row.refusal = None
    row.refusals = 0


def note_accepted(row: ConnectionRow, now: datetime) -> None:
    _forget_refusal(row)
    row.accepted_at, row.test_failure = now, None


def note_new_login(row: ConnectionRow, now: datetime) -> None:
    """The credentials have changed, so what is known of the old ones no longer holds."""
    _forget_refusal(row)
    row.login_changed_at, row.accepted_at, row.test_failure = now, None, None


def _hint(row: ConnectionRow) -> str:
    mend = f"secret set {row.secrets[0]}" if len(row.secrets) == 1 else f"connection edit {row.name}"
    return (
        f"Replace the key with `pipedeck {mend}`. "
        f"If the server is at fault, `pipedeck connection test {row.name}` asks it again."
    )
