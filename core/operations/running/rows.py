"""The rows that a run recorded, during the run and after it, and the way of any one of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.file_steps import Exporting
from core.engine.records.recording import REASON, recorded
from core.engine.records.recording import Stream as Stream
from core.engine.records.trace import Tracer
from core.engine.records.trace import Waypoint as Waypoint
from core.engine.reports import StepReport
from core.errors import NotFound, RequestError, suggest
from core.formats.raw import column_of
from core.operations.running.runs import get_run
from core.steps.catalog import step_with
from core.tables.origins import Origins
from core.tables.search import found_by
from core.tables.table import Table
from core.workspace import Workspace


@dataclass(frozen=True)
class RowPage:
    columns: list[str]
    rows: list[dict[str, Any]]
    recorded: int
    total: int
    """How many rows the step gave. Those past `recorded` were not kept."""
    numbers: Sequence[int] = ()
    """Each row's place among those recorded, from 1, by which it is traced."""
    found: int | None = None
    """How many rows the search found, if there was one."""

    @property
    def listed(self) -> int:
        """The rows on all pages."""
        return self.recorded if self.found is None else self.found


@dataclass
class _Found:
    parts: list[Table] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    columns: dict[str, None] = field(default_factory=dict)
    count: int = 0
    seen: int = 0


def recorded_rows(
    workspace: Workspace,
    run_id: int,
    step: str,
    stream: Stream = Stream.OUTPUT,
    offset: int = 0,
    limit: int | None = None,
    search: str = "",
) -> RowPage:
    """A step's output, or its rejects or unmatched rows with the `reason` and the `origin` of each."""
    report = _step(get_run(workspace, run_id).steps, step, run_id)
    folder = workspace.run_folder(run_id)
    found = _find(recorded(folder, step, stream), search, offset, limit)
    rows, columns = [row for part in found.parts for row in part.records()], list(found.columns)
    if stream is not Stream.OUTPUT:
        origins = Origins.recorded(folder)
        places = [origins.describe(origin) for part in found.parts for origin in part.origins.to_pylist()]
        rows = [explained(row, row.pop(REASON), place) for row, place in zip(rows, places, strict=True)]
        columns = list(explained(dict.fromkeys(name for name in columns if name != REASON), "", None))
    if stream is Stream.UNMATCHED:  # There the row says more than its reason.
        columns = [*columns[2:], *columns[:2]]
    given = {Stream.REJECTS: report.rejected, Stream.UNMATCHED: report.unmatched}.get(stream, report.rows_out)
    count = found.count if search else None
    return RowPage(columns, rows, found.seen, max(found.seen, given), found.numbers, count)


def trace_row(
    workspace: Workspace, run_id: int, step: str, number: int, stream: Stream = Stream.OUTPUT
) -> list[Waypoint]:
    """The way of a step's row, counted from 1: from its source, and on to where it went."""
    steps = get_run(workspace, run_id).steps
    _step(steps, step, run_id)
    folder = workspace.run_folder(run_id)
    found = _find(recorded(folder, step, stream), "", max(0, number - 1), 1)
    if not found.parts or number < 1:
        raise NotFound(
            f"Run {run_id} has no row {number:,} of {step}.", f"It recorded {found.seen:,}, counted from 1."
        )
    tracer = Tracer(folder, list(steps))
    ways = {Stream.REJECTS: tracer.way_of_reject, Stream.UNMATCHED: tracer.way_of_unmatched}
    return ways.get(stream, tracer.way)(step, found.parts[0])


def save_rows(page: RowPage, path: Path) -> Path:
    """Write a page to a new file, in the format that its name says."""
    path = path.expanduser().resolve()
    if path.exists():
        raise RequestError(f"{path} is there already.", "Choose another name.")
    if not path.parent.is_dir():
        raise RequestError(f"There is no folder {path.parent}.", "Make it, or choose another.")
    rows = pa.table({name: _column([row.get(name) for row in page.rows]) for name in page.columns})
    step_with(Exporting, "targets").export(rows, path)
    return path


def explained(row: dict[str, Any], reason: str, origin: str | None) -> dict[str, Any]:
    """A reject as it is shown. A column of its own that has one of these names moves aside."""
    added = {"reason": reason, "origin": origin}
    return added | {f"row.{name}" if name in added else name: value for name, value in row.items()}


def _column(values: list[Any]) -> pa.Array:
    """The two sides of a join may differ in the type of a column."""
    return pa.array(values) if all(isinstance(value, date | None) for value in values) else column_of(values)


def _step(steps: Iterable[StepReport], step: str, run_id: int) -> StepReport:
    reports = {report.id: report for report in steps}
    if step not in reports:
        raise NotFound(
            f"Run {run_id} has no step {step}.", suggest(step, reports) or "It has not started a step."
        )
    return reports[step]


def _find(tables: Iterable[Table], search: str, offset: int, limit: int | None) -> _Found:
    found = _Found()
    for table in tables:
        places = pa.arange(0, len(table))
        if search:
            places = places.filter(found_by(search, table.data).combine_chunks())
        end = len(places) if limit is None else max(0, offset + limit - found.count)
        if len(wanted := places[max(0, offset - found.count) : end]):
            found.parts.append(table.take(wanted))
            found.numbers += pc.add(wanted, found.seen + 1).to_pylist()
        found.count, found.seen = found.count + len(places), found.seen + len(table)
        found.columns |= dict.fromkeys(table.columns)
    return found
