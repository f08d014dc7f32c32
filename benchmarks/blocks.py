"""Files through a trivial block against `xargs -P`, and filters over a large dataset."""

import argparse
import hashlib
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measure import PIPEDECK, Measured, measure, median, print_table
from core.datasets.catalog import Holds, open_dataset
from core.datasets.items import BATCH, Item, ItemFile
from core.datasets.storage import Author, item_values
from core.operations.data.datasets import find_items
from core.workspace import Workspace
from store import datasets

PARALLEL = os.cpu_count() or 1
SCRIPTS = {
    "Python": ("copy_file.py", sys.executable, "import shutil, sys\nshutil.copy(sys.argv[1], sys.argv[2])\n"),
    "shell": ("copy_file.sh", "/bin/sh", 'cp "$1" "$2"\n'),
}
FILTERS = {
    "metadata->ei_check = 1": lambda n: n % 10 != 0,
    "metadata->site = 'site-3' AND metadata->age > 40": lambda n: n % 7 == 3 and n % 80 > 40,
    "name LIKE '%77%' OR metadata->ei_check = 0": lambda n: "77" in str(n) or n % 10 == 0,
    "file_names CONTAINS 'gyro.csv' AND metadata->ei_check = 1": lambda n: n % 2 == 0 and n % 10 != 0,
    "file_name LIKE 'gyro%'": lambda n: n % 2 == 0,
}


def through_a_block(folder: Path, language: str, count: int, repeats: int) -> list[object]:
    name, interpreter, code = SCRIPTS[language]
    incoming, script = folder / "incoming", folder / "block" / name
    for each in (incoming, script.parent):
        each.mkdir(parents=True)
    script.write_text(code)
    for number in range(count):
        (incoming / f"{number}.bin").write_bytes(os.urandom(4096))
    steps = [
        {"use": "list_files", "path": "incoming", "settle": "0s"},
        {"use": "block", "block": "copy", "parallel": PARALLEL},
    ]
    (folder / "copy.json").write_text(json.dumps({"name": "copy", "every": "never", "steps": steps}))

    def with_pipedeck() -> Measured:
        home = {"PIPEDECK_HOME": tempfile.mkdtemp(dir=folder)}
        measure(
            [
                PIPEDECK,
                "block",
                "add",
                script.parent,
                "--name",
                "copy",
                "--",
                interpreter,
                name,
                "{in_file}",
                "{out_dir}",
            ],
            home,
        )
        measure([PIPEDECK, "apply", folder / "copy.json"], home)
        measured = measure([PIPEDECK, "run", "copy"], home)
        assert _contents(Path(home["PIPEDECK_HOME"])) == _contents(incoming)
        return measured

    def with_xargs() -> Measured:
        out = tempfile.mkdtemp(dir=folder)
        line = f'find "$1" -type f | xargs -P {PARALLEL} -I FILE "$2" "$3" FILE "$4"'
        measured = measure(["sh", "-c", line, "sh", incoming, interpreter, script, out])
        assert _contents(Path(out)) == _contents(incoming)
        return measured

    ours, theirs = median(with_pipedeck, repeats).seconds, median(with_xargs, repeats).seconds
    return [f"{count:,} files, {language} script", ours, theirs, ours / theirs]


def _contents(folder: Path) -> dict[str, str]:
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.rglob("*.bin")}


def filters(folder: Path, count: int) -> list[list[object]]:
    """Each answer is the number of matches and the first hundred items."""
    workspace = Workspace.open(folder)
    dataset, now = open_dataset(workspace, "study", Holds.ITEMS), workspace.clock.now()
    for start in range(0, count, BATCH):
        items = map(_item, range(start, min(start + BATCH, count)))
        with workspace.store.write() as db:
            datasets.add_items(db, [item_values(dataset.id, item, "", now, Author()) for item in items])
    rows = []
    for text, holds in FILTERS.items():
        times = []
        for _ in range(5):
            started = time.perf_counter()
            total = find_items(workspace, "study", text).total
            times.append(time.perf_counter() - started)
        assert total == sum(map(holds, range(count)))
        rows.append([f"`{text}`", f"{total:,}", statistics.median(times) * 1000])
    workspace.close()
    return rows


def _item(number: int) -> Item:
    names = ["accel.csv", "gyro.csv" if number % 2 == 0 else "labels.csv"]
    files = tuple(ItemFile(name, 1000, f"{number:064}") for name in names)
    metadata = {"ei_check": str(int(number % 10 != 0)), "site": f"site-{number % 7}", "age": str(number % 80)}
    return Item(f"subject-{number}", Path(), files, metadata)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if options.files:
            rows = [through_a_block(folder / each, each, options.files, options.repeats) for each in SCRIPTS]
            print_table(["Work", "pipedeck run, s", f"xargs -P {PARALLEL}, s", "Ratio"], rows)
        if options.items:
            print_table(
                [f"Filter over {options.items:,} items", "Matches", "ms"],
                filters(folder / "home", options.items),
            )


if __name__ == "__main__":
    main()
