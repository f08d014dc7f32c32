"""Checks and stores connections, as part of a batch that may also hold pipelines."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

from pydantic import ValidationError
from sqlmodel import Session

from core.activity import Subject, record
from core.connections.kinds import MODEL_OF_SCHEME, model_for
from core.connections.logins import note_new_login
from core.connections.model import Connection
from core.engine.assignment import Node
from core.errors import Conflict
from core.operations.changing import announce_health
from core.operations.lookup import find_pipeline
from core.operations.pipelines import parents_of
from core.pipelines.definition import Definition, Document
from core.pipelines.graph import build_graph
from core.pipelines.library import SavedLibrary, find_connection
from core.pipelines.problems import InvalidPipeline, problems_in, refuse
from core.pipelines.validation import check_text
from core.roles import Role, texts_with
from core.secrets import vault
from core.secrets.detect import words_of
from core.secrets.inline import replace_credentials
from core.templates import secrets_in
from core.words import numbered
from core.workspace import Workspace
from store import connections, pipelines, settings
from store.tables.connections import ConnectionRow
from store.tables.pipelines import PipelineRow

TYPED_SECRET = "A password or key that was typed in is kept encrypted, as the secret {name}."
UNSET_SECRET = "The secret {name} is not set yet. Set it with `pipedeck secret set {name}`."
_NO_PART_IN_LOGIN = {"description", "rate", "parallel", "expires", "test_path"}


@dataclass(frozen=True)
class ConnectionPlan:
    document: Document
    """With references in place of its credentials."""
    connection: Connection
    typed: dict[str, str]
    """The credentials that were typed in and are not stored yet, by the names of their secrets."""
    saved: Document | None

    @property
    def changes(self) -> list[str]:
        """The settings and the secrets that differ from the saved ones."""
        saved = self.saved or {}
        keys = [key for key in saved | self.document if saved.get(key) != self.document.get(key)]
        return [*keys, *(f"the secret {name}" for name in self.typed)]


def is_connection(document: Document) -> bool:
    return "connection" in document and "steps" not in document


def connection_model(url: object) -> type[Connection]:
    if model := model_for(url):
        return model
    schemes = ", ".join(f"{scheme}://" for scheme in MODEL_OF_SCHEME)
    raise refuse(("url",), f"give the server's address, starting with one of {schemes}")


def plan_connection(workspace: Workspace, given: Document) -> ConnectionPlan:
    """Raises InvalidPipeline for what is wrong with it."""
    check_text(given)
    given = {key: value for key, value in given.items() if value is not None}
    model = connection_model(given.get("url"))
    name = str(given.get("connection", "")).strip()
    with workspace.store.read() as db:
        saved = connections.by_name(db, name) if name.isprintable() else None
        owned = _OwnSecrets(db, workspace, name, saved, given)
    document = replace_credentials(given | {"connection": name}, owned.reference, model)
    document["folder"] = document.get("folder") or (
        saved.document["folder"] if saved else str(workspace.home)
    )
    try:
        connection = model.model_validate(document)
    except ValidationError as error:
        raise InvalidPipeline(problems_in(error, model, document)) from error
    return ConnectionPlan(document, connection, owned.changed, saved.document if saved else None)


def store_connection(db: Session, workspace: Workspace, plan: ConnectionPlan) -> None:
    connection, now = plan.connection, workspace.clock.now()
    row = connections.by_name(db, connection.name)
    if (row.document if row else None) != plan.saved:
        raise Conflict(
            f"Someone saved the connection {connection.name} at the same moment.", "Save it again."
        )
    if not plan.changes:
        return
    row = row or ConnectionRow(name=connection.name, document={}, saved_at=now)
    fresh = [name for name in plan.typed if settings.secret(db, name) is None]
    for name, value in plan.typed.items():
        vault.keep(db, workspace, name, value)
    if set(plan.changes) - _NO_PART_IN_LOGIN:
        note_new_login(row, now)
    row.document, row.saved_at, row.typed_secrets = plan.document, now, [*row.typed_secrets, *fresh]
    row.kind, row.host, row.secrets = connection.kind, connection.host, sorted(secrets_in(plan.document))
    row.rate, row.expires = connection.rate, connection.expires
    row.requests_at_once = None if connection.has_sessions else connection.parallel
    row.runs_at_once = connection.parallel if connection.has_sessions else None
    db.add(row)
    db.flush()
    subject = Subject("connection", row.name)
    if plan.saved:
        record(db, workspace, "edit", subject, ", ".join(plan.changes))
    else:
        record(db, workspace, "add", subject)


def note_uses(db: Session, workspace: Workspace, pipeline: PipelineRow, nodes: Sequence[Node]) -> None:
    """Store which connections a saved pipeline uses. Those of its children are its own too."""
    names = {name for node in nodes for name in texts_with(node.step, Role.CONNECTION)}
    if not connections.set_uses(db, pipeline.id, [find_connection(db, name).name for name in names]):
        return
    announce_health(db, workspace, pipeline)
    if pipeline.version == 1:
        return
    for parent in parents_of(db, pipeline.name):
        with suppress(InvalidPipeline):  # Its next run says what the edit has broken.
            graph = build_graph(Definition.model_validate(parent), SavedLibrary(db))
            note_uses(db, workspace, find_pipeline(db, parent["name"]), graph)


def notes_on(db: Session, plan: ConnectionPlan) -> Iterator[str]:
    for name in sorted(secrets_in(plan.document)):
        if name in plan.typed:
            yield TYPED_SECRET.format(name=name)
        elif settings.secret(db, name) is None:
            yield UNSET_SECRET.format(name=name)
    if plan.saved and "url" in plan.changes and connections.users(db, plan.connection.name):
        yield (
            "Its sources keep their positions. If the address is another place, its targets count as new, "
            "and are given the history."
        )


class _OwnSecrets:
    """Names the secrets for typed credentials. The first is called as the connection is.

    A new value takes the place of the old one, since what a platform was sent is remembered by these names.
    """

    def __init__(
        self, db: Session, workspace: Workspace, name: str, saved: ConnectionRow | None, given: Document
    ) -> None:
        self.changed: dict[str, str] = {}
        self._name, self._values = name, vault.readable(db, workspace)
        others = [row.secrets for row in connections.every(db) if row.name != name]
        others += [list(names) for _, names in pipelines.secrets_in_use(db)]
        existing = {secret.name for secret in settings.secrets(db)}.union(*others)
        own = {*saved.secrets, *saved.typed_secrets} if saved else set()
        self._taken = (existing - own) | secrets_in(given)

    def reference(self, called: str, value: str) -> str:
        names = chain([self._name], numbered(f"{self._name}.{words_of(called)[-30:]}"))
        name = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        if self._values.get(name) != (value := value.strip("\r\n")):
            self.changed[name] = value
        return f"{{{{ secret.{name} }}}}"
