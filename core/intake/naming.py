"""Decides which of a source's columns each heading fills. A column that is known keeps its name."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from core.errors import PipedeckError
from core.formats.headings import is_same_unit, split_heading
from core.formats.raw import Hints, NamesFrom, unique_names
from core.intake.memory import ColumnMemory
from core.intake.settings import TypeSettings
from core.intake.timing import time_columns
from core.tables.table import fold

_REPEAT = re.compile(r"_\d+$")
UNNAMED = re.compile(r"column_\d+")
_RECORD_PREFIX = re.compile(r"(\w+_)?(item|entry|record|row|product|offer|reading|observation|event)_", re.I)


@dataclass(frozen=True)
class NamedColumns:
    data: pa.Table
    units: Mapping[str, str] = field(default_factory=dict)
    renamed: Mapping[str, str] = field(default_factory=dict)
    """Each column's name by its folded heading, since a setting may use either."""

    def name_for(self, setting: str) -> str:
        return setting if setting in self.data.column_names else self.renamed.get(fold(setting), setting)


def name_columns(
    data: pa.Table, hints: Hints, settings: TypeSettings, split_units: bool, memory: ColumnMemory
) -> NamedColumns:
    if hints.names_from is NamesFrom.LONE_ELEMENT:
        data = _lone_record(data, hints.lone_fields, memory.names)
    if hints.names_from is NamesFrom.LOST_HEADER and _has_had_header(settings, memory):
        data = data.rename_columns(_former_header(data.column_names, memory.headers))
        hints = replace(hints, namesakes=None)
    if _goes_by_position(data.column_names, settings, memory):
        data = data.rename_columns(unique_names([""] * data.num_columns))
    used = {*memory.names, *settings.time, *settings.series, *settings.types}
    titles = {} if used & hints.titles.keys() else hints.titles
    written = data.column_names
    headings = unique_names(split_heading(titles[n]).name if n in titles else n for n in written)
    headings = _in_known_order(headings, memory.names)
    times = time_columns(settings.time, headings)
    units = [
        split_heading(hints.titles.get(name, name)).unit or split_heading(name).unit or hints.units.get(name)
        for name in written
    ]
    namer = _Namer(headings, memory, split_units, bool(settings.series))
    names = unique_names(
        heading if heading in times else namer.name(heading, unit)
        for heading, unit in zip(headings, units, strict=True)
    )
    if hints.namesakes is not None and times and data.num_rows:
        counts = (hints.namesakes.get(name, 1) for name in written)
        _check_positions({n: c for n, c in zip(names, counts, strict=True) if n not in times}, memory)
    return NamedColumns(
        data.rename_columns(names),
        {name: unit for name, unit in zip(names, units, strict=True) if unit},
        dict(zip(map(fold, headings), names, strict=True)),
    )


class _Namer:
    def __init__(
        self, headings: Sequence[str], memory: ColumnMemory, split_units: bool, is_fleet: bool
    ) -> None:
        self._memory, self._split_units, self._is_fleet = memory, split_units, is_fleet
        self._free = {fold(name): name for name in memory.names - set(headings)}
        """The known columns that no heading names exactly."""
        self._shared = Counter(fold(split_heading(heading).name) for heading in headings)

    def name(self, heading: str, unit: str | None) -> str:
        """Readings in another unit than their column's get a column of their own."""
        name = heading if heading in self._memory.names else self._free.get(fold(heading))
        name = name or self._new_name(heading, unit)
        if not self._has_other_unit(name, unit):
            return name
        others = (known for known in self._memory.names if known.startswith(f"{name} ("))
        return next((known for known in others if self._has_unit(known, unit)), f"{name} ({unit})")

    def _new_name(self, heading: str, unit: str | None) -> str:
        parts = split_heading(heading)
        if parts.serial:
            # Another logger's column, or that of the logger which this one replaced.
            alike = [
                n for n in self._free.values() if split_heading(n).without_serial == parts.without_serial
            ]
            if len(alike) == 1:
                return self._free.pop(fold(alike[0]))
        if not self._split_units:
            return parts.without_serial if self._is_fleet else heading
        name = self._free.get(fold(parts.name), parts.name)
        is_clear = self._shared[fold(parts.name)] == 1 or self._has_unit(name, unit)
        return name if is_clear else parts.without_serial

    def _has_unit(self, name: str, unit: str | None) -> bool:
        known = self._memory.unit(name)
        return bool(known and unit and is_same_unit(known, unit))

    def _has_other_unit(self, name: str, unit: str | None) -> bool:
        return bool(unit and self._memory.unit(name)) and not self._has_unit(name, unit)


def _check_positions(namesakes: Mapping[str, int], memory: ColumnMemory) -> None:
    """Where only their order tells columns apart, one more or one fewer may have moved the others."""
    for name, count in namesakes.items():
        if (before := memory.fact(name, "namesakes") or count) != count:
            kind = "with no header" if UNNAMED.fullmatch(name) else f"called {name}"
            raise PipedeckError(
                f"Earlier files had {before} columns {kind} and this has {count}, so it is unclear which is which.",
                "Name the columns in the file, or read it in a step of its own. If only the last ones came or "
                "went, set `header_line` (0 for no header), and columns are taken in their order.",
            )
    for name, count in namesakes.items():
        if count > 1:
            memory.note(name, namesakes=count)


def _goes_by_position(written: Sequence[str], settings: TypeSettings, memory: ColumnMemory) -> bool:
    """Whether `time: column_1` was set for files whose header is now found."""
    is_positional = any(UNNAMED.fullmatch(name) and name not in written for name in settings.time)
    return is_positional and all(map(UNNAMED.fullmatch, settings.series)) and memory.names.isdisjoint(written)


def _in_known_order(headings: list[str], known: Collection[str]) -> list[str]:
    """Headings t,T became the columns t and T_2. A file with T,t must fill the same two."""
    if not any(_REPEAT.search(heading) and heading not in known for heading in headings):
        return headings
    spellings = {_REPEAT.sub("", heading) for heading in headings}
    twins = {stem for stem, count in Counter(map(fold, spellings)).items() if count > 1}
    by_stem = {_REPEAT.sub("", name): name for name in known if name not in headings}
    return [
        by_stem.get(stem, heading) if fold(stem := _REPEAT.sub("", heading)) in twins else heading
        for heading in headings
    ]


def _has_had_header(settings: TypeSettings, memory: ColumnMemory) -> bool:
    is_unnamed = any(map(UNNAMED.fullmatch, [*settings.time, *memory.names]))
    return bool(memory.headers) or (bool(memory.names) and not is_unnamed)


def _former_header(names: Sequence[str], headers: Sequence[Sequence[str]]) -> list[str]:
    fitting = [
        header
        for header in headers
        if len(header) == len(names)
        and all(name == former or UNNAMED.fullmatch(name) for name, former in zip(names, header, strict=True))
    ]
    if len(fitting) != 1:
        raise PipedeckError(
            "The file was emptied while it was being written, and has lost its header.",
            "Put the header back above its rows, or set `header_line` to 0 if it never had one.",
        )
    return list(fitting[0])


def _lone_record(data: pa.Table, names: Sequence[str], known: Collection[str]) -> pa.Table:
    """In XML, a list of one item looks like fields of its parent: item_price where two items would give price."""
    added = [name for name in data.column_names if name not in names]
    if known:
        prefixes = Counter(
            name.removesuffix(end) for name in names for end in known if name.endswith(f"_{end}")
        )
        least = max(sum(name in known for name in names), 1)
    else:
        prefixes, least = Counter(found[0] for name in names if (found := _RECORD_PREFIX.match(name))), 2
    for prefix, count in prefixes.most_common(1):
        fields = [name for name in names if name.startswith(prefix)]
        if count >= least and not any(name in known for name in fields):
            short = [name.removeprefix(prefix) for name in fields]
            return data.select(fields + added).rename_columns(short + added)
    return data
