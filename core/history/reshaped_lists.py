"""A source lays an object out as columns, such as `levels_depth`, even where it corrects a list `levels`."""

import re
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from core.tables.spelling import as_text
from core.tables.table import fold


def without_former_shapes(
    merged: Mapping[str, pa.ChunkedArray], latest: pa.Table
) -> dict[str, pa.ChunkedArray]:
    """Rows that are merged from several sightings keep only the shape that the `latest` has: the list or the object."""
    columns = dict(merged)
    for name, lists in merged.items():
        if not (lists.type == pa.string() or pa.types.is_list(lists.type)):
            continue
        for field in (each for each in merged if fold(each).startswith(fold(f"{name}_"))):
            path = re.sub(r"\W", ".", field[len(name) + 1 :]).replace("_", '(_|": ?[{]")')
            is_member = pc.match_substring_regex(as_text(lists), f'"{path}"', ignore_case=True)
            for old, new in ((name, field), (field, name)):
                is_replaced = pc.and_not(pc.and_(is_member, latest[new].is_valid()), latest[old].is_valid())
                places = pc.if_else(is_replaced.fill_null(False), None, pa.arange(0, len(lists)))
                columns[old] = columns[old].take(places)
    return columns
