"""Loads a CSV of readings into InfluxDB, beside InfluxData's Python client. Times are of the whole process.

Usage: python -m benchmarks.influx [ROWS] [REPEATS]
"""

import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.measure import PIPEDECK, Measured, measure, print_table, typical
from benchmarks.peers.environment import SCRIPTS, program
from benchmarks.readings import write_readings
from tests.support.field_servers import PASSWORD, USER, running_influx

TOOLS = {"pipedeck": "pipedeck", "points": "influxdb-client, points", "frame": "influxdb-client, pandas"}


def load(tool: str, work: Path, url: str, measurement: str) -> Measured:
    if tool != "pipedeck":
        script = SCRIPTS / "write_influx_client.py"
        return measure([program("influx"), script, tool, work / "in.csv", url, USER, PASSWORD, measurement])
    login = {"basic": {"user": USER, "password": PASSWORD}}
    steps = [
        {"use": "read_files", "path": "in.csv", "time": "time", "series": "sensor_id"},
        {"use": "write_influx", "url": url, "auth": login, "database": "field", "measurement": measurement},
    ]
    (work / "load.yaml").write_text(json.dumps({"name": "load", "steps": steps}))
    home = {"PIPEDECK_HOME": work / measurement}
    measure([PIPEDECK, "apply", work / "load.yaml"], home)
    return measure([PIPEDECK, "run", "load"], home)


def main(rows: int = 1_000_000, repeats: int = 3) -> None:
    results, sums = defaultdict(list), set()
    program("influx")
    with tempfile.TemporaryDirectory() as folder, running_influx(work := Path(folder)) as server:
        write_readings(work / "in.csv", rows)
        for repeat in range(repeats):
            for tool in TOOLS:
                name = f"{tool}{repeat}"
                results[tool].append(load(tool, work, server.url, name))
                (stored,) = server.query(f"SELECT count(status), sum(temperature) FROM {name}")
                sums.add((stored["count"], round(stored["sum"], 1)))
                server.query('DROP DATABASE "field"')
                server.query('CREATE DATABASE "field"')
    assert [count for count, _ in sums] == [rows], f"the tools stored different points: {sums}"
    ours = typical(results["pipedeck"]).seconds
    print_table(
        [f"{rows:,} rows", "Seconds", "Peak MB", "Times pipedeck's"],
        [
            [TOOLS[tool], (got := typical(each)).seconds, got.peak_mb, got.seconds / ours]
            for tool, each in results.items()
        ],
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
