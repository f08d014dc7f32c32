"""What corrections leave behind in a target that lays new values over old ones."""

from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from core.tables.matching import among_rows
from core.tables.spool import Spool
from core.tables.table import match_column


def count_leftovers(new: Spool, gone: Spool, key: list[str], overlaid: Sequence[str]) -> int:
    """The corrected rows that lost a value, so that the target still shows the old one."""
    fields = [name for each in overlaid if (name := match_column(each, gone.columns)) and name not in key]
    blanked = defaultdict[str, list[pa.Table]](list)
    for table in new.tables():
        keys = table.data.select(key)
        for name in fields:
            if name not in table.columns:
                blanked[name].append(keys)
            elif table.data[name].null_count:
                blanked[name].append(keys.filter(table.data[name].is_null()))
    count = 0
    for table in gone.tables():
        old, is_left = table.data, pa.repeat(False, len(table))
        for name in blanked.keys() & table.columns:
            is_left = pc.or_(is_left, pc.and_(old[name].is_valid(), among_rows(old, _joined(blanked[name]))))
        count += pc.sum(is_left, min_count=0).as_py()
    return count


def _joined(tables: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables, promote_options="permissive")
