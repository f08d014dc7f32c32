"""Unpacks the released archives as if the release had written them in a test's own folder.

This knows how format 1 is laid out, which never changes, and so uses none of pipedeck's code.
"""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

V1 = Path(__file__).parent / "v1"
PLACEHOLDER = "/tmp/pipedeck-v1"
"""The folder in which the release ran."""
_TEXT_FILES = (".json", ".jsonl", ".json-seq", ".log")
_REJECT_DIGEST = """md5_number_lower(
    to_json(struct_pack(*COLUMNS(lambda name: NOT starts_with(name, '__'))))
    || __place || ':' || __line)"""


def unpack_workspace(folder):
    """Makes `home` and `field`, as they are when pipedeck is upgraded in place."""
    _unpack(V1 / "workspace.tar.gz", folder, folder)
    _restamp_files(folder / "home/store.db")


def unpack_backup(folder):
    """Makes `field` and the backup that it returns. As on another machine, every file has a new ctime."""
    _unpack(V1 / "workspace.tar.gz", folder, folder, only="field")
    names = _unpack(V1 / "backup.tar.gz", folder / "saved", folder)
    with tarfile.open(folder / "backup.tar.gz", "w:gz", compresslevel=1) as archive:
        for name in names:
            archive.add(folder / "saved" / name, name)
    return folder / "backup.tar.gz"


def _unpack(path, into, root, only=""):
    with tarfile.open(path) as archive:
        members = [member for member in archive if member.name.startswith(only)]
        archive.extraction_filter = lambda member, _: member  # The archives are ours, and modes matter.
        archive.extractall(into, members)
    for file in (into / member.name for member in members if member.isfile()):
        if file.name == "store.db":
            _move_store(file, str(root))
        elif file.suffix in (".arrow", ".kept"):
            _move_table(file, str(root))
        elif file.suffix in _TEXT_FILES and PLACEHOLDER in (text := file.read_text()):
            file.write_text(text.replace(PLACEHOLDER, str(root)))
    return [member.name for member in members]


def _move_store(path, root):
    columns = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
    with closing(sqlite3.connect(path)) as db, db:
        for table, column in db.execute(columns).fetchall():
            db.execute(
                f'UPDATE "{table}" SET "{column}" = replace("{column}", :old, :new) WHERE instr("{column}", :old)',
                {"old": PLACEHOLDER, "new": root},
            )


def _move_table(path, root):
    table = before = pa.ipc.open_stream(path.read_bytes()).read_all()
    for index, column in enumerate(table.schema):
        if pa.types.is_string(column.type):
            table = table.set_column(index, column, pc.replace_substring(table[index], PLACEHOLDER, root))
    if table.equals(before):
        return
    if (
        index := table.schema.get_field_index("__digest")
    ) >= 0:  # A reject's digest includes its file's path.
        assert _reject_digests(before).equals(before[index])
        table = table.set_column(index, "__digest", _reject_digests(table))
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    with path.open("wb") as file, pa.ipc.new_stream(file, table.schema, options=options) as writer:
        writer.write_table(table)


def _reject_digests(table):
    with duckdb.connect() as db:
        db.execute("SET TimeZone = 'UTC'")
        return db.from_arrow(table).project(_REJECT_DIGEST).to_arrow_table()[0]


def _restamp_files(store):
    """No archive keeps a file's ctime, without which `read_files` would take every file for touched."""
    with closing(sqlite3.connect(store)) as db, db:
        entries = db.execute("SELECT key, value FROM state WHERE kind = 'file' AND key LIKE '/%'").fetchall()
        for path, value in entries:
            status, old = Path(path).stat(), json.loads(value)["stamp"]
            if old.startswith(start := f"{status.st_size}:{status.st_mtime_ns}:"):
                update = "UPDATE state SET value = replace(value, ?, ?) WHERE key = ?"
                db.execute(update, (old, f"{start}{status.st_ctime_ns}", path))
