"""Removes known secrets from text, however a server or a library has escaped them, and in any letter case."""

import json
import re
import threading
from base64 import b64encode
from collections.abc import Iterable
from functools import cache, lru_cache
from html.entities import html5
from math import ceil
from typing import Any

MASK = "***"
SHORTEST = 4
"""Masking a shorter secret would garble ordinary words, and the gaps in those would give it away."""
WORD_ENDS = " \"',;<>"
"""A long text is cut after one of these, and … is put there."""
_GENERATED_KEY = re.compile(r"(?=.*\d)(?!.*://)\S{24,}")
"""The start of an address or of a phrase also stands in ordinary text."""
_LONGEST_PASSWORD = 64
_COULD_BE_DATA = re.compile(r".{,7}|\d{,11}|(?=.{,15}$)(?:[^\W\d]|[-. ])+\d{,4}", re.DOTALL)
"""Short, or a number, or words that may end in one, as `north-dam` and `station12` do."""
_AROUND_MASK = re.compile(rf"\w{{,32}}{re.escape(MASK)}\w*")


class Scrubber:
    def __init__(self, values: Iterable[str] = ()) -> None:
        self.pattern = ""
        """A regular expression for every spelling, which both Python and Arrow can run. Empty with no secret."""
        self._values: tuple[str, ...] = ()
        self._patterns: dict[str, str] = {}
        self._lock = threading.Lock()
        for value in values:
            self.add(value)

    def add(self, value: str) -> None:
        if len(value) < SHORTEST or value in self._patterns:
            return
        with self._lock:
            added = {text: _spellings(text) for text in (value, *_in_base64(value))}
            patterns = _beginnings(value) | self._patterns | added
            # The longest is first, as a secret may begin with a shorter secret.
            choices = "|".join(patterns[text] for text in sorted(patterns, key=len, reverse=True))
            self.pattern = f"(?i:{choices})"
            self._patterns, self._values = patterns, (*self._values, value)

    @property
    def distinct(self) -> "Scrubber":
        """Knows only the secrets that cannot also be a station's or a column's name, or part of some id."""
        return _distinct(self._values)

    @property
    def numbers(self) -> list[float]:
        """The secrets that a reader may take for numbers."""
        return [float(value) for value in self._values if value.isascii() and value.isdigit()]

    def exactly(self, text: str) -> str:
        """For a name or a value that must still be told from others."""
        return re.sub(self.pattern, MASK, text) if self.pattern else text

    def __call__(self, text: str) -> str:
        """What is left of a word, as in ***_area, would give away a password that is part of it."""
        masked = self.exactly(text)
        return masked if self.distinct.pattern == self.pattern else _AROUND_MASK.sub(MASK, masked)

    def in_json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self.in_json(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(self.in_json, value))
        return self.exactly(value) if isinstance(value, str) else value


@lru_cache(maxsize=16)
def _distinct(values: tuple[str, ...]) -> Scrubber:
    return Scrubber(value for value in values if not _COULD_BE_DATA.fullmatch(value))


def _beginnings(value: str) -> dict[str, str]:
    """Patterns for what is left of a secret that was cut short, by the server or in quoting it."""
    ends = [at + 1 for at, character in enumerate(value[:_LONGEST_PASSWORD]) if character in WORD_ENDS]
    patterns = {
        f"{value[:end]}…": f"{_spellings(value[:end])}…" for end in ends if SHORTEST <= end < len(value)
    }
    if _GENERATED_KEY.fullmatch(value):
        half = max(16, len(value) // 2)
        signs = sorted(set(re.findall("[^A-Za-z0-9]", value[half:])))
        rest = "|".join(["[A-Za-z0-9]", *map(_escapes, signs)])
        patterns[value[:half]] = f"{_spellings(value[:half])}(?:{rest})*"
    return patterns


def _in_base64(value: str) -> list[str]:
    """By itself, and within a longer text such as a whole header, where it may start at any of three offsets."""
    data = value.encode()
    within = []
    for offset in range(3):
        # A character holds 6 bits, and those at each end are shared with the neighbouring bytes.
        first, end = ceil(offset * 8 / 6), (offset + len(data)) * 8 // 6
        within.append(b64encode(bytes(offset) + data).decode()[first:end])
    return [b64encode(data).decode().rstrip("="), *(text for text in within if len(text) > SHORTEST)]


def _spellings(text: str) -> str:
    """Encoders disagree on which characters to escape, so each character may be escaped by itself."""
    return re.sub("[^A-Za-z0-9]", lambda found: _in_either_case(found[0]), text)


def _in_either_case(character: str) -> str:
    """The escape of É is not that of é, and ß becomes two letters."""
    forms = dict.fromkeys([character, character.lower(), character.upper()])
    return f"(?:{'|'.join(''.join(map(_escapes, form)) for form in forms)})"


@cache
def _escapes(character: str) -> str:
    """As in JSON, HTML, URLs and Python's texts, also when one of those is nested in another."""
    code, backslashes = ord(character), r"\\{1,4}"
    units = re.findall("....", character.encode("utf-16-be").hex())
    entities = [name.rstrip(";") for name, meaning in html5.items() if meaning == character]
    coded = [
        "".join(f"{backslashes}u{unit}" for unit in units),
        "".join(f"(?:%(?:25)?|{backslashes}x){byte:02x}" for byte in character.encode()),
        rf"(?:&|{backslashes}u0026)(?:amp;)?(?:{'|'.join([f'#0*{code}', f'#x0*{code:x}', *entities])});",
    ]
    plain = [r"\\{0,3}" + (f"\\x{code:02x}" if character.isascii() else character)]
    if character == " ":
        plain.append(r"\+")
    if character in "\b\f\n\r\t":
        plain.append(backslashes + json.dumps(character)[2])
    return f"(?:{'|'.join(coded + plain)})"
