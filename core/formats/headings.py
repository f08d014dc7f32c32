"""Takes a column's heading apart: `Abs Pres, kPa (LGR S/N: 20001)` is a name, a unit and a serial number."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

_SERIAL = re.compile(
    r"\s*\((?:[^()]*?\b(?:S/N|SN|serial)\b\W*(?P<named>[\w-]+)[^()]*|(?P<bare>\d{5,}))\)"
    r"|(?:\s+(?:(?:LGR |SEN )?S/N:? *|#)(?P<last>\d{5,}),?)+",
    re.I,
)
_CHANNEL_LABEL = re.compile(r"LBL: *([^,()]+)")
_LAST_PART = re.compile(
    r"(?P<name>.*\S)\s*(?:\[(?P<square>[^\[\]]+)\]|[(（](?P<round>[^()]+)[)）]|, +(?P<comma>.+))"
)
_ONE_UNIT = (
    r"(?:[nµμumcdhkMG]?(?:m|g|[lL]|s|S|V|A|Wh?|J|N|Pa|Hz|bar|mol|[oO]hms?|Ω)|[°ºo*]? ?[CFK]"
    r"|[°%‰℃℉]\w*|(?i:deg(?:rees?)?) ?\w?"
    r"|(?i:ft|feet|in|inch(?:es)?|met(?:er|re)s?|celsius|volts?|psi[ag]?|pp[mbt]v?|[nf]tu|fnu|rfu|psu|mph|kts?|knots"
    r"|percent|sec(?:ond)?s?|min(?:utes)?|hours?|hr|h|days?|d|db(?:ar)?|lux|lx|cfs|gpm|rpm|digits|counts|torr"
    r"|(?:mm|in)hg|[cm]?m(?:h2o|h₂o|ws|wc)|microstrain|µε)|Nm)(?:\^?[-+]?[123]|[²³])?"
)
_UNIT = re.compile(rf"{_ONE_UNIT}(?:[ /*·.]{_ONE_UNIT}){{0,4}}", re.I)
_SPELLINGS = (
    (r"[\s_.^°º*·]|^o(?=[cf]$)|^deg(rees?)?[ _]?(?=[cfk]$|cel|fah)", ""),
    (r"celsius|centigrade|℃", "c"),
    (r"fahrenheit|℉", "f"),
    (r"[µμ]|micro", "u"),
    (r"met(er|re)s?", "m"),
    (r"f(ee|oo)t", "ft"),
    (r"inch(es)?", "in"),
    (r"volts?|vdc", "v"),
    (r"sec(ond)?s?", "s"),
    (r"degrees?", "deg"),
    (r"percent|%rh", "%"),
    (r"^mb(ar)?$", "hpa"),
    (r"(?<=ohm)s|(?<=digit)s", ""),
    (r"²", "2"),
    (r"³", "3"),
)


@dataclass(frozen=True)
class HeadingParts:
    name: str
    unit: str | None
    serial: str | None
    without_serial: str


@lru_cache(4096)
def split_heading(heading: str) -> HeadingParts:
    """Round brackets and commas hold much else, so only a known unit is taken from them."""
    stem, _, number = heading.rpartition("_")
    if number.isdecimal() and len(heading) < 300 and (first := split_heading(stem)).name != stem:
        # The second column under one heading is called as the first, with _2 added.
        return replace(
            first, name=f"{first.name}_{number}", without_serial=f"{first.without_serial}_{number}"
        )
    text, serial, label = heading, None, ""
    if (found := _SERIAL.search(heading[:300])) and found.start():
        text, serial = heading.replace(found[0], ""), found["named"] or found["bare"] or found["last"]
        if channel := _CHANNEL_LABEL.search(found[0]):
            label = f" {channel[1].strip()}"
    if len(text) < 300 and (parts := _LAST_PART.fullmatch(text)):
        unit = (parts["square"] or parts["round"] or parts["comma"]).strip()
        if _UNIT.fullmatch(unit) or (parts["square"] and not unit.isdecimal()):
            return HeadingParts(parts["name"].rstrip("/_ ") + label, unit, serial, text + label)
    return HeadingParts(text + label, None, serial, text + label)


def is_same_unit(one: str, other: str) -> bool:
    """Whether two spellings name one unit, as `Deg C` and `°C` do."""
    return one == other or _plain_unit(one) == _plain_unit(other)


def _plain_unit(unit: str) -> str:
    plain = re.sub(r"^M(?=Pa$|W$|Wh$|Hz$|[oO]hm)", "mega", unit).lower()
    for pattern, replacement in _SPELLINGS:
        plain = re.sub(pattern, replacement, plain)
    return plain or "deg"
