"""Holds each row of a register to the unit in which its raw readings began, where the source states one."""

from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.formats.headings import is_same_unit
from core.sensors.calibration.parsing import Period
from core.sensors.calibration.register import Register
from core.sensors.latest import Latest
from core.sensors.timeline import column

RAW_UNIT, REMARK = "raw_unit", "remark"


class RawUnits:
    """An entry is a period's `unit`, with any `other` that its readings came in, and when that was `last` so."""

    def __init__(self, register: Register, entries: MutableMapping[str, Any]) -> None:
        self._register, self._entries = register, entries

    def screened(self, rows: pa.Table) -> pa.Table:
        """A formula and its limits suit one unit, so a reading in another is missing, with a remark."""
        units, remarks = column(rows, RAW_UNIT), pa.nulls(len(rows), pa.string())
        if units.null_count < len(rows):
            pairs = pc.binary_join_element_wise(column(rows, "period").cast(pa.string()), units, " ")
            stated = rows.append_column("pair", pairs).filter(
                pc.and_(pairs.is_valid(), rows["raw"].is_valid())
            )
            groups = stated.group_by(["pair", "period", RAW_UNIT])
            spans = groups.aggregate([("time", "min"), ("time", "max")]).sort_by("time_min")
            said = [
                self._remark(each["period"], each[RAW_UNIT], each["time_max"]) for each in spans.to_pylist()
            ]
            remarks = pa.array(said, pa.string()).take(pc.index_in(pairs, spans["pair"].combine_chunks()))
            raw = pc.if_else(remarks.is_null(), rows["raw"], None)
            rows = rows.set_column(rows.column_names.index("raw"), "raw", raw)
        return rows.append_column(REMARK, remarks)

    def faults(self, sensors: Mapping[str, Latest]) -> Iterator[str]:
        """Of the sensors whose newest reading is in another unit."""
        if not any("other" in entry for entry in self._entries.values()):
            return
        for period in self._register.periods:
            entry, latest = self._entries.get(_name_of(period), {}), sensors.get(period.sensor)
            if "other" in entry and latest and (latest.heard or period.since) <= entry["last"] < period.until:
                yield f"{period.sensor} has no value, as {_in_words(entry['unit'], entry['other'])}"

    def _remark(self, number: int, unit: str, last: int) -> str | None:
        name = _name_of(self._register.periods[number])
        entry = self._entries.setdefault(name, {"unit": unit})
        if is_same_unit(entry["unit"], unit):
            return None
        if last >= entry.get("last", last):
            self._entries[name] = entry | {"other": unit, "last": last}
        return _in_words(entry["unit"], unit)


def _name_of(period: Period) -> str:
    return f"{period.sensor} in {period.unit} from {period.place} since {period.since}"


def _in_words(unit: str, other: str) -> str:
    return f"its source changed from {unit} to {other}"
