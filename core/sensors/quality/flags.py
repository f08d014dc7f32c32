"""QARTOD's tests. A flag depends on the readings around its own, and never on how they were batched."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import span_micros
from core.sensors.quality.rules import (
    CAUSES,
    FAIL,
    FLAT,
    GOOD,
    MISSING,
    RANGE,
    RATE,
    SPIKE,
    UNTESTED,
    FlaggedPeriod,
    QualityRule,
    flat_reach,
)
from core.sensors.timeline import Timeline, after, before, beginnings, ranges, run_starts, whole_numbers

_PER_FLAG = 8
"""A verdict is a flag times this, plus the cause's place in CAUSES. So the worst of several is the largest."""


@dataclass(frozen=True)
class OrderedReadings:
    """Readings in the order of channel and time."""

    channels: pa.Array
    """Rising numbers. No test compares readings of two."""
    times: pa.Array
    values: pa.Array
    raw: pa.Array

    def filter(self, mask: pa.Array) -> "OrderedReadings":
        return OrderedReadings(
            *(values.filter(mask) for values in (self.channels, self.times, self.values, self.raw))
        )


LimitOf = Callable[[float | str], pa.Array | pa.Scalar]
"""Gives a limit for each reading of a sample."""


def verdict(flag: int, cause: str) -> pa.Scalar:
    return pa.scalar(flag * _PER_FLAG + CAUSES.index(cause), pa.int8())


_PASSED = pa.scalar(GOOD * _PER_FLAG, pa.int8())


def judge(rule: QualityRule, sample: OrderedReadings, limit_of: LimitOf) -> pa.Array:
    """The worst verdict of the rule's tests on each reading. Missing where none could be made."""
    found = (
        pc.if_else(is_beyond, verdict(flag, cause), _PASSED)
        for cause, flag, is_beyond in _tests(rule, sample, limit_of)
    )
    return pc.max_element_wise(pa.nulls(len(sample.times), pa.int8()), *found)


def has_always_been_still(rule: QualityRule, sample: OrderedReadings) -> pa.Array:
    """Whether no change shows up to each reading. Only then can earlier readings decide its flat-line test."""
    return _Stillness(sample, rule.tolerance).shows_no_change()


def flags_and_notes(verdicts: pa.Array, values: pa.Array) -> tuple[pa.Array, pa.Array]:
    verdicts = pc.if_else(values.is_valid(), verdicts, None)
    flags = pc.divide(verdicts, _PER_FLAG).cast(pa.int64())
    causes = pc.if_else(pc.greater(flags, GOOD), pc.bit_wise_and(verdicts, _PER_FLAG - 1), None)
    return pc.if_else(values.is_valid(), flags.fill_null(UNTESTED), MISSING), pa.array(CAUSES).take(causes)


def is_out_of_range(verdicts: pa.Array) -> pa.Array:
    return pc.equal(verdicts, verdict(FAIL, RANGE)).fill_null(False)


def flagged_by_hand(
    periods: Sequence[FlaggedPeriod], numbers: Iterable[int], sensors: pa.Array, times: pa.Array
) -> tuple[pa.Array, pa.Array]:
    """Each reading's flag and note, from the latest period that holds it. `numbers` are the periods' sensors."""
    timeline, groups = Timeline(sensors, times), whole_numbers(numbers)
    starts = timeline.place(groups, whole_numbers(each.first for each in periods))
    ends = timeline.place(groups, whole_numbers(each.last for each in periods), "right")
    places, owners = ranges(starts.fill_null(0), ends.fill_null(0))
    chosen = owners[::-1].take(pc.index_in(pa.arange(0, len(times)), places[::-1]))
    flags = whole_numbers(each.flag for each in periods)
    return flags.take(chosen), pa.array([each.note for each in periods], pa.string()).take(chosen)


def is_by_hand(notes: pa.Array) -> pa.Array:
    return pc.and_not(notes.is_valid(), pc.is_in(notes, pa.array(CAUSES)))


def _tests(
    rule: QualityRule, sample: OrderedReadings, limit_of: LimitOf
) -> Iterator[tuple[str, int, pa.Array]]:
    """Each test, with whether each reading is beyond its threshold."""
    values, begins = sample.values, beginnings(sample.channels)
    if rule.range:
        for flag, ends in rule.range.by_flag():
            for is_beyond, end in zip((pc.less, pc.greater), ends, strict=True):
                if end is not None:
                    yield RANGE, flag, is_beyond(values, limit_of(end))
    if rule.spike:
        heights = _spike_heights(values, begins, rule.spike_method)
        for flag, height in rule.spike.by_flag():
            yield SPIKE, flag, pc.greater(heights, limit_of(height))
    if rule.rate:
        steps = pc.abs(pc.subtract(values, before(values, begins)))
        waits = pc.subtract(sample.times, before(sample.times, begins)).cast(pa.float64(), safe=False)
        for flag, rate in rule.rate.by_flag():
            allowed = pc.multiply(pc.divide(waits, float(span_micros(rate.per))), rate.change)
            yield RATE, flag, pc.greater(steps, allowed).fill_null(False)
    if rule.flat_for:
        stillness = _Stillness(sample, rule.tolerance)
        for flag, duration in rule.flat_for.by_flag():
            yield FLAT, flag, stillness.is_flat(span_micros(duration))


def _spike_heights(values: pa.Array, begins: pa.Array, method: str) -> pa.Array:
    earlier, later = before(values, begins), after(values, begins)
    if method == "average":
        return pc.abs(pc.subtract(values, pc.divide(pc.add(earlier, later), 2.0)))
    step_in, step_out = pc.subtract(values, earlier), pc.subtract(later, values)
    smaller = pc.min_element_wise(pc.abs(step_in), pc.abs(step_out))
    return pc.if_else(pc.less(pc.multiply(step_in, step_out), 0), smaller, 0.0)


class _Stillness:
    """With no tolerance the raw readings count, as a barometer's correction moves the value of a stuck sensor."""

    def __init__(self, sample: OrderedReadings, tolerance: float) -> None:
        tested = sample.values if tolerance else sample.raw
        self._tolerance, self._is_real = tolerance, tested.is_valid()
        self._values, self._times, self._channels = (
            each.filter(self._is_real) for each in (tested, sample.times, sample.channels)
        )
        self._begins = beginnings(self._channels)
        steps = pc.abs(pc.subtract(self._values, before(self._values, self._begins)))
        self._is_still = (pc.less(steps, tolerance) if tolerance else pc.equal(steps, 0)).fill_null(False)

    def shows_no_change(self) -> pa.Array:
        return self._among_all(self._begins.take(self._still_from))

    def is_flat(self, duration: int) -> pa.Array:
        """Whether the readings of the last `duration` are all the same, and fill it but for less than one wait."""
        times, is_still = self._times, self._is_still
        if not is_still.true_count:
            return pa.repeat(False, len(self._is_real))
        lasts = pc.indices_nonzero(is_still).cast(pa.int64())
        now = times.take(lasts)
        firsts = self._timeline.place(self._channels.take(lasts), pc.subtract(now, duration))
        covered, wait = (pc.subtract(now, times.take(places)) for places in (firsts, pc.subtract(lasts, 1)))
        still_from = self._still_from.take(lasts)
        # Where the waits differ, a like reading shortly before the window shows that it is full.
        reached = pc.subtract(now, times.take(pc.max_element_wise(pc.subtract(firsts, 1), still_from)))
        is_spanned = pc.and_(pc.greater(reached, duration), pc.less_equal(reached, flat_reach(duration)))
        is_full = pc.or_(pc.greater(pc.add(covered, wait), duration), is_spanned)
        is_flat = pc.and_(pc.and_(pc.less(firsts, lasts), is_full), pc.less_equal(still_from, firsts))
        if self._tolerance and is_flat.true_count:
            spans = _spans(self._values, firsts.filter(is_flat), lasts.filter(is_flat))
            is_flat = pc.replace_with_mask(is_flat, is_flat, pc.less(spans, self._tolerance))
        return self._among_all(pc.replace_with_mask(is_still, is_still, is_flat))

    @cached_property
    def _timeline(self) -> Timeline:
        return Timeline(self._channels, self._times)

    @cached_property
    def _still_from(self) -> pa.Array:
        return run_starts(pc.invert(self._is_still))

    def _among_all(self, of_real: pa.Array) -> pa.Array:
        return pc.replace_with_mask(self._is_real, self._is_real, of_real)


def _spans(values: pa.Array, firsts: pa.Array, lasts: pa.Array) -> pa.Array:
    """The highest less the lowest value of each window, from two overlapping blocks whose size doubles."""
    sizes = pc.add(pc.subtract(lasts, firsts), 1)
    spans, lows, highs, block = pa.nulls(len(sizes), pa.float64()), values, values, 1
    while spans.null_count:
        is_due = pc.and_(spans.is_null(), pc.less(sizes, 2 * block))
        left, right = firsts.filter(is_due), pc.subtract(lasts.filter(is_due), block - 1)
        low = pc.min_element_wise(lows.take(left), lows.take(right))
        high = pc.max_element_wise(highs.take(left), highs.take(right))
        spans = pc.replace_with_mask(spans, is_due, pc.subtract(high, low))
        lows = pc.min_element_wise(lows[:-block], lows[block:])
        highs = pc.max_element_wise(highs[:-block], highs[block:])
        block *= 2
    return spans
