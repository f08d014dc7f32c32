"""Lists that no one type holds are kept as JSON text. This finds them in a column of text, and reads them."""

import json
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


def list_in(text: str | None) -> list[Any] | None:
    try:
        return list(json.loads(text)) if text and text.startswith("[") else None
    except (ValueError, RecursionError):
        return None


def bracketed(texts: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Whether each text looks like a list."""
    return pc.and_(pc.starts_with(texts, "["), pc.ends_with(texts, "]")).fill_null(False)


def holds_lists(values: pa.Array | pa.ChunkedArray) -> bool:
    """Whether this is text, and the first value that looks like a list is one."""
    if values.type != pa.string() or not pc.any(pc.starts_with(values, "[")).as_py():
        return False
    first = pc.index(bracketed(values), True).as_py()
    return first >= 0 and list_in(values[first].as_py()) is not None


def meaning(text: str | None) -> str | None:
    """The same for two spellings of one list, which may differ in spaces, 1.0, or empty and reordered fields."""
    members = list_in(text)
    return text if members is None else json.dumps(_bare(members), sort_keys=True)


def _bare(value: Any) -> Any:
    match value:
        case dict():
            return {name: _bare(item) for name, item in value.items() if item is not None}
        case list():
            return list(map(_bare, value))
        case float() if value.is_integer():
            return int(value)
    return value
