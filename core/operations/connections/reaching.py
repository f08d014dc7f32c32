"""Testing a connection and looking at what its server has. Neither changes anything there."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from core.activity import Subject, record
from core.connections.caller import Caller
from core.connections.failures import Obstacle, UnknownHostKey, obstacle_of
from core.connections.gate import Gate
from core.connections.logins import note_accepted
from core.connections.model import Choice as Choice
from core.connections.model import Connected, Connection, Need
from core.connections.traffic import Limits, SharedTraffic
from core.engine.presettable import Presettable
from core.engine.step import Source, Target
from core.errors import PipedeckError, explain
from core.operations.authoring.batch import SaveBatch
from core.operations.authoring.connections import plan_connection
from core.pipelines.definition import Document
from core.pipelines.graph import build_steps
from core.pipelines.library import SavedLibrary, find_connection
from core.secrets import vault
from core.secrets.scrubber import Scrubber
from core.templates import as_text
from core.workspace import Workspace

_PATIENCE = timedelta(seconds=15)
"""How long a person is kept waiting for a pause that the server has asked for."""


@dataclass(frozen=True)
class Verdict:
    ok: bool
    problem: Obstacle | None
    """None too for a fault on this side, such as a missing driver."""
    message: str
    hint: str = ""
    fingerprint: str | None = None
    """Of a server's key that is not known, for a person to approve."""


def try_connection(workspace: Workspace, name: str) -> Verdict:
    """Test it as it is saved. If it works, its pipelines no longer shun a login that was refused."""
    with workspace.store.read() as db:
        row = find_connection(db, name)
    verdict = try_settings(workspace, row.document)
    with workspace.store.write() as db:
        row = find_connection(db, name)
        if verdict.ok:
            note_accepted(row, workspace.clock.now())
        else:
            row.test_failure = verdict.message
        outcome = "it works" if verdict.ok else verdict.problem or "failed"
        record(db, workspace, "test", Subject("connection", row.name), outcome.replace("_", " "))
    return verdict


def try_settings(workspace: Workspace, document: Document, secrets: Mapping[str, str] = {}) -> Verdict:
    """Test a connection before it is saved, or with these new values for its secrets."""
    plan = plan_connection(workspace, document)
    connection, scrub = plan.connection, Scrubber()
    needs = _needs(workspace, document, connection.name)
    try:
        message = connection.test(_caller(workspace, connection, {**secrets, **plan.typed}, scrub), needs)
    except Exception as error:
        failure, obstacle = explain(error), obstacle_of(error)
        problem = Obstacle.UNREACHABLE if obstacle is Obstacle.BUSY else obstacle
        fingerprint = error.fingerprint if isinstance(error, UnknownHostKey) else None
        hint = _hint(failure, unsaved=plan.typed)
        return Verdict(False, problem, scrub(failure.message), scrub(hint), fingerprint)
    return Verdict(True, None, scrub(message))


def note_working(workspace: Workspace, name: str) -> None:
    """For a connection that passed its test just before it was saved."""
    with workspace.store.write() as db:
        note_accepted(find_connection(db, name), workspace.clock.now())


def with_host_key(document: Document, fingerprint: str) -> Document:
    return document | {"sftp": document.get("sftp", {}) | {"host_key": fingerprint}}


def browse(workspace: Workspace, name: str, place: str = "") -> list[Choice]:
    """The tables of a database, the files in a folder, or what an API lists at an address."""
    scrub = Scrubber()
    with visiting(workspace, name, scrub) as (connection, caller):
        choices = connection.browse(caller, place)
    return [
        choice._replace(value=scrub.exactly(choice.value), detail=scrub(choice.detail)) for choice in choices
    ]


@contextmanager
def visiting(workspace: Workspace, name: str, scrub: Scrubber) -> Iterator[tuple[Connection, Caller]]:
    """A saved connection, and what reaching it takes. Errors come without its secrets."""
    with workspace.store.read() as db:
        connection = SavedLibrary(db).connection(name)
    with _scrubbing(scrub):
        yield connection, _caller(workspace, connection, {}, scrub)


def list_devices(workspace: Workspace, step: Document) -> list[Choice]:
    """What the server lists for a step's `for_each`. The first field of each is its id."""
    with workspace.store.read() as db:
        library = SavedLibrary(db)
        [built], connection = build_steps([step], library, None), library.connection(step["connection"])
    assert isinstance(built, Presettable)
    with _scrubbing(Scrubber()) as scrub:
        devices = built.listed_devices(_caller(workspace, connection, {}, scrub))
    texts = ([scrub.exactly(as_text(value)) for value in device.values()] for device in devices)
    return [Choice(first, ", ".join(others)) for first, *others in texts]


def _needs(workspace: Workspace, document: Document, name: str) -> list[Need]:
    needs: list[Need] = []
    for nodes in SaveBatch(workspace, [document]).graphs_using(name):
        for step in (node.step for node in nodes):
            if isinstance(step, Connected) and step.connection == name:
                writes = isinstance(step, Target)
                needs.append(Need(step.place_on_server if writes or isinstance(step, Source) else "", writes))
    return needs


def _caller(
    workspace: Workspace, connection: Connection, unsaved: Mapping[str, str], scrub: Scrubber
) -> Caller:
    def secret(name: str) -> str:
        value = unsaved[name] if name in unsaved else vault.reveal(workspace, name)
        scrub.add(value)
        return value

    def wait(seconds: float, why: str) -> None:
        workspace.clock.sleep(seconds)

    def path(written: str) -> Path:
        return Path(connection.folder or ".") / Path(written).expanduser()

    at_once = None if connection.has_sessions else connection.parallel
    limits = Limits(connection.rate, at_once, connection.name, host=connection.host)
    gate = Gate(SharedTraffic(workspace, limits, wait, _PATIENCE))
    return Caller(secret, wait, scrub.add, workspace.clock, path=path, gate=gate)


@contextmanager
def _scrubbing(scrub: Scrubber) -> Iterator[Scrubber]:
    try:
        yield scrub
    except Exception as error:
        failure = explain(error)
        raise PipedeckError(scrub(failure.message), scrub(failure.hint)) from None


def _hint(failure: PipedeckError, unsaved: Collection[str]) -> str:
    """The hints are written for a run, whose secrets are saved."""
    if any(f"`pipedeck secret set {name}`" in failure.hint for name in unsaved):
        return "Check the login that you typed, and its rights."
    return failure.hint.replace(" The next run asks again.", "").replace("the step's", "the connection's")
