"""Tells an outside monitor that the service lives. A dead service cannot raise its own alarm."""

from core.errors import PipedeckError
from core.notify.delivery import revealing
from core.workspace import Workspace


def beat(workspace: Workspace) -> str | None:
    """Call `heartbeat.url`, if it is set. No outbox: a late beat would vouch for a time that is past."""
    if not (url := workspace.settings().heartbeat_url):
        return None
    from core.notify import webhook

    try:
        with revealing(workspace) as secret:
            return webhook.call(url, secret, {})
    except PipedeckError as error:
        raise PipedeckError(f"The heartbeat did not arrive: {error.message}", error.hint) from None
