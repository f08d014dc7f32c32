"""One field of the latest point that the server took. While that is there, the others are taken to be."""

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import micros
from core.connections.influx.measurement import Measurement
from core.engine.context import StepRun
from core.engine.state import Kind
from core.engine.step import Holding
from core.steps.targets.write_influx.ledger import Ledger
from core.steps.targets.write_influx.lines import tags_of
from core.tables.spelling import INSTANT

_WITNESS = "witness"


class Witness:
    def __init__(self, run: StepRun, address: str, measurement: Measurement, ledger: Ledger) -> None:
        self._run, self._address, self._measurement, self._ledger = run, address, measurement, ledger
        self._entries = run.state[Kind.PLACE]
        if _WITNESS in self._entries and self._entries[_WITNESS]["address"] != address:
            del self._entries[_WITNESS]

    def note(self, taken: pa.Table) -> None:
        """`taken` has the ledger's entries of points that the server has confirmed."""
        if not len(taken):
            return
        times = taken["time"].cast(pa.int64())
        time, former = pc.max(times).as_py(), self._entries.get(_WITNESS)
        if former is None or former["time"] <= time:
            at = pc.index(times, time).as_py()
            key, field = taken["key"][at].as_py(), taken["fields"][at].as_py().partition("\n")[0]
            self._entries[_WITNESS] = {"address": self._address, "time": time, "key": key, "field": field}

    def holding(self) -> Holding:
        if (witness := self._entries.get(_WITNESS)) is None:
            return Holding.AS_WRITTEN
        nanos = witness["time"] * 1000
        latest = self._measurement.latest(tags_of(witness["key"]), witness["field"], nanos)
        if latest == nanos:
            return Holding.AS_WRITTEN
        point = pa.table({"time": pa.array([witness["time"]], INSTANT), "key": [witness["key"]]})
        has_expired = 0 < self._measurement.retention() <= micros(self._run.now()) * 1000 - nanos
        del self._entries[_WITNESS]
        if has_expired or not self._ledger.vouches_for(point, witness["field"]):
            return Holding.AS_WRITTEN
        return Holding.NO_TABLE if latest is None else Holding.LOST_ROWS
