"""Finds the columns in which rows give a secret away, as when an API repeats the key that it was sent."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from core.secrets.detect import Exposure, is_credential
from core.secrets.scrubber import Scrubber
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
        return any(shows_one(each.name, each.values) for each in texts)

    return [name for name in names if leaks(name, data[name])]
