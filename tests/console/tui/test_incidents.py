import pytest

from console.demo.loopback import Reply
from core.operations.admin.secrets import set_secret
from core.operations.monitoring import incidents
from core.operations.running import runs
from core.service.jobs import claim
from tests.console.tui.conftest import ROWS
from tests.support.alerts import report
from tests.support.console import console
from tests.support.runs import execute_queued


@pytest.fixture
def outage(workspace, deck, serve, service):
    """Three pipelines are refused for one expired key, and a fourth is well."""

    def vendor(call):
        return [{"n": 1}] if call.headers["authorization"] == "Bearer fresh-key" else Reply("[expired]", 401)

    source = {"use": "read_http", "url": serve(vendor).url, "auth": {"bearer": "{{ secret.vendor }}"}}
    set_secret(workspace, "vendor", "stale-key")
    for name in ("east", "north", "west"):
        deck.run(source, name=name, status="failed", health={"errored_after": 1})
    deck.run(ROWS, name="well")


async def test_an_expired_key_takes_one_secret_edit_and_one_bulk_action(workspace, outage, health):
    async with console(workspace) as ui:
        assert "vendor" in ui.line_with("3 share one cause")
        await ui.press("4")
        assert "401" in ui.words
        await ui.press("e")
        await ui.paste("fresh-key\n")
        assert "fresh-key" not in ui.text
        await ui.press("enter")
        assert "Run 3 pipelines now?" in ui.text
        await ui.press("y", "r", "y")
        assert len(execute_queued(workspace)) == 3
        await ui.refresh()
        assert "over" in ui.line_with("❯")
    assert set(health().values()) == {"healthy"}


async def test_an_incident_is_muted_told_and_followed_to_its_pipeline(workspace, outage):
    async with console(workspace) as ui:
        await ui.press("G", "4", "m", "down", *"Vendor called", "enter", "t", "y")
        [incident] = incidents.list_incidents(workspace)
        assert (incident.muted_until.hour, incident.note) == (14, "Vendor called")
        assert "east, north, west joined" in ui.app.clipboard
        await ui.press("escape", "enter")
        assert "east" in ui.line_with("❯")


async def test_a_run_that_hangs_is_not_buried(workspace, deck, clock, service):
    deck.run(ROWS, name="slow")
    claim(workspace, runs.start_run(workspace, "slow").id, service)
    clock.advance("4h")
    async with console(workspace) as ui:
        assert "hung" in ui.line_with("❯") and "no progress for 4h" in ui.words


async def test_a_steps_problems_are_shown_and_dismissed(workspace, deck, service, health):
    deck.run(ROWS)
    report(workspace, "orphans", "3 rows are [orphans]", "Prune NAME.")
    report(workspace, "resend", "9 readings wait")
    async with console(workspace) as ui:
        assert "3 rows are [orphans]" in ui.words and "Prune test." in ui.words
        await ui.press("m", *"resend", "enter", "y")
        await ui.refresh()
        assert "9 readings wait" not in ui.words and health() == {"test": "degraded"}
        await ui.press("m", "y")
    assert health() == {"test": "healthy"}
