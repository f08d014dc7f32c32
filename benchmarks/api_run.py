"""A recorded run of three empty steps, from the API call until the caller sees that it has finished."""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import httpx

from benchmarks.measure import PIPEDECK, measure, print_table
from benchmarks.peers.environment import NO_TELEMETRY, SCRIPTS, program
from benchmarks.services import pipedeck_service, prefect_service

WARM_UP = 2
POLL_SECONDS = 0.005


def with_pipedeck(folder: Path, runs: int) -> list[float]:
    with pipedeck_service(folder) as service:
        key = measure([PIPEDECK, "key", "create", "bench", "--scope", "run"], service.env).output.strip()
        pipeline = f"{service.url}/v1/api/organizations/1/pipelines/1"
        with httpx.Client(base_url=pipeline, headers={"x-api-key": key}) as api:
            seconds = [_timed_run(api) for _ in range(runs)]
        recorded = measure([PIPEDECK, "rows", runs, "select_2", "--json"], service.env).output
    if json.loads(recorded) != [{"n": 1}]:
        raise SystemExit(f"pipedeck gave another result: {recorded}")
    return seconds


def _timed_run(api: httpx.Client) -> float:
    started = time.perf_counter()
    run = api.post("/run").json()["pipelineRun"]
    while "finished" not in run:
        time.sleep(POLL_SECONDS)
        run = api.get(f"/runs/{run['id']}").json()["pipelineRun"]
    if run["status"] != "succeeded":
        raise SystemExit(f"The run {run['status']}: {run.get('error')}")
    return time.perf_counter() - started


def with_dagster(folder: Path, runs: int) -> list[float]:
    (folder / "dagster.yaml").write_text("telemetry: {enabled: false}\n")
    command = [program("dagster"), SCRIPTS / "steps_dagster.py", runs]
    return json.loads(measure(command, NO_TELEMETRY | {"DAGSTER_HOME": folder}).output)


def with_prefect(folder: Path, runs: int) -> list[float]:
    with prefect_service(folder, {"PREFECT_RUNNER_POLL_FREQUENCY": "1"}) as service:
        return json.loads(
            measure([program("prefect"), SCRIPTS / "steps_prefect.py", runs], service.env).output
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30, help="Prefect, which is slow, gets a sixth as many.")
    runs = parser.parse_args().runs
    tools = {
        "pipedeck, through its API": (with_pipedeck, runs),
        "Dagster, in process": (with_dagster, runs),
        "Prefect, served, polling each second": (with_prefect, max(runs // 6, 1)),
    }
    times = {}
    for name, (timed, count) in tools.items():
        with tempfile.TemporaryDirectory() as folder:
            times[name] = [1000 * seconds for seconds in timed(Path(folder), WARM_UP + count)[WARM_UP:]]
    ours = statistics.median(next(iter(times.values())))
    print_table(
        ["Three empty steps", "Runs", "Median ms", "Fastest", "Slowest", "Times pipedeck's"],
        [
            [name, len(ms), statistics.median(ms), min(ms), max(ms), statistics.median(ms) / ours]
            for name, ms in times.items()
        ],
    )


if __name__ == "__main__":
    main()
