from dataclasses import replace
from datetime import datetime

import pytest

from core.operations.presets.catalog import get_preset
from core.operations.presets.starting import devices_of
from tests.support import clouds
from tests.support.clouds import CLOUDS, KEY

OUT = {"use": "write_sql", "url": "sqlite:///out.db", "table": "readings"}
TIMES = {
    "campbell": "time",
    "zentra_v4": "timestamp_utc",
    "weatherlink": "ts",
    "thingspeak": "created_at",
    "things_stack": "received_at",
    "usgs": "time",
    "noaa_coops": "t",
    "environment_agency": "dateTime",
}


def source(cloud, **settings):
    step = {
        "use": "read_http",
        "preset": cloud.preset,
        "connection": cloud.preset,
        "start": f"{cloud.days + 1}d",
    }
    devices = {} if cloud.lists_devices else {"for_each": list(cloud.devices)}
    return step | devices | cloud.settings | settings


def loaded(deck, cloud):
    time = TIMES.get(cloud.preset, "timestamp")
    rows = deck.sql(f"select {time}, {cloud.value} from readings where {cloud.value} is not null")
    return sorted((datetime.fromisoformat(at), value) for at, value in rows)


def held(cloud, until=None):
    return sorted(row for device in cloud.devices for row in cloud.readings(device, until=until))


@pytest.mark.parametrize("kind", CLOUDS)
def test_a_backlog_and_later_polls_arrive_whole_and_once(kind, connect, deck, clock):
    connect(cloud := kind(clock))
    began = clock.now()
    first = deck.run(source(cloud), OUT)
    assert loaded(deck, cloud)[: len(held(cloud, began))] == held(cloud, began)

    clock.advance("7h")
    began = clock.now()
    second = deck.run()
    rows = loaded(deck, cloud)
    assert rows[: len(held(cloud, began))] == held(cloud, began)
    assert len(set(rows)) == len(rows)
    assert (first.rejected, second.rejected, second.steps[-1].changed) == (0, 0, 0)
    assert not any(quota.refused for quota in cloud.quotas)


@pytest.mark.parametrize("kind", [clouds.Licor, clouds.WeatherLink, clouds.HydroVu])
def test_pipelines_of_one_connection_keep_to_the_vendors_rate_together(kind, connect, deck, clock):
    connect(cloud := kind(clock))
    most, seconds = kind.limits[-1]
    cloud.quotas.append(clouds.Quota(clock, 1, seconds / most))  # The documented rate, with no burst.

    for name in ("first", "second"):
        deck.run(source(cloud, start="1h"), OUT, name=name)

    assert not any(quota.refused for quota in cloud.quotas)


@pytest.mark.parametrize("kind", [clouds.WeatherLink, clouds.Usgs])
def test_a_spent_quota_stops_a_run_and_later_runs_read_on(kind, connect, deck, clock):
    connect(cloud := kind(clock))
    cloud.quotas[-1].most = 6  # Others have used the rest.
    began = clock.now()

    run = deck.run(source(cloud, slice="1d"), OUT, status="failed")
    assert "429" in run.error and 0 < len(loaded(deck, cloud)) < len(held(cloud, began))
    for _ in range(3):
        clock.advance("1h")
        run = deck.run(status=None)

    rows = loaded(deck, cloud)
    assert (run.status, len(set(rows))) == ("succeeded", len(rows))
    assert rows[: len(held(cloud, began))] == held(cloud, began)


@pytest.mark.parametrize(("kind", "count"), [(clouds.NoaaCoops, 2), (clouds.EnvironmentAgency, 152)])
def test_public_services_list_all_of_their_devices(kind, count, connect, deck, clock):
    connect(cloud := kind(clock))

    listed = devices_of(deck.workspace, get_preset(deck.workspace, cloud.preset), cloud.preset)

    assert len(listed) == count
    assert tuple(choice.value for choice in listed[-2:]) == cloud.devices


@pytest.mark.parametrize("kind", CLOUDS)
def test_a_window_with_no_readings_is_no_failure(kind, connect, deck, clock):
    connect(cloud := kind(clock))
    cloud.began = clock.now() + 1000 * cloud.step

    assert deck.run(source(cloud, start="1h"), OUT).steps[0].rows_out == 0


@pytest.mark.parametrize("kind", [clouds.WeatherLink, clouds.ThingSpeak])
def test_a_wrong_key_fails_the_run_and_is_not_shown(kind, connect, deck, clock):
    cloud = kind(clock)
    connect(cloud, *(each.replace(KEY, "wrong-0451-abcdef") for each in cloud.login))

    run = deck.run(source(cloud), OUT, status="failed")

    assert f"answered {cloud.refusal.status}" in run.error
    assert "wrong-0451" not in run.error + "".join(deck.log(run))


def test_an_error_in_a_good_answer_is_no_empty_poll(connect, deck, clock):
    connect(cloud := clouds.NoaaCoops(clock))

    assert "Wrong Station ID" in deck.run(source(cloud, for_each=[1]), OUT, status="failed").error


def test_a_stream_that_breaks_off_fails_the_run(connect, deck, clock):
    cloud = clouds.ThingsStack(clock)
    whole = cloud.answer
    cloud.answer = lambda call: replace(whole(call), body=whole(call).body + b'{"error":{"code":13}}\n')
    connect(cloud)

    assert "with a refusal" in deck.run(source(cloud, start="1h"), OUT, status="failed").error


def test_a_loggers_marks_for_no_value_are_missing(connect, deck, clock):
    connect(cloud := clouds.Campbell(clock))
    deck.run(source(cloud, for_each="Wells", start="3h"), OUT)

    assert set(deck.sql('select "table", Batt from readings')) == {("Wells", None), ("Wells", 12.5)}
