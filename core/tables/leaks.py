"""Finds the columns in which rows give a secret away, as when an API repeats the key that it was sent."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from core.secrets.detect import Exposure, is_credential
from core.secrets.scrubber import Scrubber
from core.tables.spelling import is_number
from core.tables.texts import may_hold_text, may_match, texts_in

_NAMING = r"(?i:(?:pass\w*|pwd?|key|token|secret|auth\w*|[?&][pk])[\\\x22' ]*[:=][\\\x22' ]*|://[^/:@\s]+:)"


def leaking_columns(data: pa.Table, names: Iterable[str], scrubber: Scrubber) -> list[str]:
    """A password that could be data counts only where it is named as a password."""
    distinct = scrubber.distinct
    elsewhere = "|".join(filter(None, [distinct.pattern, _NAMING + scrubber.pattern]))

    def shows_one(name: str, texts: pa.Array) -> bool:
        pattern = scrubber.pattern if is_credential(name, "any", Exposure.SETTING) else elsewhere
        return may_match(texts, pattern) and bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())

    def leaks(name: str, values: pa.ChunkedArray) -> bool:
        if distinct(heading := f"{name} {values.type}") != heading:
            return True
        texts = texts_in(values.combine_chunks(), name) if may_hold_text(values.type) else []
        return any(shows_one(each.name, each.values) for each in texts) or has_as_number(
            name, values, scrubber
        )

    return [name for name in names if leaks(name, data[name])]


def has_as_number(name: str, values: pa.ChunkedArray, scrubber: Scrubber) -> bool:
    """A key of digits that was read as a number, which no mask can hide."""
    for own, numbers in _numbers_in(name, values) if scrubber.numbers else ():
        known = scrubber if is_credential(own, "any", Exposure.SETTING) else scrubber.distinct
        secrets = pa.array(known.numbers, pa.float64())
        if pc.any(pc.is_in(numbers.cast(pa.float64(), safe=False), secrets)).as_py():
            return True
    return False


def _numbers_in(name: str, values: pa.ChunkedArray) -> Iterator[tuple[str, pa.ChunkedArray]]:
    kind = values.type
    if is_number(kind):
        yield name, values
    elif pa.types.is_struct(kind):
        for own, field in zip(kind.names, values.flatten(), strict=True):
            yield from _numbers_in(own, field)
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind):
        yield from _numbers_in(name, pc.list_flatten(values))


def with_hidden_names(data: pa.Table, hide: Callable[[str], str]) -> pa.Table:
    """An answer may use the key as the name of a field, at any depth."""

    def renamed(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_struct(kind):
            return pa.struct([(hide(field.name), renamed(field.type)) for field in kind])
        return pa.list_(renamed(kind.value_type)) if pa.types.is_list(kind) else kind

    def hidden(values: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        kind = renamed(values.type)
        return values if kind == values.type else values.combine_chunks().view(kind)

    return pa.table(list(map(hidden, data.columns)), names=list(map(hide, data.column_names)))
