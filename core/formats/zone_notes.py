"""Finds the time zone in a file's notes: under a key, in a sentence, or as a value by itself."""

import re
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum, auto

from core.formats.values.zone_names import (
    BESIDE_UTC,
    NO_SUMMER,
    WITH_SUMMER,
    format_offset,
    has_summer,
    with_literal_meaning,
    zone_in,
    zones_meant,
)

_ZONE = re.compile(
    r"(?<![a-z])(?P<key>time[ _-]?zone|tz|zeitzone|tijdzone|fuseau horaire|zona horaria|time reference"
    r"|(utc|gmt).?offset|offset (from|to) (utc|gmt))(?P<offset>[ _]?offset)?([ _]?(name|id))?"
    r"([ _(\[]+(?P<unit>sec|min|h)\w*[)\]]?)?(?:(?P<mark> *[\t:=,;][\s:=]*)| +|(?=UTC))(?P<zone>[^\t|]*)",
    re.I,
)
_OTHER_ZONE = re.compile(r"local|computer|\bpc\b|host|user|browser", re.I)
_NO_ZONE = re.compile(r"\W*|none|null|n/?a|unknown|not (set|specified)|auto|local( time)?", re.I)
_SENTENCE = re.compile(
    r"\b(time ?stamps|times?|clock|zeiten|zeitangaben|heures|horas|tijden|data|dates\b.*\d)"
    r"(( (are|is|sind))( [a-z]+ed| given)?( in)?| in| en|( is)? set to) (?P<zone>[^.;\t]+)",
    re.I,
)
_ABOUT_THE_FILE = re.compile(r"download|creat|generat|export|retriev|updat", re.I)
_CLOCK_KEY = re.compile(r"time|clock|zeit|tijd|heure|hora")
_SIGNED_OFFSET = re.compile(r"(UTC|GMT) ?[-+][\d:]+")
_SUMMER_KEY = re.compile(r"dst|daylight_savings?(_time)?|summer_?time|sommerzeit")


class _Rank(IntEnum):
    """Only the statements of the highest rank count. If they disagree, the user is asked."""

    LONE_VALUE = auto()
    QUALIFIED_KEY = auto()
    QUALIFIED_OFFSET = auto()
    KEY_OR_SENTENCE = auto()
    OFFSET = auto()


def zone_stated(lines: Sequence[str], labels: Mapping[str, str]) -> str | None:
    statements = [*_under_keys(lines), *_in_sentences(lines), *_lone_values(labels)]
    if not statements:
        return None
    best = max(rank for rank, _ in statements)
    texts = dict.fromkeys(_with_summer(text, labels) for rank, text in statements if rank == best)
    return " or ".join(texts)


def _under_keys(lines: Sequence[str]) -> Iterator[tuple[_Rank, str]]:
    """As in `Time zone: UTC`. With words before its key, it may be the zone of a place and not of the times."""
    for found in filter(None, map(_ZONE.search, lines)):
        text, before = _zone_text(found), re.findall(r"\w+", found.string[: found.start()])
        if _NO_ZONE.fullmatch(text) or _OTHER_ZONE.search(" ".join(before[-2:])):
            continue
        if not ((found["mark"] and len(before) < 3) or zones_meant(text, "UTC")):
            continue
        if "offset" in found[0].lower():
            yield _Rank.QUALIFIED_OFFSET if before else _Rank.OFFSET, text
        else:
            yield _Rank.QUALIFIED_KEY if before else _Rank.KEY_OR_SENTENCE, text


def _zone_text(found: re.Match[str]) -> str:
    text, unit = found["zone"].strip(' "<>.'), (found["unit"] or "").lower()
    if unit and re.fullmatch(r"[-+]?\d{1,5}(\.\d+)?", text):
        return format_offset(round(float(text) * {"sec": 1 / 60, "min": 1, "h": 60}[unit]))
    return text


def _in_sentences(lines: Sequence[str]) -> Iterator[tuple[_Rank, str]]:
    """As in `All times are in UTC`."""
    for found in filter(None, map(_SENTENCE.search, lines)):
        text = found["zone"].strip()
        if not text[:1].isalpha() or _ABOUT_THE_FILE.search(found.string[: found.start("zone")]):
            continue
        text = with_literal_meaning(text)
        if zones_meant(text, "UTC") or BESIDE_UTC.search(text):
            yield _Rank.KEY_OR_SENTENCE, text
        elif first_word := zone_in(text.partition(" ")[0]):
            yield _Rank.KEY_OR_SENTENCE, first_word


def _lone_values(labels: Mapping[str, str]) -> Iterator[tuple[_Rank, str]]:
    """As in `Logger clock: CET`. An offset from UTC counts under any key."""
    for key, value in labels.items():
        is_zone = _SIGNED_OFFSET.fullmatch(value) or (_CLOCK_KEY.search(key) and zone_in(value) == value)
        if is_zone and not (_OTHER_ZONE.search(key) or _ABOUT_THE_FILE.search(key)):
            yield _Rank.LONE_VALUE, value


def _with_summer(text: str, labels: Mapping[str, str]) -> str:
    """A note `Daylight saving: off` fixes a region's offset, and `on` casts doubt on an offset."""
    setting = next((value.lower() for key, value in labels.items() if _SUMMER_KEY.fullmatch(key)), None)
    if setting in ("off", "no", "false", "disabled") and has_summer(text):
        return text + NO_SUMMER
    if setting in ("on", "yes", "true", "enabled") and _SIGNED_OFFSET.fullmatch(text):
        return text + WITH_SUMMER
    return text
