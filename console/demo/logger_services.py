"""A vendor's logger API with the usual faults, and a monitoring platform that receives its readings."""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlencode

from console.demo.loopback import Call, Reply
from core.clock import Clock

EXPIRED_KEY = "demo-expired-key"
_PAGE = 500
_LATE, _DEAD, _WRONG_CLOCK = "PZ-04", "PZ-05", "PZ-06"


class Loggers:
    """Each sensor has logged every ten minutes for two days, and logs every ten seconds from now on."""

    def __init__(self, clock: Clock, sites: dict[str, list[str]]) -> None:
        self._clock, self._sites = clock, sites
        self._began = clock.now().replace(microsecond=0)
        self._polled: set[str] = set()

    def answer(self, call: Call) -> Reply:
        if call.headers.get("authorization") in (None, f"Bearer {EXPIRED_KEY}"):
            return Reply({"error": "This key has expired. In the demo, any other will do."}, 401)
        site, skip = call.path.strip("/"), int(call.query.get("skip", 0))
        since, until = (datetime.fromisoformat(call.query[end]) for end in ("from", "to"))
        readings = list(self._readings(site, since, until))
        more = skip + _PAGE < len(readings)
        if not more:
            self._polled.add(site)
        following = f"{call.path}?{urlencode(call.query | {'skip': skip + _PAGE})}" if more else None
        return Reply({"data": readings[skip : skip + _PAGE], "next": following})

    def _readings(self, site: str, since: datetime, until: datetime) -> Iterator[dict[str, Any]]:
        for at in self._times():
            if not since <= at <= until:
                continue
            for number, sensor in enumerate(self._sites[site]):
                hours_ago = (self._began - at) / timedelta(hours=1)
                if sensor == _DEAD and hours_ago < 5:
                    continue
                # Its modem was down for three hours, and it uploads them only after the first poll.
                if sensor == _LATE and 6 < hours_ago < 9 and site not in self._polled:
                    continue
                dated = at
                if sensor == _WRONG_CLOCK and 2 <= hours_ago < 2.5:
                    dated = at.replace(year=2099, day=1)
                wave = math.sin(at.timestamp() / 13_751 + number)
                yield {
                    "sensor": sensor,
                    "at": dated.isoformat(),
                    "pressure_kpa": round(180 + 12 * number + 4 * wave, 2),
                    "temp_c": round(9.5 + 1.5 * wave, 2),
                }

    def _times(self) -> Iterator[datetime]:
        yield from (self._began - timedelta(minutes=ago) for ago in range(2 * 24 * 60, 0, -10))
        running = int((self._clock.now() - self._began).total_seconds())
        yield from (self._began + timedelta(seconds=later) for later in range(0, running + 1, 10))


class MonitoringPlatform:
    """Like many real ones, it would create a sensor twice and keep a reading twice if it were asked to."""

    def __init__(self) -> None:
        self.sensors: list[dict[str, Any]] = []

    def answer(self, call: Call) -> Reply:
        match call.method, call.path.strip("/").split("/"):
            case "POST", ["sensors"]:
                self.sensors.append({"name": call.json["name"], "readings": 0})
                return Reply({"id": len(self.sensors)}, 201)
            case "POST", ["sensors", number, "readings"]:
                self.sensors[int(number) - 1]["readings"] += len(call.json)
                return Reply({"accepted": len(call.json)}, 201)
        return Reply(self.sensors)
