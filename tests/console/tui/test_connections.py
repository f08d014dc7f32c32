import pytest

from core.operations.connections.listing import get_connection, list_connections
from core.operations.pipelines import export_pipeline
from core.secrets.vault import reveal
from tests.console.tui.conftest import ROWS
from tests.support.cli import cli  # noqa: F401
from tests.support.console import console
from tests.support.runs import execute_queued
from tests.support.vendor import KEY, vendor  # noqa: F401


@pytest.fixture
def outage(vendor, deck, service):
    vendor.connect("description=Ring Ann")
    vendor.poll("east", "west", "daily", health={"errored_after": 1})
    vendor.key = "second-key"
    for name in ("east", "west"):
        deck.run(name=name, status="failed")


async def test_a_new_key_is_tested_before_it_is_saved_and_all_run_again(outage, workspace, cli, health):
    async with console(workspace) as ui:
        assert "vendor refuses the login" in ui.line_with("2 share one cause")
        await ui.press("4", "a", "enter", "c")
        assert "3 pipelines" in ui.line_with("Used by") and "Ring Ann" in ui.text
        await ui.press("e", *"mistyped", "enter")
        assert "401" in ui.words and "mistyped" not in ui.text and reveal(workspace, "vendor") == KEY
        await ui.fill("value", "second-key\n")
        await ui.press("enter", "y", "8")
        assert "set" in ui.line_with("secret vendor")
    assert len(execute_queued(workspace)) == 2
    assert health() == {"east": "healthy", "west": "healthy", "daily": "new"}
    status = cli("status", "--connection", "vendor").stdout
    assert "2 of 3 pipelines caught up" in status and "Yet to run: daily." in status


async def test_one_in_use_is_not_offered_for_removal(outage, workspace):
    async with console(workspace) as ui:
        await ui.press("5", "D")
        assert "is used by" in ui.news and "Remove vendor?" not in ui.text


async def test_a_connection_is_held_until_morning_and_released_by_a_new_key(outage, workspace, health):
    async with console(workspace) as ui:
        await ui.press("5", "h", *"09:00", "enter")
        assert ui.line_with("on hold until 2026-06-16 09:00")
        assert set(health().values()) == {"blocked"}
        await ui.press("e", *"second-key", "enter", "y")
    assert not get_connection(workspace, "vendor").held


async def test_one_is_added_with_a_hidden_key_tested_and_removed(vendor, workspace):
    async with console(workspace) as ui:
        await ui.press("5", "a", *"vendor", "enter")
        await ui.paste(vendor.site.url)
        await ui.press("enter")
        await ui.fill("auth.bearer", KEY)
        assert KEY not in ui.text
        await ui.press("enter", "t")
        assert "vendor works" in ui.news and reveal(workspace, "vendor") == KEY
        await ui.press("D", "y")
    assert list_connections(workspace) == []


async def test_the_editor_picks_devices_and_a_table_from_their_servers(vendor, workspace, cli, deck):
    vendor.connect()
    vendor.special["/v1/devices"] = {
        "data": [{"serial": "A7", "site": "dam"}, {"serial": "B2", "site": "dam"}]
    }
    deck.run(ROWS, {"use": "write_sql", "url": "sqlite:///out.db", "table": "levels", "key": "n"})
    cli("connection", "add", "db", "sqlite:///out.db")
    source = {"use": "read_http", "connection": "vendor", "url": "devices/{{ item }}", "for_each": ["A7"]}
    deck.apply(source, {"use": "write_sql", "url": "sqlite:///out.db", "table": "other", "key": "path"})

    async with console(workspace) as ui:
        await ui.press("e", "ctrl+t", "b", *"devices", "enter")
        assert "site dam" in ui.line_with("B2")
        await ui.press("enter", "down", "b", "enter", "enter", "ctrl+s")

    read, write = export_pipeline(workspace, "test")["steps"]
    assert read["for_each"] == {"url": "devices", "records": "data[].serial"}
    assert (write["connection"], write["table"]) == ("db", "levels")


async def test_a_pipeline_is_paused_until_a_time(workspace, deck, cli):
    deck.apply(ROWS, every="1h")
    async with console(workspace) as ui:
        await ui.press("u", *"09:00", "enter")
    assert "09:00" in cli.json("show", "test")["reason"]
