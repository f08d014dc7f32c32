"""Loads and polls a fleet's logger files, beside the best scripts and the usual loaders.

`python -m benchmarks.loggers [CASE...] [--scale N] [--repeats N]`. The scripts keep the same key, but have no
history, rejects or sensors, and notice no edit. pgloader is Debian's, and is left out where it is missing.
"""

import argparse
import json
import shutil
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, chdir, closing
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import psycopg

from benchmarks.logger_files import CHANNELS, ZONE, add_line, write_fleet
from benchmarks.measure import PIPEDECK, Measured, measure, print_table, typical
from benchmarks.peers import loggers_tail
from benchmarks.peers.environment import NO_TELEMETRY, SCRIPTS, program
from benchmarks.services import pipedeck_service
from tests.support.database_servers import postgres_server

COLUMNS = (
    '"TIMESTAMP" {time}, "RECORD" bigint, '
    + "".join(f"{name} double precision, " for name in CHANNELS)
    + 'station text, table_name text, PRIMARY KEY (station, table_name, "TIMESTAMP")'
)
SUMS = "".join(f", count({name}), sum(cast(round({name} * 10000) AS bigint))" for name in CHANNELS[::13])
WARM_POLLS, TIMED_POLLS = 2, 7


class Load(NamedTuple):
    files: int
    rows: int
    programs: int
    to_postgres: bool
    peers: Sequence[str]


LOADS = {
    "sqlite": Load(200, 5000, 1, False, ["Polars", "petl"]),
    "postgres": Load(200, 5000, 1, True, ["Polars", "DuckDB and psql", "dlt with Arrow"]),
    "loaders": Load(40, 5000, 1, True, ["pgloader", "dlt"]),
    "small": Load(5000, 24, 1, False, ["Polars"]),
    "mixed": Load(500, 24, 5, False, ["Polars"]),
}


class SQLiteTable:
    def __init__(self, path: Path) -> None:
        self.place, self.url = path, f"sqlite:///{path}"

    def clear(self, create: bool) -> None:
        for path in self.place.parent.glob(f"{self.place.name}*"):
            path.unlink()
        if create:
            with closing(sqlite3.connect(self.place)) as database:
                database.execute("PRAGMA journal_mode = WAL")
                database.execute(f"CREATE TABLE readings ({COLUMNS.format(time='text')}) WITHOUT ROWID")

    def summary(self) -> tuple[Any, ...]:
        query = f'SELECT count(*), count(DISTINCT station), sum(unixepoch("TIMESTAMP")){SUMS} FROM readings'
        with closing(sqlite3.connect(self.place)) as database:
            return tuple(database.execute(query).fetchone())


class PostgresTable:
    def __init__(self, servers: ExitStack) -> None:
        # dlt insists on a password, which this server ignores.
        server = servers.enter_context(postgres_server(durable=True)).replace("@", ":unused@")
        self.place = self.url = f"{server}/postgres"
        self._database = servers.enter_context(psycopg.connect(self.url, autocommit=True))

    def clear(self, create: bool) -> None:
        self._database.execute("DROP SCHEMA IF EXISTS public, public_staging CASCADE; CREATE SCHEMA public")
        if create:
            self._database.execute(f"CREATE TABLE readings ({COLUMNS.format(time='timestamptz')})")
        self._database.execute("CHECKPOINT")

    def summary(self) -> tuple[Any, ...]:
        seconds = 'sum(extract(epoch FROM "TIMESTAMP"))'
        query = f"SELECT count(*), count(DISTINCT station), {seconds}{SUMS} FROM readings"
        return tuple(self._database.execute(query).fetchone() or ())


def apply_pipeline(source: Path, url: str, work: Path, env: dict[str, Any]) -> None:
    steps = [
        {"use": "read_files", "path": f"{source}/*.dat", "timezone": ZONE},
        {"use": "write_sql", "url": url, "table": "readings"},
    ]
    (work / "fleet.json").write_text(json.dumps({"name": "fleet", "every": "never", "steps": steps}))
    measure([PIPEDECK, "apply", work / "fleet.json"], env)


def pgloader_commands(source: Path, url: str) -> str:
    fields = ", ".join(f'{name} [null if "NAN"]' for name in CHANNELS)
    return "".join(
        f"""LOAD CSV FROM '{path}' HAVING FIELDS (at, record, {fields}) INTO {url} TARGET TABLE readings
            TARGET COLUMNS ("TIMESTAMP" timestamptz USING (identity at), "RECORD" bigint USING (identity record),
                            {", ".join(CHANNELS)},
                            station text USING "{path.stem}", table_name text USING "Min10")
            WITH skip header = 4, quote identifiers, fields optionally enclosed by '"', fields terminated by ','
            SET timezone TO '{ZONE}';\n"""
        for path in sorted(source.iterdir())
    )


def load_with(tool: str, source: Path, table: SQLiteTable | PostgresTable) -> Measured:
    table.clear(create=not tool.startswith(("pipedeck", "dlt")))
    arguments = [source, table.place, ZONE]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        match tool:
            case "pipedeck":
                apply_pipeline(source, table.url, Path(folder), env := {"PIPEDECK_HOME": f"{folder}/home"})
                return measure([PIPEDECK, "run", "fleet"], env)
            case "Polars":
                return measure([program("polars"), SCRIPTS / "loggers_polars.py", *arguments])
            case "petl":
                return measure([program("loaders"), SCRIPTS / "loggers_petl.py", *arguments])
            case "DuckDB and psql":
                script = f"{sys.executable} {SCRIPTS / 'loggers_duckdb.py'} {source} {ZONE}"
                return measure(
                    ["sh", "-c", f"{script} | psql -Xq {table.url} -c 'COPY readings FROM stdin CSV'"]
                )
            case "pgloader":
                Path("fleet.load").write_text(pgloader_commands(source, table.url))
                return measure(["pgloader", "--quiet", "--root-dir", folder, "fleet.load"])
        command = [program("loaders"), SCRIPTS / "loggers_dlt.py", *arguments]
        quiet = NO_TELEMETRY | {"RUNTIME__LOG_LEVEL": "ERROR"}
        return measure(command if tool == "dlt" else [*command, "arrow"], quiet)


def compare_load(load: Load, work: Path, repeats: int) -> Iterator[list[object]]:
    source = write_fleet(work / "in", load.files, load.rows, load.programs)
    peers = [peer for peer in load.peers if peer != "pgloader" or shutil.which(peer)]
    attempts: dict[str, list[Measured]] = {tool: [] for tool in ("pipedeck", *peers)}
    summaries = {}
    with ExitStack() as servers:
        table = PostgresTable(servers) if load.to_postgres else SQLiteTable(work / "out.db")
        for tool in [*attempts] * repeats:
            attempts[tool].append(load_with(tool, source, table))
            summaries[tool] = table.summary()
    _check_equal(summaries)
    ours = typical(attempts["pipedeck"])
    kind = f"{load.files:,} files of {load.rows:,} rows into {'PostgreSQL' if load.to_postgres else 'SQLite'}"
    for peer in peers:
        theirs = typical(attempts[peer])
        yield [kind, ours.seconds, ours.peak_mb, peer, theirs.seconds, ours.seconds / theirs.seconds]


def compare_poll(files: int, work: Path, rows: int = 5000) -> list[object]:
    """pipedeck's time is from queued to finished, in a running service."""
    source = write_fleet(work / "in", files, rows)
    table, copy = SQLiteTable(work / "out.db"), SQLiteTable(work / "copy.db")
    ours, theirs = [], []
    with pipedeck_service(work) as service:
        apply_pipeline(source, table.url, work, service.env)
        measure([PIPEDECK, "run", "fleet"], service.env)
        shutil.copy(table.place, copy.place)
        loggers_tail.start_at_ends(source, copy.place)
        for row in range(rows, rows + WARM_POLLS + TIMED_POLLS):
            add_line(source, row)
            run = json.loads(measure([PIPEDECK, "run", "fleet", "--json"], service.env).output)
            queued, finished = (datetime.fromisoformat(run[name]) for name in ("queued_at", "finished_at"))
            ours.append((finished - queued).total_seconds())
            started = time.perf_counter()
            loggers_tail.poll(source, copy.place, ZONE)
            theirs.append(time.perf_counter() - started)
    _check_equal({"pipedeck": table.summary(), "the script": copy.summary()})
    seconds, floor = (statistics.median(each[WARM_POLLS:]) for each in (ours, theirs))
    return [f"A poll of {files:,} growing files", seconds, "", "A script", floor, seconds / floor]


def _check_equal(summaries: dict[str, tuple[Any, ...]]) -> None:
    if len(set(summaries.values())) > 1:
        raise SystemExit(f"The results differ: {summaries}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(["poll", *LOADS]))
    parser.add_argument("--scale", type=float, default=1, help="Multiplies the number of files.")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    report: list[list[object]] = []
    for case in options.cases or ["poll", *LOADS]:
        with tempfile.TemporaryDirectory(prefix="pipedeck-bench-") as work:
            if case == "poll":
                report.append(compare_poll(round(200 * options.scale), Path(work)))
            else:
                load = LOADS[case]._replace(files=round(LOADS[case].files * options.scale))
                report += compare_load(load, Path(work), options.repeats)
    print_table(["Work", "pipedeck, s", "MB", "Peer", "s", "Times the peer's time"], report)


if __name__ == "__main__":
    main()
