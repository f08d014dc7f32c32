"""Stored rows have their secrets masked. What the mask hid is kept encrypted, so that the true row can be had."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from core.secrets.scrubber import MASK, Scrubber
from core.tables.table import Shape, Table
from core.tables.texts import Texts, may_hold_text, may_match, texts_in, with_texts
from core.workspace import Workspace

SEALED = "__sealed"

Hidden = str | list[list[str | None]]
"""A cell's true text or, for any other type, the values of each of its arrays of text."""


def sealed(masked: Table, given: Table, workspace: Workspace) -> Table:
    hidden: defaultdict[int, dict[int, Hidden]] = defaultdict(dict)
    for place, (before, after) in enumerate(zip(given.data.columns, masked.data.columns, strict=False)):
        if may_hold_text(after.type):
            for row, cell in _masked_cells(before.combine_chunks(), after.combine_chunks()).items():
                hidden[row][place] = cell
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

    hidden: defaultdict[str, dict[int, Hidden]] = defaultdict(dict)
    for row, text in enumerate(vault.unseal(workspace, stored.data[SEALED].to_pylist())):
        for place, cell in json.loads(text or "{}").items():
            hidden[stored.columns[int(place)]][row] = cell
    columns = {name: stored.data[name].combine_chunks() for name in hidden}
    return stored.with_columns({name: _restored(columns[name], hidden[name], scrubber) for name in hidden})


def scrubbed(table: Table, scrubber: Scrubber) -> Table:
    if not (pattern := scrubber.pattern):
        return table

    def mask(texts: Texts) -> pa.Array:
        values = texts.values
        return pc.replace_substring_regex(values, pattern, MASK) if may_match(values, pattern) else values

    columns = [with_texts(column.combine_chunks(), mask) for column in table.data.columns]
    names = list(map(scrubber.distinct, table.columns))
    return Table(pa.table(columns, names=names), table.origins, table.shape)


def seal_rows(rows: pa.Table, scrubber: Scrubber, workspace: Workspace) -> pa.Table:
    if not scrubber.pattern:
        return rows
    table = Table.unpack(rows, Shape())
    return sealed(scrubbed(table, scrubber), table, workspace).data


def unseal_rows(rows: pa.Table, scrubber: Scrubber, workspace: Workspace) -> pa.Table:
    if SEALED not in rows.schema.names:
        return rows
    return unsealed(Table.unpack(rows, Shape()), workspace, scrubber).data.drop_columns(SEALED)


def _masked_cells(before: pa.Array, after: pa.Array) -> dict[int, Hidden]:
    if texts_in(before) == texts_in(after):
        return {}
    if pa.types.is_string(after.type):
        rows = pc.indices_nonzero(pc.not_equal(before.cast(pa.string()), after))
        return dict(zip(rows.to_pylist(), before.take(rows).to_pylist(), strict=True))
    cells = enumerate(zip(_cells(before), _cells(after), strict=True))
    return {row: true for row, (true, shown) in cells if true != shown}


def _cells(values: pa.Array) -> Iterator[list[list[str | None]]]:
    arrays = [(_spelled(texts.values), texts.bounds.to_pylist()) for texts in texts_in(values)]
    return ([texts[bounds[row] : bounds[row + 1]] for texts, bounds in arrays] for row in range(len(values)))


def _spelled(texts: pa.Array) -> list[str | None]:
    """Bytes need not be UTF-8, and JSON holds only text."""
    values = texts.cast(pa.large_binary()).to_pylist()
    return [None if value is None else value.decode(errors="surrogateescape") for value in values]


def _restored(masked: pa.Array, cells: dict[int, Hidden], scrubber: Scrubber | None) -> pa.Array:
    by_array = zip(*([[cell]] if isinstance(cell, str) else cell for cell in cells.values()), strict=True)

    def restore(texts: Texts) -> pa.Array:
        true = list(chain.from_iterable(next(by_array)))
        for text, shown in zip(true, _spelled(texts.values), strict=True):
            if scrubber and text and shown and text != shown:
                _learn(scrubber, text, shown)
        encoded = [None if text is None else text.encode(errors="surrogateescape") for text in true]
        return pa.array(encoded, pa.large_binary()).cast(texts.values.type)

    rows, places = pa.array(cells), pa.arange(0, len(masked))
    both = pa.concat_arrays([with_texts(masked.take(rows), restore).cast(masked.type), masked])
    return both.take(pc.coalesce(pc.index_in(places, rows).cast(pa.int64()), pc.add(places, len(rows))))


def _learn(scrubber: Scrubber, text: str, masked: str) -> None:
    if scrubber.exactly(text) != masked:
        found = re.fullmatch("(.+?)".join(map(re.escape, masked.split(MASK))), text, re.DOTALL)
        secrets = found.groups() if found else [text]
        for secret in secrets:
            scrubber.add(secret)
