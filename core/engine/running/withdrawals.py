"""Tells the steps below a source which rows it has taken back, so that no retry brings them in again."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.assignment import Node
from core.engine.records import reject_lines
from core.engine.records.reject_lines import Withdrawn
from core.engine.running.reach import carried_to
from core.engine.running.routes import acts
from core.history.columns import LINE, PLACE
from core.history.row_log import Increment
from core.history.source_history import History
from core.tables.matching import among_rows


def withdrawn_from(
    steps: Sequence[Node], nodes: Sequence[Node], source: str, history: History, increment: Increment
) -> Iterator[Withdrawn]:
    """A target or a costly step is not given a correction that does not show in its input, so its reject stands."""
    for step in steps:
        for names in carried_to(step, nodes, source, history):
            telling = (list(names) or history.identifying_columns) if acts(step) else history.columns.names
            rows = increment.before
            rows = rows.filter(pc.invert(among_rows(rows, increment.after.select(telling))))
            columns = {new: rows[own] for own, new in names.items()}
            columns |= {reject_lines.PLACE: rows[PLACE], reject_lines.LINE: rows[LINE]}
            if rows.num_rows:
                yield Withdrawn(step.id, pa.table(columns), list(history.shape.follow(names).key))
