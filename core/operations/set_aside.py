"""Has a history that takes the place of another remember what it lacks."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from core.engine.records.recording import file_name
from core.errors import PipedeckError
from core.history.columns import ID
from core.history.numbers import Numbers
from core.history.parts import ALL_IDS, IS_SUMMED, MISSING, SUMMARY, parts_in
from core.history.scope import LATEST, Scope, Spans
from core.history.shelf import Shelf
from core.history.source_history import History, Identity
from core.history.superseded import ON_THE_SERVER
from core.secrets.scrubber import Scrubber
from core.system.disk import sync
from core.tables.matching import lasting_digests
from core.workspace import Workspace

Entries = Mapping[str, Any]


def after_clearing(workspace: Workspace, pipeline_id: int, step: str, former: Entries) -> dict[str, Any]:
    """The entries that a step starts afresh with. A source has none unless a total was made from its rows."""
    if former.get(SUMMARY, {}).get(IS_SUMMED) or parts_in(former, MISSING):
        with suppress(PipedeckError):  # A history that cannot be read may be the very reason for clearing it.
            return noting_missing_rows(workspace, pipeline_id, step, former, {}, workspace.home)
    return _on_the_server(workspace.history_folder(pipeline_id) / file_name(step), former)


def _on_the_server(folder: Path, former: Entries) -> dict[str, Any]:
    """What a target must still know in order to erase old values. The files are copies, as an undo needs its own."""
    entries = {}
    for part in chain.from_iterable(parts_in(former, kind) for kind in ON_THE_SERVER):
        copy = folder / f"{part.name.rpartition('-')[0]}-{uuid4().hex[:8]}.parquet"
        with suppress(
            FileNotFoundError, pa.ArrowInvalid
        ):  # A damaged file may be the very reason for clearing.
            pq.read_metadata(folder / part.name)
            shutil.copy(folder / part.name, copy)
            sync(copy)
            entries[copy.name] = former[part.name]
    return entries


def noting_missing_rows(
    workspace: Workspace, pipeline_id: int, step: str, former: Entries, successor: Entries, home: Path
) -> dict[str, Any]:
    """The successor's entries, amended. Its files are under `home`."""
    entries, folder = dict(successor), workspace.history_folder(pipeline_id) / file_name(step)
    old = History(Shelf(folder, dict(former), workspace, Scrubber()), Numbers({}), Identity())
    shelf = Shelf(home / folder.relative_to(workspace.home), entries, workspace, Scrubber())
    new = History(shelf, Numbers({}), Identity())
    new.missing.take_over(old.missing)
    if not old.columns.names:
        return entries
    last_id = max((part.ids[1] for part in new.rows.added), default=-1)
    lost = old.rows.read(Spans(ID, [(last_id + 1, ALL_IDS)]))
    content = [name for name in old.columns.names if name in (new.columns or old.columns).names]
    new.missing.add(lost, _outdated(old, new, content), old.identifying_columns, content, old.shape.time)
    return entries


def _outdated(old: History, new: History, content: Sequence[str]) -> Iterator[pa.Table]:
    """The values that the successor has or may read again, and that the former history had put behind it."""
    identifying, time, erased_until = old.identifying_columns, old.shape.time, old.erased_until
    if not set(identifying) <= set(content):
        return
    keys, values = [], []
    for rows in old.rows.read(Scope()):
        keys.append(lasting_digests(rows, identifying))
        values.append(lasting_digests(rows, content))
    kept_keys, kept_values = pa.chunked_array(keys, pa.uint64()), pa.chunked_array(values, pa.uint64())
    for rows in chain(new.rows.read(Scope()), old.copies.read(Scope())):
        rows = rows.filter(pc.invert(pc.is_in(lasting_digests(rows, content), kept_values)))
        if erased_until is not None and rows.num_rows:  # A row that was erased has not been withdrawn.
            is_corrected = pc.is_in(lasting_digests(rows, identifying), kept_keys)
            is_later = Spans(time, [(erased_until + 1, LATEST)]).holds(rows) if time else False
            rows = rows.filter(pc.or_(is_corrected, is_later))
        if rows.num_rows:
            yield rows
