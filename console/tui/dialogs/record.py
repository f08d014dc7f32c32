"""One row in full, and its way through a run."""

import json
from collections.abc import Sequence
from datetime import tzinfo
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.text import Text

from console.tui.dialogs.reader import Reader
from console.tui.text import facts, joined, line, muted, paragraph, stacked
from console.tui.theme import ACCENT, GOOD, WARN
from console.tui.widgets.records import Record, as_text, cell, in_full

if TYPE_CHECKING:
    from core.operations.running.rows import Waypoint

LONGEST_VALUE = 4000
LONGEST_TRACED = 48


def record_reader(title: str, record: Record, zone: tzinfo) -> Reader:
    values = (
        (name, muted("–") if value is None else paragraph(in_full(value, zone)[:LONGEST_VALUE] or " "))
        for name, value in record.items()
    )
    return Reader(title, _json(dict(record)), "row.json", facts(*values))


def trace_reader(title: str, way: Sequence["Waypoint"], zone: tzinfo) -> Reader:
    return Reader(title, _json([vars(waypoint) for waypoint in way]), "trace.json", traced(way, zone))


def traced(way: Sequence["Waypoint"], zone: tzinfo) -> RenderableType:
    """The row as it began, and then only what each step did to it."""
    lines, before = [], None
    for waypoint in way:
        told = stacked(
            line(f"from {waypoint.origin}", ACCENT) if waypoint.origin else "",
            line(waypoint.note, WARN) if waypoint.note else "",
            "" if waypoint.row is None else _changes(None if waypoint.origin else before, waypoint.row, zone),
        )
        lines.append((f"● {waypoint.step}", told))
        before = waypoint.row or before
    return facts(*lines)


def _changes(before: Record | None, after: Record, zone: tzinfo) -> Text:
    changed = [
        Text.assemble(
            line(f"{name} ", GOOD) if before else muted(f"{name} "), cell(value, zone, LONGEST_TRACED)
        )
        for name, value in after.items()
        if not before or name not in before or before[name] != value
    ]
    dropped = [name for name in before or () if name not in after]
    if dropped:
        changed.append(muted(f"without {', '.join(dropped)}"))
    return joined(changed) or muted("passed on as it came")


def _json(value: object) -> str:
    return json.dumps(value, default=as_text, ensure_ascii=False, indent=2) + "\n"
