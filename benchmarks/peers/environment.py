"""Installs the tools that pipedeck is compared with, apart from it and from each other.

`python -m benchmarks.peers.environment [SET...]` installs them ahead of a benchmark.
"""

import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).parents[2] / ".venv-peers"
SCRIPTS = Path(__file__).parent

SETS = {
    "loaders": [
        "dlt[sqlalchemy,postgres,parquet,filesystem]==1.31.0",
        "adbc-driver-postgresql==1.13.0",
        "pandas==3.1.2",
        "petl==1.8.3",
        "pyarrow==27.0.0",
    ],
    # Without pandas and pyarrow beside it, dlt starts faster.
    "dlt": ["dlt[sqlalchemy]==1.31.0"],
    "polars": [
        "polars==2.2.0",
        "pyarrow==27.0.0",
        "adbc-driver-postgresql==1.13.0",
        "adbc-driver-sqlite==1.13.0",
    ],
    "influx": ["influxdb-client[ciso]==1.50.0", "pandas==3.1.2"],
    "qartod": ["ioos_qc==3.0.0", "pandas==3.1.2"],
    "dagster": ["dagster==1.13.33", "dagster-webserver==1.13.33"],
    "prefect": ["prefect==3.10.0"],
    "scrapy": ["scrapy==2.20.0"],
    "workbooks": [
        "adbc-driver-sqlite==1.13.0",
        "fastexcel==0.22.0",
        "polars==2.2.0",
        "pyarrow==27.0.0",
        "rustpy-xlsxwriter==0.8.0",
    ],
}

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
"""Pass this to every process of a peer."""


def program(peer_set: str, name: str = "python") -> Path:
    """The path of a program in a set's environment, which is installed on first use."""
    folder, pins = ROOT / peer_set, "\n".join(SETS[peer_set])
    installed = folder / "installed.txt"
    if not installed.exists() or installed.read_text() != pins:
        print(f"Installing {', '.join(SETS[peer_set])}", file=sys.stderr)
        venv.create(folder, clear=True, with_pip=True, symlinks=True)
        install = [folder / "bin/python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*install, *SETS[peer_set]], check=True)
        installed.write_text(pins)
    return folder / "bin" / name


if __name__ == "__main__":
    for chosen in sys.argv[1:] or SETS:
        print(program(chosen))
