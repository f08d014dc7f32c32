"""A platform that is sent bare numbers takes them to be in the unit that its series began with."""

from collections.abc import MutableMapping, Sequence
from copy import deepcopy
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.sensors.channels import naming_columns
from core.sensors.units import RowUnits, ignored_unit_columns
from core.tables.series import series_names, times_of
from core.tables.table import Table, match_column

_UNITS = "units"


def faults_in_units(
    table: Table,
    sent: Sequence[str],
    per: Sequence[str],
    key: Sequence[str],
    entries: MutableMapping[str, Any],
) -> pa.Array:
    """For each row in another unit than its series' first, why it is not sent. `per` tells series apart."""
    faults = pa.nulls(len(table), pa.string())
    holders = ignored_unit_columns(table.data.schema, table.shape, sent)
    if not holders:
        return faults
    naming = [*naming_columns(table.data.schema, table.shape), *map(table.find, per)]
    own_key = list(filter(None, (match_column(name, table.columns) for name in key)))
    if table.shape.time in own_key:
        naming += [name for name in own_key if name != table.shape.time]
    series = series_names(table, tuple(dict.fromkeys(naming))).combine_chunks()
    known = deepcopy(entries.get(_UNITS, {}))
    for holder in holders:
        later = RowUnits({}, known).later(holder, table.data, series, times_of(table).combine_chunks())
        advice = f", unlike its series' first reading; convert it in a compute step and replay, or send {holder} too"
        faults = pc.coalesce(faults, pc.binary_join_element_wise("it is in ", later, advice, ""))
    entries[_UNITS] = known
    return faults
