"""Reads columns of numbers as people write them: with either decimal mark, grouped digits and odd signs."""

import re
from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from core.formats.raw import Values, may_hold
from core.formats.values.fill_values import is_among

_WORDS = "nan -nan na n/a n.a. n/d nd n.d. null none nil missing nodata mm inf -inf +inf infinity -infinity #n/a #nv"
_MARKS = ["no data", "\\N", "NaN", "-NaN", "NoData", "M", "?", "–", "—", "∞", "-∞", "--.-", "---.-", "-.-"]
MISSING_WORDS = frozenset(
    [spelling for word in _WORDS.split() for spelling in (word, word.upper(), word.title())]
    + [mark * count for mark in "-*" for count in range(1, 9)]
    + [*_MARKS, ".", "..", "...", "//", "///", '"NAN"', '"INF"', '"-INF"', ""]
    + [f"{sign}1.#{word}" for sign in ("", "-") for word in ("QNAN", "QNAN0", "SNAN", "IND", "IND00", "INF")]
)
_MISSING = pa.array(sorted(MISSING_WORDS))

SAMPLE = 1000
"""How many values show what a column is like."""

_GAPS = " '’\u00a0\u202f\u2009"


def _pattern(mark: str, group: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}((([{group}]\d\d)+[{group}]\d{{3}})|([{group}]\d{{3}})+|([{_GAPS}]\d{{3}})+)"
    return rf"^[+-]?(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d{{1,3}})?$"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
OTHER_MARK = {".": ",", ",": "."}
EITHER_MARK = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_CODE = r"^(0\d+|\+\d{8,}|-?\d{20,}|\d{2,}[eE]\d+|\dE\d+)$"


def count(mask: Values) -> int:
    return int(pc.sum(mask).as_py() or 0)


def all_match(text: Values, pattern: str) -> bool:
    """Whether the column starts with values, and all of those fit the pattern."""
    return bool(pc.all(pc.match_substring_regex(text[:SAMPLE], pattern)).as_py())


def without_missing_words(text: Values) -> Values:
    is_missing = pc.is_in(text, _MISSING)
    return pc.if_else(is_missing, None, text) if count(is_missing) else text


def are_missing_words(text: Values) -> bool:
    return bool(pc.all(pc.is_in(text, _MISSING), min_count=0).as_py())


def tidy(text: Values) -> Values:
    """Write (5), 5- and 5 after a typographic minus as -5."""
    if may_hold(text, b" ", b"\n", b"\r", b"\t"):
        text = pc.utf8_trim_whitespace(text)
    if may_hold(text, b"\xef\xbc"):  # Full-width digits.
        text = pc.utf8_normalize(text, "NFKC")
    if may_hold(text, "−".encode()):
        text = pc.replace_substring(text, "−", "-")
    if may_hold(text, b"(") or count(pc.ends_with(text, "-")):
        text = pc.replace_substring_regex(text, rf"^\((\d[\d.,{_GAPS}]*)\)$|^(\d[\d.,{_GAPS}]*)-$", r"-\1\2")
    return text


def is_number(text: Values, mark: str) -> Values:
    return pc.match_substring_regex(text, _PATTERNS[mark])


def may_be_numbers(sample: Values) -> bool:
    """Whether at least a quarter of the values are numbers."""
    if cast_plain(sample, ".", whole_first=False) is not None:
        return True
    sample = tidy(sample)
    return count(pc.or_(is_number(sample, "."), is_number(sample, ","))) * 4 >= len(sample)


def evident_mark(text: Values) -> str | None:
    """The decimal mark that more values insist on. 1,5 and 1,234.5 do; 1,234 does not."""
    if (
        len(text) > SAMPLE
        and (mark := evident_mark(text[:SAMPLE]))
        and not may_hold(text, OTHER_MARK[mark].encode())
    ):
        return mark
    votes = dict.fromkeys(OTHER_MARK, 0)
    for mark, other in OTHER_MARK.items():
        if may_hold(text, mark.encode()):
            marked = text.filter(pc.match_substring(text, mark))
            votes[mark] = count(pc.and_not(is_number(marked, mark), is_number(marked, other)))
    return None if votes["."] == votes[","] else max(votes, key=lambda mark: votes[mark])


def is_code(text: Values) -> Values | None:
    """Which values would lose something as numbers: 007, 12E3, a phone number or twenty digits. None if none would."""
    lengths = pc.binary_length(text)
    suspects = pc.or_(pc.and_(pc.less(text, "1"), pc.greater(lengths, 1)), pc.greater(lengths, 18))
    if may_hold(text, b"E", b"e"):
        suspects = pc.is_valid(text)
    if not count(suspects) or not count(pc.match_substring_regex(text.filter(suspects), _CODE)):
        return None
    return pc.fill_null(pc.match_substring_regex(text, _CODE), False)


def cast_plain(text: Values, mark: str, whole_first: bool) -> Values | None:
    """The fast way, for a column of nothing but plain numbers, NAN and INF. None for any other column."""
    if mark == ",":
        if may_hold(text, b"."):
            return None
        text = pc.replace_substring(text, ",", ".")
    whole_first = whole_first and not may_hold(text, b".", b"x", b"X")  # Arrow reads 0x1F as 31.
    with suppress(pa.ArrowInvalid):
        kind = pa.int64() if whole_first else pa.float64()
        text[:50].cast(kind)  # Arrow is slow to fail on many values.
        numbers = text.cast(kind)
        if whole_first or pc.all(is_finite := pc.is_finite(numbers), min_count=0).as_py():
            return numbers
        if are_missing_words(text.filter(pc.invert(is_finite))):  # Arrow reads NAN and INF as numbers.
            return pc.if_else(is_finite, numbers, None)
    return None


def cast_any(text: Values, mark: str, whole_first: bool) -> Values:
    """Null stands for each value that is not a number."""
    text = pc.if_else(is_number(text, mark), text, None)
    for sign in (OTHER_MARK[mark], *_GAPS):
        if may_hold(text, sign.encode()):
            text = pc.replace_substring(text, sign, "")
    text = pc.replace_substring(text, ",", ".") if mark == "," else text
    if whole_first and not count(pc.match_substring_regex(text, "[.eE]")):
        text = pc.utf8_ltrim(text, "+")
        digits = pc.utf8_ltrim(text, "-")
        lengths = pc.binary_length(digits)
        fits = pc.or_(pc.less(lengths, 19), pc.and_(pc.equal(lengths, 19), pc.less(digits, str(2**63))))
        return pc.if_else(fits, text, None).cast(pa.int64())
    numbers = text.cast(pa.float64())
    return pc.if_else(pc.is_finite(numbers), numbers, None)


def cast_count(text: Values) -> Values:
    """For the numbers in a time, which have either decimal mark and never group their digits."""
    return cast_any(pc.replace_substring(text, ",", "."), ".", whole_first=False)


def are_whole(numbers: Values) -> Values:
    """Which decimals can be held as whole numbers with no loss."""
    return pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), 2.0**53))


def without_marks(values: Values, marks: Sequence[str]) -> Values:
    """Blank the values that the user calls missing. A number counts however it is written: -999 is -999.0 too."""
    plain = [mark for mark in marks if re.fullmatch(r"[-+]?\d+(\.\d+)?(e[-+]?\d+)?", mark, re.I)]
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return pc.if_else(is_among(values, list(map(float, plain))), None, values)
    if values.type != pa.string():
        return values
    is_missing = pc.is_in(values, pa.array(marks, pa.string()))
    if plain and may_hold(values, *(mark.partition(".")[0].encode() for mark in plain)):
        pattern = "|".join(map(_spellings, plain))
        is_missing = pc.or_(is_missing, pc.match_substring_regex(values, f"^({pattern})$"))
    return pc.if_else(is_missing, None, values)


def _spellings(number: str) -> str:
    whole, _, fraction = number.replace("+", r"\+").partition(".")
    return f"{whole}[.,]{fraction.rstrip('0')}0*" if fraction.strip("0") else f"{whole}([.,]0*)?"
