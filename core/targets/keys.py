"""The columns by which a target tells rows apart."""

from collections.abc import Sequence

from core.errors import PipedeckError
from core.tables.table import Table


def key_columns(named: Sequence[str], table: Table, upsert: bool) -> tuple[str, ...]:
    """The columns that the step names, or else the table's own key."""
    if upsert and not named and not table.shape.key:
        raise PipedeckError(
            "These rows have no key, so an upsert cannot tell a new row from a known one.",
            "Set `key` on this step or `time` on the source, or choose another `mode`, such as append. "
            "A step that changes or drops a key column loses the key, and so does a join whose right table "
            "has a key twice.",
        )
    return tuple(dict.fromkeys(map(table.find, named or table.shape.key)))
