"""Has a history that takes the place of another remember which rows it lacks."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from core.engine.records.recording import file_name
from core.errors import PipedeckError
from core.history.columns import ID
from core.history.missing import Missing
from core.history.numbers import Numbers
from core.history.parts import ADDED, ALL_IDS, IS_SUMMED, MISSING, SUMMARY, parts_in
from core.history.scope import Spans
from core.history.shelf import Shelf
from core.history.source_history import History, Identity
from core.secrets.scrubber import Scrubber
from core.workspace import Workspace

Entries = Mapping[str, Any]


def noting_missing_rows(
    workspace: Workspace, pipeline_id: int, step: str, former: Entries, successor: Entries, home: Path
) -> dict[str, Any]:
    """The successor's entries, amended if a total was made from the step's rows. Its files are under `home`."""
    entries = dict(successor)
    if not (former.get(SUMMARY, {}).get(IS_SUMMED) or parts_in(former, MISSING)):
        return entries
    folder = workspace.history_folder(pipeline_id) / file_name(step)
    history = History(Shelf(folder, dict(former), workspace, Scrubber()), Numbers({}), Identity())
    missing = Missing(Shelf(home / folder.relative_to(workspace.home), entries, workspace, Scrubber()))
    last_id = max((part.ids[1] for part in parts_in(successor, ADDED)), default=-1)
    with suppress(PipedeckError):  # A history that cannot be read may be the very reason for replacing it.
        missing.take_over(history.missing)
        lost = history.rows.read(Spans(ID, [(last_id + 1, ALL_IDS)]))
        missing.add(lost, history.identifying_columns, history.shape.time)
    return entries
