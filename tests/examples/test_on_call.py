import runpy
import threading
from pathlib import Path

import httpx
import pytest

from core.activity import actor
from core.notify.delivery import deliver_due
from core.operations.admin.config import set_setting
from core.operations.admin.secrets import set_secret
from core.operations.authoring.editing import apply_documents
from core.operations.monitoring.incidents import get_incident
from tests.support.console import console
from tests.support.runs import execute_queued

EXAMPLE = Path(__file__).parents[2] / "examples" / "on-call"
WELLS = ["well-000", "well-012", "well-024"]


@pytest.fixture
def vendor(deck):
    with runpy.run_path(str(EXAMPLE / "vendor.py"))["Vendor"](0) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.clock = lambda: deck.workspace.clock.now().timestamp()
        set_secret(deck.workspace, "vendor", server.key)
        set_setting(deck.workspace, "alerts.webhook", f"{server.url}/pager")
        fleet = runpy.run_path(str(EXAMPLE / "pipelines.py"))["fleet"](26, server.url)
        apply_documents(deck.workspace, [each | {"folder": str(deck.folder)} for each in fleet])
        yield server
        server.shutdown()


async def test_an_expired_key_takes_one_page_one_edit_and_one_rerun(deck, vendor, clock):
    for name in [*WELLS, "archive"]:
        deck.run(name=name)
    new_key = httpx.post(f"{vendor.url}/expire").json()["new_key"]
    clock.advance("30m")
    deck.run(name="river-001")
    for name in WELLS[:2]:
        deck.run(name=name, status="failed")

    async with console(deck.workspace) as ui:
        assert "2 share one cause" in ui.words
        await ui.press("4")
        assert "401" in ui.words
        assert "example-key" not in ui.text
        await ui.press("e")
        deck.run(name=WELLS[2], status="failed")  # While the new key is being looked for.
        deliver_due(deck.workspace, at_once=True)
        clock.advance("2m")
        await ui.paste(f"{new_key}\n")
        await ui.press("enter")
        assert "Run 3 pipelines now?" in ui.words
        await ui.press("y")
    clock.advance("1m")
    execute_queued(deck.workspace)
    deliver_due(deck.workspace, at_once=True)

    alert, recovery = vendor.pages
    assert "well-000, well-012, well-024: errored" in alert
    assert recovery.startswith("3 pipelines recovered")
    assert (vendor.refused_logins, vendor.too_many) == (1, 0)
    counts = deck.sql(
        "select count(*) from readings where station like 'well%' group by station", "readings.db"
    )
    assert counts == [(60 + 33,)] * 3
    assert [event.text for event in get_incident(deck.workspace).timeline if " to " not in event.text] == [
        "well-000, well-012, well-024 joined",
        f"{actor()}: run well-000, well-012, well-024",
        f"{actor()}: set secret vendor",
        f"{actor()}: run well-000, well-012, well-024",
        "well-000, well-012, well-024 left, healthy",
        "the incident ended",
    ]
