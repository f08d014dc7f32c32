"""Serves recorded USGS and Open-Meteo answers on loopback, and checks that settings alone load them.

Argument: the folder with the recordings and their ANSWERS.json.
"""

import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from datetime import datetime
from math import isclose
from pathlib import Path
from typing import Any

from console.demo.loopback import Reply, serving
from core.operations.editing import apply_documents
from core.operations.runs import run_to_end
from core.workspace import Workspace

SETTINGS = {
    "usgs_iv.json": {
        "records": "value.timeSeries[].values[].value[]",
        "carry": "name",
        "time": "dateTime",
        "series": "name",
        "missing": -999999,
    },
    "usgs_ogc_continuous.json": {
        "records": "features[].properties",
        "paging": {"next_url": "links[?rel=='next'].href | [0]"},
        "time": "time",
        "series": ["monitoring_location_id", "parameter_code"],
    },
    "open_meteo_forecast.json": {"records": "hourly", "time": "time", "max_future": "16d"},
}


def problems(database: Path, answer: dict[str, Any]) -> list[str]:
    value, time = answer["numeric"]["column"], answer["time_column"]
    with closing(sqlite3.connect(database)) as connection:
        query = f'select count(*), sum("{value}"), min("{time}"), count(distinct "{time}") from readings'
        rows, total, first, times = connection.execute(query).fetchone()
    offset = "" if datetime.fromisoformat(answer["first_iso"]).tzinfo else answer["stated_offset"]
    checks = {
        f"{rows} rows": rows == answer["rows"],
        f"a sum of {total}": isclose(total, answer["numeric"]["sum"]),
        f"{times} distinct times": times == answer["distinct_timestamps"],
        f"{first} as the first time": datetime.fromisoformat(first)
        == datetime.fromisoformat(answer["first_iso"] + offset),
    }
    return [found for found, right in checks.items() if not right]


def main(samples: Path) -> int:
    answers, failed = json.loads((samples / "ANSWERS.json").read_text()), False
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(lambda call: Reply(json.loads((samples / call.path[1:]).read_text()))) as api,
        closing(Workspace.open(Path(folder) / "home")) as workspace,
    ):
        for name, settings in SETTINGS.items():
            database = Path(folder) / f"{name}.db"
            steps = [
                {"use": "read_http", "url": f"{api}/{name}", **settings},
                {"use": "write_sql", "url": f"sqlite:///{database}", "table": "readings"},
            ]
            apply_documents(workspace, [{"name": name, "steps": steps}])
            run = run_to_end(workspace, name)
            wrong = [str(run.error)] if run.error else problems(database, answers[name])
            print(f"{name}: {'WRONG: ' + '; '.join(wrong) if wrong else f'{run.new} rows, as recorded'}")
            failed |= bool(wrong)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
