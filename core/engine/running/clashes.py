"""What a sink makes of rows that share a key."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from core.errors import PipedeckError
from core.tables.keys import latest_by_key
from core.tables.matching import among_rows, fingerprints, has_repeats, telling_columns
from core.tables.origins import Origins
from core.tables.table import Table

_FEWEST_RUNS = 4
_PLACE = "__place"


@dataclass(frozen=True)
class Resolved:
    rows: Table
    """One for each key."""
    displaced: Table


def resolve(table: Table) -> Resolved:
    """Under the table's own key, the later row wins, but a missing value never displaces a value."""
    key = list(table.shape.key)
    if not key or not has_repeats(table.data, key):
        return Resolved(table, table.slice(0, 0))
    places = pa.arange(0, len(table))
    identities = fingerprints(table.data, key)
    # A row that lacks part of its key shares it with none. The target rejects it.
    has_gap = reduce(pc.or_, (table.data[name].is_null() for name in key))
    groups = pc.if_else(has_gap, places, pc.index_in(identities, identities).cast(pa.int64()))
    values = [name for name in table.columns if name not in key]
    filled = {
        str(at): pc.if_else(table.data[name].is_valid(), places, None) for at, name in enumerate(values)
    }
    sums = [("place", "max"), *((name, "max") for name in filled)]
    last = (
        pa.table({"group": groups, "place": places, **filled})
        .group_by("group", use_threads=False)
        .aggregate(sums)
    )
    last = last.sort_by("group")
    givers = {name: last[f"{at}_max"] for at, name in enumerate(values)}
    winners = (
        pc.coalesce(pc.max_element_wise(*givers.values()), last["place_max"]) if givers else last["place_max"]
    )
    rows = table.take(winners)
    data = pa.table({name: table.data[name].take(givers.get(name, winners)) for name in table.columns})
    rows = Table(data, rows.origins, table.shape)

    result = data.take(pc.index_in(groups, last["group"]))
    differs = {
        name: pc.not_equal(fingerprints(table.data, [name]), fingerprints(result, [name])) for name in values
    }
    nowhere = pa.repeat(False, len(table))
    has_lost = reduce(
        pc.or_, (pc.and_(differs[name], table.data[name].is_valid()) for name in values), nowhere
    )
    has_given = reduce(pc.or_, (pc.is_in(places, givers[name]) for name in values), nowhere)
    is_other = reduce(pc.or_, differs.values(), nowhere)
    return Resolved(rows, table.filter(pc.or_(has_lost, pc.and_not(is_other, has_given))))


class ClashTally(NamedTuple):
    """What a target has met under the key that it relies on."""

    rows: int = 0
    displaced: int = 0
    runs_with_clashes: int = 0
    last_run: int = 0

    def after(self, rows: int, displaced: int, run_id: int) -> "ClashTally":
        if not displaced:
            return self._replace(rows=self.rows + rows)
        runs = self.runs_with_clashes if run_id == self.last_run else self.runs_with_clashes + 1
        return ClashTally(self.rows + rows, self.displaced + displaced, runs, run_id)


def require_fitting_key(
    table: Table, displaced: Table, tally: ClashTally, origins: Origins, names_series: bool
) -> None:
    """A clock that was set back gives clashes once. A wrong key gives them all the time, and fails the target."""
    shape, key = table.shape, ", ".join(table.shape.key)
    is_frequent = len(displaced) > 1 and 3 * len(displaced) >= len(table)
    others = telling_columns(table.data, shape.key) if is_frequent else None
    places = pc.unique(origins.split(table.origins)[0]).drop_null().to_pylist() if is_frequent else []
    series = f"`series: [{', '.join([*shape.series, *(others or ['COLUMN'])])}]`"
    if len(places) > 1 and shape.time in shape.key and not names_series:
        raise PipedeckError(
            f"{places[0]} and {places[1]} disagree about {displaced.data[shape.time][0].as_py():%Y-%m-%d %H:%M:%S} "
            "UTC and other times, so an upsert would keep only one of each.",
            f"If they are from two loggers, tell them apart with {series}, or with a named part of `path` such as "
            f"{{station}}.csv. If the later row should win, set `key: [{key}]` on this step.",
        )
    is_lasting = tally.runs_with_clashes >= _FEWEST_RUNS and 4 * tally.displaced >= tally.rows
    if others or is_lasting or (is_frequent and 3 * len(displaced) > 2 * len(table)):
        raise PipedeckError(
            f"Different rows keep coming with the same {key}, so an upsert would keep only one of each.",
            f"Give the source {series}, or this step a `key` that tells them apart. "
            f"If the later row should win, set `key: [{key}]` on this step.",
        )


def last_of_each(table: Table, key: list[str]) -> Table:
    if not len(table) or not has_repeats(table.data, key):
        return table
    keys = pa.table({"key": fingerprints(table.data, key)})
    return table.take(latest_by_key(keys, ["key"]).sort())


def winners_under(key: list[str], tables: Sequence[Table], order: pa.Array | None) -> tuple[Table, pa.Array]:
    """The row that a target keeps for each key, and whether it has any rival."""
    keys = pa.concat_tables(table.data.select(key) for table in tables)
    places, winners = pa.arange(0, len(keys)), _last_equal(keys, order)
    has_won = pc.equal(winners, places)
    own = places.filter(has_won)
    return _rows_at(own, tables), pc.is_in(own, winners.filter(pc.invert(has_won)))


def displaced_under(
    key: list[str], tables: Sequence[Table], order: pa.Array | None, origins: Origins | None
) -> Table | None:
    """The rows that give way to a later one with other values, under a key that the target names.

    A row that a newer reading follows has not clashed with it. Nor, given the `origins`, has one that another
    file or answer of its series corrects.
    """
    keys = pa.concat_tables(table.data.select(key) for table in tables)
    if not has_repeats(keys, key):
        return None
    places, winners = pa.arange(0, len(keys)), _last_equal(keys, order)
    if origins:
        in_place = _last_equal(
            keys.append_column(_PLACE, [origins.split(table.origins)[0] for table in tables]), order
        )
        is_other = pa.repeat(False, len(keys))
        if series := tables[0].shape.series_beyond(key):
            names = fingerprints(pa.concat_tables(table.data.select(series) for table in tables), series)
            is_other = pc.not_equal(names, names.take(winners))
        winners = pc.if_else(is_other, winners, in_place)
    is_whole = reduce(pc.and_, (keys[name].is_valid() for name in key))
    losers = places.filter(pc.and_(pc.not_equal(winners, places), is_whole).combine_chunks())
    earlier, later = _rows_at(losers, tables), _rows_at(pc.unique(winners.take(losers)).sort(), tables)
    has_lost = pc.invert(among_rows(earlier.data, later.data))
    if time := earlier.shape.time:
        ranks = pc.subtract(pc.rank(winners.take(losers), tiebreaker="dense"), pa.scalar(1, pa.uint64()))
        is_older = (pc.less if order is None else pc.not_equal)(
            earlier.data[time], later.data[time].take(ranks)
        )
        has_lost = pc.and_not(has_lost, is_older.fill_null(False))
    return earlier.filter(has_lost)


def rival_reason(key: Sequence[str]) -> str:
    return (
        f"another row has the same {', '.join(key)} and other values; "
        "add a column to `key` to keep both, or choose one with `dedupe`"
    )


def _last_equal(rows: pa.Table, order: pa.Array | None) -> pa.Array:
    """For each row, the place of the last that equals it. `order` has the places from first to last."""
    identities = fingerprints(rows, rows.column_names)
    backwards = (pa.arange(0, len(rows)) if order is None else order)[::-1]
    return backwards.take(pc.index_in(identities, identities.take(backwards)))


def _rows_at(places: pa.Array, tables: Sequence[Table]) -> Table:
    """The places rise, and count through all the tables. Those may be too large to join in memory."""
    pieces, start = [], 0
    for table in tables:
        own = places.filter(pc.and_(pc.greater_equal(places, start), pc.less(places, start + len(table))))
        pieces.append(table.take(pc.subtract(own, start)))
        start += len(table)
    return Table.concat(pieces)
