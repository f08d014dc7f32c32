"""Serves vendors' recorded answers on loopback, and checks that each loads through its preset.

The right counts and sums are worked out here, from the recordings. Argument: the folder that holds `vendors`.
"""

import json
import math
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from sample_runs import load

from console.demo.loopback import Call, Reply, serving
from core.operations.authoring.editing import apply_documents
from core.workspace import Workspace


@dataclass(frozen=True)
class Recording:
    preset: str
    device: str
    path: str
    answer: Any
    columns: tuple[str, str]
    """Those that the preset gives for the time and the value."""
    readings: list[tuple[datetime, Any]]


def moment(written: str | int) -> datetime:
    if isinstance(written, int):
        return datetime.fromtimestamp(written, UTC)
    time = datetime.fromisoformat(written)
    return time.replace(tzinfo=time.tzinfo or UTC)


def recordings(folder: Path) -> Iterator[Recording]:
    def read(name: str) -> Any:
        return json.loads((folder / name).read_text())

    def of(preset: str, device: str, path: str, answer: Any, rows: list[Any], *columns: str) -> Recording:
        time, value = columns
        readings = [(moment(row[time]), row.get(value)) for row in rows]
        return Recording(preset, device, path, answer, (time, value), readings)

    licor = read("licor_cloud.json")
    yield of("licor", "99999999", "/v1/data", licor, licor["data"], "timestamp", "value")

    zentra = read("zentra_v4.json")
    rows = [row for ports in zentra["data"].values() for port in ports for row in port["readings"]]
    yield of("zentra_v4", "z6-1", "/api/v4/get_readings/", zentra, rows, "timestamp_utc", "value")

    davis = read("weatherlink_v2.json")
    rows = [row for sensor in davis["sensors"] for row in sensor["data"]]
    yield of("weatherlink", "117005", "/v2/historic/117005", davis, rows, "ts", "temp_out")

    usgs = read("usgs_ogc.json")["continuous"]
    rows = [feature["properties"] for feature in usgs["features"]]
    yield of("usgs", "USGS-06904500", "/ogcapi/v1/collections/continuous/items", usgs, rows, "time", "value")

    exchanges = YAML(typ="safe").load(folder / "noaa_coops_cassette.yaml")["interactions"]
    bodies = (
        each["response"]["body"]["string"] for each in exchanges if "datagetter" in each["request"]["uri"]
    )
    noaa = json.loads(next(bodies))
    yield of("noaa_coops", "9447130", "/api/prod/datagetter", noaa, noaa["data"], "t", "v")

    # These two were recorded at other addresses. The reading in each is served as the preset's address gives one.
    uplink = read("things_stack_uplink.json")["data"]
    rows = [uplink["uplink_message"]["decoded_payload"] | {"received_at": uplink["received_at"]}]
    path = "/api/v3/as/applications/casa/packages/storage/uplink_message"
    yield of("things_stack", "casa", path, {"result": uplink}, rows, "received_at", "temperature_41")

    measure = read("environment_agency_station.json")["items"]["measures"][0]
    name, rows = measure["notation"], [measure["latestReading"]]
    path = f"/flood-monitoring/id/measures/{name}/readings"
    yield of("environment_agency", name, path, {"items": rows}, rows, "dateTime", "value")


def summary(readings: list[tuple[datetime, Any]]) -> dict[str, Any]:
    times = [time for time, _ in readings]
    values = [float(value) for _, value in readings if value not in (None, "")]
    total = round(math.fsum(values), 6)
    return {"rows": len(times), "values": len(values), "sum": total, "first": min(times), "last": max(times)}


def answering(recording: Recording) -> Callable[[Call], Reply]:
    return lambda call: Reply(recording.answer) if call.path == recording.path else Reply(b"", 404)


def is_right(recording: Recording) -> bool:
    right = summary(recording.readings)
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(answering(recording)) as server,
        closing(Workspace.open(Path(folder) / "home")) as workspace,
    ):
        apply_documents(workspace, [{"connection": "vendor", "url": server}])
        step = {"use": "read_http", "preset": recording.preset, "connection": "vendor"}
        # The years since a recording would take hours at a vendor's own rate.
        step |= {"for_each": recording.device, "start": right["first"].isoformat(), "rate": "1000/s"}
        loaded = load(workspace, [step], "upsert", Path(folder) / "loaded.db")
    time, value = recording.columns
    found = loaded.error or summary([(moment(row[time]), row[value]) for row in loaded.rows])
    outcome = f"{right['rows']} rows as recorded" if found == right else f"WRONG: {found}, not {right}"
    print(f"{recording.preset}: {outcome}")
    return found == right


if __name__ == "__main__":
    verdicts = [is_right(each) for each in recordings(Path(sys.argv[1]) / "vendors")]
    sys.exit(int(not all(verdicts)))
