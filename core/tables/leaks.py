"""Finds the columns in which rows give a secret away, as when an API repeats the key that it was sent."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from core.secrets.detect import Exposure, is_credential
from core.secrets.scrubber import Scrubber
from core.tables.sealing import TEXT_TYPES, may_match

_COULD_BE_DATA = re.compile(r".{,7}|[^\W\d]{,15}|\d{,11}", re.DOTALL)
"""Such a password may also be a station's name, or part of any id. It counts only where it is named as one."""
_NAMING = r"(?i:(?:pass\w*|pwd?|key|token|secret|auth\w*)[\\\x22' ]*[:=][\\\x22' ]*|://[^/:@\s]+:)"


def leaking_columns(data: pa.Table, names: Iterable[str], scrubber: Scrubber) -> list[str]:
    if not scrubber.pattern:
        return []
    elsewhere = _unmistakable(scrubber.values)

    def leaks(name: str, texts: pa.Array) -> bool:
        pattern = scrubber.pattern if is_credential(name, "any", Exposure.SETTING) else elsewhere
        return may_match(texts, pattern) and bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())

    return [name for name in names if any(leaks(*each) for each in _texts(name, data[name]))]


@lru_cache(maxsize=16)
def _unmistakable(secrets: tuple[str, ...]) -> str:
    distinct = Scrubber(secret for secret in secrets if not _COULD_BE_DATA.fullmatch(secret))
    return "|".join(filter(None, [distinct.pattern, _NAMING + Scrubber(secrets).pattern]))


def _texts(name: str, values: pa.Array | pa.ChunkedArray) -> Iterator[tuple[str, pa.Array]]:
    """At any depth, each with the nearest name."""
    kind = values.type
    if isinstance(values, pa.ChunkedArray):
        if kind in TEXT_TYPES or pa.types.is_nested(kind) or pa.types.is_dictionary(kind):
            yield from _texts(name, values.combine_chunks())
    elif kind in TEXT_TYPES:
        yield name, values
    elif pa.types.is_dictionary(kind):
        yield from _texts(name, values.dictionary_decode())
    elif pa.types.is_struct(kind):
        for field, members in zip(kind, values.flatten(), strict=True):
            yield from _texts(field.name, members)
    elif pa.types.is_map(kind):
        yield from _texts(name, values.items)
    elif pa.types.is_nested(kind):
        yield from _texts(name, values.flatten())
