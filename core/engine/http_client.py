"""Gives a step the HTTP client."""

from dataclasses import replace

from core.connections.http.addresses import Origin, origins_named
from core.connections.http.client import Client
from core.connections.http.pacing import Pacer
from core.connections.http.settings import ClientSettings
from core.engine.connecting import caller_for
from core.engine.context import StepRun
from core.roles import Role, texts_with


def client_for(settings: ClientSettings, run: StepRun, pacer: Pacer | None = None) -> Client:
    def named() -> set[Origin]:
        urls = [url for node in run.assignment.nodes for url in texts_with(node.step, Role.ADDRESS)]
        return origins_named(urls, run.secrets.reveal)

    return Client(settings, replace(caller_for(run, settings.rate), named=named), pacer)


def address_of(url: str) -> str:
    """A URL setting without its login and its query, which change while the place stays the same."""
    scheme, slashes, rest = url.partition("?")[0].rpartition("://")
    host, slash, path = rest.partition("/")
    return scheme + slashes + host.rpartition("@")[2] + slash + path
