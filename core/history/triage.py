"""Sorts arriving rows into the new, the repeated, and the few that need a `Meeting`, which is slow."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from core.history.meeting import Rules
from core.tables.matching import fingerprints


class Triage(NamedTuple):
    new: pa.Table
    repeats: pa.Table
    originals: pa.Table
    """For each of the repeats, the first row that equals it."""
    kept_rivals: pa.Table
    arriving_rivals: pa.Table


def triage(kept: pa.Table, rows: pa.Table, vanished: pa.Table, rules: Rules) -> Triage:
    pool = pa.concat_tables([kept, rows]).combine_chunks()
    identities, count = rules.identities(pool), kept.num_rows
    twins = _first_equal(fingerprints(pool, rules.content) if rules.key else identities)
    is_first = pc.equal(twins, pa.arange(0, len(pool)))
    # With a key, a row that only repeats another needs no meeting.
    is_rival = pc.or_(is_first, pc.less(pa.arange(0, len(pool)), count)) if rules.key else None
    at_stake = _repeated(identities if is_rival is None else identities.filter(is_rival))
    at_stake = at_stake.filter(pc.is_in(at_stake, identities[count:]))
    meets = pc.is_in(identities, pa.concat_arrays([at_stake, rules.identities(vanished)]))
    is_repeat = pc.invert(pc.or_(is_first, meets))[count:]
    return Triage(
        new=rows.filter(pc.and_not(is_first, meets)[count:]),
        repeats=rows.filter(is_repeat),
        originals=pool.take(twins[count:].filter(is_repeat)),
        kept_rivals=kept.filter(meets[:count]),
        arriving_rivals=rows.filter(meets[count:]),
    )


def _first_equal(values: pa.Array) -> pa.Array:
    """For each value, the position of the first that equals it."""
    return pc.index_in(values, values).cast(pa.int64())


def _repeated(values: pa.Array) -> pa.Array:
    distinct, counts = pc.value_counts(values).flatten()
    return distinct.filter(pc.greater(counts, 1))
