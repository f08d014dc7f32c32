"""A vendor's API with one key, and pipelines that poll it through the connection `vendor`."""

import pytest

from console.demo.loopback import Reply

KEY = "first-key-4711"


class Vendor:
    def __init__(self, serve, cli, deck):
        self.key, self.refusals, self.special = KEY, 0, {}
        self.site = serve(self._answer)
        self._cli, self._deck = cli, deck

    def connect(self, *settings):
        options = [part for each in (f"auth.bearer={KEY}", *settings) for part in ("--set", each)]
        self._cli("connection", "add", "vendor", f"{self.site.url}/v1", *options)

    def poll(self, *names, **settings):
        for name in names:
            step = {"use": "read_http", "connection": "vendor", "url": f"devices/{name}"}
            self._deck.apply(step, name=name, **settings)

    def _answer(self, call):
        if call.headers.get("authorization") != f"Bearer {self.key}":
            self.refusals += 1
            return Reply({"error": f"key [{call.headers.get('authorization')}] has expired"}, 401)
        return self.special.get(call.path, [{"path": call.path}])


@pytest.fixture
def vendor(serve, cli, deck):
    return Vendor(serve, cli, deck)
