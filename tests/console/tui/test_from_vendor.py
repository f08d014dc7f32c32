from core.operations.connections.listing import list_connections
from core.operations.running import runs
from tests.support import clouds
from tests.support.clouds import KEY
from tests.support.console import console
from tests.support.platforms import Eagle
from tests.support.runs import execute_queued

FROM_A_VENDOR = ("n", *"From a vendor", "enter")


async def test_a_wrong_key_is_asked_again_and_one_device_is_chosen(
    workspace, deck, serve, clock, monkeypatch
):
    monkeypatch.chdir(deck.folder)
    site = serve(clouds.Licor(clock))
    async with console(workspace) as ui:
        await ui.press(*FROM_A_VENDOR, *"licor", "enter")
        await ui.press(*site.url, "down", *"wrong-0451-abcdef", "enter")
        assert "401" in ui.text
        assert not list_connections(workspace)

        await ui.fill("auth.bearer", KEY)
        assert KEY not in ui.text
        await ui.press("enter")
        await ui.press(*"Mast 202", "enter", "enter", *"SQLite", "enter", "ctrl+s", "r")
    execute_queued(workspace)

    assert deck.sql("select distinct logger_sn from licor", "readings.db") == [("202",)]


async def test_typed_devices_reach_a_platform(workspace, serve, clock):
    site, platform = serve(clouds.Usgs(clock)), Eagle()
    async with console(workspace) as ui:
        await ui.press(*FROM_A_VENDOR, *"usgs", "enter")
        await ui.press(*site.url, "enter")
        await ui.press(*"USGS-06904500, USGS-05427718", "enter", *"eagle", "enter", "enter")
        await ui.press(*serve(platform).url, "down", *KEY, "enter")
        await ui.press(*"@dam", "enter", "ctrl+s", "r")
    execute_queued(workspace)

    [run] = runs.list_runs(workspace, "usgs")
    assert (run.status, run.new) == ("succeeded", 288)
    assert [len(rows) for rows in platform.series.values()] == [144, 144]
