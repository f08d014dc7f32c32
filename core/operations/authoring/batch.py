"""Saves pipelines and connections all or none: each is checked with no lock held, then all are stored at once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

from sqlmodel import Session

from core.activity import Subject, record
from core.connections.model import Connection
from core.engine.assignment import Node
from core.engine.running.offers import Offers
from core.engine.state import PIPELINE, Kind
from core.engine.step import Source, Step
from core.errors import Conflict, PipedeckError, RequestError, Withdrawn
from core.history.parts import rows_kept
from core.operations.authoring.connections import (
    TYPED_SECRET,
    UNSET_SECRET,
    ConnectionPlan,
    is_connection,
    note_uses,
    notes_on,
    plan_connection,
    store_connection,
)
from core.operations.authoring.credentials import without_credentials
from core.operations.changing import announce_health
from core.operations.lookup import find_pipeline
from core.operations.offers import Offer, standing_offers
from core.operations.pipelines import follow_rename, require_free_name
from core.pipelines.consequences import consequences
from core.pipelines.definition import Definition, Document
from core.pipelines.differences import differences
from core.pipelines.files import Written
from core.pipelines.graph import build_graph, build_steps
from core.pipelines.library import SavedLibrary
from core.pipelines.presets.model import Preset
from core.pipelines.problems import InvalidPipeline, refuse
from core.pipelines.saving import save_version, saved_definition, saved_document
from core.pipelines.state_edits import belongs_to, rewrite_state
from core.pipelines.validation import Checked, check
from core.secrets.extractor import SecretExtractor
from core.service.nodes.presence import wake_supervisors
from core.templates import secrets_in
from core.workspace import Workspace
from store import connections, pipelines, settings, state
from store.tables.pipelines import PipelineRow


class Effect(StrEnum):
    CREATED = "created"
    UPDATED = "updated"
    UNCHANGED = "unchanged"


@dataclass(frozen=True)
class Saved:
    id: int
    name: str
    version: int
    effect: Effect
    notes: tuple[str, ...]
    """What the change means for state, secrets and blocks."""
    offers: tuple[Offer, ...] = ()
    """The replays and rereads that it calls for."""


@dataclass(frozen=True)
class SavedConnection:
    name: str
    effect: Effect
    used_by: tuple[str, ...]
    notes: tuple[str, ...]
    kind: str = "connection"


@dataclass(frozen=True)
class Plan:
    checked: Checked
    replaces: PipelineRow | None
    saved_steps: Sequence[Step]
    effect: Effect
    notes: tuple[str, ...]


class SaveBatch:
    def __init__(
        self, workspace: Workspace, documents: Sequence[Document] = (), sources: Sequence[Written] = ()
    ) -> None:
        """`sources`, if given, has the text that each of the documents was read from."""
        self.extractor = SecretExtractor(workspace)
        self.saved_connections: list[SavedConnection] = []
        self._workspace, self._documents, self._sources = workspace, documents, sources
        self._names = [
            None if is_connection(each) else str(each.get("name", "")).strip() for each in documents
        ]
        self._plans: dict[int, Plan] = {}
        self._underway: set[int] = set()

    def apply(self) -> list[Saved]:
        """Create or update each of the documents, by name. The connections are then in `saved_connections`."""
        for name, planned in self._connections.items():
            if planned.saved and planned.changes:
                self.graphs_using(name)
        places = [index for index, name in enumerate(self._names) if name is not None]
        return self.save([self._plan_by_name(index) for index in places])

    def graphs_using(self, connection: str) -> list[list[Node]]:
        """Those of the saved pipelines, as they are with this batch's connections. Raises if one would break."""
        with self._workspace.store.read() as db:
            users = [saved_document(db, row) for row in connections.users(db, connection)]
        graphs = []
        for document in users:
            try:
                if document["name"] not in self._names:
                    graphs.append(build_graph(Definition.model_validate(document), self))
            except InvalidPipeline as invalid:
                message = f"{document['name']} could not use {connection} any more: {invalid.problems[0]}."
                raise RequestError(message, "Nothing was saved.") from invalid
        return graphs

    def plan(self, document: Document, replaces: PipelineRow | None, ids_are_chosen: bool = True) -> Plan:
        """A step whose id the user chose keeps its state even if it now has another address."""
        with self._workspace.store.read() as db:
            saved = saved_document(db, replaces) if replaces else None
            remembered = state.sizes(db, replaces.id) if replaces else {}
        saved_folder = saved["folder"] if saved else None
        folder = document.get("folder") or saved_folder or str(self._workspace.home)
        protected = without_credentials(self._workspace, document, self.extractor)
        checked = check(protected | {"folder": folder}, self, saved)
        steps = build_steps(saved["steps"], self, saved_folder) if saved else []
        if not ids_are_chosen:
            places = {(node.id, node.step.use, node.step.traits.address) for node in checked.nodes}
            moved = [step.id for step in steps if (step.id, step.use, step.traits.address) not in places]
            checked = replace(checked, replaced_steps=moved)
        same = checked.document | {"name": checked.definition.name} == saved
        effect = Effect.UNCHANGED if same else Effect.UPDATED
        if saved is None:
            effect = Effect.CREATED
        notes = (
            *consequences(steps, saved_folder, checked, remembered),
            *self._about_secrets(checked.document),
            *self._unmet_needs(checked),
        )
        return Plan(checked, replaces, steps, effect, notes)

    def save(self, plans: Sequence[Plan]) -> list[Saved]:
        with self._workspace.store.write() as db:
            self.extractor.keep(db)
            for planned in self._connections.values():
                store_connection(db, self._workspace, planned)
            rows = [self._store(db, plan) for plan in plans]
            for row, plan in zip(rows, plans, strict=True):
                note_uses(db, self._workspace, row, plan.checked.nodes)
            self.saved_connections = [_saved_connection(db, each) for each in self._connections.values()]
            offers = [_review_offers(db, row, plan) for row, plan in zip(rows, plans, strict=True)]
        wake_supervisors(self._workspace)
        return [
            Saved(row.id, row.name, row.version, plan.effect, plan.notes, offered)
            for row, plan, offered in zip(rows, plans, offers, strict=True)
        ]

    def _plan_by_name(self, index: int) -> Plan:
        if index in self._plans:
            return self._plans[index]
        name = self._names[index] or ""
        self._underway.add(index)
        with self._locating(index):
            if name and self._names.index(name) < index:
                raise refuse(("name",), f"another of these pipelines is also called {name}")
            with self._workspace.store.read() as db:
                replaces = pipelines.by_name(db, name)
            self._plans[index] = self.plan(self._documents[index], replaces)
        self._underway.remove(index)
        return self._plans[index]

    @contextmanager
    def _locating(self, index: int) -> Iterator[None]:
        try:
            yield
        except InvalidPipeline as invalid:
            if self._sources:
                raise self._sources[index].located(invalid) from invalid
            raise

    @cached_property
    def _connections(self) -> dict[str, ConnectionPlan]:
        plans = {}
        for index, document in enumerate(self._documents):
            if is_connection(document):
                with self._locating(index):
                    plan = plan_connection(self._workspace, document)
                    if plan.connection.name in plans:
                        raise refuse(("connection",), "another of these connections has the same name")
                plans[plan.connection.name] = plan
        return plans

    def connection(self, name: str) -> Connection:
        if planned := self._connections.get(name):
            return planned.connection
        with self._workspace.store.read() as db:
            return SavedLibrary(db).connection(name)

    def preset(self, name: str) -> Preset:
        with self._workspace.store.read() as db:
            return SavedLibrary(db).preset(name)

    def pipeline(self, name: str) -> Definition | None:
        """One that is saved together with its parent counts as it will be."""
        if name not in self._names:
            with self._workspace.store.read() as db:
                return saved_definition(db, name)
        if (index := self._names.index(name)) in self._underway:
            raise refuse(("steps",), f"this pipeline and {name} would run each other in a cycle")
        return self._plan_by_name(index).checked.definition

    def _about_secrets(self, document: Document) -> Iterator[str]:
        for name in sorted(secrets_in(document)):
            if name in self.extractor.fresh_names:
                yield TYPED_SECRET.format(name=name)
                continue
            with self._workspace.store.read() as db:
                is_set = settings.secret(db, name) is not None
            if not is_set:
                yield UNSET_SECRET.format(name=name)

    def _unmet_needs(self, checked: Checked) -> Iterator[str]:
        for node in checked.nodes:
            try:
                node.step.check(self._workspace)
            except Withdrawn:
                raise
            except PipedeckError as error:
                yield f"{node.id} cannot run yet. {error.with_hint}"

    def _store(self, db: Session, plan: Plan) -> PipelineRow:
        name, now = plan.checked.definition.name, self._workspace.clock.now()
        row, action, changes = None, "add", ""
        if plan.replaces:
            row = find_pipeline(db, plan.replaces.id)
            require_version(row, plan.replaces.version)
            if plan.effect is Effect.UNCHANGED:
                return row
            action, changes = "edit", ", ".join(differences(saved_document(db, row), plan.checked.document))
            self._set_state_aside(db, row, plan)
        if row is None or row.name != name:
            require_free_name(db, name)
            if row:
                follow_rename(db, row.name, name, now)
        row = save_version(db, row, plan.checked.document, now)
        record(db, self._workspace, action, Subject.of(row), changes)
        announce_health(db, self._workspace, row)
        return row

    def _set_state_aside(self, db: Session, pipeline: PipelineRow, plan: Plan) -> None:
        gone = plan.checked.replaced_steps
        places = [
            place
            for place in state.sizes(db, pipeline.id)
            # What a removed target was still owed passes to the one that takes its place.
            if place[1] != Kind.PLACE and any(belongs_to(place[0], step) for step in gone)
        ]
        if places:
            steps = ", ".join(sorted({step for step, _ in places}))
            summary = f"set aside the state of {steps} for version {pipeline.version + 1}"
            rewrite_state(db, pipeline, {place: {} for place in places}, summary, self._workspace.clock.now())
        elif any(isinstance(step, Source) and step.id in gone for step in plan.saved_steps):
            pipeline.state_epoch += 1  # A first run in flight must not leave its positions to another source.


def _saved_connection(db: Session, plan: ConnectionPlan) -> SavedConnection:
    name, effect = plan.connection.name, Effect.UPDATED if plan.changes else Effect.UNCHANGED
    users = tuple(row.name for row in connections.users(db, name))
    return SavedConnection(name, effect if plan.saved else Effect.CREATED, users, tuple(notes_on(db, plan)))


def _review_offers(db: Session, pipeline: PipelineRow, plan: Plan) -> tuple[Offer, ...]:
    if plan.effect is not Effect.UPDATED:
        return ()
    entries = state.load(db, pipeline.id, PIPELINE, Kind.OFFER)
    kept = {step: rows_kept(each) for step, each in state.of_kind(db, pipeline.id, Kind.HISTORY).items()}
    fresh = Offers(plan.checked.nodes, entries, kept).review()
    state.replace(db, pipeline.id, PIPELINE, Kind.OFFER, entries)
    return tuple(offer for offer in standing_offers(db, pipeline.id) if offer.step in fresh)


def require_version(pipeline: PipelineRow, version: int) -> None:
    if pipeline.version != version:
        raise Conflict(
            f"Someone saved version {pipeline.version} of {pipeline.name} while you edited version {version}.",
            "Nothing was saved. Open it again and repeat your change.",
        )
