"""Packs rows into requests."""

from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc

from core.targets.platform.cells import Cells, joined


@dataclass
class Batch:
    """One request. It is stored while it is in flight, and so holds no secret."""

    template: str
    """Stands for the settings that made its body."""
    shared: dict[str, Any]
    """The values that all its rows have in common, for the address and the headers."""
    body: str
    """Its rows' items, with commas or line breaks between."""
    size: int
    changed: int = 0
    scheme: str = ""
    entries: bytes = b""
    """What the log of sent rows gets once the request is confirmed."""
    idempotency_key: str = field(default_factory=lambda: str(uuid4()))

    def dump(self) -> dict[str, Any]:
        """Compressed, as it is written to the store before each request."""
        return vars(self) | {"body": _compressed(self.body.encode()), "entries": _compressed(self.entries)}

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "Batch":
        fields: dict[str, Any] = {
            "body": _expanded(stored["body"]).decode(),
            "entries": _expanded(stored["entries"]),
        }
        return cls(**stored | fields)


def grouped(chosen: pa.Array, shared: dict[str, Cells], most: int) -> Iterator[pa.Array]:
    """The rows of each request: those that agree in the shared values, in the order of their first rows."""
    places = joined([cells.json.take(chosen) for cells in shared.values()], len(chosen), ",")
    codes = pc.dictionary_encode(places).indices
    order = pc.sort_indices(codes)
    starts, end = [], 0
    for count in pc.value_counts(codes).field("counts").to_pylist():
        start, end = end, end + count
        starts += [(at, min(most, end - at)) for at in range(start, end, most)]
    rows = chosen.take(order)
    firsts = order.take(pa.array([at for at, _ in starts], pa.int64())).to_pylist()
    for _, (at, size) in sorted(zip(firsts, starts, strict=True)):
        yield rows.slice(at, size)


def concatenated(items: pa.Array, groups: Sequence[pa.Array], between: str | bytes) -> list[Any]:
    """The items of each group of rows, as one text."""
    ends = pa.array(accumulate(map(len, groups), initial=0), pa.int32())
    lists = pa.ListArray.from_arrays(ends, items.take(pa.concat_arrays(groups)))
    return list(pc.binary_join(lists, pa.scalar(between, items.type)).to_pylist())


def _compressed(content: bytes) -> str:
    return b64encode(pa.compress(content, "lz4")).decode()


def _expanded(text: str) -> bytes:
    return bytes(pa.input_stream(pa.py_buffer(b64decode(text)), compression="lz4").read())
