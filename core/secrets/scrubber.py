"""Removes known secrets, plain or encoded, from text."""

import json
import re
from base64 import b64encode
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "***"
SHORTEST = 4
"""Masking a shorter secret would garble ordinary words, and the gaps in those would give it away."""


class Scrubber:
    def __init__(self, values: Iterable[str] = ()) -> None:
        self.forms: tuple[str, ...] = ()
        """Every spelling to hide. The longest is first, as a secret may hold a shorter secret."""
        for value in values:
            self.add(value)

    def add(self, value: str) -> None:
        if len(value) < SHORTEST or value in self.forms:
            return
        forms = {
            value,
            quote(value),
            quote(value, safe=""),
            quote_plus(value),
            json.dumps(value)[1:-1],
            repr(value)[1:-1],
            b64encode(value.encode()).decode().rstrip("="),
        }
        self.forms = tuple(sorted(forms.union(self.forms), key=len, reverse=True))

    @property
    def pattern(self) -> str:
        """A regular expression for every spelling, which Arrow can run. Empty if there is no secret."""
        return "|".join(re.sub(r"[^\w\s\x80-\U0010ffff]", r"\\\g<0>", form) for form in self.forms)

    def __call__(self, text: str) -> str:
        for form in self.forms:
            text = text.replace(form, MASK)
        return text

    def in_json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self.in_json(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(self.in_json, value))
        return self(value) if isinstance(value, str) else value
