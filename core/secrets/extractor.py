"""Moves typed credentials into the vault before a document is stored, so that no copy of it holds one."""

from functools import cached_property

from sqlmodel import Session

from core.errors import Conflict
from core.secrets import vault
from core.secrets.detect import words_of
from core.words import numbered
from core.workspace import Workspace
from store import settings

PREFIX = "typed_"


class SecretExtractor:
    """The same value always gets the same secret, so applying a file again changes nothing."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._fresh: dict[str, str] = {}

    def reference(self, called: str, value: str) -> str:
        """The text to stand in place of a credential. Nothing is stored until `keep`."""
        known = self._stored | self._fresh
        name = next((name for name, other in known.items() if other == value), None)
        if name is None:
            name = next(name for name in numbered(PREFIX + words_of(called)[-40:]) if name not in known)
            self._fresh[name] = value
        return f"{{{{ secret.{name} }}}}"

    def keep(self, db: Session) -> None:
        for name, value in self._fresh.items():
            if settings.secret(db, name):
                raise Conflict("Another pipeline was saved at the same moment.", "Save this one again.")
            vault.keep(db, self._workspace, name, value)

    @property
    def fresh_names(self) -> set[str]:
        return set(self._fresh)

    @cached_property
    def _stored(self) -> dict[str, str | None]:
        with self._workspace.store.read() as db:
            values = vault.readable(db, self._workspace)
            names = [secret.name for secret in settings.secrets(db)]
        return {name: values.get(name) for name in names if name.startswith(PREFIX)}
