"""A secret that a source repeats in its rows reaches no target."""

import pytest

from core.operations.admin.secrets import set_secret
from tests.support.history import ago, column, table

KEY = "k3y/with+signs"


def source(deck, serve, secret, **row):
    set_secret(deck.workspace, "key", secret)
    url = serve(lambda _: [{"time": ago(1), "level": 1.5, **row}]).url
    return {"use": "read_http", "url": url + "?k={{ secret.key }}&from={{ since }}", "time": "time"}


@pytest.mark.parametrize(
    ("secret", "name", "value"),
    [
        (KEY, "link", "https://example.org/rows?k=k3y%2Fwith%2Bsigns"),
        (KEY, "asked", [{"with": [KEY]}]),
        ("field", "password", "field"),
        ("field", "link", "https://example.org/rows?api_key=field"),
        ("field", "asked", [{"token": "field"}]),
    ],
)
def test_the_target_waits_until_the_column_is_dropped(deck, serve, secret, name, value):
    read = source(deck, serve, secret, **{name: value})
    write = {"use": "write_files", "path": "out.jsonl"}

    run = deck.run(read, write, status="failed")

    assert f"a secret stands in {name}" in run.error
    assert not (deck.folder / "out.jsonl").exists()
    deck.run(read, {"use": "select", "drop": name}, write)
    [line] = (deck.folder / "out.jsonl").read_text().splitlines()
    assert "1.5" in line and name not in line


def test_a_column_that_is_allowed_is_written_as_it_came(deck, serve):
    read = source(deck, serve, KEY, device=KEY)
    deck.run(read, table(), status="failed")

    deck.run(read, table() | {"allow_secrets": "Device"})

    assert column(deck, "SELECT device FROM t") == [KEY]


def test_a_plain_word_that_is_also_a_password_is_data(deck, serve):
    deck.run(source(deck, serve, "field", site="North field"), table())

    assert column(deck, "SELECT site FROM t") == ["North field"]


def test_a_request_is_judged_by_the_columns_that_it_sends(deck, serve):
    read, platform = source(deck, serve, KEY, echo=KEY), serve(lambda _: {})
    write = {"use": "write_http", "url": platform.url}
    deck.run(read, write, status="failed")
    deck.run(read, write | {"json": {"v": "{{ echo }}"}}, status="failed")

    deck.run(read, write | {"json": {"v": "{{ level }}"}})

    assert [call.json for call in platform.calls] == [{"v": 1.5}]
