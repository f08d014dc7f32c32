from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Annotated

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from core.engine.calibrator import Calibrator
from core.engine.context import StepRun
from core.engine.running.clashes import resolve
from core.engine.running.rounds import ROUND_ROWS
from core.engine.sensor_logs import flagged_periods
from core.engine.settings import Names
from core.engine.state import Kind
from core.engine.station_tables import station_tables
from core.engine.traits import Input, KeyRule, Needs, Traits
from core.prefetch import prefetch
from core.roles import Role
from core.sensors.calibration.channels import Channels
from core.sensors.calibration.focus import RegisterFocus, focus_of_changes, focus_of_edit
from core.sensors.calibration.raw_units import RawUnits
from core.sensors.calibration.register import Register, read_snapshot, register_of, with_tables
from core.sensors.calibration.settings import SensorSettings
from core.sensors.calibration.values import COLUMNS, SHAPE, Calibration
from core.sensors.channels import naming_columns
from core.tables.series import InputRows
from core.tables.spool import Spool
from core.tables.table import Shape, Table


class Sensors(SensorSettings, Calibrator):
    """Turn loggers' rows into calibrated, flagged readings, by a register that you keep in a spreadsheet.

    It gives `sensor`, `time`, `value`, `unit`, `raw`, `flag` and `note`. An edit to the register reaches old readings.

    In the register, `series` is the logger as `pipedeck sensors` names it. A row holds from its `from`, in
    the workspace's zone, until the sensor's next row or its own `to`. `formula` is an expression or the name
    of one, and `raw` if empty. The other columns are its constants. For example:

    - Geokon, linear: `G * (raw - R0) + K * (temp - T0) - (baro - B0)`. A vented sensor has no last term.
    - Geokon, polynomial: `A * (raw^2 - R0^2) + B * (raw - R0)`, and the same corrections.
    - Soil Instruments: `G * (R0 - raw)`.
    - Roctest, from a pressure: `raw - P0 - CT * (temp - T0) - (baro - B0)`. Its vibrating-wire units are
      1.0156 times digits.
    - A logger that gives hertz: `digits(raw)`, which is Hz² / 1000, in place of `raw`.
    - A thermistor, in °C: `thermistor(raw)` for the usual 3 kΩ, or else `thermistor(raw, A, B, C, D)`.
    - A flow from a level: `rating(raw, 'weir')`. Outside the table in `ratings`, the value is missing.

    Each test takes one threshold, or `{suspect: …, fail: …}`. Flags do not depend on how readings were split
    into runs, so `flat_for` goes by time where `ioos_qc` counts readings.
    """

    input: Annotated[Names, Role.INPUT] = Field(
        [], description="The steps to read; by default the one before, and any other that nothing reads."
    )

    @property
    def traits(self) -> Traits:
        return Traits(
            address=self.register_path, key=KeyRule.MAKES, has_reference=True, takes_loose_ends=not self.input
        )

    def wires(self, previous: str | None) -> list[Input]:
        steps = self.input or filter(None, [previous])
        return [
            Input(step, Needs.NEIGHBOURS, is_by_time=True, wait=self.wait, time_as="time") for step in steps
        ]

    def read_reference(self, run: StepRun) -> Table:
        with run.workspace.store.read() as db:
            flagged = flagged_periods(db, run.assignment.pipeline_id)
        snapshot = read_snapshot(self, run.path, run.zone.key, flagged)
        with run.workspace.store.read() as db:
            tables = station_tables(db, run.assignment.pipeline_id, register_of(snapshot, self))
        snapshot = with_tables(snapshot, tables)
        register_of(snapshot, self).require_sound()
        return Table.unpack(pa.table({"snapshot": [snapshot]}), Shape())

    def register(self, run: StepRun) -> Register:
        assert run.reference
        return self._register_in(run.reference)

    def focus(self, changed: Iterable[tuple[str, Table]], inputs: InputRows, run: StepRun) -> RegisterFocus:
        return focus_of_changes(self.register(run), changed, inputs)

    def focus_of_edit(self, former: Table, run: StepRun) -> RegisterFocus:
        return focus_of_edit(self._register_in(former), self.register(run))

    def combine(self, inputs: list[Spool], run: StepRun) -> Iterator[Table]:
        register, focus = self.register(run), run.horizon.focus
        assert focus is None or isinstance(focus, RegisterFocus)
        channels = [
            Channels(spool.step, _Settled(spool, run).tables, register) for spool in inputs if spool.rows
        ]
        yield Table.unpack(COLUMNS.empty_table(), SHAPE)
        units = dict(run.state[Kind.TYPES])  # The calibration has a thread of its own.
        calibration = Calibration(register, channels, focus, RawUnits(register, units))
        for table, is_open in prefetch(calibration.tables(ROUND_ROWS), ahead=2):
            if run.horizon.final_at is not None:
                table = table.filter(pc.or_(pc.invert(is_open), run.has_waited(table, self.wait)))
            yield from (table.slice(start, ROUND_ROWS) for start in range(0, len(table), ROUND_ROWS))
        run.state[Kind.TYPES].update(units)

    def _register_in(self, reference: Table) -> Register:
        return register_of(reference.data["snapshot"][0].as_py(), self)


class _Settled:
    """An input with one row for each series and time. Of two that differ, the one that gives way is a reject."""

    def __init__(self, spool: Spool, run: StepRun) -> None:
        self._spool, self._mended = spool, dict[int, Table]()
        time = spool.shape.time
        key = (*naming_columns(spool.schema, spool.shape), time) if time else ()
        for at, table in enumerate(spool.tables()):
            resolved = resolve(table.with_shape(replace(table.shape, key=key)))
            if len(resolved.rows) < len(table):
                self._mended[at] = resolved.rows
                reason = (
                    f"another row has the same {', '.join(key)} and other values; "
                    "check the source's `series`, and whether a clock was set back"
                )
                run.rejects.add(resolved.displaced, reason, outdated=True)

    def tables(self) -> Iterator[Table]:
        return (self._mended.get(at, table) for at, table in enumerate(self._spool.tables()))
