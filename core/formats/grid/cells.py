"""What a single cell looks like: nothing, a number, a moment, a unit or other text."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from core.formats.values.numbers import MISSING_WORDS
from core.formats.values.time_parts import MONTHS

EMPTY, NUMBER, MOMENT, TEXT = " ", "n", "m", "t"
TYPED = NUMBER + MOMENT

_MONTH = rf"({'|'.join(MONTHS)})[a-zçé]*\.?"
_CLOCK = r"99?:99(:99([.,]9+)?)?( *[ap](\.?m\.?)?)?"
_DATE = (
    rf"9{{1,4}}[-/.] ?99?[-/.] ?9{{1,4}}|9{{1,4}}\.?[-/ ]?{_MONTH}[-/ ,]*9{{1,4}}|{_MONTH} 99?,? 9999"
    r"|99:99:9999|9999:99:99|9999年99?月99?日"
)
_MOMENT = re.compile(
    rf"(([a-z]{{3,9}},? )?({_DATE})\.?((,? +|[t_-]| - )({_CLOCK}|9[9.h]*))?|9{{8}}[t_: ]9[9:.]+|{_CLOCK})"
    r"(z| [a-z]{3,4})?( ?[+-][9:]+)?( ?[\[(][\w/:+-]+[\])]| [a-z]+/[\w/]+|/9999-[9tz:.+-]+)?"
    rf"|[a-z]{{3}} {_MONTH} +99? {_CLOCK}( [a-z]{{3,4}})? 9999",
    re.I,
)
_NUMBER = re.compile(r"[-+−(]?[.,]?9([9.,'’]|[ \u00a0\u202f]999(?!9))*(e[-+]?9+)?[-)]?", re.I)
_UNIT = re.compile(
    r"[(\[].*[)\]]|[°º%‰].{0,4}|\w{0,3}[²³]|[a-zµμ]{1,6}[23²³]?/[a-z]{1,7}[23²³]?|\d+[sdn]"
    r"|[ymdhs]{2,4}([-/.: ]+[ymdhs]{2,4})+"
    r"|[kmcµμuhd]?(m|g|l|s|v|a|w|pa|hz|bar|ohm)|deg(rees?)? ?\w?|[cfk]|celsius|met(er|re)s?|f(ee)?t|in(ch(es)?)?|volts?"
    r"|psi|pp[mbt]|ntu|psu|kwh|mph|kts?|percent|secs?|seconds|min|hr|yr|mo|dy|utc|gmt|units?|unitless|avg|smp|tot",
    re.I,
)
TIME_WORD = re.compile(
    r"time|date|datum|zeit|fecha|hora|heure|tijd|stamp|epoch|^(ts|t|at|day|when|tid|dato)$", re.I
)
_NINES = str.maketrans("012345678", "9" * 9)
_MISSING_SHAPES = {word.translate(_NINES) for word in MISSING_WORDS}
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum(me)?:?|gesamt:?|average:?|mean:?", re.I)
_FOOTNOTE = re.compile(r"(sources?|notes?|quelle):|(\S+\s+){3}.*\.$", re.I | re.S)


def kinds_of(cells: Iterable[str]) -> str:
    """One letter for each cell. The rows of a table have few patterns of digits, so most are looked up."""
    return "".join(
        map(_kind, "\0".join(cell.replace("\0", "") for cell in cells).translate(_NINES).split("\0"))
    )


@lru_cache(4096)
def _kind(shape: str) -> str:
    if shape in _MISSING_SHAPES:
        return EMPTY
    if len(shape) > 64:
        return TEXT
    if _MOMENT.fullmatch(shape):
        return MOMENT
    return NUMBER if _NUMBER.fullmatch(shape) else TEXT


def is_unit(cell: str) -> bool:
    return bool(_UNIT.fullmatch(cell))


def is_footnote(cells: Sequence[str | None]) -> bool:
    """Whether a row has nothing but a sentence in its first cell, where the table has several more."""
    return len(cells) > 2 and not any(cells[1:]) and bool(_FOOTNOTE.match(cells[0] or ""))


def is_totals(cells: Iterable[str | None]) -> bool:
    """Whether a row starts with a word such as Total and goes on with numbers."""
    first, *rest = [cell for cell in cells if cell] or [""]
    return bool(_TOTAL.fullmatch(first)) and set(kinds_of(rest)) - {EMPTY} == {NUMBER}
