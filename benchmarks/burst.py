"""Starts 300 pipelines at once, and weighs the service with all its processes a minute after the last has ended."""

import json
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import httpx

from benchmarks.logger_files import ZONE, write_fleet
from benchmarks.measure import PIPEDECK, measure, print_table
from benchmarks.services import Served, pipedeck_service

PIPELINES, ROWS = 300, 24


def megabytes(service: Served) -> float:
    [root] = service.processes
    return sum(each.memory_info().rss for each in (root, *root.children(recursive=True))) / 10**6


def count(database: Path, query: str) -> int:
    with closing(sqlite3.connect(database)) as connection:
        return int(connection.execute(query).fetchone()[0])


def pipeline_of(site: Path) -> dict[str, object]:
    steps = [
        {"use": "read_files", "path": f"{write_fleet(site / 'in', 1, ROWS)}/*.dat", "timezone": ZONE},
        {"use": "write_sql", "url": f"sqlite:///{site}/out.db", "table": "readings"},
    ]
    return {"name": site.name, "every": "never", "steps": steps}


def main() -> None:
    with tempfile.TemporaryDirectory() as name, pipedeck_service(Path(name)) as service:
        sites = [Path(name, f"site-{number}") for number in range(PIPELINES)]
        (file := Path(name, "sites.json")).write_text(json.dumps(list(map(pipeline_of, sites))))
        measure([PIPEDECK, "apply", file], service.env)
        key = measure([PIPEDECK, "key", "create", "burst", "--scope", "run"], service.env).output.strip()
        listed = json.loads(measure([PIPEDECK, "list", "--json"], service.env).output)
        started, peak = time.perf_counter(), 0.0
        with httpx.Client(
            base_url=f"{service.url}/v1/api/organizations/1", headers={"x-api-key": key}
        ) as api:
            for pipeline in listed:
                api.post(f"/pipelines/{pipeline['id']}/run").raise_for_status()
        store = Path(service.env["PIPEDECK_HOME"], "store.db")
        while count(store, "SELECT count(*) - count(finished_at) FROM run"):
            peak = max(peak, megabytes(service))
            time.sleep(0.1)
        seconds = time.perf_counter() - started
        if any(count(site / "out.db", "SELECT count(*) FROM readings") != ROWS for site in sites):
            raise SystemExit("A table lacks rows.")
        time.sleep(60)
        report = [[PIPELINES, seconds, peak, megabytes(service)]]
    print_table(["Pipelines", "Seconds for all", "MB at the peak", "MB a minute later"], report)


if __name__ == "__main__":
    main()
