"""How far a source that is asked by a rising column has been read."""

from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.context import StepRun
from core.engine.state import Kind
from core.engine.table import Table, match_column
from core.health.series import micros, moment
from core.templates import as_json


class Cursor:
    """The highest value of a rising column. It is saved only once the last page has been read."""

    def __init__(self, column: str, feed: str, run: StepRun) -> None:
        self._column, self._run, self._key = column, run, f"{column} of {feed}" if feed else column
        self._entries = run.state(Kind.CURSOR)
        stored = self._entries.get(self._key)
        self.value: Any = moment(stored["time"]) if isinstance(stored, dict) else stored

    def note(self, table: Table, raw: pa.Table) -> None:
        if not raw.num_rows:
            return
        values, spelt = table.column(self._column), match_column(self._column, raw.column_names)
        if pa.types.is_timestamp(values.type):
            values = values.filter(pc.less_equal(values, self._run.now()))
        elif spelt and pa.types.is_integer(raw[spelt].type):
            values = raw[spelt]  # The cursor passes rejects too, or a page of them would stop it for good.
        if (highest := pc.max(values).as_py()) is not None:
            self.value = highest if _is_above(highest, self.value) else self.value

    def save(self) -> None:
        if self.value is not None:
            self._entries[self._key] = (
                {"time": micros(self.value)} if isinstance(self.value, datetime) else as_json(self.value)
            )


def _is_above(value: Any, former: Any) -> bool:
    try:
        return bool(value > former)
    except TypeError:  # There is none yet, or the column has another type now.
        return True
