"""What a file says about itself outside its table: its zone, its start, its missing value and its labels.

A note is one line of text, such as `Serial number: 1062280`. A tab stands between cells.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

from core.formats.raw import StatedZone
from core.formats.values.zone_names import zone_in
from core.formats.zone_notes import zone_stated

STATION, SERIAL = "station", "serial_number"

_LONGEST = 300
_PAIR = re.compile(r"\W*(?P<key>\w[^\t:=;]{0,40}?) *[\t:=;][\s:=]*(?P<value>[^\t]+)")
_START = re.compile(r"start|begin|launch|initiali[sz]ed|deploy", re.I)
_MISSING = re.compile(
    r"missing(_(value|data|code)s?)?|missval|no_?(value|data)(_value)?|fill_?value|bad_flag"
)
_NO_READING = re.compile(r"\b(missing|no[ -]?data|not (available|measured|recorded))\b", re.I)
_MARKER = re.compile(r"(?<![\w.:/-])(-\d+(\.\d+)?|9{2,}(\.\d+)?)(?![\w:/%-]|\.\d)")
_UNIT = re.compile(r"(\w\w_)?units?(_?(name|symbol|code))?|uom")
_ALIASES = {
    STATION: re.compile(r"(station|site|location|well|plot_title)(_?(name|id|no|code))?"),
    SERIAL: re.compile(
        r"(\w*_)?(serial(_?(number|no|nr))?|s_?n|registration_number|seriennummer)|logger(_id)?|device_id"
    ),
}


@dataclass(frozen=True)
class Notes:
    lines: Sequence[str] = ()

    @cached_property
    def labels(self) -> dict[str, str]:
        """Each `key: value`, under a name such as `project_id`, and the station and serial number."""
        labels: dict[str, str] = {}
        for pair in filter(None, map(_PAIR.match, self.lines)):
            labels.setdefault(
                re.sub(r"\W+", "_", pair["key"].lower()).strip("_"), pair["value"].strip(' "<>')
            )
        for alias, pattern in _ALIASES.items():
            if key := next(filter(pattern.fullmatch, labels), None):
                labels.setdefault(alias, labels[key])
        return labels

    @property
    def missing(self) -> tuple[str, ...]:
        stated = (value for key, value in self.labels.items() if _MISSING.fullmatch(key))
        # `Missing values: 12` is a count.
        return tuple(value for value in stated if re.fullmatch(r"-[\d.e+-]+|9[9.]{2,}0*", value))

    @property
    def perhaps_missing(self) -> tuple[float, ...]:
        """The numbers in a sentence such as `-1 denotes missing data`, which may not mean every column."""
        lines = filter(_NO_READING.search, self.lines)
        return tuple(float(found[0]) for line in lines for found in _MARKER.finditer(line))

    def unit_of_value(self, columns: Sequence[str]) -> dict[str, str]:
        """A file of one series may give its unit in a note, and call its column `value`."""
        units = [unit for key, unit in self.labels.items() if _UNIT.fullmatch(key)]
        return {name: units[-1] for name in columns if units and name.lower() == "value"}

    @property
    def starts(self) -> list[str]:
        """The times at which the recording is said to have begun."""
        return [value for key, value in self.labels.items() if _START.search(key) and ":" in value]

    @cached_property
    def zone(self) -> StatedZone | None:
        if text := zone_stated(self.lines, self.labels):
            return StatedZone(text, "a note in the file")
        # The start may be by the clock of the computer that set the logger up, so it only suggests a zone.
        zones = (zone_in(re.sub(r"([-+]\d\d:?\d\d|Z)$", r" (\1)", start)) for start in self.starts)
        return next((StatedZone(text, "the start time", is_firm=False) for text in zones if text), None)


def notes_in_rows(rows: Sequence[Sequence[str]], glue: str = "\t") -> Notes:
    """Each row is a note. So is a key with its value under it, alone or in a row of several."""
    lines = [glue.join(filter(None, cells))[:_LONGEST] for cells in rows]
    under = [f"{key}\t{value}" for key, value in pairwise(lines) if not _PAIR.match(key) and len(key) < 40]
    for keys, values in pairwise(rows):
        if glue == "\t" and len(keys) == len(values) and sum(map(bool, keys)) > 2:
            under += [f"{key}\t{value}"[:_LONGEST] for key, value in zip(keys, values, strict=True) if key]
    return Notes([*lines, *under])


def notes_in_document(node: Any, depth: int = 4) -> Notes:
    """The plain fields of a JSON or XML document, outside its lists."""
    return Notes([f"{key}\t{value}"[:_LONGEST] for key, value in _fields(node, depth)])


def _fields(node: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict) and depth:
        yield from ((key, value) for key, value in node.items() if isinstance(value, str | int | float))
        for value in node.values():
            yield from _fields(value, depth - 1)
