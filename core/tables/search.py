"""Finds rows by what a person types."""

from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from core.tables.spelling import as_text
from core.tables.table import match_column


def found_by(query: str, rows: pa.Table) -> pa.ChunkedArray:
    """Which rows hold every word, in any column and letter case. `!word` leaves out; `column=text` is a whole cell."""
    texts = {name: as_text(rows[name]).fill_null("") for name in rows.column_names}
    is_found = pa.chunked_array([pa.repeat(True, rows.num_rows)])
    for word in query.split():
        holds = _holding(word.removeprefix("!"), texts)
        is_found = (
            pc.and_not(is_found, holds) if word.startswith("!") and word != "!" else pc.and_(is_found, holds)
        )
    return is_found


def _holding(word: str, texts: dict[str, pa.ChunkedArray]) -> pa.ChunkedArray:
    name, equals, wanted = word.partition("=")
    if equals and (column := match_column(name, list(texts))):
        return pc.equal(pc.utf8_lower(texts[column]), wanted.lower())
    return reduce(
        pc.or_, (pc.match_substring(cells, word, ignore_case=True) for cells in texts.values()), False
    )
