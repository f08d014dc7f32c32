"""Sensors polled from a vendor's API: one late, one dead, one wrongly dated, and three sites whose key expired."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from console.demo.logger_services import EXPIRED_KEY, Loggers, MonitoringPlatform
from console.demo.loopback import serving
from core.operations.admin.secrets import set_secret
from core.operations.values import Document
from core.workspace import Workspace

_DAM = [f"PZ-0{number}" for number in range(1, 7)]
_WELLS = ["W-1", "W-2", "W-3"]
_QUARRIES = {
    f"quarry-{side}": [f"Q{side[0].upper()}-1", f"Q{side[0].upper()}-2"] for side in ("east", "north", "west")
}


@contextmanager
def scene(workspace: Workspace, folder: Path) -> Iterator[list[Document]]:
    set_secret(workspace, "vendor", "demo-vendor-key")
    set_secret(workspace, "quarry_vendor", EXPIRED_KEY)
    loggers = Loggers(workspace.clock, {"north-dam": _DAM, "valley-wells": _WELLS, **_QUARRIES})
    with serving(loggers.answer) as api, serving(MonitoringPlatform().answer) as platform:
        database = f"sqlite:///{folder / 'readings.db'}"
        yield [
            _dam(api, database, platform),
            _wells(api, database),
            *(_quarry(site, api, database) for site in _QUARRIES),
        ]


def _dam(api: str, database: str, platform: str) -> Document:
    feed = {
        "use": "write_http",
        "destination": {
            "create": {"url": f"{platform}/sensors", "json": {"name": "{{ series }}"}},
            "id": "id",
        },
        "url": platform + "/sensors/{{ destination }}/readings",
        "json": {"time": "{{ at }}", "value": "{{ head_m }}"},
        "batch": 500,
    }
    return {
        "name": "north-dam",
        "description": "Piezometers. PZ-04 uploads late (a resync recovers it), PZ-05 is dead, PZ-06 once said 2099.",
        "tags": ["dam"],
        "every": "10s",
        "nightly_resync": True,
        "health": {"silent_after": "30s"},
        "steps": [
            _poll(api, "north-dam", "vendor"),
            {"use": "compute", "columns": {"head_m": "round(pressure_kpa / 9.81, 3)"}},
            {"use": "write_sql", "url": database, "table": "north_dam"},
            feed,
        ],
    }


def _wells(api: str, database: str) -> Document:
    return {
        "name": "valley-wells",
        "description": "Three wells with nothing wrong.",
        "tags": ["wells"],
        "every": "30s",
        "steps": [
            _poll(api, "valley-wells", "vendor"),
            {"use": "write_sql", "url": database, "table": "wells"},
        ],
    }


def _quarry(site: str, api: str, database: str) -> Document:
    return {
        "name": site,
        "description": "The quarries share one key, which has expired. Replace that secret and run them again.",
        "tags": ["quarry"],
        "every": "1m",
        "health": {"errored_after": 1},
        "steps": [
            _poll(api, site, "quarry_vendor"),
            {"use": "write_sql", "url": database, "table": site.replace("-", "_")},
        ],
    }


def _poll(api: str, site: str, secret: str) -> Document:
    return {
        "use": "read_http",
        "url": f"{api}/{site}",
        "params": {"from": "{{ since }}", "to": "{{ until }}"},
        "auth": {"bearer": "{{ secret." + secret + " }}"},
        "records": "data",
        "paging": {"next_url": "next"},
        "time": "at",
        "series": "sensor",
        "start": "2d",
    }
