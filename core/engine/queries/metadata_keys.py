"""Lets an expression name an item's metadata as an item filter does: `metadata->key`."""

import re

_NUMBER = r"-?\.?\d"
_SIGN = r"(?:[<>=]=?|!=|<>)"
_KEY = re.compile(
    r"""'[^']*'|"[^"]*"|(?<![\w.])metadata\s*(?:->>?\s*(?P<bare>[^\W\d]\w*(?:\.\w+|-[^\W\d]\w*)*)|->>\s*'(?P<quoted>[^']*)')""",
    re.IGNORECASE,
)
_BEFORE_NUMBER = re.compile(
    rf"\s*(?:[-+*/%]|(?:{_SIGN}|(?:NOT\s+)?(?:BETWEEN|IN\s*\())\s*{_NUMBER})", re.IGNORECASE
)
_AFTER_NUMBER = re.compile(rf"(?:[-+*/%]|(?<![\w'])[\d.]+\s*{_SIGN})\s*$")


def with_metadata_keys(expression: str) -> str:
    """Each key's value is text, or a number where it meets one. DuckDB would bind `->>` too loosely."""

    def value_of(found: re.Match[str]) -> str:
        if not (key := found["bare"] or found["quoted"]):
            return found[0]
        text = f"(metadata->>'{key}')"
        is_number = _BEFORE_NUMBER.match(expression, found.end()) or _AFTER_NUMBER.search(
            expression, 0, found.start()
        )
        return f"TRY_CAST({text} AS DOUBLE)" if is_number else text

    return _KEY.sub(value_of, expression)
