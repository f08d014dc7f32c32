"""Files in each format, databases, datasets and rows written in the pipeline."""

import json
import os
import random
from contextlib import closing
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import xlsxwriter
from lxml import etree
from pyarrow import csv
from pyarrow import json as arrow_json
from python_calamine import CalamineWorkbook

from benchmarks.breadth import inputs
from benchmarks.breadth.case import Case, own_name, run_before
from benchmarks.breadth.inputs import SHAPES, TIMED, from_parquet, given, readings, write

TYPES = {"time": pa.timestamp("us"), "value": pa.float64(), "level": pa.int64()}
FILE_ROWS = 50
PLAIN_TABLE = {"url": "sqlite:///rows.db", "table": "readings"}


def with_positions(rows: pa.Table) -> pa.Table:
    """Any script that polls must note how far each series has come."""
    rows.group_by("sensor").aggregate([("time", "max")])
    return rows


def typed(records: list[dict]) -> pa.Table:
    rows = pa.Table.from_pylist(records)
    return with_positions(rows.cast(pa.schema({f.name: TYPES.get(f.name, f.type) for f in rows.schema})))


def records(count: int) -> list[dict]:
    return (
        duckdb.sql(f"SELECT * REPLACE (time::VARCHAR AS time) FROM ({readings(count)})")
        .to_arrow_table()
        .to_pylist()
    )


def a_file(suffix: str, shape, count: int) -> list[dict]:
    write(shape(count), f"in.{suffix}")
    return [{"use": "read_files", "path": f"in.{suffix}", **TIMED}]


def read_csv(_) -> pa.Table:
    return with_positions(csv.read_csv("in.csv", parse_options=csv.ParseOptions(newlines_in_values=True)))


def as_saved_in_germany(count: int) -> list[dict]:
    spelled = "strftime(time, '%d.%m.%Y %H:%M:%S') AS time, replace(value::VARCHAR, '.', ',') AS value"
    query = f"SELECT * REPLACE ({spelled}, 'Süd ' || sensor AS sensor) FROM ({readings(count)})"
    duckdb.execute(f"COPY ({query}) TO 'in.csv' (DELIMITER ';')")
    Path("in.csv").write_bytes(Path("in.csv").read_text().encode("cp1252"))
    return [{"use": "read_files", "path": "in.csv", **TIMED}]


def read_german_csv(_) -> pa.Table:
    spelling = csv.ConvertOptions(decimal_point=",", timestamp_parsers=["%d.%m.%Y %H:%M:%S"])
    return with_positions(
        csv.read_csv("in.csv", csv.ReadOptions(encoding="cp1252"), csv.ParseOptions(delimiter=";"), spelling)
    )


def overlapping_files(count: int) -> list[dict]:
    """Two downloads of one logger. No series tells them apart, so they must agree."""
    for name, first in (("a", 0), ("b", count // 20)):
        write(readings(count // 2, series=1, first=first), f"{name}.csv")
    return [{"use": "read_files", "path": "?.csv", "time": "time", "timezone": "UTC"}]


def compare_overlapping_files(_) -> pa.Table:
    old, new = csv.read_csv("a.csv"), csv.read_csv("b.csv")
    matches = pc.index_in(new["time"], old["time"])
    assert old.take(matches.drop_null()) == new.filter(matches.is_valid())
    return with_positions(pa.concat_tables([old, new.filter(matches.is_null())]))


def read_bad_csv(_) -> pa.Table:
    rows = csv.read_csv("in.csv")
    sound = pc.match_substring_regex(rows["value"], r"^-?\d+(\.\d+)?$")
    csv.write_csv(rows.filter(pc.invert(sound)), "rejects.csv")
    rows = rows.filter(sound)
    return with_positions(rows.set_column(2, "value", rows["value"].cast(pa.float64())))


def rejected_before(count: int) -> list[dict]:
    """A few new rows, in a pipeline that has set `count` aside."""
    steps = run_before(a_file("csv", inputs.one_bad_in_ten, count * 10))
    write(inputs.one_bad_in_ten(10_000, first=count * 10), "in.csv")
    return steps


def a_document(spell, suffix: str, count: int) -> list[dict]:
    spell(records(count), Path(f"in.{suffix}"))
    return [{"use": "read_files", "path": f"in.{suffix}", **TIMED}]


def as_json(rows: list[dict], path: Path) -> None:
    path.write_text(json.dumps({"data": rows}))


def as_xml(rows: list[dict], path: Path) -> None:
    elements = ("".join(f"<{name}>{value}</{name}>" for name, value in row.items()) for row in rows)
    path.write_text(f"<data><row>{'</row><row>'.join(elements)}</row></data>")


def as_xlsx(rows: list[dict], path: Path) -> None:
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for line, cells in enumerate([rows[0], *(row.values() for row in rows)]):
            sheet.write_row(line, 0, cells)


def read_xml(_) -> pa.Table:
    return typed([{field.tag: field.text for field in row} for row in etree.parse("in.xml").getroot()])


def read_xlsx(_) -> pa.Table:
    names, *rows = CalamineWorkbook.from_path("in.xlsx").get_sheet_by_index(0).to_python()
    return typed([dict(zip(names, row, strict=True)) for row in rows])


def small_files(count: int, **settings) -> list[dict]:
    write(readings(count * FILE_ROWS, series=1), "all.csv")
    header, *lines = Path("all.csv").read_text().splitlines(keepends=True)
    Path("in").mkdir()
    for number in range(count):
        own = lines[number * FILE_ROWS : (number + 1) * FILE_ROWS]
        Path(f"in/{number:05}.csv").write_text("".join([header, *own]))
    return [{"use": "read_files", "path": "in", **(settings or TIMED)}]


def shuffled_files(count: int) -> list[dict]:
    """They were copied in no order, and no series tells them apart, so they are checked against each other."""
    steps = small_files(count, time="time", timezone="UTC")
    for age, path in enumerate(random.Random(0).sample(sorted(Path("in").iterdir()), count)):
        os.utime(path, (age, age))
    return steps


def read_small_files(_) -> pa.Table:
    options = csv.ReadOptions(use_threads=False)
    paths = sorted(Path("in").iterdir(), key=lambda path: (path.stat().st_mtime, path))
    return with_positions(pa.concat_tables(csv.read_csv(path, options) for path in paths))


def stamps() -> dict[str, list[int]]:
    return {str(path): [(stat := path.stat()).st_size, stat.st_mtime_ns] for path in Path("in").iterdir()}


def files_read_before(count: int) -> list[dict]:
    steps = run_before(small_files(count))
    Path("seen.json").write_text(json.dumps(stamps()))
    return steps


def count_changed_files(_) -> int:
    seen = json.loads(Path("seen.json").read_text())
    return sum(seen.get(path) != stamp for path, stamp in stamps().items())


def a_table(kind: str, shape, count: int) -> list[dict]:
    place = {"url": inputs.new_database(kind), "table": "readings"}
    run_before(from_parquet(shape, {"use": "write_sql", **place}, **TIMED)(count))
    return [{"use": "read_sql", **place, **TIMED}]


def read_table(steps: list[dict]) -> pa.Table:
    with closing(inputs.connect(steps[0]["url"])) as connection:
        (cursor := connection.cursor()).execute("SELECT * FROM readings")
        columns = zip(*cursor.fetchall(), strict=True)
        rows = pa.table(list(map(pa.array, columns)), [column[0] for column in cursor.description])
    return with_positions(rows.set_column(0, "time", rows["time"].cast(pa.timestamp("us", "UTC"))))


def a_dataset(count: int) -> list[dict]:
    """Its floor reads a plain SQLite table, which is how a dataset keeps rows."""
    targets = [{"use": "write_dataset", "dataset": own_name()}, {"use": "write_sql", **PLAIN_TABLE}]
    run_before(from_parquet(readings, *targets, **TIMED)(count))
    return [{"use": "read_dataset", "dataset": own_name()}]


def read_jsonl(_) -> pa.Table:
    return with_positions(arrow_json.read_json("in.jsonl"))


CASES = [
    *(
        Case(f"read {suffix}{name}", size // weight, partial(a_file, suffix, shape), floor)
        for suffix, size, floor, shapes in [
            ("csv", 1_000_000, read_csv, 5),
            ("parquet", 4_000_000, lambda _: with_positions(given()), 3),
            ("jsonl", 1_000_000, read_jsonl, 3),
        ]
        for name, (shape, weight) in list(SHAPES.items())[:shapes]
    ),
    Case(
        "read csv, one bad row in ten", 1_000_000, partial(a_file, "csv", inputs.one_bad_in_ten), read_bad_csv
    ),
    Case("read csv, semicolons, decimal commas and cp1252", 1_000_000, as_saved_in_germany, read_german_csv),
    Case("read csv, two files that overlap", 2_000_000, overlapping_files, compare_overlapping_files),
    Case("read csv, rejects held", 300_000, rejected_before, read_bad_csv),
    Case("read csv, small files", 5000, small_files, read_small_files),
    Case("read csv, small files out of order", 5000, shuffled_files, read_small_files),
    Case("read csv, small files unchanged", 10_000, files_read_before, count_changed_files, files_read=0),
    Case(
        "read json",
        200_000,
        partial(a_document, as_json, "json"),
        lambda _: typed(json.loads(Path("in.json").read_bytes())["data"]),
    ),
    Case("read xml", 100_000, partial(a_document, as_xml, "xml"), read_xml),
    Case("read xlsx", 30_000, partial(a_document, as_xlsx, "xlsx"), read_xlsx),
    *(
        Case(f"read_sql {kind}", 100_000, partial(a_table, kind, readings), read_table)
        for kind in ("SQLite", "PostgreSQL", "MariaDB")
    ),
    Case("read_sql SQLite, 300 columns", 5000, partial(a_table, "SQLite", inputs.wide), read_table),
    Case("read_sql SQLite, long text", 10_000, partial(a_table, "SQLite", inputs.long_text), read_table),
    Case("read_dataset", 100_000, a_dataset, lambda _: read_table([PLAIN_TABLE])),
    Case(
        "rows",
        10_000,
        lambda count: [{"use": "rows", "rows": records(count), **TIMED}],
        lambda steps: typed(json.loads(json.dumps(steps))[0]["rows"]),
    ),
]
