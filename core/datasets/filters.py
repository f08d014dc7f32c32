"""The item filter language: the part of SQL's WHERE that Edge Impulse documents, parsed into conditions."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple, NoReturn

from core.errors import RequestError, suggest
from store.item_search import Combined, Condition, Test, Value, metadata_field, tests_in

MAX_LENGTH = 20_000
MAX_DEPTH = 16
MAX_TESTS = 300

_TEXT_FIELDS = ("dataset", "name", "file_name", "file_names")
_NUMBER_FIELDS = ("id", "total_file_count", "total_file_size")
_FIELDS = (*_TEXT_FIELDS, *_NUMBER_FIELDS, "created", "label", "metadata")
_TOKEN = re.compile(
    r"""(?P<skip>\s+|--[^\n]*)
      | (?P<text>'(?:[^']|'')*'|"(?:[^"]|"")*")
      | (?P<key>(?<=->)\w+(?:[.-]\w+)*)
      | (?P<number>-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\w))
      | (?P<word>\w[\w.]*)
      | (?P<sign>->>?|<=|>=|<>|!=|==|\S)""",
    re.VERBOSE,
)


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


def parse_filter(text: str) -> Condition:
    if len(text) > MAX_LENGTH:
        raise RequestError(f"The filter is longer than {MAX_LENGTH:,} characters.", "Shorten it.")
    condition = _Parser(text).whole()
    if sum(1 for _ in tests_in(condition)) > MAX_TESTS:
        raise RequestError(f"The filter has over {MAX_TESTS} conditions.", "List values with IN (...).")
    return condition


def names_dataset(condition: Condition) -> bool:
    return any(test.field == "dataset" for test in tests_in(condition))


def may_select(condition: Condition, dataset: str) -> bool:
    tests = (test for test in tests_in(condition) if test.field == "dataset")
    return any(test.operator != "in" or dataset in test.values for test in tests)


def in_dataset(name: str, condition: Condition | None = None) -> Condition:
    inside = Test("dataset", "in", (name,))
    return Combined("and", (inside, condition)) if condition else inside


def _negated(condition: Condition) -> Condition:
    return Combined("not", (condition,))


class _Parser:
    def __init__(self, text: str) -> None:
        found = (_Token(match.lastgroup or "", match[0], match.start()) for match in _TOKEN.finditer(text))
        self._tokens = [token for token in found if token.kind != "skip"] + [_Token("end", "", len(text))]
        self._index = 0
        self._depth = 0

    def whole(self) -> Condition:
        condition = self._either()
        if self._next.kind != "end":
            self._expected("AND or OR")
        return condition

    def _either(self) -> Condition:
        return self._chain("or", lambda: self._chain("and", self._single))

    def _chain(self, word: str, read_part: Callable[[], Condition]) -> Condition:
        parts = [read_part()]
        while self._accept(word):
            parts.append(read_part())
        return Combined(word, tuple(parts)) if len(parts) > 1 else parts[0]

    def _single(self) -> Condition:
        opener = self._accept("not", "(")
        if not opener:
            return self._comparison(self._field())
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise RequestError(f"The filter is nested over {MAX_DEPTH} levels deep.", "Simplify it.")
        if opener == "not":
            condition = _negated(self._single())
        else:
            condition = self._either()
            self._require(")")
        self._depth -= 1
        return condition

    def _field(self) -> str:
        if self._next.kind != "word":
            self._expected("a field, such as name or metadata->key")
        word = self._take().text
        field = word.lower()
        if field.startswith("bucket"):
            raise RequestError(
                f"The filter asks for {word}, but items are kept in the workspace and have no bucket.",
                "Select by dataset or name instead.",
            )
        if field not in _FIELDS:
            hint = f"{suggest(field, _FIELDS)} Metadata is written metadata->KEY."
            raise RequestError(f"The filter names {word}, which is not a field of items.", hint)
        if field != "metadata":
            return metadata_field(field) if field == "label" else field
        self._require("->", "->>")
        if self._next.kind == "end" or self._next.kind == "sign":
            self._expected("a metadata key")
        return metadata_field(_unquoted(self._take()))

    def _comparison(self, field: str) -> Condition:
        present = Test(field, "exists")
        if self._accept("is"):
            wanted = self._accept("not")
            self._require("null")
            return present if wanted else _negated(present)
        if self._accept("!=", "<>"):
            test: Condition = Test(field, "in", (self._value(field),))
        elif self._accept("not"):
            test = self._test(field)
        else:
            return self._test(field)
        # A comparison with a missing key is false, whichever way round it is asked.
        return Combined("and", (present, _negated(test)))

    def _test(self, field: str) -> Condition:
        if sign := self._accept("<", "<=", ">", ">="):
            return Test(field, sign, (self._value(field),))
        if self._accept("=", "==") or (field == "file_names" and self._accept("contains")):
            return Test(field, "in", (self._value(field),))
        if self._accept("like"):
            return Test(field, "like", (self._text(),))
        if self._accept("between"):
            low = Test(field, ">=", (self._value(field),))
            self._require("and")
            return Combined("and", (low, Test(field, "<=", (self._value(field),))))
        if not self._accept("in"):
            self._expected("a comparison, such as =, LIKE or IN")
        self._require("(")
        values = [self._value(field)]
        while self._accept(","):
            values.append(self._value(field))
        self._require(")")
        return Test(field, "in", tuple(values))

    def _value(self, field: str) -> Value:
        """The next value, as the type that `field` holds. Metadata is compared as the value is written."""
        written = self._next
        if self._accept("date"):
            self._require("(")
            text = self._text()
            self._require(")")
        else:
            text = self._take().text if written.kind == "number" else self._text()
        numeric = field in _NUMBER_FIELDS or (written.kind == "number" and field not in _TEXT_FIELDS)
        try:
            if field == "created":
                time = datetime.fromisoformat(text)
                return time if time.tzinfo else time.replace(tzinfo=UTC)
            return float(text) if numeric else text
        except ValueError:
            wanted = "a date, such as DATE('2026-03-01')" if field == "created" else "a number"
            raise RequestError(f"The filter compares {field} with {text}.", f"Give {wanted}.") from None

    def _text(self) -> str:
        if self._next.kind != "text":
            self._expected("a number or 'text in quotes'")
        return _unquoted(self._take())

    @property
    def _next(self) -> _Token:
        return self._tokens[self._index]

    def _take(self) -> _Token:
        self._index += 1
        return self._tokens[self._index - 1]

    def _accept(self, *words: str) -> str | None:
        return self._take().text.lower() if self._next.text.lower() in words else None

    def _require(self, *words: str) -> None:
        if not self._accept(*words):
            self._expected(words[0].upper())

    def _expected(self, what: str) -> NoReturn:
        token = self._next
        found = f"has {token.text[:40]} at character {token.start + 1}" if token.text else "ends"
        raise RequestError(
            f"The filter {found} where it needs {what}.",
            "A filter looks like: dataset = 'raw' AND metadata->ei_check = 1",
        )


def _unquoted(token: _Token) -> str:
    if token.kind != "text":
        return token.text
    quote = token.text[0]
    return token.text[1:-1].replace(quote * 2, quote)
