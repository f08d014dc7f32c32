"""Erases fields of points. InfluxDB deletes only whole points, and in version 1 in every retention policy.

So all that a deletion would take is read first. What must stay is saved, and written back afterwards.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

import pyarrow as pa

from core.connections.influx.measurement import Measurement, PointField, Tags
from core.connections.influx.server import InfluxServer
from core.engine.context import StepRun
from core.errors import PipedeckError
from core.history.superseded import SPARED
from core.steps.targets.write_influx.ledger import Ledger, Leftover
from core.steps.targets.write_influx.lines import spell_name, spell_series, tags_of

MOST_POINTS = 5_000
"""Of one series, in one answer."""
_MOST_DELETIONS = 10
"""After one reading. They are slow, and what another writer adds to their points meanwhile would be lost."""


class Eraser:
    def __init__(self, server: InfluxServer, measurement: str, ledger: Ledger, run: StepRun) -> None:
        self._server, self._name, self._ledger, self._run = server, measurement, ledger, run
        self._measurement = Measurement(server, measurement)

    def erase(self, leftovers: Iterable[Leftover]) -> None:
        by_series = defaultdict[str, dict[int, frozenset[str]]](dict)
        for series, fields, times in leftovers:
            doomed = by_series[series]
            for time in times:
                doomed[time] = doomed[time] | fields if time in doomed else fields
        for series, doomed in by_series.items():
            times, done = sorted(doomed), 0
            while done < len(times):
                self._run.check_stop()
                reached = self._erase_some(series, doomed, times[done : done + MOST_POINTS])
                done = bisect_right(times, reached)

    def write_back(self) -> None:
        """Write what a deletion has taken and should not have, in this run or in one that was cut short."""
        shelf = self._ledger.shelf
        for part in list(shelf.parts(SPARED)):
            spared = shelf.read(part).to_pylist()
            times = [row["time"] for row in spared]
            cells, _ = self._measurement.read(tags_of(spared[0]["deleted"]), min(times), max(times))
            # A value that is there is the same, or newer.
            present = {(cell.policy, self._series(cell), cell.time, cell.field) for cell in cells}
            lines = defaultdict[tuple[str, str], list[str]](list)
            for row in spared:
                if (row["policy"], row["series"], row["time"], row["field"]) not in present:
                    line = f"{row['series']} {spell_name(row['field'])}={row['literal']} {row['time']}\n"
                    lines[row["policy"], row["series"]].append(line)
            for (policy, _series), missing in lines.items():
                self._write(policy, missing[:1])  # See `_PointWriter._waves`.
                self._write(policy, missing[1:])
            shelf.drop(SPARED, [part])
            self._ledger.save()

    def _erase_some(self, series: str, doomed: Mapping[int, frozenset[str]], times: Sequence[int]) -> int:
        """Gives the time up to which all is erased."""
        tags = tags_of(series)
        cells, reached = self._measurement.read(tags, times[0], times[-1], limit=len(times))
        if not (hit := self._times_hit(cells, tags, doomed)):
            return reached
        # Neighbours go in one deletion, which no other point may lie within.
        runs = groupby(sorted({cell.time for cell in cells}), hit.__contains__)
        stretches = [list(run) for is_hit, run in runs if is_hit]
        if len(stretches) > _MOST_DELETIONS:
            stretches = stretches[:_MOST_DELETIONS]
            reached = stretches[-1][-1]
            hit = {time for time in hit if time <= reached}
        spared = [cell for cell in cells if cell.time in hit and not self._is_doomed(cell, tags, doomed)]
        if spared:
            rows = [cell._asdict() | {"series": self._series(cell), "deleted": series} for cell in spared]
            self._ledger.shelf.add(SPARED, pa.Table.from_pylist(rows).drop_columns("tags"))
            self._ledger.save()
        self._measurement.delete(tags, [(stretch[0], stretch[-1]) for stretch in stretches])
        self.write_back()
        if self._times_hit(self._measurement.read(tags, min(hit), max(hit))[0], tags, doomed):
            raise PipedeckError("The server accepted the deletion, but still has the old values.")
        return reached

    def _times_hit(
        self, cells: list[PointField], tags: Tags, doomed: Mapping[int, frozenset[str]]
    ) -> set[int]:
        return {cell.time for cell in cells if self._is_doomed(cell, tags, doomed)}

    def _is_doomed(self, cell: PointField, tags: Tags, doomed: Mapping[int, frozenset[str]]) -> bool:
        is_own = cell.tags == tags and cell.policy == self._measurement.own_policy
        return is_own and cell.field in doomed.get(cell.time, ())

    def _series(self, cell: PointField) -> str:
        return spell_series(self._name, cell.tags)

    def _write(self, policy: str, lines: list[str]) -> None:
        for start in range(0, len(lines), MOST_POINTS):
            refusal = self._server.write("".join(lines[start : start + MOST_POINTS]).encode(), policy)
            if refusal and "retention" not in refusal.reason:  # Those have expired, and can never be written.
                raise PipedeckError(
                    f"The server does not take back the fields that must stay: {refusal.reason}"
                )
