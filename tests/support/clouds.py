"""Stand-ins for the vendors' APIs. Each holds its caller to the documented login, limits and paging."""

import json
import re
import socket
from base64 import b64encode
from collections import deque
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from console.demo.loopback import Reply

KEY = "key-0451-abcdef"


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """Presets suggest real servers, which a slip in a test must not reach."""
    find_host = socket.getaddrinfo

    def find_if_loopback(host, *arguments, **options):
        assert host == "127.0.0.1", f"a test tried to reach {host}"
        return find_host(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", find_if_loopback)
    monkeypatch.setenv("no_proxy", "*")


def utc(text, pattern="%Y-%m-%d %H:%M:%S"):
    return datetime.strptime(text, pattern).replace(tzinfo=UTC)


def unix(text):
    return datetime.fromtimestamp(int(text), UTC)


def iso(time):
    return time.isoformat().replace("+00:00", "Z")


class Quota:
    """So many requests in any stretch of this length."""

    def __init__(self, clock, most, seconds):
        self.clock, self.most, self.period = clock, most, timedelta(seconds=seconds)
        self.taken, self.refused = deque(), 0

    def admits(self):
        now = self.clock.now()
        while self.taken and now - self.taken[0] >= self.period:
            self.taken.popleft()
        if len(self.taken) >= self.most:
            self.refused += 1
            return False
        self.taken.append(now)
        return True


class Cloud:
    """Two devices with one sensor each, which has read every `step` for `days`."""

    preset, login, devices, lists_devices = "", (), ("101", "202"), True
    value, days, step = "value", 3, timedelta(minutes=30)
    settings = {}
    shortest_gap = timedelta()
    """Between two requests about one device."""
    limits = ()
    """The account's, each as a number of requests and of seconds."""

    def __init__(self, clock):
        self.clock, self.began = clock, clock.now() - timedelta(days=self.days, minutes=-7)
        self._asked, self.quotas = {}, [Quota(clock, *limit) for limit in self.limits]

    def readings(self, device, since=None, until=None):
        """With both ends."""
        count = (self.clock.now() - self.began) // self.step + 1
        offset = 100 * self.devices.index(device)
        found = ((self.began + self.step * n, offset + n % 50 + 0.25) for n in range(count))
        return [(time, value) for time, value in found if (since or time) <= time <= (until or time)]

    def pause_for(self, caller):
        """The seconds for which a request comes too early."""
        now, last = self.clock.now(), self._asked.get(caller)
        if last and now - last < self.shortest_gap:
            return (last + self.shortest_gap - now).total_seconds()
        self._asked[caller] = now
        return 0

    def __call__(self, call):
        if not all(quota.admits() for quota in self.quotas):
            return self.throttled()
        try:
            return self.answer(call) if self.admits(call) else self.refusal
        except (KeyError, ValueError, TypeError) as error:
            return Reply({"message": f"bad request: {error!r}"}, 400)

    refusal = Reply({"message": "Unauthorized"}, 401)

    def admits(self, call):
        return True

    def throttled(self):
        return Reply({"message": "API rate limit exceeded"}, 429)


class Campbell(Cloud):
    preset, devices, value = "campbell", ("Hourly", "Wells"), "Level"
    login = ("auth.basic.user=ops", f"auth.basic.password={KEY}")
    settings, behind = {"timezone": "-07:00"}, timedelta(hours=7)

    def admits(self, call):
        return call.headers.get("authorization") == "Basic " + b64encode(f"ops:{KEY}".encode()).decode()

    def answer(self, call):
        query = call.query
        if query["command"] == "BrowseSymbols":
            return {"symbols": [{"name": name, "type": 6} for name in ("Status", *self.devices, "Public")]}
        assert (query["command"], query["mode"], query["format"]) == ("DataQuery", "date-range", "json")
        since, until = (utc(query[name], "%Y-%m-%dT%H:%M:%S") + self.behind for name in ("p1", "p2"))
        found = self.readings(query["uri"].removeprefix("dl:"), since, until - timedelta(microseconds=1))
        fields = [{"name": "Level", "type": "xsd:float", "units": "m"}, {"name": "Batt", "type": "xsd:float"}]
        data = [
            {
                "time": f"{time - self.behind:%Y-%m-%dT%H:%M:%S}",
                "no": (time - self.began) // self.step,
                "vals": [value, ["NAN", "-INF", 12.5][int(value) % 3]],
            }
            for time, value in found[:60]
        ]
        return {"head": {"signature": 1, "fields": fields}, "data": data, "more": len(found) > 60}


class Licor(Cloud):
    preset, login, limits = "licor", (f"auth.bearer={KEY}",), [(60, 60)]
    most, is_busy = 100, True

    def admits(self, call):
        return call.headers.get("authorization") == f"Bearer {KEY}"

    def answer(self, call):
        if call.path == "/v2/devices":
            return {
                "devices": [{"deviceSerialNumber": sn, "deviceName": f"Mast {sn}"} for sn in self.devices]
            }
        if self.is_busy:
            self.is_busy = False
            return Reply({"message": "busy"}, 509)
        assert call.path == "/v1/data"
        logger = call.query["loggers"]
        found = self.readings(logger, utc(call.query["start_date_time"]), utc(call.query["end_date_time"]))
        fixed = {"logger_sn": logger, "sensor_sn": "7-1", "data_type": "CURRENT", "data_type_id": "1"}
        fixed |= {"unit": "°C", "sensor_measurement_type": "Temperature"}
        data = [fixed | {"timestamp": f"{time:%Y-%m-%d %H:%M:%S}Z", "value": value} for time, value in found]
        return {"max_results": len(data) > self.most, "message": "OK", "data": data[: self.most]}


class Zentra(Cloud):
    preset, login, devices = "zentra", (f"headers.X-API-Key={KEY}",), ("z6-00101", "z6-00202")
    shortest_gap = timedelta(minutes=1)

    def admits(self, call):
        return call.headers.get("x-api-key") == KEY

    def answer(self, call):
        if call.path == "/v5/devices":
            listed = [{"device_id": name, "name": name.upper()} for name in self.devices]
            return {"devices": listed, "pagination": {"page_num": 1, "total_pages": 1}}
        device, query = re.fullmatch("/v5/devices/(.+)/data", call.path)[1], call.query
        if pause := self.pause_for(device):
            return Reply({"detail": f"Next call allowed at {int(self.clock.now().timestamp() + pause)}"}, 429)
        if "next_token" in query and query.keys() & {"start_timestamp", "end_timestamp"}:
            return Reply({"detail": "next_token has the range"}, 422)
        ends = query["next_token"].split() if "next_token" in query else None
        since, until = ends or (query["start_timestamp"], query["end_timestamp"])
        found = self.readings(device, unix(since), unix(until))
        fixed = {"port_num": None, "sensor_name": "Barometer", "measurement": "Pressure", "unit": "kPa"}
        values = [
            fixed | {"timestamp": time.timestamp(), "value": value, "error_code": 0} for time, value in found
        ]
        token = f"{int(found[60][0].timestamp())} {until}" if len(found) > 60 else None
        return {"metadata": {"device_id": device}, "values": values[:60], "pagination": {"next_token": token}}


class ZentraV4(Cloud):
    """Its stations are four hours behind the zone in which the step asks."""

    preset, login, lists_devices = "zentra_v4", (f"headers.Authorization=Token {KEY}",), False
    shortest_gap = timedelta(minutes=1)

    def admits(self, call):
        return call.headers.get("authorization") == f"Token {KEY}"

    def answer(self, call):
        query = call.query
        assert call.path == "/api/v4/get_readings/"
        assert int(query["per_page"]) <= 2000
        if pause := self.pause_for(query["device_sn"]):
            said = (
                f"Exceeded request limit of 1 call per 60 seconds. Lock out expires in {int(pause)} seconds."
            )
            return Reply({"detail": said}, 429)
        since, until = (utc(query[name]) + timedelta(hours=4) for name in ("start_date", "end_date"))
        page = int(query["page_num"])
        found = self.readings(query["device_sn"], since, until)[::-1][(page - 1) * 60 : page * 60]
        readings = [{"timestamp_utc": int(time.timestamp()), "value": value} for time, value in found]
        metadata = {"port_number": 3, "sensor_name": "TEROS 11", "units": " °C"}
        return {
            "pagination": {
                "per_page": 60,
                "page_num": page,
                "page_num_readings": len(found),
                "next_url": "…",
            },
            "data": {"Soil Temperature": [{"metadata": metadata, "readings": readings}]} if found else {},
        }


class WeatherLink(Cloud):
    preset, value = "weatherlink", "temp_out"
    login = ("params.api-key=public-part-77", f"headers.X-Api-Secret={KEY}")
    limits = [(10, 1), (1000, 3600)]

    def admits(self, call):
        return (call.query.get("api-key"), call.headers.get("x-api-secret")) == ("public-part-77", KEY)

    def answer(self, call):
        if call.path == "/v2/stations":
            return {"stations": [{"station_id": int(each), "station_name": "Roof"} for each in self.devices]}
        station = call.path.removeprefix("/v2/historic/")
        since, until = unix(call.query["start-timestamp"]), unix(call.query["end-timestamp"])
        if not timedelta() < until - since <= timedelta(days=1):
            return Reply({"code": 400, "message": "At most 86400 seconds"}, 400)
        found = self.readings(station, since + timedelta(seconds=1), until)
        weather = [{"ts": int(time.timestamp()), "temp_out": value} for time, value in found]
        health = [{"ts": row["ts"], "uptime": 9} for row in weather if row["temp_out"] % 10 < 1]
        sensors = [
            {"lsid": int(station) * 10 + n, "sensor_type": n, "data_structure_type": 7, "data": data}
            for n, data in enumerate([weather, health])
        ]
        return {"station_id": int(station), "sensors": sensors}


class HydroVu(Cloud):
    preset, limits = "hydrovu", [(1000, 60)]
    login = (
        "auth.oauth2.token_url=public-api/oauth/token",
        "auth.oauth2.client_id=ops",
        f"auth.oauth2.client_secret={KEY}",
    )

    def admits(self, call):
        if call.path == "/public-api/oauth/token":
            basic = "Basic " + b64encode(f"ops:{KEY}".encode()).decode()
            return call.headers.get("authorization") == basic or f"client_secret={KEY}".encode() in call.body
        issued = call.headers.get("authorization", "").removeprefix("Bearer issued-")
        return issued.isdecimal() and self.clock.now() - unix(issued) < timedelta(hours=1)

    def answer(self, call):
        if call.path == "/public-api/oauth/token":
            token = f"issued-{self.clock.now().timestamp():.0f}"
            return {"access_token": token, "expires_in": 3600, "token_type": "bearer"}
        page = int(call.headers.get("x-isi-start-page", "page-0").removeprefix("page-"))
        onward = {"X-ISI-Next-Page": f"page-{page + 1}"}
        if call.path == "/public-api/v1/locations/list":
            return Reply([{"id": int(self.devices[page]), "name": "Well"}], headers={} if page else onward)
        location = re.fullmatch("/public-api/v1/locations/(.+)/data", call.path)[1]
        found = self.readings(location, unix(call.query["startTime"]))[page * 96 :]
        if not found:
            return Reply({"message": "No results were found for these filters"}, 404)
        readings = [{"timestamp": int(time.timestamp()), "value": value} for time, value in found[:96]]
        parameter = {"parameterId": "4", "unitId": "35", "customParameter": False, "readings": readings}
        return Reply(
            {"locationId": int(location), "parameters": [parameter]}, headers=onward if found[96:] else {}
        )


class ThingSpeak(Cloud):
    preset, login, lists_devices = "thingspeak", (f"params.api_key={KEY}",), False
    value, step, refusal = "field1", timedelta(seconds=30), Reply(b"-1", 400)

    def admits(self, call):
        return call.query.get("api_key") == KEY

    def answer(self, call):
        channel = re.fullmatch(r"/channels/(\d+)/feeds.json", call.path)[1]
        found = self.readings(channel, utc(call.query["start"]), utc(call.query["end"]))
        newest = found[-min(int(call.query.get("results", 100)), 8000) :]
        feeds = [
            {"created_at": iso(time), "entry_id": int(time.timestamp()), "field1": str(value), "field2": None}
            for time, value in newest
        ]
        return {"channel": {"id": int(channel), "field1": "Level"}, "feeds": feeds}


class ThingsStack(Cloud):
    preset, login, lists_devices = "things_stack", (f"auth.bearer={KEY}",), False
    devices, value, step = ("north-dam", "south-dam"), "well_level", timedelta(minutes=4)

    def admits(self, call):
        return call.headers.get("authorization") == f"Bearer {KEY}"

    def answer(self, call):
        path = "/api/v3/as/applications/(.+)/packages/storage/uplink_message"
        application, query = re.fullmatch(path, call.path)[1], call.query
        since, until = (datetime.fromisoformat(query[name]) for name in ("after", "before"))
        since = max(since, self.clock.now() - timedelta(days=30))
        lines = (
            {
                "end_device_ids": {"device_id": "probe"},
                "received_at": f"{time:%Y-%m-%dT%H:%M:%S}.000000123Z",
                "uplink_message": {"frm_payload": "AQA=", "decoded_payload": {"well": {"level": value}}},
            }
            for time, value in self.readings(application, since, until)[: int(query["limit"])]
        )
        body = "".join(json.dumps({"result": line}) + "\n\n" for line in lines)
        return Reply(body.encode(), headers={"Content-Type": "text/event-stream"})


class Usgs(Cloud):
    preset, devices, lists_devices = "usgs", ("USGS-06904500", "USGS-05427718"), False
    limits = [(50, 3600)]
    """USGS gives the size only in its answers' headers."""

    def __call__(self, call):
        reply, [quota] = super().__call__(call), self.quotas
        left = {
            "X-RateLimit-Limit": str(quota.most),
            "X-RateLimit-Remaining": str(quota.most - len(quota.taken)),
        }
        return replace(reply if isinstance(reply, Reply) else Reply(reply), headers=left)

    def throttled(self):
        return Reply({"error": {"code": "OVER_RATE_LIMIT", "message": "Try again later."}}, 429)

    def answer(self, call):
        assert call.path == "/ogcapi/v1/collections/continuous/items"
        site, skipped = call.query["monitoring_location_id"], int(call.query.get("offset", 0))
        since, until = map(datetime.fromisoformat, call.query["time"].split("/"))
        if until - since > timedelta(days=3 * 365) or int(call.query.get("limit", 0)) > 50_000:
            return Reply({"code": "InvalidQuery", "description": "Too much for one request"}, 400)
        found = self.readings(site, since, until)[skipped:]
        fixed = {"monitoring_location_id": site, "parameter_code": "00065", "time_series_id": "12e4"}
        features = [
            {"properties": fixed | {"time": time.isoformat(), "value": str(value), "qualifier": qualifier}}
            for time, value in found[:60]
            for qualifier in [["ICE"] if value % 50 > 48 else None]
        ]
        onward = f"{call.path}?monitoring_location_id={site}&time={call.query['time']}&offset={skipped + 60}"
        links = [{"rel": "next", "href": onward}] if found[60:] else []
        return {"type": "FeatureCollection", "features": features, "links": links}


class NoaaCoops(Cloud):
    preset, value, lists_devices = "noaa_coops", "v", False
    days, step = 70, timedelta(hours=6)

    def answer(self, call):
        if call.path == "/mdapi/prod/webapi/stations.json":
            assert call.query["type"] == "waterlevels"
            return {"count": 2, "stations": [{"id": each, "name": "Pier"} for each in self.devices]}
        query = call.query
        assert (query["time_zone"], query["units"], query["datum"]) == ("gmt", "metric", "MLLW")
        since, until = (utc(query[name], "%Y%m%d %H:%M") for name in ("begin_date", "end_date"))
        if query["station"] not in self.devices:
            return {"error": {"message": "Wrong Station ID: Please submit a valid station ID"}}
        most = {"one_minute_water_level": 4, "hourly_height": 365}.get(query["product"], 31)
        if until - since > timedelta(days=most):
            return Reply({"error": {"message": f"Range Limit Exceeded: {most} days"}}, 400)
        if not (found := self.readings(query["station"], since, until)):
            return {
                "error": {"message": "No data was found. This product may not be offered at this station."}
            }
        data = [
            {"t": f"{time:%Y-%m-%d %H:%M}", "v": str(value), "s": "", "f": "0,0,0,0"} for time, value in found
        ]
        return {"metadata": {"id": query["station"]}, "data": data}


class EnvironmentAgency(Cloud):
    preset, devices, lists_devices = "environment_agency", ("1-level-m", "2-flow-m3_s"), False

    def answer(self, call):
        if call.path == "/flood-monitoring/id/measures":
            names = [*(f"{n}-rainfall-mm" for n in range(150)), *self.devices]
            return self.page(call, [{"notation": name, "label": f"Cherwell - {name}"} for name in names])
        measure = re.fullmatch("/flood-monitoring/id/measures/(.+)/readings", call.path)[1]
        since = datetime.fromisoformat(call.query["since"]) + timedelta(seconds=1)
        found = self.readings(measure, max(since, self.clock.now() - timedelta(weeks=4)))[::-1]
        items = [
            {"dateTime": iso(time), "measure": f"/id/{measure}", "value": value} for time, value in found
        ]
        return self.page(call, items)

    def page(self, call, items):
        """Its usual and its largest page are smaller than the real ones, of 500 and 10,000."""
        size = min(int(call.query.get("_limit", 5)), 100)
        return {"meta": {"limit": size}, "items": items[int(call.query.get("_offset", 0)) :][:size]}


CLOUDS = [
    Campbell,
    Licor,
    Zentra,
    ZentraV4,
    WeatherLink,
    HydroVu,
    ThingSpeak,
    ThingsStack,
    Usgs,
    NoaaCoops,
    EnvironmentAgency,
]
