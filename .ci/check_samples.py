"""Loads real files with the installed command, and compares what reaches SQLite with their known answers.

Argument: the folder with the files and their ANSWERS.json.
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from math import isclose
from pathlib import Path
from typing import Any

PIPEDECK = Path(sys.executable).with_name("pipedeck")

# All that is set beside `time`: what a file cannot tell, and the workbook with a merged header and footnotes.
SETTINGS: dict[str, dict[str, Any]] = {
    "dwd_wind_hourly.txt": {"missing": -999},
    "fbi_table_title_rows.xlsx": {"header_line": 4, "last_line": 203, "types": {"Year": "text"}},
    "insitu_aquatroll600.csv": {"timezone": "UTC"},  # It names its zone in German; its answer is as written.
    "usgs_ogc_continuous.json": {"records": "features[].properties"},
}
RENAMED = {"usgs_iv.json": {"series": "name"}, "solinst_edge.xle": {"ch1": "LEVEL", "ch2": "TEMPERATURE"}}

Answer = dict[str, Any]


def pipedeck(folder: Path, *arguments: object) -> str:
    environment = os.environ | {"PIPEDECK_HOME": str(folder / "home"), "TZ": "UTC"}
    done = subprocess.run([PIPEDECK, *map(str, arguments)], env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{arguments[0]} exited with {done.returncode}: {done.stderr or done.stdout}")
    return done.stdout


def check_cells(file: Path, expected: Path, folder: Path) -> Iterator[str]:
    rows = json.loads(pipedeck(folder, "peek", file, "--json"))["rows"]
    found = [{name: "" if value is None else str(value) for name, value in row.items()} for row in rows]
    if found != json.loads(expected.read_text()):
        yield f"the rows are {found}"


def check_table(file: Path, answer: Answer, folder: Path) -> Iterator[str]:
    renamed = RENAMED.get(file.name, {})
    names = [renamed.get(name, name) or f"column_{at}" for at, name in enumerate(answer["columns"], 1)]
    time = "column_1" if answer["time_column"] == "" else answer["time_column"]
    source = {
        "use": "read_files",
        "path": str(file),
        **SETTINGS.get(file.name, {}),
        **({"time": time} if time else {}),
    }
    target = {"use": "write_sql", "url": "sqlite:///out.db", "table": "loaded", "mode": "append"}
    (folder / "pipeline.json").write_text(json.dumps({"name": "sample", "steps": [source, target]}))
    pipedeck(folder, "apply", folder / "pipeline.json")
    if rejected := json.loads(pipedeck(folder, "run", "sample", "--json"))["rejected"]:
        yield f"{rejected} rows were rejected"
    with closing(sqlite3.connect(folder / "out.db")) as database:
        cursor = database.execute("select * from loaded")
        columns = dict(zip((each[0] for each in cursor.description), zip(*cursor, strict=True), strict=True))
    if isinstance(time, list):
        names, time = ["time" if name == time[0] else name for name in names if name not in time[1:]], "time"
    if list(columns)[: len(names)] != names:
        yield f"the columns are {list(columns)}"
    numeric = answer["numeric"]["column"]
    yield from check_numbers(columns[renamed.get(numeric, numeric)], answer)
    yield from check_times(columns[time], answer) if time else ()


def check_numbers(column: tuple[Any, ...], answer: Answer) -> Iterator[str]:
    values = [value for value in column if value is not None]
    if (len(column), len(values)) != (answer["rows"], answer["numeric"]["count"]):
        yield f"there are {len(column)} rows with {len(values)} values"
    if not isclose(sum(values), answer["numeric"]["sum"], rel_tol=1e-9):
        yield f"the sum is {sum(values)}"


def check_times(column: tuple[str, ...], answer: Answer) -> Iterator[str]:
    offset = answer["stated_offset"] or "Z"
    for end, found in (("first_iso", column[0]), ("last_iso", column[-1])):
        expected = answer[end] + ("" if datetime.fromisoformat(answer[end]).tzinfo else offset)
        if datetime.fromisoformat(found).replace(tzinfo=UTC) != datetime.fromisoformat(expected):
            yield f"{found} should be {expected}"
    if len(set(column)) != answer["distinct_timestamps"]:
        yield f"there are {len(set(column))} distinct times"


def problems(samples: Path, name: str, answer: Answer) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        try:
            if "expected" in answer:
                return list(check_cells(samples / name, samples / answer["expected"], Path(folder)))
            return list(check_table(samples / name, answer, Path(folder)))
        except (RuntimeError, KeyError) as error:
            return [repr(error)]


def main() -> int:
    samples = Path(sys.argv[1] if sys.argv[1:] else "../shared/samples").resolve()
    answers = json.loads((samples / "ANSWERS.json").read_text())
    # A web page and the geocoders' answers are not tables; other steps read those.
    files = [name for name in answers if (samples / name).is_file() and not name.endswith(".html")]
    tables = [name for name in files if "columns" in answers[name]]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda name: problems(samples, name, answers[name]), tables))
    for name, found in zip(tables, results, strict=True):
        print(f"{name}: {'; '.join(found) or 'ok'}")
    return int(any(results) or not results)


if __name__ == "__main__":
    sys.exit(main())
