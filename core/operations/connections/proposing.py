"""Proposes the time and the series of a new source, from a sample of what was picked on its server."""

import posixpath
import shutil
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from core.connections.caller import Caller
from core.connections.files.kinds import FolderConnection
from core.connections.files.listing import find_files
from core.connections.sql.kind import DatabaseConnection
from core.connections.sql.selection import Selection
from core.errors import PipedeckError
from core.intake.suggestions import distinct_rows, identity_columns, likely_series
from core.intake.time_choice import likely_time
from core.operations.authoring.files import propose_pipeline
from core.operations.connections.reaching import visiting
from core.pipelines.definition import Document
from core.pipelines.wiring import settings_of
from core.roles import Role
from core.secrets.scrubber import Scrubber
from core.words import listed
from core.workspace import Workspace

_SAMPLE_ROWS = 20_000
_SAMPLE_FILES = 5
_SAMPLE_BYTES = 20 * 10**6


def propose_source(workspace: Workspace, source: Document) -> tuple[Document, str]:
    """The source with what its sample suggests, and what its user should check."""
    [picked] = [source[name] for name in settings_of(source, Role.PICKED)]
    try:
        with visiting(workspace, source["connection"], Scrubber()) as (connection, caller):
            if isinstance(connection, DatabaseConnection):
                found = _from_table(connection, caller, picked)
            else:
                assert isinstance(connection, FolderConnection)
                found = _from_files(workspace, connection, caller, picked)
    except PipedeckError as error:
        return source, f"No time column is proposed. {error.message}"
    if not found.get("time"):
        return source | found, "No time column is proposed. If the rows have one, set `time` and `series`."
    time = found["time"] if isinstance(found["time"], str) else listed(found["time"])
    zone = f"One with no zone is taken as {workspace.timezone.key}; `timezone` gives another."
    return source | found, f"The time seems to be in {time}. {zone}"


def _from_table(connection: DatabaseConnection, caller: Caller, table: str) -> Document:
    """A time becomes part of the key, so it is proposed only where that merges no rows."""
    with closing(connection.open(caller)) as database:
        selection = Selection(database, table, None)
        rows, key = selection.first_rows(_SAMPLE_ROWS), list(selection.primary_key)
    time = likely_time(rows, {}, None) if rows.num_rows else None
    if not (time and time.is_sure and len(time.columns) == 1):
        return {}
    [column] = time.columns
    series = list(dict.fromkeys([*identity_columns(rows), *(likely_series(rows, column) or ())]))
    if not key and distinct_rows(rows.select([*series, column])).num_rows < rows.num_rows:
        return {}
    settings = {"time": column, "time_format": time.time_format, "series": series, "key": series and key}
    return {name: value for name, value in settings.items() if value}


def _from_files(workspace: Workspace, connection: FolderConnection, caller: Caller, path: str) -> Document:
    storage, start, pattern = connection.locate(connection.address(path, Path()), caller)
    with closing(storage), TemporaryDirectory() as folder:
        files = find_files(storage, start, pattern)
        small = [file for file in files if file.item.size <= _SAMPLE_BYTES][-_SAMPLE_FILES:]
        if not small:
            return {}
        for file in small:
            copy = Path(folder, posixpath.basename(file.path))
            with storage.open(file.path, file.item.size) as remote, copy.open("wb") as local:
                shutil.copyfileobj(remote, local)
        try:
            proposal = propose_pipeline(workspace, Path(folder) if "*" in path else copy, {})
        except PipedeckError as error:
            raise PipedeckError(error.message.replace(folder, posixpath.dirname(path))) from error
    proposed, target = proposal.pipeline["steps"]
    # A `mode` shows that the time and the series do not tell the rows apart.
    left_out = ("use", "path", "time", "time_format", "series") if "mode" in target else ("use", "path")
    return {name: value for name, value in proposed.items() if name not in left_out}
