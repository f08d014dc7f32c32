"""Compares a file that was read again with what it gave before, and tells an edit from a rotation."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from core.history.columns import CLASHES, FILE, ID, LINE, PLACE, READ_AT
from core.history.meeting import Rules
from core.history.scope import LATEST, Spans
from core.tables.matching import among_rows, fingerprints, ranks, surplus
from core.tables.table import Shape

_MANY_SIGHTINGS = 100_000


class FileStart(NamedTuple):
    """The first sighting and the first time that a file still held when it was last read from its start."""

    id: int = 0
    time: int | None = None
    as_of_id: int = 0
    """Lines that were added since may have any time."""
    is_rolling: bool = False
    """Whether it has ever rolled on or started afresh."""
    last_time: int = LATEST
    """An earlier export that is put back ends before the lines that the file has had."""


def still_in_file(sightings: pa.Table, file: int, start: FileStart, time: str | None) -> pa.Table:
    """The file's sightings, without those that it has dropped as it rolled on or started afresh."""
    is_own = pc.and_(pc.equal(sightings[FILE], file), pc.greater_equal(sightings[ID], start.id))
    if time and start.time is not None:
        is_recent = Spans(time, [(start.time, start.last_time)]).holds(sightings)
        is_own = pc.and_(is_own, pc.or_(is_recent, pc.greater(sightings[ID], start.as_of_id)))
    return sightings.filter(is_own)


def without_long_past(
    sightings: Iterable[pa.Table],
    contents: Mapping[int, pa.Table],
    start_of: Callable[[int], FileStart],
    time: str,
) -> tuple[list[pa.Table], set[int]]:
    """Leave out what a file gave before its first time, if that is far more than it holds now. Also gives those files.

    They have rolled on. To compare a day's export with the 10M rows that it has overwritten would take 6 GB.
    """
    files = pa.array(contents, pa.int64())
    firsts = pa.array([pc.min(ranks(content[time])).as_py() for content in contents.values()], pa.int64())
    recent, past, rolled, most = list[pa.Table](), list[pa.Table](), set[int](), _MANY_SIGHTINGS

    def unrolled(rows: pa.Table) -> pa.Table:
        return rows.filter(pc.invert(pc.is_in(rows[FILE], pa.array(rolled, pa.int64()))))

    for rows in sightings:
        is_past = pc.less(ranks(rows[time]), firsts.take(pc.index_in(rows[FILE], files))).fill_null(False)
        recent.append(rows.filter(pc.invert(is_past)))
        past.append(unrolled(rows.filter(is_past)))
        if sum(map(len, past)) > most:
            rows = pa.concat_tables(past)
            for file in pc.unique(rows[FILE]).to_pylist():
                if len(still_in_file(rows, file, start_of(file), time)) > 2 * len(contents[file]):
                    rolled.add(file)
            past = [unrolled(rows)]
            most = max(most, 2 * len(past[0]))
    return [*past, *recent], rolled


def first_line(own: pa.Table, start: FileStart) -> tuple[int, int]:
    """When the oldest of a file's sightings was read, and the line above which the file may have dropped some."""
    if not own.num_rows:
        return LATEST, 0
    read_at = pc.min(own[READ_AT])
    line = pc.min(own[LINE].filter(pc.equal(own[READ_AT], read_at))).as_py()
    return read_at.as_py(), (line or 0) if start.as_of_id else 0


@dataclass(frozen=True)
class Comparison:
    arrivals: pa.Table
    """The lines that the file did not have."""
    vanished: pa.Table
    """The sightings that an edit has removed."""
    from_id: int | None
    """No sighting before this one is still in the file. None if the file has started afresh."""
    from_time: int | None
    withdrawn: int = 0
    """How many of the vanished sightings no edited line takes the place of."""
    has_rolled: bool = True
    """Whether the file has dropped lines at one end, or all of them."""
    last_time: int = LATEST


def compare(
    known: pa.Table,
    content: pa.Table,
    rules: Rules,
    time: str | None,
    *,
    is_same_file: bool,
    has_rolled: bool,
    is_rolling: bool,
) -> Comparison:
    """`known` has the sightings that the file gave, and `content` all that it holds now.

    `has_rolled` says that it gave far more before those, and `is_rolling` that it has rolled on other occasions.
    """
    old, new = fingerprints(known, rules.content), fingerprints(content, rules.content)
    is_missing, is_new = surplus(old, new), surplus(new, old)
    # A line whose key is still there was edited, so it has survived.
    old_keys, new_keys = rules.identities(known), rules.identities(content)
    has_survived = pc.is_in(old_keys, new_keys) if rules.key else pc.invert(is_missing)
    was_there = pc.is_in(new_keys, old_keys) if rules.key else pc.invert(is_new)
    from_time, last_time = pc.min_max(ranks(content[time])).as_py().values() if time else (None, None)
    last_time = LATEST if last_time is None else last_time
    if not (is_same_file or pc.any(has_survived).as_py()):
        return Comparison(content, known.slice(0, 0), None, from_time, last_time=last_time)

    if not is_same_file:
        old_ages, new_ages = (
            (ranks(known[time]), ranks(content[time])) if time else (known[ID], content[LINE])
        )
        is_oldest = pc.less(old_ages, pc.min(old_ages.filter(has_survived))).fill_null(False).combine_chunks()
        has_grown = pc.max(new_ages).as_py() != pc.max(new_ages.filter(was_there)).as_py()
        # A file that holds only its latest rows has dropped the oldest, and has not withdrawn them.
        if has_rolled or is_rolling or has_grown or 2 * is_oldest.true_count > len(known):
            is_missing, has_rolled = (
                pc.and_not(is_missing, is_oldest),
                has_rolled or bool(is_oldest.true_count),
            )
        # An earlier export has the same lines where the two overlap, and has not withdrawn the later ones.
        earlier = pc.sum(pc.less(new_ages, pc.min(old_ages))).as_py() or 0
        if time and earlier > (not is_rolling) and 2 * is_new.false_count > was_there.true_count:
            is_later = pc.greater(old_ages, last_time).fill_null(False).combine_chunks()
            is_missing, has_rolled = pc.and_not(is_missing, is_later), has_rolled or bool(is_later.true_count)
    from_id = pc.min(known[ID].filter(has_survived)).as_py()
    arrivals, vanished = content.filter(is_new), known.filter(is_missing)
    edited = has_survived.filter(is_missing).true_count if rules.key else min(len(arrivals), len(vanished))
    return Comparison(arrivals, vanished, from_id, from_time, len(vanished) - edited, has_rolled, last_time)


def still_clashing(own: pa.Table, content: pa.Table, rules: Rules) -> pa.Table:
    """The lines of a file that were taken for clashes."""
    clashing = own.filter(own[CLASHES])
    if not clashing.num_rows:
        return clashing
    return content.filter(among_rows(content, clashing.select(rules.content)))


def corrected_on_return(dropped: pa.Table, content: pa.Table, rules: Rules, shape: Shape) -> pa.Table:
    """Of the sightings that a file had dropped, those that it now gives with other values, as a later export."""
    changed = dropped.filter(pc.invert(among_rows(dropped, content.select(rules.content))))
    if not changed.num_rows:
        return changed
    keys, returned = rules.identities(dropped), rules.identities(content)
    # Where lines shared a key and only some come again, nothing says which is which.
    lacking = keys.filter(surplus(keys, returned))
    if shape.time and shape.time in rules.key:
        returned = rules.identities(_in_order(content, shape.time, shape.series))
    keys = rules.identities(changed)
    return changed.filter(pc.and_not(pc.is_in(keys, returned), pc.is_in(keys, lacking)))


def _in_order(lines: pa.Table, time: str, series: Sequence[str]) -> pa.Table:
    """Without the lines that follow a later one of their series, which shows that its clock was set back."""
    lines = lines.filter(lines[time].is_valid())
    names = fingerprints(lines, list(series)) if series else pa.repeat(0, len(lines))
    numbers = pc.index_in(names, names).cast(pa.int64())
    order = pc.sort_indices(numbers)
    numbers, times = (
        numbers.take(order),
        pc.rank(lines[time], tiebreaker="dense").cast(pa.int64()).take(order),
    )
    steps = pc.sign(pc.subtract(times[1:], times[:-1])).filter(pc.equal(numbers[1:], numbers[:-1]))
    # Each series lies above the one before it, so that one pass serves them all.
    places = pc.add(pc.multiply(numbers, len(lines)), times)
    if (pc.sum(steps).as_py() or 0) < 0:  # The newest come first.
        order = order[::-1]
        places = pc.subtract(times, pc.multiply(numbers, len(lines)))[::-1]
    return lines.take(order.filter(pc.equal(places, pc.cumulative_max(places))))


def retried_and_deleted(
    retried: pa.Table, own: pa.Table, content: pa.Table, found: Comparison, rules: Rules, time: str | None
) -> pa.Table:
    """The rows that a retry loaded from lines of this file, which it no longer holds.

    A reject has only the name of its file. If it is older than all that the file holds, it may be of an earlier one.
    """
    if not (retried.num_rows and content.num_rows):
        return retried.slice(0, 0)
    retried = retried.filter(pc.equal(retried[PLACE], content[PLACE][0]))
    if not time:  # Its line must be one that the file's other rows leave free.
        last_line = (pc.max(own[LINE]).as_py() or 1) + retried.num_rows
        is_free = pc.and_not(pc.less_equal(retried[LINE], last_line), pc.is_in(retried[LINE], own[LINE]))
        retried = retried.filter(is_free)
    lines = pa.concat_tables([retried, own])
    has_survived = pc.is_in(rules.identities(lines), rules.identities(content))
    ages = ranks(lines[time or LINE])
    oldest = pc.min(ages.filter(pc.or_(has_survived, pc.is_in(lines[ID], found.vanished[ID]))))
    is_deleted = pc.and_not(pc.greater(ages, oldest), has_survived)
    return retried.filter(is_deleted[: retried.num_rows])
