"""Erases fields of points. InfluxDB deletes only whole points, and in version 1 in every retention policy.

So all that a deletion would take is read first. What must stay is saved, and written back afterwards. There are no
transactions, and another writer could add a value between the reading and the deletion. So a series that shows any
other writer is left alone, unless the user allows it.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import groupby

import pyarrow as pa

from core.connections.influx.measurement import Measurement, PointField, Tags
from core.connections.influx.server import InfluxServer
from core.engine.context import StepRun
from core.errors import PipedeckError
from core.history.superseded import SPARED
from core.steps.targets.write_influx.ledger import Ledger, Leftover
from core.steps.targets.write_influx.lines import spell_name, spell_series, tags_of
from core.words import listed

MOST_POINTS = 5_000
"""Of one series, in one answer."""
_MOST_DELETIONS = 10
"""After one reading. They are slow, and the reading must still be true at the last of them."""
_HOW_TO_SHARE = (
    "A deletion could take what that writer adds at the same moment. If it has stopped, or never writes at "
    "the times that you correct, set `erase_shared: true` on the step. Otherwise give each writer its own "
    "measurement, or dismiss the problem to keep the old values."
)


class SharedSeries(PipedeckError):
    def __init__(self, series: Sequence[str]) -> None:
        super().__init__(f"Something else has written to {listed(series)} too.", _HOW_TO_SHARE)


class Eraser:
    def __init__(self, server: InfluxServer, measurement: str, ledger: Ledger, run: StepRun) -> None:
        self._server, self._name, self._ledger, self._run = server, measurement, ledger, run
        self._measurement = Measurement(server, measurement)

    def erase(self, leftovers: Iterable[Leftover], even_if_shared: bool) -> None:
        by_series = defaultdict[str, dict[int, frozenset[str]]](dict)
        for series, fields, times in leftovers:
            doomed = by_series[series]
            for time in times:
                doomed[time] = doomed[time] | fields if time in doomed else fields
        shared = []
        for series, doomed in by_series.items():
            if not even_if_shared and self._is_shared(series):
                shared.append(series)
                continue
            times, done = sorted(doomed), 0
            while done < len(times):
                self._run.check_stop()
                reached = self._erase_some(series, doomed, times[done : done + MOST_POINTS])
                done = bisect_right(times, reached)
        if shared:
            raise SharedSeries(shared)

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

    def _is_shared(self, series: str) -> bool:
        """Whether a deletion in it could reach any value that the step did not write."""
        own_policy = self._measurement.own_policy
        return any(
            count > (self._own_values[spell_series(self._name, tags), field] if policy == own_policy else 0)
            for policy, tags, field, count in self._measurement.count(tags_of(series))
        )

    @cached_property
    def _own_values(self) -> Counter[tuple[str, str]]:
        return self._ledger.count_values(self._measurement.earliest())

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
