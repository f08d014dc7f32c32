"""Times `read_files` on files of several shapes, beside a hand-written reading of the same files.

python -m benchmarks.files [ROWS]
"""

import json
import random
import sys
import tempfile
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from benchmarks.measure import PIPEDECK, Measured, measure, median, print_table

START = datetime(2020, 1, 1)
NUMBERS = [f"{random.Random(n).gauss(20, 5):.2f}" for n in range(997)]
FLOOR = """
import glob, sys, pyarrow.csv as csv
delimiter, decimal, encoding = sys.argv[2:]
options = csv.ConvertOptions(
    decimal_point=decimal, null_values=["ERR"], timestamp_parsers=[csv.ISO8601, "%d.%m.%Y %H:%M:%S"]
)
rows = 0
for path in glob.glob(sys.argv[1] + "/*.csv"):
    for batch in csv.open_csv(path, csv.ReadOptions(encoding=encoding), csv.ParseOptions(delimiter=delimiter), options):
        rows += len(batch) - batch[2].null_count
print(rows)
"""


def lines(first: int, rows: int, columns: int = 4, bad_every: int = 0, local: bool = False) -> Iterator[str]:
    """`local` is as a German spreadsheet saves it."""
    numbers = [number.replace(".", ",") for number in NUMBERS] if local else NUMBERS
    delimiter, pattern = (";", "%d.%m.%Y %H:%M:%S") if local else (",", "%Y-%m-%d %H:%M:%S")
    yield delimiter.join(["time", "site", *(f"temp_{n} °C" for n in range(columns))]) + "\n"
    for row in range(first, first + rows):
        cells = [numbers[(row + n * 7) % len(numbers)] for n in range(columns)]
        cells[0] = "ERR" if bad_every and row % bad_every == 5 else cells[0]
        yield delimiter.join([f"{START + timedelta(seconds=10 * row):{pattern}}", "Süd", *cells]) + "\n"


def write(
    folder: Path, files: int, rows: int, encoding: str, content: Callable[[int, int], Iterator[str]]
) -> None:
    folder.mkdir()
    for number in range(files):
        with (folder / f"{number:05}.csv").open("w", encoding=encoding) as file:
            file.writelines(content(number * rows, rows))


def load(folder: Path, runs: int = 1) -> Measured:
    """The last of some runs in a new workspace."""
    pipeline = folder.with_suffix(".json")
    step = {"use": "read_files", "path": folder.name, "time": "time"}
    pipeline.write_text(json.dumps({"name": "read", "steps": [step]}))
    with tempfile.TemporaryDirectory() as home:
        environment = {"PIPEDECK_HOME": home, "TZ": "UTC"}
        measure([PIPEDECK, "apply", pipeline], environment)
        return [measure([PIPEDECK, "run", "read", "--json"], environment) for _ in range(runs)][-1]


def main(rows: int) -> None:
    shapes = {
        "clean": (1, rows, "utf-8", lines),
        "semicolons, decimal commas, cp1252": (1, rows, "cp1252", partial(lines, local=True)),
        "one bad row in ten": (1, rows, "utf-8", partial(lines, bad_every=10)),
        "300 columns": (1, rows // 50, "utf-8", partial(lines, columns=298)),
        "small files": (rows // 100, 50, "utf-8", lines),
    }
    results: list[list[object]] = []
    with tempfile.TemporaryDirectory() as scratch:
        for number, (name, shape) in enumerate(shapes.items()):
            write(folder := Path(scratch, f"shape{number}"), *shape)
            dialect = (";", ",", "cp1252") if shape[2] == "cp1252" else (",", ".", "utf8")
            floor = median(partial(measure, [sys.executable, "-c", FLOOR, folder, *dialect]))
            ours = median(partial(load, folder))
            if (read := json.loads(ours.output)["new"]) != int(floor.output):
                raise SystemExit(f"{name}: read {read} rows, not {floor.output}")
            clean = float(results[0][2]) if results else ours.seconds  # type: ignore[arg-type]
            results.append(
                [name, f"{read:,}", ours.seconds, ours.seconds / clean, floor.seconds, ours.peak_mb]
            )
        poll = load(folder, runs=2)
    print_table(["Files", "Rows", "Seconds", "Times clean", "By hand, seconds", "Peak MB"], results)
    opened = json.loads(poll.output)["steps"][0]["notes"].get("files_read", 0)
    print(f"A poll of {rows // 100:,} unchanged files took {poll.seconds:.2f} s and read {opened} of them.")
    if opened:
        raise SystemExit("Unchanged files must not be read.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
