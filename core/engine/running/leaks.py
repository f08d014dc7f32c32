"""Keeps secrets out of targets. A mask would spoil a value that is also data, so a person decides."""

from core.engine.assignment import Node
from core.engine.step import Target
from core.errors import PipedeckError
from core.secrets.scrubber import Scrubber
from core.tables.leaks import leaking_columns
from core.tables.table import Table, match_column
from core.words import listed


def require_no_secret(target: Node, table: Table, scrubber: Scrubber) -> None:
    if not scrubber.pattern:
        return
    assert isinstance(target.step, Target)
    written = table.columns
    if target.traits.writes is not None:
        named = {match_column(name, written) for name in target.traits.writes} | set(table.shape.series)
        written = [name for name in written if name in named]
    allowed = {match_column(name, written) for name in target.step.allow_secrets}
    if found := leaking_columns(table.data, (name for name in written if name not in allowed), scrubber):
        names = ", ".join(found)
        raise PipedeckError(
            f"The value of a secret stands in {listed(found)}, so these rows were not written.",
            f"Put a `select` step with `drop: [{names}]` before {target.id}. "
            f"If the value is data that may be shown, give {target.id} `allow_secrets: [{names}]`.",
        )
