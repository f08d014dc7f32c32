"""Runs the benchmarks one after another. `faults`, `scheduling` and `timetable` are run by name."""

import subprocess
import sys

USUAL = [
    "loggers",
    "sending",
    "burst",
    "bulk_load",
    "poll",
    "history",
    "sensors",
    "api_run",
    "footprint",
    "pipes",
    "scraping",
    "blocks",
    "commands",
    "console",
    "routes",
    "pushed",
    "influx",
    "breadth",
    "cluster",
]

failed = []
for name in sys.argv[1:] or USUAL:
    print(f"## {name}\n", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
