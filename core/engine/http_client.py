"""Gives a step the HTTP client."""

from core.connections.http.addresses import Origin, origins_named
from core.connections.http.client import Caller, Client
from core.connections.http.settings import ClientSettings
from core.engine.context import StepRun


def client_for(settings: ClientSettings, run: StepRun) -> Client:
    def named() -> set[Origin]:
        steps = [node.step.model_dump(exclude_defaults=True) for node in run.assignment.nodes]
        return set(origins_named(steps, run.secrets.reveal))

    return Client(
        settings,
        Caller(run.secrets.reveal, run.wait, run.secrets.scrubber.add, run.workspace.clock, named, run.path),
    )


def address_of(url: str) -> str:
    """A URL setting without its login and its query, which change while the place stays the same."""
    scheme, slashes, rest = url.partition("?")[0].rpartition("://")
    host, slash, path = rest.partition("/")
    return scheme + slashes + host.rpartition("@")[2] + slash + path
