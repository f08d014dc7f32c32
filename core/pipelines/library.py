"""What a pipeline may name: other pipelines, connections and presets."""

from typing import TYPE_CHECKING, Protocol

from sqlmodel import Session

from core.connections.kinds import model_for
from core.errors import NotFound, suggest
from core.pipelines.definition import Definition
from core.pipelines.presets.finding import find_preset
from core.pipelines.presets.model import Preset
from core.pipelines.saving import saved_definition
from store import connections
from store.tables.connections import ConnectionRow

if TYPE_CHECKING:
    from core.connections.model import Connection


class Library(Protocol):
    def pipeline(self, name: str) -> Definition | None: ...

    def connection(self, name: str) -> "Connection":
        """Raises NotFound."""

    def preset(self, name: str) -> Preset:
        """Raises NotFound."""


class SavedLibrary:
    def __init__(self, db: Session) -> None:
        self._db = db

    def pipeline(self, name: str) -> Definition | None:
        return saved_definition(self._db, name)

    def connection(self, name: str) -> "Connection":
        document = find_connection(self._db, name).document
        model = model_for(document["url"])
        assert model
        return model.model_validate(document)

    def preset(self, name: str) -> Preset:
        return find_preset(self._db, name)


def find_connection(db: Session, name: str) -> ConnectionRow:
    storable = name.encode(errors="replace").decode().replace("\0", "?").strip()
    if found := connections.by_name(db, storable):
        return found
    hint = suggest(name, connections.names(db)) or "Add it with `pipedeck connection add NAME URL`."
    raise NotFound(f"There is no connection {storable}.", hint)
