"""Tells a part of a source's rows from all of them, where the server has reported no fault."""

import json
import re
from collections.abc import Iterable, Iterator, MutableMapping
from typing import Any

from core.clock import micros
from core.connections.http.continuations import stated_totals
from core.connections.http.messages import Answer, excerpt_of
from core.connections.http.verdicts import is_error_record
from core.engine.context import StepRun
from core.engine.expectations.ancestry import Ancestry
from core.engine.expectations.findings import refusal
from core.engine.expectations.usual import UsualCount
from core.engine.state import Kind
from core.errors import PipedeckError
from core.formats.raw import RawRows
from core.tables.census import FEWEST_MISSED
from core.words import counted

Pages = Iterable[tuple[Answer, list[RawRows]]]

_ENDS_LINES, _USUAL_ROWS = "ends its lines", "rows by device"
_ERROR_LINE = re.compile(
    r"(?:<[^>]*>|\W)*+(?:(?:fatal|internal server|parse) )?(?:error|exception|traceback)\b", re.I
)
_FEWEST_JUDGED = 20
"""Of many short lists, one or another is empty on any day."""


def size(batches: list[RawRows]) -> int:
    return sum(raw.data.num_rows + len(raw.bad_lines) for raw in batches)


def require_last_line(answer: Answer, batches: list[RawRows], memory: MutableMapping[str, Any]) -> None:
    """CSV and JSON Lines have no closing mark, so a server that fails in mid-answer leaves what looks like a table."""
    if not size(batches) or answer.is_json:
        return
    last_row = max((raw.lines[-1].as_py() for raw in batches if len(raw.lines)), default=0)
    after_rows = [bad.text for raw in batches for bad in raw.bad_lines if bad.line > last_row]
    if error := next(filter(_ERROR_LINE.match, after_rows), None) or _closing_error(answer):
        raise _cut_short(answer, f"ends with an error: {excerpt_of(error)}")
    ends_line = answer.content.endswith((b"\n", b"\r"))
    signs_of_a_cut = [bool(after_rows), not answer.states_its_end, bool(memory.get(_ENDS_LINES))]
    # Each sign alone is common in a sound answer, such as one with a footer.
    if not ends_line and sum(signs_of_a_cut) >= 2:
        raise _cut_short(answer, "breaks off within a line.")
    if last_row:
        memory[_ENDS_LINES] = ends_line


def _closing_error(answer: Answer) -> str | None:
    """A last record such as {"error": "timeout"}, which has nothing in common with the first."""
    content = answer.content.strip()
    lines = content.partition(b"\n")[0], content.rpartition(b"\n")[2]
    try:
        first, last = map(json.loads, lines)
    except (ValueError, RecursionError):
        return None
    is_apart = isinstance(first, dict) and is_error_record(last) and first.keys().isdisjoint(last)
    return lines[1].decode(errors="replace") if is_apart else None


def _cut_short(answer: Answer, fault: str) -> PipedeckError:
    return PipedeckError(
        f"The answer from {answer.place} {fault}",
        "The next run asks again. If the answer is whole, set `accept: true`.",
    )


def up_to_total(pages: Pages) -> Iterator[tuple[Answer, list[RawRows]]]:
    """Pass on the pages of a whole list, and fail if they end before the total that they state."""
    rows, totals = 0, set()
    for answer, batches in pages:
        rows += size(batches)
        totals.update(stated_totals(answer, size(batches)))
        yield answer, batches
    # The list may grow or shrink while it is read.
    if totals and rows < min(totals):
        raise PipedeckError(
            f"The pages ended at {answer.place} after {rows:,} of the {min(totals):,} rows that they count.",
            "The next run asks again. If that is no count of these rows, set `accept: true`.",
        )


def require_usual_rows(run: StepRun, rows: dict[str, int]) -> None:
    """`rows` is by device. One device's list can collapse while the sum of all looks as usual."""
    node, nodes, memory = run.node, run.assignment.nodes, run.state[Kind.CACHE]
    sinks = (Ancestry(each, nodes) for each in nodes)
    replacing = [sink for sink in sinks if sink.replaces and any(each.id == node.id for each in sink.nodes)]
    if node.step.expect.rows or all(sink.sink.step.expect.rows for sink in replacing):
        return
    settings, now = Ancestry(node, nodes).settings[node.id], micros(run.now())
    stored = memory.get(_USUAL_ROWS, {}).get(settings, {})
    learned = {}
    for device, count in rows.items():
        usual = UsualCount.load(stored[device]) if device in stored else UsualCount()
        if usual.usual >= _FEWEST_JUDGED and usual.is_collapse(count, 1, now) and not run.assignment.accepts:
            message = f"{device} gave {counted(count, 'row')}, usually {usual.usual:,.0f}"
            raise refusal(message, node.id, run.assignment.name)
        learned[device] = usual.after(count, 1, now, FEWEST_MISSED).dump()
    memory[_USUAL_ROWS] = {settings: learned}
