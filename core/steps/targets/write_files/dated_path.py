"""A path with dates in it, such as levels-{{ date }}.csv. They are in the workspace's zone."""

import re
from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from core.tables.spelling import INSTANT
from core.tables.table import Table
from core.templates import names_in, render

OF_THE_ROW = {"date": "%Y-%m-%d", "year": "%Y", "month": "%m", "day": "%d", "hour": "%H"}
OF_THE_RUN = {"today": "%Y-%m-%d", "now": "%Y%m%dT%H%M%S"}
_PATTERN = re.compile(r"(?=.*%)(%[YymdjHMGV]|[\w.-])+")


def check_names(path: str) -> None:
    for name in names_in(path):
        if name not in OF_THE_ROW | OF_THE_RUN and not _PATTERN.fullmatch(name):
            raise ValueError(
                f"{{{{ {name} }}}} has no value in a file's name. Choose from {', '.join(OF_THE_ROW | OF_THE_RUN)}, "
                "or a pattern such as {{ %Y%m%d }}"
            )


class DatedPath:
    def __init__(self, template: str, started: datetime, zone: ZoneInfo) -> None:
        self._template, self._started, self._zone = template, started.astimezone(zone), zone
        self._names = set(names_in(template))
        self.is_dated = bool(self._names)

    def of_the_run(self) -> str:
        return self._at(self._started)

    def split(self, table: Table, time: str) -> Iterator[tuple[str, Table]]:
        """The rows of each file. Those with no time go by the run's."""
        if not self._names - OF_THE_RUN.keys():
            yield self.of_the_run(), table
            return
        # No name is finer than a minute, and zones differ by quarters of an hour.
        step = 1 if any("%M" in name for name in self._names) else 15
        slots = pc.floor_temporal(table.data[time].cast(INSTANT), step, "minute")
        distinct = pc.unique(slots)
        paths = pa.array(
            [self._at(slot or self._started) for slot in distinct.to_pylist()]
        ).dictionary_encode()
        files = paths.indices.take(pc.index_in(slots, distinct, skip_nulls=False))
        order = pc.sort_indices(files)
        start = 0
        for each in pc.value_counts(files.take(order)).to_pylist():
            yield paths.dictionary[each["values"]].as_py(), table.take(order.slice(start, each["counts"]))
            start += each["counts"]

    def _at(self, time: datetime) -> str:
        def spelled(name: str) -> str:
            if name in OF_THE_RUN:
                return self._started.strftime(OF_THE_RUN[name])
            return time.astimezone(self._zone).strftime(OF_THE_ROW.get(name, name))

        return render(self._template, spelled)
