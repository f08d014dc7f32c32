"""Builds times from their written parts, a whole column at once."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import DAY, MINUTE
from core.formats.raw import Values
from core.formats.values.numbers import count
from core.formats.values.zones import WALL

MONTHS = (
    "jan|jän|ene|gen",
    "feb|fév|fev",
    "mar|mär|mrz|mrt|maart",
    "apr|avr|abr",
    "may|mai|mei|maj|mag",
    "jun|juin|giu",
    "jul|juil|lug",
    "aug|aoû|ago",
    "sep|set",
    "oct|okt|ott|out",
    "nov",
    "dec|dez|déc|dic",
)
"""How the months' names start in the languages of western Europe."""

Parts = Mapping[str, Values]
"""Columns of text, named as in strptime: Y, m, d, H and so on."""


@dataclass(frozen=True)
class Times:
    wall: Values
    """Without a zone; null where the value is not a time."""
    absolute: Values | bool = False
    """Which times had an offset of their own, and are now in UTC."""
    order: str | None = None
    """The order of day, month and year, if the column proved it."""
    zones: Values | None = None
    """The zone that each time names, such as CEST; null where it names none."""
    elapsed: Values | None = None
    """For times that are counted from `wall`: the microseconds since then."""
    is_unix: bool = False


def parts_of(text: Values, pattern: str) -> dict[str, Values]:
    found = pc.extract_regex(text, pattern)
    return {field.name: pc.struct_field(found, field.name) for field in found.type}


def assemble(parts: Parts) -> Times:
    hours, minutes, seconds = (_number(parts, name) for name in "HMS")
    if "p" in parts:
        noon = pc.add(
            pc.if_else(pc.equal(hours, 12), 0, hours),
            pc.if_else(pc.equal(pc.utf8_lower(parts["p"]), "p"), 12, 0),
        )
        hours = pc.if_else(pc.or_(pc.equal(parts["p"], ""), pc.greater(hours, 12)), hours, noon)
    clock = pc.add(pc.multiply(pc.add(pc.multiply(hours, 60), minutes), MINUTE), pc.multiply(seconds, 10**6))
    # Loggers write the end of a day as 24:00.
    is_valid = pc.and_(pc.less_equal(clock, DAY), pc.and_(pc.less(minutes, 60), pc.less_equal(seconds, 60)))
    if "f" in parts:
        clock = pc.add(
            clock, pc.utf8_slice_codeunits(pc.utf8_rpad(parts["f"], 6, "0"), 0, 6).cast(pa.int64())
        )
    micros = pc.if_else(is_valid, pc.add(_midnight(parts), clock), None)
    zones = None
    if "zone" in parts and count(is_named := pc.not_equal(parts["zone"], "")):
        zones = pc.if_else(is_named, parts["zone"], None)
    if "z" not in parts or not count(has_offset := pc.not_equal(parts["z"], "")):
        return Times(micros.cast(WALL), zones=zones)
    offset = parts_of(parts["z"], r"(?:(?P<sign>[+-])(?P<H>\d\d??):?(?P<M>\d\d)?)?$")
    shift = pc.multiply(pc.add(pc.multiply(_number(offset, "H"), 60), _number(offset, "M")), MINUTE)
    shift = pc.if_else(pc.equal(offset["sign"], "-"), pc.negate(shift), shift)
    return Times(pc.subtract(micros, shift).cast(WALL), has_offset, zones=zones)


def _number(parts: Parts, name: str) -> Values:
    return pc.utf8_lpad(parts[name], 1, "0").cast(pa.int64()) if name in parts else pa.scalar(0)


def _month_number(name: str) -> str | None:
    return next((str(number) for number, start in enumerate(MONTHS, 1) if re.match(start, name, re.I)), None)


def _midnight(parts: Parts) -> Values:
    lengths = pc.binary_length(parts["Y"])
    is_year = pc.and_(pc.utf8_is_digit(parts["Y"]), pc.or_(pc.equal(lengths, 2), pc.equal(lengths, 4)))
    is_year = pc.and_(is_year, pc.not_equal(parts["Y"], "0000"))
    century = pc.if_else(pc.equal(lengths, 4), "", pc.if_else(pc.less(parts["Y"], "69"), "20", "19"))
    year = pc.if_else(is_year, pc.binary_join_element_wise(century, parts["Y"], ""), None)
    month = parts.get("m", "1")
    if "m" in parts and count(is_named := pc.utf8_is_alpha(month)):
        names = pc.unique(month.filter(is_named))
        numbers = pa.array(map(_month_number, names.to_pylist()), pa.string())
        month = pc.if_else(is_named, numbers.take(pc.index_in(month, names)), month)
    dates = pc.dictionary_encode(pc.binary_join_element_wise(year, month, parts.get("d", "1"), "-"))
    midnights = pc.strptime(dates.dictionary, "%Y-%m-%d", "us", error_is_null=True).cast(pa.int64())
    midnight = midnights.take(dates.indices)
    if "j" in parts:
        day = _number(parts, "j")
        in_year = pc.and_(pc.greater(day, 0), pc.less(day, 367))
        return pc.if_else(in_year, pc.add(midnight, pc.multiply(pc.subtract(day, 1), DAY)), None)
    return midnight
