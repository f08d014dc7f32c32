from core.operations.connections.listing import list_connections
from core.operations.running import runs
from tests.support import clouds
from tests.support.clouds import KEY, only_loopback  # noqa: F401
from tests.support.console import console
from tests.support.platforms import Eagle
from tests.support.runs import execute_queued


async def answer(ui, *fields):
    """Fill a dialog's fields from the top, passing over the empty ones, and press Enter."""
    for place, text in enumerate(fields):
        if place:
            await ui.press("down")
        if text:
            await ui.paste(text)
    await ui.press("enter")


async def start(ui, preset):
    await ui.press("a")
    await answer(ui, "From a vendor")
    await answer(ui, preset)


async def save_and_run(ui):
    await ui.press("ctrl+s")
    await ui.press("r")


async def test_from_an_empty_workspace_readings_reach_influxdb_by_keys_alone(workspace, serve, clock, influx):
    site, login = serve(cloud := clouds.HydroVu(clock)), influx.auth["basic"]
    async with console(workspace) as ui:
        await start(ui, "hydrovu")
        await answer(ui, site.url, "", "ops", "wrong-0451-abcdef")
        assert "401" in ui.text
        assert not list_connections(workspace)

        await ui.fill("auth.oauth2.client_secret", KEY)
        assert KEY not in ui.text
        await answer(ui)
        await answer(ui, "All of them")
        await answer(ui, "InfluxDB")
        await answer(ui, influx.url, "field", "", "", "", login["user"], login["password"])
        await save_and_run(ui)
    execute_queued(workspace)

    found = influx.query("SELECT count(value), sum(value) FROM hydrovu GROUP BY locationId")
    assert {row["locationId"]: (row["count"], row["sum"]) for row in found} == {
        device: (144, sum(value for _, value in cloud.readings(device))) for device in cloud.devices
    }


async def test_a_chosen_device_reaches_a_platform(workspace, serve, clock):
    site, platform = serve(clouds.NoaaCoops(clock)), Eagle()
    async with console(workspace) as ui:
        await start(ui, "noaa")
        await answer(ui, site.url)
        await answer(ui, "202")
        await answer(ui, "No more")
        await answer(ui, "eagle")
        await answer(ui, serve(platform).url, KEY)
        await answer(ui, "@dam", "{{ v }}")
        await save_and_run(ui)
    execute_queued(workspace)

    [run] = runs.list_runs(workspace, "noaa_coops")
    assert run.status == "succeeded"
    assert {name: len(rows) for name, rows in platform.series.items()} == {"202": 28}
