import pytest

from tests.support.cli import cli  # noqa: F401
from tests.support.clouds import only_loopback  # noqa: F401


@pytest.fixture
def connect(serve, cli):
    """Serves a stand-in, and adds a connection to it under its preset's name."""

    def add(stand_in, *settings, path=""):
        site = serve(stand_in)
        options = [part for each in (*stand_in.login, *settings) for part in ("--set", each)]
        cli("connection", "add", stand_in.preset, site.url + path, *options)
        return site

    return add
