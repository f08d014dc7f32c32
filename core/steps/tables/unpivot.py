from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from core.engine.context import StepRun
from core.engine.running.rounds import ROUND_ROWS
from core.engine.settings import Columns
from core.engine.step import Expansion
from core.engine.traits import Input, unchanged
from core.errors import PipedeckError
from core.tables.schemas import merge_schemas
from core.tables.table import Table, type_name


class Unpivot(Expansion):
    """Turn columns into rows: one for each cell. The column of names joins the key and the series."""

    columns: Columns = Field([], description="The columns to turn; by default all but the key and `keep`.")
    keep: Columns = Field([], title="Repeat", description="Columns to repeat on each row, besides the key.")
    names: str = Field("name", description="The new column that holds the old columns' names.")
    values: str = Field("value", description="The new column that holds their values.")
    drop_missing: bool = Field(False, description="Give no row for an empty cell.")

    def wire(self, step: str) -> Input:
        return Input(step, carries=unchanged(self.names, self.values, *self.columns))

    def expand(self, table: Table, run: StepRun) -> Iterator[Table]:
        shape = table.shape
        kept = {*map(table.find, self.keep), *shape.key, *shape.series, shape.time}
        turned = [table.find(name) for name in self.columns] or [n for n in table.columns if n not in kept]
        if not turned:
            raise PipedeckError("There is no column to turn into rows.", "Name them in `columns`.")
        kind = self._common_type(table, turned)
        step = max(1, ROUND_ROWS // len(turned))
        for start in range(0, max(1, len(table)), step):
            yield self._turn(table.slice(start, step), turned, kind)

    def _common_type(self, table: Table, turned: list[str]) -> pa.DataType:
        schemas = [pa.schema({self.values: table.data[name].type}) for name in turned]
        try:
            return reduce(merge_schemas, schemas)[0].type
        except PipedeckError as error:
            examples = {table.data[name].type: name for name in turned}
            mixed = ", ".join(f"{name} is {type_name(kind)}" for kind, name in examples.items())
            hint = "Name columns of one type in `columns`, or the others in `keep`."
            raise PipedeckError(f"These cannot share one column: {mixed}.", hint) from error

    def _turn(self, table: Table, turned: list[str], kind: pa.DataType) -> Table:
        cells = pa.arange(0, len(table) * len(turned))
        rows = pc.divide(cells, len(turned))
        columns = pc.subtract(cells, pc.multiply(rows, len(turned)))
        stacked = pa.concat_arrays([table.data[name].cast(kind).combine_chunks() for name in turned])
        values = stacked.take(pc.add(pc.multiply(columns, len(table)), rows))
        result = table.drop(turned).take(rows)
        result = result.with_new_column(self.names, pa.array(turned).take(columns), "names")
        result = result.with_new_column(self.values, values, "values")
        shape = replace(result.shape.extend_key(self.names), series=(*result.shape.series, self.names))
        return (result.filter(values.is_valid()) if self.drop_missing else result).with_shape(shape)
