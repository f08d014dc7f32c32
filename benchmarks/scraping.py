"""Crawls a shop beside Scrapy, and writes and reads a workbook beside Polars. Times are of the whole process.

Usage: python -m benchmarks.scraping [crawl] [xlsx] [--repeats N]
"""

import argparse
import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from python_calamine import CalamineWorkbook

from benchmarks.measure import PIPEDECK, measure, print_table, typical
from benchmarks.peers.environment import SCRIPTS, program
from benchmarks.readings import write_readings

PRODUCTS, PARALLEL, ROWS = 2000, 8, 200_000
READ = {"use": "read_files", "time": "time", "series": "sensor_id"}


def pipedeck(work, *steps):
    (work / "p.json").write_text(json.dumps({"name": "p", "every": "never", "steps": steps}))
    home = {"PIPEDECK_HOME": work / "home"}
    measure([PIPEDECK, "apply", work / "p.json"], home)
    return measure([PIPEDECK, "run", "p"], home)


def race(title, tools, result, size, work, repeats):
    """Each tool starts in an empty folder, and all must leave the same `size` rows there."""
    timings, first, folder = defaultdict(list), None, work / "turn"
    for _ in range(repeats):
        for tool, run in tools.items():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            timings[tool].append(run(folder))
            rows = result(folder)
            first = first or rows
            if len(rows) != size or rows != first:
                raise SystemExit(f"{title}: {tool} gave another result")
    (_, ours), (peer, theirs) = ((tool, typical(attempts)) for tool, attempts in timings.items())
    return (
        title,
        ours.seconds,
        ours.peak_mb,
        peer,
        theirs.seconds,
        theirs.peak_mb,
        ours.seconds / theirs.seconds,
    )


def products(folder):
    rows = map(json.loads, (folder / "out.jsonl").read_text().splitlines())
    return sorted((row["title"], row["price"], row["barcode"]) for row in rows)


def crawl(work, repeats):
    for milliseconds in (0, 20):
        command = [sys.executable, "-m", "benchmarks.shop", str(PRODUCTS), str(milliseconds)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as shop:
            try:
                tools = crawlers(f"http://127.0.0.1:{shop.stdout.readline().strip()}/listing/0")
                title = f"A crawl of {PRODUCTS:,} pages, each after {milliseconds} ms"
                yield race(title, tools, products, PRODUCTS, work, repeats)
            finally:
                shop.terminate()


def crawlers(url):
    limits = {"rate": 100_000, "max_pages": 2 * PRODUCTS, "parallel": PARALLEL}
    steps = [
        {"use": "crawl", "url": url, "follow": "a.next, a.item", **limits},
        {"use": "extract", "fields": {"title": "h1.title", "price": ".price", "barcode": "#ean"}},
        {"use": "filter", "where": "title IS NOT NULL"},
        {"use": "write_files", "path": "out.jsonl", "mode": "replace"},
    ]
    scrapy = [program("scrapy", "scrapy"), "runspider", SCRIPTS / "crawl_scrapy.py", "-a", f"url={url}"]
    scrapy += ["-s", f"CONCURRENT_REQUESTS_PER_DOMAIN={PARALLEL}", "-s", "DOWNLOAD_DELAY=0"]
    return {
        "pipedeck": lambda folder: pipedeck(folder, *steps),
        "Scrapy": lambda folder: measure([*scrapy, "-O", folder / "out.jsonl"]),
    }


def cells(folder):
    """Without the heading. A sheet holds a time as a fraction of a day, so each is taken to the minute."""
    with CalamineWorkbook.from_path(folder / "out.xlsx") as book:
        _, *rows = book.get_sheet_by_index(0, load_merged_cells=False).to_python()
    return sorted((f"{time:%Y-%m-%d %H:%M}", *rest) for time, *rest in rows)


def readings(folder):
    with closing(sqlite3.connect(folder / "out.db")) as database:
        return database.execute("SELECT * FROM readings ORDER BY sensor_id, time").fetchall()


def xlsx(work, repeats):
    source, book = write_readings(work / "readings.csv", ROWS), work / "readings.xlsx"
    polars = [program("workbooks"), SCRIPTS / "workbook_polars.py"]
    to_book = {"use": "write_files", "path": "out.xlsx", "mode": "replace"}
    writers = {
        "pipedeck": lambda folder: pipedeck(folder, READ | {"path": str(source)}, to_book),
        "Polars and rustpy-xlsxwriter": lambda folder: measure(
            [*polars, "write", source, folder / "out.xlsx"]
        ),
    }
    yield race(f"Writing {ROWS:,} rows of xlsx", writers, cells, ROWS, work, repeats)
    (work / "turn/out.xlsx").rename(book)  # The peer's, so that pipedeck does not read its own spelling.
    to_table = {"use": "write_sql", "url": "sqlite:///out.db", "table": "readings"}
    readers = {
        "pipedeck": lambda folder: pipedeck(folder, READ | {"path": str(book)}, to_table),
        "Polars and ADBC": lambda folder: measure([*polars, "read", book, folder / "out.db"]),
    }
    yield race("Reading them into SQLite", readers, readings, ROWS, work, repeats)


def main():
    cases = {"crawl": crawl, "xlsx": xlsx}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(cases))
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="pipedeck-bench-") as work:
        report = [
            line for name in options.cases or cases for line in cases[name](Path(work), options.repeats)
        ]
    print_table(["Work", "pipedeck, s", "MB", "Peer", "s", "MB", "Times the peer's time"], report)


if __name__ == "__main__":
    main()
