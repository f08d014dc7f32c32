"""Stored rows have their secrets masked. What the mask hid is kept encrypted, so that a retry gets the true row."""

import json
import re
from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from core.secrets.scrubber import MASK, Scrubber
from core.tables.table import Shape, Table
from core.workspace import Workspace

SEALED = "__sealed"
TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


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


def unsealed(stored: Table, workspace: Workspace, scrubber: Scrubber | None = None) -> Table:
    """`scrubber` learns what was hidden, since a secret may have been replaced in the meantime."""
    if SEALED not in stored.columns:
        return stored
    from core.secrets import vault

    columns: dict[str, list[str]] = {}
    for row, text in enumerate(vault.unseal(workspace, stored.data[SEALED].to_pylist())):
        for place, value in json.loads(text or "{}").items():
            if (name := stored.columns[int(place)]) not in columns:
                columns[name] = stored.data[name].to_pylist()
            masked, columns[name][row] = columns[name][row], value
            if scrubber:
                _learn(scrubber, value, masked)
    return stored.with_columns({name: pa.array(values, pa.string()) for name, values in columns.items()})


def _learn(scrubber: Scrubber, text: str, masked: str) -> None:
    if scrubber(text) != masked:
        found = re.fullmatch("(.+?)".join(map(re.escape, masked.split(MASK))), text, re.DOTALL)
        secrets = found.groups() if found else [text]
        for secret in secrets:
            scrubber.add(secret)


def scrubbed(table: Table, scrubber: Scrubber) -> Table:
    if not (pattern := scrubber.pattern):
        return table
    columns = [_scrub(column.combine_chunks(), pattern) for column in table.data.columns]
    return Table(
        pa.table(columns, names=[scrubber(name) for name in table.columns]), table.origins, table.shape
    )


def _scrub(values: pa.Array, pattern: str) -> pa.Array:
    kind = values.type
    if pa.types.is_dictionary(kind):
        return _scrub(values.dictionary_decode(), pattern)
    if kind in TEXT_TYPES:
        return pc.replace_substring_regex(values, pattern, MASK) if may_match(values, pattern) else values
    if pa.types.is_struct(kind) and kind.num_fields:
        fields = [_scrub(field, pattern) for field in values.flatten()]
        return pa.StructArray.from_arrays(fields, [field.name for field in kind], mask=values.is_null())
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        whole = pa.concat_arrays([values])  # A slice's offsets cannot be given a mask.
        return type(whole).from_arrays(whole.offsets, _scrub(whole.values, pattern), mask=whole.is_null())
    return values


def may_match(values: pa.Array, pattern: str) -> bool:
    """Few columns hold a secret, and one search of all their text is far quicker than one for each row."""
    present = values.drop_null()
    whole = pc.binary_join(pa.ListArray.from_arrays([0, len(present)], present), pa.scalar("", values.type))
    return bool(pc.match_substring_regex(whole, pattern)[0].as_py())


def seal_rows(rows: pa.Table, scrubber: Scrubber, workspace: Workspace) -> pa.Table:
    if not scrubber.pattern:
        return rows
    table = Table.unpack(rows, Shape())
    return sealed(scrubbed(table, scrubber), table, workspace).data


def unseal_rows(rows: pa.Table, scrubber: Scrubber, workspace: Workspace) -> pa.Table:
    if SEALED not in rows.schema.names:
        return rows
    return unsealed(Table.unpack(rows, Shape()), workspace, scrubber).data.drop_columns(SEALED)
