"""The rows that a run recorded, during the run and after it, and the way of any one of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from core.engine.records.recording import REASON, Stream, recorded
from core.engine.records.trace import Tracer
from core.engine.records.trace import Waypoint as Waypoint
from core.engine.reports import StepReport
from core.errors import NotFound, suggest
from core.operations.running.runs import get_run
from core.tables.origins import Origins
from core.tables.table import Table
from core.workspace import Workspace


@dataclass(frozen=True)
class RowPage:
    columns: list[str]
    rows: list[dict[str, Any]]
    recorded: int
    total: int
    """How many rows the step gave. Those past `recorded` were not kept."""


def recorded_rows(
    workspace: Workspace,
    run_id: int,
    step: str,
    rejected: bool = False,
    offset: int = 0,
    limit: int | None = None,
) -> RowPage:
    """A step's output, or its rejects with the `reason` and the `origin` of each."""
    report = _step(get_run(workspace, run_id).steps, step, run_id)
    folder = workspace.run_folder(run_id)
    parts, count, columns = _page(recorded(folder, step, _stream(rejected)), offset, limit)
    if not rejected:
        return RowPage(
            columns, [row for part in parts for row in part.records()], count, max(count, report.rows_out)
        )
    origins = Origins.recorded(folder)
    rows = [
        explained(row, row.pop(REASON), origins.describe(origin))
        for part in parts
        for row, origin in zip(part.records(), part.origins.to_pylist(), strict=True)
    ]
    names = list(explained(dict.fromkeys(name for name in columns if name != REASON), "", None))
    return RowPage(names, rows, count, max(count, report.rejected))


def trace_row(
    workspace: Workspace, run_id: int, step: str, number: int, rejected: bool = False
) -> list[Waypoint]:
    """The way of a step's row, counted from 1: from its source, and on to where it went."""
    steps = get_run(workspace, run_id).steps
    _step(steps, step, run_id)
    folder = workspace.run_folder(run_id)
    parts, count, _ = _page(recorded(folder, step, _stream(rejected)), max(0, number - 1), 1)
    if not parts or number < 1:
        raise NotFound(
            f"Run {run_id} has no row {number:,} of {step}.", f"It recorded {count:,}, counted from 1."
        )
    tracer = Tracer(folder, list(steps))
    return tracer.way_of_reject(step, parts[0]) if rejected else tracer.way(step, parts[0])


def explained(row: dict[str, Any], reason: str, origin: str | None) -> dict[str, Any]:
    """A reject as it is shown. A column of its own that has one of these names moves aside."""
    added = {"reason": reason, "origin": origin}
    return added | {f"row.{name}" if name in added else name: value for name, value in row.items()}


def _stream(rejected: bool) -> Stream:
    return Stream.REJECTS if rejected else Stream.OUTPUT


def _step(steps: Iterable[StepReport], step: str, run_id: int) -> StepReport:
    reports = {report.id: report for report in steps}
    if step not in reports:
        raise NotFound(
            f"Run {run_id} has no step {step}.", suggest(step, reports) or "It has not started a step."
        )
    return reports[step]


def _page(tables: Iterable[Table], offset: int, limit: int | None) -> tuple[list[Table], int, list[str]]:
    """The wanted rows, how many there are in all, and every column."""
    parts, seen, columns = [], 0, dict[str, None]()
    for table in tables:
        start = max(0, offset - seen)
        end = len(table) if limit is None else min(len(table), offset + limit - seen)
        if start < end:
            parts.append(table.slice(start, end - start))
        seen += len(table)
        columns |= dict.fromkeys(table.columns)
    return parts, seen, list(columns)
