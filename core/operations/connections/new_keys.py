"""Trying a secret's new value before it takes the place of the old one."""

from core.errors import PipedeckError
from core.operations.connections.reaching import try_settings
from core.workspace import Workspace
from store import connections


def require_working(workspace: Workspace, secret: str, value: str, hint: str) -> None:
    """Test each connection that uses the secret with this value. Raises, with the hint, if one fails."""
    with workspace.store.read() as db:
        documents = [row.document for row in connections.every(db) if secret in row.secrets]
    for document in documents:
        verdict = try_settings(workspace, document, {secret: value.strip("\r\n")})
        if not verdict.ok:
            raise PipedeckError(verdict.message, hint)
