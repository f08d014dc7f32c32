"""What Arrow lacks for its arrays."""

from collections.abc import Sequence
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc


def contiguous(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Arrow's own `combine_chunks` copies even a column that is in one piece."""
    if not isinstance(values, pa.ChunkedArray):
        return values
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()


def owners_of(counts: Sequence[int]) -> pa.Array:
    """For each row of tables with these lengths, the number of its table."""
    ends = pa.array(accumulate(counts, initial=0), pa.int32())
    return pc.list_parent_indices(pa.ListArray.from_arrays(ends, pa.nulls(sum(counts))))
