"""Adding, changing, exporting and removing connections."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from core.activity import Subject, record
from core.connections.model import Url
from core.errors import Conflict, NotFound, RequestError, suggest
from core.operations.admin.secrets import unused_secrets
from core.operations.authoring.batch import SaveBatch, SavedConnection
from core.pipelines.definition import Document
from core.pipelines.files import read_pipelines, read_value, write_yaml
from core.pipelines.library import find_connection
from core.system.editor import edit_file
from core.words import listed
from core.workspace import Workspace
from store import connections, settings


def new_connection(workspace: Workspace, name: str, url: str) -> Document:
    """A document to go on from. Its relative paths start in the working directory."""
    with workspace.store.read() as db:
        if name.isprintable() and connections.by_name(db, name.strip()):
            hint = f"Change it with `pipedeck connection edit {name}`."
            raise Conflict(f"There is already a connection {name}.", hint)
    return {"connection": name, "url": url.strip(), "folder": str(Path.cwd())}


def export_connection(workspace: Workspace, name: str) -> Document:
    """The document as it was saved. It holds no password."""
    with workspace.store.read() as db:
        return find_connection(db, name).document


def save_connection(workspace: Workspace, document: Document) -> SavedConnection:
    """Create or update it by its name. Runs that start from now on use it."""
    batch = SaveBatch(workspace, [document])
    batch.apply()
    return batch.saved_connections[0]


def edited_as_text(workspace: Workspace, document: Document) -> Document:
    """Through the user's editor. The file is private and does not stay, as a password may be typed into it."""
    with TemporaryDirectory(dir=workspace.home) as folder:
        path = Path(folder) / f"{document['connection']}.yaml"
        path.write_text(write_yaml(document), encoding="utf-8")
        edit_file(path)
        return read_pipelines(path.read_bytes(), path.name)[0].document


def remove_connection(workspace: Workspace, name: str) -> None:
    """The secrets that were made for it go too, unless something else has come to use them."""
    with workspace.store.write() as db:
        row = find_connection(db, name)
        require_unused(row.name, [pipeline.name for pipeline in connections.users(db, row.name)])
        connections.remove(db, row)
        db.flush()
        for secret in unused_secrets(db) & set(row.typed_secrets):
            db.delete(settings.secret(db, secret))
        record(db, workspace, "remove", Subject("connection", row.name))


def require_unused(name: str, users: Sequence[str]) -> None:
    if users:
        raise Conflict(f"The connection {name} is used by {listed(users)}.", "Take it out of them first.")


def with_settings(document: Document, changes: Mapping[str, Any], removed: Sequence[str] = ()) -> Document:
    """A key such as `auth.bearer` reaches into a setting."""
    changed = deepcopy(document)
    for key in removed:
        parent, last = _place_of(changed, key)
        if last not in parent:
            raise NotFound(f"The connection has no setting {key}.", suggest(last, parent))
        del parent[last]
    for key, value in changes.items():
        parent, last = _place_of(changed, key)
        parent[last] = value
    if "password" in changes and (url := Url.split(str(changed.get("url")))) and ":" in url.login:
        # The new password takes the place of the one in the address.
        changed["url"] = str(url._replace(login=url.login.partition(":")[0] + "@"))
    return _without_empty(changed)


def typed_value(key: str, text: str) -> Any:
    """A list or a mapping is YAML. Any other value is taken as typed, as a password may hold any sign."""
    is_reference = text.lstrip().startswith("{{")
    if text.lstrip().startswith(("{", "[")) and not is_reference:
        try:
            return read_value(text, f"the value of {key}")
        except RequestError:
            if "." not in key:
                raise
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'"
    return text[1:-1] if is_quoted else text


def _place_of(document: Document, key: str) -> tuple[dict[str, Any], str]:
    """The name of a header or of a parameter may have dots of its own."""
    first, dot, rest = key.partition(".")
    if not dot:
        return document, key
    if not isinstance(document.get(first), dict):
        document[first] = {}
    return (document[first], rest) if first in ("headers", "params") else _place_of(document[first], rest)


def _without_empty(document: Document) -> Document:
    pruned = {
        key: _without_empty(value) if isinstance(value, dict) else value for key, value in document.items()
    }
    return {key: value for key, value in pruned.items() if value != {}}
