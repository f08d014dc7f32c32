"""A stored reject has its secrets masked. What the mask hid is kept encrypted, so that a retry gets the true row."""

import json
from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from core.tables.table import Table
from core.workspace import Workspace

SEALED = "__sealed"


def sealed(masked: Table, given: Table, workspace: Workspace) -> Table:
    hidden: defaultdict[int, dict[int, str]] = defaultdict(dict)
    for place, (before, after) in enumerate(zip(given.data.columns, masked.data.columns, strict=False)):
        if pa.types.is_string(after.type) and not before.equals(after):
            rows = pc.indices_nonzero(pc.not_equal(before.cast(pa.string()), after))
            for row, text in zip(rows.to_pylist(), before.take(rows).to_pylist(), strict=True):
                hidden[row][place] = text
    if not hidden:
        return masked
    from core.secrets import vault  # A run with no secret never loads cryptography.

    tokens = dict(zip(hidden, vault.seal(workspace, map(json.dumps, hidden.values())), strict=True))
    return masked.with_column(SEALED, pa.array(map(tokens.get, range(len(masked))), pa.string()))


def unsealed(stored: Table, workspace: Workspace) -> Table:
    if SEALED not in stored.columns:
        return stored
    from core.secrets import vault

    columns: dict[str, list[str]] = {}
    for row, text in enumerate(vault.unseal(workspace, stored.data[SEALED].to_pylist())):
        for place, value in json.loads(text or "{}").items():
            if (name := stored.columns[int(place)]) not in columns:
                columns[name] = stored.data[name].to_pylist()
            columns[name][row] = value
    return stored.with_columns({name: pa.array(values, pa.string()) for name, values in columns.items()})
